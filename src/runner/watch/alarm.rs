//! Notices a panic in a log as it is written, which matters when the server lives on.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use tokio_util::task::AbortOnDropHandle;

use super::last_words::PANIC;
use crate::os::Node;

/// Follows a node's logs, and collects the names of the servers that have written a panic there.
#[derive(Default)]
pub struct PanicAlarm {
    raised: Arc<Mutex<BTreeSet<String>>>,
    covered: usize,
    follower: Option<AbortOnDropHandle<()>>,
}

impl PanicAlarm {
    /// Follows these servers' logs from their offsets, unless it does so already.
    pub fn cover(&mut self, node: &Node, servers: impl Iterator<Item = (u64, String)>) {
        let starts: Vec<_> = servers.map(|(offset, name)| (name, offset)).collect();
        if starts.len() == self.covered && !self.follower.as_ref().is_some_and(|task| task.is_finished()) {
            return;
        }
        let (mut feed, raised) = (node.follow_logs(&starts, PANIC), self.raised.clone());
        self.covered = starts.len();
        self.follower = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((server, _)) = feed.next().await {
                // The rest of a long line may come apart from its start, and so without a name.
                if starts.iter().any(|(name, _)| *name == server) {
                    raised.lock().unwrap().insert(server);
                }
            }
        })));
    }

    pub fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.raised.lock().unwrap())
    }
}
