//! Partitions: who is deaf to whom in each shape, and the proof of it.

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Needs, Nemesis, Targets, firewall, names, persist, ports};
use crate::os::{Cluster, Node, on_each, sh};

/// Cuts the network between nodes, with iptables. Clients still reach every node.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    /// Default: halves.
    shape: Option<PartitionShape>,
    /// Who is cut off, or is the bridge. Default: minority for halves, all for a ring, else one;
    /// random if no shape is given.
    targets: Option<Targets>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum PartitionShape {
    /// Each target sees nobody.
    Isolate,
    /// The targets see only each other. If they are all the nodes, each is alone.
    Halves,
    /// Two halves, which both see one target.
    Bridge,
    /// Each node sees a different majority.
    Ring,
    /// Nobody hears the targets, which still hear everybody.
    OneWay,
}

/// Which nodes are deaf to which, by their indexes.
struct Cuts {
    shape: PartitionShape,
    is_target: Vec<bool>,
    /// A random order of the nodes, with a target first.
    order: Vec<usize>,
}

impl Cuts {
    fn is_deaf(&self, listener: usize, speaker: usize) -> bool {
        let nodes = self.order.len();
        let place = |node| self.order.iter().position(|other| *other == node).unwrap_or_default();
        let (a, b) = (place(listener), place(speaker));
        listener != speaker
            && match self.shape {
                PartitionShape::Isolate => self.is_target[listener] || self.is_target[speaker],
                PartitionShape::Halves => self.is_target[listener] != self.is_target[speaker],
                PartitionShape::Bridge => a != 0 && b != 0 && (a <= nodes / 2) != (b <= nodes / 2),
                PartitionShape::Ring => a.abs_diff(b).min(nodes - a.abs_diff(b)) > (nodes / 2).div_ceil(2),
                PartitionShape::OneWay => self.is_target[speaker],
            }
    }

    fn unheard<'a>(&self, cluster: &'a Cluster, node: &'a Node) -> Vec<&'a Node> {
        cluster.peers(node).filter(|peer| self.is_deaf(node.index(), peer.index())).collect()
    }

    /// Has `node` connect to its peers, and returns how many of them are cut off from it. Those must
    /// answer on none of the ports `in_use`.
    async fn try_links(&self, fault: &Fault, node: &Node, in_use: &[u16]) -> Result<usize> {
        // A connection needs both directions.
        let here = node.index();
        let is_cut = |peer: &&Node| self.is_deaf(here, peer.index()) || self.is_deaf(peer.index(), here);
        let (cut, whole): (Vec<&Node>, Vec<&Node>) = fault.cluster.peers(node).partition(is_cut);
        let whole = if can_prove_whole_links(fault, in_use) { whole } else { Vec::new() };

        let addresses =
            |peer: &&Node| peer.facts().addresses.iter().map(ToString::to_string).collect::<Vec<_>>();
        let peer_ports = ports::of_peers(fault, in_use);
        let (leaks, answers) = tokio::try_join!(
            ports::answering(node, cut.iter().flat_map(addresses).collect(), in_use, 0.3),
            ports::answering(
                node,
                whole.iter().map(|peer| peer.address().into()).collect(),
                peer_ports,
                10.0
            ),
        )?;
        for peer in &cut {
            if let Some((address, port)) = leaks.iter().find(|leak| addresses(peer).contains(&leak.0)) {
                bail!("{} still reaches {} at {address}, port {port}", node.name(), peer.name());
            }
        }
        if let Some(peer) = whole.iter().find(|peer| answers.iter().all(|answer| answer.0 != peer.address()))
        {
            bail!(
                "{} cannot reach port {} of {}, which is not cut off",
                node.name(),
                peer_ports[0],
                peer.name()
            );
        }
        Ok(cut.len())
    }

    /// Silence alone may be slowness, or somebody else's firewall. Our rules must have met the packets.
    async fn see_drops(&self, fault: &Fault, node: &Node) -> Result<()> {
        let unheard = self.unheard(&fault.cluster, node);
        if unheard.is_empty() {
            return Ok(());
        }
        let dropped = firewall::dropped(fault, node, &unheard).await?;
        let Some((peer, _)) = unheard.iter().zip(dropped).find(|(_, packets)| *packets == 0) else {
            return Ok(());
        };
        // For the next look, since another fault may have lost the first packets.
        peer.run(&sh!("spray", node.address(), 5)).await?;
        bail!("{} has dropped nothing from {}", node.name(), peer.name())
    }
}

/// Another fault may cut or slow the links that this one spares, and nodes may serve no TCP port to try.
fn can_prove_whole_links(fault: &Fault, ports_in_use: &[u16]) -> bool {
    !fault.overlaps && !ports_in_use.is_empty()
}

