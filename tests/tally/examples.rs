//! Histories whose verdicts and witnesses are worked out by hand.

use chaos::checker::{Budget, Consistency, Judgement, Models, Settings, Verdict};
use chaos::history::{Builder, Note};
use serde_json::{Value, json};

/// Records separated by `|`: `heal`, or a process, then `add` or `read` and a value. The operation
/// is called and is `ok`, unless `fail` or `info` follows, or `open`, which `PROCESS ok` ends. It may also
/// be marked `final`, or go to a node such as `n1`.
fn try_check(script: &str, settings: &Settings) -> Result<Judgement, String> {
    let mut history = Builder::new();
    let mut values = vec![Value::Null; 10];
    for record in script.split('|') {
        let words: Vec<&str> = record.split_whitespace().collect();
        let Ok(process) = words[0].parse::<u32>() else {
            history.note(&Note::FinalReads);
            continue;
        };
        let value = &mut values[process as usize];
        if words.len() > 2 {
            *value = words[2].parse().unwrap();
            history.record(json!({
                "process": process, "type": "invoke", "f": words[1], "value": (words[1] != "read").then_some(&*value),
                "final?": words.contains(&"final"), "node": words[3..].iter().find(|word| word.starts_with('n')),
            }));
        }
        match words[words.len() - 1] {
            "open" => &mut history,
            "fail" => history.fail(process),
            "info" => history.info(process),
            _ => history.ok(process, &value),
        };
    }
    Models::default()
        .check(&history.finish().unwrap(), settings, &Budget::default())
        .map_err(|it| it.to_string())
}

fn check(model: &str, script: &str) -> Judgement {
    try_check(script, &Settings::new(model)).unwrap()
}

fn check_at(model: &str, level: Consistency, script: &str) -> Judgement {
    try_check(script, &Settings { consistency: Some(level), ..Settings::new(model) }).unwrap()
}

/// The position of the call that first shows the gravest anomaly.
fn culprit(judgement: &Judgement) -> u64 {
    judgement.anomalies[0].first_shown_by().unwrap().index
}

/// The names of the anomalies, or else the verdict.
fn outcome(judgement: &Judgement) -> String {
    let names: Vec<&str> = judgement.anomalies.iter().map(|anomaly| anomaly.name.as_str()).collect();
    if names.is_empty() { judgement.verdict.to_string() } else { names.join(" ") }
}

#[test]
fn sets() {
    for (script, expected) in [
        ("0 add 1 | 1 add 2 info | 2 add 3 fail | heal | 0 read [1] | 3 read [2,1] | 4 read [1]", "valid"),
        ("0 add 1 | 0 add 2 | heal | 0 read [2]", "lost-element"),
        ("0 add 1 | heal | 0 read null", "lost-element"),
        ("0 add 1 | heal | 1 read [] | 2 read [1]", "lost-element"),
        ("0 add 1 | heal | 1 read [] | 1 read [1]", "valid"),
        ("0 add 1 | 1 add 2 info | 0 read [1,2] | heal | 0 read [1]", "lost-element"),
        ("0 add 1 | 0 read [1,7] | heal | 0 read [1]", "garbage-read"),
        ("0 add 1 | 0 read 1 | heal | 0 read [1]", "garbage-read"),
        ("0 read [1] | 0 add 1 | heal | 0 read [1]", "garbage-read"),
        ("0 add 1 | heal | 0 read [1,1]", "duplicate-elements"),
        ("0 add 1 | 0 add 2 | heal | 0 read [1,1]", "lost-element duplicate-elements"),
        ("0 add 1 | 0 add 2 fail | heal | 0 read [1,2]", "failed-add-present"),
        ("0 add 1 fail | 0 add 1 | heal | 0 read [1]", "valid"),
        ("0 add 1 | 0 read [1] | heal | 0 read null fail", "unknown"),
        ("0 broadcast 1 | 0 read [1]", "valid"),
        ("0 add 1 | 1 read [] final | 2 read [1] final", "lost-element"),
        ("0 add 1 | 1 read [1] final | 2 read []", "valid"),
        ("0 add 1 | 1 read [] | 2 read null final info", "unknown"),
        ("0 add 1 | heal | 1 read [] n1 | 2 read [1] n1", "valid"),
        ("0 add 1 | heal | 1 read [] n1 | 1 read [1] n2", "lost-element"),
        ("0 add 1 | heal | 1 read [1] n1 | 2 read null n2 open", "unknown"),
        ("0 add 1 | heal | 1 read null n1 info | 2 read [1] n1", "valid"),
        // With no note or mark, the last read is the final one.
        ("0 add 1", "unknown"),
        ("0 read [] | 0 add 1 | heal", "unknown"),
        ("0 add 1 | 1 read [] | 2 read [1]", "valid"),
        ("0 add 1 | 1 read [1] | 2 read []", "lost-element"),
        ("0 add 1 | 0 add 2 open | 1 read [1] open | 0 ok | 1 ok", "valid"),
    ] {
        assert_eq!(outcome(&check("set", script)), expected, "{script}");
    }
}

