//! The one rule for whether a test passed. Exit codes, the terminal, the report and JUnit all ask here.

use serde::{Deserialize, Serialize};

use super::{Judgement, Verdict};

/// What a server's crash means for a test, when no fault explains it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Crashes {
    /// The test fails, whatever its verdict.
    #[default]
    Fail,
    /// The crash is only reported.
    Allow,
}

/// What a test must show in order to pass. The default is `valid`, with no crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expectation {
    /// The test's `expect`.
    pub verdict: Verdict,
    /// The test's `crashes`.
    pub crashes: Crashes,
}

/// How a test ended. Of several tests, the greatest speaks for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It had the expected verdict, and nothing else went wrong.
    Passed,
    /// The verdict is `unknown`, and another was expected.
    Undecided,
    /// The run itself failed, and had found nothing until then.
    Broke,
    /// A server crashed, and the test does not allow that.
    Crashed,
    /// The verdict is `valid` or `invalid`, and another was expected.
    Failed,
}

impl Default for Expectation {
    fn default() -> Self {
        Self { verdict: Verdict::Valid, crashes: Crashes::Fail }
    }
}

impl Expectation {
    /// How a test with this `judgement` ended. An anomaly or a crash stands even if the run `broke` later.
    pub fn status(self, judgement: &Judgement, broke: bool) -> Status {
        let by_verdict = match judgement.verdict {
            verdict if verdict == self.verdict => Status::Passed,
            Verdict::Unknown => Status::Undecided,
            _ => Status::Failed,
        };
        let crashed = self.crashes == Crashes::Fail && !judgement.crashes.is_empty();
        let others = [(broke, Status::Broke), (crashed, Status::Crashed)];
        others.into_iter().filter(|(holds, _)| *holds).map(|(_, status)| status).fold(by_verdict, Ord::max)
    }
}
