//! Histories whose verdicts and witnesses are worked out by hand.

use serde_json::Value;

use super::{judge, outcome, settings};
use crate::checker::{Budget, Models, Settings};
use crate::history::{Builder, History, Note};

/// Operations separated by `|`, each by a process of its own: `heal`, or a function, its argument, and its
/// result or `fail` or `info`. With `...` before that result, it ends only at the next `end`.
fn script(script: &str) -> History {
    let (mut history, mut open) = (Builder::new(), std::collections::VecDeque::new());
    let json = |text: &str| text.parse::<Value>().unwrap();
    for (process, operation) in (0..).zip(script.split('|')) {
        match operation.split_whitespace().collect::<Vec<_>>()[..] {
            ["heal"] => history.note(&Note::FinalReads),
            ["end"] => open.pop_front().map(|(process, result)| history.ok(process, result)).unwrap(),
            [f, argument, "fail"] => history.call(process, f, json(argument)).fail(process),
            [f, argument, "info"] => history.call(process, f, json(argument)).info(process),
            [f, argument, "...", result] => {
                open.push_back((process, json(result)));
                history.call(process, f, json(argument))
            }
            [f, argument, result] => history.call(process, f, json(argument)).ok(process, json(result)),
            [f, argument] => history.call(process, f, json(argument)).ok(process, json(argument)),
            _ => panic!("{operation}"),
        };
    }
    history.finish().unwrap()
}

fn expect(model: &str, cases: &[(&str, &str)]) {
    for (operations, expected) in cases {
        assert_eq!(outcome(&judge(model, &script(operations))), *expected, "{operations}");
    }
}

#[test]
fn queues() {
    expect(
        "queue",
        &[
            ("enqueue 1 | enqueue 2 info | enqueue 3 fail | dequeue null 1 | drain null [2]", "valid"),
            ("enqueue 1 | enqueue 2 | drain null [2]", "lost-message"),
            ("enqueue 1 | enqueue 2 | dequeue null info | drain null [2]", "valid"),
            ("enqueue 1 | enqueue 2 | dequeue null info | drain null []", "lost-message"),
            ("enqueue 1 | enqueue 2 | dequeue null 2 | dequeue null info", "lost-message"),
            ("enqueue 1 | enqueue 2 | dequeue null info | dequeue null 2 | dequeue null 1", "out-of-order"),
            ("enqueue 1 | enqueue 2 | drain null [2,1]", "out-of-order"),
            ("enqueue 1 | dequeue null null | dequeue null 1", "false-empty"),
            (
                "enqueue 1 | dequeue null ... null | enqueue 2 | dequeue null 1 | end | dequeue null 2",
                "false-empty",
            ),
            (
                "enqueue 1 | dequeue null ... null | dequeue null 1 | enqueue 2 | end | dequeue null 2",
                "valid",
            ),
            ("enqueue 1 | dequeue null 1 | dequeue null 1", "duplicate-message"),
            ("enqueue 1 fail | dequeue null 1", "failed-enqueue-present"),
            ("dequeue null 1 | enqueue 1 info", "garbage-read"),
            ("enqueue 1 | enqueue 2 | drain null info | drain null []", "unknown"),
            ("enqueue 1 | enqueue 2 | heal | dequeue null 1", "unknown"),
            ("enqueue 1 | enqueue 1 | dequeue null 1 | dequeue null 1", "valid"),
            ("enqueue 1 | enqueue 1 | drain null [1]", "unknown"),
        ],
    );
    expect(
        "eventual queue",
        &[
            ("enqueue 1 | enqueue 2 | dequeue null null | dequeue null 2 | drain null [1]", "valid"),
            ("enqueue 1 | enqueue 2 | dequeue null 2 | heal | dequeue null null", "lost-message"),
            ("enqueue 1 | enqueue 2 | dequeue null 2 | dequeue null info | drain null []", "valid"),
            ("enqueue 1 | enqueue 2 | dequeue null 2 | dequeue null null", "unknown"),
            ("enqueue 1 | drain null [1,1]", "duplicate-message"),
        ],
    );
}

#[test]
fn a_thousand_concurrent_enqueues_are_decided() {
    let enqueues: String = (0..1000).map(|message| format!("enqueue {message} ... {message} | ")).collect();
    let backwards = serde_json::json!(Vec::from_iter((0..1000).rev()));
    expect("queue", &[(&format!("{enqueues}{}drain null {backwards}", "end | ".repeat(1000)), "valid")]);
}

