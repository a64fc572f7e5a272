//! When each fault begins and ends: a pure function of the seed.

use std::time::Duration;

use fastrand::Rng;

use super::{NemesisChoice, Plan, ScriptStep, Trigger};
use crate::options::{Count, List, Span};

/// One fault in a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// Its number in the history.
    pub id: u32,
    /// `None` if it waits for a line in a log.
    pub at: Option<Duration>,
    pub length: Duration,
    /// Its position among the test's nemeses.
    pub nemesis: usize,
    /// Decides its targets and amounts.
    pub seed: u64,
    /// Whether the calm before it begins only once the database serves again.
    pub waits_for_recovery: bool,
}

impl Plan {
    /// The random and the scripted faults by their starts, and then those that wait for a line in a log.
    pub(crate) fn schedule(&self, seed: u64) -> Vec<Step> {
        let Self { nemesis, time, interval, overlap, script, .. } = self;
        let mut steps = random_schedule(nemesis.0.len(), time.0, interval.0, *overlap, seed);
        let mut rng = Rng::with_seed(!seed);
        for (nemesis, step) in (nemesis.0.len()..).zip(script) {
            let seed = step.seed.map_or(rng.u32(..).into(), |seed| seed.0 as u64);
            let (at, length) = (step.at.map(|at| at.0), step.length.0);
            steps.push(Step { id: 0, at, length, nemesis, seed, waits_for_recovery: false });
        }
        steps.sort_by_key(|step| step.at.unwrap_or(Duration::MAX));
        (1..).zip(steps).map(|(id, step)| Step { id, ..step }).collect()
    }

    /// How `step` is written in the script, unless it was drawn.
    pub(crate) fn scripted(&self, step: Step) -> Option<&ScriptStep> {
        self.script.get(step.nemesis.checked_sub(self.nemesis.0.len())?)
    }

    /// What `step` waits for, if not for its time.
    pub(crate) fn trigger(&self, step: Step) -> Option<&Trigger> {
        self.scripted(step)?.on.as_ref()
    }

    /// The same test with every fault that `seed` draws written out as a step of its script.
    pub fn spelled_out(&self, seed: u64) -> Self {
        let choices: Vec<_> = self.nemesis_choices().collect();
        let written = |step: Step| ScriptStep {
            at: step.at.map(Span),
            on: self.trigger(step).cloned(),
            length: Span(step.length),
            nemesis: NemesisChoice(choices[step.nemesis].clone()),
            seed: Some(Count(step.seed as usize)),
        };
        let script = self.schedule(seed).into_iter().map(written).collect();
        let Self { interval, overlap, .. } = Self::default();
        Self { script, nemesis: List::default(), interval, overlap, ..self.clone() }
    }
}

/// Calm and faults take turns, each for half to one and a half times `interval`. Every one of
/// `kinds` nemeses strikes at least once, for which `interval` is shortened if need be.
/// With `overlap`, each nemesis has such a schedule of its own.
fn random_schedule(kinds: usize, time: Duration, interval: Duration, overlap: bool, seed: u64) -> Vec<Step> {
    let mut rng = Rng::with_seed(seed);
    let all: Vec<usize> = (0..kinds).collect();
    let mut steps = Vec::new();
    for taking_turns in all.chunks(if overlap { 1 } else { kinds.max(1) }) {
        let interval = interval.min(time / (3 * taking_turns.len() as u32));
        let (mut now, mut round) = (Duration::ZERO, Vec::new());
        loop {
            if round.is_empty() {
                round = taking_turns.to_vec();
            }
            let [calm, length] = [(); 2].map(|()| whole_millis(interval.mul_f64(0.5 + rng.f64())));
            let at = now + calm;
            if at + interval / 2 > time {
                break;
            }
            let nemesis = round.swap_remove(rng.usize(..round.len()));
            let seed = rng.u32(..).into();
            steps.push(Step {
                id: 0,
                at: Some(at),
                length: length.min(time - at),
                nemesis,
                seed,
                waits_for_recovery: !overlap,
            });
            now = at + length;
        }
    }
    steps.sort_by_key(|step| step.at);
    steps
}

fn whole_millis(duration: Duration) -> Duration {
    Duration::from_millis((duration.as_millis() as u64).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(seconds: u64, overlap: bool, seed: u64) -> Vec<Step> {
        random_schedule(3, Duration::from_secs(seconds), Duration::from_secs(10), overlap, seed)
    }

    fn overlaps(steps: &[Step]) -> bool {
        steps.windows(2).any(|pair| pair[0].at.map(|at| at + pair[0].length) > pair[1].at)
    }

    #[test]
    fn the_seed_decides_everything() {
        assert_eq!(schedule(600, false, 7), schedule(600, false, 7));
        assert_ne!(schedule(600, false, 7), schedule(600, false, 8));
    }

    #[test]
    fn every_nemesis_strikes_within_the_time_however_short() {
        for (seconds, seed) in (1..100).zip(0..) {
            let steps = schedule(seconds, false, seed);
            assert!((0..3).all(|nemesis| steps.iter().any(|step| step.nemesis == nemesis)), "{steps:?}");
            assert!(steps.iter().all(|step| step.at.unwrap() + step.length <= Duration::from_secs(seconds)));
            assert!(!overlaps(&steps));
        }
    }

    #[test]
    fn a_plan_that_is_spelled_out_has_the_same_faults_under_any_seed() {
        let plan = Plan::new("etcd", "set").nemesis("kill").nemesis("pause");
        let faults = |plan: &Plan, seed| -> Vec<_> {
            let choices: Vec<_> = plan.nemesis_choices().cloned().collect();
            let fault = |step: Step| (step.at, step.length, choices[step.nemesis].clone(), step.seed);
            plan.schedule(seed).into_iter().map(fault).collect()
        };
        assert_eq!(faults(&plan, 7).len(), 3);
        assert_eq!(faults(&plan.spelled_out(7), 8), faults(&plan, 7));
    }

    #[test]
    fn faults_overlap_when_asked_to() {
        assert!(overlaps(&schedule(600, true, 1)));
    }
}
