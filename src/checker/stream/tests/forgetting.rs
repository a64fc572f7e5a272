//! Memory does not grow with the history, and what is forgotten never changes a verdict.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::simulation::{
    Dice, Simulated, SimulatedLock, SimulatedLog, SimulatedOp, SimulatedQueue, history, simulate,
};
use super::{outcome, settings};
use crate::checker::stream::follow::{Halt, Subject};
use crate::checker::stream::log::{self, LOG, LogFollower, Window};
use crate::checker::{Budget, Models, Verdict};
use crate::history::{History, Outcome};

const SMALL: Window = Window { messages: 16, block: 4 };

fn sound(object: impl Simulated, count: usize) -> Vec<SimulatedOp> {
    simulate(object, count, 1000, &mut Dice { rng: Rng::with_seed(1), slips: 0 })
}

fn budget_beside(history: &History, bytes: u64) -> Budget {
    Budget::default().with_memory(history.size() + bytes)
}

/// Adds a reader that goes through the whole log, a few messages at a time.
fn read_again(calls: &mut Vec<SimulatedOp>, rng: &mut Rng) {
    let seen = calls.iter().filter(|call| call.outcome == Outcome::Ok).flat_map(|call| match call.f {
        "poll" => call.result.as_array().unwrap().clone(),
        _ => vec![call.result.clone()],
    });
    let mut seen: Vec<_> = seen.collect();
    seen.sort_by_key(|it| it[0].as_i64());
    seen.dedup();
    let (mut from, mut start) = (0, calls.iter().map(|call| call.end).max().unwrap());
    for chunk in seen.chunks(rng.usize(1..10)) {
        start += 2;
        let (argument, result) = (json!(from), json!(chunk));
        calls.push(SimulatedOp { start, end: start + 1, outcome: Outcome::Ok, f: "poll", argument, result });
        from = chunk[chunk.len() - 1][0].as_i64().unwrap() + 1;
    }
}

#[test]
fn a_long_queue_and_a_long_lock_take_a_few_kilobytes() {
    let queue = history(&sound(SimulatedQueue::default(), 20_000));
    for (model, history) in [("queue", &queue), ("lock", &history(&sound(SimulatedLock::default(), 20_000)))]
    {
        let judgement = Models::default().check(history, &settings(model), &budget_beside(history, 20_000));
        assert_eq!(outcome(&judgement.unwrap()), "valid", "{model}");
    }
}

#[test]
fn a_long_log_is_read_again_from_its_digests() {
    let mut calls = sound(SimulatedLog::new("log", false), 20_000);
    read_again(&mut calls, &mut Rng::with_seed(1));
    let (history, settings) = (history(&calls), settings("log"));
    let budget = budget_beside(&history, 50_000);
    let subject = Subject::new(&history, None, &settings, &budget);
    let follow = |window| subject.follow(LogFollower::new(&subject, &LOG, window));
    assert!(
        matches!(follow(Some(Window { messages: 64, block: 64 })), Ok(it) if it.verdict == Verdict::Valid)
    );
    assert!(matches!(follow(None), Err(Halt::Exhausted(_))));
}

#[test]
fn the_window_never_changes_what_is_found_in_a_log() {
    let (settings, budget, mut invalid) = (settings("log"), Budget::default(), 0);
    for seed in 0..300 {
        let mut dice = Dice { rng: Rng::with_seed(seed), slips: if seed % 3 == 0 { 500 } else { 0 } };
        let mut calls = simulate(SimulatedLog::new("log", false), 150, 8, &mut dice);
        let rng = &mut dice.rng;
        read_again(&mut calls, rng);
        let (place, harm) = (rng.usize(150..calls.len()), rng.u8(..6));
        match (harm, calls[place].result.as_array_mut().unwrap()) {
            (0, polled) => polled[0][1] = json!(-1),
            (1, polled) => drop(polled.remove(0)),
            (2, _) => calls.truncate(place),
            _ => {}
        }
        let history = history(&calls);
        let subject = Subject::new(&history, None, &settings, &budget);
        let [small, whole] =
            [SMALL, log::WINDOW].map(|window| log::judge(&subject, &LOG, window).ok().unwrap());
        assert_eq!(small, whole, "seed {seed}");
        invalid += usize::from(whole.verdict == Verdict::Invalid);
    }
    assert!((50..250).contains(&invalid), "{invalid}");
}

#[test]
fn a_budget_that_runs_out_is_named() {
    let history = history(&sound(SimulatedQueue::default(), 100));
    for (budget, option) in [
        (Budget::default().with_timeout(Duration::ZERO), "--timeout"),
        (Budget::default().with_memory(100), "--memory"),
    ] {
        let judgement = Models::default().check(&history, &settings("queue"), &budget).unwrap();
        assert!(judgement.verdict == Verdict::Unknown && judgement.summary.contains(option), "{judgement:?}");
    }
}
