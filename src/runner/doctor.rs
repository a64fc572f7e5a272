//! What would stop a test, found without changing any node.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;

use super::Test;
use crate::db::Profile;
use crate::nemesis::{Needs, Nemesis};
use crate::os::{Cluster, Node, ROOT, sh};
use crate::plan::Nodes;

const MIN_FREE_MIB: u64 = 256;

/// One thing that was looked at, on all nodes.
pub struct Diagnosis {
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
    pub async fn examine(&mut self, test: &Test, cluster: &Cluster) -> Vec<Diagnosis> {
        let mut findings = Vec::new();
        let mut is_new = |what: String| self.examined.insert(format!("{} {what}", test.place()));
        if test.needs_login() && is_new(String::new()) {
            findings.push(on_nodes("commands", cluster, has_commands).await);
            findings.push(on_nodes("disk", cluster, |node| has_room(node, MIN_FREE_MIB)).await);
            findings.push(on_nodes("addresses", cluster, |node| is_reachable(cluster, node)).await);
        }
        let (db, profile) = (&test.db, test.db.it.profile());
        if test.owns_db() && is_new(format!("{:?} {:?} {}", test.packages(), profile.ports, profile.memory)) {
            let has_programs = async |node| {
                for package in test.packages() {
                    package.examine(node, &test.folder).await?;
                }
                Ok(())
            };
            findings.push(on_nodes(&format!("programs of {}", db.name), cluster, has_programs).await);
            let ports = format!("ports of {}", db.name);
            findings.push(on_nodes(&ports, cluster, |node| has_ports(node, &profile.ports)).await);
            if profile.memory > 0 {
                let memory = format!("memory for {}, {} MiB a node", db.name, profile.memory);
                findings.push(on_nodes(&memory, cluster, |node| has_memory(cluster, node, &profile)).await);
            }
            if profile.disk > MIN_FREE_MIB {
                let disk = format!("disk for {}, {} MiB a node", db.name, profile.disk);
                findings.push(on_nodes(&disk, cluster, |node| has_room(node, profile.disk)).await);
            }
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
pub async fn examine_fault(name: &str, nemesis: &dyn Nemesis, cluster: &Cluster) -> Diagnosis {
    let finding = match fits_nodes(nemesis, &Node::names(cluster.nodes())) {
        Ok(()) => on_nodes(name, cluster, |node| nemesis.probe(cluster, node)).await,
        Err(error) => {
            Diagnosis { subject: name.to_owned(), is_fault: true, problems: vec![error.to_string()] }
        }
    };
    Diagnosis { is_fault: true, ..finding }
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
) -> Diagnosis {
    let results = join_all(cluster.nodes().iter().map(check)).await;
    let problems = results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    Diagnosis { subject: subject.to_owned(), is_fault: false, problems }
}

async fn has_commands(node: &Node) -> Result<()> {
    let needs = "need bash bash; need util-linux setsid flock mountpoint; need mawk awk; need findutils find
                 need coreutils timeout tail stat
                 setsid -f true 2>/dev/null || fail 'its util-linux is older than 2.32; upgrade that'";
    node.run(needs).await.map(drop)
}

async fn has_room(node: &Node, needed: u64) -> Result<()> {
    let writable = format!(
        "[ -w {ROOT} ] || [ ! -e {ROOT} -a -w $(dirname {ROOT}) ] || fail 'cannot write to {ROOT}; log in as root, or set `sudo: true`'"
    );
    // What chaos has left there will be used again or removed.
    let used = format!("du -sxk {ROOT} 2>/dev/null | cut -f 1");
    let sizes = node.run(&format!("{writable}; free_kib; {used}")).await?;
    let room = sizes.lines().map(str::parse::<u64>).sum::<Result<u64, _>>()? / 1024;
    ensure!(
        room >= needed,
        "{}: only {room} MiB are free for {ROOT}, of the {needed} needed; make room",
        node.name()
    );
    Ok(())
}

/// Nodes that share a kernel share its memory, so the first of them is asked for all.
async fn has_memory(cluster: &Cluster, node: &Node, profile: &Profile) -> Result<()> {
    let sharers: Vec<_> =
        cluster.nodes().iter().filter(|it| it.facts().boot_id == node.facts().boot_id).collect();
    if sharers[0] != node {
        return Ok(());
    }
    let survey = format!(
        "awk '/^MemTotal/ {{ print int($2 / 1024) }}' /proc/meminfo; stat -f -c %T $(dirname {ROOT})"
    );
    let survey = node.run(&survey).await?;
    let (has, file_system) = survey.split_once('\n').unwrap_or((&survey, ""));
    fits_memory(has.parse()?, sharers.len(), profile, file_system == "tmpfs").context(node.name().to_owned())
}

/// Whether this machine can hold the lab of `test`. It is asked before the lab is made, and so before any download.
pub fn fits_this_machine(test: &Test) -> Result<()> {
    let Some(Nodes::Lab(nodes)) = test.plan.nodes else { return Ok(()) };
    let mut system = sysinfo::System::new().context("cannot tell how much memory this machine has")?;
    system.refresh_memory();
    let has =
        system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory());
    fits_memory(has >> 20, nodes.0, &test.db.it.profile(), true)
        .with_context(|| format!("{} cannot run: this machine is too small for {}", test.name, test.db.name))
}

/// Whether `has` MiB are enough for so many nodes.
fn fits_memory(has: u64, nodes: usize, profile: &Profile, files_are_in_memory: bool) -> Result<()> {
    let each = profile.memory + if files_are_in_memory { profile.disk } else { 0 };
    let needed = each * nodes as u64;
    ensure!(has >= needed || nodes > 1, "it has {has} MiB of memory; give it at least {needed}");
    ensure!(
        has >= needed,
        "it has {has} MiB of memory, and {nodes} nodes of {each} MiB{} need {needed}; use fewer nodes, or other machines",
        if files_are_in_memory { " (servers and files)" } else { "" }
    );
    Ok(())
}

async fn has_ports(node: &Node, ports: &[u16]) -> Result<()> {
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
