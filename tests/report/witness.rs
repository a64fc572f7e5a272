//! A witness points at its cause and shows what its argument uses, in the terminal, in JSON and in the report.

use std::fs;
use std::process::Command;

use chaos::checker::{Anomaly, Case, Dependency, Judgement, Picture};
use chaos::history::History;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::fixture::{
    Records, assert_has, assert_lacks, chaos_report, draw, finish, store, words, write_log,
};

/// What `chaos check` prints for a history, its first anomaly in JSON, and the words of its report.
fn told(history: &str, model: &str) -> (String, Value, String) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("h"), history).unwrap();
    let options: Vec<_> = ["h", "--model"].into_iter().chain(model.split(' ')).collect();
    let check = |more: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
        let output = command.current_dir(&folder).arg("check").args(&options).args(more).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let json: Value = serde_json::from_str(&check(&["--json"])).unwrap();
    assert!(chaos_report(folder.path(), &options).status.success());
    (check(&[]), json["anomalies"][0].clone(), words(&folder.path().join("h.html")))
}

/// Two writes, nineteen kills until 39 s, and a stale read at `time`.
fn stale_read_at(time: u64) -> Records {
    let mut records = Records::default();
    records.op(1, (0, 1), "ok", "write", json!(1));
    records.op(1, (2, 3), "ok", "write", json!(2));
    (1..=19).for_each(|round| records.fault((round * 2000, round * 2000 + 1000), "kill", &["n1"]));
    records.op(2, (time, time + 10), "ok", "read", json!(1));
    records
}

#[test]
fn leads_with_the_fault_that_had_just_ended() {
    let mut records = stale_read_at(41_300);
    records.fault((40_000, 41_000), "pause", &["n2"]);
    records.fault((42_000, 43_000), "partition", &["n2"]);
    let (terminal, json, page) = told(&records.text(), "cas-register");
    let pause = "pause (n2) from 40.000 s to 41.000 s, 0.300 s earlier";
    assert_eq!(json["faults"], json!([pause]));
    assert_eq!(json["onset"], json!({"index": 44, "time": 41_310_000_000_u64, "faults_in_force": 0}));
    assert_has(&terminal, &[&format!("  stale-read\n    last fault: {pause}\n")]);
    assert_has(&page, &[&format!("stale-read after {pause}"), "pause n2 the last before the stale-read"]);
}

#[test]
fn leads_with_the_fault_in_force_and_leaves_out_those_long_over() {
    let mut records = stale_read_at(60_000);
    records.fault((59_000, 61_000), "partition", &["n2"]);
    let (terminal, json, page) = told(&records.text(), "cas-register");
    assert_eq!(json["faults"], json!(["partition (n2) from 59.000 s to 61.000 s"]));
    assert_has(&terminal, &["  stale-read\n    fault in force: partition"]);
    assert_has(&page, &["stale-read during partition", "partition n2 in force at the stale-read"]);

    let mut records = Records::default();
    records.fault((0, 1000), "kill", &["n1"]);
    records.op(1, (60_000, 60_001), "ok", "write", json!(1));
    records.op(2, (60_002, 60_003), "ok", "read", json!(2));
    assert_eq!(told(&records.text(), "cas-register").1["faults"], json!([]));
}

#[test]
fn jepsens_faults_end_under_the_names_that_its_tests_give_them() {
    let spans = |actions: &str| {
        let record = |f| format!("{{:process :nemesis :type :info :f :{f}}}\n").repeat(2);
        let history =
            History::from_bytes(actions.split(' ').map(record).collect::<String>().as_bytes()).unwrap();
        let faults = history.faults().iter().map(|it| (it.name.clone(), it.end_index.map(|end| end / 2)));
        json!(faults.collect::<Vec<_>>())
    };
    assert_eq!(
        spans("kill-pd kill-kv start-pd stop-kv start-kv"),
        json!([["kill-pd", 2], ["kill-kv", 4], ["stop-kv", 4]])
    );
    assert_eq!(
        spans("start-partition-ring pause-db stop-partition resume"),
        json!([["partition-ring", 2], ["pause-db", 3]])
    );
    assert_eq!(spans("partition-halves heal check-clock-offsets"), json!([["partition-halves", 1]]));
    assert_eq!(spans("start stop start"), json!([["fault", 1], ["fault", null]]));
    assert_eq!(spans("kill mend kill"), json!([["kill", 2], ["mend", 1], ["kill", null]]));
}

#[test]
fn the_logs_reach_back_to_the_fault_past_a_flood_at_the_anomaly() {
    let run = tempdir().unwrap();
    let mut records = stale_read_at(59_000);
    records.fault((40_000, 41_000), "pause", &["n2"]);
    let dir = store(run.path(), "late", &records, json!({"check": {"model": "cas-register"}}));
    let flood = "2027-01-02 07:30:59.010 I | chatter\n".repeat(200);
    write_log(&dir, "n2", "db.log", format!("2027-01-02 07:30:42.500 I | truncated the log\n{flood}"));
    assert_has(
        &draw(&dir.0),
        &["40.000 s pause begins: n2 41.000 s pause ends: n2 42.500 s n2 db", "chatter"],
    );
}

