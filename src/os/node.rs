//! Commands and files on one node.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::TaskTracker;

use super::daemon::Supervised;
use super::facts::NodeFacts;
use super::{Activity, LIBRARY, LOG, Observer, ROOT, sh};
use crate::ssh::{CommandEnd, SshSession};

pub(super) const DEADLINE: Duration = Duration::from_secs(60);
pub(super) const TRANSFER_DEADLINE: Duration = Duration::from_secs(3600);
/// Of a longer log, the end is kept.
const MAX_LOG_BYTES: u64 = 256 << 20;

/// Makes `word` one word of a shell command, whatever it holds.
pub fn quote(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only a NUL can fail").into_owned()
}

/// One machine of a cluster. Clones are cheap and share one SSH session.
#[derive(Clone)]
pub struct Node(pub(super) Arc<NodeState>);

pub(super) struct NodeState {
    pub index: usize,
    pub session: SshSession,
    pub facts: NodeFacts,
    pub observer: Observer,
    /// Set while a lease is held. Every command first checks that the node is still ours.
    pub token: Mutex<Option<String>>,
    pub daemons: tokio::sync::Mutex<Vec<Supervised>>,
    pub in_flight: TaskTracker,
}

impl Node {
    pub(super) fn new(index: usize, session: SshSession, facts: NodeFacts, observer: Observer) -> Self {
        let (token, daemons, in_flight) = Default::default();
        Self(Arc::new(NodeState { index, session, facts, observer, token, daemons, in_flight }))
    }

    /// Its position in the cluster, from 0.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// What the tests file, the history and the report call it.
    pub fn name(&self) -> &str {
        self.0.session.endpoint.given.name()
    }

    pub(crate) fn names(nodes: &[Self]) -> Vec<String> {
        nodes.iter().map(|node| node.name().to_owned()).collect()
    }

    /// Where the other nodes reach it.
    pub fn address(&self) -> &str {
        &self.0.facts.address
    }

    /// Where clients reach it.
    pub fn client_address(&self) -> &str {
        self.0.session.endpoint.given.client_address.as_deref().unwrap_or(self.address())
    }

    pub(crate) fn facts(&self) -> &NodeFacts {
        &self.0.facts
    }

    pub(crate) fn endpoint(&self) -> &crate::ssh::Endpoint {
        &self.0.session.endpoint
    }

    /// Says what the node is busy with, in the progress display.
    pub fn set_status(&self, status: impl Into<String>) {
        (self.0.observer)(Activity::Status { node: self.name().to_owned(), status: status.into() });
    }

    /// Runs a POSIX shell script, as root where the node allows it, and returns its trimmed output.
    /// The script stops at its first failing command, and has a minute.
    pub async fn run(&self, script: &str) -> Result<String> {
        self.run_with(script, Vec::new(), DEADLINE).await
    }

    /// Like [`run`](Self::run), with standard input and another deadline.
    pub async fn run_with(&self, script: &str, input: Vec<u8>, deadline: Duration) -> Result<String> {
        self.capture(None, script, input, deadline).await
    }

    /// Like [`run`](Self::run), for a script that may hold secrets: progress and errors show only `label`.
    pub(crate) async fn run_as(&self, label: &str, script: &str, deadline: Duration) -> Result<String> {
        self.capture(Some(label), script, Vec::new(), deadline).await
    }

    async fn capture(
        &self,
        label: Option<&str>,
        script: &str,
        input: Vec<u8>,
        deadline: Duration,
    ) -> Result<String> {
        let (node, label, script) = (self.clone(), label.map(str::to_owned), script.to_owned());
        // The remote command outlives a cancelled caller, and clean-up must be able to wait for it.
        let command = self.0.in_flight.spawn(async move {
            let mut output = Vec::new();
            node.stream_as(label, &script, &input[..], &mut output, deadline).await?;
            Ok(String::from_utf8_lossy(&output).trim().to_owned())
        });
        command.await?
    }

    /// Writes a file, making its folder if need be.
    pub async fn write(&self, path: &str, contents: &str) -> Result<()> {
        let script = format!("mkdir -p \"$(dirname {0})\"; cat >{0}", quote(path));
        self.run_with(&script, contents.into(), DEADLINE).await.map(drop)
    }

    pub(super) async fn stream(
        &self,
        script: &str,
        input: impl AsyncRead + Unpin,
        output: &mut (impl AsyncWrite + Unpin),
        deadline: Duration,
    ) -> Result<()> {
        self.stream_as(None, script, input, output, deadline).await
    }

    pub(super) async fn stream_as(
        &self,
        label: Option<String>,
        script: &str,
        input: impl AsyncRead + Unpin,
        output: &mut (impl AsyncWrite + Unpin),
        deadline: Duration,
    ) -> Result<()> {
        let prelude = match &*self.0.token.lock().unwrap() {
            Some(token) => format!(". {ROOT}/lib.sh; owned_by {token}"),
            None => LIBRARY.to_owned(),
        };
        let sudo = if self.0.facts.sudo { "sudo -n " } else { "" };
        let command = format!("{sudo}sh -ec {}", quote(&format!("{prelude}\n{script}")));
        let started = Instant::now();
        let ending = self.0.session.exec(&command, input, output, deadline).await;
        let (node, seconds) = (self.name().to_owned(), started.elapsed().as_secs_f64());
        let shown = label.clone().unwrap_or_else(|| script.to_owned());
        (self.0.observer)(Activity::Command { node: node.clone(), script: shown, seconds });

        let CommandEnd { status, stderr } = ending.map_err(|error| anyhow!("{node}: {error:#}"))?;
        if status == 0 {
            return Ok(());
        }
        let name =
            label.unwrap_or_else(|| format!("`{}`", script.split_whitespace().next().unwrap_or_default()));
        let cause = if stderr.is_empty() { format!("{name} exited with status {status}") } else { stderr };
        Err(anyhow!("{node}: {cause}"))
    }

    /// The same node over an SSH connection of its own, where nothing waits behind an upload or a log.
    pub(super) async fn second_line(&self) -> Result<Self> {
        let session = SshSession::new(self.endpoint().clone());
        let line = Self::new(self.index(), session, self.facts().clone(), self.0.observer.clone());
        line.run(":").await.map(|_| line)
    }

    /// Waits a little for commands whose callers were cancelled.
    pub(crate) async fn settle(&self) {
        self.0.in_flight.close();
        tokio::time::timeout(Duration::from_secs(10), self.0.in_flight.wait()).await.ok();
    }

    /// Copies the node's logs into `folder`.
    pub(crate) async fn collect_logs(&self, folder: &Path) -> Result<()> {
        let unwritable = || format!("cannot write to {}", folder.display());
        tokio::fs::create_dir_all(folder).await.with_context(unwritable)?;
        let files = self.run(&format!("find -L {LOG} -maxdepth 1 -type f ! -name '.*'")).await?;
        for file in files.lines() {
            let Some(name) = Path::new(file).file_name() else { continue };
            let mut copy = tokio::fs::File::create(folder.join(name)).await.with_context(unwritable)?;
            let tail = sh!("tail", "-c", MAX_LOG_BYTES, file);
            let copied = self.stream(&tail, tokio::io::empty(), &mut copy, TRANSFER_DEADLINE).await;
            copied.with_context(|| format!("cannot copy a log to {}", folder.display()))?;
        }
        Ok(())
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
