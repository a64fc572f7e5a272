//! What happens to the nodes when chaos dies, and when two runs want them.

use std::time::Duration;

use rustix::process::Signal;

use crate::faults::{assert_nothing_left, faults_on, lab, script};
use crate::harness::{Project, Running, eventually, is_root};

const NODES: [&str; 3] = ["n1", "n2", "n3"];

/// Gives every node a firewall rule, a process and a file that are somebody else's, and look like ours.
fn plant_strangers(project: &Project) -> Vec<String> {
    let plant = "iptables -A INPUT -s 10.77.0.99 -m comment --comment chaos-1- -j DROP
                 mkdir /opt/chaos-data; echo mine >/opt/chaos-data/file
                 cp /bin/sleep /tmp/sh; setsid -f bash -c 'echo $$ >/tmp/pid; exec -a etcd /tmp/sh 1d' </dev/null >/dev/null 2>&1
                 until grep -qs ^etcd /proc/$(cat /tmp/pid 2>/dev/null)/cmdline && grep -q 'S (sleeping' /proc/$(cat /tmp/pid)/status; do sleep 0.1; done";
    NODES.iter().for_each(|node| drop(project.on(node, plant)));
    strangers(project)
}

fn strangers(project: &Project) -> Vec<String> {
    let look = "iptables -S; cat /opt/chaos-data/file; grep -E '^(State|Pid)' /proc/$(cat /tmp/pid)/status";
    NODES.iter().map(|node| project.on(node, look)).collect()
}

fn wait_until_the_nodes_heal_themselves(project: &Project) {
    for node in NODES {
        eventually(&format!("{node} to undo its faults"), || faults_on(project, node).is_empty());
    }
}

/// A run with faults in force that will last an hour.
fn in_trouble(lease: &str) -> (Project, Vec<String>, Running) {
    let mut faults = vec!["{pause: {targets: [n1]}}", "{bandwidth: {targets: all}}", "packet-loss"];
    faults.extend(is_root().then_some("{disk-full: {targets: [n1]}}"));
    faults.extend(is_root().then_some("{slow-disk: {targets: [n1], delay: 1h}}"));
    faults.push("{partition: {targets: all}}");
    let test = script("etcd", "2h", faults.into_iter().map(|fault| ("1h", fault)));
    let project = lab(3, &format!("lease: {lease}\n{test}"));
    let planted = plant_strangers(&project);
    let mut run = project.spawn(&["run", "tests.yaml", "-v"]);
    run.wait_until_it_says("links are cut");
    assert_in_trouble(&project);
    (project, planted, run)
}

#[track_caller]
fn assert_in_trouble(project: &Project) {
    let faults = faults_on(project, "n1");
    assert!(["DROP", "htb", "stopped"].iter().all(|trace| faults.contains(trace)), "{faults}");
    assert_eq!([faults.contains("filler"), faults.contains("stall")], [is_root(); 2]);
}

#[test]
fn after_sigkill_the_nodes_undo_their_faults_and_heal_clears_the_rest() {
    let (project, planted, run) = in_trouble("8s");
    run.signal(Signal::KILL);
    wait_until_the_nodes_heal_themselves(&project);
    assert!(project.on("n1", "ls /opt/chaos/data").contains("etcd"));

    project.chaos(&["heal", "tests.yaml"]).exits(0);
    assert_nothing_left(&project, &NODES);
    assert_eq!(strangers(&project), planted);
    project.chaos(&["check", "store/latest/it"]).exits(2);
}

#[test]
fn a_run_that_wakes_after_its_lease_has_lapsed_does_not_pass() {
    let (project, _, run) = in_trouble("8s");
    run.signal(Signal::STOP);
    wait_until_the_nodes_heal_themselves(&project);
    run.signal(Signal::CONT);
    run.wait().exits(255);
    assert_eq!(project.result("it")["verdict"], "unknown");
    assert_nothing_left(&project, &NODES);
}