impl Partition {
    fn cuts(&self, fault: &Fault) -> Cuts {
        let is_target: Vec<bool> =
            fault.cluster.nodes().iter().map(|node| fault.targets.contains(node)).collect();
        let shape = match self.shape.unwrap_or(PartitionShape::Halves) {
            PartitionShape::Halves if !is_target.contains(&false) => PartitionShape::Isolate,
            shape => shape,
        };
        let mut order: Vec<usize> = (0..is_target.len()).collect();
        fault.rng().shuffle(&mut order);
        order.sort_by_key(|node| !is_target[*node]);
        Cuts { shape, is_target, order }
    }
}

#[async_trait]
impl Nemesis for Partition {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(match self.shape {
            None => Targets::Random,
            Some(PartitionShape::Halves) => Targets::Minority,
            Some(PartitionShape::Ring) => Targets::All,
            Some(_) => Targets::One,
        })
    }

    fn needs(&self) -> Needs {
        let nodes = match self.shape {
            Some(PartitionShape::Ring) => 4,
            Some(PartitionShape::Bridge) => 3,
            _ => 2,
        };
        Needs { nodes, ..Needs::default() }
    }

    async fn probe(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        firewall::probe(cluster, node, "").await
    }

    fn describe(&self, fault: &Fault) -> String {
        let (cuts, nodes) = (self.cuts(fault), fault.cluster.nodes());
        let in_order = |places: &[usize]| names(places.iter().map(|index| &nodes[*index]));
        let targets = names(&fault.targets);
        let others = names(nodes.iter().filter(|node| !fault.targets.contains(node)));
        match cuts.shape {
            PartitionShape::Isolate => {
                format!("{} {others}", targets.replace(' ', " | ") + " |").trim_end_matches([' ', '|']).into()
            }
            PartitionShape::Halves => format!("{targets} | {others}"),
            PartitionShape::Bridge => {
                let (left, right) = cuts.order[1..].split_at(nodes.len() / 2);
                format!("{} | {}, bridged by {}", in_order(left), in_order(right), in_order(&cuts.order[..1]))
            }
            PartitionShape::Ring => format!("ring of {}", in_order(&cuts.order)),
            PartitionShape::OneWay => format!("nobody hears {targets}"),
        }
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let cuts = self.cuts(fault);
        let cut = async |node: &Node| {
            firewall::drop_from(fault, node, &cuts.unheard(&fault.cluster, node), "").await
        };
        on_each(fault.cluster.nodes(), cut).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let (cuts, nodes) = (self.cuts(fault), fault.cluster.nodes());
        let ports = ports::in_use(fault).await?;
        let links =
            on_each(nodes, |node| cuts.try_links(fault, node, &ports)).await?.iter().sum::<usize>() / 2;
        on_each(nodes, |node| persist(|| cuts.see_drops(fault, node))).await?;
        // A leak in FORWARD alone lets no connection through, since INPUT drops the answer to ours.
        // The server in a container gets its answers, though. Only the counters show that.
        firewall::check_rules(fault, nodes).await?;
        let others = if can_prove_whole_links(fault, &ports) { ", and all others work" } else { "" };
        Ok(format!("{links} links are cut{others}"))
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        firewall::check_rules(fault, fault.cluster.nodes()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whom each node hears, with node 0 and its successors as targets.
    fn heard(shape: PartitionShape, targets: usize, nodes: usize) -> Vec<String> {
        let is_target = (0..nodes).map(|node| node < targets).collect();
        let cuts = Cuts { shape, is_target, order: (0..nodes).collect() };
        let row = |node| {
            (0..nodes).filter(|peer| !cuts.is_deaf(node, *peer)).map(|peer| format!("{peer:x}")).collect()
        };
        (0..nodes).map(row).collect()
    }

    #[test]
    fn each_shape_cuts_what_it_says() {
        assert_eq!(heard(PartitionShape::Isolate, 2, 5), ["0", "1", "234", "234", "234"]);
        assert_eq!(heard(PartitionShape::Halves, 2, 5), ["01", "01", "234", "234", "234"]);
        assert_eq!(heard(PartitionShape::Bridge, 1, 5), ["01234", "012", "012", "034", "034"]);
        assert_eq!(heard(PartitionShape::Ring, 5, 5), ["014", "012", "123", "234", "034"]);
        assert_eq!(heard(PartitionShape::OneWay, 1, 5), ["01234", "1234", "1234", "1234", "1234"]);
    }

    #[test]
    fn in_a_ring_of_any_size_each_sees_a_different_majority() {
        for nodes in 4..=16 {
            let views: std::collections::HashSet<_> =
                heard(PartitionShape::Ring, nodes, nodes).into_iter().collect();
            assert_eq!(views.len(), nodes);
            assert!(views.iter().all(|view| view.len() > nodes / 2 && view.len() < nodes));
        }
    }
}
