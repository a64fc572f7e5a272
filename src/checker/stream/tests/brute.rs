//! Small random histories, against a search of every order of their operations.

use std::collections::{BTreeSet, HashSet};
use std::hash::Hash;

use fastrand::Rng;
use serde_json::{Value, json};

use super::judge;
use super::simulation::{
    Dice, Simulated, SimulatedLock, SimulatedLog, SimulatedOp, SimulatedQueue, history, simulate,
};
use crate::checker::Verdict;
use crate::history::Outcome;

/// Whether the calls that are `ok`, and any that timed out, have an order in which `step` allows each.
/// Those with one `start` are the parts of one operation, and keep their order.
fn has_order<S: Clone + Default + Eq + Hash>(
    calls: &[SimulatedOp],
    step: impl Fn(&S, &SimulatedOp) -> Vec<S>,
) -> bool {
    let calls: Vec<_> = calls.iter().filter(|call| call.outcome != Outcome::Fail).collect();
    let (mut pending, mut seen) = (vec![(0_u64, S::default())], HashSet::new());
    while let Some((done, state)) = pending.pop() {
        let left = || calls.iter().enumerate().filter(move |(place, _)| done & 1 << place == 0);
        let Some(deadline) = left().filter(|(_, it)| it.outcome == Outcome::Ok).map(|(_, it)| it.end).min()
        else {
            return true;
        };
        for (place, call) in left().filter(|(_, call)| call.start < deadline) {
            if left().all(|(other, it)| other >= place || it.start != call.start) {
                let after = step(&state, call).into_iter().map(|state| (done | 1 << place, state));
                pending.extend(after.filter(|it| seen.insert(it.clone())));
            }
        }
    }
    false
}

fn is_queue(calls: &[SimulatedOp]) -> bool {
    let enqueues = calls.iter().filter(|call| call.f == "enqueue").count();
    let dequeues = |call: &SimulatedOp| match (call.f, call.outcome, call.result.as_array()) {
        ("drain", Outcome::Ok, Some(messages)) => (messages.iter().chain([&Value::Null]))
            .map(|message| SimulatedOp { f: "dequeue", result: message.clone(), ..call.clone() })
            .collect(),
        ("drain", ..) => vec![SimulatedOp { f: "dequeue", ..call.clone() }; enqueues],
        _ => vec![call.clone()],
    };
    has_order(&calls.iter().flat_map(dequeues).collect::<Vec<_>>(), |queue: &Vec<i64>, call| {
        Vec::from_iter(match (call.argument.as_i64(), call.outcome) {
            (Some(message), _) => Some([&queue[..], &[message]].concat()),
            (None, Outcome::Ok) if call.result.as_i64() != queue.first().copied() => None,
            (None, Outcome::Ok) if queue.is_empty() => Some(Vec::new()),
            (None, _) => queue.get(1..).map(<[i64]>::to_vec),
        })
    })
}

fn is_log(calls: &[SimulatedOp], may_lag: bool) -> bool {
    let is_poll = |call: &SimulatedOp| matches!(call.f, "poll" | "watch");
    let polled = calls.iter().filter(|call| is_poll(call)).flat_map(|call| call.result.as_array().unwrap());
    // An append that timed out, and that nobody saw, may as well not have happened.
    let polled: Vec<_> = polled.collect();
    has_order(calls, |log: &Vec<Value>, call| match (is_poll(call), call.outcome) {
        (true, Outcome::Ok) => {
            let later: Vec<_> =
                log.iter().filter(|it| it[0].as_i64() >= call.argument.as_i64()).cloned().collect();
            let result = call.result.as_array().unwrap();
            let is_legal = later.starts_with(result) && (may_lag || later.is_empty() || !result.is_empty());
            Vec::from_iter(is_legal.then(|| log.clone()))
        }
        (true, _) => Vec::new(),
        (false, outcome) => (if outcome == Outcome::Ok { vec![&call.result] } else { polled.clone() })
            .into_iter()
            .filter(|it| it[1] == call.argument && it[0].as_i64() > log.last().and_then(|it| it[0].as_i64()))
            .map(|it| [&log[..], std::slice::from_ref(it)].concat())
            .collect(),
    })
}

fn is_lock(calls: &[SimulatedOp]) -> bool {
    has_order(calls, |&(granted, guarded): &(Option<i64>, Option<i64>), call| {
        let (argument, result) = (call.argument.as_i64(), call.result.as_i64());
        Vec::from_iter(match call.f {
            "write" => (argument >= guarded).then_some((granted, argument)),
            _ if call.outcome != Outcome::Ok => None,
            "acquire" => (result > granted).then_some((result, guarded)),
            _ => (result == guarded).then_some((granted, guarded)),
        })
    })
}

/// Compares `CHAOS_CASES` histories, and requires each of `anomalies` to have been met.
fn compare(model: &str, object: impl Simulated, is_legal: impl Fn(&[SimulatedOp]) -> bool, anomalies: &str) {
    let cases = std::env::var("CHAOS_CASES").map_or(2000, |cases| cases.parse().unwrap());
    let (mut met, mut legal) = (BTreeSet::new(), 0);
    for seed in 0..cases {
        let mut rng = Rng::with_seed(seed);
        let (count, troubles, slips) = (rng.usize(2..=11), rng.u32(2..10), rng.u32(3..20));
        let calls = simulate(object.clone(), count, troubles, &mut Dice { rng, slips });
        let (history, is_legal) = (history(&calls), is_legal(&calls));
        let judgement = judge(model, &history);
        // An `unknown` must be of a history that is legal, but shows too little.
        assert_eq!(
            judgement.verdict != Verdict::Invalid,
            is_legal,
            "seed {seed}: {history:#?} {judgement:#?}"
        );
        legal += u64::from(judgement.verdict == Verdict::Valid);
        for anomaly in judgement.anomalies {
            assert!(anomaly.first_shown_by().is_some(), "seed {seed}: {}", json!(anomaly));
            met.insert(anomaly.name);
        }
    }
    assert!((cases / 5..cases * 9 / 10).contains(&legal), "{legal} of {cases} are valid");
    assert!(anomalies.split_whitespace().all(|name| met.contains(name)), "{met:?}");
}

#[test]
fn a_queue_agrees_with_brute_force() {
    let anomalies =
        "lost-message duplicate-message out-of-order false-empty failed-enqueue-present garbage-read";
    for drains in [false, true] {
        compare("queue", SimulatedQueue { drains, ..SimulatedQueue::default() }, is_queue, anomalies);
    }
    compare("queue", SimulatedQueue { repeats: true, ..SimulatedQueue::default() }, is_queue, "");
}

#[test]
fn a_log_agrees_with_brute_force() {
    let anomalies =
        "lost-message skipped-message duplicate-message readers-disagree poll-went-back out-of-order";
    for repeats in [false, true] {
        compare("log", SimulatedLog::new("log", repeats), |calls| is_log(calls, false), anomalies);
    }
    compare("eventual log", SimulatedLog::new("log", false), |calls| is_log(calls, true), anomalies);
}

#[test]
fn a_watch_agrees_with_brute_force() {
    let anomalies = "missed-change duplicate-change watchers-disagree watch-went-back failed-write-present";
    compare("watch", SimulatedLog::new("watch", true), |calls| is_log(calls, true), anomalies);
}

#[test]
fn a_lock_agrees_with_brute_force() {
    let anomalies = "stale-holder value-went-back token-went-back duplicate-token garbage-read";
    compare("lock", SimulatedLock::default(), is_lock, anomalies);
}
