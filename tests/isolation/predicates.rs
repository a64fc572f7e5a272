//! Phantoms, and the other things that a select can get wrong.

use chaos::checker::Consistency::{self, *};
use chaos::checker::{Judgement, Verdict};
use chaos::history::{Builder, History};
use serde_json::{Value, json};

use crate::{PREDICATE, check, try_check};

/// The transactions all overlap, each in a process of its own.
fn history(txns: &Value) -> History {
    let (mut history, txns) = (Builder::new(), (0..).zip(txns.as_array().unwrap()));
    for (process, steps) in txns.clone() {
        history.call(process, "txn", steps);
    }
    for (process, steps) in txns {
        history.ok(process, steps);
    }
    history.finish().unwrap()
}

#[track_caller]
fn shows(txns: Value, level: Consistency, names: &[&str]) -> Judgement {
    let judgement = check(&history(&txns), PREDICATE, level);
    assert_eq!(Vec::from_iter(judgement.anomalies.iter().map(|it| &it.name)), names, "{judgement:#?}");
    judgement
}

fn double_booking() -> [Value; 2] {
    [3, 4].map(|key| json!([["select", [0, 9], []], ["insert", key, 1]]))
}

#[test]
fn a_double_booking_is_repeatable_read_but_not_serializable() {
    let judgement = shows(json!(double_booking()), Serializable, &["G2"]);
    assert!([RepeatableRead, StrongSnapshotIsolation].iter().all(|it| judgement.satisfies.contains(it)));
    assert!(judgement.summary.ends_with("The row of key 4 is a phantom in T0's select."), "{judgement:#?}");
    assert_eq!(
        judgement.anomalies[0].steps,
        [
            "T0 selected a range and got no row for key 4, which T1 wrote, so T0 comes before T1.",
            "T1 selected a range and got no row for key 3, which T0 wrote, so T1 comes before T0.",
            "So T0 comes before itself, which is impossible."
        ]
    );
    let pass = shows(json!(double_booking()), RepeatableRead, &[]);
    assert!(pass.verdict == Verdict::Valid && !pass.satisfies.contains(&Serializable), "{pass:#?}");
}

#[test]
fn write_skew_on_rows_that_were_returned_is_no_phantom() {
    let rows = json!([[20, 1], [21, 1]]);
    let [one, other] = [20, 21].map(|key| json!([["select", [20, 29], rows], ["w", key, 2]]));
    let [first, second] = double_booking();
    let txns = json!([[["insert", 20, 1], ["insert", 21, 1]], one, other, first, second]);
    shows(txns.clone(), RepeatableRead, &["G2-item"]);
    shows(txns, Serializable, &["G2-item", "G2"]);
}

#[test]
fn a_row_may_appear_between_two_selects_at_repeatable_read() {
    let txns = json!([[["insert", 3, 1]], [["select", [0, 9], []], ["select", [0, 9], [[3, 1]]]]]);
    shows(txns.clone(), RepeatableRead, &[]);
    let judgement = shows(txns, ReadAtomic, &["internal"]);
    assert!(judgement.summary.ends_with("its earlier select had no such row: a phantom."), "{judgement:#?}");
}

#[test]
fn one_select_sees_all_of_a_transaction_or_none() {
    for key in [3, 4] {
        let txns = json!([[["insert", 3, 1], ["insert", 4, 1]], [["select", [0, 9], [[key, 1]]]]]);
        shows(txns.clone(), ReadCommitted, &[]);
        shows(txns, MonotonicAtomicView, &["fractured-read"]);
    }
}

#[test]
fn a_select_returns_its_own_rows_once_and_no_others() {
    for (range, rows, name) in [
        ([0, 9], json!([]), "internal"),
        ([0, 9], json!([[3, 1], [3, 1]]), "duplicate-elements"),
        ([0, 9], json!([[3, 1], [5, 1]]), "garbage-read"),
        ([4, 9], json!([[3, 1]]), "garbage-read"),
    ] {
        shows(json!([[["insert", 3, 1], ["select", range, rows]]]), RepeatableRead, &[name]);
    }
}

#[test]
fn malformed_steps_are_refused() {
    for step in [
        json!(["select", [0, 9], null]),
        json!(["select", [9, 0], []]),
        json!(["select", 3, []]),
        json!(["select", [0, 9], [3]]),
        json!(["select", [0, 9], [[3, null]]]),
        json!(["insert", "x", 1]),
        json!(["append", 3, 1]),
    ] {
        let error = try_check(&history(&json!([[step]])), PREDICATE, Serializable).unwrap_err().to_string();
        assert!(error.contains("[select, [low, high], rows]"), "{step}: {error}");
    }
}
