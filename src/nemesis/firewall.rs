//! The controller's side of `shell/firewall.sh`, for partitions and packet loss.

use std::collections::HashMap;
use std::net::IpAddr;

use anyhow::{Context, Result};

use super::Fault;
use crate::os::{Cluster, Node, on_each, sh};

/// Every address of `nodes`, by the tool that filters it.
fn by_tool<'a>(nodes: impl Iterator<Item = &'a Node>) -> impl Iterator<Item = (&'static str, Vec<IpAddr>)> {
    let addresses = nodes.flat_map(|node| node.facts().addresses.clone());
    let (four, six): (Vec<_>, Vec<_>) = addresses.partition(IpAddr::is_ipv4);
    [("iptables", four), ("ip6tables", six)].into_iter().filter(|(_, addresses)| !addresses.is_empty())
}

/// Whether `node` can have rules with `matching`, for every kind of address that its peers have.
pub async fn probe(cluster: &Cluster, node: &Node, matching: &str) -> Result<()> {
    let probe = |(tool, _): (&str, _)| sh!("can_filter", tool, matching) + "\n";
    node.run(&by_tool(cluster.peers(node)).map(probe).collect::<String>()).await.map(drop)
}

/// Drops what `node` receives or forwards from any address of `sources`, in one command.
pub async fn drop_from(fault: &Fault, node: &Node, sources: &[&Node], matching: &str) -> Result<()> {
    let command = |(tool, addresses): (&str, Vec<IpAddr>)| {
        sh!("drop_from", tool, fault.id, node.facts().ssh_port, matching; addresses) + "\n"
    };
    let script: String = by_tool(sources.iter().copied()).map(command).collect();
    if !script.is_empty() {
        node.run(&script).await?;
    }
    Ok(())
}

/// Fails if a rule of `fault` is gone from one of `nodes`, or if packets have got past the rules.
pub async fn check_rules(fault: &Fault, nodes: &[Node]) -> Result<()> {
    let check = sh!("check_rules", fault.id);
    on_each(nodes, |node| node.run(&check)).await.map(drop)
}

/// How many packets the rules of `fault` on `node` have dropped, from each of `sources`.
pub async fn dropped(fault: &Fault, node: &Node, sources: &[&Node]) -> Result<Vec<u64>> {
    let counters = node.run(&sh!("dropped", fault.id)).await?;
    let counter = |line: &str| {
        let (address, packets) = line.split_once(' ')?;
        Some((address.parse().ok()?, packets.parse().ok()?))
    };
    let counters: Option<HashMap<IpAddr, u64>> = counters.lines().map(counter).collect();
    let counters =
        counters.with_context(|| format!("{}: cannot read the firewall's counters", node.name()))?;
    let from =
        |source: &&Node| source.facts().addresses.iter().filter_map(|address| counters.get(address)).sum();
    Ok(sources.iter().map(from).collect())
}
