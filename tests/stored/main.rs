//! Runs that released versions have stored. Every later version must open them, whole.
//!
//! `format-1/` is a run on etcd by 0.1.0, commit 6bc6eb6, without the pages that `chaos report` draws.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A copy of the run, in the folder `run`.
fn format_1() -> TempDir {
    let (folder, stored) =
        (TempDir::new().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-1"));
    assert!(Command::new("cp").args(["-R", stored, "run"]).current_dir(&folder).status().unwrap().success());
    folder
}

/// The exit code and the standard output.
fn chaos(folder: &TempDir, arguments: &str) -> (i32, String) {
    let mut chaos = Command::new(env!("CARGO_BIN_EXE_chaos"));
    let ran = chaos.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    (ran.status.code().unwrap(), String::from_utf8(ran.stdout).unwrap())
}

fn read(folder: &TempDir, file: impl AsRef<Path>) -> String {
    fs::read_to_string(folder.path().join("run").join(file)).unwrap()
}

#[test]
fn its_tests_keep_their_verdicts_and_every_record() {
    let folder = format_1();
    for (test, expected) in [("set", 0), ("stale", 1)] {
        let (code, line) = chaos(&folder, &format!("check run/{test} --json"));
        let [now, then] =
            [line, read(&folder, format!("{test}/result.json"))].map(|json| json.parse::<Value>().unwrap());
        assert_eq!(code, expected, "{now}");
        for field in ["/verdict", "/ok", "/fail", "/info", "/anomalies/0/name"] {
            assert_eq!(now.pointer(field), then.pointer(field), "{field} of {test}");
        }
        let exported = chaos(&folder, &format!("export run/{test}")).1;
        assert_eq!(exported.lines().count(), read(&folder, format!("{test}/history.jsonl")).lines().count());
    }
}

#[test]
fn it_is_drawn_with_its_witness_its_faults_and_its_logs() {
    let folder = format_1();
    assert_eq!(chaos(&folder, "report run").0, 0);
    let report = read(&folder, "stale/report.html");
    for text in ["stale-read", "n3 | n1 n2", "etcd 3.4.23", "is starting a new election"] {
        assert!(report.contains(text), "no {text:?} in the report");
    }
    assert!(read(&folder, "index.html").contains("set/report.html"));
    assert!(read(&folder, "junit.xml").contains(r#"tests="2" skipped="0" failures="0" errors="0""#));
}

#[test]
fn a_test_that_was_killed_during_its_final_reads_does_not_pass() {
    let folder = format_1();
    let history = read(&folder, "set/history.jsonl");
    let (but_one_final_read, _) = history.trim_end().rsplit_once('\n').unwrap();
    fs::write(folder.path().join("run/set/history.jsonl"), format!("{but_one_final_read}\n")).unwrap();
    fs::remove_file(folder.path().join("run/set/result.json")).unwrap();
    let (code, text) = chaos(&folder, "check run/set");
    assert!(code == 2 && text.contains("The run did not finish"), "{text}");
}
