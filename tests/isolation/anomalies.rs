//! Each anomaly by name, with the levels that it leaves standing.

use chaos::checker::Consistency::{self, *};
use chaos::checker::{Judgement, Picture, Verdict};
use chaos::history::{Builder, History, Note};
use serde_json::{Value, json};

use crate::{LISTS, REGISTERS, check, try_check};

/// Transactions that run one after another, separated by `|`. Each is a process, `fail` or `info`
/// if it is not `ok`, a colon, and steps such as `append x 1, r y [1]`.
fn script_of(script: &str) -> Builder {
    let mut history = Builder::new();
    for txn in script.split('|') {
        let (head, steps) = txn.split_once(':').unwrap();
        let steps: Value = (steps.split(", "))
            .map(|step| {
                let [f, key, value] = step.split_whitespace().collect::<Vec<_>>()[..] else {
                    panic!("{step}")
                };
                json!([f, key, value.parse::<Value>().unwrap()])
            })
            .collect();
        let mut head = head.split_whitespace();
        let process = head.next().unwrap().parse().unwrap();
        history.call(process, "txn", &steps);
        match head.next() {
            None => history.ok(process, &steps),
            Some("fail") => history.fail(process),
            Some(_) => history.info(process),
        };
    }
    history
}

pub fn history(script: &str) -> History {
    script_of(script).finish().unwrap()
}

pub fn judge(script: &str, level: Consistency) -> Judgement {
    check(&history(script), if script.contains("append") { LISTS } else { REGISTERS }, level)
}

/// Asserts that `name` is the gravest anomaly at `level`, and that the history satisfies `weaker`.
#[track_caller]
pub fn shows(script: &str, level: Consistency, name: &str, weaker: &[Consistency]) -> Judgement {
    let judgement = judge(script, level);
    assert_eq!(judgement.anomalies.first().map(|it| it.name.as_str()), Some(name), "{judgement:#?}");
    for &weaker in weaker {
        assert!(judgement.satisfies.contains(&weaker), "{judgement:#?}");
        assert_eq!(judge(script, weaker).verdict, Verdict::Valid);
    }
    judgement
}

#[test]
fn garbage_and_duplicates_break_every_level() {
    shows("0: append x 1 | 1: r x [1,2]", ReadUncommitted, "garbage-read", &[]);
    shows("0: append x 1 | 1: r x [1,\"1\"]", ReadUncommitted, "garbage-read", &[]);
    shows("0: append x 1 | 1: r x \"1,\"", ReadUncommitted, "garbage-read", &[]);
    shows("0: w x 1 | 1: r x 2", ReadUncommitted, "garbage-read", &[]);
    shows("0: w x 1, w y 2 | 1: r x 2", ReadUncommitted, "garbage-read", &[]);
    shows("0: append x 1 | 1: r x [1,1]", ReadUncommitted, "duplicate-elements", &[]);
}

#[test]
fn dirty_reads_break_read_committed() {
    for (script, name) in [
        ("0 fail: append x 1 | 1: r x [1]", "G1a"),
        ("0 fail: w x 1 | 1: r x 1", "G1a"),
        ("0: append x 1, append x 2 | 1: r x [1]", "G1b"),
        ("0 info: w x 1, w x 2 | 1: r x 1", "G1b"),
        ("0: append x 1, r y [1] | 1: append y 1, r x [1]", "G1c"),
        ("0: w x 1, r y 1 | 1: w y 1, r x 1", "G1c"),
        ("0: r x [1], append x 1", "future-read"),
        ("0: r x 1, w x 1", "future-read"),
        ("0: append x 1, r x []", "internal"),
        ("0: w x 1, r x null", "internal"),
        ("0: append x 1 | 1: append x 2 | 2: r x [1] | 3: r x [2]", "incompatible-order"),
        ("0: append x 1, append x 2 | 1: r x [2]", "incompatible-order"),
    ] {
        shows(script, ReadCommitted, name, &[ReadUncommitted]);
    }
    let dirty = shows("0 fail: append x 1 | 1: append x 2 | 2: r x [1,2]", ReadCommitted, "G1a", &[]);
    assert_eq!(dirty.anomalies[1].name, "dirty-update");
}

