//! What the search puts in order, and the part of that order which is known from the start.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::checker::isolation::evidence::Evidence;
use crate::checker::isolation::levels::{Class, Order, Rule};
use crate::checker::isolation::replay::Action;
use crate::checker::isolation::timeline::{Moment, sessions, timeline};
use crate::checker::isolation::transactions::{Datatype, NONE, StepId, Transactions, Txn, Version};
use crate::checker::isolation::versions::AMBIGUOUS;
use crate::history::Outcome;

/// The start or the commit of a transaction, or both at once, or a moment of real time. They are
/// numbered in the order of the results, which is the search's first guess.
pub(super) type Point = u32;

/// That the first point comes before the second.
pub(super) type Before = (Point, Point);

pub(super) struct Events<'a> {
    txns: &'a Transactions<'a>,
    order: Order,
    /// For each transaction, its start and its commit. Both are `NONE` if it is left out.
    spans: Vec<(Point, Point)>,
    /// For each point, its transaction, or `NONE`.
    owners: Vec<Txn>,
    /// The points from this one on only relay edges.
    laid_out: Point,
}

impl<'a> Events<'a> {
    /// The events, with the edges that hold in every legal order, and those that a `slack` adds.
    pub fn new(evidence: &Evidence<'a>, rule: Rule, slack: Option<u64>) -> (Self, Vec<Before>) {
        let txns = evidence.txns;
        let spans = vec![(NONE, NONE); txns.count() as usize];
        let mut events = Self { txns, order: rule.order, spans, owners: Vec::new(), laid_out: 0 };
        let mut edges = events.lay_out(&takes_part(evidence), rule.class, slack);
        events.laid_out = events.count() as Point;
        if rule.order == Order::Process {
            let sessions = sessions(txns).filter(|&(_, txn)| events.has(txn));
            edges.extend(sessions.map(|(before, txn)| (events.commit(before), events.start(txn))));
        }
        for ((id, step), &seen) in (0..).zip(&txns.steps).zip(&evidence.versions.seen) {
            edges.extend(txns.maker(seen).map(|write| (events.commit(write.txn), events.start(step.txn))));
            let Some(appends) = evidence.appends() else { continue };
            let others = |version| {
                appends.of(version).iter().map(|next| txns.step(next.write).txn).filter(|&it| it != step.txn)
            };
            edges.extend(others(id).map(|next| (events.commit(step.txn), events.start(next))));
            // The search would find these too. Where many appends follow one version, it is left to.
            if seen != NONE && appends.of(seen).len() == 1 {
                edges.extend(others(seen).map(|next| (events.start(step.txn), events.commit(next))));
            }
        }
        if txns.datatype == Datatype::Register {
            events.add_overwrites(&evidence.versions.seen, &mut edges);
        }
        (events, edges)
    }

    /// Whoever read a register's version starts before the commits that are known to replace it: that of a
    /// transaction which read it too and then wrote the key, or for an initial state, that of any writer.
    fn add_overwrites(&mut self, seen: &[Version], edges: &mut Vec<Before>) {
        let txns = self.txns;
        let reads = || txns.steps.iter().zip(seen).filter(|&(_, &version)| version != NONE);
        let mut ends = vec![NONE; txns.versions()];
        for (read, &version) in reads().filter(|(read, _)| read.updates()) {
            ends[version as usize] = self.commit(read.txn);
        }
        for (read, &version) in reads().filter(|(read, _)| !read.updates()) {
            let end = &mut ends[version as usize];
            if *end == NONE && version == txns.initial(read.key) {
                *end = self.add(NONE);
            }
            edges.extend((*end != NONE).then_some((self.start(read.txn), *end)));
        }
        for write in txns.steps.iter().filter(|step| step.is_final_write() && self.has(step.txn)) {
            let end = ends[txns.initial(write.key) as usize];
            edges.extend(
                (end != NONE && end != self.commit(write.txn)).then_some((end, self.commit(write.txn))),
            );
        }
    }

    /// Numbers the points. Returns the edges within transactions, and those of real time if it counts.
    fn lay_out(&mut self, takes_part: &[bool], class: Class, slack: Option<u64>) -> Vec<Before> {
        let (txns, is_timed) = (self.txns, self.order == Order::Realtime);
        let mut edges = Vec::new();
        // Real time runs through a chain of moments: one for each call that follows a result.
        let (mut now, mut ended) = (NONE, VecDeque::new());
        let mut called_after = vec![NONE; txns.count() as usize];
        for (moment, txn) in timeline(txns).filter(|&(_, txn)| takes_part[txn as usize]) {
            if let Moment::Call = moment {
                let op = txns.txn(txn);
                let over = ended.partition_point(|&(end, _)| end + slack.unwrap_or(0) < op.index());
                if over > 0 {
                    let (next, before) = (self.add(NONE), ended.drain(..over).map(|(_, commit)| commit));
                    edges.extend(before.chain((now != NONE).then_some(now)).map(|point| (point, next)));
                    now = next;
                }
                called_after[txn as usize] = now;
                if op.outcome() == Outcome::Ok {
                    continue;
                }
            }
            // Nothing is gained by staying open unless a transaction both reads and writes.
            let has = |is_write| txns.steps_of(txn).any(|id| txns.step(id).is_write() == is_write);
            let start = self.add(txn);
            let commit =
                if class == Class::Snapshot && has(true) && has(false) { self.add(txn) } else { start };
            self.spans[txn as usize] = (start, commit);
            edges.extend((start != commit).then_some((start, commit)));
            if is_timed || slack.is_some() && has(true) {
                let (called, first) = (called_after[txn as usize], if is_timed { start } else { commit });
                edges.extend((called != NONE).then_some((called, first)));
                if let Moment::Return(end) = moment {
                    ended.push_back((end, commit));
                }
            }
        }
        edges
    }

