//! `junit.xml`, which CI systems read.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Entry;
use crate::checker::Status;

/// Writes `junit.xml` in the folder of a run, with a case for each test.
pub fn write(run_folder: &Path, entries: &[Entry]) -> Result<()> {
    let mut suite = TestSuite::new("chaos");
    suite.add_test_cases(entries.iter().map(case));
    let mut report = Report::new("chaos");
    report.add_test_suite(suite);
    let path = run_folder.join("junit.xml");
    fs::write(&path, report.to_string()?).with_context(|| format!("cannot write {}", path.display()))
}

fn case(entry: &Entry) -> TestCase {
    let Entry { test, result, .. } = entry;
    let mut case = TestCase::new(xml(&test.name), status(entry));
    case.set_classname("chaos");
    case.add_property(("database", xml(&test.database).as_str()));
    case.add_property(("seed", test.seed.to_string().as_str()));
    if let Some(result) = result {
        case.set_time(Duration::try_from_secs_f64(result.seconds).unwrap_or_default());
    }
    if entry.standing().is_weak_pass() {
        case.add_property(("weak", "true"));
    }
    if entry.standing().status() == Status::Passed {
        case.set_system_out(xml(&account(entry)));
    }
    case
}

fn status(entry: &Entry) -> TestCaseStatus {
    let standing = entry.standing();
    let why = standing.why();
    let (kind, name, message) = match standing.status() {
        Status::Passed => return TestCaseStatus::success(),
        Status::Broke => (NonSuccessKind::Error, "broke".to_owned(), why.to_owned()),
        Status::Crashed => (NonSuccessKind::Failure, "crash".to_owned(), why.to_owned()),
        Status::Undecided | Status::Failed => {
            let (verdict, expected) = (standing.word().to_lowercase(), standing.expectation.verdict);
            let message = format!("{verdict}, but {expected} was expected: {why}");
            (NonSuccessKind::Failure, verdict, message)
        }
    };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(name).set_message(xml(&message)).set_description(xml(&account(entry)));
    status
}

/// All that the result says, and how to repeat the test.
fn account(entry: &Entry) -> String {
    let standing = entry.standing();
    let mut lines = Vec::from_iter(standing.error.map(|error| format!("The run broke: {error}")));
    if let Some(judgement) = standing.judgement {
        lines.push(format!("{}: {}", judgement.verdict, judgement.summary));
        lines.extend(judgement.evidence.iter().map(|evidence| format!("Evidence: {evidence}")));
        lines.extend(judgement.weaknesses.iter().map(|weakness| format!("Weak pass: {weakness}")));
        lines.extend(judgement.crashes.iter().map(|crash| format!("Crash: {crash}")));
        for anomaly in &judgement.anomalies {
            lines.push(format!("{} ({} found): {}", anomaly.name, anomaly.count, anomaly.summary));
            let fault =
                |(fault, in_force)| format!("  {} {fault}", if in_force { "During" } else { "After" });
            lines.extend(anomaly.circumstances().map(fault));
            lines.extend(anomaly.steps.iter().map(|step| format!("  {step}")));
        }
        lines.extend(judgement.notes.iter().cloned());
    }
    lines.push(format!("Database: {}", entry.test.database));
    lines.push(format!("Repeat with: {}", entry.test.command));
    lines.extend(entry.test.working_folder.iter().map(|folder| format!("Run it in: {folder}")));
    lines.join("\n")
}

/// quick-junit drops the control characters that XML forbids, but not these two.
fn xml(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
