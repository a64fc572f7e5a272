//! Clients that speak TLS and log in, against real servers whose certificates a new authority has signed.

use crate::harness::{CHAOS, Project, Ran, eventually, is_root};

const PASSWORD: &str = "s3cret pa55/w@rd";

/// One node with `ca`, `server.crt` and `server.key` in /tmp/tls. The user has `ca`, `client.crt` and
/// `client.key`, and the `other-ca` of an authority that has signed nothing.
fn project() -> Project {
    let project = Project::with_lab(1, "");
    // etcd's gateway refuses a client whose certificate has a common name, once users must log in.
    let certify = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        for ca in ca other-ca; do openssl req -x509 $key -subj /CN=$ca -keyout $ca.key -out $ca; done
        for name in server client; do
          openssl req -x509 $key -subj /O=$name -CA ca -CAkey ca.key -keyout $name.key -out $name.crt \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:10.77.0.11,DNS:db.test,IP:127.0.0.1
        done";
    Ran::of(project.command("sh").args(["-ec", certify])).exits(0);
    for file in ["ca", "server.crt", "server.key"] {
        let text = project.read(file);
        project.on("n1", &format!("mkdir -p /tmp/tls; umask 077; echo '{text}' >/tmp/tls/{file}"));
    }
    if is_root() {
        project.on("n1", "chown -R 65534 /tmp/tls");
    }
    project
}

/// Before a program that refuses to run as root.
fn as_user() -> &'static str {
    if is_root() { "env -C /tmp setpriv --reuid=65534 --regid=65534 --clear-groups" } else { "env -C /tmp" }
}

fn start(project: &Project, server: &str, probe: &str) {
    project.on("n1", &format!("setsid -f {} {server} </dev/null >/dev/null 2>&1", as_user()));
    eventually(server, || project.on("n1", &format!("! {probe} >/dev/null 2>&1 || echo up")) == "up\n");
}

/// Attaches with `client`, in which TLS stands for the value of `tls`. sshd is not on port 1.
fn run(project: &Project, client: &str, tls: &str, password: &str) -> Ran {
    let client = client.replace("TLS", tls);
    project.write(
        "tests.yaml",
        format!(
            "{{nodes: {{ssh: [{{host: n1, port: 1}}]}}, db: {{attach: {{client: {client}}}}},
              clients: 2, ops-per-client: 30, timeout: 30s, tests: [{{workload: list-append}}]}}"
        ),
    );
    let ran = Ran::of(project.command(CHAOS).args(["run", "tests.yaml", "-v"]).env("DB_PASSWORD", password));
    assert!(!ran.output.contains("s3cret"), "{}", ran.output);
    ran
}

/// The server must demand TLS, a certificate and a password. `refusal` is what it says of a wrong one.
fn gets_in_only_with_everything_right(project: &Project, client: &str, refusal: &str) {
    let tls = |more: &str| format!("{{cert: client.crt, key: client.key, {more}}}");
    run(project, client, &tls("ca: ca"), PASSWORD).exits(0);
    run(project, client, &tls("ca: ca, server-name: db.test"), PASSWORD).exits(0);
    Ran::of(project.command("grep").args(["-r", "s3cret", "store"])).exits(1);

    run(project, client, &tls("ca: ca"), "s3cret but wrong").exits(255).says(refusal);
    run(project, client, &tls("ca: other-ca"), PASSWORD).exits(255).says("UnknownIssuer");
    run(project, client, &tls("ca: ca, server-name: other.test"), PASSWORD)
        .exits(255)
        .says("not valid for name");
    run(project, client, "{ca: ca}", PASSWORD).exits(255).says("n1 at 10.77.0.11");
    run(project, client, "false", PASSWORD).exits(255).says("n1 at 10.77.0.11");
}

