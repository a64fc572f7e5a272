//! Every fault that a lab can have, on real etcd: it takes hold, is proved, and leaves nothing.

use std::fs;

use rustix::process::Signal;

use crate::harness::{CHAOS, Project, Ran, eventually, is_root, repository, warn};

/// What every test here shares. `nodes` and `tests` follow.
pub const ETCD: &str = "workload: list-append\nrate: 20\ntimeout: 2s\ndisk-size: 400MiB\n";

pub fn lab(nodes: usize, tests: &str) -> Project {
    let names: Vec<String> = (1..=nodes).map(|number| format!("n{number}")).collect();
    Project::with_lab(nodes, &format!("{ETCD}nodes: {{ssh: [{}]}}\n{tests}", names.join(", ")))
}

/// A test called `it`, whose faults begin 200 ms apart. Each is its length and its nemesis.
pub fn script<'a>(db: &str, time: &str, faults: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let step = |(index, (length, nemesis))| {
        format!("    - {{at: {}ms, for: {length}, nemesis: {nemesis}}}\n", 1000 + 200 * index)
    };
    let steps: String = faults.into_iter().enumerate().map(step).collect();
    format!("db: {db}\ntests:\n- name: it\n  time: {time}\n  script:\n{steps}")
}

/// What shows on `node` of any fault.
pub fn faults_on(project: &Project, node: &str) -> String {
    let look = "{ iptables -S; ip6tables -S; tc qdisc show; grep -hs ^State /proc/[0-9]*/status
                  find /opt/chaos/undo /opt/chaos/run /opt/chaos/data -mindepth 1 -maxdepth 1 2>/dev/null; } |
                grep -E 'CHAOS|htb|netem|stopped|undo/|fault-|filler|frozen|stall|queues' || :";
    project.on(node, look)
}

#[track_caller]
pub fn assert_nothing_left(project: &Project, nodes: &[&str]) {
    let look = "cat /proc/[0-9]*/comm 2>/dev/null | grep etcd || :; grep /opt/chaos /proc/mounts || :
                ls /opt/chaos | grep -E 'data|conf|disk' || :";
    for node in nodes {
        assert_eq!(faults_on(project, node) + &project.on(node, look), "", "on {node}");
    }
}

/// The evidence of each fault, all of which must have taken hold and been healed.
#[track_caller]
pub fn proofs(project: &Project) -> Vec<String> {
    let proofs = project.notes("it", "verify");
    assert!(proofs.iter().all(|proof| proof["held"] == true), "{proofs:#?}");
    assert_eq!(project.notes("it", "heal").len(), proofs.len());
    proofs.iter().map(|proof| proof["detail"].as_str().unwrap().to_owned()).collect()
}

