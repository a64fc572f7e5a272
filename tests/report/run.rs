//! `index.html` and `junit.xml`.

use std::fs;
use std::path::Path;

use chaos::checker::{Judgement, Verdict};
use chaos::history::History;
use serde_json::json;
use tempfile::tempdir;

use crate::fixture::{anomaly, assert_has, counter, draw, finish, store};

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
