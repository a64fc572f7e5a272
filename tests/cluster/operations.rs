//! What an operator does to a running database: faults in shell, changes of members and versions,
//! and its own check of its data.

use rustix::process::Signal;

use crate::harness::{Project, eventually};

/// What each fault of a test has proved. All must have held.
fn proofs(project: &Project, test: &str) -> Vec<String> {
    let notes = project.notes(test, "verify");
    assert!(notes.iter().all(|note| note["held"] == true), "{notes:?}");
    notes.iter().map(|note| note["detail"].as_str().unwrap().to_owned()).collect()
}

/// An installation whose etcd needs a file beside it, and says which one it is.
fn add_installation(project: &Project, name: &str) {
    let program = "#!/bin/sh\ncat \"${0%/*}/../lib/name\" && exec /usr/bin/etcd \"$@\"\n";
    project.write(&format!("{name}/bin/etcd"), program);
    project.write(&format!("{name}/lib/name"), format!("this is {name}\n"));
}

#[test]
fn etcd_is_compacted_defragmented_upgraded_and_changes_its_leader_and_members() {
    let project = Project::new(
        "nodes: {lab: 3}
db: {etcd: {from: old}}
time: 6s
rate: 100
timeout: 1s
tests:
  - workload: set
    name: all
    script:
      - {at: 1s, for: 100ms, nemesis: {defragment: {targets: all}}}
      - {at: 1500ms, for: 100ms, nemesis: step-down}
      - {at: 2s, for: 500ms, nemesis: {member: {targets: [n2]}}}
      - {at: 3s, for: 100ms, nemesis: {upgrade: {to: new, targets: [n2, n3]}}}
      - {at: 4s, for: 100ms, nemesis: compact}",
    );
    add_installation(&project, "old");
    add_installation(&project, "new");
    project.chaos(&["run", "tests.yaml"]).exits(0);

    let wanted = ["was rewritten", "another member leads", "members left: 2", "they run 3.", "are gone"];
    let proofs = proofs(&project, "all");
    assert!(proofs.len() == 5 && proofs.iter().zip(wanted).all(|(it, part)| it.contains(part)), "{proofs:?}");
    let starts = |node: &str| {
        let log = project.read(&format!("store/latest/all/{node}/etcd.log"));
        log.lines().filter_map(|line| line.strip_prefix("this is ")).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!((starts("n1").join(" "), starts("n3").join(" ")), ("old".into(), "old new".into()));
    assert!(
        starts("n2").starts_with(&["old".into(), "old".into()]) && starts("n2").ends_with(&["new".into()])
    );
    let report = project.read("store/latest/all/report.html");
    assert!(report.contains("n2 leaves, and comes back empty") && report.contains("n2 n3 to new"));
}

#[test]
fn a_fault_in_shell_that_does_not_take_hold_makes_a_pass_unknown() {
    let project = Project::new(
        "nodes: {lab: 1}
db: etcd
rate: 100
time: 1s
tests:
  - workload: register
    script: [{at: 100ms, for: 100ms, nemesis: {shell: {inject: echo no way >&2; false, verify: ':'}}}]",
    );
    project.chaos(&["run", "tests.yaml"]).exits(2).says("no way");
}

#[test]
fn after_ctrl_c_or_sigkill_amid_these_faults_nothing_is_left_and_the_next_run_passes() {
    let project = Project::with_lab(
        3,
        "nodes: {ssh: [n1, n2, n3]}
db: {etcd: {from: old}}
workload: register
rate: 100
lease: 5s
tests:
  - name: cut-short
    time: 5m
    script:
      - {at: 0s, for: 4m, nemesis: {upgrade: {to: new, targets: [n3]}}}
      - {at: 0s, for: 4m, nemesis: {shell: {targets: [n1], inject: touch /tmp/mark, verify: ls /tmp/mark, undo: rm -f /tmp/mark}}}
      - {at: 0s, for: 4m, nemesis: {member: {targets: [n2]}}}
  - {name: next, time: 1s}",
    );
    add_installation(&project, "old");
    add_installation(&project, "new");
    let has_mark = || project.on("n1", "ls /tmp").contains("mark");
    for signal in [Signal::INT, Signal::KILL] {
        let mut run = project.spawn(&["run", "tests.yaml", "-v", "--only", "cut-short"]);
        run.wait_until_it_says("members left: 2");
        assert!(has_mark());
        run.signal(signal);
        let ran = run.wait();
        if signal == Signal::INT {
            ran.exits(130);
            assert!(!has_mark());
            assert_eq!(project.notes("cut-short", "heal").len(), 3);
        }
    }
    eventually("the node to undo the fault by itself", || !has_mark());

    project.chaos(&["run", "tests.yaml", "--only", "next"]).exits(0);
    assert!(project.read("store/latest/next/n3/etcd.log").starts_with("this is old"));
    for node in ["n1", "n2", "n3"] {
        assert_eq!(project.leftovers(node), [""; 0]);
    }
}

/// `damage` runs on the last node, and touches nothing that the clients read.
#[track_caller]
fn only_the_integrity_check_finds(db: &str, nodes: usize, damage: &str, finding: &str) {
    let fault = serde_json::json!({ "targets": [format!("n{nodes}")], "inject": damage, "verify": ":" });
    let project = Project::new(&format!(
        "{{nodes: {{lab: {nodes}}}, db: {db}, time: 2s, timeout: 30s, rate: 100, tests: [{{name: damaged, workload: register,
          script: [{{at: 0s, for: 100ms, nemesis: {{shell: {fault}}}}}]}}]}}"
    ));
    project.chaos(&["run", "tests.yaml"]).exits(1).says(finding);
    assert_eq!(project.anomalies("damaged"), ["corruption"]);
    project.chaos(&["check", "store/latest/damaged"]).exits(1).says("integrity check failed");
}

