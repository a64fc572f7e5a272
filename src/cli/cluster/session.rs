//! What every command that touches nodes needs: the lab entered, signals heard, progress shown.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::{Exit, complain};
use crate::config::{self, Overrides};
use crate::lab;
use crate::options::Span;
use crate::registry::Registry;
use crate::report::progress::{Progress, Style};
use crate::runner::{Event, Nodes, Runner, Test};

// Which tests a command is about.
#[derive(clap::Args)]
pub struct Selection {
    /// The tests file
    #[arg(default_value = "tests.yaml")]
    pub file: PathBuf,
    /// Use five nodes on this Linux machine, whatever the file says
    #[arg(long)]
    pub lab: bool,
    /// Only the test with this name, or all of the matrix with it; may be repeated
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    only: Vec<String>,
}

impl Selection {
    pub fn load(&self, time: Option<Span>, registry: &Registry) -> Result<Vec<Test>> {
        let mut tests = config::load(&self.file, Overrides { lab: self.lab, time }, registry)?;
        let is_called = |test: &Test, name: &String| test.name == *name || test.family == *name;
        for name in &self.only {
            let names = tests.iter().map(|test| test.name.as_str()).collect::<Vec<_>>().join(", ");
            ensure!(
                tests.iter().any(|test| is_called(test, name)),
                "there is no test `{name}`; choose from {names}"
            );
        }
        tests.retain(|test| self.only.is_empty() || self.only.iter().any(|name| is_called(test, name)));
        Ok(tests)
    }
}

pub fn is_in_lab(test: &Test) -> bool {
    matches!(test.settings.nodes, Some(Nodes::Lab(_)))
}

/// The user's end of a run. If nobody can read it any more, the run is stopped.
#[derive(Clone)]
pub struct Console {
    progress: Arc<Mutex<Progress>>,
    cancel: CancellationToken,
    is_closed: Arc<AtomicBool>,
    /// The run has its exit code, which a signal no longer changes.
    is_over: Arc<AtomicBool>,
}

impl Console {
    pub fn say(&self, text: &str) {
        self.stop_if_closed(self.progress.lock().unwrap().say(text));
    }

    pub fn show(&self, event: &Event) {
        self.stop_if_closed(self.progress.lock().unwrap().show(event));
    }

    pub async fn wait_for_ctrl_c(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.show(&Event::Notice {
            text: "The lab ends with this process: press Ctrl-C when you are done.".to_owned(),
        });
        self.cancel.cancelled().await;
    }

    fn stop_if_closed(&self, written: std::io::Result<()>) {
        if written.is_err() && !self.cancel.is_cancelled() {
            self.is_closed.store(true, Ordering::Relaxed);
            self.cancel.cancel();
        }
    }

    /// The first signal ends the run in good order. The second leaves the healing to the lease.
    fn hear_signals(&self) -> Result<()> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        for kind in kinds {
            let (console, mut signals) = (self.clone(), signal(kind)?);
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    // Only a person sends a second on purpose. `timeout` and closing terminals do it by the way.
                    if console.cancel.is_cancelled() && kind == SignalKind::interrupt() {
                        std::process::exit(Exit::Interrupted.code().into());
                    }
                    console.cancel.cancel();
                    console.show(&Event::Notice {
                        text: "stopping; Ctrl-C again quits without cleaning up".to_owned(),
                    });
                    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
                    futures::FutureExt::now_or_never(signals.recv());
                }
            });
        }
        Ok(())
    }
}

/// Runs `work` with a runner for `tests`. An error from it means that the run broke.
pub fn with_runner(
    tests: &[Test],
    style: Style,
    registry: &Registry,
    work: impl AsyncFnOnce(&mut Runner, &Console) -> Result<Exit>,
) -> Result<Exit> {
    let in_lab = tests.iter().any(is_in_lab);
    ensure!(
        !in_lab || tests.iter().all(is_in_lab),
        "the lab has no way to other nodes, so one run cannot use both; choose with --only, or pass --lab"
    );
    // Each client has a connection or two.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let most = rustix::process::Rlimit { current: files.maximum.or(Some(10_240)), ..files };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, most).ok();

    let progress = Arc::new(Mutex::new(Progress::new(style)));
    let console = Console {
        progress,
        cancel: CancellationToken::new(),
        is_closed: Arc::default(),
        is_over: Arc::default(),
    };
    let shown = console.clone();
    let mut runner =
        Runner::new(&registry.models, Arc::new(move |event| shown.show(&event)), console.cancel.clone());
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(async {
        if in_lab && !lab::is_entered() {
            lab::probe()?;
            // Downloads come first, since there is no way out of the lab.
            for test in tests {
                test.db.it.package().prefetch(&test.folder, &runner.observer()).await?;
            }
            lab::enter()?;
        }
        console.hear_signals()?;
        let ended = work(&mut runner, &console).await;
        drop(runner);
        ended
    });
    runtime.shutdown_background();

    if let Err(error) = &ended {
        complain(error);
    }
    Ok(if console.is_closed.load(Ordering::Relaxed) {
        complain(&anyhow!("standard output was closed, so the run was stopped"));
        Exit::Broke
    } else if console.cancel.is_cancelled() && !console.is_over.load(Ordering::Relaxed) {
        Exit::Interrupted
    } else {
        ended.unwrap_or(Exit::Broke)
    })
}