#[test]
fn a_long_transaction_shows_the_steps_of_its_edges() {
    let mut records = Records::default();
    records.op(1, (0, 10), "ok", "txn", json!([["append", 135, 1], ["append", 136, 1]]));
    let read = |key| json!(["r", key, if key == 136 { vec![1] } else { vec![] }]);
    records.op(2, (1, 11), "ok", "txn", (101..=140).map(read).collect());
    records.op(1, (20, 21), "ok", "txn", json!([["r", 135, [1]]]));
    let (terminal, _, page) = told(&records.text(), "list-append");
    assert_has(&terminal, &["… 34 more, r 135 [], r 136 [1], … 4 more"]);
    assert_has(&page, &["… 34 more r 135 [] r 136 [1] … 4 more"]);
}

/// The words of the report on a stored test whose only anomaly is `anomaly`.
fn drawn(records: &Records, anomaly: impl Fn(&History) -> Anomaly) -> String {
    let run = tempdir().unwrap();
    let dir = store(run.path(), "test", records, json!({}));
    finish(&dir, Judgement::invalid(vec![anomaly(&History::read(&dir.history()).unwrap())]), None);
    draw(&dir.0)
}

#[test]
fn many_accounts_and_long_lists_keep_what_the_argument_names() {
    let balances = |odd| {
        Value::Object((0..30).map(|it| (it.to_string(), json!(if it == 27 { odd } else { 50 }))).collect())
    };
    let mut records = Records::default();
    records.op(1, (0, 1), "ok", "read", balances(50));
    records.op(1, (2, 3), "ok", "read", balances(41));
    records.op(1, (4, 5), "ok", "list", (100..200).collect());
    let page = drawn(&records, |history| {
        let picture = Picture::Timeline { culprit: 2, legal: vec![] };
        Anomaly::new(history, "odd", "Account 19 is odd, and so is 150.", history.ops(), picture)
    });
    assert_has(
        &page,
        &[
            "read {… 19 more, 19: 50, … 7 more, 27: 41, … 2 more}",
            "list [100, … 48 more, 149, 150, 151, … 46 more, 198, 199]",
        ],
    );
}

fn transactions(count: u64) -> Records {
    let mut records = Records::default();
    for place in 0..count {
        records.op(1, (2 * place, 2 * place + 1), "ok", "txn", json!([["w", "y", place]]));
    }
    records
}

fn edge(from: u64, to: u64, kind: &str, key: &str) -> Dependency {
    Dependency::new(from, to, kind, Some(key.into()), format!("T{from} precedes T{to} on {key}."))
}

#[test]
fn a_read_skew_through_many_writers_is_two_boxes() {
    let page = drawn(&transactions(21), |history| {
        let mut edges: Vec<_> = (0..19).map(|place| edge(2 * place, 2 * place + 2, "ww", "y")).collect();
        edges.extend([edge(38, 40, "wr", "y"), edge(40, 0, "rw", "x")]);
        edges.rotate_left(7);
        Anomaly::new(history, "G-single", "Read skew.", history.ops(), Picture::Cycle { edges })
    });
    assert_has(
        &page,
        &["wr · key y · via 19 more T40 read key y after T0 and 19 later", "T40 precedes T0 on x."],
    );
    assert_lacks(&page, &["T2 ", "T38"]);
}

#[test]
fn a_write_that_was_missed_behind_many_others_is_two_boxes_too() {
    let page = drawn(&transactions(21), |history| {
        let mut edges = vec![edge(40, 0, "rw", "y")];
        edges.extend((0..19).map(|place| edge(2 * place, 2 * place + 2, "ww", "y")));
        edges.push(edge(38, 40, "wr", "x"));
        Anomaly::new(history, "G-single", "Read skew.", history.ops(), Picture::Cycle { edges })
    });
    assert_has(&page, &["rw · key y · via 19 more T40 read key y without", "T38 precedes T40 on x."]);
    assert_lacks(&page, &["T0 ", "T36"]);
}

#[test]
fn each_case_has_its_own_cycle() {
    let page = drawn(&transactions(3), |history| {
        let case = |assumption, other| {
            Case::new(assumption, vec![edge(0, other, "ww", "y"), edge(other, 0, "rw", "x")])
        };
        let cases = vec![case("T2 wrote first", 2), case("T4 wrote first", 4)];
        let mut anomaly =
            Anomaly::new(history, "G2-item", "No order.", history.ops(), Picture::Cases { cases });
        anomaly.steps =
            ["The order is open.", "If T2 wrote first:", "Both are impossible."].map(String::from).into();
        anomaly
    });
    assert_has(
        &page,
        &[
            "The order is open. Case 1 of 2 If T2 wrote first T0 process 1 on n1 w y 0 ww · key y T0 precedes T2 on y.",
            "T2 precedes T0 on x. Case 2 of 2 If T4 wrote first T0",
            "T4 precedes T0 on x. Both are impossible.",
        ],
    );
}

#[test]
fn the_terminal_explains_one_anomaly_and_names_the_others() {
    let mut records = Records::default();
    records.op(1, (0, 1), "fail", "txn", json!([["append", 1, 1]]));
    records.op(2, (2, 3), "ok", "txn", json!([["r", 1, [1]]]));
    records.op(1, (4, 5), "ok", "txn", json!([["append", 2, 1]]));
    records.op(2, (6, 7), "ok", "txn", json!([["r", 2, []]]));
    records.op(2, (8, 9), "ok", "txn", json!([["r", 2, [1]]]));
    let (terminal, ..) = told(&records.text(), "list-append");
    let (first, others) =
        terminal.split_once("Also found, and explained in the report and by --json:\n").unwrap();
    assert_has(first, &["process 2"]);
    assert_eq!(others.lines().filter(|line| line.starts_with("    ")).count(), 1, "{terminal}");
}
