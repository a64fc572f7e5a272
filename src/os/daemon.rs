//! The one supervisor of every database's servers.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;

use super::node::DEADLINE;
use super::standing_shell::StandingShell;
use super::{Node, sh};

/// How long a server has to stop by itself before it is killed.
const STOP_SECONDS: u64 = 25;

/// A server process. Its output goes to `<name>.log`, which is collected after the test.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Daemon {
    /// What faults call it, such as `tikv`.
    pub name: String,
    /// A shell command that stays in the foreground.
    pub command: String,
    /// Once it listens here it counts as started. Until then it may exit in good order, as for lack of peers.
    pub port: Option<u16>,
    /// The signal that asks it to stop, as `kill -s` names it.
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
    life: Life,
    /// Whether a fault has taken it down, and it has not been up since.
    is_recovering: bool,
    /// How it had ended by itself when a fault came to take it down, until that is reported.
    found_dead: Option<Death>,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    /// It is known not to run, so that finding it gone is no news.
    Down,
    Starting,
    Up,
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

    /// Its death, if `poll_daemon` has told of one. `life` is how it was last seen.
    fn death_in(&self, report: &str, life: Life) -> Option<Death> {
        let (status, log_size) = self.state_in(report)?.strip_prefix("exited:")?.split_once(':')?;
        Some(Death {
            process: self.daemon.name.clone(),
            exit: ServerExit(status.parse().ok()),
            while_starting: life == Life::Starting,
            log_size: log_size.parse().ok(),
        })
    }
}

/// A server that ended when nothing told it to. It has been started again.
#[derive(Clone, Debug)]
pub(crate) struct Death {
    pub process: String,
    pub exit: ServerExit,
    /// Whether it had not been seen to listen.
    pub while_starting: bool,
    /// Where its log ended then.
    pub log_size: Option<u64>,
}

/// A server's status as a shell has it. There is none if that shell was killed along with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerExit(Option<u8>);

impl ServerExit {
    /// The signal that ended it.
    pub fn signal(self) -> Option<u8> {
        const KILL: u8 = 9;
        self.0.map_or(Some(KILL), |status| status.checked_sub(128).filter(|signal| (1..32).contains(signal)))
    }
}

impl fmt::Display for ServerExit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(status) = self.0 else { return f.write_str("was killed") };
        write!(f, "exited with status {status}")?;
        match self.signal() {
            None => Ok(()),
            Some(4) => f.write_str(" (SIGILL)"),
            Some(6) => f.write_str(" (SIGABRT)"),
            Some(7) => f.write_str(" (SIGBUS)"),
            Some(9) => f.write_str(" (SIGKILL)"),
            Some(11) => f.write_str(" (SIGSEGV)"),
            Some(signal) => write!(f, " (signal {signal})"),
        }
    }
}

/// What the supervisor knows of a server, without asking its node.
#[derive(Clone, Debug)]
pub(crate) struct ServerState {
    pub name: String,
    /// Whether it has been seen to listen since it was last started.
    pub is_up: bool,
    /// Whether a fault has taken it down, and it has not been up since.
    pub is_recovering: bool,
}

/// Where these take a `process`, `None` means all of them.
impl Node {
    /// Starts a server and keeps it running. It replaces an earlier description of the same name.
    pub async fn start(&self, daemon: Daemon) -> Result<()> {
        let mut daemons = self.0.daemons.lock().await;
        self.launch(&daemon).await?;
        let earlier = daemons.extract_if(.., |known| known.daemon.name == daemon.name).next();
        let (is_recovering, found_dead) =
            earlier.map(|earlier| (earlier.is_recovering, earlier.found_dead)).unwrap_or_default();
        daemons.push(Supervised { daemon, holds: 0, life: Life::Starting, is_recovering, found_dead });
        Ok(())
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
        let (mut held, mut lives, mut polls) = (Vec::new(), HashMap::new(), String::new());
        for known in self.0.daemons.lock().await.iter_mut().filter(|known| known.is(process)) {
            known.holds += 1;
            known.is_recovering = true;
            held.push(known.daemon.clone());
            // A crash since the last look must not pass for the fault's work.
            let life = std::mem::replace(&mut known.life, Life::Down);
            if life != Life::Down {
                lives.insert(known.daemon.name.clone(), life);
                polls += &(sh!("poll_daemon", known.daemon.name) + "\n");
            }
        }
        let deadline = Duration::from_secs(STOP_SECONDS + 60);
        let report = self.run_with(&(polls + &command(&held)), Vec::new(), deadline).await?;
        for known in self.0.daemons.lock().await.iter_mut() {
            let death = lives.get(&known.daemon.name).and_then(|life| known.death_in(&report, *life));
            known.found_dead = known.found_dead.take().or(death);
        }
        Ok(())
    }

