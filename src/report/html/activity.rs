//! A history laid out on one axis, in the compact form that the chart and the tables share.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::text;
use crate::checker::OpView;
use crate::history::{FaultSpan, History, Op, Outcome};

/// Further kinds of operation share one row.
const MOST_OPERATIONS: usize = 6;
/// Further nodes get no lane.
const MOST_NODES: usize = 32;

/// Seconds, or the positions of records if the history lacks times.
#[derive(Clone, Copy)]
pub struct Axis {
    pub timed: bool,
    pub start: f64,
    pub end: f64,
}

impl Axis {
    /// Where a record lies. One without a time, in a history that has them, lies nowhere.
    pub fn place(self, index: Option<u64>, time: Option<u64>) -> Option<f64> {
        if self.timed { time.map(text::seconds) } else { index.map(|index| index as f64) }
    }

    pub fn of_view(self, op: &OpView) -> Option<(f64, f64)> {
        let call = self.place(Some(op.index), op.call_time)?;
        Some((call, self.place(op.return_index, op.return_time).unwrap_or(call).max(call)))
    }

    /// A fault that was never undone lasts to the end.
    pub fn of_fault(self, fault: &FaultSpan) -> Option<(f64, f64)> {
        let start = self.place(Some(fault.start_index), fault.start_time)?;
        Some((start, self.place(fault.end_index, fault.end_time).unwrap_or(self.end).max(start)))
    }

    pub fn moment(self, place: f64) -> String {
        if self.timed { format!("{place:.2} s") } else { format!("#{place}") }
    }

    pub fn length(self, length: f64) -> String {
        if self.timed { text::duration(length) } else { text::counted(length as usize, "record") }
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    pub start: f64,
    /// The end of the axis, if the call has no result.
    pub end: f64,
    /// Its place in [`ClientActivity::operations`].
    pub operation: u8,
    /// Its place in [`ClientActivity::nodes`].
    pub node: Option<u8>,
    pub outcome: Outcome,
}

impl Call {
    pub fn latency(self) -> f64 {
        self.end - self.start
    }
}

pub struct ClientActivity<'h> {
    pub history: &'h History,
    pub axis: Axis,
    /// The names of the kinds of operation, the most frequent first.
    pub operations: Vec<&'h str>,
    pub nodes: Vec<&'h str>,
    /// One for each operation of the history, in its order.
    pub calls: Vec<Call>,
}

impl<'h> ClientActivity<'h> {
    /// `known` nodes come first, in their order, and those that only the history names are sorted.
    pub fn new(history: &'h History, known: &'h [String]) -> Self {
        let axis = axis(history);
        let operations = operations(history);
        let mut nodes: IndexSet<&str, FxBuildHasher> =
            known.iter().map(String::as_str).take(MOST_NODES).collect();
        let sorted = nodes.len();
        let mut lane = |node: &'h str| match nodes.get_index_of(node) {
            None if nodes.len() < MOST_NODES => Some(nodes.insert_full(node).0 as u8),
            found => found.map(|lane| lane as u8),
        };
        let call = |op: Op<'h>| {
            let start = axis.place(Some(op.index()), op.call_time()).unwrap_or(axis.start);
            let unseen_end = if op.return_index().is_some() { start } else { axis.end };
            let operation =
                operations.iter().position(|name| *name == op.f()).unwrap_or(operations.len() - 1);
            Call {
                start,
                end: axis.place(op.return_index(), op.return_time()).unwrap_or(unseen_end).max(start),
                operation: operation as u8,
                node: op.node().and_then(&mut lane),
                outcome: op.outcome(),
            }
        };
        let mut calls: Vec<_> = history.ops().map(call).collect();
        history.faults().iter().flat_map(|fault| &fault.nodes).for_each(|node| _ = lane(node));

        let mut ordered: Vec<_> = nodes.iter().copied().collect();
        ordered[sorted..].sort_by_key(|node| (node.len(), *node));
        let moved: Vec<_> = nodes.iter().map(|node| ordered.iter().position(|other| other == node)).collect();
        for call in &mut calls {
            call.node = call.node.and_then(|lane| Some(moved[usize::from(lane)]? as u8));
        }
        Self { history, axis, operations, nodes: ordered, calls }
    }

    pub fn lane(&self, node: &str) -> Option<usize> {
        self.nodes.iter().position(|name| *name == node)
    }

    pub fn operation_name(&self, operation: usize) -> String {
        Some(text::name(self.operations[operation]))
            .filter(|name| !name.is_empty())
            .unwrap_or("operation".into())
    }
}

fn axis(history: &History) -> Axis {
    let faults = history.faults().iter().flat_map(|fault| [fault.start_time, fault.end_time]);
    let others = faults.chain(history.notes().iter().map(|note| note.time)).flatten();
    let widen = |(first, last): (u64, u64), time: u64| (first.min(time), last.max(time));
    let span = history.ops().try_fold(others.fold((u64::MAX, 0), widen), |span, op| {
        let call = op.call_time()?;
        Some(widen(widen(span, call), op.return_time().unwrap_or(call)))
    });
    match span {
        Some((first, last)) if first < last => {
            let start = if first < last / 10 { 0.0 } else { text::seconds(first) };
            Axis { timed: true, start, end: text::seconds(last).max(start + 1e-3) }
        }
        _ => Axis { timed: false, start: 0.0, end: history.records().max(1) as f64 },
    }
}

fn operations(history: &History) -> Vec<&str> {
    let mut counted: Vec<_> = history.counts_by_f().collect();
    counted.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.ok + counts.fail + counts.info));
    let mut names: Vec<_> = counted.into_iter().map(|(name, _)| name).collect();
    if names.len() > MOST_OPERATIONS {
        names.splice(MOST_OPERATIONS - 1.., ["(others)"]);
    }
    names
}
