//! `queue`, `log`, `watch` and `lock`, on real databases and through `exec`.

use crate::harness::{Project, repository};

#[track_caller]
fn assert_valid(project: &Project, tests: &[&str]) {
    project.chaos(&["run", "tests.yaml"]).exits(0);
    for test in tests {
        assert_eq!(project.result(test)["verdict"], "valid", "{test}");
    }
}

#[test]
fn etcd_serves_all_four_while_a_node_is_killed() {
    let project = Project::new(
        "nodes: {lab: 3}
db: etcd
time: 3s
timeout: 1s
rate: 300
script: [{at: 1500ms, for: 500ms, nemesis: {kill: {targets: one}}}]
tests:
  - {name: queue, workload: queue}
  - {name: log, workload: log}
  - {name: watch, workload: watch}
  - {name: lock, workload: {lock: {mix: {stall: 0}}}}",
    );
    assert_valid(&project, &["queue", "log", "watch", "lock"]);
}

#[test]
fn sql_databases_serve_all_but_watch() {
    for db in ["postgres", "galera"] {
        let common = format!("nodes: {{lab: 1}}\ndb: {db}\ntime: 5m\nops-per-client: 40\ntimeout: 1m");
        let tests = "[{workload: queue}, {workload: log}, {workload: {lock: {mix: {stall: 0}}}}]";
        assert_valid(&Project::new(&format!("{common}\ntests: {tests}")), &["queue", "log", "lock"]);
        let watch = Project::new(&format!("{common}\ntests: [{{workload: watch}}]"));
        watch.chaos(&["run", "tests.yaml"]).exits(254).says("lacks the capability `watch`");
    }
}

#[test]
fn a_program_can_serve_all_four() {
    let project = Project::new(
        "nodes: {ssh: [{name: a, host: 127.0.0.1, port: 1}]}
db: {attach: {client: {exec: /usr/bin/python3 messages.py}}}
clients: 3
ops-per-client: 40
timeout: 1m
time: 5m
tests:
  - {workload: queue}
  - {workload: log}
  - {workload: watch}
  - {workload: {lock: {mix: {stall: 0}}}}
  - {name: forgetful, workload: queue, db: {attach: {client: {exec: /usr/bin/python3 messages.py forgetful}}}}",
    );
    project.write("messages.py", std::fs::read(repository("tests/cluster/messages.py")).unwrap());
    // An answer with no `value` is not taken for an empty queue.
    assert_valid(&project, &["queue", "log", "watch", "lock", "forgetful"]);
    assert!(
        project
            .read("store/latest/forgetful/history.jsonl")
            .contains("null if the queue is empty, but gave no")
    );
}
