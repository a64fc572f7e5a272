//! The parts of a witness that every checker needs.

use rustc_hash::FxHashSet;

use super::{Anomaly, Onset, OpView, Picture};
use crate::history::{FaultSpan, History, Op, seconds};

/// An anomaly names no more faults in force than this.
const MOST_IN_FORCE: usize = 3;
/// A fault has "just ended" for this many nanoseconds: about the time that a cluster takes to recover.
const AFTERMATH: u64 = 10_000_000_000;
/// The same in records, for a history that has no times.
const AFTERMATH_IN_RECORDS: u64 = 100;

impl From<Op<'_>> for OpView {
    fn from(op: Op) -> Self {
        Self {
            index: op.index(),
            return_index: op.return_index(),
            process: op.process_name(),
            node: op.node().map(str::to_owned),
            outcome: op.outcome().to_string(),
            f: op.f().to_owned(),
            value: op.value().to_json(),
            call_time: op.call_time(),
            return_time: op.return_time(),
            sql: op
                .field("sql")
                .and_then(|sql| serde_json::from_value(sql.to_json()).ok())
                .unwrap_or_default(),
        }
    }
}

impl OpView {
    /// The position and time of the last thing known about it. A time-out says nothing, so there it is the call.
    pub(crate) fn last_seen(&self) -> (u64, Option<u64>) {
        match self.return_index {
            Some(index) if self.outcome != "info" => (index, self.return_time.or(self.call_time)),
            _ => (self.index, self.call_time),
        }
    }
}

/// The faults that may have caused an anomaly.
#[derive(Default)]
pub(crate) struct SuspectFaults<'h> {
    /// While the operation that shows it ran, the newest first.
    pub in_force: Vec<&'h FaultSpan>,
    /// The last to end before that operation began, unless it was long over.
    pub just_ended: Option<&'h FaultSpan>,
}

impl<'h> SuspectFaults<'h> {
    /// The likeliest first.
    pub fn iter(&self) -> impl Iterator<Item = &'h FaultSpan> {
        self.in_force.iter().copied().chain(self.just_ended)
    }
}

impl Anomaly {
    /// One instance, with no steps yet. `ops` may come in any order and repeat.
    ///
    /// The culprit of `picture` should be the first operation that shows the anomaly: reports mark it there,
    /// and its faults are those that were in force then, or had just ended.
    pub fn new<'h>(
        history: &'h History,
        name: &str,
        summary: impl Into<String>,
        ops: impl IntoIterator<Item = Op<'h>>,
        picture: Picture,
    ) -> Self {
        let mut operations: Vec<OpView> = ops.into_iter().map(OpView::from).collect();
        operations.sort_by_key(|op| op.index);
        operations.dedup_by_key(|op| op.index);
        let (name, summary) = (name.to_owned(), summary.into());
        let (steps, faults) = Default::default();
        let anomaly = Self { name, count: 1, summary, steps, operations, faults, onset: None, picture };

        let Some(op) = anomaly.first_shown_by() else { return anomaly };
        let SuspectFaults { in_force, just_ended } = anomaly.suspects(history);
        let ended = just_ended.map(|fault| match since(fault, op) {
            Some(gap) => format!("{fault}, {} earlier", seconds(gap)),
            None => fault.to_string(),
        });
        let faults = in_force.iter().map(ToString::to_string).chain(ended).collect();
        let onset = Onset { index: op.index, time: op.last_seen().1, faults_in_force: in_force.len() };
        Self { faults, onset: Some(onset), ..anomaly }
    }

    /// The operation at which it first shows: its culprit, or the last transaction of its cycle to finish.
    pub fn first_shown_by(&self) -> Option<&OpView> {
        let members: FxHashSet<u64> = match self.picture {
            Picture::Timeline { culprit, .. } => [culprit].into_iter().collect(),
            _ => self.picture.edges().map(|edge| edge.from).collect(),
        };
        self.operations.iter().filter(|op| members.contains(&op.index)).max_by_key(|op| op.last_seen().0)
    }

    /// The position in the history at which it first shows.
    pub(super) fn shows_at(&self) -> Option<u64> {
        Some(self.first_shown_by()?.last_seen().0)
    }

    pub(crate) fn suspects<'h>(&self, history: &'h History) -> SuspectFaults<'h> {
        let Some(op) = self.first_shown_by() else { return SuspectFaults::default() };
        let begun = history.faults().iter().filter(|fault| fault.start_index <= op.last_seen().0);
        let (mut in_force, over): (Vec<_>, Vec<_>) =
            begun.rev().partition(|fault| fault.end_index.is_none_or(|end| end >= op.index));
        in_force.truncate(MOST_IN_FORCE);

        let is_suspect = |fault: &&FaultSpan| {
            let end = fault.end_index.unwrap_or_default();
            let is_recent =
                since(fault, op).map_or(op.index - end <= AFTERMATH_IN_RECORDS, |gap| gap <= AFTERMATH);
            // It may have destroyed what an earlier operation of the witness did, however late that was noticed.
            let is_within_witness = end > self.operations[0].index;
            if in_force.is_empty() { is_recent || is_within_witness } else { is_recent && is_within_witness }
        };
        let just_ended = over.into_iter().max_by_key(|fault| fault.end_index).filter(is_suspect);
        SuspectFaults { in_force, just_ended }
    }

    /// Each of `faults`, and whether it was still in force.
    pub(crate) fn circumstances(&self) -> impl Iterator<Item = (&str, bool)> {
        let in_force = self.onset.map_or(usize::MAX, |onset| onset.faults_in_force);
        self.faults.iter().enumerate().map(move |(place, fault)| (fault.as_str(), place < in_force))
    }
}

/// The nanoseconds from the end of `fault` to the call of `op`.
fn since(fault: &FaultSpan, op: &OpView) -> Option<u64> {
    Some(op.call_time?.saturating_sub(fault.end_time?))
}
