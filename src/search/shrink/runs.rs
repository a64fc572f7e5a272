//! The search's questions, answered by real runs, and told as they go.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use console::style;

use super::case::{Case, witness};
use super::descent::{Oracle, Purpose, Stop, Tally, Witness};
use super::outline::Outline;
use crate::checker::Verdict;
use crate::options::Span;
use crate::os::sh;
use crate::report::html;
use crate::report::progress::Brief;
use crate::report::verdict::{indented, printable};
use crate::runner::{Attempt, Outcome, Runner};
use crate::store::TestDir;

/// After so many runs in a row have broken, it is not the outline's doing.
const MAX_BROKEN: u32 = 3;

pub struct Runs<'a> {
    pub case: &'a Case<'a>,
    pub runner: &'a mut Runner,
    pub display: &'a Brief,
    /// The tests file that will be written.
    pub output: &'a Path,
    /// Where the runs are stored.
    pub folder: PathBuf,
    pub deadline: Instant,
    pub overhead: Duration,
    pub log: Log,
}

#[derive(Default)]
pub struct Log {
    pub runs: u32,
    broken_in_a_row: u32,
    /// The outline in hand, and what for.
    series: Option<(Outline, Purpose)>,
    /// Of each outline, the last run that showed the anomaly. No other is kept, unless it broke.
    shown: HashMap<Outline, TestDir>,
}

impl Runs<'_> {
    async fn attempt(&mut self, outline: &Outline, dir: &TestDir) -> Result<(Outcome, Option<Witness>)> {
        let test = self.case.test_of(outline)?;
        let seed = self.case.stored.seed.wrapping_add(self.log.runs.into());
        let command = sh!("chaos", "run", self.output.display(), "--seed", seed);
        let attempt = Attempt { test: &test, round: None, seed, command, dir: dir.clone() };
        let outcome = self.runner.run(attempt).await?;
        let same = outcome.result.judgement.anomalies.iter().find(|it| it.name == self.case.anomaly);
        let witness = same.map(|anomaly| witness(anomaly, &outcome.history, &test.plan.schedule(seed)));
        Ok((outcome, witness))
    }

    fn keep(&mut self, outline: &Outline, dir: TestDir, outcome: &Outcome) {
        html::write_test(&dir, &outcome.history).unwrap_or_else(|error| self.display.complain(&error));
        self.log.shown.insert(outline.clone(), dir).inspect(discard);
    }

    /// Discards all runs but one in which `outline` showed the anomaly.
    pub fn finish(mut self, outline: &Outline) -> Option<TestDir> {
        self.display.finish();
        let kept = self.log.shown.remove(outline);
        self.log.shown.values().for_each(discard);
        kept
    }
}

/// What is left behind only takes room.
fn discard(dir: &TestDir) {
    std::fs::remove_dir_all(&dir.0).ok();
}

impl Oracle for Runs<'_> {
    fn left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn cost(&self, outline: &Outline) -> Duration {
        self.overhead + outline.time
    }

    async fn run(&mut self, outline: &Outline, purpose: Purpose) -> Result<Option<Witness>, Stop> {
        if self.log.series.replace((outline.clone(), purpose)) != Some((outline.clone(), purpose)) {
            let verb = if purpose == Purpose::Confirm { "Confirming" } else { "Trying" };
            self.display.say(&format!("{} {}", style(verb).bold(), printable(&self.case.describe(outline))));
        }
        self.log.runs += 1;
        let (number, started) = (self.log.runs, Instant::now());
        self.display.set_prefix(format!(
            "run {number}, {} of the budget left:",
            Span::seconds(self.left().as_secs())
        ));
        let dir = TestDir(self.folder.join(format!("run-{number}")));
        let (outcome, witness) = self.attempt(outline, &dir).await.map_err(|error| {
            self.display.complain(&error);
            Stop::Broke
        })?;
        if self.runner.controls.cancel.is_cancelled() {
            discard(&dir);
            return Err(Stop::Interrupted);
        }
        // One slow run must not make the rest seem unaffordable.
        self.overhead = (self.overhead + started.elapsed().saturating_sub(outline.time)) / 2;

        let (judgement, error) = (&outcome.result.judgement, &outcome.result.error);
        let ending = match (witness, error, judgement.anomalies.first()) {
            (Some(_), ..) => self.case.anomaly.clone(),
            (_, Some(error), _) => format!("broke, see {}: {error}", dir.0.display()),
            (_, _, Some(other)) => format!("another anomaly, {}", other.name),
            _ if judgement.verdict == Verdict::Valid => "valid".to_owned(),
            _ => format!("unknown: {}", judgement.summary),
        };
        let ending = style(indented(&ending));
        let ending = if witness.is_some() { ending.red() } else { ending.dim() };
        self.display.say(&format!("  run {number:<3} {:>4.0} s  {ending}", started.elapsed().as_secs_f64()));

        let is_broken = witness.is_none() && error.is_some();
        self.log.broken_in_a_row = if is_broken { self.log.broken_in_a_row + 1 } else { 0 };
        if witness.is_some() {
            self.keep(outline, dir, &outcome);
        } else if !is_broken {
            discard(&dir);
        } else if self.log.broken_in_a_row == MAX_BROKEN {
            self.display.complain(&anyhow!("{MAX_BROKEN} runs in a row broke"));
            return Err(Stop::Broke);
        }
        Ok(witness)
    }

    fn judged(&mut self, Tally { hits, runs }: Tally, reproduces: bool) {
        let word = if reproduces { style("kept").green() } else { style("dropped").dim() };
        self.display.say(&format!("  {word}: {hits} of {runs}"));
    }
}
