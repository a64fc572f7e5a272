//! The controller's side of `shell/logs.sh`: the servers' logs, while they are being written.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, stream};
use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream};

use super::node::DEADLINE;
use super::{Node, on_each, sh};

/// The lines of some of a node's logs, as they come. It must be read all the time, because lines
/// that wait hold up the node's SSH connection. It ends on the node when this is dropped.
pub(crate) struct LogFeed {
    node: Node,
    pipe: BufReader<DuplexStream>,
    /// What has come of the next line, so that a cancelled read loses nothing.
    line: Vec<u8>,
}

impl LogFeed {
    /// The name of a server, and the next line that it has written.
    pub(crate) async fn next(&mut self) -> Result<(String, String)> {
        loop {
            let length = self.pipe.read_until(b'\n', &mut self.line).await?;
            anyhow::ensure!(length > 0, "{}: its logs can no longer be followed", self.node.name());
            let line = std::mem::take(&mut self.line);
            if let Some((server, text)) = String::from_utf8_lossy(&line).split_once(':') {
                return Ok((server.to_owned(), text.trim_end_matches(['\r', '\n']).to_owned()));
            }
        }
    }
}

impl Node {
    /// Follows each server's log from the given offset. Only lines that match `pattern`, a POSIX
    /// extended regular expression, leave the node.
    pub(crate) fn follow_logs(&self, starts: &[(String, u64)], pattern: &str) -> LogFeed {
        let starts = starts.iter().flat_map(|(server, offset)| [server.clone(), offset.to_string()]);
        let (pipe, _) = self.converse("follow the logs", sh!("follow_logs", pattern; starts));
        LogFeed { node: self.clone(), pipe, line: Vec::new() }
    }

    /// Of a server's log between two offsets, the first line that matches `pattern` and the lines
    /// before it, or else the end. Also returns the offset at which it stopped reading.
    pub(crate) async fn log_excerpt(
        &self,
        server: &str,
        (from, to): (u64, Option<u64>),
        pattern: &str,
    ) -> Result<(String, u64)> {
        let command = sh!("log_excerpt", server, pattern, from; to);
        let answer = self.run_as(&format!("read the log of {server}"), &command, DEADLINE).await?;
        let (end, text) = answer.split_once('\n').unwrap_or((&answer, ""));
        Ok((text.to_owned(), end.parse()?))
    }
}

/// Every line that the servers of some nodes write, for steps that strike when one appears.
pub(crate) struct Logs(Vec<LogFeed>);

impl Logs {
    /// No line is missed that is written after this returns.
    pub(crate) async fn follow(nodes: &[Node]) -> Result<Self> {
        let follow = async |node: &Node| {
            // A server may write a lot, and no command must wait behind that.
            let line = node.second_line().await?;
            let start = |line: &str| {
                let (size, server) = line.split_once(' ')?;
                Some((server.to_owned(), size.parse().ok()?))
            };
            let sizes = line.run_with("log_sizes", Vec::new(), Duration::from_secs(20)).await?;
            let starts: Option<Vec<_>> = sizes.lines().map(start).collect();
            let feed = line.follow_logs(&starts.context("cannot list the logs")?, "");
            Ok(LogFeed { node: node.clone(), ..feed })
        };
        on_each(nodes, follow).await.map(Self)
    }

    /// Each line as it comes, with the node that wrote it.
    pub(crate) fn lines(self) -> impl Stream<Item = Result<(Node, String)>> {
        let next = async |mut feed: LogFeed| {
            let (_, line) = feed.next().await?;
            Ok(Some(((feed.node.clone(), line), feed)))
        };
        stream::select_all(self.0.into_iter().map(|feed| Box::pin(stream::try_unfold(feed, next))))
    }
}
