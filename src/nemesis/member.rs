//! A change of membership: a node leaves the cluster, and comes back with no data.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::offer::Checkpoints;
use super::{Fault, Needs, Nemesis, Offer, Targets, persist};
use crate::os::{Cluster, DATA, Node};

/// How long a node has to leave while other faults may be in its way. Its data may have to be copied first.
const LEAVING_AMONG_FAULTS: Duration = Duration::from_secs(90);
/// The same, to join.
const JOINING_AMONG_FAULTS: Duration = Duration::from_secs(30);

/// How a node leaves a database's cluster and joins it again, for the `member` fault.
#[async_trait]
pub trait Membership: Send + Sync {
    /// The smallest cluster that can spare a node.
    fn least_nodes(&self) -> usize {
        3
    }

    /// Asks the cluster to let `node` go, whose servers are down. It is repeated until the node has left.
    async fn remove(&self, cluster: &Cluster, node: &Node) -> Result<()>;

    /// Returns the evidence that the cluster no longer counts on `node`. Its data is removed on this
    /// word, so the answer must not be stale.
    async fn has_left(&self, cluster: &Cluster, node: &Node) -> Result<String>;

    /// Makes a new member of `node`, which has no data, and starts its servers with [`Node::start`].
    async fn add(&self, cluster: &Cluster, node: &Node) -> Result<()>;
}

/// Removes a node from the cluster, and afterwards adds it back with no data.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// One node: one, leader, follower, or a list of one. Default: one.
    targets: Option<Targets>,
    #[serde(skip)]
    least_nodes: usize,
    #[serde(skip)]
    stage: Checkpoints<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It may be a member, and may be running.
    Unsure,
    /// It has left, and has no data.
    Emptied,
}

/// Exists on a node from when a fault takes it out until it is back.
const CLAIM: &str = "$ROOT/conf/.leaving";

impl Member {
    async fn take_out(&self, fault: &Fault) -> Result<()> {
        let (members, cluster, node) = (membership(fault)?, &fault.cluster, &fault.targets[0]);
        self.stage.set(fault, Stage::Unsure);
        // A server that learns of its removal exits, which would look like a crash.
        node.kill(None).await?;
        let leave = async || {
            if members.has_left(cluster, node).await.is_err() {
                members.remove(cluster, node).await?;
                members.has_left(cluster, node).await?;
            }
            anyhow::Ok(())
        };
        let what = format!("{} to leave", node.name());
        in_time(fault, LEAVING_AMONG_FAULTS, cluster.wait_for(&what, leave).map(Ok)).await?;
        // The files that start with a dot are those of other faults.
        node.run(&format!("lock; find {DATA} -mindepth 1 -maxdepth 1 ! -name '.*' -exec rm -rf {{}} +"))
            .await?;
        self.stage.set(fault, Stage::Emptied);
        Ok(())
    }
}

fn membership(fault: &Fault) -> Result<&dyn Membership> {
    fault.deployment.membership().context("the database cannot change its members")
}

/// Alone, a step has the test's `ready-timeout`.
async fn in_time(
    fault: &Fault,
    among_faults: Duration,
    step: impl Future<Output = Result<()>>,
) -> Result<()> {
    if !fault.overlaps {
        return step.await;
    }
    let late = || format!("among other faults, it gave up {}", fault.cluster.awaited());
    tokio::time::timeout(among_faults, step).await.ok().with_context(late)?
}

#[async_trait]
impl Nemesis for Member {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::One)
    }

    fn needs(&self) -> Needs {
        Needs { nodes: self.least_nodes, servers: true, ..Needs::default() }
    }

    fn adapt(&mut self, db: &Offer) -> Result<()> {
        let is_one = match self.targets() {
            Targets::Named(names) => names.len() == 1,
            targets => matches!(targets, Targets::One | Targets::Leader | Targets::Follower),
        };
        ensure!(
            is_one,
            "it removes one node at a time; `targets` is one, leader, follower, or a list of one"
        );
        self.least_nodes = db.least_members.with_context(|| {
            format!("{} cannot remove and add a node; that takes a description with `member`, or tidb with 3 `replicas` or more", db.name)
        })?;
        Ok(())
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("{} leaves, and comes back empty", fault.targets[0].name())
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let claim = format!("mkdir {CLAIM} 2>/dev/null || fail another fault has removed it already");
        fault.targets[0].run(&claim).await?;
        self.take_out(fault).await
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let members = membership(fault)?;
        let evidence = persist(|| members.has_left(&fault.cluster, &fault.targets[0])).await?;
        Ok(format!("it is no member, and its data is gone; {evidence}").trim_end_matches("; ").to_owned())
    }

    /// Under other faults the cluster may be unable to say, and only chaos adds members.
    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        if !fault.overlaps {
            self.verify(fault).await?;
        }
        Ok(())
    }

    async fn recover(&self, fault: &Fault) -> Result<()> {
        let Some(stage) = self.stage.get(fault) else { return Ok(()) };
        // A removal that was asked for may still take effect, so the only way back is through it.
        if stage == Stage::Unsure {
            self.take_out(fault).await?;
        }
        self.stage.set(fault, Stage::Unsure);
        in_time(fault, JOINING_AMONG_FAULTS, membership(fault)?.add(&fault.cluster, &fault.targets[0]))
            .await?;
        self.stage.clear(fault);
        fault.targets[0].run(&format!("rmdir {CLAIM}")).await.map(drop)
    }
}
