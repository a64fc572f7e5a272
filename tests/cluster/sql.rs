//! Real PostgreSQL and MariaDB Galera: their anomalies, their recovery, and every workload.

use crate::harness::{Project, is_root, repository};

fn example(name: &str) -> Project {
    Project::new(&std::fs::read_to_string(repository(&format!("examples/{name}.yaml"))).unwrap())
}

/// Runs a test that must find `anomaly`, and its control, which must pass.
#[track_caller]
fn finds(project: &Project, test: &str, anomaly: &str, control: &str) {
    project.chaos(&["run", "tests.yaml", "--only", test, "--only", control]).exits(0);
    let found = project.anomalies(test);
    assert!(found.iter().any(|name| name == anomaly), "no {anomaly} in {found:?}");
    assert_eq!(project.result(control)["verdict"], "valid");
}

#[test]
fn postgres_allows_write_skew_below_serializable() {
    let project = example("postgres");
    finds(&project, "write-skew", "G2-item", "serializable");
    assert_eq!(project.anomalies("write-skew"), ["G2-item"], "snapshot isolation allows nothing else");

    let sql = &project.result("write-skew")["anomalies"][0]["operations"][0]["sql"];
    assert_eq!(sql[0], "BEGIN");
    let statement = sql[1].as_str().unwrap();
    project.chaos(&["check", "store/latest/write-skew"]).exits(1).says("as SQL").says(statement);
    let escaped = statement.replace('<', "&lt;").replace('>', "&gt;");
    assert!(project.read("store/latest/write-skew/report.html").contains(&format!("BEGIN\n{escaped}")));
}

#[test]
fn postgres_allows_phantoms_below_serializable() {
    let project = example("postgres");
    finds(&project, "phantom", "G2", "no-phantom");
    let satisfies = &project.result("phantom")["satisfies"];
    assert!(satisfies.as_array().unwrap().contains(&"repeatable-read".into()), "{satisfies}");
}

#[test]
fn a_postgres_standby_is_stale() {
    let project = example("postgres");
    finds(&project, "stale-standby", "stale-read", "primary-reads");
    // The history names the node that was asked, which need not be the client's own.
    let is_on_standby =
        |test, f: &str| project.history(test).iter().any(|it| it["f"] == f && it["node"] == "n2");
    assert!(is_on_standby("stale-standby", "read"));
    assert!(!is_on_standby("stale-standby", "transfer") && !is_on_standby("primary-reads", "read"));
}

#[test]
fn postgres_loses_asynchronous_commits_with_the_power_which_only_root_can_cut() {
    let project = example("postgres");
    if is_root() {
        finds(&project, "lost-writes", "lost-element", "synchronous-commit");
    } else {
        project.chaos(&["run", "tests.yaml", "--only", "lost-writes"]).exits(254).says("needs root");
    }
}

#[test]
fn galera_loses_updates_unless_it_checks_snapshots() {
    finds(&example("galera"), "lost-update", "lost-update", "snapshot-isolation");
}

#[test]
fn galera_is_stale_unless_it_waits() {
    finds(&example("galera"), "stale-read", "stale-read", "sync-wait");
}

/// Galera finds its old quorum again after the first fault. After the second it must be founded anew,
/// and from n2 or n3: n1 stops first, and would lose what was added since.
#[test]
fn galera_recovers_with_every_write_after_all_nodes_were_down() {
    let project = Project::new(
        "nodes: {lab: 3}
db: galera
workload: set
rate: 100
tests:
  - name: killed
    time: 3s
    script: [{at: 2s, for: 1s, nemesis: {kill: {targets: all}}}]
  - name: stopped
    time: 7s
    script:
      - {at: 1s, for: 6s, nemesis: {stop: {targets: [n1]}}}
      - {at: 5s, for: 1s, nemesis: {stop: {targets: [n2, n3]}}}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);
    let foundings = |node| {
        let log = project.read(&format!("store/latest/stopped/{node}/mariadb.log"));
        log.matches("bootstrapping new group").count()
    };
    assert_eq!((foundings("n1"), foundings("n2") + foundings("n3")), (1, 1));
}

/// A pass needs every kind of request to have succeeded, so it shows that their SQL is right.
fn passes_every_workload(db: &str) {
    let workloads = [
        "bank",
        "register",
        "list-append",
        "rw-register",
        "set",
        "counter",
        "long-fork",
        "sequential",
        "predicate",
    ];
    let project = Project::new(&format!(
        "{{nodes: {{lab: 1}}, db: {db}, clients: 3, ops-per-client: 100,
          tests: [{{name: plain, matrix: {{workload: {workloads:?}}}}}]}}"
    ));
    project.chaos(&["run", "tests.yaml"]).exits(0);
    for workload in workloads {
        assert_eq!(project.result(&format!("plain-{workload}"))["verdict"], "valid");
    }
}

#[test]
fn postgres_passes_every_workload() {
    passes_every_workload("postgres");
}

#[test]
fn galera_passes_every_workload() {
    passes_every_workload("galera");
}

#[test]
fn a_leader_that_galera_lacks_is_refused_before_the_run() {
    let project = Project::new(
        "{nodes: {lab: 3}, db: galera, tests: [{workload: set, nemesis: {kill: {targets: leader}}}]}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(254).says("galera names no leader");
}
