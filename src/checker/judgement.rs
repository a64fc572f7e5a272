//! What a check concludes: the contents of `result.json` and of `chaos check --json`.

use serde::{Deserialize, Serialize};

use super::Consistency;

/// `Valid` is proved, `Invalid` has a witness, and all else is `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The history keeps the rules of its model.
    Valid,
    /// The history breaks them, and an [`Anomaly`] shows how.
    Invalid,
    /// The check ran out of time or memory, or the history tested too little.
    Unknown,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A verdict with its reasons.
///
/// Make one with [`valid`](Self::valid), [`invalid`](Self::invalid) or [`unknown`](Self::unknown), and
/// then set any other field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Judgement {
    /// What the check concluded.
    pub verdict: Verdict,
    /// One sentence of why.
    pub summary: String,
    /// One witness for each kind of anomaly, the one to read first at the head. Empty unless the verdict is `Invalid`.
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
    /// A pass. `summary` says what was proved.
    pub fn valid(summary: impl Into<String>) -> Self {
        Self::new(Verdict::Valid, summary.into(), Vec::new())
    }

    /// No verdict either way. `summary` says why.
    pub fn unknown(summary: impl Into<String>) -> Self {
        Self::new(Verdict::Unknown, summary.into(), Vec::new())
    }

    /// A failure. It takes its summary from the first of `anomalies`, which must not be empty.
    pub fn invalid(anomalies: Vec<Anomaly>) -> Self {
        Self::new(Verdict::Invalid, anomalies[0].summary.clone(), anomalies)
    }

    fn new(verdict: Verdict, summary: String, anomalies: Vec<Anomaly>) -> Self {
        let (satisfies, notes, crashes, evidence, weaknesses) = Default::default();
        Self { verdict, summary, anomalies, satisfies, notes, crashes, evidence, weaknesses }
    }
}

/// One kind of violation, with its clearest instance.
///
/// Make one with [`Anomaly::new`], and then set its `steps` and its `count`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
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
    /// The faults that may have caused it: those in force when it showed, the newest first, and then the
    /// one that had just ended. [`Onset::faults_in_force`] tells them apart.
    pub faults: Vec<String>,
    /// Where it first shows. Results stored by 0.1.0 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub onset: Option<Onset>,
    /// How the operations relate.
    pub picture: Picture,
}

/// The moment at which an anomaly first shows: the result of its culprit, or of the last transaction of its
/// cycle to finish.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Onset {
    /// The [`OpView::index`] of that operation.
    pub index: u64,
    /// Nanoseconds from the start, if the history has times.
    pub time: Option<u64>,
    /// How many of [`Anomaly::faults`], from the first, were in force then.
    pub faults_in_force: usize,
}

/// How the operations of a witness relate. They are named by [`OpView::index`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Picture {
    /// One operation has a result that the others rule out.
    Timeline {
        /// The first operation that shows the anomaly.
        culprit: u64,
        /// The results that it could have had, if known.
        legal: Vec<String>,
    },
    /// Each transaction must come before the next, and the last before the first.
    Cycle {
        /// In the order of the cycle: each starts where the one before it ends.
        edges: Vec<Dependency>,
    },
    /// The history leaves the order of some writes open, and each way of settling it leads to a cycle.
    Cases {
        /// Between them, their assumptions cover every possibility.
        cases: Vec<Case>,
    },
}

impl Picture {
    /// The edges of every cycle in the picture.
    pub fn edges(&self) -> impl Iterator<Item = &Dependency> {
        let (edges, cases): (&[Dependency], &[Case]) = match self {
            Self::Timeline { .. } => (&[], &[]),
            Self::Cycle { edges } => (edges, &[]),
            Self::Cases { cases } => (&[], cases),
        };
        edges.iter().chain(cases.iter().flat_map(|case| &case.edges))
    }
}

/// One branch of [`Picture::Cases`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Case {
    /// What this branch supposes, as a clause that can follow "if": `T3 wrote key 1 before T5`.
    pub assumption: String,
    /// The cycle that follows.
    pub edges: Vec<Dependency>,
}

impl Case {
    /// The cycle of `edges`, which holds if `assumption` does.
    pub fn new(assumption: impl Into<String>, edges: Vec<Dependency>) -> Self {
        Self { assumption: assumption.into(), edges }
    }
}

/// Why one transaction comes before another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dependency {
    /// The [`OpView::index`] of the transaction that comes first.
    pub from: u64,
    /// That of the one that comes after it.
    pub to: u64,
    /// `ww`, `wr`, `rw`, `process` or `realtime`.
    pub kind: String,
    /// The key that both touched. `process` and `realtime` have none.
    pub key: Option<String>,
    /// The reason, as a sentence.
    pub why: String,
}

impl Dependency {
    /// An edge of a cycle, from its fields.
    pub fn new(from: u64, to: u64, kind: &str, key: Option<String>, why: impl Into<String>) -> Self {
        Self { from, to, kind: kind.to_owned(), key, why: why.into() }
    }
}

/// An operation of a witness, complete in itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpView {
    /// The position of its call among the records of the history, from 0. `T12` is index 12.
    pub index: u64,
    /// The position of its result, if it has one.
    pub return_index: Option<u64>,
    /// The client, as the history names it.
    pub process: String,
    /// The node that the client spoke to, if the history says.
    pub node: Option<String>,
    /// `ok`, `fail` or `info`.
    #[serde(rename = "type")]
    pub outcome: String,
    /// The name of the function, such as `read`.
    pub f: String,
    /// The result's value if the outcome is `ok`, and otherwise the call's.
    pub value: serde_json::Value,
    /// Nanoseconds from the start, if the history has times.
    pub call_time: Option<u64>,
    /// The time of its result, on the same clock.
    pub return_time: Option<u64>,
    /// The statements that its client sent, if the history has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sql: Vec<String>,
}
