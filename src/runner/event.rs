//! The one stream from which all progress is shown. `--json` prints it as it is.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::checker::{Status, Verdict};
use crate::history::{Counts, Note};
use crate::os::Activity;
use crate::store::TestResult;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    TestStarted {
        name: String,
        seed: u64,
        nodes: Vec<String>,
    },
    Phase {
        phase: Phase,
    },
    /// Set-up has ended, `after` so many seconds. `database` is its name and the version that runs.
    Ready {
        database: String,
        after: f64,
    },
    /// Every fault is healed, and the calm will begin when the database serves again.
    Recovering {
        elapsed: f64,
    },
    /// It serves again, so many seconds `after` the healing.
    Serving {
        elapsed: f64,
        after: f64,
    },
    /// A few times a second, while the clients run. Times are in seconds.
    Progress {
        elapsed: f64,
        total: f64,
        #[serde(flatten)]
        counts: Counts,
    },
    /// What has just been written to the history, other than an operation.
    Note {
        elapsed: f64,
        #[serde(flatten)]
        note: Note,
    },
    Notice {
        text: String,
    },
    TestFinished {
        name: String,
        expect: Verdict,
        status: Status,
        folder: PathBuf,
        #[serde(flatten)]
        result: Box<TestResult>,
    },
    #[serde(untagged)]
    Activity(Activity),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    SetUp,
    Workload,
    Recovery,
    FinalReads,
    CleanUp,
    Check,
}

pub type Sink = Arc<dyn Fn(Event) + Send + Sync>;
