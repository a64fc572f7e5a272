//! The forms of SQL statements and the `ddl` fault, on real servers.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::harness::Project;

/// Each form, with the words that give it away.
const FORMS: [(&str, &str); 9] = [
    ("index", "WHERE sk = "),
    ("range", " BETWEEN "),
    ("predicate", " % "),
    ("update-insert", " SET items = CONCAT"),
    ("in-place", "val = val + "),
    ("delete-insert", "DELETE FROM"),
    ("savepoint", "ROLLBACK TO SAVEPOINT"),
    ("prepared", "/* prepared */"),
    ("pause", "/* a pause of"),
];

/// The forms that no successful operation of these tests has used.
fn unused(project: &Project, tests: &[&str]) -> Vec<&'static str> {
    let records = tests.iter().flat_map(|test| project.history(test)).filter(|record| record["type"] == "ok");
    let statements: BTreeSet<String> =
        records.flat_map(|record| Vec::<String>::deserialize(&record["sql"]).unwrap_or_default()).collect();
    // An upsert has the words of an update too.
    let is_used = |words| statements.iter().any(|it| it.contains(words) && !it.contains("DO UPDATE"));
    FORMS.into_iter().filter(|(_, words)| !is_used(*words)).map(|(form, _)| form).collect()
}

#[test]
fn postgres_is_sent_every_form_that_is_sound_at_its_level() {
    let project = Project::new(
        "nodes: {lab: 1}
clients: 4
ops-per-client: 300
time: 5m
timeout: 1m
tests:
  - {name: lists, workload: list-append, db: postgres}
  - {name: bank, workload: bank, db: postgres}
  - {name: committed, workload: list-append, db: {postgres: {isolation: read-committed}}}
  - {name: chosen, workload: list-append, db: {postgres: {forms: [range, prepared]}}}
  - {name: plain, workload: list-append, db: {postgres: {forms: []}}}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(unused(&project, &["lists", "bank"]), [""; 0]);
    assert_eq!(unused(&project, &["committed"]), ["in-place", "delete-insert"]);
    assert_eq!(unused(&project, &["chosen"]).len(), FORMS.len() - 2);
    assert!(project.history("plain").iter().all(|record| record["sql"].is_null()));
}

#[test]
fn a_form_that_would_raise_a_false_alarm_is_refused() {
    let project = Project::new(
        "{nodes: {lab: 1}, db: {postgres: {isolation: read-committed, forms: delete-insert}}, tests: [{workload: bank}]}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(255).says("remove `delete-insert` from `forms`");
}

#[test]
fn galera_is_sent_every_form_while_its_schema_changes() {
    let project = Project::new(
        "nodes: {lab: 1}
db: galera
clients: 4
time: 4s
timeout: 1m
script: [{at: 1s, for: 1s, nemesis: ddl}]
tests: [{name: lists, workload: {list-append: {tables: 2}}}]",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(unused(&project, &["lists"]), ["in-place"]);
    let proof = &project.notes("lists", "verify")[0]["detail"];
    assert!(proof.as_str().unwrap().ends_with("has the column extra_1, and an index on it"), "{proof}");
    assert_eq!(project.notes("lists", "heal").len(), 1);
}

#[test]
fn ddl_is_refused_where_there_is_no_sql() {
    for db in ["etcd", "{attach: {client: {exec: cat}}}"] {
        let project = Project::new(&format!(
            "{{nodes: {{lab: 1}}, db: {db}, tests: [{{workload: set, nemesis: ddl}}]}}"
        ));
        project.chaos(&["run", "tests.yaml"]).exits(254).says("ddl: it needs the capability `sql`");
    }
}
