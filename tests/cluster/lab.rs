//! The lab leaves the machine as it found it.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::{CHAOS, Project, Ran, eventually, is_root};

const CUT: &str = "db: etcd
timeout: 1s
rate: 100
tests: [{name: cut, workload: register, nemesis: {partition: {targets: one}}}]";

fn descendants(pid: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    children
        .split_whitespace()
        .flat_map(|child| descendants(child).into_iter().chain([child.to_owned()]))
        .collect()
}

#[test]
fn nothing_outlives_a_sigkill_and_the_history_can_be_checked() {
    // A process that waits for a frozen disk outlives SIGKILL.
    let stall =
        "script: [{at: 0s, for: 20s, nemesis: {slow-disk: {targets: all, delay: 1h}}}]\ndisk-size: 400MiB";
    let project = Project::new(&format!("{CUT}\n{}", if is_root() { stall } else { "" }));
    let links = || fs::read_to_string("/proc/net/dev").unwrap().lines().count();
    let links_before = links();
    let mut run = project.spawn(&["run", "tests.yaml", "--lab", "--time", "20s"]);
    run.wait_until_it_says("partition:");
    assert_eq!(links(), links_before);
    let processes = descendants(&run.id().to_string());
    assert!(processes.len() > 15, "{processes:?}");

    run.signal(Signal::KILL);
    run.wait();
    let is_gone = |pid: &String| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
    eventually("the lab's processes to end", || processes.iter().all(is_gone));
    project.chaos(&["check", "store/latest"]).exits(2).says("final read");
}

#[test]
fn a_user_without_root_can_run_one() {
    let project = Project::new(CUT);
    project.open_to_all();
    let as_user = |program: &str| {
        let mut command = project.command(if is_root() { "unshare" } else { "setpriv" });
        // As on a new machine, nobody has the number that the lab gives its user.
        let no_such_user =
            r#"grep -v ':1000:' /etc/passwd >passwd; mount -n --bind passwd /etc/passwd; exec setpriv "$@""#;
        command.args(is_root().then_some(["--mount", "sh", "-ec", no_such_user, "sh"]).iter().flatten());
        command
            .args(is_root().then_some(["--reuid=65534", "--regid=65534", "--clear-groups"]).iter().flatten());
        command.arg(program);
        command
    };
    let may = |command: &mut Command| command.output().unwrap().status.success();
    let is_allowed =
        may(as_user("unshare").args(["-Urnm", "mount", "-n", "-t", "tmpfs", "tmpfs", "/run/lock"]));
    let ran = Ran::of(as_user("./chaos").args(["run", "tests.yaml", "--lab", "--time", "4s"]));
    if is_allowed {
        ran.exits(0).says("healed")
    } else {
        ran.exits(255).says("Run it with sudo")
    };
}

#[test]
fn a_node_can_change_neither_the_files_nor_the_clock_of_this_machine() {
    let project = Project::with_lab(2, "");
    project.on("n1", "touch /opt/mine; for folder in /etc /usr /var/lib /proc/sys/vm/swappiness; do test ! -w $folder; done");
    project.on("n2", "test ! -e /opt/mine");
    let capabilities = project.on("n1", "sed -n 's/^CapBnd:\\s*//p' /proc/self/status");
    const CAP_SYS_TIME: u64 = 1 << 25;
    assert_eq!(u64::from_str_radix(capabilities.trim(), 16).unwrap() & CAP_SYS_TIME, 0);
}

#[test]
fn a_node_sees_the_controllers_programs_and_folder() {
    let (project, installation) = (Project::new(""), Project::new(""));
    project.write("input", "of the tests\n");
    installation.write("share/version", "12\n");
    installation.write("my bin/postgres", "#!/bin/sh\ncat \"${0%/*}/../share/version\"\n");
    Ran::of(installation.command("sh").args(["-ec", "chmod 755 */postgres; chmod 700 ."])).exits(0);
    let look = format!(
        "{}
         cat {}; ! touch {1} 2>/dev/null || echo written
         as_nobody \"$(find_program postgres '/usr/lib/postgresql/*/bin')\"
         find_program pg_basebackup '/usr/lib/postgresql/*/bin' | cut -d / -f 1-4",
        include_str!("../../src/os/shell/base.sh"),
        project.path("input").display()
    );
    let path = format!("/usr/bin:{}:/bin", installation.path("my bin").display());
    let login = ["lab", "--nodes", "1", "ssh", "-F", "/run/lock/ssh_config", "n1", &look];
    let ran = Ran::of(project.command(CHAOS).args(login).env("PATH", path)).exits(0);
    assert_eq!(ran.output, "of the tests\n12\n/usr/lib/postgresql\n");
}

#[test]
fn nodes_take_no_room_in_the_machines_arp_table() {
    let project = Project::with_lab(2, "");
    let learned = project.on("n1", "bash -c ': </dev/tcp/n2/22'; ip -4 neighbour | grep -v PERMANENT || :");
    assert_eq!(learned, "");
}
