//! The checker against the oracle. Set `CHAOS_TEST_CASES` for a longer run.

use chaos::checker::Consistency::{self, *};
use chaos::checker::{Judgement, Picture, Verdict};
use fastrand::Rng;

use crate::simulation::{Recipe, Run};
use crate::{LISTS, PREDICATE, REGISTERS, check, oracle, weak_oracle};

const WEAK: [Consistency; 5] = [ReadUncommitted, ReadCommitted, MonotonicAtomicView, ReadAtomic, Causal];
const STRONG: [Consistency; 7] = [
    RepeatableRead,
    SnapshotIsolation,
    StrongSessionSnapshotIsolation,
    StrongSnapshotIsolation,
    Serializable,
    StrongSessionSerializable,
    StrictSerializable,
];

/// Asserts that each level gets the oracle's verdict, with no miss and no false alarm.
fn agrees_with_the_oracle(model: &str) {
    let cases = std::env::var("CHAOS_TEST_CASES").map_or(1000, |cases| cases.parse().unwrap());
    let (mut valid, mut invalid, mut by_cases, mut untold) = (0, 0, 0, 0);
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let recipe =
            Recipe { selects: model == PREDICATE, ..Recipe::small(rng, model == LISTS, seed % 2 == 0) };
        let run = Run::random(rng, recipe);
        let history = run.history();
        let weak = WEAK.into_iter().filter_map(|level| Some((level, weak_oracle::satisfies(&run, level)?)));
        let expected: Vec<_> =
            weak.chain(STRONG.map(|level| (level, oracle::satisfies(&run, level)))).collect();
        for &(level, holds) in &expected {
            let judgement = check(&history, model, level);
            let context = || format!("seed {seed}, {level}: {history:#?} {judgement:#?}");
            assert_eq!(judgement.verdict == Verdict::Invalid, !holds, "{}", context());
            // With nothing that succeeded there is no pass, but no search may give up.
            assert!(!judgement.summary.contains("undecided"), "{}", context());
            // Only the many ways to match repeated values can make an argument too long to tell.
            if judgement.summary.starts_with("No order of the transactions") {
                assert!(recipe.values > 0, "{}", context());
                untold += 1;
            }
            assert_coherent(&judgement, level);
            for (other, holds) in expected.iter().filter(|_| judgement.verdict != Verdict::Unknown) {
                // A level that was not asked for gets only a trial, which many repeated values can outlast.
                let is_left_open =
                    recipe.values > 0 && judgement.notes.iter().any(|note| note.contains(&other.to_string()));
                let is_listed = judgement.satisfies.contains(other);
                assert!(is_listed == *holds || !is_listed && is_left_open, "{other}, {}", context());
            }
            *(if holds { &mut valid } else { &mut invalid }) += 1;
            by_cases +=
                judgement.anomalies.iter().filter(|it| matches!(it.picture, Picture::Cases { .. })).count();
        }
    }
    println!("{valid} valid, {invalid} invalid, {by_cases} argued by cases, {untold} with no argument");
    assert!(untold * 100 < invalid);
    assert!(valid > cases && invalid > cases && by_cases > 0, "one-sided");
}

fn assert_coherent(judgement: &Judgement, level: Consistency) {
    assert_eq!(judgement.satisfies.contains(&level), judgement.verdict == Verdict::Valid);
    for anomaly in &judgement.anomalies {
        let cycles = match &anomaly.picture {
            Picture::Cycle { edges } => vec![edges],
            Picture::Cases { cases } => cases.iter().map(|case| &case.edges).collect(),
            _ => Vec::new(),
        };
        for edges in cycles {
            for (at, edge) in edges.iter().enumerate() {
                assert_eq!(edge.to, edges[(at + 1) % edges.len()].from, "{anomaly:#?}");
                assert!(edges[..at].iter().all(|earlier| earlier.from != edge.from), "{anomaly:#?}");
                assert!(anomaly.operations.iter().any(|op| op.index == edge.from), "{anomaly:#?}");
            }
        }
    }
}

#[test]
fn lists_get_the_verdict_of_brute_force_at_every_level() {
    agrees_with_the_oracle(LISTS);
}

#[test]
fn registers_get_the_verdict_of_brute_force_at_every_level() {
    agrees_with_the_oracle(REGISTERS);
}

#[test]
fn predicates_get_the_verdict_of_brute_force_at_every_level() {
    agrees_with_the_oracle(PREDICATE);
}

/// The order of the results is now a bad guess, so the search must learn from many dead ends.
#[test]
fn an_order_is_found_when_real_time_says_nothing() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (lists, values) = (seed % 4 == 0, if seed % 3 == 0 { 40 } else { 0 });
        let mut run = Run::random(rng, Recipe { lists, values, count: 120, clients: 6, ..Recipe::default() });
        run.shuffle_processes(rng);
        let judgement =
            check(&run.history(), if lists { LISTS } else { REGISTERS }, StrongSessionSnapshotIsolation);
        assert_eq!(judgement.verdict, Verdict::Valid, "seed {seed}: {judgement:#?}");
    }
}

/// The order of the results is a good guess, but a read no longer says which write it saw.
#[test]
fn an_order_is_found_among_hundreds_of_clients_and_few_values() {
    for seed in 0..6 {
        let (clients, values) = [(300, 0), (300, 3), (10, 2)][seed as usize % 3];
        let run = Run::random(
            &mut Rng::with_seed(seed),
            Recipe { count: 2000, clients, values, ..Recipe::default() },
        );
        let judgement = check(&run.history(), REGISTERS, StrongSessionSnapshotIsolation);
        assert_eq!(judgement.verdict, Verdict::Valid, "seed {seed}: {judgement:#?}");
    }
}

/// Too long for the oracle, but known by how they were made.
#[test]
fn long_histories_keep_the_level_of_their_store_and_no_more() {
    for seed in 0..20 {
        let (lists, model) = if seed % 2 == 0 { (true, LISTS) } else { (false, REGISTERS) };
        let sound = Recipe { lists, count: 300, clients: 12, ..Recipe::default() };
        for (recipe, kept, broken) in [
            (Recipe { clients: 1, ..sound }, Some(StrictSerializable), None),
            (sound, Some(StrongSnapshotIsolation), None),
            (Recipe { stale: true, ..sound }, Some(SnapshotIsolation), Some(StrongSessionSnapshotIsolation)),
            (Recipe { blind: true, ..sound }, Some(ReadUncommitted), Some(SnapshotIsolation)),
            (Recipe { torn: true, blind: true, lying: true, ..sound }, None, Some(SnapshotIsolation)),
        ] {
            let history = Run::random(&mut Rng::with_seed(seed), recipe).history();
            let judgement = check(&history, model, StrictSerializable);
            assert_coherent(&judgement, StrictSerializable);
            assert!(kept.is_none_or(|it| judgement.satisfies.contains(&it)), "seed {seed}: {judgement:#?}");
            assert!(broken.is_none_or(|it| !judgement.satisfies.contains(&it)), "seed {seed}: {broken:?}");
        }
    }
}
