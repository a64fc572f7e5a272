//! Whether a server that keeps exiting before the workload is ever going to start.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const MIN_EXITS: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_WITH_PEERS: Duration = Duration::from_secs(20);

/// A server, by its node and its name.
pub type ServerId = (String, String);

/// The exits in set-up, since the cluster last made headway.
#[derive(Default)]
pub struct FalseStarts {
    /// When each server first exited, and how often.
    runs: HashMap<ServerId, (Instant, u32)>,
    /// The most servers that have existed, and been up, at once.
    headway: (usize, usize),
}

impl FalseStarts {
    /// Counts an exit of `server`, and says whether to give it up. `peers` has all the other servers,
    /// each with whether it is up.
    pub fn is_hopeless(
        &mut self,
        server: &ServerId,
        blames_peers: bool,
        peers: &[(ServerId, bool)],
        now: Instant,
    ) -> bool {
        let up = peers.iter().filter(|(_, is_up)| *is_up).count();
        if peers.len() > self.headway.0 || up > self.headway.1 {
            self.headway = (self.headway.0.max(peers.len()), self.headway.1.max(up));
            self.runs.values_mut().for_each(|run| *run = (now, 0));
        }
        let run = self.runs.entry(server.clone()).or_insert((now, 0));
        run.1 += 1;
        let (since, exits) = *run;

        let is_peer_coming = peers.iter().any(|(peer, is_up)| !is_up && !self.runs.contains_key(peer));
        let patience = match (blames_peers && !peers.is_empty(), is_peer_coming) {
            // Only the test's `ready-timeout` knows how long a peer may take.
            (true, true) => return false,
            (false, false) => PATIENCE,
            _ => PATIENCE_WITH_PEERS,
        };
        exits >= MIN_EXITS && now - since >= patience
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a server that exits every second is given up, if its peer is up from `peer_is_up`.
    fn given_up(blames_peers: bool, peer_is_up: u64) -> Option<u64> {
        let (mut starts, zero) = (FalseStarts::default(), Instant::now());
        let id = |node: &str| (node.to_owned(), "db".to_owned());
        (0..200).find(|second| {
            let peers = [(id("n2"), *second >= peer_is_up)];
            starts.is_hopeless(&id("n1"), blames_peers, &peers, zero + Duration::from_secs(*second))
        })
    }

    #[test]
    fn a_server_is_waited_for_only_while_its_peers_may_mend_it() {
        assert_eq!(given_up(false, 0), Some(3));
        assert_eq!(given_up(false, 10), Some(13));
        assert_eq!(given_up(false, 1000), Some(20));
        assert_eq!(given_up(true, 100), Some(120));
        assert_eq!(given_up(true, 1000), None);
    }
}
