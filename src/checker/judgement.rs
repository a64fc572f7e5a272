//! What a check concludes: the contents of `result.json` and of `chaos check --json`.

use serde::{Deserialize, Serialize};

use super::Consistency;

/// `Valid` is proved, `Invalid` has a witness, and all else is `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Valid,
    Invalid,
    Unknown,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A verdict with its reasons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// One sentence of why.
    pub summary: String,
    /// One witness for each kind of anomaly, the gravest first. Empty unless the verdict is `Invalid`.
    #[serde(default)]
    pub anomalies: Vec<Anomaly>,
    /// The isolation levels that a history of transactions still satisfies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub satisfies: Vec<Consistency>,
    /// What else a reader should know, such as what a pass covers.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Servers that died or panicked by themselves, a sentence each.
    #[serde(default)]
    pub crashes: Vec<String>,
    /// How much a pass rests on, in one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// Why a pass says less than it could, a sentence each with its remedy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weaknesses: Vec<String>,
}

impl Judgement {
    pub fn valid(summary: impl Into<String>) -> Self {
        Self::new(Verdict::Valid, summary.into(), Vec::new())
    }

    pub fn unknown(summary: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, summary.into(), Vec::new())
    }

    /// Takes its summary from the first of `anomalies`, which must not be empty.
    pub fn invalid(anomalies: Vec<Anomaly>) -> Self {
        Self::new(Verdict::Invalid, anomalies[0].summary.clone(), anomalies)
    }

    fn new(verdict: Verdict, summary: String, anomalies: Vec<Anomaly>) -> Self {
        let (satisfies, notes, crashes, evidence, weaknesses) = Default::default();
        Self { verdict, summary, anomalies, satisfies, notes, crashes, evidence, weaknesses }
    }
}

/// One kind of violation, with its clearest instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anomaly {
    /// The same in every run that shows this kind: `stale-read`, `lost-update`, `G-single`.
    pub name: String,
    /// How many instances were found. There may be more.
    pub count: u64,
    /// One sentence that a database engineer can act on.
    pub summary: String,
    /// The argument, a sentence a step.
    pub steps: Vec<String>,
    /// The few operations that matter, in the order of their calls.
    pub operations: Vec<OpView>,
    /// The faults in force while those operations ran.
    pub faults: Vec<String>,
    pub picture: Picture,
}

/// How the operations of a witness relate. They are named by [`OpView::index`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Picture {
    /// Nothing explains `culprit`. `legal` holds the results that it could have had, if known.
    Timeline { culprit: u64, legal: Vec<String> },
    /// Each transaction must come before the next, and the last before the first.
    Cycle { edges: Vec<Dependency> },
    /// The history leaves the order of some writes open, and each way of settling it leads to a cycle.
    Cases { cases: Vec<Case> },
}

/// One branch of [`Picture::Cases`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// What this branch supposes, as a clause that can follow "if": `T3 wrote key 1 before T5`.
    pub assumption: String,
    /// The cycle that follows.
    pub edges: Vec<Dependency>,
}

/// Why one transaction comes before another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub from: u64,
    pub to: u64,
    /// `ww`, `wr`, `rw`, `process` or `realtime`.
    pub kind: String,
    pub key: Option<String>,
    pub why: String,
}

/// An operation of a witness, complete in itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpView {
    /// The position of its call among the records of the history, from 0. `T12` is index 12.
    pub index: u64,
    /// The position of its result, if it has one.
    pub return_index: Option<u64>,
    pub process: String,
    pub node: Option<String>,
    /// `ok`, `fail` or `info`.
    #[serde(rename = "type")]
    pub outcome: String,
    pub f: String,
    /// The result's value if the outcome is `ok`, and otherwise the call's.
    pub value: serde_json::Value,
    /// Nanoseconds from the start, if the history has times.
    pub call_time: Option<u64>,
    pub return_time: Option<u64>,
}
