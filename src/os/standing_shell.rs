//! A shell that stays on a node.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Node;

const SCRIPT: &str = r#"while read -r question; do eval "$question"; done"#;

/// For questions that are asked often or must be answered at once: they cost no login shell and
/// no sudo. It ends when this is dropped.
pub(crate) struct StandingShell {
    node: Node,
    /// Its input and output, and why it has ended.
    open: Option<(BufReader<DuplexStream>, JoinHandle<anyhow::Error>)>,
}

impl Node {
    pub(crate) fn standing_shell(&self) -> StandingShell {
        StandingShell { node: self.clone(), open: None }
    }

    /// Starts a script with no deadline. Returns its input and output, which it sees close when they
    /// are dropped, and why it has ended.
    pub(super) fn converse(
        &self,
        label: &'static str,
        script: String,
    ) -> (BufReader<DuplexStream>, JoinHandle<anyhow::Error>) {
        let (node, (ours, theirs)) = (self.clone(), tokio::io::duplex(1 << 14));
        let ended = tokio::spawn(async move {
            let (input, mut output) = tokio::io::split(theirs);
            let ended =
                node.stream_as(Some(label.to_owned()), &script, input, &mut output, Duration::MAX).await;
            ended.err().unwrap_or_else(|| anyhow!("{}: its shell has ended", node.name()))
        });
        (BufReader::new(ours), ended)
    }
}

impl StandingShell {
    /// Runs a command of one line that prints one line. After a failure, the next gets a new shell.
    pub(crate) async fn ask(&mut self, command: &str, deadline: Duration) -> Result<String> {
        let (mut pipe, mut ended) =
            self.open.take().unwrap_or_else(|| self.node.converse("a standing shell", SCRIPT.to_owned()));
        let (question, mut answer) = (format!("{command}\n"), String::new());
        let exchange = async {
            if pipe.write_all(question.as_bytes()).await.is_err() || pipe.read_line(&mut answer).await? == 0 {
                return Err((&mut ended).await?);
            }
            Ok(())
        };
        let silent = || format!("{}: no answer over SSH", self.node.name());
        timeout(deadline, exchange).await.ok().with_context(silent)??;
        self.open = Some((pipe, ended));
        Ok(answer.trim().to_owned())
    }
}
