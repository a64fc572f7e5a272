//! Clients that are programs. These keep their data in a file, so the nodes are only names.

use rustix::process::Signal;

use super::{read, records};
use crate::harness::{CHAOS, Project, Ran, eventually};

/// Nothing listens on port 1, so a login would fail.
fn project(tests: &str) -> Project {
    let nodes = "nodes:
  ssh:
    - {name: a, host: 127.0.0.1, port: 1}
    - {name: b, host: 127.0.0.1, port: 1, client-address: 127.0.0.2}";
    let project = Project::new(&format!("{nodes}\n{tests}"));
    project.write("sqlite.py", read("tests/cluster/custom/sqlite.py"));
    project
}

/// Of the clients that misbehaved, and their children.
#[track_caller]
fn assert_no_process_is_left(project: &Project) {
    for pid in project.read("pids").split_whitespace() {
        let is_gone = || std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
        eventually("a client's process to end", is_gone);
    }
}

#[test]
fn a_program_can_serve_every_workload() {
    let project = project(
        "db: {attach: {client: {exec: /usr/bin/python3 sqlite.py}}}
ops-per-client: 60
timeout: 1m
time: 5m
tests:
  - {workload: register}
  - {workload: {register: {keys: 2}}, name: keyed}
  - {workload: bank}
  - {workload: set}
  - {workload: counter}
  - {workload: list-append}
  - {workload: rw-register}
  - {workload: predicate}",
    );
    // Each set-up would fail if the test before had not dropped its table.
    project.chaos(&["run", "tests.yaml"]).exits(0);
    for test in ["register", "keyed", "bank", "set", "counter", "list-append", "rw-register", "predicate"] {
        assert_eq!(project.result(test)["info"], 0, "{test}");
    }
    assert!(records(&project, "register", "ok").iter().any(|record| record["f"] == "cas"));
    assert!(records(&project, "bank", "ok").iter().all(|record| record["versions"].is_object()));
    let [a, b] = [("a", 0), ("b", 1)].map(|(name, index)| {
        format!(r#"{{"name": "{name}", "address": "127.0.0.{}", "index": {index}}}"#, index + 1)
    });
    let opened = format!(r#"opened {{"node": {b}, "nodes": [{a}, {b}], "namespace": "chaos_"#);
    assert!(project.read("store/latest/set/b/client.log").starts_with(&opened));
}

#[test]
fn a_hang_a_crash_and_junk_are_info() {
    let cases = [
        ("hang", "timed out"),
        ("crash", "(exit status: 3); client.log ends: about to crash"),
        ("chatter", "it is not JSON"),
        ("repeat", "its `id` should be 5"),
        ("flood", "64 MiB"),
        (
            "misshape",
            "must answer `txn` with the request's steps, with the reads filled in, but gave \"seven\"",
        ),
    ];
    let test = |(how, _): (&str, _)| {
        let timeout = if how == "hang" { "8s" } else { "2m" };
        let db = format!("{{attach: {{client: {{exec: [/usr/bin/python3, sqlite.py, {how}]}}}}}}");
        format!("  - {{name: {how}, timeout: {timeout}, db: {db}}}\n")
    };
    // A pass needs a write that committed, and a few transactions may all be reads.
    let settings = "workload: list-append\nclients: 1\nops-per-client: 50\ntime: 5m";
    let project = project(&format!("{settings}\ntests:\n{}", cases.map(test).concat()));
    let ran = project.chaos(&["run", "tests.yaml"]);
    assert!(!ran.output.contains('\x1b'));
    for (how, error) in cases {
        // While its only client is stuck nothing is served, which may be too much of so short a test.
        let result = project.result(how);
        let has_stalled = result["summary"].as_str().unwrap().starts_with("The database served in only");
        assert_eq!(result["verdict"], if has_stalled { "unknown" } else { "valid" }, "{}", ran.output);
        let infos = records(&project, how, "info");
        assert!(infos.len() == 1 && infos[0]["error"].as_str().unwrap().contains(error), "{infos:?}");
        assert!(records(&project, how, "ok").iter().any(|record| record["process"] == 1), "{how}");
        assert!(
            project.read(&format!("store/latest/{how}/a/client.log")).contains(&format!("about to {how}"))
        );
    }
    assert_no_process_is_left(&project);
}

#[test]
fn ctrl_c_reaches_chaos_alone_which_still_removes_its_data() {
    let project = project(
        "db: {attach: {client: {exec: /usr/bin/python3 sqlite.py hang}}}
tests: [{workload: set, clients: 1, time: 5m, timeout: 5m}]",
    );
    let run = project.spawn(&["run", "tests.yaml"]);
    eventually("the client to hang", || {
        project.path("pids").exists() && project.read("pids").ends_with('\n')
    });
    let pid = project.read("pids").split(' ').next().unwrap().parse().unwrap();
    let pid = rustix::process::Pid::from_raw(pid);
    assert_eq!(rustix::process::getpgid(pid).ok(), pid, "it must lead a process group of its own");
    run.signal(Signal::INT);
    run.wait().exits(130);

    assert!(!project.read("store/latest/set/a/client.log").contains("KeyboardInterrupt"));
    assert_no_process_is_left(&project);
    let list =
        "import sqlite3; print(list(sqlite3.connect('data.sqlite').execute('SELECT * FROM sqlite_master')))";
    Ran::of(project.command("/usr/bin/python3").args(["-c", list])).exits(0).says("[]");
}

#[test]
fn ctrl_c_after_a_stale_read_of_a_set_is_no_lost_element() {
    let project = project(
        "db: {attach: {client: {exec: /usr/bin/python3 stale.py}, consistency: eventual}}
tests: [{workload: set, clients: 1, time: 5m, timeout: 5m}]",
    );
    project.write(
        "stale.py",
        "import json, sys, time
for line in sys.stdin:
    request = json.loads(line)
    if request['id'] == 50:
        open('stuck', 'w').close()
        time.sleep(600)
    print(json.dumps({'id': request['id'], 'type': 'ok', 'value': [], 'sql': ['SELECT nothing']}), flush=True)",
    );
    let run = project.spawn(&["run", "tests.yaml"]);
    eventually("the client to hang", || project.path("stuck").exists());
    run.signal(Signal::INT);
    run.wait().exits(130);
    assert!(
        records(&project, "set", "ok").iter().any(|it| it["f"] == "read" && it["sql"][0] == "SELECT nothing")
    );
    assert_eq!(project.result("set")["verdict"], "unknown");
    project.chaos(&["check", "store/latest/set"]).exits(2);
}

#[test]
fn the_command_is_a_template_whose_secrets_are_neither_stored_nor_shown() {
    let project = project(
        r#"db:
  attach:
    client:
      exec: sh client.sh {{ node.name }} {{ env("DB_TOKEN") }} --key=literal-s3cret
tests: [{workload: counter, clients: 2, ops-per-client: 20, timeout: 1m}]"#,
    );
    project
        .write("client.sh", r#"echo "$2" >"token-$1"; echo "using $2" >&2; exec /usr/bin/python3 sqlite.py"#);
    let token = "it's a s3cret";
    let ran =
        Ran::of(project.command(CHAOS).args(["run", "tests.yaml", "-v"]).env("DB_TOKEN", token)).exits(0);
    assert_eq!(
        [project.read("token-a"), project.read("token-b")],
        [format!("{token}\n"), format!("{token}\n")]
    );
    assert!(project.read("store/latest/counter/b/client.log").starts_with("using (hidden)"));
    assert!(!ran.output.contains("s3cret"), "{}", ran.output);
    Ran::of(project.command("grep").args(["-r", "s3cret", "store"])).exits(1);

    project.chaos(&["run", "tests.yaml"]).exits(254).says("`env` names is not set");
}

#[test]
fn a_program_that_cannot_work_is_named_at_once() {
    for (command, problem) in [
        ("./absent", "cannot run the client `./absent`"),
        ("/usr/bin/python3 absent.py", "can't open file"),
        ("cat", "missing field `type`"),
        (r#"sh -c 'read -r _; echo {\"type\":\"ok\"}'"#, "missing field `id`"),
    ] {
        let project = project(&format!(
            "db:\n  attach:\n    client:\n      exec: {command}\ntests: [{{workload: set}}]"
        ));
        project.chaos(&["run", "tests.yaml"]).exits(255).says(problem);
    }
}
