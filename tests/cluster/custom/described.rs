//! `db: custom`, on real servers.

use std::ffi::OsStr;

use super::{blocks, read};
use crate::harness::{CHAOS, Project, Ran, is_root, repository, warn};

/// With the system's Python, since a version manager's stand-in is ten times slower to start.
fn run_with_python(project: &Project, file: impl AsRef<OsStr>) -> Ran {
    let path = format!("/usr/bin:{}", std::env::var("PATH").unwrap());
    Ran::of(project.command(CHAOS).arg("run").arg(file).env("PATH", path))
}

#[test]
fn redis_loses_acknowledged_writes_on_failover_and_not_without() {
    let project = Project::new("");
    run_with_python(&project, repository("examples/redis/tests.yaml")).exits(0);
    // While there are two masters, a read from one lacks what the other has acknowledged.
    let mut anomalies = project.anomalies("failover");
    anomalies.retain(|name| name != "stale-read");
    assert_eq!(anomalies, ["lost-element"]);
    assert!(project.read("store/latest/failover/n1/sentinel.log").contains("+switch-master"));
    assert_eq!(project.result("no-failover")["verdict"], "valid");
    assert_eq!(project.notes("no-failover", "inject")[0]["nodes"][0], "n1");
    assert!(project.read("store/latest/no-failover/test.json").contains("custom Redis server v="));
}

#[test]
fn the_tutorial_finds_a_loss_and_then_none() {
    let tests = &blocks("docs/custom.md", "yaml")[0];
    let project = Project::new(tests);
    project.write("client.py", &blocks("docs/custom.md", "python")[0]);
    run_with_python(&project, "tests.yaml").exits(1);
    project.write("tests.yaml", tests.replace("appendonly no", "appendonly yes"));
    run_with_python(&project, "tests.yaml").exits(0);
}

#[test]
fn the_manuals_description_runs_from_a_file_of_its_own() {
    let yaml = blocks("docs/custom.md", "yaml");
    let project = Project::new(&yaml[2].replace("redis.yaml", "redis/redis.yaml"));
    project.write("redis/redis.yaml", &yaml[1]);
    project.write("redis/client.py", &blocks("docs/custom.md", "python")[0]);
    run_with_python(&project, "tests.yaml").exits(0);
    assert_eq!(project.result("mine-always")["verdict"], "valid");
}

#[test]
fn every_fault_that_a_lab_allows_strikes_a_custom_database() {
    let mut faults = vec![
        ("partition", "targets: leader"),
        ("kill", "targets: one, process: etcd"),
        ("stop", "targets: [n3], process: extra"),
        ("pause", "targets: one"),
        ("packet-loss", "targets: one"),
        ("packet-delay", "targets: one"),
        ("bandwidth", "targets: one"),
        ("corrupt-file", "file: spare"),
        ("power-loss", "targets: [n1]"),
        ("disk-full", "targets: [n2]"),
    ];
    let tests = |faults: &[(&str, &str)]| {
        let step = |(at, (name, options)): (usize, &(&str, &str))| {
            format!("  - {{at: {at}s, for: 500ms, nemesis: {{{name}: {{{options}}}}}}}\n")
        };
        let script: String = (1..).zip(faults).map(step).collect();
        format!("{}time: 12s\nscript:\n{script}", read("tests/cluster/custom/etcd.yaml"))
    };
    let project = Project::new(&tests(&faults));
    project.write(
        "files/extra",
        "#!/bin/bash\ntrap 'echo \"got INT, $1\"; exit' INT\nwhile :; do sleep 0.2; done\n",
    );
    let mut ran = project.chaos(&["run", "tests.yaml"]);
    if ran.code == Some(254) {
        // Some kernels have no netem, and only root has loop devices.
        let may_be_refused =
            |name| name == "packet-delay" || !is_root() && ["power-loss", "disk-full"].contains(&name);
        let is_refused = |name| may_be_refused(name) && ran.output.contains(&format!("cannot have `{name}`"));
        for (name, _) in faults.extract_if(.., |(name, _)| is_refused(*name)) {
            warn(&format!("`{name}` is not tested on a custom database: this lab cannot have it"));
        }
        project.write("tests.yaml", tests(&faults));
        ran = project.chaos(&["run", "tests.yaml"]);
    }
    ran.exits(0);

    let proofs = project.notes("all", "verify");
    assert!(proofs.len() == faults.len() && proofs.iter().all(|proof| proof["held"] == true), "{proofs:?}");
    assert!(project.read("store/latest/all/n3/extra.log").contains("got INT, it's $HOME; and more"));
    assert!(!project.path("store/latest/all/n1/extra.log").exists());
    assert_eq!(project.read("store/latest/all/n1/_etcd.log"), "n1 has the peers n2, n3\n");
}