    /// Freezes servers until fault number `fault` is undone.
    pub(crate) async fn pause(&self, process: Option<&str>, fault: u32) -> Result<()> {
        let daemons = self.0.daemons.lock().await;
        let names = daemons.iter().filter(|known| known.is(process)).map(|known| &known.daemon.name);
        self.run(&sh!("pause_daemons", fault; names)).await.map(drop)
    }

    /// Fails if one of the servers runs, though a fault has frozen it.
    pub(crate) async fn check_frozen(&self, process: Option<&str>) -> Result<()> {
        // The lock keeps the supervisor from starting one, which runs for a moment before it is frozen.
        let daemons = self.0.daemons.lock().await;
        let names = daemons.iter().filter(|known| known.is(process)).map(|known| &known.daemon.name);
        self.run(&sh!("check_frozen"; names)).await.map(drop)
    }

    /// Undoes one `kill` or `stop`. A server starts when nothing else keeps it down.
    pub async fn restart(&self, process: Option<&str>) -> Result<()> {
        let mut daemons = self.0.daemons.lock().await;
        for known in daemons.iter_mut().filter(|known| known.is(process)) {
            known.holds = known.holds.saturating_sub(1);
            if known.holds == 0 && known.life == Life::Down {
                self.launch(&known.daemon).await?;
                known.life = Life::Starting;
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
        self.servers().await.into_iter().filter(|server| !server.is_up).map(|server| server.name).collect()
    }

    /// Every server that was started here.
    pub(crate) async fn servers(&self) -> Vec<ServerState> {
        let state = |known: &Supervised| ServerState {
            name: known.daemon.name.clone(),
            is_up: known.life == Life::Up,
            is_recovering: known.is_recovering,
        };
        self.0.daemons.lock().await.iter().map(state).collect()
    }

    /// Looks at every server that should run, and starts again those that have ended.
    pub(crate) async fn supervise(&self, shell: &mut StandingShell) -> Result<Vec<Death>> {
        let mut daemons = self.0.daemons.lock().await;
        let mut report = String::new();
        for known in daemons.iter().filter(|known| known.life != Life::Down) {
            let port = known.daemon.port.filter(|_| known.life == Life::Starting);
            let poll = sh!("poll_daemon", known.daemon.name; port);
            report += &(shell.ask(&poll, Duration::from_secs(60)).await? + "\n");
        }

        let mut deaths = Vec::new();
        for known in daemons.iter_mut() {
            deaths.extend(known.found_dead.take());
            if known.state_in(&report) == Some("up") {
                (known.life, known.is_recovering) = (Life::Up, false);
            }
            if let Some(death) = known.death_in(&report, known.life) {
                deaths.push(death);
                known.life = Life::Down;
            }
            // If this fails, the next look tries again.
            if known.life == Life::Down && known.holds == 0 && self.launch(&known.daemon).await.is_ok() {
                known.life = Life::Starting;
            }
        }
        Ok(deaths)
    }

    /// Stops supervising, and leaves the servers as they are.
    pub(crate) async fn forget_daemons(&self) {
        self.0.daemons.lock().await.clear();
    }
}
