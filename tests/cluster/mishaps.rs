//! Faults of our own. Each ends the run with its cause, the nodes healed and the history kept.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{CHAOS, Project, Ran, eventually};

const CUT_APART: &str = "nodes: {ssh: [n1, n2]}
db: etcd
time: 10m
timeout: 200ms
lease: 5s
rate: 100
tests:
  - name: cut
    workload: set
    script: [{at: 2s, for: 9m, nemesis: {partition: {targets: [n1]}}}]";

fn two_nodes_cut_apart() -> Project {
    Project::with_lab(2, CUT_APART)
}

#[track_caller]
fn assert_clean(project: &Project, node: &str) {
    let left = project.leftovers(node);
    assert!(left.is_empty(), "{left:?}");
    assert!(project.read("store/latest/cut/history.jsonl").contains("\"ok\""));
}

#[test]
fn sigterm() {
    let project = two_nodes_cut_apart();
    let mut run = project.spawn(&["run", "tests.yaml"]);
    run.wait_until_it_says("partition:");
    run.signal(Signal::TERM);
    run.wait().exits(130);
    assert_clean(&project, "n1");
}

#[test]
fn a_nodes_sshd_dies() {
    let project = two_nodes_cut_apart();
    let mut run = project.spawn(&["run", "tests.yaml", "-v"]);
    run.wait_until_it_says("links are cut");
    // It cannot come back without its configuration, which returns once the node has healed itself.
    let away = "cd /run/lab; mv sshd_config away; kill -9 $(grep -l ^sshd /proc/[0-9]*/comm | cut -d / -f 3)
                while iptables -S | grep -q CHAOS; do sleep 1; done; sleep 3; mv away sshd_config";
    project.on("n2", &format!("setsid -f sh -c 'sleep 0.5; {away}' </dev/null >/dev/null 2>&1"));
    run.wait().exits(255).says("lost n2");
    assert_clean(&project, "n1");
    assert_eq!(project.result("cut")["verdict"], "unknown");

    eventually("n2 to heal itself", || project.chaos(&["heal", "tests.yaml"]).code == Some(0));
    assert_clean(&project, "n2");
}

#[test]
fn a_node_never_answers() {
    let project = two_nodes_cut_apart();
    project.on("n2", "iptables -A INPUT -p tcp --syn -j DROP");
    project.chaos(&["run", "tests.yaml"]).exits(255).says("n2: ").says("did not answer");
    project.on("n1", "test ! -e /opt/chaos");
}

#[test]
fn the_stores_disk_fills() {
    let project =
        Project::with_lab_and_mounts(2, CUT_APART, "mkdir store; mount -n -t tmpfs -o size=8m tmpfs store");
    let mut run = project.spawn(&["run", "tests.yaml", "-v"]);
    run.wait_until_it_says("links are cut");
    Ran::of(project.command("cp").args(["/dev/zero", "store/filler"])).exits(1);
    run.wait().exits(255).says("history.jsonl: No space left on device");
    assert_eq!([project.leftovers("n1"), project.leftovers("n2")].concat(), [""; 0]);
    Ran::of(project.command("cat").arg("store/latest/cut/history.jsonl")).says("\"ok\"");

    // What is left must not pass.
    project.chaos(&["check", "store/latest"]).exits(2).says("final read");
    Ran::of(project.command("rm").arg("store/filler")).exits(0);
    project.chaos(&["report", "store/latest"]).exits(0);
}

#[test]
fn standard_output_is_closed() {
    let project = two_nodes_cut_apart();
    let mut command = project.command(CHAOS);
    let mut run =
        command.args(["run", "tests.yaml"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(run.stdout.take().unwrap())
        .lines()
        .find(|line| line.as_ref().unwrap().contains("partition:"));
    let ended = run.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(255));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("standard output was closed"));
    assert_clean(&project, "n2");
}

#[test]
fn the_database_never_becomes_ready() {
    let project = Project::new("");
    let run = |program: &str, timeout: &str| {
        project.write("bin/etcd", format!("#!/bin/sh\n{program}\n"));
        let tests = format!(
            "nodes: {{lab: 1}}\ndb: {{etcd: {{from: bin}}}}\nready-timeout: {timeout}\ntests: [{{workload: set}}]"
        );
        project.write("tests.yaml", tests);
        project.chaos(&["run", "tests.yaml"]).exits(255)
    };
    run("sleep 600", "5s").says("etcd did not become ready").says("etcd on n1 has not started");
    run("printf 'bad \\033[2Jflag\\n'; exit 3", "10m")
        .says("etcd on n1 does not start")
        .says("bad \\u{1b}[2Jflag");
    assert!(project.read("store/latest/set/report.html").contains("does not start"));
}

#[test]
fn the_database_does_not_recover() {
    let project = Project::new(
        "nodes: {lab: 1}
db: {etcd: {from: bin}}
ready-timeout: 20s
time: 2s
rate: 100
tests: [{name: once, workload: set, script: [{at: 1s, for: 100ms, nemesis: kill}]}]",
    );
    project.write("bin/etcd", "#!/bin/sh\nmkdir /tmp/once || exec sleep 600\nexec /usr/bin/etcd \"$@\"\n");
    project.chaos(&["run", "tests.yaml"]).exits(2).says("did not recover after healing").says("etcd on n1");
}
