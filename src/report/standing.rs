//! How a test ended, in the words that the report, the index and `junit.xml` share.

use std::path::Path;

use anyhow::Result;

use crate::checker::{Anomaly, Expectation, Judgement, Status, Verdict};
use crate::store::{StoredTest, TestDir, TestResult};

/// Why a test has no `result.json`.
const UNFINISHED: &str = "The run ended before this test had its verdict.";

/// What is known of how a test, or the check of a history, ended.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    /// `None` if there was nothing to check, or no model to check it by.
    pub judgement: Option<&'a Judgement>,
    pub expectation: Expectation,
    /// Why the run itself broke.
    pub error: Option<&'a str>,
}

impl<'a> Standing<'a> {
    pub fn status(self) -> Status {
        let unchecked = Judgement::unknown("");
        self.expectation.status(self.judgement.unwrap_or(&unchecked), self.error.is_some())
    }

    pub fn verdict(self) -> Option<Verdict> {
        self.judgement.map(|judgement| judgement.verdict)
    }

    pub fn anomalies(self) -> &'a [Anomaly] {
        self.judgement.map_or(&[], |judgement| &judgement.anomalies)
    }

    pub fn crashes(self) -> &'a [String] {
        self.judgement.map_or(&[], |judgement| &judgement.crashes)
    }

    /// What a `valid` verdict rests on.
    pub fn evidence(self) -> Option<&'a str> {
        self.judgement?.evidence.as_deref()
    }

    /// Why a `valid` verdict says less than it could.
    pub fn weaknesses(self) -> &'a [String] {
        self.judgement.map_or(&[], |judgement| &judgement.weaknesses)
    }

    /// Whether the verdict is the main news, rather than a crash or a broken run.
    pub fn is_about_verdict(self) -> bool {
        !matches!(self.status(), Status::Broke | Status::Crashed)
    }

    /// The heading of a report.
    pub fn word(self) -> &'static str {
        match (self.status(), self.verdict()) {
            (Status::Broke, _) => "Broke",
            (Status::Crashed, _) => "Crashed",
            (_, Some(Verdict::Valid)) => "Valid",
            (_, Some(Verdict::Invalid)) => "Invalid",
            (_, Some(Verdict::Unknown)) => "Unknown",
            (_, None) => "Not checked",
        }
    }

    pub fn is_weak_pass(self) -> bool {
        self.status() == Status::Passed && !self.weaknesses().is_empty()
    }

    /// What qualifies the [`word`](Self::word): a weak pass, or an `expect` other than the default.
    pub fn qualifier(self) -> Option<String> {
        let expected = self.expectation.verdict;
        match self.status() {
            _ if self.is_weak_pass() => Some("but a weak pass".into()),
            _ if expected == Verdict::Valid || !self.is_about_verdict() => None,
            Status::Passed => Some("as expected".into()),
            _ => Some(format!("but {expected} was expected")),
        }
    }

    /// One sentence of why.
    pub fn why(self) -> &'a str {
        let first_line = |text: &'a str| text.lines().next().unwrap_or_default();
        match (self.status(), self.judgement) {
            (Status::Broke, _) => first_line(self.error.unwrap_or_default()),
            (Status::Crashed, _) => first_line(&self.crashes()[0]),
            (_, Some(judgement)) => &judgement.summary,
            (_, None) => "No model was named, so the history is only drawn. Give --model to judge it too.",
        }
    }
}

/// A test of a run, as stored.
pub struct Entry {
    pub dir: TestDir,
    pub test: StoredTest,
    /// `None` if the run was killed before the verdict.
    pub result: Option<TestResult>,
    /// A verdict reached after the run, such as that on what a killed test had recorded.
    pub later_judgement: Option<Judgement>,
}

impl Entry {
    pub fn read(dir: TestDir) -> Result<Self> {
        Ok(Self { test: dir.read_test()?, result: dir.read_result()?, dir, later_judgement: None })
    }

    /// The tests of a run, in the order run.
    pub fn read_all(run_folder: &Path) -> Result<Vec<Self>> {
        TestDir::find(run_folder)?.into_iter().map(Self::read).collect()
    }

    pub fn standing(&self) -> Standing<'_> {
        let result = self.result.as_ref();
        Standing {
            judgement: self.later_judgement.as_ref().or(result.map(|result| &result.judgement)),
            expectation: self.test.expectation(),
            error: result.map_or(Some(UNFINISHED), |result| result.error.as_deref()),
        }
    }
}
