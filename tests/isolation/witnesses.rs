//! What a witness shows: few transactions, the first place, and every fact that its argument uses.

use chaos::checker::Consistency::*;
use chaos::checker::{Anomaly, Picture};
use chaos::history::Builder;
use serde_json::json;

use crate::anomalies::{judge, shows};
use crate::{REGISTERS, check};

fn indexes(anomaly: &Anomaly) -> Vec<u64> {
    anomaly.operations.iter().map(|op| op.index).collect()
}

/// Each order of x and of y is harmless alone, and each pair of them is a long fork.
pub const HIDDEN_FORK: &str = "0: w x 1, w a 1 | 1: r x 1, r c 1, r d 1 | 2: w x 2, w b 1 | 3: r x 2, r c 1, r d 1 \
     | 4: w y 1, w c 1 | 5: r y 1, r a 1, r b 1 | 6: w y 2, w d 1 | 7: r y 2, r a 1, r b 1";

#[test]
fn a_case_split_names_only_the_transactions_involved() {
    let noise = Vec::from_iter((1..50).map(|at| format!("9: w n {at}, w m {at} | 8: r n {at}"))).join(" | ");
    for level in [SnapshotIsolation, Serializable] {
        let judgement = shows(&format!("{HIDDEN_FORK} | {noise}"), level, "G-nonadjacent", &[Causal]);
        let anomaly = &judgement.anomalies[0];
        assert_eq!(indexes(anomaly), [0, 2, 4, 6, 8, 10, 12, 14]);
        let Picture::Cases { cases } = &anomaly.picture else { panic!("{anomaly:#?}") };
        assert_eq!(cases.len(), 4);
        assert_eq!(
            cases[0].assumption,
            "T0 wrote 1 to key x before T4 wrote 2, and T8 wrote 1 to key y before T12 wrote 2"
        );
        assert!(anomaly.steps.contains(&format!("If {}:", cases[3].assumption)), "{anomaly:#?}");
    }
}

#[test]
fn a_forced_order_of_writes_is_shown_with_its_reason() {
    let script = "0: w p 10, w q 20 | 1: r p 10, w q 21 | 2: r q 20, w p 11";
    let judgement = shows(script, Serializable, "G2-item", &[SnapshotIsolation]);
    assert_eq!(judgement.summary, "T2 missed T4's write to key p, and T4 missed T2's to key q: write skew.");
    assert_eq!(
        judgement.anomalies[0].steps,
        [
            "T4 read T0's 20 in key q, so T0 comes before T4.",
            "So T0 wrote 10 to key p before T4 wrote 11.",
            "T2 read T0's 10 in key p, so T0 comes before T2.",
            "So T0 wrote 20 to key q before T2 wrote 21.",
            "T2 read key p as 10, which is older than T4's 11, so T2 comes before T4.",
            "T4 read key q as 20, which is older than T2's 21, so T4 comes before T2.",
            "So T2 comes before itself, which is impossible."
        ]
    );
}

#[test]
fn unread_appends_must_have_some_order() {
    let script = "0: r a [], append b 1, append z 1 | 1: r b [], append c 1 | 2: r c [], append d 1, append z 2 \
                  | 3: r d [], append a 1 | 4: r q []";
    assert!(judge(script, SnapshotIsolation).anomalies.is_empty());
    let script = "0: r a [], append z 1, append c 1 | 1: append a 1 | 2: r a [1], r b [] \
                  | 3: r d [], append z 2, append b 1 | 4: append d 1 | 5: r d [1], r c []";
    let judgement = shows(script, SnapshotIsolation, "G-nonadjacent", &[Causal]);
    assert!(
        judgement.summary.starts_with("The history does not show who wrote first to key z"),
        "{judgement:#?}"
    );
}

#[test]
fn a_read_skew_of_two_transactions_has_two() {
    let others = Vec::from_iter((1..20).map(|at| format!("1: append x {at}"))).join(" | ");
    let all = Vec::from_iter(1..=20).iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let script = format!("{others} | 0: append x 20, append y 1 | 2: r x [], r y [1] | 3: r x [{all}]");
    let judgement = shows(&script, SnapshotIsolation, "G-single", &[ReadCommitted]);
    assert_eq!(judgement.summary, "T40 missed T38's write to key x, yet saw its write to key y: read skew.");
    assert_eq!(indexes(&judgement.anomalies[0]), [38, 40]);
}

#[test]
fn a_lost_update_says_what_both_found() {
    let script = "0: append x 1 | 1: r x [1], append x 2 | 2: append x 3, r x [1,3] | 3: r x [1,2,3]";
    let judgement = shows(script, SnapshotIsolation, "lost-update", &[]);
    assert_eq!(
        judgement.summary,
        "T2 and T4 both found key x ending in 1. T2 appended 2 and T4 appended 3, and both committed without \
         seeing the other: a lost update."
    );
    assert_eq!(judgement.anomalies[0].steps[3], "T4 read key x as [1,3], with its own append at the end.");
}

#[test]
fn a_witness_is_where_the_anomaly_first_shows() {
    let script = "0 fail: append x 1 | 1: r x [1] | 0: append x 2 | 1: r x [1,2]";
    assert_eq!(indexes(&shows(script, ReadCommitted, "G1a", &[]).anomalies[0]), [0, 2]);

    let script = "0: append x 1 | 0: append x 2 | 0: append x 3 | 1: r x [1] | 2: r x [2] | 1: r x [1,2,3]";
    let judgement = shows(script, ReadCommitted, "incompatible-order", &[]);
    assert_eq!(indexes(&judgement.anomalies[0]), [6, 8]);
    assert!(
        judgement.summary.starts_with("T6 read 1 at the start of key x, but T8 read 2 there"),
        "{judgement:#?}"
    );

    let script = "0: append x 1, append y 1 | 1: append x 2, append y 2 | 2: r x [1,2], r y [2,1] \
                  | 0: append x 3, append y 3 | 2: r x [1,2,3], r y [2,1,3]";
    assert_eq!(indexes(&shows(script, ReadUncommitted, "G0", &[]).anomalies[0]), [0, 2, 4]);
}

#[test]
fn a_lost_update_shows_when_the_second_of_the_two_commits() {
    let [slow, quick] = [1, 2].map(|value| json!([["r", "x", null], ["w", "x", value]]));
    let mut history = Builder::new();
    history.call(0, "txn", &slow).call(1, "txn", &quick).ok(1, &quick).ok(0, &slow);
    let anomaly = check(&history.finish().unwrap(), REGISTERS, SnapshotIsolation).anomalies.remove(0);
    assert_eq!((anomaly.name.as_str(), anomaly.first_shown_by().unwrap().index), ("lost-update", 0));
}
