//! The user's program as a process: how it is started, spoken to and ended.

use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::answer::Answer;
use super::command::Command;
use super::log::{LOG, Log};
use crate::os::{Cluster, Node};
use crate::secrets::mask;

const MAX_LINE: usize = 64 << 20;
/// How much of a line that is no answer is quoted.
const MAX_JUNK: usize = 120;

/// The program is at fault, and not the database.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Broken(String);

/// It ends, with all that it has started, when this is dropped.
pub struct Program {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    log: Log,
    last_id: u64,
}

impl Program {
    /// Starts the program, and has it connect to `node`.
    pub async fn open(command: &Command, cluster: &Cluster, node: &Node) -> Result<Self> {
        let mut program = Self::spawn(command, cluster, node)?;
        let view = |node: &Node| json!({ "name": node.name(), "address": node.client_address(), "index": node.index() });
        let nodes: Value = cluster.nodes().iter().map(view).collect();
        let value = json!({ "node": view(node), "nodes": nodes, "namespace": cluster.namespace() });
        program.demand("open", value, &Value::Null).await.map(|()| program)
    }

    fn spawn(command: &Command, cluster: &Cluster, node: &Node) -> Result<Self> {
        let (program, arguments) =
            command.words(cluster, node).map_err(|error| Broken(format!("{error:#}")))?;
        let program = &program;
        let path = if program.contains('/') { cluster.folder().join(program) } else { program.into() };
        let mut child = tokio::process::Command::new(path)
            .args(arguments)
            .current_dir(cluster.folder())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // So that its children end with it, and Ctrl-C reaches chaos alone.
            .process_group(0)
            .spawn()
            .map_err(|error| Broken(format!("cannot run the client `{}`: {error}", mask(program))))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.context("the client has no pipes")?;
        let log = Log::start(errors, &cluster.logs(node))?;
        Ok(Self { child, input, output: BufReader::new(output), log, last_id: 0 })
    }

    /// For a request that is no part of the history, where anything but `ok` is an error.
    pub async fn demand(&mut self, f: &str, value: Value, schema: &Value) -> Result<()> {
        match self.ask(f, None, value, schema).await?.outcome() {
            Ok(()) => Ok(()),
            Err(failure) => bail!("the client's `{f}` failed: {}", failure.into_error()),
        }
    }

    pub async fn ask(
        &mut self,
        f: &str,
        key: Option<i64>,
        value: Value,
        schema: &Value,
    ) -> Result<Answer, Broken> {
        self.last_id += 1;
        let request = json!({ "id": self.last_id, "f": f, "key": key, "value": value, "schema": schema });
        let mut line = Vec::new();
        let exchange = async {
            self.input.write_all(format!("{request}\n").as_bytes()).await?;
            (&mut self.output).take(MAX_LINE as u64).read_until(b'\n', &mut line).await
        };
        let problem = match exchange.await {
            Err(_) | Ok(0) => return Err(self.ending().await),
            Ok(MAX_LINE) => "it is past the limit of 64 MiB".to_owned(),
            Ok(_) => match serde_json::from_slice::<Answer>(&line) {
                // Or one stray line would pair every later answer with the wrong request.
                Ok(answer) if answer.id == self.last_id => return Ok(answer),
                Ok(_) => format!("its `id` should be {}", self.last_id),
                Err(error) if error.is_data() => error.to_string(),
                Err(_) => "it is not JSON; print all else to standard error".to_owned(),
            },
        };
        // Masked before it is cut, which could leave half of a secret.
        let junk = mask(String::from_utf8_lossy(&line).trim()).chars().take(MAX_JUNK).collect::<String>();
        Err(Broken(format!("the client answered `{f}` with junk ({}): {junk}", mask(&problem))))
    }

    /// Why it answers no more.
    async fn ending(&mut self) -> Broken {
        self.kill();
        let status =
            self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let last_words =
            self.log.last_line().await.map(|line| format!("; {LOG} ends: {line}")).unwrap_or_default();
        Broken(format!("the client ended without an answer ({status}){last_words}"))
    }

    /// Once it has been waited for it has no id, so no stranger with the same number is struck.
    fn kill(&self) {
        if let Some(leader) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
    }
}
