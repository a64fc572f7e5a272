//! Wrong wall clocks, and how to read one over a network.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Nemesis, Targets, persist};
use crate::options::Span;
use crate::os::{Cluster, Node, on_each, sh};

/// Sets the targets' wall clocks wrong, with NTP held off. Needs nodes with kernels of their own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Clock {
    /// Default: random.
    targets: Option<Targets>,
    /// Default: jump.
    mode: Option<ClockMode>,
    /// How far, at least 100ms. Default: from 2s to 4m, drawn for each node.
    by: Option<Span>,
    /// Default: either, drawn for each node.
    direction: Option<Direction>,
    /// How long a strobe stays on each side, at most 2s. Default: 200ms.
    period: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum ClockMode {
    /// Once, and it stays wrong.
    Jump,
    /// To and fro between wrong and right.
    Strobe,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Direction {
    Forward,
    Backward,
}

impl Clock {
    /// In seconds.
    fn offset(&self, fault: &Fault, node: &Node) -> f64 {
        let mut rng = fastrand::Rng::with_seed(fault.rng().u64(..) ^ node.index() as u64);
        let by = self.by.map_or((1.0 + 7.0 * rng.f64()).exp2().round(), |by| by.0.as_secs_f64());
        let is_forward = self.direction.map_or(rng.bool(), |direction| direction == Direction::Forward);
        if is_forward { by } else { -by }
    }

    /// In seconds, if this is a strobe.
    fn strobe_period(&self) -> Option<f64> {
        let period = self.period.map_or(Duration::from_millis(200), |period| period.0);
        (self.mode == Some(ClockMode::Strobe)).then_some(period.as_secs_f64())
    }

    /// Says how wrong the clock of `node` is, and fails if that is not as this fault wants it.
    async fn measure(&self, fault: &Fault, node: &Node) -> Result<String> {
        let wanted = self.offset(fault, node);
        let wrong = persist(|| catch_clock(node, wanted, wanted.abs() / 3.0)).await?;
        if self.strobe_period().is_none() {
            return Ok(format!("{} is off by {wrong:+.2}s", node.name()));
        }
        let right = persist(|| catch_clock(node, 0.0, wanted.abs() / 3.0)).await?;
        Ok(format!("{} swings between {wrong:+.2}s and {right:+.2}s", node.name()))
    }
}

#[async_trait]
impl Nemesis for Clock {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::Random)
    }

    async fn probe(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        ensure!(self.by.is_none_or(|by| by >= Span::millis(100)), "a `by` under 100ms cannot be proved");
        ensure!(self.period.is_none() || self.strobe_period().is_some(), "`period` needs `mode: strobe`");
        ensure!(self.strobe_period().is_none_or(|period| period <= 2.0), "`period` must be at most 2s");
        let kernel = &node.facts().boot_id;
        // A controller that is not Linux has no such file, and no node shares its kernel.
        let ours = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        ensure!(
            ours.trim() != kernel,
            "{}: it shares this machine's clock; use virtual machines",
            node.name()
        );
        if let Some(peer) = cluster.peers(node).find(|peer| peer.facts().boot_id == *kernel) {
            bail!("{}: it shares its clock with {}; use virtual machines", node.name(), peer.name());
        }
        node.run("can_set_clock").await.map(drop)
    }

    fn describe(&self, fault: &Fault) -> String {
        let offset = |node: &Node| format!("{} {:+}s", node.name(), self.offset(fault, node));
        let mode = if self.strobe_period().is_some() { "strobe" } else { "jump" };
        format!("{mode} {}", fault.targets.iter().map(offset).collect::<Vec<_>>().join(", "))
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let skew = async |node: &Node| {
            // No mistake elsewhere may let this reach a clock that is shared.
            self.probe(&fault.cluster, node).await?;
            let booted = -read_clock(node, "uptime_now", |reading| reading.error).await?.ahead;
            let command = sh!("skew_clock", fault.id, booted, self.offset(fault, node); self.strobe_period());
            node.run(&command).await
        };
        on_each(&fault.targets, skew).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        Ok(on_each(&fault.targets, |node| self.measure(fault, node)).await?.join(", "))
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        // Of the faults that overlap on a node, the newest sets its clock.
        let is_newest = sh!("is_newest", fault.id, "clock") + " || echo no";
        let measure = async |node: &Node| match node.run(&is_newest).await?.as_str() {
            "no" if fault.overlaps => Ok(()),
            _ => self.measure(fault, node).await.map(drop),
        };
        on_each(&fault.targets, measure).await.map(drop)
    }
}

/// A node's clock against ours, in seconds.
struct Reading {
    ahead: f64,
    /// The most that `ahead` is wrong by.
    error: f64,
}

/// Reads the time that `command` prints several times, and keeps the reading with the least `doubt`.
async fn read_clock(node: &Node, command: &str, doubt: impl Fn(&Reading) -> f64) -> Result<Reading> {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).map(|since| since.as_secs_f64());
    let (mut shell, mut best) = (node.standing_shell(), Reading { ahead: 0.0, error: f64::INFINITY });
    for _ in 0..8 {
        let before = now()?;
        let (theirs, after) = (shell.ask(command, Duration::from_secs(60)).await?.parse::<f64>()?, now()?);
        let reading = Reading { ahead: theirs - before.midpoint(after), error: (after - before).abs() / 2.0 };
        if doubt(&reading) < doubt(&best) {
            best = reading;
        }
    }
    Ok(best)
}

/// How far the node's clock is ahead, if that is certainly within `tolerance` of `wanted`.
async fn catch_clock(node: &Node, wanted: f64, tolerance: f64) -> Result<f64> {
    let doubt = |reading: &Reading| (reading.ahead - wanted).abs() + reading.error;
    let best = read_clock(node, "date +%s.%N", doubt).await?;
    ensure!(
        doubt(&best) <= tolerance,
        "the clock of {} is off by {:+.2}s, give or take {:.2}s, and not by {wanted:+}s",
        node.name(),
        best.ahead,
        best.error
    );
    Ok(best.ahead)
}
