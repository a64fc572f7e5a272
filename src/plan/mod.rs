//! A test as a plain value: the keys of a tests file, and the schedule of faults that follows from them.

mod builder;
mod nodes;
mod schedule;
mod script;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use nodes::Nodes;
pub(crate) use schedule::Step;
pub(crate) use script::{NemesisChoice, ScriptStep, Trigger};

use crate::checker::{Crashes, Verdict};
use crate::options::{Count, List, Size, Span, Text};

pub(crate) type Seed = Count<0, { usize::MAX }>;

/// One test, with the keys that it has in a tests file. It can be stored with serde, changed, and run
/// with `Registry::run`.
// The doc comments of the fields are the descriptions in `chaos schema`.
#[must_use]
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Plan {
    /// Names the test's folder, and selects it for --only. Default: its workload and faults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<Text>,
    /// Where the test runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) nodes: Option<Nodes>,
    /// Descriptions of your own, each by the name that `db` calls it and its file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) databases: BTreeMap<String, Text>,
    /// The database.
    #[schemars(extend("$ref" = "#/$defs/db"))]
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) db: Value,
    /// What the clients ask.
    #[schemars(extend("$ref" = "#/$defs/workload"))]
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) workload: Value,
    /// The faults of the random schedule.
    pub(crate) nemesis: List<NemesisChoice>,
    /// The mean length of a fault, and of the calm after it.
    pub(crate) interval: Span,
    /// Give each nemesis a schedule of its own, so that their faults overlap.
    pub(crate) overlap: bool,
    /// Faults at fixed times or when a log line appears, beside the random ones.
    pub(crate) script: Vec<ScriptStep>,
    /// How long the clients run.
    pub(crate) time: Span,
    /// Spread over the nodes in turn. Default: as many as the workload asks for, at least 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) clients: Option<Count<1, 10_000>>,
    /// Operations a second over all clients. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rate: Option<Count<1, 10_000_000>>,
    /// Ends the test early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ops_per_client: Option<Count<1, 1_000_000_000>>,
    /// After this long, an operation's outcome is unknown.
    pub(crate) timeout: Span,
    /// `invalid` documents a known anomaly.
    pub(crate) expect: Verdict,
    /// With `expect: invalid`, the test is run until its anomaly shows, at most so many times.
    pub(crate) tries: Count<1, 10_000>,
    /// Whether a server's crash that no fault explains fails the test.
    pub(crate) crashes: Crashes,
    /// Decides the faults. Default: a new one for each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) seed: Option<Seed>,
    /// How long the database has to start, and to recover after the last fault.
    pub(crate) ready_timeout: Span,
    /// A node that hears nothing from chaos for this long undoes its faults.
    pub(crate) lease: Span,
    /// The size of the data's own file system, under power-loss and disk-full.
    pub(crate) disk_size: Size,
    /// What the test's paths are relative to. Default: the folder of this file.
    #[serde(skip_serializing)]
    pub(crate) folder: Option<PathBuf>,
    /// Runs every combination of these lists. A key may be a path, such as `db.tidb.mode`.
    #[serde(skip_serializing)]
    pub(crate) matrix: BTreeMap<String, Vec<Value>>,
}

impl Plan {
    /// Those of `nemesis`, and then one for each step of `script`.
    pub(crate) fn nemesis_choices(&self) -> impl Iterator<Item = &Value> {
        let scripted = self.script.iter().map(|step| &step.nemesis);
        self.nemesis.0.iter().chain(scripted).map(|choice| &choice.0)
    }
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            name: None,
            nodes: None,
            databases: BTreeMap::new(),
            db: Value::Null,
            workload: Value::Null,
            nemesis: List::default(),
            interval: Span::seconds(10),
            overlap: false,
            script: Vec::new(),
            time: Span::seconds(60),
            clients: None,
            rate: None,
            ops_per_client: None,
            timeout: Span::seconds(5),
            expect: Verdict::Valid,
            tries: Count(1),
            crashes: Crashes::Fail,
            seed: None,
            ready_timeout: Span::seconds(180),
            lease: Span::seconds(15),
            disk_size: Size(2 << 30),
            folder: None,
            matrix: Default::default(),
        }
    }
}
