//! The search, against databases that are only a chance of failing.

use futures::FutureExt;

use super::super::outline::tests::outline;
use super::*;

const BAR: Bar = Bar { hits: 3, tries: 5 };
const SET_UP: Duration = Duration::from_secs(5);
const PLENTY: Duration = Duration::from_secs(1_000_000);

struct Simulation<F> {
    chance: F,
    rng: fastrand::Rng,
    left: Duration,
    runs: u32,
}

impl<F: FnMut(&Outline) -> f64> Oracle for Simulation<F> {
    fn left(&self) -> Duration {
        self.left
    }

    fn cost(&self, outline: &Outline) -> Duration {
        SET_UP + outline.time
    }

    async fn run(&mut self, outline: &Outline, _: Purpose) -> Result<Option<Witness>, Stop> {
        assert!(outline.clients > 0 && outline.time >= SHORTEST, "{outline:?}");
        assert!(outline.strikes.is_sorted_by_key(|it| it.at), "{outline:?}");
        assert!(outline.strikes.iter().all(|it| it.end() <= outline.time), "{outline:?}");
        self.left = self.left.checked_sub(self.cost(outline)).expect("it keeps to the budget");
        self.runs += 1;
        let to = outline.time.mul_f64(self.rng.f64());
        Ok((self.rng.f64() < (self.chance)(outline)).then_some(Witness { from: to, to }))
    }

    fn judged(&mut self, _: Tally, _: bool) {}
}

/// Shrinks 30 faults in ten minutes, with the witness in fault 20. Also says how many runs it took.
fn simulate(seed: u64, bar: Bar, left: Duration, chance: impl FnMut(&Outline) -> f64) -> (Found, u32) {
    let strikes: Vec<_> = (0..30).map(|fault| (fault * 20 + 10, 8)).collect();
    let witness = Witness { from: Duration::from_secs(412), to: Duration::from_secs(415) };
    let start = Start { outline: outline(&strikes, 600), witness, nodes: 5, can_aim: vec![true; 30] };
    let mut oracle = Simulation { chance, rng: fastrand::Rng::with_seed(seed), left, runs: 0 };
    (descend(&start, bar, &mut oracle).now_or_never().unwrap(), oracle.runs)
}

fn certainly(fails: impl Fn(&Outline) -> bool) -> (Found, u32) {
    simulate(0, BAR, PLENTY, |outline| fails(outline).into())
}

fn faults(outline: &Outline) -> Vec<usize> {
    outline.strikes.iter().map(|strike| strike.fault).collect()
}

fn has(outline: &Outline, fault: usize) -> bool {
    faults(outline).contains(&fault)
}

#[test]
fn it_ends_at_the_one_fault_as_short_as_it_can_be_with_the_fewest_clients() {
    let is_long = |strike: &Strike| strike.fault == 20 && strike.length.as_secs() >= 3;
    let (found, runs) = certainly(|outline| outline.strikes.iter().any(is_long) && outline.clients >= 3);
    let mut expected = Outline { clients: 3, ..outline(&[(1, 4)], 6) };
    expected.strikes[0].fault = 20;
    assert_eq!(found.outline, expected);
    assert_eq!((found.tally, found.reproduces, found.stop), (Tally { hits: 8, runs: 8 }, true, None));
    assert!(runs <= 25, "{runs}");
}

#[test]
fn it_ends_at_no_fault_if_none_is_needed() {
    let (found, _) = certainly(|outline| outline.clients >= 2);
    assert_eq!(found.outline, Outline { clients: 2, ..outline(&[], 1) });
}

#[test]
fn it_finds_a_cause_long_before_the_witness_and_any_pair_of_faults() {
    assert_eq!(faults(&certainly(|outline| has(outline, 2)).0.outline), [2]);
    for first in 0..20 {
        let (found, runs) = certainly(|outline| has(outline, first) && has(outline, 20));
        assert_eq!(faults(&found.outline), [first, 20]);
        assert!(runs <= 100, "{runs}");
    }
}

#[test]
fn it_aims_at_the_leader_when_the_fault_hit_that_by_chance() {
    let (found, _) = certainly(|outline| outline.strikes.iter().any(|strike| strike.on_leader));
    assert!(matches!(found.outline.strikes[..], [Strike { fault: 20, on_leader: true, .. }]));
}

#[test]
fn an_outline_that_rarely_reproduces_is_no_improvement() {
    let chance = |outline: &Outline| if has(outline, 20) { 0.95 } else { 0.2 };
    let ends: Vec<_> = (0..1000).map(|seed| faults(&simulate(seed, BAR, PLENTY, chance).0.outline)).collect();
    let right = ends.iter().filter(|faults| **faults == [20]).count();
    assert!(right >= 970, "{right}");
}

#[test]
fn an_outline_that_was_only_lucky_is_given_up() {
    let mut luck = 0..BAR.hits;
    let (found, _) = simulate(0, BAR, PLENTY, |outline| (has(outline, 20) || luck.next().is_some()).into());
    assert_eq!((faults(&found.outline), found.reproduces), (vec![20], true));
}

#[test]
fn a_rare_anomaly_shrinks_under_a_lower_bar() {
    let chance = |outline: &Outline| if has(outline, 20) { 0.25 } else { 0.0 };
    let ends = (0..100).map(|seed| simulate(seed, Bar { hits: 2, tries: 20 }, PLENTY, chance).0);
    let right = ends.filter(|found| found.reproduces && faults(&found.outline) == [20]).count();
    assert!(right >= 90, "{right}");
}

#[test]
fn an_anomaly_that_never_returns_is_not_claimed() {
    let (found, runs) = certainly(|_| false);
    assert_eq!((found.reproduces, found.tally.hits, found.stop), (false, 0, None));
    assert!(runs <= 16, "{runs}");
}

#[test]
fn whatever_the_budget_it_is_kept_and_what_is_claimed_has_met_the_bar() {
    let ends = (0..2000)
        .step_by(10)
        .map(|seconds| simulate(0, BAR, Duration::from_secs(seconds), |outline| has(outline, 20).into()).0);
    let ends: Vec<Found> = ends.collect();
    for found in ends.iter().filter(|found| found.reproduces) {
        assert!(has(&found.outline, 20) && found.tally.hits >= BAR.hits);
    }
    assert!(ends.iter().any(|found| found.reproduces && found.stop == Some(Stop::Budget)));
    assert_eq!(ends.last().unwrap().stop, None);
    assert!(ends[60..].iter().all(|found| found.reproduces), "ten minutes are enough");
}
