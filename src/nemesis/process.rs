//! Faults of the servers' processes.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Needs, Nemesis, Targets, persist};
use crate::os::{Node, on_each};

/// The options of a fault that strikes servers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Victims {
    /// Default: random.
    targets: Option<Targets>,
    /// One of the database's servers, such as `tikv`. Default: all of them.
    process: Option<String>,
}

/// Kills servers with SIGKILL, and starts them again afterwards.
#[derive(Deserialize, JsonSchema)]
pub struct Kill(Victims);

/// Asks servers to shut down, and starts them again afterwards.
#[derive(Deserialize, JsonSchema)]
pub struct GracefulStop(Victims);

/// Freezes servers with SIGSTOP, as a long garbage collection would.
#[derive(Deserialize, JsonSchema)]
pub struct Pause(Victims);

/// The methods in which the three do not differ.
macro_rules! strikes_victims {
    () => {
        fn targets(&self) -> Targets {
            self.0.targets.clone().unwrap_or(Targets::Random)
        }

        fn process(&self) -> Option<&str> {
            self.0.process.as_deref()
        }

        fn needs(&self) -> Needs {
            Needs { servers: true, ..Needs::default() }
        }
    };
}

#[async_trait]
impl Nemesis for Kill {
    strikes_victims!();

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        on_each(&fault.targets, |node| node.kill(self.process())).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        persist(|| count(fault, self.process(), Fate::Gone)).await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        check_down(fault, self.process()).await
    }

    async fn recover(&self, fault: &Fault) -> Result<()> {
        restart(fault, self.process()).await
    }
}

#[async_trait]
impl Nemesis for GracefulStop {
    strikes_victims!();

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        on_each(&fault.targets, |node| node.stop(self.process())).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        persist(|| count(fault, self.process(), Fate::Gone)).await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        check_down(fault, self.process()).await
    }

    async fn recover(&self, fault: &Fault) -> Result<()> {
        restart(fault, self.process()).await
    }
}

#[async_trait]
impl Nemesis for Pause {
    strikes_victims!();

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        on_each(&fault.targets, |node| node.pause(self.process(), fault.id)).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        persist(|| count(fault, self.process(), Fate::Frozen)).await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        // A server that has just been started and frozen may not have had the CPU to take its signal.
        let check = async |node: &Node| {
            for _ in 0..4 {
                if node.check_frozen(self.process()).await.is_ok() {
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            node.check_frozen(self.process()).await
        };
        on_each(&fault.targets, check).await.map(drop)
    }
}

/// Fails if a server runs that the fault keeps down. With no hold left, another fault has replaced it.
pub(super) async fn check_down(fault: &Fault, process: Option<&str>) -> Result<()> {
    let check = async |node: &Node| {
        for (name, condition, holds) in node.conditions(process).await? {
            let is_replaced = holds == 0 && fault.overlaps;
            ensure!(is_replaced || condition != "running", "{name} on {} is running", node.name());
        }
        Ok(())
    };
    on_each(&fault.targets, check).await.map(drop)
}

pub(super) async fn restart(fault: &Fault, process: Option<&str>) -> Result<()> {
    on_each(&fault.targets, |node| node.restart(process)).await.map(drop)
}

#[derive(Clone, Copy)]
enum Fate {
    Gone,
    Frozen,
}

/// Counts the servers struck by what has become of them. It is an error if one has escaped its `fate`.
async fn count(fault: &Fault, process: Option<&str>, fate: Fate) -> Result<String> {
    let mut counts = IndexMap::<&str, usize>::new();
    let conditions = on_each(&fault.targets, |node| node.conditions(process)).await?;
    for (node, conditions) in fault.targets.iter().zip(conditions) {
        for (name, condition, holds) in conditions {
            let outcome = match (fate, condition.as_str(), holds) {
                (Fate::Gone, "gone" | "forced", 2..) | (Fate::Frozen, "gone" | "forced", 1..) => {
                    "down already, by another fault"
                }
                (Fate::Gone, "gone", _) => "servers gone",
                (Fate::Gone, "forced", _) => "killed, because they would not stop",
                (Fate::Frozen, "paused", _) => "servers frozen",
                _ => bail!("{name} on {} is {condition}", node.name()),
            };
            *counts.entry(outcome).or_default() += 1;
        }
    }
    ensure!(!counts.is_empty(), "the targets have no such server");
    Ok(counts.iter().map(|(outcome, count)| format!("{outcome}: {count}")).collect::<Vec<_>>().join("; "))
}
