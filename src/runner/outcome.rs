//! What a run of a test leaves.

use std::path::Path;

use crate::checker::{Judgement, Status};
use crate::history::History;
use crate::store::{TestDir, TestResult};

/// How one test ended. It displays as the verdict with its witnesses, and where the report is.
pub struct Outcome {
    pub(crate) status: Status,
    pub(crate) result: TestResult,
    pub(crate) history: History,
    pub(crate) dir: TestDir,
    /// Whether the database was left running.
    pub(crate) is_kept: bool,
}

impl Outcome {
    /// Whether it had the expected verdict, and nothing else went wrong.
    pub fn passed(&self) -> bool {
        self.status == Status::Passed
    }

    /// Whether it passed, and if not, in which way.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The verdict, with its witnesses.
    pub fn judgement(&self) -> &Judgement {
        &self.result.judgement
    }

    /// Why the run itself broke, if it did.
    pub fn error(&self) -> Option<&str> {
        self.result.error.as_deref()
    }

    /// What the clients saw.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The folder that holds its history, its logs and its report.
    pub fn folder(&self) -> &Path {
        &self.dir.0
    }
}
