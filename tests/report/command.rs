//! `chaos report`, as a user runs it.

use std::fs;
use std::path::Path;

use chaos::checker::Judgement;
use serde_json::json;
use tempfile::tempdir;

use crate::fixture::{Records, assert_has, chaos_report, counter, finish, store, words};

/// A counter that reads more than was added, in a history with no times and no nodes.
const EDN: &str = "
{:process 0, :type :invoke, :f :add, :value 1}
{:process 0, :type :ok, :f :add, :value 1}
{:process 1, :type :invoke, :f :read, :value nil}
{:process 1, :type :ok, :f :read, :value 5}";

/// The words of the page whose path the command prints, which must be `page`.
#[track_caller]
fn drawn(folder: &Path, args: &[&str], page: &str) -> String {
    let output = chaos_report(folder, args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{page}\n"));
    words(&folder.join(page))
}

#[track_caller]
fn refused(folder: &Path, args: &[&str], message: &str) {
    let output = chaos_report(folder, args);
    assert_eq!(output.status.code(), Some(254));
    assert_has(&String::from_utf8(output.stderr).unwrap(), &[message]);
}

#[test]
fn draws_a_foreign_history_with_or_without_a_model() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("h.edn"), EDN).unwrap();
    assert_has(&drawn(folder, &["h.edn"], "h.edn.html"), &["h.edn Not checked", "Over time", "has no times"]);
    let judged = drawn(folder, &["h.edn", "--model", "counter", "--output", "out.html"], "out.html");
    assert_has(&judged, &["h.edn Invalid", "read 5 ✕ impossible"]);

    let ordered = drawn(folder, &["h.edn", "--order", "file"], "h.edn.html");
    assert_has(&ordered, &["h.edn Not checked"]);
    fs::create_dir(folder.join("jepsen")).unwrap();
    fs::write(folder.join("jepsen/history.edn"), EDN).unwrap();
    assert_has(&drawn(folder, &["jepsen", "--model", "counter"], "jepsen/history.edn.html"), &["Invalid"]);

    refused(folder, &["missing.edn"], "missing.edn");
    refused(folder, &["h.edn", "--model", "countr"], "counter");
    refused(folder, &["h.edn", "--output", "./h.edn"], "is the history itself");
    refused(folder, &["h.edn", "--output", "nowhere/out.html"], "cannot write nowhere/out.html");
    refused(folder, &["."], "holds no stored test");
    assert_eq!(fs::read_to_string(folder.join("h.edn")).unwrap(), EDN);
}

#[test]
fn draws_a_run_whatever_became_of_its_tests() {
    let folder = tempdir().unwrap();
    let (folder, run) = (folder.path(), folder.path().join("run"));
    finish(&store(&run, "done", &counter(), json!({})), Judgement::valid("As stored."), None);
    let killed = store(&run, "killed", &counter(), json!({}));
    fs::write(killed.history(), counter().text() + "{\"process\":1,\"ty").unwrap();
    fs::remove_file(store(&run, "stillborn", &counter(), json!({})).history()).unwrap();

    assert_has(&drawn(folder, &["run"], "run/index.html"), &["2 of 3 tests did not pass"]);
    assert_has(
        &words(&killed.report()),
        &["Broke The run ended before", "what was recorded: unknown", "Over time"],
    );
    assert!(run.join("junit.xml").is_file() && run.join("stillborn/report.html").is_file());
    assert!(!killed.0.join("result.json").exists());
    for path in ["run/done", "run/done/history.jsonl"] {
        assert_has(&drawn(folder, &[path], "run/done/report.html"), &["Valid As stored."]);
    }

    refused(folder, &["run", "--output", "x.html"], "is a whole run");
    refused(folder, &["run/done", "--model", "counter"], "add --output");
    let again = drawn(folder, &["run/done", "--model", "counter", "--output", "x.html"], "x.html");
    assert!(again.contains("Valid") && !again.contains("As stored."), "{again}");

    fs::write(run.join("done/history.jsonl"), "{\"a\" 1}\n{}\n").unwrap();
    fs::remove_file(killed.report()).unwrap();
    refused(folder, &["run"], "run/done/history.jsonl");
    assert!(killed.report().is_file());
}

#[test]
fn a_witness_shows_only_the_keys_that_matter() {
    let folder = tempdir().unwrap();
    let draw_records = |records: &Records, options: &[&str]| {
        fs::write(folder.path().join("h"), records.text()).unwrap();
        drawn(folder.path(), &[&["h"], options].concat(), "h.html")
    };
    let mut records = Records::default();
    records.op(1, (0, 1), "ok", "write", json!(["k", 1]));
    records.op(1, (2, 3), "ok", "write", json!(["k", 2]));
    records.op(2, (4, 5), "ok", "read", json!(["k", 1]));
    records.fault((3, 9), "partition", &["n2"]);
    let page = draw_records(&records, &["--model", "cas-register", "--independent"]);
    assert_has(&page, &["n2 process 2 cut off", "read 1 ✕ impossible #5 Legal here: 2"]);

    let mut records = Records::default();
    records.op(1, (0, 1), "fail", "txn", json!([["append", 20, 1]]));
    let reads: Vec<_> =
        (0..30).map(|key| json!(["r", key, if key == 20 { vec![1] } else { vec![] }])).collect();
    records.op(2, (2, 3), "ok", "txn", json!(reads));
    records.op(1, (4, 5), "ok", "txn", json!([["append", 21, 1]]));
    assert_has(
        &draw_records(&records, &["--model", "list-append"]),
        &["T2: … 20 more, r 20 [1], … 9 more ✕ impossible"],
    );
}