#[test]
fn a_drain_that_is_a_set_has_no_order() {
    let edn = "{:process 0 :type :invoke :f :enqueue :value 1} {:process 0 :type :ok :f :enqueue :value 1}
        {:process 0 :type :invoke :f :enqueue :value 2} {:process 0 :type :ok :f :enqueue :value 2}
        {:process 0 :type :invoke :f :drain} {:process 0 :type :ok :f :drain :value #{2 1}}";
    assert_eq!(outcome(&judge("queue", &History::from_bytes(edn.as_bytes()).unwrap())), "valid");
}

#[test]
fn logs() {
    let two = |rest: &str| format!("append 7 [1,7] | append 8 [3,8] | {rest}");
    expect(
        "log",
        &[
            (&two("append 9 info | poll null [[1,7]] | poll 2 [[3,8],[4,9]] | heal | poll 5 []"), "valid"),
            (&two("poll 0 [[3,8]]"), "lost-message"),
            (&two("poll 0 [[1,7]] | heal | poll 2 []"), "lost-message"),
            (&two("append 9 [3,9] | poll 0 [[1,7],[3,9]]"), "lost-message"),
            (&two("poll 0 [[3,8]] | poll 0 [[1,7]]"), "skipped-message"),
            (&two("poll 2 [] | poll 2 [[3,8]]"), "stale-poll"),
            (&two("poll 2 [[1,7],[3,8]]"), "poll-went-back"),
            (&two("poll 0 [[1,8],[3,8]]"), "readers-disagree"),
            (&two("poll 3 [[3,8],[4,7]]"), "duplicate-message"),
            (&two("append 9 [2,9]"), "out-of-order"),
            (&two("append 9 fail | poll 4 [[4,9]]"), "failed-append-present"),
            (&two("heal | poll 0 [[1,7]]"), "unknown"),
        ],
    );
    expect(
        "eventual log",
        &[
            (&two("poll 2 [] | heal | poll 2 [[3,8]]"), "valid"),
            (&two("poll 2 [[3,8]] | heal | poll 2 []"), "lost-message"),
        ],
    );
}

#[test]
fn watches() {
    let two = |rest: &str| format!("write [0,7] [2,[0,7]] | write [0,null] [3,[0,null]] | {rest}");
    expect(
        "watch",
        &[
            (&two(r#"watch 0 [] | watch 0 {"compacted":3} | heal | watch 3 [[3,[0,null]]]"#), "valid"),
            (&two("write [1,8] [4,[1,8]] | watch 3 [[4,[1,8]]]"), "missed-change"),
            (&two("watch 3 [[2,[0,7]],[3,[0,null]]]"), "watch-went-back"),
            (&two("watch 0 [[2,[0,7]]] | heal | watch 3 []"), "unknown"),
        ],
    );
}

#[test]
fn locks() {
    let two = |rest: &str| format!("acquire null 1 | write 1 | acquire null 2 | {rest}");
    expect(
        "lock",
        &[
            (&two("write 1 | write 2 | write 1 fail | release 2 | read null 2"), "valid"),
            (&two("write 2 | write 1"), "stale-holder"),
            (&two("read null ... 1 | write 2 | write 1 info | end"), "valid"),
            (&two("write 2 | write 1 info | read null 1"), "value-went-back"),
            (&two("acquire null 2"), "duplicate-token"),
            (&two("acquire null 1"), "token-went-back"),
            (&two("write 2 fail | read null 2"), "garbage-read"),
        ],
    );
    expect(
        "eventual lock",
        &[(&two("write 2 | read null 1"), "valid"), (&two("write 2 | write 1"), "stale-holder")],
    );
}

#[test]
fn a_witness_tells_its_story() {
    let story = |model, operations| judge(model, &script(operations)).anomalies[0].steps.join("\n");
    assert_eq!(
        story("queue", "enqueue 1 | enqueue 2 | dequeue null 2"),
        "Message 1 was in the queue: the enqueue by process 0 (#0) was acknowledged.
Then the dequeue by process 2 (#4) returned message 2, which was enqueued later.
Nothing ever returned message 1."
    );
    assert_eq!(
        story("queue", "enqueue 1 | dequeue null ... null | enqueue 2 | dequeue null 1 | end | dequeue null 2"),
        "Message 1 was in the queue once the enqueue by process 0 (#0) was acknowledged, until the dequeue by process 3 (#5) began.
Message 2 was in the queue once the enqueue by process 2 (#3) was acknowledged, until the dequeue by process 5 (#8) began.
That leaves no moment of the dequeue by process 1 (#2) at which the queue was empty."
    );
    assert_eq!(
        story("watch", "write 7 [2,7] | write 8 [3,8] | watch 2 [[3,8]]"),
        "The write by process 0 (#0) was acknowledged with change 7 at revision 2.
The watch by process 2 (#4) asked for revision 2 and later.
But the watch by process 2 (#4) passed over it, to revision 3."
    );
    assert_eq!(
        story("lock", "acquire null 1 | acquire null 2 | write 2 | write 1"),
        "The acquire by process 0 (#0) got the lock, with token 1.
The acquire by process 1 (#2) got the lock, with token 2.
The write by process 2 (#4) wrote token 2.
Only then did the write by process 3 (#6) begin, with the old token 1, and it succeeded."
    );
}

#[test]
fn keys_are_checked_apart() {
    let history =
        script("enqueue [0,1] | enqueue [1,2] | dequeue [1,null] [1,2] | dequeue [0,null] [0,null]");
    let settings = Settings { independent: true, ..settings("queue") };
    let judgement = Models::default().check(&history, &settings, &Budget::default()).unwrap();
    assert!(judgement.summary.starts_with("On key 0: Message 1 was lost"), "{}", judgement.summary);
}

#[test]
fn a_history_of_another_shape_is_refused() {
    for (model, operations, remedy) in [
        ("queue", "push 1", "queue has `enqueue`, `dequeue` and `drain`"),
        ("queue", "enqueue null", "null stands for an empty queue"),
        ("queue", "drain null 1", "a drain returns a list"),
        ("log", "append 7", "returns [position, message]"),
        ("log", "append 7 [7,1]", "returns [position, message]"),
        ("log", "poll 0 [7]", "a list of [position, message]"),
        ("watch", "poll 0 []", "watch has `write` and `watch`"),
        ("lock", "acquire null", "`--model mutex` needs none"),
    ] {
        let error = Models::default().check(&script(operations), &settings(model), &Budget::default());
        assert!(error.as_ref().is_err_and(|error| error.to_string().contains(remedy)), "{error:?}");
    }
}
