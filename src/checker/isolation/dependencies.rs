//! From versions and the order of calls to the edges of the graph. Their number is linear.

use super::graph::{Builder, Graph, Kind, Node};
use super::groups::Groups;
use super::levels::Order;
use super::timeline::{Moment, sessions, timeline};
use super::transactions::{NONE, StepId, Transactions, Version};
use super::versions::{Proof, Successor, Successors, Versions};
use crate::history::Outcome;

/// With more readers of a version than this, and more later writers, a relay stands for their edges.
const MAX_UNRELAYED: usize = 2;

pub(super) fn graph(txns: &Transactions, versions: &Versions, successors: &Successors) -> Graph {
    let mut graph = Builder::new(txns.count());
    let seen = (0..).zip(&versions.seen).filter(|&(_, &version)| version != NONE);
    let readers = Groups::new(txns.versions(), seen.map(|(read, &version)| (version, read)));
    for version in 0..readers.count() {
        let (reads, successors) = (readers.of(version), successors.of(version));
        if let Some(write) = txns.maker(version) {
            for &read in reads {
                graph.add(write.txn, txns.step(read).txn, Kind::Wr, Order::None);
            }
            for &next in successors {
                if let Some(kind) = ww_kind(txns, version, next) {
                    graph.add(write.txn, txns.step(next.write).txn, kind, next.proof.order());
                }
            }
        }
        anti_dependencies(&mut graph, txns, reads, successors);
    }
    drop(readers);
    call_order(&mut graph, txns);
    graph.finish()
}

/// The edge from the writer of `version` to that of its successor, unless other edges imply it.
pub(super) fn ww_kind(txns: &Transactions, version: Version, next: Successor) -> Option<Kind> {
    let is_ok = |write| txns.outcome(write) == Outcome::Ok;
    match next.proof {
        Proof::Listed => Some(Kind::Ww),
        Proof::Unread if is_ok(version) && is_ok(next.write) => Some(Kind::Ww),
        // If reads may be dirty, a transaction that timed out can be seen and yet roll back.
        Proof::Unread | Proof::Visible(_) => Some(Kind::CleanWw),
        Proof::Initial | Proof::Overwritten => None,
        Proof::Sequence { next: step, .. } if step == next.write => None,
        Proof::Sequence { .. } | Proof::Alongside { .. } | Proof::Supposed => Some(Kind::IsolatedWw),
    }
}

/// Whoever read a version comes before whoever wrote a later one.
fn anti_dependencies(graph: &mut Builder, txns: &Transactions, reads: &[StepId], successors: &[Successor]) {
    let link = |graph: &mut Builder, read: StepId| {
        for next in successors {
            let (reader, writer) = (txns.step(read).txn, txns.step(next.write).txn);
            graph.add(reader, writer, Kind::Rw, next.proof.order());
            // The writers of one key do not overlap, so the one that began first also committed first.
            if reader != writer && txns.conflict(read, next.write).is_some() {
                graph.add(reader, writer, Kind::IsolatedWw, next.proof.order());
            }
        }
    };
    if reads.len().min(successors.len()) <= MAX_UNRELAYED {
        return reads.iter().for_each(|&read| link(graph, read));
    }
    // A relay would lead a reader that also writes the key back to itself. A second such reader is a
    // lost update, which already breaks every level in which these edges count.
    if let Some(&updater) = reads.iter().find(|&&read| txns.step(read).updates()) {
        link(graph, updater);
    }
    let relay = graph.relay(0);
    for read in reads.iter().map(|&read| txns.step(read)).filter(|read| !read.updates()) {
        graph.add(read.txn, relay, Kind::Rw, Order::None);
    }
    for next in successors {
        graph.add(relay, txns.step(next.write).txn, Kind::Relay, next.proof.order());
    }
}

/// Real-time order runs through a chain of relays: one for each call that follows a result.
fn call_order(graph: &mut Builder, txns: &Transactions) {
    sessions(txns).for_each(|(before, txn)| graph.add(before, txn, Kind::Process, Order::Process));
    let mut ended: Vec<Node> = Vec::new();
    let mut now = None;
    for (moment, txn) in timeline(txns) {
        if let Moment::Return(_) = moment {
            ended.push(txn);
            continue;
        }
        if !ended.is_empty() {
            let relay = graph.relay(txn);
            ended.drain(..).for_each(|ended| graph.add(ended, relay, Kind::Realtime, Order::Realtime));
            if let Some(before) = now.replace(relay) {
                graph.add(before, relay, Kind::Relay, Order::None);
            }
        }
        if let Some(now) = now {
            graph.add(now, txn, Kind::Relay, Order::None);
        }
    }
}
