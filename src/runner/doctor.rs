//! What would stop a test, found without changing any node.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;

use super::Test;
use crate::nemesis::{Needs, Nemesis};
use crate::os::{Cluster, Node, ROOT, sh};

const MIN_FREE_MIB: u64 = 256;

/// One thing that was looked at, on all nodes.
pub struct Finding {
    pub subject: String,
    /// Whether it is about a fault that these nodes may be unable to have.
    pub is_fault: bool,
    /// Each names its node and the remedy.
    pub problems: Vec<String>,
}

/// Examines the nodes for each test, but looks at nothing twice.
#[derive(Default)]
pub struct Doctor {
    examined: HashSet<String>,
}

impl Doctor {
    pub async fn examine(&mut self, test: &Test, cluster: &Cluster) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut is_new = |what: String| self.examined.insert(format!("{} {what}", test.place()));
        if test.needs_login() && is_new(String::new()) {
            findings.push(on_nodes("commands", cluster, has_commands).await);
            findings.push(on_nodes("disk", cluster, has_room).await);
            findings.push(on_nodes("addresses", cluster, |node| is_reachable(cluster, node)).await);
        }
        let (db, package) = (&test.db, test.db.it.package());
        if test.owns_db() && is_new(format!("{package:?} {:?}", db.it.profile().ports)) {
            let has_programs = async |node| package.sources_for(node).await.map(drop);
            findings.push(on_nodes(&format!("programs of {}", db.name), cluster, has_programs).await);
            findings.push(
                on_nodes(&format!("ports of {}", db.name), cluster, |node| {
                    has_ports(node, db.it.profile().ports)
                })
                .await,
            );
            findings.push(
                on_nodes(&format!("memory for {}", db.name), cluster, |node| {
                    has_memory(node, db.it.profile().memory)
                })
                .await,
            );
        }
        for (nemesis, choice) in test.nemeses.iter().zip(test.plan.nemesis_choices()) {
            if is_new(choice.to_string()) {
                findings.push(examine_fault(&nemesis.name, &*nemesis.it, cluster).await);
            }
        }
        findings
    }
}

/// Whether these nodes can have a fault.
pub async fn examine_fault(name: &str, nemesis: &dyn Nemesis, cluster: &Cluster) -> Finding {
    let finding = match fits_nodes(nemesis, &Node::names(cluster.nodes())) {
        Ok(()) => on_nodes(name, cluster, |node| nemesis.probe(cluster, node)).await,
        Err(error) => Finding { subject: name.to_owned(), is_fault: true, problems: vec![error.to_string()] },
    };
    Finding { is_fault: true, ..finding }
}

/// What can be told from the nodes' names alone.
pub fn fits_nodes(nemesis: &dyn Nemesis, names: &[String]) -> Result<()> {
    let Needs { nodes: least, .. } = nemesis.needs();
    ensure!(names.len() >= least, "it needs at least {least} nodes, and there are {}", names.len());
    nemesis.targets().check_names(names)
}

async fn on_nodes<'a, F: Future<Output = Result<()>>>(
    subject: &str,
    cluster: &'a Cluster,
    check: impl Fn(&'a Node) -> F,
) -> Finding {
    let results = join_all(cluster.nodes().iter().map(check)).await;
    let problems = results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    Finding { subject: subject.to_owned(), is_fault: false, problems }
}

async fn has_commands(node: &Node) -> Result<()> {
    let needs = "need bash bash; need util-linux setsid flock mountpoint; need mawk awk; need findutils find
                 need coreutils timeout tail stat
                 setsid -f true 2>/dev/null || fail 'its util-linux is older than 2.32; upgrade that'";
    node.run(needs).await.map(drop)
}

async fn has_room(node: &Node) -> Result<()> {
    let writable = format!(
        "[ -w {ROOT} ] || [ ! -e {ROOT} -a -w $(dirname {ROOT}) ] || fail 'cannot write to {ROOT}; log in as root, or set `sudo: true`'"
    );
    let free = node.run(&format!("{writable}; free_kib")).await?.parse::<u64>()? / 1024;
    ensure!(free >= MIN_FREE_MIB, "{}: only {free} MiB are free for {ROOT}; make room", node.name());
    Ok(())
}

async fn has_memory(node: &Node, needed: u64) -> Result<()> {
    let has: u64 = node.run("awk '/^MemTotal/ { printf \"%d\", $2 / 1024 }' /proc/meminfo").await?.parse()?;
    ensure!(has >= needed, "{}: it has {has} MiB of memory; give it at least {needed}", node.name());
    Ok(())
}

async fn has_ports(node: &Node, ports: Vec<u16>) -> Result<()> {
    let taken = node.run(&sh!("taken_ports"; ports)).await?.replace('\n', ", ");
    ensure!(taken.is_empty(), "{}: something else listens on port {taken}; stop that service", node.name());
    Ok(())
}

/// By its peers, and by our clients. sshd's port is the only one known to be open.
async fn is_reachable(cluster: &Cluster, node: &Node) -> Result<()> {
    let (name, port) = (node.name(), node.facts().ssh_port);
    let connect = tokio::net::TcpStream::connect((node.client_address(), port));
    let answer = tokio::time::timeout(Duration::from_secs(10), connect).await;
    let answered = |answer: &std::io::Result<_>| {
        answer.as_ref().err().is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    };
    ensure!(
        answer.as_ref().is_ok_and(answered),
        "{name}: clients cannot reach it at {}; set the host's `address` or `client-address`",
        node.client_address()
    );
    // Each is asked by one peer, or sshd would turn away so many at once.
    let asker = &cluster.nodes()[(node.index() + 1) % cluster.nodes().len()];
    let silent = asker.run(&sh!("unreached", port, 10, node.address())).await?;
    ensure!(
        silent.is_empty(),
        "{name}: {} cannot reach it at {}; set the host's `address`",
        asker.name(),
        node.address()
    );
    Ok(())
}
