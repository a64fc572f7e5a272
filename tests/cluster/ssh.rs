//! Logging in to a real sshd, with the user's own keys and configuration.

use std::os::unix::net::UnixStream;
use std::process::Stdio;

use crate::harness::{CHAOS, Project, Ran, eventually, is_root};

const N1: &str = "10.77.0.11";
const ED25519: &[&str] = &["-t", "ed25519"];

fn user() -> &'static str {
    if is_root() { "root" } else { "chaos" }
}

/// ssh takes its user's home from the password file, not from `$HOME`. `system.conf` is `/etc/ssh/ssh_config`.
fn nodes(count: usize) -> Project {
    let mounts = r#"echo "me:x:$(id -u):$(id -g)::$HOME:/bin/sh" >passwd; mount -n --bind passwd /etc/passwd
        getent passwd "$(id -u)" | grep -qF "$HOME"
        umask 077; mkdir .ssh; touch .ssh/config system.conf; mount -n --bind system.conf /etc/ssh/ssh_config"#;
    Project::with_lab_and_mounts(count, "", mounts)
}

/// Restarts the sshd of `node` with more settings.
fn configure_sshd(project: &Project, node: &str, settings: &str) {
    let restart = format!(
        "printf '{settings}\\n' >>/run/lab/sshd_config
         listener() {{ grep -la '^sshd.*[[]listener' /proc/[0-9]*/cmdline 2>/dev/null | cut -d / -f 3; }}
         old=$(listener); kill $old
         until new=$(listener) && [ -n \"$new\" ] && [ \"$new\" != $old ]; do sleep 0.1; done"
    );
    project.on(node, &restart);
}

fn make_key(project: &Project, file: &str, options: &[&str]) {
    Ran::of(project.command("ssh-keygen").args(["-q", "-N", "", "-f", file]).args(options)).exits(0);
}

/// An SSH agent at `agent` in the project's folder.
struct Agent(std::process::Child);

impl Agent {
    fn holding(project: &Project, keys: &[&str]) -> Self {
        let socket = project.path("agent");
        let agent = project.command("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::null()).spawn();
        let agent = Self(agent.unwrap());
        eventually("the agent", || UnixStream::connect(&socket).is_ok());
        Ran::of(project.command("ssh-add").args(keys).env("SSH_AUTH_SOCK", &socket)).exits(0);
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Makes a key in the project's folder that n1 accepts.
fn authorize(project: &Project, file: &str, options: &[&str]) {
    make_key(project, file, options);
    project.on("n1", &format!("echo '{}' >>/run/lab/key.pub", project.read(&format!("{file}.pub")).trim()));
}

/// `chaos doctor` on one host, with only the project's `~/.ssh` to go by.
fn doctor(project: &Project, host: &str) -> std::process::Command {
    project.write("tests.yaml", format!("nodes: {{ssh: [{host}]}}\ndb: etcd\ntests: [{{workload: set}}]"));
    let mut command = project.command(CHAOS);
    command.args(["doctor", "tests.yaml"]).env_remove("CHAOS_SSH_CONFIG");
    command
}

fn with_key(key: &str) -> String {
    format!("{{host: {N1}, user: {}, key: '{key}', sudo: false}}", user())
}

#[test]
fn every_kind_of_key_logs_in() {
    let project = nodes(1);
    let kinds: [&[&str]; 4] =
        [&["-t", "ed25519"], &["-t", "ecdsa"], &["-t", "rsa"], &["-t", "rsa", "-m", "PEM"]];
    for (number, options) in kinds.iter().enumerate() {
        let file = format!("my key {number}");
        authorize(&project, &file, options);
        Ran::of(&mut doctor(&project, &with_key(&file))).exits(0);
    }
}

#[test]
fn the_agent_signs_for_a_key_with_a_passphrase() {
    let project = nodes(1);
    authorize(&project, "key", &["-t", "rsa"]);
    let _agent = Agent::holding(&project, &["key"]);
    Ran::of(project.command("ssh-keygen").args(["-p", "-N", "open sesame", "-f", "key"])).exits(0);

    Ran::of(doctor(&project, &with_key("key")).env("SSH_AUTH_SOCK", project.path("agent"))).exits(0);
    Ran::of(&mut doctor(&project, &with_key("key"))).exits(1).says("has a passphrase; use ssh-add");
}

#[test]
fn of_an_agents_many_keys_a_public_file_picks_one() {
    let project = nodes(1);
    let keys = ["a", "b", "c", "d", "e", "f", "g", "key"];
    keys[..7].iter().for_each(|file| make_key(&project, file, ED25519));
    authorize(&project, "key", ED25519);
    let _agent = Agent::holding(&project, &keys);
    std::fs::remove_file(project.path("key")).unwrap();
    let log_in = |settings: &str| {
        project.write(".ssh/config", format!("User {}\nIdentityAgent $VAULT\n{settings}", user()));
        Ran::of(doctor(&project, &format!("{{host: {N1}, sudo: false}}")).env("VAULT", project.path("agent")))
    };
    log_in("").exits(1).says("MaxAuthTries");
    log_in("IdentityFile ~/key.pub\nIdentitiesOnly yes").exits(0);
    log_in("IdentityFile ~/key").exits(0);
}

/// Of `n1` and `n2`, and any other node by its address, with the lab's own keys.
fn lab_hosts() -> String {
    format!(
        "Host n1\n HostName {N1}\nHost n2\n HostName 10.77.0.12
Match all\n User {}\n IdentityFile /run/lock/key\n HostKeyAlias lab\n UserKnownHostsFile /run/lock/known_hosts\n",
        user()
    )
}

#[test]
fn jumps_and_proxies_are_taken_as_ssh_takes_them() {
    let project = nodes(3);
    project
        .on("n1", "iptables -A INPUT ! -s 10.77.0.12 ! -i lo -p tcp --syn -j REJECT --reject-with tcp-reset");
    project.on("n2", "iptables -A INPUT -s 10.77.0.1 -p tcp --syn -j REJECT --reject-with tcp-reset");
    let log_in = |settings: &str| {
        project.write(".ssh/config", format!("Host n1\n{settings}\n{}", lab_hosts()));
        Ran::of(&mut doctor(&project, "{host: n1, sudo: false}"))
    };
    log_in("").exits(1).says("cannot connect");
    log_in("ProxyJump 10.77.0.13:22,n2").exits(0).says(&format!("{}@{N1}:22", user()));
    log_in("ProxyJump n2\nHost n2\nProxyJump 10.77.0.13").exits(0);
    log_in("ProxyCommand ssh -J 10.77.0.13 -W $(printf %%s %h):%p n2").exits(0);
    log_in("ProxyJump n2").exits(1).says("its proxy ended");
}

#[test]
fn many_nodes_get_through_one_jump_host() {
    let project = nodes(2);
    // The default, but for turning away all past ten, not only some.
    configure_sshd(&project, "n2", "MaxStartups 10");
    project.write(".ssh/config", format!("Host n1\nProxyJump n2\n{}", lab_hosts()));
    let host = |number| format!("{{host: n1, name: m{number}, address: {N1}, sudo: false}}");
    let hosts: Vec<String> = (0..16).map(host).collect();
    Ran::of(&mut doctor(&project, &hosts.join(", "))).says("ok   m15 at");
}

#[test]
fn the_systems_settings_count_beside_the_users_and_tokens_are_filled_in() {
    let project = nodes(1);
    authorize(&project, "me 100% db", ED25519);
    project.write("system.conf", format!("Host db\n HostName {N1}\n UserKnownHostsFile none"));
    project.write(".ssh/config", format!("User {}\nIdentityFile \"${{HOME}}/%u 100%% %n\"", user()));
    Ran::of(&mut doctor(&project, "{host: db, sudo: false}")).exits(0);
    assert!(!project.path("none").exists() && !project.path(".ssh/known_hosts").exists());
}

#[test]
fn a_failed_login_says_who_and_what_was_tried() {
    let project = nodes(1);
    make_key(&project, "stranger", ED25519);
    let refused = Ran::of(&mut doctor(&project, &with_key("stranger"))).exits(1);
    refused.says(&format!("{}@{N1}:22", user())).says("stranger (refused)");
    project.chaos(&["run", "tests.yaml"]).exits(255).says("stranger (refused)");
    Ran::of(&mut doctor(&project, &with_key("absent"))).exits(1).says("absent (no such file)");
    project.on("n1", "rm -f /run/lab/bin/sudo");
    let host = format!("{{host: {N1}, user: chaos, key: /run/lock/key}}");
    Ran::of(&mut doctor(&project, &host)).exits(1).says("chaos ALL=(ALL) NOPASSWD");
}

#[test]
fn a_new_host_key_is_recorded_and_a_changed_one_refused() {
    let project = nodes(1);
    let log_in = || Ran::of(&mut doctor(&project, &with_key("/run/lock/key")));
    log_in().exits(0);
    assert!(project.read(".ssh/known_hosts").contains(&format!("{N1} ssh-ed25519 ")));
    project.write(".ssh/known_hosts", "");
    project.write(".ssh/config", "HashKnownHosts yes");
    log_in().exits(0);
    let hashed = project.read(".ssh/known_hosts");
    assert!(!hashed.contains(N1), "{hashed}");
    Ran::of(project.command("ssh-keygen").args(["-F", N1, "-f", ".ssh/known_hosts"])).exits(0);
    log_in().exits(0);
    assert_eq!(project.read(".ssh/known_hosts"), hashed);

    // A key of another kind on record is a change too.
    for kind in ["ed25519", "ecdsa"] {
        make_key(&project, kind, &["-t", kind]);
        project.write(".ssh/known_hosts", format!("{N1} {}", project.read(&format!("{kind}.pub"))));
        log_in().exits(1).says("host key has changed").says(&format!("ssh-keygen -R {N1}"));
    }
}

#[test]
fn known_hosts_is_read_as_ssh_reads_it() {
    let project = nodes(1);
    configure_sshd(&project, "n1", "Port 22\\nPort 2222");
    make_key(&project, "other", ED25519);
    let (right, wrong) = (project.on("n1", "ssh-keygen -yf /run/lab/host_key"), project.read("other.pub"));
    let log_in = |port: u16, settings: &str, file: &str, lines: String| {
        project.write(".ssh/config", format!("Port {port}\nStrictHostKeyChecking yes\n{settings}"));
        project.write(file, lines);
        let ran = Ran::of(&mut doctor(&project, &with_key("/run/lock/key")));
        std::fs::remove_file(project.path(file)).unwrap();
        ran
    };
    let with = |port, lines| log_in(port, "", ".ssh/known_hosts", lines);
    with(22, format!("10.77.*\t{right}")).exits(0);
    with(22, format!("10.77.* {wrong}")).exits(1).says("has changed");
    with(22, format!("10.77.*,!{N1} {right}")).exits(1).says("is new");
    with(22, format!("{N1} {right}@revoked * {right}")).exits(1).says("revoked");
    with(22, format!("@cert-authority * {wrong}{N1} ssh-future AAAA\n{N1} {right}")).exits(0);
    with(2222, format!("{N1} {wrong}[{N1}]:2222 {right}")).exits(0);
    with(2222, format!("[{N1}]:2222 {wrong}")).exits(1).says(&format!("-R '[{N1}]:2222'"));
    log_in(22, "", ".ssh/known_hosts2", format!("{N1} {right}")).exits(0);
    log_in(22, "GlobalKnownHostsFile ~/a \"~/our hosts\"", "our hosts", format!("{N1} {right}")).exits(0);
}

#[test]
fn a_run_works_within_the_limits_of_a_strict_sshd() {
    let tests = "nodes: {ssh: [n1]}\ndb: {etcd: {from: bin}}\nrate: 50\ntime: 3s
tests: [{workload: set, script: [{at: 1s, for: 100ms, nemesis: kill}]}]";
    let project = Project::with_lab(1, tests);
    let padding = "# so that the upload takes many keys\n".repeat(100_000);
    project.write("bin/etcd", format!("#!/bin/sh\nexec /usr/bin/etcd \"$@\"\n{padding}"));
    let limits =
        r"MaxSessions 1\nMaxAuthTries 1\nRekeyLimit 256K 1\nClientAliveInterval 1\nBanner /etc/passwd";
    configure_sshd(&project, "n1", limits);
    project.chaos(&["run", "tests.yaml"]).exits(0);
}

#[test]
fn a_login_that_prints_something_is_refused() {
    let project = nodes(1);
    project.on("n1", "mkdir /run/home/.ssh; echo 'echo Welcome' >/run/home/.ssh/rc");
    Ran::of(&mut doctor(&project, &with_key("/run/lock/key"))).exits(1).says("print nothing").says("Welcome");
}

#[test]
fn a_run_survives_the_loss_of_its_connection() {
    let project =
        Project::with_lab(1, "nodes: {ssh: [n1]}\ndb: etcd\nrate: 50\ntime: 5s\ntests: [{workload: set}]");
    let mut run = project.spawn(&["run", "tests.yaml"]);
    run.wait_until_it_says("running");
    let other_sessions =
        "grep -la '^sshd[a-z-]*: [a-z]*@notty' /proc/[0-9]*/cmdline | cut -d / -f 3 | grep -vx $PPID";
    project.on("n1", &format!("kill -9 $({other_sessions})"));
    run.wait().exits(0);
}