#[test]
fn stale_reads_and_lost_elements_are_counted() {
    let stale =
        check("set", "0 add 1 | 1 read [] | 0 add 2 | 1 read [1] | 1 read [1,2] | heal | 1 read [1,2]");
    assert_eq!(stale.verdict, Verdict::Valid);
    assert!(stale.notes[0].ends_with("2 of 4."), "{stale:#?}");
    let lost = check("set", "0 add 1 | 0 add 2 | 0 add 3 | heal | 1 read [2,3] | 2 read [2]");
    assert_eq!(lost.anomalies[0].count, 2);
    assert!(lost.summary.contains("but the read by process 1 (#7) lacks it"), "{}", lost.summary);
}

#[test]
fn a_run_that_was_stopped_before_its_final_reads_has_lost_nothing() {
    let stopped = Settings { final_reads: true, ..Settings::new("set") };
    let script = "0 add 1 | 1 read [1] | 2 read []";
    assert_eq!(outcome(&try_check(script, &stopped).unwrap()), "unknown");
    let fresh = Settings { consistency: Some(Consistency::Linearizable), ..stopped };
    assert_eq!(outcome(&try_check(script, &fresh).unwrap()), "stale-read");
}

#[test]
fn a_loss_is_placed_at_the_first_read_that_shows_it() {
    for (script, first) in [
        // The read at 2 is only stale, since a later one has the element.
        ("0 add 1 | 1 read [] | 2 read [1] | 2 read [] | 1 read [] | heal | 1 read [] | 2 read []", 6),
        ("0 add 1 | 0 add 2 | 1 read [1,2] | 1 read [1] | 1 read [] | heal | 1 read []", 6),
        ("1 read [] | 0 add 1 | 1 read [] | heal | 1 read []", 4),
        // Only n2 has lost it.
        (
            "0 add 1 | 1 read [] n1 | 2 read [1] n2 | 3 read [] n2 | 1 read [1] n1 | heal | 1 read [1] n1 | 2 read [] n2",
            6,
        ),
        ("0 add [1,1] | 0 add [2,1] | 0 read [2,[]] | 0 read [1,[]]", 4),
    ] {
        let settings = Settings { independent: script.starts_with("0 add ["), ..Settings::new("set") };
        let judgement = try_check(script, &settings).unwrap();
        assert_eq!((outcome(&judgement).as_str(), culprit(&judgement)), ("lost-element", first), "{script}");
    }
    assert_eq!(
        check("set", "0 add 7 n1 | 1 read [7] n2 | 1 read [] n2 | heal | 1 read [] n2").anomalies[0].steps,
        [
            "Element 7 was in the set: the add on n1 (#0) had been acknowledged.",
            "The last to have it was the read on n2 (#2).",
            "Then the read on n2 (#4) lacks it, and so does every later read, up to the final one (#7).",
        ]
    );
}

#[test]
fn a_linearizable_set_has_every_read_fresh_and_in_one_order() {
    for (script, expected, first) in [
        ("0 add 1 | 1 read [] | 1 read [] | 1 read [1]", "stale-read", 2),
        ("0 add 1 | 2 add 2 info | 1 read [1,2] | 3 read [1] | 1 read [1,2]", "stale-read", 6),
        ("1 read [2] open | 0 add 1 | 0 add 2 | 1 ok | 1 read [1,2]", "incompatible-order", 0),
        (
            "0 add 1 open | 1 add 2 open | 2 read [1] open | 3 read [2] | 2 ok | 0 ok | 1 ok | 0 read [1,2]",
            "incompatible-order",
            2,
        ),
    ] {
        let judgement = check_at("set", Consistency::Linearizable, script);
        assert_eq!((outcome(&judgement).as_str(), culprit(&judgement)), (expected, first), "{script}");
        assert_eq!(outcome(&check_at("set", Consistency::Eventual, script)), "valid", "{script}");
    }
}

