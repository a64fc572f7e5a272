//! What a run's own records do to a pass: too little evidence, weak evidence, crashes and corruption.

use std::process::Command;

use serde_json::{Value, json};

/// The history of a run on a register, with times in milliseconds.
#[derive(Default)]
struct Run {
    records: Vec<(u64, Value)>,
}

impl Run {
    fn note(mut self, time: u64, f: &str, value: Value) -> Self {
        self.records.push((time, json!({ "process": "nemesis", "type": "info", "f": f, "value": value })));
        self
    }

    /// In each 10 ms of `span`, the client of `node` makes one request, which takes 5 ms and ends as `outcome`.
    fn client(mut self, node: u64, f: &str, span: std::ops::Range<u64>, outcome: &str) -> Self {
        for time in span.step_by(10) {
            for (time, kind) in [(time + node, "invoke"), (time + node + 5, outcome)] {
                let record =
                    json!({ "process": node, "type": kind, "f": f, "value": 1, "node": format!("n{node}") });
                self.records.push((time, record));
            }
        }
        self
    }

    fn partition(self, node: &str, span: std::ops::Range<u64>) -> Self {
        self.note(
            span.start,
            "inject",
            json!({ "id": 1, "fault": "partition", "nodes": [node], "detail": "" }),
        )
        .note(span.start, "verify", json!({ "id": 1, "held": true, "detail": "" }))
        .note(span.end, "heal", json!({ "id": 1 }))
    }

    /// The exit code of `chaos check`, and its judgement.
    fn check(self) -> (i32, Value) {
        let mut run = self.note(0, "run-started", Value::Null).note(99_000, "run-finished", Value::Null);
        run.records.sort_by_key(|(time, _)| *time);
        let line = |(time, mut record): (u64, Value)| {
            record["time"] = json!(time * 1_000_000);
            format!("{record}\n")
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, run.records.into_iter().map(line).collect::<String>()).unwrap();
        let mut chaos = Command::new(env!("CARGO_BIN_EXE_chaos"));
        let ran =
            chaos.args(["check", "--model", "cas-register", "--initial", "1", "--json"]).arg(file.path());
        let ran = ran.output().unwrap();
        (ran.status.code().unwrap(), serde_json::from_slice(&ran.stdout).expect("a judgement"))
    }
}

/// A writer on n1 and a reader on n2, for ten seconds.
fn busy() -> Run {
    Run::default().client(1, "write", 0..10_000, "ok").client(2, "read", 0..10_000, "ok")
}

#[test]
fn a_pass_says_what_it_rests_on() {
    let (code, judgement) = busy().partition("n2", 2000..4000).check();
    assert_eq!((code, &judgement["weaknesses"]), (0, &Value::Null), "{judgement}");
    assert_eq!(
        judgement["evidence"],
        "2000 of 2000 operations succeeded, in 10.0 s of 10.0; 100% of them overlapped another; \
         during the faults, the struck nodes answered 200 of 200."
    );
}

#[test]
fn a_cluster_that_is_dead_for_nearly_all_of_the_test_is_unknown() {
    let alive = Run::default().client(1, "write", 0..80, "ok").client(2, "read", 0..70, "ok");
    let (code, judgement) = alive.client(1, "write", 80..10_000, "fail").check();
    assert_eq!(code, 2);
    assert!(judgement["summary"].as_str().unwrap().starts_with("The database served in only 0.1 s of 10.0"));
}

#[test]
fn slow_requests_do_not_hide_an_outage() {
    let mut run = Run::default().client(2, "read", 8000..38_000, "fail");
    for call in [0, 4000, 38_000] {
        for (time, kind) in [(call, "invoke"), (call + 4000, "ok")] {
            run.records.push((time, json!({ "process": 1, "type": kind, "f": "read", "value": 1 })));
        }
    }
    let (_, judgement) = run.check();
    assert!(judgement["evidence"].as_str().unwrap().contains("in 8.0 s of 42.0"), "{judgement}");
}

#[test]
fn a_weak_pass_is_marked_with_its_remedy() {
    let alone = Run::default().client(1, "write", 0..10_000, "ok");
    let readers = Run::default().client(1, "read", 0..10_000, "ok").client(2, "read", 0..10_000, "ok");
    for (run, weakness) in [
        (alone, "No two operations overlapped; use more `clients`, or a higher `rate`."),
        (readers, "No write overlapped another operation on its key; use fewer keys"),
        (busy().partition("n1", 2000..4000), "Nobody read from n1 while cut off; use at least two `clients`"),
    ] {
        let (code, judgement) = run.check();
        assert_eq!((code, judgement["weaknesses"].as_array().map(Vec::len)), (0, Some(1)), "{judgement}");
        assert!(judgement["weaknesses"][0].as_str().unwrap().starts_with(weakness), "{judgement}");
    }
}

#[test]
fn a_cut_off_node_that_serves_no_clients_is_no_weakness() {
    let (code, judgement) = busy().partition("standby", 2000..4000).check();
    assert_eq!((code, &judgement["weaknesses"]), (0, &Value::Null), "{judgement}");
}

#[test]
fn a_crash_fails_a_valid_history() {
    let crash = json!({ "node": "n1", "process": "db", "detail": "died of SIGSEGV" });
    let (code, judgement) = busy().note(2000, "crash", crash).check();
    assert_eq!((code, &judgement["verdict"]), (1, &json!("valid")));
    assert_eq!(judgement["crashes"], json!(["db on n1 crashed at 2.000 s: died of SIGSEGV"]));
}

#[test]
fn a_failed_integrity_check_is_an_anomaly() {
    let (code, judgement) =
        busy().note(20_000, "corruption", json!({ "detail": "the hashes differ" })).check();
    assert_eq!((code, &judgement["anomalies"][0]["name"]), (1, &json!("corruption")));
    assert_eq!(judgement["summary"], "The database's own integrity check failed: the hashes differ");
}
