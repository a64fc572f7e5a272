//! Nodes on this Linux machine, made of namespaces, each with a real OpenSSH server.
//!
//! The controller first moves into network and mount namespaces of its own, so the host's network
//! is never touched. All files are in memory, and each node ends when its pipe from the controller
//! closes, so nothing outlives even a SIGKILL.

mod shared;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::ssh::{Endpoint, Host};

/// The most nodes that a lab can have.
pub const MAX_NODES: usize = 200;
/// Holds the number of the process that has moved, which `exec` keeps and a child does not.
const ENTERED: &str = "CHAOS_LAB_CONTROLLER";
/// Covered by a private file system. Every Linux has this folder, and nobody keeps work in it.
const FOLDER: &str = "/run/lock";
/// Who a lab without root runs as. OpenSSH cannot run as a root that is not one.
const USER_ID: u32 = 1000;

/// Whether this process has moved into the lab's namespaces, with [`enter`].
pub fn is_entered() -> bool {
    std::env::var(ENTERED).is_ok_and(|pid| pid == std::process::id().to_string())
}

/// Says why this machine cannot have a lab.
pub fn probe() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the lab needs Linux; use Vagrant or SSH nodes on this machine");
    for (program, package) in [("sshd", "openssh-server"), ("ip", "iproute2"), ("unshare", "util-linux")] {
        let is_installed = std::env::split_paths(&search_path()).any(|folder| folder.join(program).exists());
        ensure!(is_installed, "the lab needs `{program}`; install {package}");
    }
    let trial = unshare().args(["mount", "-n", "-t", "tmpfs", "tmpfs", FOLDER]).output()?;
    ensure!(
        trial.status.success(),
        "the lab cannot make namespaces here ({}). Run it with sudo; in a container, make that privileged",
        String::from_utf8_lossy(&trial.stderr).trim()
    );
    Ok(())
}

/// Starts this program again, with the same arguments, in namespaces of its own and so with no
/// way to the outside. Returns only with an error.
pub fn enter() -> Result<std::convert::Infallible> {
    let mut again = unshare();
    again.arg("--").arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    Err(again.env(ENTERED, std::process::id().to_string()).exec()).context("cannot enter the lab")
}

fn unshare() -> std::process::Command {
    let mut command = std::process::Command::new("unshare");
    command.args(["--net", "--mount"]);
    if !rustix::process::geteuid().is_root() {
        command.args([
            format!("--map-user={USER_ID}"),
            format!("--map-group={USER_ID}"),
            "--keep-caps".into(),
        ]);
    }
    command
}

/// The nodes live as long as this does.
#[derive(Default)]
pub struct Lab {
    nodes: Vec<Child>,
}

impl Lab {
    /// The first `count` nodes, `n1` and so on. Those that are not up yet are started, and can read
    /// `folder` even if it is under `/tmp` or `/opt`.
    pub async fn endpoints(&mut self, count: usize, folder: &Path) -> Result<Vec<Endpoint>> {
        ensure!(is_entered(), "the lab has not been entered");
        if self.nodes.is_empty() {
            prepare().await.context("cannot prepare the lab")?;
        }
        // `absolute` refuses the empty path, which is the folder of a plain `tests.yaml`.
        let shared = shared::shared_entries(std::path::absolute(folder.join("."))?);
        let started = try_join_all((self.nodes.len()..count).map(|index| start_node(index, &shared)));
        let started = tokio::time::timeout(Duration::from_secs(120), started).await;
        self.nodes.extend(started.context("the lab's nodes did not start in two minutes")??);
        let host = |index| Host { sudo: Some(false), ..Host::new(&name(index)) };
        (0..count).map(|index| Endpoint::resolve(&host(index), Some(&ssh_config()))).collect()
    }
}

/// Lets `ssh -F` reach the nodes by name, from inside the lab.
pub fn ssh_config() -> PathBuf {
    Path::new(FOLDER).join("ssh_config")
}

/// The command that logs in to `node` from another terminal.
pub fn login_command(node: &str) -> String {
    let user = if rustix::process::geteuid().is_root() { "" } else { " --user --preserve-credentials" };
    let (pid, config) = (std::process::id(), ssh_config());
    format!("nsenter --target {pid}{user} --net --mount ssh -F {} {node}", config.display())
}

/// `n1` for index 0.
pub fn name(index: usize) -> String {
    format!("n{}", index + 1)
}

