//! What every command that touches nodes needs: the lab entered, signals heard, progress shown.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::{Exit, complain};
use crate::config::{self, Overrides};
use crate::options::Span;
use crate::registry::Registry;
use crate::report::progress::{Console, Style};
use crate::runner::{Controls, Runner, Test, fits_this_machine};
use crate::{lab, suite};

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

/// Complains of whatever `chaos doctor` would, and returns the exit code if there is anything.
pub async fn refuse(tests: &[Test], runner: &mut Runner) -> Result<Option<Exit>> {
    let refusals = suite::refusals(tests, runner).await?;
    refusals.iter().for_each(|refusal| complain(&refusal.error));
    Ok(refusals.iter().map(|refusal| if refusal.is_fault { Exit::BadInput } else { Exit::Broke }).max())
}

/// The first signal ends the run in good order. A second Ctrl-C leaves the healing to the lease, and
/// only stores what there is. A third quits at once.
fn hear_signals(controls: &Controls, console: &Console) -> Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (Controls { cancel, abort, .. }, console, mut signals) =
            (controls.clone(), console.clone(), signal(kind)?);
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                // Only a person sends a second on purpose. `timeout` and closing terminals do it by the way.
                if !cancel.is_cancelled() || kind != SignalKind::interrupt() {
                    cancel.cancel();
                    console.notice("stopping; Ctrl-C again quits without cleaning up");
                } else if abort.is_cancelled() {
                    std::process::exit(Exit::Interrupted.code().into());
                } else {
                    abort.cancel();
                }
                tokio::time::sleep(std::time::Duration::from_millis(300)).await;
                futures::FutureExt::now_or_never(signals.recv());
            }
        });
    }
    Ok(())
}

/// Runs `work` with a runner for `tests`. An error from it means that the run broke.
pub fn with_runner(
    tests: &[Test],
    style: Style,
    registry: &Registry,
    work: impl AsyncFnOnce(&mut Runner, &Console) -> Result<Exit>,
) -> Result<Exit> {
    let in_lab = tests.iter().any(Test::is_in_lab);
    ensure!(
        !in_lab || tests.iter().all(Test::is_in_lab),
        "the lab has no way to other nodes, so one run cannot use both; choose with --only, or pass --lab"
    );
    let controls = Controls { models: registry.models.clone(), ..Controls::default() };
    let console = Console::new(style, controls.cancel.clone());
    let mut runner = Runner::new(controls, console.sink());
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = runtime.block_on(async {
        if in_lab && !lab::is_entered() {
            lab::probe()?;
            // Downloads come first, since there is no way out of the lab.
            for test in tests {
                fits_this_machine(test)?;
            }
            for test in tests {
                for package in test.packages() {
                    package.prefetch(&test.folder, &runner.observer()).await?;
                }
            }
            lab::enter()?;
        }
        hear_signals(&runner.controls, &console)?;
        let ended = work(&mut runner, &console).await;
        drop(runner);
        ended
    });
    runtime.shutdown_background();

    if let Err(error) = &ended {
        complain(error);
    }
    Ok(if console.is_closed() {
        complain(&anyhow!("standard output was closed, so the run was stopped"));
        Exit::Broke
    } else if console.was_interrupted() {
        Exit::Interrupted
    } else {
        ended.unwrap_or(Exit::Broke)
    })
}
