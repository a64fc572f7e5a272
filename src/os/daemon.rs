//! The one supervisor of every database's servers.

use std::time::Duration;

use anyhow::Result;

use super::node::DEADLINE;
use super::standing_shell::StandingShell;
use super::{LOG, Node, sh};

/// How long a server has to stop by itself before it is killed.
const STOP_SECONDS: u64 = 25;

/// A server process. Its output goes to `<name>.log`, which is collected after the test.
#[derive(Clone, Debug)]
pub struct Daemon {
    /// What faults call it, such as `tikv`.
    pub name: String,
    /// A shell command that stays in the foreground.
    pub command: String,
    /// Once it listens here it counts as started, and an exit is a crash.
    pub port: Option<u16>,
    /// The signal that asks it to stop.
    pub stop_signal: String,
}

impl Daemon {
    /// One that stops on SIGTERM.
    pub fn new(name: &str, command: impl Into<String>, port: Option<u16>) -> Self {
        Self { name: name.to_owned(), command: command.into(), port, stop_signal: "TERM".to_owned() }
    }
}

pub(super) struct Supervised {
    daemon: Daemon,
    /// How many faults keep it down.
    holds: u32,
    has_started: bool,
    /// How it had crashed when a fault came to take it down, until that is reported.
    found_dead: Option<String>,
}

impl Supervised {
    fn is(&self, process: Option<&str>) -> bool {
        process.is_none_or(|name| name == self.daemon.name)
    }

    /// What `poll_daemon` has said of it, if it was asked.
    fn state_in<'a>(&self, report: &'a str) -> Option<&'a str> {
        let state = |line: &'a str| line.split_once(' ').filter(|(_, name)| *name == self.daemon.name);
        report.lines().find_map(state).map(|(state, _)| state)
    }
}

/// How a server has ended, if `state` says that it has.
fn ending(state: &str) -> Option<String> {
    Some(match state.strip_prefix("exited:")? {
        "" => "was killed".to_owned(),
        status => format!("exited with status {status}"),
    })
}

/// A server that ended when nothing told it to. It has been started again.
#[derive(Clone, Debug)]
pub struct Death {
    pub node: String,
    pub process: String,
    /// Many servers exit when they start without their peers, which is no crash.
    pub while_starting: bool,
    /// Its status and the end of its log.
    pub detail: String,
}

/// Where these take a `process`, `None` means all of them.
impl Node {
    /// Starts a server and keeps it running. It replaces an earlier description of the same name.
    pub async fn start(&self, daemon: Daemon) -> Result<()> {
        let mut daemons = self.0.daemons.lock().await;
        self.launch(&daemon).await?;
        daemons.retain(|known| known.daemon.name != daemon.name);
        daemons.push(Supervised { daemon, holds: 0, has_started: false, found_dead: None });
        Ok(())
    }

    /// Changes how a server is started from now on, and starts nothing. One that faults keep down stays down.
    #[allow(dead_code)]
    pub(crate) async fn redefine(&self, daemon: Daemon) {
        let mut daemons = self.0.daemons.lock().await;
        if let Some(known) = daemons.iter_mut().find(|known| known.daemon.name == daemon.name) {
            known.daemon = daemon;
        }
    }

    /// Its command may hold secrets, and so is not shown.
    async fn launch(&self, Daemon { name, command, .. }: &Daemon) -> Result<()> {
        self.run_as(&format!("start {name}"), &sh!("start_daemon", name, command), DEADLINE).await.map(drop)
    }

    /// Kills servers, and keeps them down until [`restart`](Self::restart).
    pub async fn kill(&self, process: Option<&str>) -> Result<()> {
        self.take_down(process, |daemons| sh!("kill_daemons"; daemons.iter().map(|daemon| &daemon.name)))
            .await
    }

    /// Like [`kill`](Self::kill), but asks first, and waits up to 25 seconds.
    pub async fn stop(&self, process: Option<&str>) -> Result<()> {
        let stop =
            |daemon: &Daemon| sh!("stop_daemon", daemon.name, daemon.stop_signal, STOP_SECONDS) + " &\n";
        self.take_down(process, |daemons| daemons.iter().map(stop).collect::<String>() + "wait").await
    }