#[test]
fn counters() {
    for (script, expected) in [
        ("0 read null | 0 add 2 | 0 add 5 fail | 0 read 2", "valid"),
        ("0 add 2 | 0 read 1", "counter-too-low"),
        ("0 add 2 | 0 add 5 fail | 0 read 7", "counter-too-high"),
        ("0 add 2 | 1 add 5 info | 2 add -1 info | 0 read 7 | 0 read 6", "valid"),
        ("0 add 2 | 1 add 5 info | 2 add -1 info | 0 read 1 | 0 read 7", "counter-too-high"),
        ("0 add 1 | 1 add 5 info | 0 read 6 | 0 read 1", "counter-too-low"),
        // The add that timed out would hide the one that is lost.
        ("1 add 1 info | 0 read 1 | 0 add 1 | 0 read 1", "counter-too-low"),
        ("1 add 5 info | 0 add 2 | 0 add 2 | 0 read 7", "garbage-read"),
        ("1 add 2 info | 2 add 3 info | 0 read 2 | 0 read 3", "incompatible-order"),
        ("1 add 1 open | 0 read 1 | 1 ok | 0 read 1", "valid"),
        ("0 add 2 | 1 add 5 info | 2 add -1 info | 0 read 0 | 0 read 8", "counter-too-low counter-too-high"),
        ("0 add 1 | 1 read 3 open | 0 add 2 | 1 ok", "valid"),
        ("0 add 1 | 1 read 1 open | 0 add -2 | 1 ok", "valid"),
        ("0 add 1 | 1 read 3 | 0 add 2", "counter-too-high"),
        ("0 add 9223372036854775807 | 0 add 1 | 0 read -9223372036854775808", "counter-too-low"),
        ("0 add 1 | 0 read \"1\"", "garbage-read"),
        ("0 read 0 | 0 add 1 | heal", "unknown"),
        ("0 add 1", "valid"),
    ] {
        assert_eq!(outcome(&check("counter", script)), expected, "{script}");
    }
}

#[test]
fn a_pass_says_whether_every_order_was_tried_and_reads_bind_either_way() {
    assert_eq!(
        check("counter", "1 add 1 info | 0 add 1 | 0 read 2").summary,
        "Reads: 1; the counter is linearizable."
    );
    let beyond_search = "1 add 1 info | ".repeat(70) + "0 add 1 | 0 read 71";
    assert!(check("counter", &beyond_search).summary.ends_with("given the reads before it."));
    assert_eq!(outcome(&check("counter", &(beyond_search + "| 0 read 70"))), "counter-too-low");
}

#[test]
fn an_eventual_counter_needs_only_its_final_reads_fresh() {
    for (script, expected) in [
        ("0 add 3 | 1 read 0 | 1 add 2 | 0 read 3 | 0 read 5 final | 1 read 5 final", "valid"),
        ("0 add 3 | 1 read 0 final | 0 read 3 final", "counter-too-low"),
        ("0 add 3 | 1 read 4 | 0 read 3 final", "counter-too-high"),
        ("0 add 1 | 1 add 3 info | 2 read 3 | 0 read 1 final", "counter-too-low"),
        ("0 add 3 | 1 read 0 | 0 read null final info", "unknown"),
        // A log does not mark its final reads. If they all failed, no earlier read stands in for them.
        ("0 add 3 | 1 read 3 | 0 add 2 | 0 read null info | 1 read null fail", "unknown"),
        ("0 add 3 | 1 read 0 | 0 add 2 | 0 read null info", "unknown"),
        ("0 add 3 | 1 read 0 | 0 add 2 | 1 read 5 | 0 read null info", "valid"),
    ] {
        assert_eq!(outcome(&check_at("counter", Consistency::Eventual, script)), expected, "{script}");
    }
    let hints = |script| check("counter", script).notes.concat().contains("--consistency eventual");
    assert!(hints("0 add 3 | 1 read 0 | 1 read 3") && !hints("0 add 3 | 1 read 0 | 1 read 0"));
}

