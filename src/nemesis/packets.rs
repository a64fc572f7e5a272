//! Faults that leave the links between nodes up, but bad.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Needs, Nemesis, Targets, firewall, names, persist, ports};
use crate::options::{Percent, Size, Span};
use crate::os::{Cluster, Node, on_each, sh};

const NEEDS_A_PEER: Needs = Needs { nodes: 2, servers: false, own_disk: false, db: None };

/// Drops a share of what the targets receive from other nodes, with iptables.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PacketLoss {
    /// Default: random.
    targets: Option<Targets>,
    /// The share of packets that are dropped.
    percent: Percent,
}

impl Default for PacketLoss {
    fn default() -> Self {
        Self { targets: None, percent: Percent(20.0) }
    }
}

impl PacketLoss {
    fn matching(&self) -> String {
        format!("-m statistic --mode random --probability {}", self.percent.0 / 100.0)
    }
}

#[async_trait]
impl Nemesis for PacketLoss {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::Random)
    }

    fn needs(&self) -> Needs {
        NEEDS_A_PEER
    }

    async fn probe(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        firewall::probe(cluster, node, &self.matching()).await
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("{} to {}", self.percent, names(&fault.targets))
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let lose = async |node: &Node| {
            let peers: Vec<&Node> = fault.cluster.peers(node).collect();
            firewall::drop_from(fault, node, &peers, &self.matching()).await
        };
        on_each(&fault.targets, lose).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let count_dropped = async |node: &Node| {
            // About ten of them should be dropped.
            let packets = (1000.0 / self.percent.0).ceil();
            some_peer(&fault.cluster, node)?.run(&sh!("spray", node.address(), packets)).await?;
            let peers: Vec<&Node> = fault.cluster.peers(node).collect();
            let dropped: u64 = firewall::dropped(fault, node, &peers).await?.iter().sum();
            ensure!(dropped > 0, "{} has dropped no packet", node.name());
            Ok(dropped)
        };
        let dropped: u64 =
            on_each(&fault.targets, |node| persist(|| count_dropped(node))).await?.iter().sum();
        Ok(format!("{dropped} packets dropped so far"))
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        firewall::check_rules(fault, &fault.targets).await
    }
}

/// Delays what the targets send to other nodes, and can garble it, with netem.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PacketDelay {
    /// Default: random.
    targets: Option<Targets>,
    /// How long each packet is held.
    delay: Span,
    /// Each packet's delay differs by up to this much, either way.
    jitter: Span,
    /// The share of packets that skip the delay.
    reorder: Option<Percent>,
    /// The share that are sent twice.
    duplicate: Option<Percent>,
    /// The share in which a bit is flipped.
    corrupt: Option<Percent>,
}

impl Default for PacketDelay {
    fn default() -> Self {
        let (delay, jitter) = (Span::millis(200), Span::default());
        Self { targets: None, delay, jitter, reorder: None, duplicate: None, corrupt: None }
    }
}

impl PacketDelay {
    fn garbling(&self) -> String {
        let shares = [("reorder", self.reorder), ("duplicate", self.duplicate), ("corrupt", self.corrupt)];
        shares.iter().filter_map(|(name, share)| Some(format!(" {name} {}", (*share)?))).collect()
    }
}

