//! Servers that the tests start themselves, and that hold somebody else's data.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{CHAOS, Project, Ran, eventually};

/// Starts `server` on n1, and waits until `probe` succeeds there.
fn start(project: &Project, server: &str, probe: &str) {
    project.on("n1", &format!("setsid -f {server} </dev/null >/dev/null 2>&1"));
    eventually(server, || project.on("n1", &format!("! {probe} >/dev/null 2>&1 || echo up")) == "up\n");
}

#[test]
fn etcd_keeps_its_keys_and_its_processes() {
    // sshd is not on port 1, so the tests without faults cannot be logging in.
    let project = Project::with_lab(
        2,
        "db: {attach: {client: {etcd: {port: [2379, 3379]}}}}
nodes: {ssh: [{host: n1, port: 1}, {host: n2, port: 1}]}
rate: 100
timeout: 30s
tests:
  - {workload: bank, ops-per-client: 40}
  - name: cut
    workload: set
    time: 3s
    nodes: {ssh: [n1, n2]}
    script: [{at: 1s, for: 1s, nemesis: {partition: {targets: [n1]}}}]",
    );
    project
        .chaos(&["run", "tests.yaml", "--only", "bank"])
        .exits(255)
        .says("n2 at 10.77.0.12")
        .says("refused");

    let etcd = |node: &str, address: &str, port: u16| {
        let (clients, peers) = (format!("http://{address}:{port}"), format!("http://{address}:2380"));
        format!(
            "etcd --name {node} --data-dir /tmp/etcd --listen-client-urls {clients} --advertise-client-urls {clients} \
             --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} \
             --initial-cluster n1=http://10.77.0.11:2380,n2=http://10.77.0.12:2380"
        )
    };
    let ask = |path: &str, body: &str| {
        let post = "import sys, urllib.request as http; print(http.urlopen(sys.argv[1], sys.argv[2].encode()).read())";
        format!("python3 -c '{post}' http://n1:2379/v3/kv/{path} '{body}'")
    };
    project.on("n2", &format!("setsid -f {} </dev/null >/dev/null 2>&1", etcd("n2", "10.77.0.12", 3379)));
    // The key is `chaos_theirs/0`.
    start(
        &project,
        &etcd("n1", "10.77.0.11", 2379),
        &ask("put", r#"{"key":"Y2hhb3NfdGhlaXJzLzA=","value":"Nw=="}"#),
    );
    let state = || {
        let all = project.on("n1", &ask("range", r#"{"key":"AA==","range_end":"AA=="}"#));
        (all.split_once("\"kvs\"").unwrap().1.to_owned(), project.on("n1", "pidof etcd; iptables -S"))
    };
    let before = state();

    project.chaos(&["run", "tests.yaml", "--only", "bank"]).exits(0);
    assert_eq!(project.on("n1", "ls -A /opt"), "");
    project.chaos(&["run", "tests.yaml", "--only", "cut"]).exits(0);
    assert_eq!(project.notes("cut", "verify")[0]["held"], true);
    assert_eq!(state(), before);
    assert!(before.0.contains(r#""count":"1""#), "{before:?}");

    project.write(
        "kill.yaml",
        "{nodes: {ssh: [n1]}, db: {attach: {client: etcd}}, tests: [{workload: set, nemesis: kill}]}",
    );
    project.chaos(&["run", "kill.yaml"]).exits(254).says("servers that chaos has started");
}

#[test]
fn postgres_keeps_its_tables_and_its_password_is_written_nowhere() {
    const PASSWORD: &str = "s3cret pa55/w@rd";
    let project = Project::with_lab(
        1,
        "db:
  attach:
    client: {postgres: {user: tester, password-env: DB_PASSWORD, isolation: repeatable-read}}
nodes: {ssh: [{host: n1, port: 1}]}
clients: 3
ops-per-client: 30
timeout: 30s
tests: [{workload: {list-append: {tables: 2}}}, {workload: register}]",
    );
    let user =
        if crate::harness::is_root() { "setpriv --reuid=65534 --regid=65534 --clear-groups" } else { "" };
    let bin = project.on("n1", "ls -d /usr/lib/postgresql/*/bin | tail -n 1").trim().to_owned();
    project.on("n1", &format!("cd /tmp; {user} {bin}/initdb -N -U postgres -A trust /tmp/pg"));
    project.on("n1", "echo 'host all tester all scram-sha-256' >>/tmp/pg/pg_hba.conf");
    let sql = |statement: &str| format!("{bin}/psql -h /tmp -U postgres -Atc \"{statement}\"");
    let server = format!("env -C /tmp {user} {bin}/postgres -D /tmp/pg -h 0.0.0.0 -k /tmp");
    start(&project, &server, &sql("SELECT 1"));
    let theirs = "CREATE TABLE chaos_0 AS SELECT 7 AS id; GRANT ALL ON SCHEMA public TO tester";
    project.on("n1", &sql(&format!("CREATE USER tester PASSWORD '{PASSWORD}'; {theirs}")));

    let run = |password: &str| {
        let ran =
            Ran::of(project.command(CHAOS).args(["run", "tests.yaml", "-v"]).env("DB_PASSWORD", password));
        assert!(!ran.output.contains("s3cret"), "{}", ran.output);
        ran
    };
    project.chaos(&["run", "tests.yaml"]).exits(254).says("`password-env` names is not set");
    run("s3cret but wrong").exits(255).says("password authentication failed");
    run(PASSWORD).exits(0);
    assert!(project.read("store/latest/list-append/test.json").contains("snapshot-isolation"));
    Ran::of(Command::new("grep").args(["-r", "s3cret"]).arg(project.path("store"))).exits(1);
    let tables = sql("SELECT tablename, id FROM pg_tables, chaos_0 WHERE schemaname = 'public'");
    assert_eq!(project.on("n1", &tables), "chaos_0|7\n");

    // `ddl` needs no login either, and puts the table back as it was.
    let settings = project.read("tests.yaml").replace("ops-per-client: 30", "rate: 50\ntime: 5m");
    let (settings, _) = settings.split_once("tests:").unwrap();
    project.write(
        "ddl.yaml",
        format!("{settings}tests: [{{workload: bank, script: [{{at: 1s, for: 1s, nemesis: ddl}}]}}]"),
    );
    project.write("chaos", format!("DB_PASSWORD='{PASSWORD}' exec {CHAOS} run ddl.yaml --json >events"));
    let mut chaos = project.command("sh").arg("chaos").spawn().unwrap();
    eventually("the fault's end", || {
        project.path("events").exists() && project.read("events").contains(r#""f":"heal""#)
    });
    let ours = "SELECT oid FROM pg_class WHERE relkind = 'r' AND relowner = 'tester'::regrole";
    let columns =
        format!("SELECT attname FROM pg_attribute WHERE attrelid IN ({ours}) AND attnum > 0 ORDER BY attnum");
    let indexes =
        format!("SELECT indkey FROM pg_index WHERE indrelid IN ({ours}) AND indisvalid ORDER BY indexrelid");
    let [columns, indexes] = [columns, indexes].map(|list| project.on("n1", &sql(&list)));
    kill_process(Pid::from_child(&chaos), Signal::INT).unwrap();
    assert_eq!(chaos.wait().unwrap().code(), Some(130));
    assert_eq!(columns, "id\nsk\nval\nitems\nversion\n........pg.dropped.6........\n");
    assert_eq!(indexes, "1\n2 3\n");
}
