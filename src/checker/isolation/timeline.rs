//! The order in which transactions began and ended.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::transactions::{Transactions, Txn};
use crate::history::Outcome;

#[derive(Clone, Copy)]
pub(super) enum Moment {
    Call,
    /// With its position among the records.
    Return(u64),
}

/// The calls that did not fail, and the `ok` results. A transaction that timed out never ends: it
/// may commit at any time.
pub(super) fn timeline(txns: &Transactions) -> impl Iterator<Item = (Moment, Txn)> {
    let mut calls = txns.ops().filter(|(_, op)| op.outcome() != Outcome::Fail).peekable();
    let mut open = BinaryHeap::new();
    std::iter::from_fn(move || {
        let call = calls.peek().map_or(u64::MAX, |(_, op)| op.index());
        if let Some(&Reverse((end, txn))) = open.peek().filter(|Reverse((end, _))| *end < call) {
            open.pop();
            return Some((Moment::Return(end), txn));
        }
        let (txn, op) = calls.next()?;
        let end = op.return_index().filter(|_| op.outcome() == Outcome::Ok);
        open.extend(end.map(|end| Reverse((end, txn))));
        Some((Moment::Call, txn))
    })
}

/// Each transaction that did not fail, after the last `ok` one of its process.
pub(super) fn sessions(txns: &Transactions) -> impl Iterator<Item = (Txn, Txn)> {
    let mut last: FxHashMap<u32, Txn> = FxHashMap::default();
    txns.ops().filter_map(move |(txn, op)| match op.outcome() {
        Outcome::Ok => Some((last.insert(op.process(), txn)?, txn)),
        Outcome::Info => Some((*last.get(&op.process())?, txn)),
        Outcome::Fail => None,
    })
}
