//! Runs a list of tests into one folder of the store, with their repeats, their tries and their reports.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::checker::{Status, Verdict};
use crate::report;
use crate::runner::{Attempt, Doctor, Event, Interrupted, Outcome, Runner, Test};
use crate::store::{self, TestDir};

pub struct Suite<'a> {
    pub tests: &'a [Test],
    pub store: &'a Path,
    /// Overrides the tests' own.
    pub seed: Option<u64>,
    pub repeat: NonZeroU32,
    /// Stop at the first test that does not pass.
    pub fail_fast: bool,
    /// The shell command that runs a test again with this seed.
    pub command: &'a dyn Fn(&Test, u64) -> String,
}

/// How a suite ended.
pub struct Ended<'a> {
    pub folder: PathBuf,
    /// That of its worst test.
    pub status: Status,
    pub last: Option<(&'a Test, Outcome)>,
    /// Why reports could not be written.
    pub errors: Vec<anyhow::Error>,
}

/// Why tests cannot run on their nodes.
pub struct Refusal {
    pub error: anyhow::Error,
    /// Whether the test asks for a fault that these nodes cannot have.
    pub is_fault: bool,
}

/// Makes the checks of `chaos doctor`, for all tests before any is run.
pub async fn refusals(tests: &[Test], runner: &mut Runner) -> Result<Vec<Refusal>> {
    let cancel = runner.controls.cancel.clone();
    let examine = async {
        let (mut doctor, mut refusals) = (Doctor::default(), Vec::new());
        for test in tests {
            let findings = doctor.examine(test, &runner.cluster(test).await?).await;
            for finding in findings.iter().filter(|finding| !finding.problems.is_empty()) {
                let cause = match finding.is_fault {
                    true => format!("these nodes cannot have `{}`", finding.subject),
                    false => format!("the nodes' {}", finding.subject),
                };
                let error =
                    anyhow::anyhow!("{} cannot run: {cause}:\n{}", test.name, finding.problems.join("\n"));
                refusals.push(Refusal { error, is_fault: finding.is_fault });
            }
        }
        Ok(refusals)
    };
    cancel.run_until_cancelled(examine).await.ok_or(Interrupted)?
}

impl<'a> Suite<'a> {
    pub async fn run(&self, runner: &mut Runner) -> Result<Ended<'a>> {
        let folder = store::create_run(self.store)?;
        let mut ended = Ended { folder, status: Status::Passed, last: None, errors: Vec::new() };
        let fresh_seed = fastrand::u32(..).into();
        let rounds =
            (0..self.repeat.get()).flat_map(|round| self.tests.iter().map(move |test| (round, test)));
        for (round, test) in rounds {
            // A history can be large, so only one is in memory at a time.
            ended.last = None;
            let seed = self.seed.or(test.plan.seed.map(|seed| seed.0 as u64)).unwrap_or(fresh_seed);
            let seed = seed.wrapping_add(u64::from(round) * test.plan.tries.0 as u64);
            let round = (self.repeat.get() > 1).then_some(round + 1);
            let outcome = self.run_tries(test, round, seed, &ended.folder, runner).await?;
            ended.status = ended.status.max(outcome.status);
            // After every test, so that a run that is killed has them too.
            if let Err(error) = report::add_test(&ended.folder, &outcome.dir, &outcome.history) {
                ended.errors.push(error);
                ended.status = ended.status.max(Status::Broke);
            }
            let stops = outcome.is_kept || self.fail_fast && ended.status != Status::Passed;
            ended.last = Some((test, outcome));
            if stops || runner.controls.cancel.is_cancelled() {
                break;
            }
        }
        Ok(ended)
    }

    /// Runs `test` until its anomaly shows or its `tries` are used up. Only the last try is stored.
    async fn run_tries(
        &self,
        test: &Test,
        round: Option<u32>,
        seed: u64,
        folder: &Path,
        runner: &mut Runner,
    ) -> Result<Outcome> {
        let (dir, tries, keep) =
            (TestDir(folder.join(test.name_in(round))), test.plan.tries.0, runner.controls.keep);
        for (number, seed) in (1..).map(|number| (number, seed.wrapping_add(number as u64 - 1))) {
            runner.controls.keep = keep && number == tries;
            let attempt =
                Attempt { test, round, seed, command: (self.command)(test, seed), dir: dir.clone() };
            let outcome = runner.run(attempt).await;
            runner.controls.keep = keep;
            let mut outcome = outcome?;
            let judgement = outcome.judgement();
            let only_missed = judgement.verdict != Verdict::Invalid
                && judgement.crashes.is_empty()
                && outcome.error().is_none();
            if number == tries || !only_missed {
                if tries > 1 {
                    outcome.result.judgement.notes.push(format!("This was try {number} of at most {tries}."));
                    dir.write_result(&outcome.result)?;
                }
                return Ok(outcome);
            }
            (runner.sink)(Event::Notice {
                text: format!("no anomaly in try {number} of {tries}; trying again"),
            });
            std::fs::remove_dir_all(&dir.0).with_context(|| format!("cannot remove {}", dir.0.display()))?;
        }
        unreachable!("the last try returns")
    }
}
