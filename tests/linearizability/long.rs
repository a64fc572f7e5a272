//! Long histories with many clients and thousands of time-outs.

use std::time::Duration;

use chaos::checker::{Budget, Models, Settings, Verdict};
use chaos::history::{Builder, History};
use serde_json::json;

use crate::check;
use crate::simulate::{Simulation, Workload};

/// The history passes, and fails once one late read is stale.
fn assert_detects_a_stale_read(simulation: Simulation, least_time_outs: u64) {
    for (stale_read, verdict) in [(false, Verdict::Valid), (true, Verdict::Invalid)] {
        let history = History::from_bytes(Simulation { stale_read, ..simulation }.run().as_bytes()).unwrap();
        assert!(history.counts().info >= least_time_outs, "{:?}", history.counts());
        let judgement = check(&history, &simulation.settings());
        assert_eq!(judgement.verdict, verdict, "{simulation:?}: {judgement:#?}");
        for anomaly in judgement.anomalies {
            assert!(anomaly.name.ends_with("-read") && anomaly.operations.len() <= 11, "{anomaly:#?}");
        }
    }
}

#[test]
fn the_register_workload_detects_a_stale_read_after_thousands_of_time_outs() {
    for (clients, keys) in [(5, 0), (20, 0), (50, 10)] {
        assert_detects_a_stale_read(
            Simulation::new(Workload::Register { values: 0, keys }, 20_000, clients, 0.15),
            2500,
        );
    }
}

#[test]
fn the_bank_workload_detects_a_stale_read_after_thousands_of_time_outs() {
    for (clients, amounts) in [(5, 5), (20, 100), (50, 5)] {
        let bank = Workload::Bank { amounts, versions: true };
        assert_detects_a_stale_read(Simulation::new(bank, 20_000, clients, 0.15), 2500);
    }
}

#[test]
fn more_than_64_operations_can_be_open_at_once() {
    assert_detects_a_stale_read(Simulation::new(Workload::Register { values: 0, keys: 0 }, 4000, 70, 0.0), 0);
}

#[test]
fn kv_is_decided_with_time_outs() {
    let text = Simulation::new(Workload::Kv { keys: 10 }, 10_000, 30, 0.05).run();
    assert_eq!(
        check(&History::from_bytes(text.as_bytes()).unwrap(), &Settings::new("kv")).verdict,
        Verdict::Valid
    );
}

#[test]
fn a_bank_without_versions_is_decided() {
    let bank = Workload::Bank { amounts: 5, versions: false };
    assert_detects_a_stale_read(Simulation::new(bank, 5000, 10, 0.0), 0);
    let history = History::from_bytes(Simulation::new(bank, 10_000, 5, 0.05).run().as_bytes()).unwrap();
    assert_eq!(check(&history, &Settings::new("bank")).verdict, Verdict::Valid);
}

/// Sixty transfers time out, and a read needs `needed` hundredths of all that they move. An earlier read has
/// shown a few of them, and another that the money came back.
fn after_many_time_outs(needed: i64) -> History {
    const START: i64 = 1 << 46;
    let mut history = Builder::new();
    history.call(0, "read", ()).ok(0, [START, START]);
    let mut rng = fastrand::Rng::with_seed(1);
    let amounts: Vec<_> = (0..60).map(|_| rng.i64(1 << 30..1 << 31)).collect();
    for (process, amount) in (1..).zip(&amounts) {
        history.call(process, "transfer", json!({ "from": 0, "to": 1, "amount": amount }));
    }
    let (shown, all) = (amounts[0] + amounts[1], amounts.iter().sum::<i64>());
    history.call(61, "transfer", json!({ "from": 1, "to": 0, "amount": shown }));
    for moved in [shown, 0, all * needed / 100] {
        history.call(0, "read", ()).ok(0, [START - moved, START + moved]);
    }
    history.finish().unwrap()
}

#[test]
fn a_read_that_needs_more_than_all_the_time_outs_have_left_is_refuted_without_a_search() {
    let judge = |needed, time| {
        let budget = Budget::default().with_timeout(Duration::from_secs(time));
        Models::default().check(&after_many_time_outs(needed), &Settings::new("bank"), &budget).unwrap()
    };
    let judgement = judge(99, 300);
    assert!(
        judgement.summary.ends_with("even the transfers that timed out cannot explain."),
        "{judgement:?}"
    );
    assert!(judgement.anomalies[0].steps[2].starts_with("Earlier reads show"), "{judgement:?}");
    assert_eq!(judge(90, 1).verdict, Verdict::Unknown);
}

/// Only a search of every subset of the timed-out transfers shows that none adds up to the last read.
fn subset_sum() -> History {
    let mut history = Builder::new();
    history.call(0, "read", ()).ok(0, [1i64 << 46, 0]);
    let mut rng = fastrand::Rng::with_seed(1);
    for process in 1..=60 {
        history.call(process, "transfer", json!({ "from": 0, "to": 1, "amount": rng.i64(1 << 39..1 << 40) }));
    }
    history.call(0, "read", ()).ok(0, [3i64 << 44, 1 << 44]).finish().unwrap()
}

#[test]
fn a_search_that_cannot_end_stops_at_its_budget_and_says_how_far_it_got() {
    let budget = Budget::default().with_timeout(Duration::from_millis(200));
    let judgement = Models::default().check(&subset_sum(), &Settings::new("bank"), &budget).unwrap();
    assert_eq!(judgement.verdict, Verdict::Unknown);
    assert!(
        judgement.summary.contains("operation 62 of 62") && judgement.summary.contains("--timeout"),
        "{judgement:?}"
    );

    let budget = Budget::default().with_memory(2 << 20);
    let judgement = Models::default().check(&subset_sum(), &Settings::new("bank"), &budget).unwrap();
    assert_eq!(judgement.verdict, Verdict::Unknown);
    assert!(
        judgement.summary.contains("operation 62 of 62") && judgement.summary.contains("--memory"),
        "{judgement:?}"
    );
}