    async fn take_down(&self, process: Option<&str>, command: impl Fn(&[Daemon]) -> String) -> Result<()> {
        let (mut held, mut polls) = (Vec::new(), String::new());
        for known in self.0.daemons.lock().await.iter_mut().filter(|known| known.is(process)) {
            known.holds += 1;
            held.push(known.daemon.clone());
            // A crash since the last look must not pass for the fault's work.
            if std::mem::take(&mut known.has_started) {
                polls += &(sh!("poll_daemon", known.daemon.name) + "\n");
            }
        }
        let deadline = Duration::from_secs(STOP_SECONDS + 60);
        let report = self.run_with(&(polls + &command(&held)), Vec::new(), deadline).await?;
        for known in self.0.daemons.lock().await.iter_mut() {
            known.found_dead = known.found_dead.take().or(known.state_in(&report).and_then(ending));
        }
        Ok(())
    }

    /// Freezes servers until fault number `fault` is undone.
    pub(crate) async fn pause(&self, process: Option<&str>, fault: u32) -> Result<()> {
        let daemons = self.0.daemons.lock().await;
        let names = daemons.iter().filter(|known| known.is(process)).map(|known| &known.daemon.name);
        self.run(&sh!("pause_daemons", fault; names)).await.map(drop)
    }

    /// Undoes one `kill` or `stop`. A server starts when nothing else keeps it down.
    pub async fn restart(&self, process: Option<&str>) -> Result<()> {
        let mut daemons = self.0.daemons.lock().await;
        for known in daemons.iter_mut().filter(|known| known.is(process)) {
            known.holds = known.holds.saturating_sub(1);
            if known.holds == 0 {
                self.launch(&known.daemon).await?;
            }
        }
        Ok(())
    }

    /// Whether such a server was started here.
    pub(crate) async fn has_server(&self, process: Option<&str>) -> bool {
        self.0.daemons.lock().await.iter().any(|known| known.is(process))
    }

    /// Each server's name, what the shell function `condition` says of it, and how many faults keep it down.
    pub(crate) async fn conditions(&self, process: Option<&str>) -> Result<Vec<(String, String, u32)>> {
        let daemons = self.0.daemons.lock().await;
        let asked = || daemons.iter().filter(|known| known.is(process));
        let ask = |known: &Supervised| sh!("condition", known.daemon.name; known.daemon.port) + "\n";
        let report = self.run(&asked().map(ask).collect::<String>()).await?;
        let lines = asked().zip(report.lines());
        Ok(lines.map(|(known, line)| (known.daemon.name.clone(), line.to_owned(), known.holds)).collect())
    }

    /// The servers that have not been seen to listen since they were last started.
    pub(crate) async fn still_starting(&self) -> Vec<String> {
        let daemons = self.0.daemons.lock().await;
        daemons.iter().filter(|known| !known.has_started).map(|known| known.daemon.name.clone()).collect()
    }

    /// The last lines that a server wrote.
    async fn log_tail(&self, process: &str) -> Result<String> {
        self.run(&(sh!("tail", "-n", 5, format!("{LOG}/{process}.log")) + " | cut -c 1-300")).await
    }

    /// Looks at every server that should run, and starts again those that have ended.
    pub(crate) async fn supervise(&self, shell: &mut StandingShell) -> Result<Vec<Death>> {
        let mut daemons = self.0.daemons.lock().await;
        let mut report = String::new();
        for known in daemons.iter().filter(|known| known.holds == 0) {
            let port = known.daemon.port.filter(|_| !known.has_started);
            let poll = sh!("poll_daemon", known.daemon.name; port);
            report += &(shell.ask(&poll, Duration::from_secs(60)).await? + "\n");
        }

        let mut deaths = Vec::new();
        for known in daemons.iter_mut() {
            if let Some(ending) = known.found_dead.take() {
                deaths.push(self.death(&known.daemon, &ending, false).await);
            }
            let state = known.state_in(&report);
            known.has_started |= state == Some("up");
            if let Some(ending) = state.and_then(ending) {
                let while_starting = !std::mem::take(&mut known.has_started);
                deaths.push(self.death(&known.daemon, &ending, while_starting).await);
                // If this fails, the next look finds it dead again.
                self.launch(&known.daemon).await.ok();
            }
        }
        Ok(deaths)
    }

    async fn death(&self, daemon: &Daemon, ending: &str, while_starting: bool) -> Death {
        let log = self.log_tail(&daemon.name).await.unwrap_or_else(|error| format!("({error:#})"));
        let detail = format!("{ending}. Its log ends:\n{log}");
        Death { node: self.name().to_owned(), process: daemon.name.clone(), while_starting, detail }
    }

    /// Stops supervising, and leaves the servers as they are.
    pub(crate) async fn forget_daemons(&self) {
        self.0.daemons.lock().await.clear();
    }
}
