//! The calls and results on a counter, in order.

use crate::checker::tally::object::{TallyRead, acknowledged};
use crate::history::{Op, Value};

/// Each has the place of its operation among the adds, or among the reads.
#[derive(Clone, Copy)]
pub enum CounterStep {
    AddCalled(u32),
    AddAcknowledged(u32),
    ReadCalled(u32),
    ReadReturned(u32),
}

pub fn in_order(adds: &[(Op, i64)], reads: &[TallyRead]) -> Vec<CounterStep> {
    let mut steps = Vec::with_capacity(2 * (adds.len() + reads.len()));
    for (at, &(add, _)) in (0..).zip(adds) {
        steps.push((add.index() as u32, CounterStep::AddCalled(at)));
        steps.extend(u32::try_from(acknowledged(add)).map(|end| (end, CounterStep::AddAcknowledged(at))));
    }
    for (at, read) in (0..).zip(reads) {
        steps.push((read.op.index() as u32, CounterStep::ReadCalled(at)));
        steps.push((acknowledged(read.op) as u32, CounterStep::ReadReturned(at)));
    }
    steps.sort_unstable_by_key(|(position, _)| *position);
    steps.into_iter().map(|(_, step)| step).collect()
}

/// A counter that was never written may read as null.
pub fn number(value: Value) -> Option<i128> {
    if value.is_null() { Some(0) } else { value.as_i64().map(i128::from) }
}