#[test]
fn a_counter_that_goes_back_is_shown_with_the_read_before() {
    let script = "0 add 1 | 1 add 5 info | 0 read 6 | 0 read 1 | heal | 0 read 1";
    let anomaly = &check("counter", script).anomalies[0];
    assert_eq!(Vec::from_iter(anomaly.operations.iter().map(|op| op.index)), [4, 6]);
    assert_eq!(
        anomaly.summary,
        "The read by process 0 (#4) returned 6, so later the counter had to be at least 6, but the read by \
         process 0 (#6) returned 1."
    );
    let stored = try_check(script, &Settings { final_reads: true, ..Settings::new("counter") }).unwrap();
    assert!(stored.verdict == Verdict::Valid && stored.notes[0].contains("linearizable"), "{stored:#?}");
}

#[test]
fn initial_states_and_independent_keys() {
    for (model, initial, script, expected) in [
        ("counter", json!(5), "0 add [1,2] | 0 add [2,3] | 0 read [1,7] | 0 read [2,8]", "valid"),
        ("counter", json!(5), "0 add [1,2] | 0 add [2,3] | 0 read [1,7] | 0 read [2,10]", "counter-too-high"),
        ("set", json!([9]), "0 add [1,2] | 0 add [2,3] | 0 read [1,[2,9]] | 0 read [2,[9,3]]", "valid"),
        ("set", json!([9]), "0 add [1,2] | 0 read [1,[2]]", "lost-element"),
        ("set", json!([]), "0 add [1,2] | 0 add [2,3] | 0 read [1,[2]]", "unknown"),
    ] {
        let settings = Settings { initial: Some(initial), independent: true, ..Settings::new(model) };
        assert_eq!(outcome(&try_check(script, &settings).unwrap()), expected, "{script}");
    }
}

/// From the value of an `initial` record, and the `f`, `key` and `value` of operations that succeed in turn.
fn check_records(model: &str, initial: Value, ops: &[(&str, &str, Value)], budget: Budget) -> String {
    let mut history = Builder::new();
    history.record(json!({ "process": "nemesis", "type": "info", "f": "initial", "value": initial }));
    for (f, key, value) in ops {
        history.record(json!({ "process": 0, "type": "invoke", "f": f, "key": key })).ok(0, value);
    }
    let judged = Models::default().check(&history.finish().unwrap(), &Settings::new(model), &budget);
    judged.map_or_else(|error| error.to_string(), |judgement| outcome(&judgement))
}

#[test]
fn the_key_field_and_the_recorded_initial_state_count_as_in_every_model() {
    for (model, initial, reads, expected) in [
        ("counter", json!(5), [json!(6), json!(7)], "valid"),
        ("counter", json!(0), [json!(3), json!(3)], "counter-too-high"),
        ("set", json!([9]), [json!([9, 1]), json!([2, 9])], "valid"),
        ("set", json!([]), [json!([]), json!([1, 2])], "lost-element garbage-read"),
        ("set", json!([9]), [json!([1]), json!([2])], "lost-element"),
    ] {
        let [a, b] = reads;
        let ops = [("add", "a", json!(1)), ("add", "b", json!(2)), ("read", "a", a), ("read", "b", b)];
        assert_eq!(
            check_records(model, initial.clone(), &ops, Budget::default()),
            expected,
            "{model} {ops:?}"
        );
        assert_eq!(check_records(model, initial, &ops, Budget::default().with_memory(100)), "unknown");
    }
    let read = [("txn", "a", json!([["r", "x", [1]]]))];
    assert!(
        check_records("list-append", json!({ "x": [1] }), &read, Budget::default()).contains("starts empty")
    );
}

#[test]
fn histories_of_another_kind_are_refused() {
    assert!(try_check("0 write 1", &Settings::new("set")).unwrap_err().contains("set has `add` and `read`"));
    let isolated = Settings { consistency: Some(Consistency::Serializable), ..Settings::new("set") };
    assert!(try_check("0 add 1", &isolated).unwrap_err().contains("eventual or linearizable"));
    assert!(try_check("0 add 1.5", &Settings::new("counter")).unwrap_err().contains("adds integers"));
}