/// Each row is a fault's length, the fault, and a part of its proof.
type Table = [(&'static str, &'static str, &'static str)];

fn script_of(time: &str, table: &Table) -> String {
    script("etcd", time, table.iter().map(|(length, fault, _)| (*length, *fault)))
}

#[track_caller]
fn assert_proved(project: &Project, table: &Table) {
    let proofs = proofs(project);
    assert_eq!(proofs.len(), table.len());
    for (proof, (_, fault, wanted)) in proofs.iter().zip(table) {
        assert!(proof.contains(wanted), "{fault}: {proof}");
    }
}

/// Has the tests run `script` in place of etcd, with `$etcd` the real one.
pub fn wrap_etcd(project: &Project, script: &str) {
    project.write(
        "bin/etcd",
        format!("#!/bin/bash\netcd=$(type -ap etcd | grep -m 1 -v ^/opt/chaos)\n{script}\n"),
    );
}

/// A partition's proof covers the links that it leaves whole, so the last shows that the rest are undone.
const WITHOUT_ROOT: &Table = &[
    ("100ms", "{partition: {shape: isolate}}", "4 links are cut, and all others work"),
    ("100ms", "{partition: {shape: halves}}", "6 links are cut, and all others work"),
    ("100ms", "{partition: {shape: bridge}}", "4 links are cut, and all others work"),
    ("100ms", "{partition: {shape: ring}}", "5 links are cut, and all others work"),
    ("100ms", "{packet-loss: {percent: 100}}", "packets dropped"),
    ("100ms", "{packet-loss: {percent: 1}}", "packets dropped"),
    ("100ms", "bandwidth", "packets queued"),
    ("100ms", "{pause: {targets: majority}}", "servers frozen: 3"),
    ("100ms", "{stop: {targets: [n2], process: etcd}}", "servers gone: 1"),
    ("100ms", "{corrupt-file: {targets: [n3], file: '*.tmp'}}", "n3: 16 bytes at"),
    ("100ms", "{kill: {targets: all}}", "servers gone: 5"),
    ("100ms", "{partition: {shape: one-way}}", "4 links are cut, and all others work"),
];

#[test]
fn each_fault_takes_hold_and_leaves_nothing() {
    let project = lab(5, &script_of("4s", WITHOUT_ROOT));
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_proved(&project, WITHOUT_ROOT);
    assert_eq!(project.notes("it", "inject")[8]["nodes"], serde_json::json!(["n2"]));
    assert_eq!(project.notes("it", "crash").len(), 0);
    assert!(project.read("store/latest/it/n2/etcd.log").contains("shutting down"));
    assert_nothing_left(&project, &["n1", "n2", "n3", "n4", "n5"]);
}

#[test]
fn without_root_all_work_but_those_that_need_a_disk() {
    let project = Project::new(&format!("{ETCD}nodes: {{lab: 5}}\n{}", script_of("4s", WITHOUT_ROOT)));
    project
        .write("disk.yaml", format!("{ETCD}nodes: {{lab: 1}}\ndb: etcd\ntests: [{{nemesis: power-loss}}]"));
    project.open_to_all();
    let run = |file| {
        let mut command = project.command("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"].iter().filter(|_| is_root()));
        Ran::of(command.env("PATH", "/usr/bin:/bin").args(["./chaos", "run", file]))
    };
    run("tests.yaml").exits(0);
    assert_proved(&project, WITHOUT_ROOT);
    run("disk.yaml").exits(254).says("needs root");
}

#[test]
fn overlapping_faults_do_not_spoil_each_other() {
    let table: &Table = &[
        ("1500ms", "{pause: {targets: [n1, n2]}}", "servers frozen: 2"),
        ("900ms", "{kill: {targets: [n1]}}", "servers gone: 1"),
        ("300ms", "{stop: {targets: [n1, n2]}}", "down already, by another fault: 1; servers gone: 1"),
        ("2s", "{pause: {targets: [n1]}}", "down already, by another fault: 1"),
        ("2s", "{bandwidth: {targets: all}}", "packets queued"),
        ("300ms", "{bandwidth: {targets: all, rate: 1MB}}", "packets queued"),
        ("2s", "{partition: {targets: [n3]}}", "2 links are cut"),
        ("300ms", "{partition: {targets: all}}", "3 links are cut"),
        ("2s", "{packet-loss: {targets: all}}", "packets dropped"),
    ];
    let project = lab(3, &script_of("5s", table));
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_proved(&project, table);
    assert_eq!(project.notes("it", "crash").len(), 0);
    assert_nothing_left(&project, &["n1", "n2", "n3"]);
}

#[test]
fn a_server_that_starts_during_a_pause_is_not_frozen_with_the_nodes_lock() {
    let part = |name| fs::read_to_string(repository(&format!("src/os/shell/{name}.sh"))).unwrap();
    let library = ["base", "daemon", "disk", "lease"].map(part).concat();
    // Its log is a pipe that has no reader yet, which holds it up between its fork and its exec.
    let start = "mkdir -p $ROOT/log $ROOT/run; touch $ROOT/lib.sh $ROOT/run/fault-1.paused-db
        mkfifo $ROOT/log/db.log; { sleep 1; cat $ROOT/log/db.log; } >/dev/null 2>&1 &
        (start_daemon db 'sleep 1h')
        flock -n $ROOT/run/lock echo free || echo held
        alive db && patiently grep -o stopped /proc/$leader/status
        has_lock=1; kill_daemons db";
    assert_eq!(Project::with_lab(1, "").on("n1", &(library + start)), "free\nstopped\n");
}

#[test]
fn disk_faults_strike_only_the_data_and_keep_what_was_synced() {
    let table: &Table = &[
        ("100ms", "{power-loss: {targets: all}}", "n3: a write that was not synced is gone"),
        ("2s", "{slow-disk: {targets: [n1], delay: 1h}}", "a write was kept waiting on n1"),
        ("100ms", "{slow-disk: {targets: [n1, n2], delay: 200ms}}", "a write was kept waiting on n1 n2"),
        ("100ms", "{pause: {targets: [n1]}}", "servers frozen: 1"),
        ("1s", "{disk-full: {targets: [n1]}}", "n1: a write fails for lack of space"),
        ("100ms", "{disk-full: {targets: [n1]}}", "n1: a write fails for lack of space"),
        ("100ms", "{power-loss: {targets: [n1]}}", "n1: "),
    ];
    let project = lab(3, &script_of("4s", table));
    let ran = project.chaos(&["run", "tests.yaml"]);
    if !is_root() {
        ran.exits(254).says("needs root");
        return;
    }
    ran.exits(0);
    assert_proved(&project, table);
    assert_nothing_left(&project, &["n1", "n2", "n3"]);
}

#[test]
fn a_partition_cuts_every_address_whatever_the_firewall_accepted_before() {
    let faults = [("1h", "{partition: {targets: [n1]}}"), ("100ms", "{partition: {targets: [n1]}}")];
    let project = lab(3, &script("etcd", "2h", faults));
    for number in 1..=3 {
        let plant = format!(
            "ip address add 10.78.0.{number}/24 dev eth0; ip address add fd78::{number}/64 dev eth0 nodad
             iptables -A INPUT -j ACCEPT; ip6tables -A INPUT -j ACCEPT"
        );
        project.on(&format!("n{number}"), &plant);
    }
    let answers = |seconds: u32, addresses: &str| {
        let connect = format!("timeout {seconds} bash -c \": </dev/tcp/$address/9\"");
        let said = project.on("n2", &format!("for address in {addresses}; do {connect} & done; wait"));
        said.matches("/9: Connection refused").count()
    };
    let of_n1 = "10.77.0.11 10.78.0.1 fd78::1";
    assert_eq!(answers(60, of_n1), 3);

    let mut run = project.spawn(&["run", "tests.yaml", "-v"]);
    run.wait_until_it_says("healed, but for");
    assert_eq!(run.output().matches("$ drop_from").count(), 2 * 3, "one command a fault and node");
    assert_eq!(answers(2, of_n1), 0);
    assert_eq!(answers(60, "10.77.0.13 10.78.0.3 fd78::3"), 3);
    run.signal(Signal::INT);
    run.wait().exits(130);

    assert_eq!(answers(60, of_n1), 3);
    assert_eq!(project.on("n1", "iptables -S | grep -v ^-P"), "-A INPUT -j ACCEPT\n");
    assert_nothing_left(&project, &["n1", "n2", "n3"]);
}

#[test]
fn the_leader_is_struck_once_there_is_one() {
    // Without a quorum etcd's leader steps down, and the second fault must outwait the first.
    let tests = "db: etcd\ntests:\n- name: it\n  time: 5s\n  script:
    - {at: 1s, for: 2s, nemesis: {kill: {targets: all}}}
    - {at: 2s, for: 100ms, nemesis: {pause: {targets: leader}}}";
    let project = lab(3, tests);
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(proofs(&project), ["servers gone: 3", "servers frozen: 1"]);
    let struck = &project.notes("it", "inject")[1]["nodes"][0];
    let log = project.read(&format!("store/latest/it/{}/etcd.log", struck.as_str().unwrap()));
    assert!(log.rsplit_once("restarting").unwrap().1.contains("became leader"), "{log}");
}

#[test]
fn a_follower_is_never_the_leader() {
    // With so long a timeout, a slow machine brings no new election.
    let db = "{etcd: {settings: {heartbeat-interval: 500, election-timeout: 5000}}}";
    let faults = ["leader"].into_iter().chain(["follower"; 6]);
    let faults: Vec<_> =
        faults.map(|targets| format!("{{bandwidth: {{targets: {targets}, rate: 1GB}}}}")).collect();
    let project = lab(3, &script(db, "3s", faults.iter().map(|fault| ("100ms", fault.as_str()))));
    project.chaos(&["run", "tests.yaml"]).exits(0);
    let struck: Vec<_> = project.notes("it", "inject").iter().map(|fault| fault["nodes"].clone()).collect();
    assert_eq!(struck.len(), 7);
    let is_one_follower =
        |nodes: &serde_json::Value| nodes.as_array().unwrap().len() == 1 && *nodes != struck[0];
    assert!(struck[1..].iter().all(is_one_follower), "{struck:?}");
}

#[test]
fn the_same_seed_gives_the_same_faults() {
    let tests = "db: etcd\ntime: 2s\ninterval: 100ms\nnemesis: [pause, packet-loss, partition, bandwidth]
tests: [{name: a, seed: 7}, {name: b, seed: 7}, {name: c, seed: 8}]";
    let project = lab(3, tests);
    Ran::of(project.command(CHAOS).args(["run", "tests.yaml"]).env_remove("CHAOS_SEED"));
    let [a, b, c] = ["a", "b", "c"].map(|test| project.notes(test, "inject"));
    // How many rounds fit depends on the machine's speed. The first always does.
    assert_eq!(a[..4], b[..4]);
    assert_ne!(a[..4], c[..4]);
}

#[test]
fn a_fault_that_silently_does_nothing_makes_a_pass_unknown() {
    let faults = [
        "partition",
        "{bandwidth: {targets: [n1]}}",
        "{packet-loss: {targets: [n1]}}",
        "{kill: {targets: [n2]}}",
    ];
    let project = lab(2, &script("{etcd: {from: bin}}", "2s", faults.map(|fault| ("100ms", fault))));
    wrap_etcd(&project, "setsid -f $etcd \"$@\"; sleep 1h");
    for node in ["n1", "n2"] {
        project.on(node, "mkdir -p /run/lab/bin; cd /run/lab/bin; for tool in iptables-restore tc; do printf '#!/bin/sh\\n' >$tool; chmod +x $tool; done");
    }
    let ran = project.chaos(&["run", "tests.yaml"]).exits(2);
    ran.says("n1 still reaches n2").says("passes the queue by").says("etcd on n2 is running");
    let held: Vec<_> = project.notes("it", "verify").iter().map(|proof| proof["held"].clone()).collect();
    assert_eq!(held, [false; 4]);
    project.chaos(&["check", "store/latest/it"]).exits(2).says("did not take hold");
}

#[test]
fn what_the_nodes_cannot_do_is_refused_before_anything_is_touched() {
    let project = lab(2, "");
    let run = |fault: &str| {
        let test = script("etcd", "2s", [("100ms", fault)]);
        project.write("tests.yaml", format!("{ETCD}nodes: {{ssh: [n1, n2]}}\n{test}"));
        project.chaos(&["run", "tests.yaml"])
    };
    run("clock").exits(254).says("shares this machine's clock");
    run("{clock: {period: 1s}}").exits(254).says("needs `mode: strobe`");
    run("{partition: {shape: ring}}").exits(254).says("at least 4 nodes");
    run("{slow-disk: {delay: 10ms}}").exits(254).says("under 100ms");
    run("{packet-delay: {delay: 0s}}").exits(254).says("would do nothing");
    for targets in ["leader", "follower"] {
        let fault = format!("{{partition: {{targets: {targets}}}}}");
        let test = script("galera", "2s", [("100ms", fault.as_str())]);
        project.write("tests.yaml", format!("{ETCD}nodes: {{ssh: [n1, n2]}}\n{test}"));
        project.chaos(&["run", "tests.yaml"]).exits(254).says("galera names no leader");
    }
    project.on("n2", "tc qdisc add dev eth0 root handle 1: pfifo");
    run("bandwidth").exits(254).says("n2: eth0 has a queueing discipline of your own");
    project.on("n2", "tc qdisc del dev eth0 root");
    assert_eq!(project.on("n1", "ls /opt") + &project.on("n2", "ls /opt"), "");

    let has_netem = project.on("n1", "unshare -n tc qdisc add dev lo root netem 2>&1 || :").is_empty();
    if has_netem {
        run("packet-delay").exits(0);
        assert!(proofs(&project)[0].contains("round trip"));
    } else {
        run("packet-delay").exits(254).says("the kernel has no netem");
    }
}

#[test]
fn a_server_that_dies_or_panics_by_itself_is_reported() {
    let project = lab(3, &script("{etcd: {from: bin}}", "1h", [("100ms", "{stop: {targets: [n1]}}")]));
    // A wrapper ends at once when it is told to, and what it has started must still get its time.
    let slow =
        "trap 'sleep 1; echo got signal to exit, and stopped in good order; exit' TERM; sleep 1h & wait";
    wrap_etcd(&project, &format!("({slow}) &\n$etcd \"$@\""));
    let mut run = project.spawn(&["run", "tests.yaml"]);
    run.wait_until_it_says("healed");
    let server = "find /proc/[0-9]*/exe -lname '*/etcd' 2>/dev/null | cut -d / -f 3";
    project.on("n2", &format!("kill -s KILL $({server})"));
    run.wait_until_it_says("crash: etcd on n2 exited with status 137");
    project.on("n3", "echo 'panic: the sky has fallen' >>/opt/chaos/log/etcd.log");
    run.wait_until_it_says("crash: etcd on n3 panicked");
    eventually("n2 to be started again", || !project.on("n2", server).is_empty());
    run.signal(Signal::INT);
    run.wait().exits(130);

    let crashes = project.result("it")["crashes"].to_string();
    assert!(crashes.contains("etcd on n2") && crashes.contains("the sky has fallen"), "{crashes}");
    assert_eq!(project.notes("it", "crash").len(), 2, "{crashes}");
    assert!(project.read("store/latest/it/n1/etcd.log").contains("stopped in good order"));
}

#[test]
fn a_server_cannot_escape_by_forking() {
    let table: &Table = &[("100ms", "pause", "servers frozen: 1"), ("100ms", "kill", "servers gone: 1")];
    let faults = table.iter().map(|(length, fault, _)| (*length, *fault));
    let project = lab(1, &script("{etcd: {from: bin}}", "2s", faults));
    // Each process of the relay starts the next, and ends.
    project.on("n1", "echo 'echo >>/tmp/laps; bash /tmp/relay &' >/tmp/relay");
    wrap_etcd(&project, "bash /tmp/relay; exec $etcd \"$@\"");
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_proved(&project, table);
    project.on("n1", "rm /tmp/laps; sleep 1; test ! -e /tmp/laps");
}

#[test]
fn a_server_that_is_starting_a_program_counts_as_frozen() {
    let project = lab(1, &script("{etcd: {from: bin}}", "2s", [("100ms", "pause")]));
    // The child waits for a pipe between vfork and exec, and its parent for the child.
    let spawn = r#"import os; os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "/tmp/pipe", 0, 0)])"#;
    let wait = "until grep -q 'State:.D' /proc/$!/status; do sleep 0.1; done";
    wrap_etcd(
        &project,
        &format!("mkfifo /tmp/pipe; /usr/bin/python3 -c '{spawn}' & {wait}; exec $etcd \"$@\""),
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(proofs(&project), ["servers frozen: 1"]);
}

#[test]
fn stop_reaches_a_process_that_is_just_being_forked() {
    let project = lab(1, &script("{etcd: {from: bin}}", "2s", [("100ms", "stop")]));
    // Each process of the relay starts the next and lives on for a while, so one is always new.
    project.on("n1", "echo 'sleep 0.002; bash /tmp/relay & exec sleep 0.2' >/tmp/relay");
    wrap_etcd(&project, "bash /tmp/relay & exec $etcd \"$@\"");
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(proofs(&project), ["servers gone: 1"]);
}

#[test]
fn the_legacy_iptables_works_too() {
    let table: &Table = &[
        ("1s", "{packet-loss: {targets: all, percent: 3.3}}", "packets dropped"),
        ("100ms", "{partition: {targets: [n1]}}", "1 links are cut"),
    ];
    let project = lab(2, &script_of("3s", table));
    for number in 1..=2 {
        let switch = format!(
            "mkdir -p /run/lab/bin; ip address add fd78::{number}/64 dev eth0 nodad
             for tool in iptables ip6tables iptables-restore ip6tables-restore; do
               ln -s $(command -v xtables-legacy-multi) /run/lab/bin/$tool
             done"
        );
        project.on(&format!("n{number}"), &switch);
    }
    let version = project.on("n1", "iptables -S >/dev/null && ip6tables -S >/dev/null && iptables -V || :");
    if !version.contains("(legacy)") {
        return warn("legacy iptables is not tested: this kernel lacks it, or only root may load it");
    }
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_proved(&project, table);
    assert_nothing_left(&project, &["n1", "n2"]);
}
