//! The nodes as a trial sees them, so that its every path can be tested without any.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::StreamExt;

use super::Test;
use super::triggers::LogLines;
use super::watch::Watch;
use crate::os::{CONF, Cluster, DATA, Lease, Logs, Node, on_each, sh};
use crate::secrets;
use crate::store::TestDir;

/// What a trial does to its nodes, beside what the database and the faults do.
#[async_trait(?Send)]
pub trait Site {
    /// Takes the nodes, removes what a dead run has left, and installs the database's programs.
    async fn claim(&self) -> Result<()>;

    /// Keeps the servers running. Ends only if a node is lost, or a server will not start.
    async fn supervise(&self) -> anyhow::Error;

    /// Looks once whether every server has started.
    async fn have_started(&self) -> Result<()>;

    /// Every line that the servers log from now on.
    async fn follow_logs(&self) -> Result<LogLines<'_>>;

    /// Runs the scripts that this fault has left on the nodes.
    async fn undo(&self, fault: u32) -> Result<()>;

    /// Runs those of every fault. A node that cannot be reached stops no other.
    async fn undo_all(&self) -> Result<()>;

    /// Stores the servers' logs, and notes the crashes that they show.
    async fn collect_logs(&self) -> Result<()>;

    /// Gives the nodes back, with the database removed unless it is to be kept.
    async fn give_back(&self, keep: bool) -> Result<()>;

    /// What the result should say of the servers, beside their crashes.
    fn remarks(&self) -> Vec<String>;
}

/// Real nodes, over SSH.
pub struct LeasedNodes<'a> {
    test: &'a Test,
    cluster: &'a Cluster,
    dir: &'a TestDir,
    watch: Watch<'a>,
    lease: Lease,
}

impl<'a> LeasedNodes<'a> {
    pub fn new(test: &'a Test, cluster: &'a Cluster, dir: &'a TestDir, watch: Watch<'a>) -> Self {
        let lease = Lease::new(if test.needs_login() { cluster.nodes() } else { &[] }, test.plan.lease.0);
        Self { test, cluster, dir, watch, lease }
    }

    /// The database that a test attaches to may be one that an earlier run has kept.
    fn reset_command(&self) -> &'static str {
        if self.test.owns_db() { "wipe" } else { "undo_all" }
    }
}

#[async_trait(?Send)]
impl Site for LeasedNodes<'_> {
    async fn claim(&self) -> Result<()> {
        let Self { test, cluster, lease, .. } = self;
        lease.claim().await?;
        let mut prepare = format!("{}; mkdir -p {DATA} {CONF}", self.reset_command());
        if test.nemeses.iter().any(|nemesis| nemesis.it.needs().own_disk) {
            prepare += &format!("; make_disk {}", test.plan.disk_size.0);
        }
        on_each(&lease.held(), |node| node.run(&prepare)).await?;
        if test.owns_db() {
            cluster.nodes().iter().for_each(|node| node.set_status("installing"));
            for package in test.nemeses.iter().filter_map(|nemesis| nemesis.it.package()) {
                package.upload(cluster).await?;
            }
            test.db.it.package().install(cluster).await?;
        }
        Ok(())
    }

    async fn supervise(&self) -> anyhow::Error {
        tokio::select! {
            lost = self.lease.keep() => lost,
            hopeless = self.watch.supervise(self.cluster.nodes()) => hopeless,
        }
    }

    async fn have_started(&self) -> Result<()> {
        let has_started = async |node: &Node| {
            let starting = node.still_starting().await;
            ensure!(starting.is_empty(), "{} on {} has not started", starting.join(" and "), node.name());
            Ok(())
        };
        on_each(self.cluster.nodes(), has_started).await.map(drop)
    }

    async fn follow_logs(&self) -> Result<LogLines<'_>> {
        Ok(Logs::follow(self.cluster.nodes()).await?.lines().boxed_local())
    }

    async fn undo(&self, fault: u32) -> Result<()> {
        let undo = sh!("undo", fault);
        on_each(&self.lease.held(), |node| node.run(&undo)).await.map(drop)
    }

    async fn undo_all(&self) -> Result<()> {
        let undo_all = async |node: &Node| {
            node.settle().await;
            node.run("undo_all").await.context("a fault may be left until its lease lapses, or `chaos heal`")
        };
        on_each(&self.lease.held(), undo_all).await.map(drop)
    }

    async fn collect_logs(&self) -> Result<()> {
        let collect = async |node: &Node| {
            self.watch.look_once_more(node, self.cluster.nodes()).await;
            node.forget_daemons().await;
            let folder = self.dir.logs(node.name());
            let collected = node.collect_logs(&folder).await;
            secrets::mask_files(&folder)?;
            collected
        };
        on_each(&self.lease.held(), collect).await.map(drop)
    }

    async fn give_back(&self, keep: bool) -> Result<()> {
        let give_back = async |node: &Node| {
            let wiped = if keep { Ok(()) } else { node.run(self.reset_command()).await.map(drop) };
            wiped.and(Lease::release(node).await)
        };
        on_each(&self.lease.held(), give_back).await.map(drop)
    }

    fn remarks(&self) -> Vec<String> {
        self.watch.early_exits()
    }
}
