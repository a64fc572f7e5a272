//! Faults, each with its proof and its undo, and the schedule that times them.

mod clock;
mod disk;
mod firewall;
mod packets;
mod partition;
mod process;
mod schedule;
mod targets;

use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use fastrand::Rng;

pub(crate) use clock::Clock;
pub(crate) use disk::{CorruptFile, DiskFull, PowerLoss};
pub(crate) use packets::{Bandwidth, PacketDelay, PacketLoss};
pub(crate) use partition::Partition;
pub(crate) use process::{Kill, Pause, Stop};
pub(crate) use schedule::{Step, random_schedule};
pub use targets::Targets;

use crate::os::{Cluster, Node, on_each, sh};

/// A kind of fault. Its fields are its options in a tests file.
#[async_trait]
pub trait Nemesis: Send + Sync {
    /// Which nodes it strikes.
    fn targets(&self) -> Targets;

    /// The one server that it strikes, if not all of them.
    fn process(&self) -> Option<&str> {
        None
    }

    /// What it takes for granted, so that a test that lacks it is refused before the run.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Says why `node` cannot have this fault, if so. It must change nothing.
    async fn probe(&self, _cluster: &Cluster, _node: &Node) -> Result<()> {
        Ok(())
    }

    /// For the history and the report, such as `tikv on n1 n2`.
    fn describe(&self, fault: &Fault) -> String {
        let process = self.process().map(|process| format!("{process} on "));
        process.unwrap_or_default() + &names(&fault.targets)
    }

    /// Injects the fault. Call [`Fault::on_undo`] before changing a node.
    async fn invoke(&self, fault: &Fault) -> Result<()>;

    /// Returns the evidence that it took hold. An error makes a pass `unknown`.
    async fn verify(&self, fault: &Fault) -> Result<String>;

    /// Proves, just before the fault is healed, that it has lasted. An error makes a pass `unknown`.
    async fn verify_again(&self, _fault: &Fault) -> Result<()> {
        Ok(())
    }

    /// Undoes what [`Fault::on_undo`] does not, after that has run. Called even if `invoke` failed.
    async fn recover(&self, _fault: &Fault) -> Result<()> {
        Ok(())
    }
}

/// What a [`Nemesis`] takes for granted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// The least number of nodes.
    pub nodes: usize,
    /// Servers that chaos started.
    pub servers: bool,
    /// The data on a file system of its own.
    pub own_disk: bool,
    /// The name of the only database that it works on.
    pub db: Option<&'static str>,
}

/// One injection of a fault.
pub struct Fault {
    /// Its number in the history.
    pub id: u32,
    /// All the nodes.
    pub cluster: Cluster,
    /// Those that it strikes, in the cluster's order.
    pub targets: Vec<Node>,
    /// Whether other faults are in force, which a proof must allow for.
    pub overlaps: bool,
    /// A port that the nodes must be able to reach each other on.
    pub(crate) peer_port: u16,
    pub(crate) seed: u64,
}

impl Fault {
    /// The same numbers on every call, and in every run with the same seed.
    pub fn rng(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    /// Leaves a shell script on `node` that undoes the fault. It runs at the fault's end, and the
    /// node runs it by itself if chaos dies. It must be safe to run twice.
    pub async fn on_undo(&self, node: &Node, script: &str) -> Result<()> {
        node.run(&sh!("on_undo", self.id, script)).await.map(drop)
    }

    /// Runs what was stored by [`on_undo`](Self::on_undo), on every node.
    pub(crate) async fn undo(&self) -> Result<()> {
        let undo = sh!("undo", self.id);
        on_each(self.cluster.nodes(), |node| node.run(&undo)).await.map(drop)
    }
}

fn names<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    nodes.into_iter().map(Node::name).collect::<Vec<_>>().join(" ")
}

/// Looks for an effect that may be late, as on a busy node or behind another fault, until it is
/// seen. It gives up only when both time and tries have run out.
async fn persist<T, F: Future<Output = Result<T>>>(look: impl Fn() -> F) -> Result<T> {
    let (began, mut tries) = (Instant::now(), 0);
    loop {
        tries += 1;
        match look().await {
            Err(_) if tries < 5 || began.elapsed() < Duration::from_secs(10) => {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            seen => return seen,
        }
    }
}
