//! Reading a tests file. No node is touched here.

use crate::harness::{Project, Ran, repository};

const TOP: &str = "nodes: {lab: 3}\ndb: etcd\ntests:\n";

/// Asking for a test that is not there lists those that are.
fn list_tests(tests: impl AsRef<[u8]>) -> Ran {
    let project = Project::new("");
    project.write("tests.yaml", tests);
    let ran = project.chaos(&["run", "tests.yaml", "--only", "?"]).exits(254);
    assert!(!project.path("store").exists());
    ran
}

#[test]
fn a_mistake_gets_its_line_its_cause_and_the_choices() {
    for (test, line, message) in [
        ("workload: bnak", 5, "unknown workload `bnak`; choose one of bank, register,"),
        (
            "workload: set\n    nemesis:\n      - kill\n      - partiton",
            8,
            "unknown nemesis `partiton`; choose one of partition,",
        ),
        ("workload: set\n    nemesis:\n      - kill:\n          targets: most", 8, "`minority`, `majority`"),
        ("workload: set\n    nemesis:\n      - kill:\n        targets: one", 7, "options indented below it"),
        (
            "workload: set\n    nemesis: {kill: {process: tikv}}",
            6,
            "etcd has no process `tikv`; choose one of etcd",
        ),
        ("workload: set\n    nemesis: {kill: {targets: [n4]}}", 6, "names n4, but the nodes are n1, n2, n3"),
        ("workload: set\n    nemesis: {partition: {shape: ring}}", 6, "at least 4 nodes"),
        ("workload: set\n    nemesis: shuffle-leader", 6, "works on tidb only"),
        (
            "workload:\n      bank:\n        acounts: 3",
            7,
            "unknown key `acounts`, expected one of `accounts`",
        ),
        ("workload: {bank: {tables: 2}}", 2, "etcd has no tables"),
        ("workload: set\n    tiem: 5s", 6, "unknown key `tiem`"),
        ("workload: set\n    time: 60", 6, "write it like 500ms, 10s or 2m"),
        ("workload: set\n    time: 1M", 6, "write minutes as `m`"),
        ("workload: set\n    time: 0s", 6, "at least 100ms"),
        ("workload: set\n    clients: 0", 6, "from 1 to 10000"),
        ("workload: set\n    expect: pass", 6, "`valid`, `invalid`"),
        ("workload: set\n    nodes: {ssh: [a, a]}", 6, "two nodes are called `a`"),
        ("workload: set\n    nodes: {ssh: [-oProxyCommand=x]}", 6, "cannot name a node"),
        ("workload: set\n    nodes: 5", 6, "{lab: 5}"),
        ("workload: set\n    db: {etcd: {from: nowhere}}", 6, "`from` takes a URL, an archive or a folder"),
        (
            "workload: set\n    script:\n      - {at: 59s, for: 2s, nemesis: kill}",
            7,
            "ends after the test's `time`",
        ),
        (
            "workload: set\n    matrix:\n      db.etcd.reads:\n        - serializable\n        - stale",
            9,
            "unknown value `stale`",
        ),
        ("workload: set\n    script: [{for: 2s, nemesis: kill}]", 6, "needs one of `at: TIME` and `on:"),
        ("workload: set\n    script: [{on: {log: a(}, for: 2s, nemesis: kill}]", 6, "unclosed group"),
        ("workload: set\n    tries: 3", 6, "it needs `expect: invalid`"),
        ("workload: set\n    workload: bank", 6, "duplicate"),
        ("workload: set\n  - {name: A, workload: set}", 6, "two tests are called"),
        ("workload: set\n  - {name: ../up, workload: set}", 6, "a folder's too"),
        ("time: 5s", 4, "has no `workload`; choose one of bank"),
        ("workload: set\n    time:\u{a0}5s\n    rate: 5", 6, "a no-break space"),
        ("workload: set\n\ttime: 5s", 6, "not valid YAML"),
    ] {
        list_tests(format!("{TOP}  - name: a\n    {test}\n"))
            .says(&format!("tests.yaml:{line}: "))
            .says(message);
    }
    list_tests(format!("\nclient: 3\n{TOP}  - workload: set")).says("tests.yaml:2: ").says("`clients`");
    list_tests("db: etcd\ntests: [{workload: set}]").says("or pass --lab");
    list_tests("").says("chaos init");
}

#[test]
fn a_number_never_changes_what_was_typed() {
    let named =
        |name: &str| list_tests(format!("{TOP}  - workload: set\n    rate: 10_000\n    name: {name}\n"));
    for name in ["0600", "3.10", "1e5", "0x1F", "+5", ".5", "00"] {
        named(name).says("tests.yaml:6: a value like 0600").says("in quotes");
    }
    for (typed, name) in [
        ("'0600'", "0600"),
        ("3.1", "3.1"),
        ("1.0", "1.0"),
        ("-7", "-7"),
        ("1_0", "1_0"),
        ("&a 5 # five", "5"),
    ] {
        named(typed).says(&format!("choose from {name}\n"));
    }
    list_tests(format!("{TOP}  - {{workload: set, clients: &n 12, name: *n}}")).says("choose from 12\n");
}

#[test]
fn a_matrix_names_each_combination() {
    let matrix = "  - name: m
    matrix:
      workload: [set, {bank: {accounts: 3}}]
      nemesis: [[], [kill, {partition: {shape: bridge}}]]
  - workload: register
    matrix: {db.etcd.reads: [linearizable, serializable]}
  - {workload: counter, nemesis: [kill, pause]}";
    list_tests(format!("{TOP}{matrix}")).says(
        "m-set-none, m-set-kill+partition-bridge, m-bank-accounts-3-none, m-bank-accounts-3-kill+partition-bridge, \
         etcd-linearizable, etcd-serializable, counter-kill-pause",
    );
}

#[test]
fn files_as_windows_and_editors_save_them_read_the_same() {
    let clean = format!("{TOP}  - name: café\n    workload: set\n");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("---\n{clean}...\n\n"),
        clean.replace('\n', " \n\n"),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        list_tests(saved).says("choose from café\n");
    }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    list_tests(format!("{TOP}{}", "# padding\n".repeat(110_000))).says("limit of 1 MiB");
    list_tests(format!("tests: {}", "[".repeat(100_000))).says("not valid YAML");
    let laughs: String =
        (1..12).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    list_tests(format!("k0: &a0 [x]\n{laughs}")).says("not valid YAML");
    let axis = format!("{:?}", Vec::from_iter(1..=40));
    list_tests(format!("{TOP}  - {{workload: set, matrix: {{clients: {axis}, rate: {axis}}}}}"))
        .says("limit of 1000 tests");
    list_tests(format!("{TOP}  - matrix:\n      ? {}a\n      : [1]", "a.".repeat(300_000)))
        .says("limit of 20 keys");
}

#[test]
fn the_projects_own_files_are_valid() {
    list_tests(std::fs::read(repository("tests.yaml")).unwrap()).says("choose from bank, register");
    let tidb = std::fs::read_to_string(repository("examples/tidb.yaml")).unwrap();
    list_tests(tidb.replace("from: tidb-2.1", "from: .")).says("choose from automatic-retries, no-retries");
}