#[async_trait]
impl Nemesis for PacketDelay {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::Random)
    }

    fn needs(&self) -> Needs {
        NEEDS_A_PEER
    }

    async fn probe(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let is_delayed = !self.delay.0.is_zero();
        ensure!(is_delayed || self.reorder.is_none(), "`reorder` lets packets skip the `delay`, so give one");
        ensure!(is_delayed || !self.garbling().is_empty(), "with a `delay` of 0 it would do nothing");
        can_shape(cluster, node, "netem").await
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("{}{} from {}", self.delay, self.garbling(), names(&fault.targets))
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let (delay, jitter) = (self.delay.0.as_micros(), self.jitter.0.as_micros());
        shape(fault, "netem", &format!("delay {delay}us {jitter}us{}", self.garbling())).await
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let shaped = verify_shaped(fault).await?;
        // A round trip proves nothing if its packet may skip the delay, be lost, or meet another fault.
        let is_long = self.delay.0 + self.jitter.0 > Span::seconds(5).0;
        if fault.overlaps || self.reorder.is_some() || self.corrupt.is_some() || is_long {
            return Ok(shaped);
        }
        let in_use = ports::in_use(fault).await?;
        if in_use.is_empty() {
            return Ok(shaped);
        }
        let least = self.delay.0.saturating_sub(self.jitter.0).as_millis();
        let round_trip = async |node: &Node| {
            let peer = some_peer(&fault.cluster, node)?;
            let port = match ports::of_peers(fault, &in_use) {
                [port] => port.to_string(),
                several => {
                    let answer =
                        ports::answering(node, vec![peer.address().into()], several, 12.0).await?.pop();
                    answer.with_context(|| format!("{} does not answer {}", peer.name(), node.name()))?.1
                }
            };
            let seconds: f64 = node.run(&sh!("round_trip", peer.address(), port)).await?.parse()?;
            let millis = (seconds * 1000.0).round() as u128;
            ensure!(
                millis + 1 >= least,
                "a round trip from {} to {} took only {millis} ms",
                node.name(),
                peer.name()
            );
            Ok(millis)
        };
        let quickest = on_each(&fault.targets, round_trip).await?.into_iter().min().unwrap_or_default();
        Ok(format!("{shaped}, and the quickest round trip took {quickest} ms"))
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        check_queues(fault).await
    }
}

/// Limits how fast the targets send to other nodes.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bandwidth {
    /// Default: random.
    targets: Option<Targets>,
    /// Bytes a second.
    rate: Size,
}

impl Default for Bandwidth {
    fn default() -> Self {
        Self { targets: None, rate: Size(50_000) }
    }
}

#[async_trait]
impl Nemesis for Bandwidth {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::Random)
    }

    fn needs(&self) -> Needs {
        NEEDS_A_PEER
    }

    async fn probe(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        can_shape(cluster, node, "pfifo").await
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("{}/s from {}", self.rate, names(&fault.targets))
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        shape(fault, "rate", &self.rate.0.to_string()).await
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        verify_shaped(fault).await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        check_queues(fault).await
    }
}

fn some_peer<'a>(cluster: &'a Cluster, node: &'a Node) -> Result<&'a Node> {
    cluster.peers(node).next().context("there is only one node")
}

fn peer_addresses(cluster: &Cluster, node: &Node) -> Vec<IpAddr> {
    cluster.peers(node).flat_map(|peer| peer.facts().addresses.clone()).collect()
}

async fn can_shape(cluster: &Cluster, node: &Node, qdisc: &str) -> Result<()> {
    let peers = peer_addresses(cluster, node);
    let command = sh!("can_shape", qdisc; peers);
    node.run(&command).await.map(drop)
}

async fn shape(fault: &Fault, kind: &str, arguments: &str) -> Result<()> {
    let shape = async |node: &Node| {
        let peers = peer_addresses(&fault.cluster, node);
        let command = sh!("shape", fault.id, kind, arguments, node.facts().ssh_port; peers);
        node.run(&command).await
    };
    on_each(&fault.targets, shape).await.map(drop)
}

/// Fails unless the targets' queues have stayed as chaos built them.
async fn check_queues(fault: &Fault) -> Result<()> {
    let check = async |node: &Node| {
        node.run(&sh!("check_queues", fault.id; peer_addresses(&fault.cluster, node))).await
    };
    on_each(&fault.targets, check).await.map(drop)
}

async fn verify_shaped(fault: &Fault) -> Result<String> {
    let count = async |node: &Node| {
        let peer = some_peer(&fault.cluster, node)?;
        let packets: u64 = node.run(&sh!("shaped", peer.address())).await?.parse()?;
        ensure!(packets > 0, "what {} sends to {} passes the queue by", node.name(), peer.name());
        Ok(packets)
    };
    Ok(format!("{} packets queued so far", on_each(&fault.targets, count).await?.iter().sum::<u64>()))
}