fn address(index: usize) -> String {
    format!("10.77.0.{}", index + 11)
}

/// Makes the bridge, the keys, and the files that every node gets.
async fn prepare() -> Result<()> {
    // A bridge without an address of its own takes that of a port, and changes it as they come.
    // OpenSSH will not start for a user with no name, and this machine may have none for `USER_ID`.
    run(&format!(
        "mount -n -t tmpfs -o mode=700 tmpfs {FOLDER}; cd {FOLDER}
         ip link set lo up
         ip link add br0 address 02:77:00:00:00:01 type bridge
         ip address add 10.77.0.1/24 dev br0
         ip link set br0 up
         if ! id -un 2>/dev/null; then
           {{ cat /etc/passwd; echo \"chaos:*:{USER_ID}:{USER_ID}::$HOME:/bin/sh\"; }} >own_passwd
           mount -n --bind own_passwd /etc/passwd
         fi
         for key in key host_key; do ssh-keygen -q -t ed25519 -N '' -C lab -f $key; done
         echo \"lab $(cat host_key.pub)\" >known_hosts"
    ))
    .await?;

    let is_root = rustix::process::geteuid().is_root();
    let user = if is_root { "root" } else { "chaos" };
    let (mut hosts, mut config) = ("127.0.0.1 localhost\n".to_owned(), String::new());
    for index in 0..MAX_NODES {
        writeln!(hosts, "{} {}", address(index), name(index))?;
        writeln!(config, "Host {}\n  HostName {}", name(index), address(index))?;
    }
    writeln!(config, "Host *\n  User {user}\n  IdentityFile {FOLDER}/key\n  IdentityAgent none")?;
    writeln!(config, "  HostKeyAlias lab\n  UserKnownHostsFile {FOLDER}/known_hosts")?;
    let accounts = [("root", 0), ("sshd", 100), ("chaos", USER_ID), ("nobody", 65534)];
    let passwd = accounts.map(|(name, id)| format!("{name}:*:{id}:{id}::/run/home:/bin/sh\n")).concat();
    let group = accounts.map(|(name, id)| format!("{name}:*:{id}:\n")).concat();
    let lookup = "passwd: files\ngroup: files\nhosts: files\nprotocols: files\nservices: files\n".to_owned();
    for (file, contents) in [
        ("hosts", hosts),
        ("ssh_config", config),
        ("passwd", passwd),
        ("group", group),
        ("nsswitch.conf", lookup),
        ("node.sh", include_str!("node.sh").to_owned()),
    ] {
        std::fs::write(Path::new(FOLDER).join(file), contents)?;
    }
    Ok(())
}

async fn start_node(index: usize, shared: &BTreeSet<PathBuf>) -> Result<Child> {
    // In its own process group, so that it is still there to be healed after Ctrl-C.
    let mut node = Command::new("unshare")
        .args(["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"])
        .args(["bash", &format!("{FOLDER}/node.sh"), &name(index), &address(index), FOLDER])
        .arg(shared::node_path())
        .args(shared)
        .env_clear()
        .env("PATH", search_path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pid = node.id().context("the node has no process")?;
    let (input, output) = node.stdin.as_mut().zip(node.stdout.as_mut()).context("the node has no pipes")?;
    if BufReader::new(output).read_line(&mut String::new()).await? > 0 {
        let link = format!("to-{}", name(index));
        run(&format!(
            "ip link add {link} type veth peer name eth0 netns {pid}; ip link set {link} master br0 up"
        ))
        .await?;
        input.write_all(b"\n").await?;
        while node.try_wait()?.is_none() {
            // Asking over the network too early would cost a second's wait for ARP.
            let sockets = std::fs::read_to_string(format!("/proc/{pid}/net/tcp")).unwrap_or_default();
            if sockets.contains(":0016 00000000:0000 0A") {
                return Ok(node);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    let complaint = node.wait_with_output().await?.stderr;
    bail!("lab node {} did not start: {}", name(index), String::from_utf8_lossy(&complaint).trim())
}

async fn run(script: &str) -> Result<()> {
    let output = Command::new("sh").args(["-ec", script]).env("PATH", search_path()).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

fn search_path() -> String {
    format!("/usr/sbin:/usr/bin:/sbin:/bin:{}", std::env::var("PATH").unwrap_or_default())
}
