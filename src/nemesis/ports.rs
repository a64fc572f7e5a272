//! The ports on which a network fault is proved: those that the database's traffic really takes.

use anyhow::Result;
use indexmap::IndexSet;

use super::Fault;
use crate::os::{Node, on_each, sh};

/// Each port costs a process for every link that is tried.
const MAX_PORTS: usize = 24;

/// The ports on which the database may talk: those that it is known to use, and then those that the
/// nodes forward or listen on. A forwarded port takes another way through the firewall than the rest.
pub async fn in_use(fault: &Fault) -> Result<Vec<u16>> {
    let nodes = fault.cluster.nodes();
    let served = on_each(nodes, |node| node.run("served_ports")).await?;
    let served = served.iter().flat_map(|ports| ports.lines()).filter_map(|port| port.parse().ok());
    let ports: IndexSet<u16> = fault.ports().into_iter().chain(served).collect();
    let is_spared = |port: &u16| nodes.iter().any(|node| node.facts().ssh_port == *port);
    Ok(ports.into_iter().filter(|port| !is_spared(port)).take(MAX_PORTS).collect())
}

/// Those of `in_use` of which a working link must carry one: the peers' port, if the database names it.
pub fn of_peers<'a>(fault: &Fault, in_use: &'a [u16]) -> &'a [u16] {
    if fault.ports().is_empty() { in_use } else { &in_use[..in_use.len().min(1)] }
}

/// The addresses and ports that accept or refuse a connection from `node` within `seconds`.
pub async fn answering(
    node: &Node,
    addresses: Vec<String>,
    ports: &[u16],
    seconds: f64,
) -> Result<Vec<(String, String)>> {
    if addresses.is_empty() || ports.is_empty() {
        return Ok(Vec::new());
    }
    let ports: Vec<String> = ports.iter().map(u16::to_string).collect();
    let answers = node.run(&sh!("answering", ports.join(" "), seconds; addresses)).await?;
    let answers = answers.lines().filter_map(|line| line.split_once(' '));
    Ok(answers.map(|(address, port)| (address.to_owned(), port.to_owned())).collect())
}
