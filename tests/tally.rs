//! `set` and `counter`.

use chaos::checker::{Budget, Judgement, Models, Settings, Verdict};
use chaos::history::{Builder, Note};
use serde_json::{Value, json};

/// Records separated by `|`: `heal`, or a process, then `add` or `read` and a value. The operation
/// is called and is `ok`, unless `fail` or `info` follows, or `open`, which `PROCESS ok` ends.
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
            history.call(process, words[1], if words[1] == "read" { &Value::Null } else { &*value });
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
        // With no note, the last read is the final one.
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
    assert!(lost.summary.starts_with("The read by process 1 (#7) lacks 1"), "{}", lost.summary);
}

#[test]
fn counters() {
    for (script, expected) in [
        ("0 read null | 0 add 2 | 0 add 5 fail | 0 read 2", "valid"),
        ("0 add 2 | 0 read 1", "counter-too-low"),
        ("0 add 2 | 0 add 5 fail | 0 read 7", "counter-too-high"),
        ("0 add 2 | 1 add 5 info | 2 add -1 info | 0 read 1 | 0 read 7", "valid"),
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
    assert!(try_check("0 add 1.5", &Settings::new("counter")).unwrap_err().contains("adds integers"));
}
