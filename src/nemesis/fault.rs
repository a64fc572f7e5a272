//! One injection of a fault: what it strikes, and how it is to be undone.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Membership;
use crate::client::Client;
use crate::os::{Cluster, Node, sh};

/// The database under test, as a fault sees it.
#[async_trait]
pub trait Deployment: Send + Sync {
    /// What the tests file calls the database.
    fn name(&self) -> &str;

    /// The ports that its servers are known to listen on, that of their peers first.
    fn ports(&self) -> Vec<u16>;

    /// The version that it reports now.
    async fn version(&self) -> Result<String>;

    /// The version that runs on one node, or nothing if it cannot be told.
    async fn version_on(&self, node: &Node) -> Result<String>;

    /// The names of its servers, in the order in which they start.
    fn processes(&self) -> Vec<String>;

    /// How a node leaves and joins, if it can.
    fn membership(&self) -> Option<&dyn Membership>;

    /// The nodes that lead now. `process` names one of its servers, where each kind has a leader of its own.
    async fn leaders(&self, process: Option<&str>) -> Result<Vec<Node>>;

    /// Looks once whether the whole cluster is healthy.
    async fn ready(&self) -> Result<()>;

    /// Opens a client of `node`, like those of the workload. What it does is not recorded.
    async fn connect(&self, node: &Node) -> Result<Box<dyn Client>>;
}

type Undo = Arc<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// One injection of a fault.
#[non_exhaustive]
pub struct Fault {
    /// Its number in the history.
    pub id: u32,
    /// All the nodes.
    pub cluster: Cluster,
    /// The database on them.
    pub deployment: Arc<dyn Deployment>,
    /// Those that it strikes, in the cluster's order.
    pub targets: Vec<Node>,
    /// Whether other faults are or were in force together with it, which a proof must allow for.
    pub overlaps: bool,
    pub(crate) seed: u64,
    has_undo: AtomicBool,
    undos_here: Mutex<Vec<Undo>>,
}

impl Fault {
    pub(crate) fn new(
        id: u32,
        cluster: Cluster,
        deployment: Arc<dyn Deployment>,
        targets: Vec<Node>,
        seed: u64,
    ) -> Self {
        let (overlaps, has_undo, undos_here) = Default::default();
        Self { id, cluster, deployment, targets, overlaps, seed, has_undo, undos_here }
    }

    /// The same numbers on every call, and in every run with the same seed.
    pub fn rng(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    /// The ports that the database's servers are known to listen on.
    pub fn ports(&self) -> Vec<u16> {
        self.deployment.ports()
    }

    /// Leaves a shell script on `node` that undoes the fault. It runs at the fault's end, and the
    /// node runs it by itself if chaos dies. It must be safe to run twice.
    pub async fn on_undo(&self, node: &Node, script: &str) -> Result<()> {
        self.has_undo.store(true, Ordering::Relaxed);
        node.run(&sh!("on_undo", self.id, script)).await.map(drop)
    }

    /// Like [`on_undo`](Self::on_undo), for an undo that chaos itself must do, such as a call to the
    /// database's API. It runs after the nodes' scripts however the test ends, unless chaos is killed.
    /// One that fails is tried again.
    pub fn on_undo_here<F>(&self, undo: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.has_undo.store(true, Ordering::Relaxed);
        self.undos_here.lock().unwrap().push(Arc::new(move || undo().boxed()));
    }

    pub(super) fn has_undo(&self) -> bool {
        self.has_undo.load(Ordering::Relaxed)
    }

    /// Runs what [`on_undo_here`](Self::on_undo_here) has stored, the newest first. Each stays until it has worked.
    pub(crate) async fn undo_here(&self) -> Result<()> {
        let newest = || self.undos_here.lock().unwrap().last().cloned();
        while let Some(undo) = newest() {
            undo().await?;
            self.undos_here.lock().unwrap().pop();
        }
        Ok(())
    }
}
