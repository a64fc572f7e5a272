//! The TiDB driver, on the stand-ins of `tests/stand-ins`, or on the real servers in the folder
//! that `CHAOS_TIDB` names.

use crate::harness::{Project, repository};

fn add_stand_ins(project: &Project) {
    let stand_in = std::fs::read(repository("tests/stand-ins/tidb.py")).unwrap();
    for server in ["pd", "tikv", "tidb"] {
        project.write(&format!("servers/{server}-server"), &stand_in);
    }
}

#[test]
fn installs_starts_breaks_and_recovers_all_three_servers() {
    let project = Project::new(
        "nodes: {lab: 3}
db: {tidb: {from: servers}}
time: 9s
timeout: 2s
rate: 60
tests:
  - name: bank
    workload: {bank: {tables: 2}}
    script:
      - {at: 2s, for: 1s, nemesis: {kill: {targets: all}}}
  - name: append
    workload: list-append
    script:
      - {at: 1s, for: 2s, nemesis: {partition: {targets: [n3]}}}
      - {at: 4s, for: 1s, nemesis: {kill: {targets: leader, process: tikv}}}",
    );
    let real = std::env::var_os("CHAOS_TIDB");
    match &real {
        Some(folder) => {
            std::os::unix::fs::symlink(repository("").join(folder), project.path("servers")).unwrap()
        }
        None => add_stand_ins(&project),
    }
    project.chaos(&["run", "tests.yaml"]).exits(0);

    assert_eq!(project.notes("bank", "verify")[0]["detail"], "servers gone: 9");
    assert!(project.notes("append", "inject")[1]["detail"].as_str().unwrap().starts_with("tikv on n"));
    for server in ["pd", "tikv", "tidb"] {
        assert!(project.path(&format!("store/latest/bank/n2/{server}.log")).exists());
    }
    if real.is_none() {
        // A pessimistic TiDB allows lost updates, so snapshot isolation would be a false alarm.
        let test: serde_json::Value =
            serde_json::from_str(&project.read("store/latest/append/test.json")).unwrap();
        assert_eq!(test["check"]["consistency"], "read-committed");
        assert!(project.read("store/latest/append/n1/tidb.log").contains("tidb_disable_txn_auto_retry = 1"));
    }
}

#[test]
fn retries_that_the_server_ignores_are_refused() {
    let project = Project::new(
        "{nodes: {lab: 1}, db: {tidb: {from: servers, auto-retry: true}}, tests: [{workload: list-append}]}",
    );
    add_stand_ins(&project);
    project.chaos(&["run", "tests.yaml"]).exits(255).says("remove `auto-retry`");
}