#[test]
fn a_sql_server_needs_only_the_name_of_its_protocol() {
    let project = Project::new(
        r#"nodes: {lab: 1}
db:
  custom:
    files:
      my.cnf: |
        [mariadbd]
        datadir={{ data }}
        socket=/tmp/socket
        skip_name_resolve
        innodb_buffer_pool_size=16M
        innodb_log_file_size=8M
        transaction_isolation=SERIALIZABLE
        autocommit=0
    processes:
      - name: mariadb
        set-up: mariadb-install-db --defaults-file={{ conf }}/my.cnf --auth-root-authentication-method=normal
        command: mariadbd --defaults-file={{ conf }}/my.cnf --user="$(id -un)"
        port: 3306
        ready: mariadb --no-defaults -S /tmp/socket -u root -e 'SELECT 1'
    init: mariadb --no-defaults -S /tmp/socket -u root -e 'CREATE USER root; GRANT ALL ON *.* TO root'
    client: mysql
clients: 3
ops-per-client: 30
timeout: 30s
tests: [{workload: list-append}, {workload: set}]"#,
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert!(project.read("store/latest/list-append/test.json").contains(r#""consistency": "serializable""#));
}

/// `line` is the fourth of the file, and replaces the part of the description with the same key.
fn described_with(nodes: &str, line: &str) -> Project {
    let usual = ["processes: [{name: a, command: sleep 600}]", "client: etcd"];
    let usual = usual.into_iter().filter(|usual| usual.split(':').next() != line.split(':').next());
    let lines: String = [line].into_iter().chain(usual).map(|line| format!("    {line}\n")).collect();
    Project::new(&format!("nodes: {nodes}\ndb:\n  custom:\n{lines}tests: [{{workload: set}}]"))
}

#[test]
fn mistakes_are_found_before_any_node_is_touched() {
    for (line, place, problem) in [
        ("ready: '{{ node.name'", ":4: custom.ready", "end of"),
        ("ready: {{ bin }}/x", ":4:", "YAML"),
        ("ready: '{% if false %}{{ adress }}{% endif %}'", ":4: custom.ready", "no variable `adress`"),
        ("ready: '{% for it in peers %}{{ it.ip }}{% endfor %}'", "`ready`", "it has address, index, name"),
        ("leader: \"{{ peers | map(attribute='ip') | join }}\"", "`leader`", "a node has no `ip`"),
        ("init: '{{ nodes | joint }}'", "`init`", "joint"),
        ("files: {a: \"1\\n{{ settings.size }}\"}", "the file a: line 2", "`settings` has no `size`"),
        ("files: {../a: b}", ":4: custom.files", "`../a` cannot be a name"),
        ("programs: [/bin/sh]", ":4: custom.programs", "cannot be a name"),
        ("ready: '{{ settings.down-after }}'", ":4: custom.ready", "a dash subtracts"),
        ("ready: echo ${#list}", ":4: custom.ready", "{% raw %}"),
        ("logs: ['{{ data }}/*.log']", "`logs`", "no pattern"),
        ("from: .", "", "name the files in `programs`"),
        ("processes: []", "", "use `attach`"),
        ("processes: [{name: .lease, command: a}]", ":4: custom.processes[0].name", "cannot be a name"),
        ("processes: [{name: 'a b', command: a}]", ":4:", "cannot be a name"),
        ("processes: [{name: client, command: a}]", "", "reserved"),
        ("processes: [{name: a, command: a}, {name: a, command: b}]", "", "two processes are called `a`"),
        ("processes: [{name: a, command: a, when: '{{ true }}'}]", ":4:", "without braces"),
        ("processes: [{name: a, command: a, when: node.id > 0}]", "`when` of a", "a node has no `id`"),
        ("client: redis", ":4: custom.client", "`mysql`, `postgres`, `etcd`, `exec`"),
        ("client: exec", ":4: custom.client", "name a program"),
        ("client: {mysql: {password: hunter2}}", ":4: custom.client", "`password-env`"),
        ("client: {mysql: {password-env: hunter2}}", "", "is not set"),
        ("client: {etcd: {port: 70000}}", "etcd.port", "from 1 to 65535"),
    ] {
        let project = described_with("{ssh: [{host: 127.0.0.1, port: 1}]}", line);
        let ran = project.chaos(&["run", "tests.yaml"]).exits(254).says(place).says(problem);
        assert!(!ran.output.contains("hunter2"), "{}", ran.output);
    }
}

#[test]
fn what_only_a_run_can_find_ends_it_without_a_long_wait() {
    for (line, problem) in [
        ("ready: echo {{ nodes[1].name }}", "`ready`, on n1: it asks for something that is not there"),
        ("processes: [{name: a, command: a, when: node.index > 0}]", "`when` of a holds on no node"),
        (
            "processes: [{name: a, command: a, set-up: echo no room >&2; false}]",
            "`set-up` of a failed: n1: no room",
        ),
        ("processes: [{name: a, command: absent, port: 1}]", "absent: not found"),
        ("client: {exec: /usr/bin/python3 absent.py}", "can't open file"),
    ] {
        let ran = described_with("{lab: 1}", line).chaos(&["run", "tests.yaml"]).exits(255).says(problem);
        assert!(!ran.output.contains("ready-timeout"), "{}", ran.output);
    }
}