#[test]
fn two_runs_cannot_share_a_node() {
    let (project, planted, run) = in_trouble("1m");
    project.write("other.yaml", "nodes: {ssh: [n3]}\ndb: etcd\ntests: [{workload: list-append}]");
    project.chaos(&["run", "other.yaml", "--store", "other"]).exits(255).says("n3 is in use by another run");
    project.chaos(&["heal", "tests.yaml"]).exits(255).says("n1 is in use by another run");
    assert_in_trouble(&project);
    assert!(faults_on(&project, "n3").contains("DROP"));

    run.signal(Signal::INT);
    run.wait().exits(130);
    assert_nothing_left(&project, &NODES);
    assert_eq!(strangers(&project), planted);
}

#[test]
fn an_undo_that_fails_is_tried_until_it_works() {
    let test = script("etcd", "2h", [("1h", "{partition: {targets: [n1]}}")]);
    let project = lab(2, &format!("lease: 4s\n{test}"));
    let busy = "#!/bin/sh\n[ ! -e /tmp/busy ] || { echo >>/tmp/tries; exit 4; }\nexec /usr/sbin/iptables-restore \"$@\"";
    project.on(
        "n1",
        &format!("mkdir -p /run/lab/bin; cd /run/lab/bin; echo '{busy}' >iptables-restore; chmod +x iptables-restore"),
    );
    let keeps_trying = |times: usize| {
        project.on("n1", ": >/tmp/tries");
        eventually("more tries", || project.on("n1", "cat /tmp/tries").len() >= times);
        assert!(faults_on(&project, "n1").contains("DROP"));
    };

    let mut run = project.spawn(&["run", "tests.yaml", "-v"]);
    run.wait_until_it_says("links are cut");
    project.on("n1", "touch /tmp/busy");
    run.signal(Signal::KILL);
    keeps_trying(4);

    // It gets the node, fails in its turn, and leaves the watchdog at work.
    project.chaos(&["heal", "tests.yaml"]).exits(255).says("/opt/chaos/undo/1 failed");
    keeps_trying(2);
    project.on("n1", "rm /tmp/busy");
    eventually("n1 to be clean", || project.leftovers("n1").is_empty());
}

/// `CHAOS_KILLS` sets the number of rounds, and `CHAOS_KILL_SEED` the first round's seed.
#[test]
fn after_sigkill_at_any_moment_the_next_run_works() {
    let number = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let disk_faults = if is_root() { ", power-loss, disk-full, slow-disk" } else { "" };
    let tests = format!(
        "db: etcd
tests:
- name: victim
  lease: 3s
  time: 2s
  interval: 600ms
  overlap: true
  nemesis: [partition, kill, stop, pause, packet-loss, bandwidth{disk_faults}]
- name: next
  time: 1500ms
  script: [{{at: 1s, for: 100ms, nemesis: {{partition: {{shape: isolate}}}}}}]"
    );
    let project = lab(3, &tests);
    let planted = plant_strangers(&project);

    // Moments are counted in what the run has done, so that they cover all of it on any machine.
    let steps = |output: &str| output.lines().count();
    let all_steps = steps(&project.chaos(&["run", "tests.yaml", "--only", "victim", "-v"]).output);
    for seed in (number("CHAOS_KILL_SEED", 1)..).take(number("CHAOS_KILLS", 3) as usize) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let moment = rng.usize(..all_steps);
        let victim =
            project.spawn(&["run", "tests.yaml", "--only", "victim", "-v", "--seed", &seed.to_string()]);
        eventually("the moment", || {
            steps(&victim.output()) >= moment || victim.output().contains("checking")
        });
        std::thread::sleep(Duration::from_millis(rng.u64(..100)));
        victim.signal(Signal::KILL);
        let last = victim.wait().output.lines().last().unwrap_or_default().to_owned();
        println!("seed {seed}: killed at step {moment} of {all_steps}, after {last:.80}");

        // Otherwise the next run meets a lease that has yet to lapse.
        if rng.bool() {
            wait_until_the_nodes_heal_themselves(&project);
        }
        project.chaos(&["run", "tests.yaml", "--only", "next"]).exits(0);
        assert_nothing_left(&project, &NODES);
        assert_eq!(strangers(&project), planted);
    }
}
