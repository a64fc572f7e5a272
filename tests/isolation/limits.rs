//! The budget holds, and a witness stays small however large the anomaly.

use std::time::Duration;

use chaos::checker::Consistency::{self, *};
use chaos::checker::{Budget, Judgement, Models, Settings, Verdict};
use chaos::history::History;

use crate::REGISTERS;
use crate::anomalies::history;

fn within(history: &History, level: Consistency, budget: Budget) -> Judgement {
    let settings = Settings { consistency: Some(level), ..Settings::new(REGISTERS) };
    Models::default().check(history, &settings, &budget).unwrap()
}

fn ring(length: u32) -> History {
    history(
        &Vec::from_iter((0..length).map(|at| format!("{at}: w {at} 1, r {} 1", (at + 1) % length))).join("|"),
    )
}

#[test]
fn a_cycle_of_any_length_is_found_with_no_time_to_spare_and_told_briefly() {
    let judgement = within(&ring(5000), ReadCommitted, Budget::default().with_timeout(Duration::ZERO));
    let anomaly = &judgement.anomalies[0];
    assert_eq!((anomaly.name.as_str(), anomaly.operations.len()), ("G1c", 9));
    assert!(anomaly.summary.contains("and 4994 more"), "{}", anomaly.summary);
    assert!(anomaly.steps[8].starts_with("4992 more such dependencies"), "{:?}", anomaly.steps);
}

#[test]
fn a_check_that_does_not_fit_in_memory_is_unknown() {
    let history = ring(5000);
    for level in [ReadCommitted, Causal, Serializable] {
        let judgement = within(&history, level, Budget::default().with_memory(1 << 20));
        assert_eq!(judgement.verdict, Verdict::Unknown);
        assert!(judgement.summary.contains("raise --memory"), "{}", judgement.summary);
    }
}

/// Each update needs a write of 0 of its own before it, and there is one too few. Any proof of that by
/// cases is very long.
#[test]
fn a_search_that_runs_out_of_time_is_unknown() {
    let writes = (0..14).map(|at| format!("{at}: w x 0"));
    let updates = (20..35).map(|at| format!("{at}: r x 0, w x {at}"));
    let history = history(&Vec::from_iter(writes.chain(updates)).join("|"));
    let judgement =
        within(&history, Serializable, Budget::default().with_timeout(Duration::from_millis(100)));
    assert_eq!(judgement.verdict, Verdict::Unknown);
    assert!(judgement.summary.contains("raise --timeout"), "{}", judgement.summary);
}