#[test]
fn a_dirty_read_of_a_time_out_that_rolled_back_is_no_write_cycle() {
    let script = "0 info: append x 1, append y 1 | 1: r x [1] | 2: append x 2, append y 2 | 3: r y [2]";
    shows(script, ReadCommitted, "G1c", &[ReadUncommitted]);
}

#[test]
fn cycles_have_elles_names() {
    let g0 = "0: append x 1, append y 1 | 1: append x 2, append y 2 | 2: r x [1,2], r y [2,1]";
    shows(g0, ReadUncommitted, "G0", &[]);
    let skew = shows(
        "0: append x 1, append y 1 | 1: r x [], r y [1]",
        SnapshotIsolation,
        "G-single",
        &[ReadCommitted],
    );
    assert_eq!(skew.summary, r#"T2 missed T0's write to key x, yet saw its write to key y: read skew."#);
    assert_eq!(
        skew.anomalies[0].steps,
        [
            "T2 read T0's 1 in key y, so T0 comes before T2.",
            "T2 read key x without T0's 1, so T2 comes before T0.",
            "So T0 comes before itself, which is impossible."
        ]
    );
    for script in ["0: r x [], append y 1 | 1: r y [], append x 1", "0: r x null, w y 1 | 1: r y null, w x 1"]
    {
        let skew = shows(script, RepeatableRead, "G2-item", &[StrongSessionSnapshotIsolation]);
        assert!(skew.summary.contains("write skew"), "{}", skew.summary);
    }
}

#[test]
fn process_and_realtime_variants() {
    // `P` runs the last transaction but one: the process of the first, or another.
    for (script, name, session, strong, weak) in [
        (
            "0: append x 1 | P: append x 2 | 2: r x [2,1]",
            "G0",
            StrongSessionSerializable,
            StrictSerializable,
            Serializable,
        ),
        ("0: r x [1] | P: append x 1", "G1c", StrongSessionSerializable, StrictSerializable, Serializable),
        (
            "0: append x 1 | P: r x []",
            "G-single",
            StrongSessionSnapshotIsolation,
            StrongSnapshotIsolation,
            Serializable,
        ),
        (
            "0: w x 1 | 0: w x 2 | P: r x 1",
            "G-single",
            StrongSessionSerializable,
            StrictSerializable,
            Serializable,
        ),
    ] {
        shows(&script.replace('P', "0"), session, &format!("{name}-process"), &[weak]);
        shows(&script.replace('P', "1"), strong, &format!("{name}-realtime"), &[weak, session]);
    }
    let fork = "0: append x 1 | 0: r y [] | 1: append y 1 | 1: r x []";
    shows(fork, StrongSessionSnapshotIsolation, "G-nonadjacent-process", &[Serializable]);
    let skew = "0: append x 1 | 0: r y [] | 1: append y 1, r x []";
    shows(
        skew,
        StrongSessionSerializable,
        "G2-item-process",
        &[StrongSessionSnapshotIsolation, Serializable],
    );
}

#[test]
fn lost_updates_and_changed_reads_are_allowed_at_read_committed() {
    for level in [RepeatableRead, SnapshotIsolation] {
        shows("0: r x [], append x 1 | 1: r x [], append x 2", level, "lost-update", &[ReadCommitted]);
        shows("0: w x 1 | 0: r x 1, w x 2 | 1: r x 1, w x 3", level, "lost-update", &[ReadCommitted]);
        shows("0: append x 1 | 1: r x [], r x [1]", level, "internal", &[ReadCommitted]);
        shows("0: w x 1 | 1: r x null, r x 1", level, "internal", &[ReadCommitted]);
    }
}

#[test]
fn long_fork() {
    let script = "0: w x 1 | 1 info: w y 1 | 2: r x 1, r y null | 3: r x null, r y 1";
    let judgement = shows(script, SnapshotIsolation, "G-nonadjacent", &[ReadCommitted]);
    assert_eq!(judgement.summary, "T4 saw T0 but not T2, while T6 saw T2 but not T0: a long fork.");
}

#[test]
fn sequential() {
    let script = "0: w x 1 | 0: w z 1 | 0: w y 1 | 1: r y 1 | 1: r x null";
    let judgement = shows(script, StrongSessionSnapshotIsolation, "G-single-process", &[Serializable]);
    let Picture::Cycle { edges } = &judgement.anomalies[0].picture else { panic!("{judgement:#?}") };
    let hops: Vec<_> = edges.iter().map(|edge| (edge.from, edge.kind.as_str())).collect();
    assert_eq!(hops, [(0, "process"), (4, "wr"), (6, "process"), (8, "rw")]);
}

#[test]
fn a_fractured_read_of_blind_writes() {
    shows(
        "0: w x 1, w y 1 | 1: w x 2, w y 2 | 2: r x 1, r y 2",
        SnapshotIsolation,
        "G-single",
        &[ReadCommitted],
    );
}

#[test]
fn write_skew_is_not_allowed_between_writers_of_one_key() {
    let script = "0: r x [], append y 1, append z 1 | 1: r y [], append x 1, append z 2";
    shows(script, SnapshotIsolation, "G-single", &[ReadCommitted]);
}

#[test]
fn many_readers_of_a_version_come_before_its_many_overwriters() {
    for (write, empty, one) in [("append", "[]", "[1]"), ("w", "null", "1")] {
        let crowd = format!(
            "0: r x {empty} | 1: r x {empty} | 2: r x {empty}, {write} x 1 | 3: {write} x 2 | 4: {write} x 3, {write} y 1"
        );
        assert_eq!(judge(&crowd, StrictSerializable).verdict, Verdict::Valid);
        shows(
            &format!("{crowd} | 5: r y {one}, r x {empty}"),
            SnapshotIsolation,
            "G-single",
            &[ReadCommitted],
        );
        shows(&format!("{crowd} | 5: r x {empty}"), StrictSerializable, "G-single-realtime", &[Serializable]);
        shows(&crowd.replace("2: r", &format!("2: r y {one}, r")), Serializable, "G-single", &[]);
    }
}

#[test]
fn a_time_out_may_take_effect_late_or_never() {
    for script in [
        "0 info: append x 1 | 0: r x null | 1: r x [] | 1: r x [1]",
        "0 info: w x 1 | 0: w x 2 | 1: r x 2 | 1: r x 1",
        "0 info: append x 1, r x [7] | 1 fail: r x [8] | 2: append x 2 | 2: r x [2]",
    ] {
        assert_eq!(judge(script, StrictSerializable).verdict, Verdict::Valid, "{script}");
    }
}

#[test]
fn the_weak_levels_differ_in_what_a_read_must_reflect() {
    for (w, none, one) in [("append", "[]", "[1]"), ("w", "null", "1")] {
        let pair = format!("0: {w} x 1, {w} y 1");
        shows(
            &format!("{pair} | 1: r x {one}, r y {none}"),
            MonotonicAtomicView,
            "fractured-read",
            &[ReadCommitted],
        );
        shows(
            &format!("{pair} | 1: r y {none}, r x {one}"),
            ReadAtomic,
            "fractured-read",
            &[MonotonicAtomicView],
        );
        shows(&format!("{pair} | 1: r x {none}, r x {one}"), ReadAtomic, "internal", &[MonotonicAtomicView]);
        let chain = format!("0: {w} x 1 | 1: r x {one}, {w} y 1 | 2: r y {one}, r x {none}");
        shows(&chain, Causal, "causality-violation", &[ReadAtomic]);
        shows(
            &format!("0: {w} x 1 | 0: r x {none}"),
            Causal,
            "causality-violation",
            &[ReadAtomic, Serializable],
        );
        let fork = format!("0: {w} x 1 | 1: {w} y 1 | 2: r x {one}, r y {none} | 3: r x {none}, r y {one}");
        shows(&fork, SnapshotIsolation, "G-nonadjacent", &[Causal]);
    }
    let crossed = "0: w x 1, w y 1 | 1: w x 2, w y 2 | 2: r x 1, r y 2";
    shows(crossed, ReadAtomic, "fractured-read", &[MonotonicAtomicView]);
}

#[test]
fn causality_is_followed_through_hundreds_of_processes() {
    let relay = Vec::from_iter((1..200).map(|at| format!("{at}: r {} 1, w {at} 1", at - 1))).join(" | ");
    let script = |read| format!("0: w 0 1 | {relay} | 200: r 199 1, r 70 {read}");
    assert_eq!(judge(&script("1"), Causal).verdict, Verdict::Valid);
    shows(&script("null"), Causal, "causality-violation", &[ReadAtomic]);
}

#[test]
fn a_value_may_be_written_twice() {
    for script in [
        "0: w x 1 | 1: w x 2 | 2: w x 1 | 3: r x 1",
        "0 fail: w x 1 | 0: w x 1 | 1: r x 1",
        "0: w x 1 | 0: w x 2 | 1 info: w x 1 | 2: r x 2 | 2: r x 1",
        "0: append x 1 | 1: append x 2 | 2: append x 1 | 3: r x [1,2,1]",
    ] {
        assert_eq!(judge(script, StrictSerializable).verdict, Verdict::Valid, "{script}");
    }
    shows(
        "0: w x 1 | 1: w x 1 | 2: w x 2 | 3: r x 1",
        StrictSerializable,
        "G-single-realtime",
        &[Serializable],
    );
    shows("0: append x 1 | 1: append x 1 | 2: r x [1,1,1]", ReadUncommitted, "duplicate-elements", &[]);
    shows("0: append x 1 | 1 fail: append x 1 | 2: r x [1,1]", ReadCommitted, "G1a", &[ReadUncommitted]);
}

#[test]
fn a_pass_has_no_caveat() {
    for level in [ReadUncommitted, SnapshotIsolation, Serializable] {
        assert_eq!(judge("0: w x 1 | 1: w x 2 | 2: r x 2", level).notes, [""; 0]);
    }
}

#[test]
fn a_history_with_no_order_is_checked_at_the_levels_that_need_none() {
    let skew = ["[[:r :m []] [:append :n 5]]", "[[:r :n []] [:append :m 6]]"];
    let results = skew.map(|txn| format!("{{:process 0, :type :ok, :value {txn}}}\n")).concat();
    let nameless =
        skew.map(|txn| format!("{{:type :invoke, :value {txn}}}\n{{:type :ok, :value {txn}}}\n")).concat();
    for (text, refused, advice) in [
        (results, StrictSerializable, "no calls; try --consistency strong-session-serializable"),
        (nameless, Causal, "`process`; try --consistency read-atomic"),
    ] {
        let history = History::from_bytes(text.as_bytes()).unwrap();
        assert_eq!(check(&history, LISTS, Serializable).anomalies[0].name, "G2-item");
        let pass = check(&history, LISTS, SnapshotIsolation);
        assert_eq!(pass.satisfies.last(), Some(&SnapshotIsolation));
        let error = try_check(&history, LISTS, refused).unwrap_err().to_string();
        assert!(error.ends_with(advice), "{error}");
    }
}

#[test]
fn strong_serializable_is_elles_name_for_strict() {
    assert_eq!(
        serde_json::from_value::<Consistency>(json!("strong-serializable")).unwrap(),
        StrictSerializable
    );
    assert_eq!(clap::ValueEnum::from_str("strong-serializable", false), Ok(StrictSerializable));
}

#[test]
fn a_run_that_reads_or_writes_nothing_proves_nothing() {
    for script in ["0: w x 1 | 1 fail: r x null", "0 fail: w x 1 | 1: r x null"] {
        let run = script_of(script).note(&Note::FinalReads).finish().unwrap();
        assert_eq!(check(&run, REGISTERS, Serializable).verdict, Verdict::Unknown, "{script}");
        assert_eq!(judge(script, Serializable).notes.len(), 1, "{script}");
    }
}

#[test]
fn histories_of_another_kind_are_refused() {
    let error = |script, model| try_check(&history(script), model, Serializable).unwrap_err().to_string();
    assert!(error("0: w x 1", LISTS).contains("[append, key, element]"));
    assert!(error("0: w x null", REGISTERS).contains("but null"));
    let level = try_check(&history("0: w x 1"), REGISTERS, Linearizable).unwrap_err().to_string();
    assert!(level.starts_with("`linearizable` is for sets and counters"), "{level}");
}