#[test]
fn a_changed_byte_in_one_member_of_etcd_is_an_anomaly() {
    // The key is `x`, and its value changes from AAAAAAAAA to BAAAAAAAA. A commit that is under way can
    // replace the page with a sound copy, so the change must be seen twice.
    let damage = r#". {{ conf }}/etcd.sh; file={{ data }}/etcd/member/snap/db
        ask kv/put '{"key":"eA==","value":"QUFBQUFBQUFB"}'
        is_changed() { ask kv/range '{"key":"eA=="}' | grep QkFB; }
        until is_changed && sleep 2 && is_changed; do
          sleep 0.3
          for at in $(grep -abo AAAAAAAAA $file | cut -d : -f 1); do
            printf B | dd of=$file bs=1 seek=$at conv=notrunc
          done
        done"#;
    only_the_integrity_check_finds("etcd", 3, damage, "but n3 has revision");
}

#[test]
fn a_row_that_postgres_has_left_out_of_an_index_is_an_anomaly() {
    let damage = r#"echo host all postgres 127.0.0.1/32 trust >>{{ conf }}/pg_hba.conf
        kill -s HUP "$(head -n 1 {{ data }}/pg/postmaster.pid)"
        sql() { psql -h 127.0.0.1 -U postgres -c "$1"; }
        until sql 'CREATE TABLE {{ namespace }}_x (id int); CREATE INDEX by_id ON {{ namespace }}_x (id)'; do sleep 0.1; done
        sql "UPDATE pg_index SET indisready = false WHERE indexrelid = 'by_id'::regclass"
        sql 'INSERT INTO {{ namespace }}_x VALUES (1)'
        sql "UPDATE pg_index SET indisready = true WHERE indexrelid = 'by_id'::regclass""#;
    only_the_integrity_check_finds("postgres", 1, damage, "lacks matching index tuple");
}

#[test]
fn a_row_that_only_one_node_of_galera_has_is_an_anomaly() {
    let damage = "mariadb --no-defaults -S {{ data }}/mariadb.sock -u root chaos -e '
        CREATE TABLE {{ namespace }}_x (id INT PRIMARY KEY); SET wsrep_on = OFF; INSERT INTO {{ namespace }}_x VALUES (1)'";
    only_the_integrity_check_finds("galera", 2, damage, "but n2 has the checksum");
}
