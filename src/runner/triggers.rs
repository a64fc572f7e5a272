//! Reads the servers' logs for the steps of a script that wait for a line.

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::LocalBoxStream;
use tokio::sync::mpsc::UnboundedSender;

use crate::os::Node;
use crate::plan::{Plan, Step};

/// Each line that a server logs, with its node.
pub type LogLines<'a> = LocalBoxStream<'a, Result<(Node, String)>>;

/// A step whose line has appeared.
pub struct Triggered {
    pub step: Step,
    pub node: Node,
    pub line: String,
}

/// Sends each of the `waiting` steps on when its line appears, and ends after the last. A line
/// triggers one step at most, so two steps with one pattern strike at two appearances.
pub async fn listen(
    plan: &Plan,
    waiting: Vec<Step>,
    mut lines: LogLines<'_>,
    triggered: UnboundedSender<Triggered>,
) -> Result<()> {
    let with_pattern = |step: Step| Some(plan.trigger(step)?.pattern().map(|pattern| (step, pattern)));
    let mut waiting = waiting.into_iter().filter_map(with_pattern).collect::<Result<Vec<_>, _>>()?;
    while !waiting.is_empty() {
        let (node, line) = lines.next().await.context("the logs have ended")??;
        if let Some(position) = waiting.iter().position(|(_, pattern)| pattern.is_match(&line)) {
            // Nobody listens once the schedule has ended.
            triggered.send(Triggered { step: waiting.remove(position).0, node, line }).ok();
        }
    }
    Ok(())
}