    fn add(&mut self, owner: Txn) -> Point {
        self.owners.push(owner);
        self.owners.len() as Point - 1
    }

    pub fn count(&self) -> usize {
        self.owners.len()
    }

    pub fn has(&self, txn: Txn) -> bool {
        self.start(txn) != NONE
    }

    pub fn start(&self, txn: Txn) -> Point {
        self.spans[txn as usize].0
    }

    pub fn commit(&self, txn: Txn) -> Point {
        self.spans[txn as usize].1
    }

    pub fn owner(&self, point: Point) -> Option<Txn> {
        Some(self.owners[point as usize]).filter(|&txn| txn != NONE)
    }

    /// The steps of the transaction that `point` belongs to.
    pub fn steps_at(&self, point: Point) -> std::ops::Range<StepId> {
        self.owner(point).map_or(0..0, |txn| self.txns.steps_of(txn))
    }

    /// Whether nothing is written at `point`, so that moving it cannot spoil the reads of others.
    pub fn only_reads(&self, point: Point) -> bool {
        self.owner(point).is_some_and(|txn| {
            self.commit(txn) != point || !self.txns.steps_of(txn).any(|id| self.txns.step(id).is_write())
        })
    }

    /// For each point, the number of a chain, or `NONE`. The known edges put the points of one chain in
    /// one order: those of a process, or the moments of real time.
    pub fn chains(&self) -> Vec<u32> {
        let mut numbers = FxHashMap::default();
        let chain = |point| match (self.order, self.owner(point).map(|txn| self.txns.txn(txn))) {
            (_, None) if point < self.laid_out => 0,
            (Order::Process, Some(op)) if op.outcome() == Outcome::Ok => {
                let count = numbers.len() as u32 + 1;
                *numbers.entry(op.process()).or_insert(count)
            }
            _ => NONE,
        };
        (0..self.count() as Point).map(chain).collect()
    }

    /// Of some transactions in the order of their calls, drops each that the level puts before another.
    pub fn keep_last(&self, txns: &mut Vec<Txn>) {
        let mut latest_calls: FxHashMap<u32, u64> = FxHashMap::default();
        txns.reverse();
        txns.retain(|&txn| {
            let Some((group, call, end)) = self.interval(txn) else { return true };
            end >= *latest_calls.entry(group).or_insert(call)
        });
    }

    /// Likewise, drops each that the level puts after another.
    pub fn keep_first(&self, txns: &mut Vec<Txn>) {
        let mut earliest_ends: FxHashMap<u32, u64> = FxHashMap::default();
        txns.retain(|&txn| {
            let Some((group, call, end)) = self.interval(txn) else { return true };
            let earliest = earliest_ends.entry(group).or_insert(end);
            *earliest = end.min(*earliest);
            call <= *earliest
        });
    }

    /// The group within which the level keeps the order of calls, and the transaction's call and end.
    fn interval(&self, txn: Txn) -> Option<(u32, u64, u64)> {
        let op = self.txns.txn(txn);
        let end = op.return_index().filter(|_| op.outcome() == Outcome::Ok).unwrap_or(u64::MAX);
        match self.order {
            Order::None => None,
            Order::Process => Some((op.process(), op.index(), end)),
            Order::Realtime => Some((0, op.index(), end)),
        }
    }

    pub fn actions(&self, point: Point) -> impl Iterator<Item = Action> {
        let at = |of: fn(&Self, Txn) -> Point| self.owner(point).filter(|&txn| of(self, txn) == point);
        at(Self::start).map(Action::Begin).into_iter().chain(at(Self::commit).map(Action::Commit))
    }
}

/// Which transactions committed, or timed out and wrote a value that was read. One of the latter that
/// did not commit needs no case of its own: nothing keeps it from coming last.
fn takes_part(evidence: &Evidence) -> Vec<bool> {
    let (txns, versions) = (evidence.txns, &evidence.versions);
    let mut takes_part = versions.committed.clone();
    let read = versions.open.iter().map(|slot| txns.step(slot.read)).map(|read| (read.key, read.value));
    let read: FxHashSet<_> = read.filter(|_| txns.datatype == Datatype::Register).collect();
    for (txn, _) in txns.ops().filter(|(_, op)| op.outcome() == Outcome::Info) {
        takes_part[txn as usize] |= txns.steps_of(txn).any(|write| match txns.datatype {
            Datatype::List => versions.lists.places[write as usize] == AMBIGUOUS,
            Datatype::Register => read.contains(&(txns.step(write).key, txns.step(write).value)),
        });
    }
    takes_part
}
