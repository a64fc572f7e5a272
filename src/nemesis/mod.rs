//! Faults, each with its proof and its undo.

mod clock;
mod ddl;
mod disk;
mod fault;
mod firewall;
mod member;
mod offer;
mod packets;
mod partition;
mod ports;
mod process;
mod shell;
mod targets;
mod upgrade;

use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

pub(crate) use clock::Clock;
pub(crate) use ddl::Ddl;
pub(crate) use disk::{CorruptFile, DiskFull, PowerLoss, SlowDisk};
pub use fault::{Deployment, Fault};
pub(crate) use member::Member;
pub use member::Membership;
pub use offer::Offer;
pub(crate) use packets::{Bandwidth, PacketDelay, PacketLoss};
pub(crate) use partition::Partition;
pub(crate) use process::{GracefulStop, Kill, Pause};
pub(crate) use shell::{DescribedFault, DescribedFaultOptions, Shell};
pub use targets::Targets;
pub(crate) use upgrade::Upgrade;

use crate::client::Capability;
use crate::os::{Cluster, Node, Package};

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

    /// What it needs of the database's [client](Deployment::connect).
    fn capabilities(&self) -> &[Capability] {
        &[]
    }

    /// Whether it runs commands on the nodes. If no fault does, chaos does not log in to an attached database's.
    fn needs_login(&self) -> bool {
        true
    }

    /// Takes what it needs of the database when the test is read, or says what the database lacks.
    fn adapt(&mut self, _db: &Offer) -> Result<()> {
        Ok(())
    }

    /// Programs that must be on the nodes before the test, beside those in use.
    fn package(&self) -> Option<&Package> {
        None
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
    ///
    /// By default it asks [`verify`](Self::verify) again, if the fault has left something to undo and
    /// no other fault can have disturbed it.
    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        if fault.has_undo() && !fault.overlaps {
            self.verify(fault).await?;
        }
        Ok(())
    }

    /// Undoes what [`Fault::on_undo`] does not, after that has run. It is called however the test
    /// ends, even if `invoke` failed or was cut short.
    async fn recover(&self, _fault: &Fault) -> Result<()> {
        Ok(())
    }
}

/// What a [`Nemesis`] takes for granted. Start from the default, which is nothing, and set fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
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