#[test]
fn etcd() {
    let project = project();
    // The test itself comes in by the second address, which has no TLS.
    let ask = |path: &str, body: &str| {
        let post = "import sys, urllib.request as http; http.urlopen(sys.argv[1], sys.argv[2].encode())";
        format!("python3 -c '{post}' http://127.0.0.1:3379/v3/{path} '{body}'")
    };
    let server = "etcd --data-dir /tmp/etcd --bcrypt-cost 4 --advertise-client-urls https://n1:2379 \
        --listen-client-urls https://0.0.0.0:2379,http://127.0.0.1:3379 --client-cert-auth \
        --trusted-ca-file /tmp/tls/ca --cert-file /tmp/tls/server.crt --key-file /tmp/tls/server.key";
    start(&project, server, &ask("kv/range", r#"{"key":"AA=="}"#));
    let client = "{etcd: {user: tester, password-env: DB_PASSWORD, tls: TLS}}";
    // From `chaos_` to `chaos` and a backtick: the keys with that prefix.
    let keys = r#"{"permType":"READWRITE","key":"Y2hhb3Nf","range_end":"Y2hhb3Ng"}"#;
    for (path, body) in [
        ("user/add", r#"{"name":"root","password":"root"}"#),
        ("role/add", r#"{"name":"root"}"#),
        ("user/grant", r#"{"user":"root","role":"root"}"#),
        ("user/add", &format!(r#"{{"name":"tester","password":"{PASSWORD}"}}"#)),
        ("role/add", r#"{"name":"tests"}"#),
        ("role/grant", &format!(r#"{{"name":"tests","perm":{keys}}}"#)),
        ("user/grant", r#"{"user":"tester","role":"tests"}"#),
        ("enable", "{}"),
    ] {
        project.on("n1", &ask(&format!("auth/{path}"), body));
    }
    gets_in_only_with_everything_right(&project, client, "invalid user ID or password");

    let tls = "{ca: ca, cert: client.crt, key: client.key}";
    run(&project, "{etcd: {tls: TLS}}", tls, "").exits(255).says("user name is empty");
}

#[test]
fn postgres() {
    let project = project();
    let bin = project.on("n1", "ls -d /usr/lib/postgresql/*/bin | tail -n 1").trim().to_owned();
    project.on("n1", &format!("{} {bin}/initdb -N -U postgres -A trust /tmp/pg", as_user()));
    project
        .on("n1", "echo 'hostssl all tester all scram-sha-256 clientcert=verify-ca' >>/tmp/pg/pg_hba.conf");
    let sql = |statement: &str| format!("{bin}/psql -h /tmp -U postgres -Atc \"{statement}\"");
    let files =
        "--ssl-ca-file=/tmp/tls/ca --ssl-cert-file=/tmp/tls/server.crt --ssl-key-file=/tmp/tls/server.key";
    start(&project, &format!("{bin}/postgres -D /tmp/pg -h 0.0.0.0 -k /tmp {files}"), &sql("SELECT 1"));
    project.on(
        "n1",
        &sql(&format!("CREATE USER tester PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA public TO tester")),
    );

    let client = "{postgres: {user: tester, password-env: DB_PASSWORD, tls: TLS}}";
    run(&project, client, "{ca: ca}", PASSWORD).exits(255).says("server does not support TLS");
    project.on("n1", &format!("{}; {}", sql("ALTER SYSTEM SET ssl = on"), sql("SELECT pg_reload_conf()")));
    eventually("TLS to be on", || project.on("n1", &sql("SHOW ssl")) == "on\n");
    gets_in_only_with_everything_right(&project, client, "password authentication failed");
}

#[test]
fn mariadb() {
    let project = project();
    let options = "--no-defaults --datadir=/tmp/db --innodb-log-file-size=8M";
    let account = format!(
        "FLUSH PRIVILEGES;\nCREATE DATABASE scratch;\nCREATE USER tester IDENTIFIED BY '{PASSWORD}' REQUIRE X509;
         GRANT ALL ON scratch.* TO tester;"
    );
    project.on("n1", &format!("echo \"{account}\" >/tmp/account.sql"));
    project.on(
        "n1",
        &format!("{} mariadb-install-db {options} --skip-test-db --extra-file=/tmp/account.sql", as_user()),
    );
    let files = "--ssl-ca=/tmp/tls/ca --ssl-cert=/tmp/tls/server.crt --ssl-key=/tmp/tls/server.key";
    let server = format!("mariadbd {options} --skip-name-resolve --socket=/tmp/db/socket {files}");
    start(&project, &server, "mariadb-admin --no-defaults --socket=/tmp/db/socket ping");

    let client = "{mysql: {user: tester, database: scratch, password-env: DB_PASSWORD, tls: TLS}}";
    gets_in_only_with_everything_right(&project, client, "Access denied");
}

#[test]
fn a_file_that_is_missing_or_wrong_is_named() {
    let project = project();
    for (tls, code, problem) in [
        ("{ca: absent}", 255, "absent, the `ca` of `tls`"),
        ("{ca: ca.key}", 255, "must hold certificates in PEM"),
        ("{ca: ca, cert: client.crt, key: client.crt}", 255, "must hold an unencrypted key"),
        ("{ca: ca, cert: client.crt, key: server.key}", 255, "does not go with its `cert`"),
        ("{cert: client.crt}", 254, "needs both `cert` and `key`"),
        ("{insecure: true}", 254, "unknown key `insecure`"),
    ] {
        run(&project, "{etcd: {tls: TLS}}", tls, "").exits(code).says(problem);
    }
}
