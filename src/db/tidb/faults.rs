//! The faults that PD can be asked for.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::config::PD_PORT;
use super::pd::{self, Region};
use crate::nemesis::{Fault, Needs, Nemesis, Targets};
use crate::os::on_each;

const NEEDS_TIDB: Needs = Needs { nodes: 2, servers: true, own_disk: false, db: Some("tidb") };
const SCHEDULERS: &str = "/pd/api/v1/schedulers";
/// How long PD has to show an effect.
const PATIENCE: Duration = Duration::from_secs(30);

/// Moves PD's leadership to another node. TiDB only.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaderTransfer {}

#[async_trait]
impl Nemesis for LeaderTransfer {
    fn targets(&self) -> Targets {
        Targets::Leader
    }

    fn process(&self) -> Option<&str> {
        Some("pd")
    }

    fn needs(&self) -> Needs {
        NEEDS_TIDB
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let heirs: Vec<_> = fault.cluster.peers(&fault.targets[0]).collect();
        let path = format!("/pd/api/v1/leader/transfer/{}", heirs[fault.rng().usize(..heirs.len())].name());
        pd::tell(&fault.cluster, Method::POST, &path, None).await
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        eventually(fault, async || {
            let leader = pd::leader(&fault.cluster).await?;
            ensure!(leader != fault.targets[0], "{} still leads", leader.name());
            Ok(format!("{} leads now", leader.name()))
        })
        .await
    }
}

/// One of PD's schedulers for testing, and how to see that it has touched a region.
pub trait Scheduler: Send + Sync {
    const NAME: &str;
    const EFFECT: &str;

    fn has_touched(before: &Region, after: Option<&Region>) -> bool;
}

/// Has PD move regions' leaders about at random. TiDB only.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShuffleLeader {}

impl Scheduler for ShuffleLeader {
    const NAME: &str = "shuffle-leader-scheduler";
    const EFFECT: &str = "has a new leader";

    fn has_touched(before: &Region, after: Option<&Region>) -> bool {
        after.is_some_and(|after| after.leader != before.leader)
    }
}

/// Has PD move regions' replicas about at random. TiDB only, on more nodes than replicas.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShuffleRegion {}

impl Scheduler for ShuffleRegion {
    const NAME: &str = "shuffle-region-scheduler";
    const EFFECT: &str = "has other replicas";

    fn has_touched(before: &Region, after: Option<&Region>) -> bool {
        after.is_some_and(|after| after.peers != before.peers)
    }
}

/// Has PD merge neighbouring regions at random. TiDB only.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RandomMerge {}

impl Scheduler for RandomMerge {
    const NAME: &str = "random-merge-scheduler";
    const EFFECT: &str = "has been merged away";

    fn has_touched(_: &Region, after: Option<&Region>) -> bool {
        after.is_none()
    }
}

#[async_trait]
impl<S: Scheduler> Nemesis for S {
    fn targets(&self) -> Targets {
        Targets::All
    }

    fn needs(&self) -> Needs {
        NEEDS_TIDB
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        // Any PD can remove it, so each node does that for as long as its own runs.
        let undo = format!(
            "schedulers=127.0.0.1:{PD_PORT}{SCHEDULERS}
             if alive pd; then
               http DELETE $schedulers/{0} >/dev/null 2>&1 || :
               running=$(http GET $schedulers)
               case $running in *{0}*) fail PD still runs {0} ;; esac
             fi",
            S::NAME
        );
        on_each(fault.cluster.nodes(), |node| fault.on_undo(node, &undo)).await?;
        eventually(fault, async || set_running(fault, S::NAME, true).await).await
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let before = eventually(fault, async || pd::regions(&fault.cluster).await).await?;
        eventually(fault, async || {
            let now = pd::regions(&fault.cluster).await?;
            let touched =
                before.iter().find(|old| S::has_touched(old, now.iter().find(|new| new.id == old.id)));
            Ok(format!(
                "region {} {}",
                touched.with_context(|| format!("no region {}", S::EFFECT))?.id,
                S::EFFECT
            ))
        })
        .await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        let running = match pd::get::<Vec<String>>(&fault.cluster, SCHEDULERS).await {
            Ok(running) => running,
            // PD keeps its schedulers through whatever keeps it from answering now.
            Err(_) if fault.overlaps => return Ok(()),
            Err(_) => eventually(fault, async || pd::get(&fault.cluster, SCHEDULERS).await).await?,
        };
        ensure!(running.iter().any(|name| name == S::NAME), "PD no longer runs {}", S::NAME);
        Ok(())
    }

    /// In case no PD was running when the nodes were to remove it.
    async fn recover(&self, fault: &Fault) -> Result<()> {
        set_running(fault, S::NAME, false).await
    }
}

async fn set_running(fault: &Fault, scheduler: &str, wanted: bool) -> Result<()> {
    let (cluster, path) = (&fault.cluster, SCHEDULERS);
    let running: Vec<String> = pd::get(cluster, path).await?;
    match (running.iter().any(|name| name == scheduler), wanted) {
        (false, true) => pd::tell(cluster, Method::POST, path, Some(json!({ "name": scheduler }))).await,
        (true, false) => pd::tell(cluster, Method::DELETE, &format!("{path}/{scheduler}"), None).await,
        _ => Ok(()),
    }
}

async fn eventually<T, F: Future<Output = Result<T>>>(fault: &Fault, probe: impl Fn() -> F) -> Result<T> {
    fault.cluster.wait_at_most(PATIENCE, "PD", probe).await
}
