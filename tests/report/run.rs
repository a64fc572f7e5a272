//! `index.html` and `junit.xml`.

use std::fs;
use std::path::Path;

use chaos::checker::{Judgement, Verdict};
use chaos::history::History;
use serde_json::json;
use tempfile::tempdir;

use crate::fixture::{Records, anomaly, assert_has, counter, draw, finish, store, words};

/// A test for each way to end.
fn store_all(run: &Path) {
    let history = History::from_bytes(counter().text().as_bytes()).unwrap();
    let invalid = || Some(Judgement::invalid(vec![anomaly(&history, "Stale <\x07\u{ffff}>.", false)]));
    let valid = || Some(Judgement::valid("Fine."));
    let tests = [
        ("passes #1?", Verdict::Valid, valid(), None),
        ("known", Verdict::Invalid, invalid(), None),
        ("fails", Verdict::Valid, invalid(), None),
        ("fixed", Verdict::Invalid, valid(), None),
        ("unsure", Verdict::Valid, Some(Judgement::unknown("Out of time.")), None),
        ("broke", Verdict::Valid, valid(), Some("n2 is gone")),
        ("known-then-broke", Verdict::Invalid, invalid(), Some("n1 is gone")),
        ("killed", Verdict::Valid, None, None),
    ];
    for (minute, (name, expect, judgement, error)) in tests.into_iter().enumerate() {
        let dir = store(
            run,
            name,
            &counter(),
            json!({"expect": expect, "started": format!("2027-01-02T07:0{minute}:00Z")}),
        );
        if let Some(judgement) = judgement {
            finish(&dir, judgement, error);
        }
    }
}

#[test]
fn the_index_lists_the_tests_and_links_to_their_reports() {
    let run = tempdir().unwrap();
    store_all(run.path());

    let index = run.path().join("index.html");
    assert_has(
        &draw(run.path()),
        &[
            "6 of 8 tests did not pass",
            "killed etcd 3.5.1 Broke The run ended before this test had its verdict. unsure",
            "passes #1? etcd 3.5.1 Valid Fine. 165 ok 35 fail, 0 info 12.5 s known etcd 3.5.1 Invalid as expected",
            "fixed etcd 3.5.1 Valid but invalid was expected",
            "broke etcd 3.5.1 Broke n2 is gone",
            "Took fails etcd 3.5.1 Invalid",
        ],
    );
    let markup = fs::read_to_string(index).unwrap();
    assert!(markup.contains("href=\"passes%20%231%3F/report.html\""));
}

#[test]
fn junit_passes_only_an_expected_verdict_of_an_unbroken_run() {
    let run = tempdir().unwrap();
    store_all(run.path());
    draw(run.path());
    let xml = fs::read_to_string(run.path().join("junit.xml")).unwrap();
    let status =
        |case: &str| ["<failure", "<error"].into_iter().find(|tag| case.contains(tag)).unwrap_or("pass");
    let statuses: Vec<_> = xml.split("<testcase ").skip(1).map(status).collect();
    assert_eq!(statuses, ["pass", "pass", "<failure", "<failure", "<failure", "<error", "<error", "<error"]);
    assert_has(
        &xml,
        &[
            "invalid, but valid was expected: Stale &lt;\u{fffd}&gt;.",
            "Repeat with: chaos run tests.yaml --seed 7",
            "time=\"12.500\"",
        ],
    );
    assert!(!xml.contains(['\x07', '\u{ffff}']));
}

fn junit(run: &Path) -> String {
    fs::read_to_string(run.join("junit.xml")).unwrap()
}

#[test]
fn repeats_share_a_row_that_counts_them_and_names_their_anomalies() {
    let run = tempdir().unwrap();
    let history = History::from_bytes(counter().text().as_bytes()).unwrap();
    let invalid = |name| Judgement::invalid(vec![anomaly(&history, name, false)]);
    let first = json!({"started": "2027-01-02T07:00:00Z"});
    finish(&store(run.path(), "etcd-3.5", &counter(), first), Judgement::valid("Fine."), None);
    for (round, judgement) in (1..).zip([Judgement::valid("Fine."), invalid("lost"), invalid("stale")]) {
        let changes = json!({"round": round, "started": format!("2027-01-02T07:0{round}:00Z"), "working-folder": "/srv/qa"});
        finish(&store(run.path(), &format!("set.{round}"), &counter(), changes), judgement, None);
    }
    assert_has(
        &draw(run.path()),
        &[
            "1 of 2 tests did not pass",
            "Took set etcd 3.5.1 Invalid 2 of 3 runs lost stale lost 2: Invalid 3: Invalid 1: Valid 495 ok",
            "37.5 s etcd-3.5 etcd 3.5.1 Valid",
        ],
    );
    let report = run.path().join("set.2/report.html");
    assert_has(&fs::read_to_string(&report).unwrap(), &["<a href=\"../index.html\">"]);
    assert_has(&words(&report), &["Run it in /srv/qa"]);
    assert_has(&junit(run.path()), &["Run it in: /srv/qa"]);
}

#[test]
fn the_anomaly_of_a_killed_test_reaches_the_index_and_junit() {
    let run = tempdir().unwrap();
    let mut records = Records::default();
    records.op(1, (0, 1), "ok", "write", json!(1));
    records.op(1, (2, 3), "ok", "write", json!(2));
    records.op(2, (4, 5), "ok", "read", json!(1));
    store(run.path(), "killed", &records, json!({"check": {"model": "cas-register"}}));
    assert_has(
        &draw(run.path()),
        &["killed etcd 3.5.1 Invalid stale-read", "The run broke: The run ended before"],
    );
    assert_has(&junit(run.path()), &["<failure", "stale-read (1 found)", "The run ended before"]);
}

#[test]
fn a_crash_fails_a_test_unless_it_is_allowed_or_was_stored_before_that_rule() {
    for (changes, passes) in
        [(json!({"crashes": "fail"}), false), (json!({"crashes": "allow"}), true), (json!({}), true)]
    {
        let run = tempdir().unwrap();
        let mut judgement = Judgement::valid("Fine.");
        judgement.crashes.push("etcd on n1 crashed".into());
        let dir = store(run.path(), "test", &counter(), changes);
        finish(&dir, judgement, None);
        let (headline, word) = if passes { ("1 test passed", "Valid") } else { ("did not pass", "Crashed") };
        assert_has(&draw(run.path()), &[headline, "etcd on n1 crashed"]);
        assert_has(&words(&dir.report()), &[word, "etcd on n1 crashed"]);
        assert_eq!(
            junit(run.path()).contains("<failure message=\"etcd on n1 crashed\" type=\"crash\""),
            !passes
        );
    }
}

#[test]
fn a_pass_shows_its_evidence_and_a_weak_one_its_remedy() {
    let run = tempdir().unwrap();
    let mut judgement = Judgement::valid("Fine.");
    judgement.evidence = Some("165 succeeded.".into());
    judgement.weaknesses.push("One client; set clients to 5.".into());
    let dir = store(run.path(), "test", &counter(), json!({}));
    finish(&dir, judgement, None);
    let said = ["Valid but a weak pass Fine. 165 succeeded.", "One client; set clients to 5."];
    assert_has(&draw(run.path()), &[&said[..], &["1 test passed, 1 weakly"]].concat());
    assert_has(&words(&dir.report()), &said);
    assert_has(&junit(run.path()), &["failures=\"0\"", "Evidence: 165 succeeded.", "Weak pass: One client"]);
}
