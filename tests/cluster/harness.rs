//! A user's folder to run chaos in, and a lab that outlives a run.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const CHAOS: &str = env!("CARGO_BIN_EXE_chaos");

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Says what this machine keeps a test from covering. The runner would hide `eprintln!` on a pass.
pub fn warn(text: &str) {
    std::io::stderr().write_all(format!("warning: {text}\n").as_bytes()).unwrap();
}

/// A temporary folder with a `tests.yaml`, which is also its user's home.
pub struct Project {
    folder: TempDir,
    lab: Option<Child>,
}

impl Project {
    pub fn new(tests: &str) -> Self {
        let project = Self { folder: TempDir::new().unwrap(), lab: None };
        project.write("tests.yaml", tests);
        project
    }

    /// Every command runs inside one `chaos lab`, where `nodes: {ssh: [n1, ...]}` are these nodes.
    pub fn with_lab(nodes: usize, tests: &str) -> Self {
        Self::with_lab_and_mounts(nodes, tests, ":")
    }

    /// The script `mounts` runs once the nodes are up. Only commands in the lab see what it mounts.
    pub fn with_lab_and_mounts(nodes: usize, tests: &str, mounts: &str) -> Self {
        let mut project = Self::new(tests);
        let mut lab = project.command(CHAOS);
        lab.args(["lab", "--nodes", &nodes.to_string(), "sh", "-ec", &format!("{mounts}; echo ready; cat")]);
        let mut lab = lab.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(lab.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        project.lab = Some(lab);
        assert_eq!(line, "ready\n", "the lab did not start");
        project
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        let bytes = fs::read(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Lets any user write here, and run `./chaos`.
    pub fn open_to_all(&self) {
        // Not `fs::copy`: another test's child could inherit the open file, and then nobody may run it.
        Ran::of(self.command("sh").args(["-ec", "cp \"$0\" chaos; chmod 777 . chaos", CHAOS])).exits(0);
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = match &self.lab {
            None => Command::new(program),
            Some(lab) => {
                let mut enter = Command::new("nsenter");
                enter.args(["--net", "--mount", "--target", &lab.id().to_string()]);
                enter.args((!is_root()).then_some(["--user", "--preserve-credentials"]).iter().flatten());
                enter.args(["env", "-C"]).arg(self.folder.path()).arg(program);
                enter.env("CHAOS_SSH_CONFIG", "/run/lock/ssh_config");
                enter
            }
        };
        command.current_dir(self.folder.path()).env("HOME", self.folder.path()).stdin(Stdio::null());
        for name in
            ["XDG_CACHE_HOME", "SSH_AUTH_SOCK", "CLICOLOR_FORCE", "http_proxy", "HTTP_PROXY", "ALL_PROXY"]
        {
            command.env_remove(name);
        }
        command
    }

    /// Runs chaos to its end.
    pub fn chaos(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(CHAOS).args(arguments))
    }

    /// Starts chaos in a process group of its own, as a shell would.
    pub fn spawn(&self, arguments: &[&str]) -> Running {
        let log = tempfile::NamedTempFile::new().unwrap();
        let append = || fs::File::options().append(true).open(log.path()).unwrap();
        let child =
            self.command(CHAOS).args(arguments).process_group(0).stdout(append()).stderr(append()).spawn();
        Running { child: child.unwrap(), log }
    }

    /// Runs a script on a node of the lab, and returns its output.
    pub fn on(&self, node: &str, script: &str) -> String {
        let script = format!("set -e; {script}");
        Ran::of(self.command("ssh").args(["-F", "/run/lock/ssh_config", node, &script])).exits(0).output
    }

    /// The rules and servers of chaos that are on a node of the lab.
    pub fn leftovers(&self, node: &str) -> Vec<String> {
        let all = self.on(
            node,
            "iptables -S; for file in /proc/[0-9]*/cmdline; do cat $file && echo; done 2>/dev/null || :",
        );
        all.lines()
            .filter(|line| line.contains("CHAOS") || line.contains("/opt/chaos"))
            .map(str::to_owned)
            .collect()
    }

    /// The `result.json` of a test of the latest run.
    pub fn result(&self, test: &str) -> Value {
        serde_json::from_str(&self.read(&format!("store/latest/{test}/result.json"))).unwrap()
    }

    /// The records of a test of the latest run.
    pub fn history(&self, test: &str) -> Vec<Value> {
        let text = self.read(&format!("store/latest/{test}/history.jsonl"));
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The values of its nemesis records with this `f`.
    pub fn notes(&self, test: &str, f: &str) -> Vec<Value> {
        let notes = self
            .history(test)
            .into_iter()
            .filter(|record| record["process"] == "nemesis" && record["f"] == f);
        notes.map(|record| record["value"].clone()).collect()
    }

    /// The names of its anomalies.
    pub fn anomalies(&self, test: &str) -> Vec<String> {
        let name = |anomaly: &Value| anomaly["name"].as_str().unwrap().to_owned();
        self.result(test)["anomalies"].as_array().unwrap().iter().map(name).collect()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if let Some(lab) = &mut self.lab {
            lab.wait().ok();
        }
    }
}

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    /// Standard output, and then standard error.
    pub output: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let ended = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
        Self { code: ended.status.code(), output }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.output);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.output.contains(text), "no {text:?} in:\n{}", self.output);
        self
    }
}

/// A chaos that still runs. It is killed if the test ends first.
pub struct Running {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_until_it_says(&mut self, text: &str) {
        eventually(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let has_said = self.output().contains(text);
            assert!(has_said || !has_ended, "it ended without saying {text:?}:\n{}", self.output());
            has_said
        });
    }

    /// To its whole process group, as a terminal does.
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process_group(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(mut self) -> Ran {
        Ran { code: self.child.wait().unwrap().code(), output: self.output() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Waits for `condition`, far longer than it should ever take.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
