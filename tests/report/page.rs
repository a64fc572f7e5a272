//! What one test's report says.

use std::fs;

use chaos::checker::Judgement;
use chaos::history::History;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::fixture::{Records, TestDir, anomaly, assert_has, counter, draw, finish, store, write_log};

fn stale_read(dir: &TestDir) -> Judgement {
    Judgement::invalid(vec![anomaly(&History::read(&dir.history()).unwrap(), "stale-read", false)])
}

#[test]
fn a_pass_shows_its_settings_and_figures() {
    let run = tempdir().unwrap();
    let dir = store(run.path(), "counts", &counter(), json!({}));
    finish(&dir, Judgement::valid("Every read is in bounds."), None);
    write_log(&dir, "n1", "etcd.log", "2027-01-02 07:30:07.000000 I | all is well");
    let page = draw(&dir.0);
    assert_has(
        &page,
        &[
            "counts 2027-01-02 07:30:00 UTC Valid Every read is in bounds.",
            "Database etcd 3.5.1 Checked as counter Operations 200 in 9.91 s",
            "chaos run tests.yaml --seed 7",
            "nemesis [partition, {kill: {targets: one}}]",
            // n1 answers 10 ms after the heal, and n2 at 5.51 s.
            "partition n2 2.00 s 2.00 s 20 of 40 10.0 ms 1.51 s",
            "read 65 35 0 10.0 ms",
            "35 fail no leader after 2000 ms at 10.0.0.2:2379 read n2 2.00 s",
        ],
    );
    assert!(!page.contains("all is well") && !page.contains("/home/someone"), "{page}");
}

#[test]
fn recovery_says_when_it_was_not_seen_or_was_disturbed() {
    let run = tempdir().unwrap();
    let mut records = counter();
    records.fault((4500, 5000), "kill", &["n1"]);
    records.op(3, (0, 10), "ok", "read", json!(0));
    let dir = store(run.path(), "lost-node", &records, json!({}));
    assert_has(&draw(&dir.0), &["20 of 40 10.0 ms not seen"]);

    records.op(3, (6000, 6010), "ok", "read", json!(0));
    let dir = store(run.path(), "two-faults", &records, json!({}));
    assert_has(&draw(&dir.0), &["20 of 40 10.0 ms * 2.01 s", "5 of 10 10.0 ms 1.01 s"]);
}

#[test]
fn logs_are_merged_in_time_around_the_anomaly() {
    let run = tempdir().unwrap();
    let dir = store(run.path(), "stale", &counter(), json!({"expect": "invalid"}));
    finish(&dir, stale_read(&dir), None);
    write_log(&dir, "n1", "a.log", "2027-01-02 07:29:00.0 I | too early\n2027-01-02 07:30:07.5 I | third\n");
    write_log(&dir, "n2", "b.log", b"1:M 02 Jan 2027 07:30:06.900 # first \xff\r\n  second\n");
    write_log(&dir, "n2", "b.toml", "2027-01-02 07:30:07 no log");
    let page = draw(&dir.0);
    assert_has(
        &page,
        &[
            "Invalid as expected",
            "read 0 ✕ impossible #283 Legal here: stale-read",
            "4.000 s partition ends: n2 6.900 s n2 b 1:M 02 Jan 2027 07:30:06.900 # first \u{fffd} 6.900 s n2 b second \
             7.010 s stale-read on n2: read 0 7.500 s n1 a 2027-01-02 07:30:07.5 I | third",
        ],
    );
    assert!(!page.contains("too early") && !page.contains("no log"), "{page}");
}

#[test]
fn a_broken_run_shows_its_error_its_crashes_and_the_end_of_its_logs() {
    let run = tempdir().unwrap();
    let dir = store(run.path(), "broken", &Records::default(), json!({}));
    let mut judgement = Judgement::unknown("Nothing ran.");
    judgement.crashes.push("etcd on n1 crashed".into());
    finish(&dir, judgement, Some("n1 did not start\nexit status 2"));
    write_log(&dir, "n1", "etcd.log", "flag provided but not defined");

    assert_has(
        &draw(&dir.0),
        &["Broke n1 did not start", "exit status 2", "etcd on n1 crashed", "flag provided but not defined"],
    );
}

#[test]
fn a_long_history_makes_a_small_page_that_keeps_its_outlier_and_its_counts() {
    const OPERATIONS: u64 = 35_000;
    let (mut history, mut random, mut time) = (String::new(), fastrand::Rng::with_seed(1), 0_u64);
    let value = "<".repeat(100);
    for id in 0..OPERATIONS {
        let record =
            |kind, time| json!({"process": id % 5, "type": kind, "f": "write", "value": value, "time": time});
        let call = record("invoke", time);
        time += if id == 31_234 { 9_000_000_000 } else { 1000 << random.u64(0..12) | random.u64(0..1000) };
        history += &format!("{call}\n{}\n", record("ok", time));
    }
    let run = tempdir().unwrap();
    let dir = store(run.path(), "long", &Records::default(), json!({}));
    fs::write(dir.history(), history).unwrap();
    finish(&dir, Judgement::valid("Fine."), None);
    draw(&dir.0);

    let page = fs::read_to_string(dir.report()).unwrap();
    assert!(page.len() < 3_500_000, "{} bytes", page.len());
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let data: Value = serde_json::from_str(data).unwrap();
    let points = data["points"].as_array().unwrap();
    assert!(points.len() > 1000 && points.iter().any(|point| point[1] == 9.0), "{} points", points.len());
    let counted = data["counts"][0][0].as_array().unwrap().iter().map(|count| count.as_u64().unwrap());
    assert_eq!(counted.sum::<u64>(), OPERATIONS);
    assert_eq!(points.iter().map(|point| point[5].as_u64().unwrap()).sum::<u64>(), OPERATIONS);
}

#[test]
fn a_line_stamped_to_the_second_is_shown_with_its_span() {
    let run = tempdir().unwrap();
    let dir = store(run.path(), "coarse", &counter(), json!({"started": "2027-01-02T07:30:00.300Z"}));
    finish(&dir, stale_read(&dir), None);
    write_log(&dir, "n1", "a.log", "2027-01-02  7:30:07 0 [Note] synced\n");
    assert_has(&draw(&dir.0), &["6.7–7.7 s n1 a", "its order among other rows in that span is not known"]);
}

#[test]
fn a_witness_stored_by_the_first_release_is_drawn() {
    let run = tempdir().unwrap();
    let dir = store(run.path(), "old", &counter(), json!({}));
    let result = r#"{"format": 1, "verdict": "invalid", "summary": "Old.", "notes": [], "crashes": [],
        "ok": 1, "fail": 0, "info": 0, "seconds": 1.0, "error": null,
        "anomalies": [{"name": "stale-read", "count": 1, "summary": "Old.", "steps": ["A step."], "faults": ["kill (n1)"],
            "picture": {"kind": "timeline", "culprit": 1, "legal": ["2"]},
            "operations": [{"index": 1, "return_index": 3, "process": "2", "node": "n2", "type": "ok", "f": "read",
                "value": 0, "call_time": 0, "return_time": 10000000}]}]}"#;
    fs::write(dir.0.join("result.json"), result).unwrap();
    assert_has(
        &draw(&dir.0),
        &["stale-read during kill (n1)", "read 0 ✕ impossible #1 Legal here: 2", "A step."],
    );
}
