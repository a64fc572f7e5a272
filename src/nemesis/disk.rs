//! Faults of the database's own data. Nothing else on the node's disks is touched.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::process::{check_down, restart};
use super::{Fault, Needs, Nemesis, Targets, names, persist};
use crate::options::Span;
use crate::os::{Cluster, Node, ROOT, on_each, sh};

const NEEDS_OWN_DISK: Needs = Needs { nodes: 1, servers: true, own_disk: true, db: None };

/// Kills every server on the targets, and loses what they had not synced to disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PowerLoss {
    /// Default: random.
    targets: Option<Targets>,
}

#[async_trait]
impl Nemesis for PowerLoss {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::Random)
    }

    fn needs(&self) -> Needs {
        NEEDS_OWN_DISK
    }

    async fn probe(&self, _: &Cluster, node: &Node) -> Result<()> {
        node.run("can_own_disk; need perl-base perl").await.map(drop)
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        on_each(&fault.targets, |node| node.kill(None)).await?;
        let cut_power = sh!("cut_power", fault.id);
        on_each(&fault.targets, |node| node.run(&cut_power)).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        read_proofs(fault, "no write was seen to be lost").await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        check_down(fault, None).await
    }

    async fn recover(&self, fault: &Fault) -> Result<()> {
        restart(fault, None).await
    }
}

/// Fills the file system that holds the targets' data, which is one of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiskFull {
    /// Default: one.
    targets: Option<Targets>,
}

#[async_trait]
impl Nemesis for DiskFull {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::One)
    }

    fn needs(&self) -> Needs {
        NEEDS_OWN_DISK
    }

    async fn probe(&self, _: &Cluster, node: &Node) -> Result<()> {
        node.run("can_own_disk").await.map(drop)
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let fill = sh!("fill_disk", fault.id);
        on_each(&fault.targets, |node| node.run(&fill)).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        read_proofs(fault, "it can still write").await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        let check = sh!("check_full", fault.id);
        on_each(&fault.targets, |node| node.run(&check)).await.map(drop)
    }
}

/// Makes writes to the targets' data wait, by freezing its file system again and again.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SlowDisk {
    /// Default: one.
    targets: Option<Targets>,
    /// How long the disk stalls at a time, at least 100ms. With more than the fault's length, it stalls throughout.
    delay: Span,
}

impl Default for SlowDisk {
    fn default() -> Self {
        Self { targets: None, delay: Span::seconds(2) }
    }
}

#[async_trait]
impl Nemesis for SlowDisk {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::One)
    }

    fn needs(&self) -> Needs {
        NEEDS_OWN_DISK
    }

    async fn probe(&self, _: &Cluster, node: &Node) -> Result<()> {
        ensure!(self.delay >= Span::millis(100), "a `delay` under 100ms cannot be kept or proved");
        node.run("can_own_disk; need util-linux fsfreeze").await.map(drop)
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("stalls of {} on {}", self.delay, names(&fault.targets))
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let slow = sh!("slow_disk", fault.id, self.delay.0.as_millis().div_ceil(100));
        on_each(&fault.targets, |node| node.run(&slow)).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        on_each(&fault.targets, |node| persist(|| node.run("check_stalled"))).await?;
        Ok(format!("a write was kept waiting on {}", names(&fault.targets)))
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        self.verify(fault).await.map(drop)
    }
}

/// Kills every server on the targets, damages one data file at a random place, and starts them again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorruptFile {
    /// Default: one.
    targets: Option<Targets>,
    /// A pattern for the file's name, or its path within the data, such as `*.wal`. Default: any.
    file: Option<String>,
    /// Default: overwrite.
    mode: Option<Damage>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Damage {
    /// 16 bytes are replaced.
    Overwrite,
    /// One bit is flipped.
    BitFlip,
    /// The file is cut short.
    Truncate,
    /// 4 KiB go back to what they held a moment ago, as if the disk had lost a write.
    OldChunk,
}

#[async_trait]
impl Nemesis for CorruptFile {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::One)
    }

    fn needs(&self) -> Needs {
        Needs { servers: true, ..Needs::default() }
    }

    async fn probe(&self, _: &Cluster, node: &Node) -> Result<()> {
        node.run("need diffutils cmp").await.map(drop)
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let (mut rng, pattern) = (fault.rng(), self.file.as_deref().unwrap_or("*"));
        let mut seed = || rng.u32(1..1 << 30);
        let damage = match self.mode.unwrap_or(Damage::Overwrite) {
            Damage::Overwrite => "overwrite",
            Damage::BitFlip => "bit-flip",
            Damage::Truncate => "truncate",
            Damage::OldChunk => {
                let copy = sh!("copy_busy_file", fault.id, pattern, seed());
                on_each(&fault.targets, |node| node.run(&copy)).await?;
                "old-chunk"
            }
        };
        let corrupt = sh!("corrupt", fault.id, pattern, seed(), damage);
        let strike = async |node: &Node| {
            let corrupted = async {
                node.kill(None).await?;
                node.run(&corrupt).await
            };
            corrupted.await.and(node.restart(None).await)
        };
        on_each(&fault.targets, strike).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        read_proofs(fault, "the file is unchanged").await
    }

    /// The damage is done once, and the database is free to repair it.
    async fn verify_again(&self, _: &Fault) -> Result<()> {
        Ok(())
    }
}

/// What the targets saw before their servers could start again and cover the tracks.
async fn read_proofs(fault: &Fault, otherwise: &str) -> Result<String> {
    let read = sh!("cat", format!("{ROOT}/run/fault-{}.proof", fault.id)) + " 2>/dev/null || :";
    let proof = async |node: &Node| {
        let proof = node.run(&read).await?;
        ensure!(!proof.is_empty(), "{}: {otherwise}", node.name());
        Ok(format!("{}: {proof}", node.name()))
    };
    Ok(on_each(&fault.targets, proof).await?.join("; "))
}
