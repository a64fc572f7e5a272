//! A queue is first in, first out. With unique messages, that is decided in one pass.
//!
//! A history of unique messages is linearizable unless a message is invented or doubled, or a dequeue *passes*
//! one that must still be there: it returns a message that was enqueued later, or finds the queue empty
//! (Henzinger, Sezgin and Vafeiadis, 2013). Time-outs add one excuse. A message that is passed, and never comes
//! out, may have been taken by a dequeue that had timed out by then, and each of those takes one at most.

mod explain;
mod repeats;

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::anomalies::{Anomalies, Stray, StrayNames};
use super::follow::bytes_of;
use super::{Follower, Halt, Subject, by_key};
use crate::checker::doubts::thin_pass;
use crate::checker::tally::acknowledged;
use crate::checker::{Budget, Checker, Judgement, Settings, Verdict};
use crate::history::{Error, History, Items, Op, Outcome, Value};

const STRAYS: StrayNames = StrayNames {
    noun: "message",
    send: "enqueue",
    doubled: "duplicate-message",
    failed: "failed-enqueue-present",
};

pub struct QueueChecker;

impl Checker for QueueChecker {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        let has_repeats = Cell::new(false);
        let judgement = by_key(history, settings, budget, |subject| {
            subject.follow(QueueFollower::new(subject)).or_else(|stop| {
                has_repeats.set(has_repeats.get() || matches!(stop, Halt::Undecided));
                stop.into_judgement()
            })
        })?;
        match has_repeats.get() && judgement.verdict != Verdict::Invalid {
            true => repeats::search(history, settings, budget),
            false => Ok(judgement),
        }
    }
}

/// A message, from the first call that is about it until it has come out.
#[derive(Default)]
struct Message<'h> {
    enqueue: Option<Op<'h>>,
    is_taken: bool,
    /// How many dequeues that return it are open.
    takers: u32,
}

/// A message that a dequeue has passed.
#[derive(Clone, Copy)]
struct Passed<'h> {
    enqueue: Op<'h>,
    by: Op<'h>,
    /// The enqueue of the later message that `by` returned. `None` if it found the queue empty.
    overtaker: Option<Op<'h>>,
    /// How many messages the dequeues that had timed out by then can have taken.
    excuses: u64,
}

pub(super) struct QueueFollower<'s, 'h> {
    subject: &'s Subject<'h>,
    messages: FxHashMap<Value<'h>, Message<'h>>,
    /// The enqueues that have been acknowledged, by when, whose messages no dequeue has set out to take.
    waiting: BTreeMap<u64, Op<'h>>,
    /// Those that have been passed, likewise.
    passed: BTreeMap<u64, Passed<'h>>,
    timed_out_dequeues: u64,
    has_timed_out_drain: bool,
    /// The open dequeues and drains that will find the queue empty, in the order of their calls.
    finding_empty: VecDeque<Op<'h>>,
    /// The records, since the first of those began, just after which the queue may have been empty.
    empty_moments: VecDeque<u64>,
    delivered: u64,
    strays: Vec<Stray<'h>>,
    anomalies: Anomalies<'h>,
}

/// What a dequeue or a drain returned.
struct Taken<'h> {
    one: Option<Value<'h>>,
    many: Items<'h>,
    /// Whether it went on until the queue was empty.
    finds_empty: bool,
    /// An EDN set does not tell in what order its messages came out.
    is_ordered: bool,
}

impl<'h> Taken<'h> {
    fn by(op: Op<'h>, subject: &Subject<'h>) -> Result<Self, Error> {
        let result = subject.result(op)?;
        let (one, many) = match op.f() {
            _ if result.is_null() => (None, Items::default()),
            "drain" => (None, result.items().ok_or_else(|| op.reject("a drain returns a list"))?),
            _ => (Some(result), Items::default()),
        };
        Ok(Self { one, many, finds_empty: one.is_none(), is_ordered: !result.is_set() })
    }

    fn messages(&self) -> impl Iterator<Item = Value<'h>> + use<'h> {
        self.one.into_iter().chain(self.many.clone())
    }
}

impl<'s, 'h> QueueFollower<'s, 'h> {
    pub(super) fn new(subject: &'s Subject<'h>) -> Self {
        Self {
            subject,
            messages: FxHashMap::default(),
            waiting: BTreeMap::new(),
            passed: BTreeMap::new(),
            timed_out_dequeues: 0,
            has_timed_out_drain: false,
            finding_empty: VecDeque::new(),
            empty_moments: VecDeque::new(),
            delivered: 0,
            strays: Vec::new(),
            anomalies: Anomalies::new(subject.history),
        }
    }

    fn excuses(&self) -> u64 {
        if self.has_timed_out_drain { u64::MAX } else { self.timed_out_dequeues }
    }

    fn begin_enqueue(&mut self, op: Op<'h>) -> Result<(), Halt> {
        let message = self.subject.argument(op);
        if message.is_null() {
            return Err(op.reject("null stands for an empty queue, so it cannot be a message").into());
        }
        match self.messages.entry(message).or_default().enqueue.replace(op) {
            // A dequeue of this message could be of either copy.
            Some(_) => Err(Halt::Undecided),
            None => Ok(()),
        }
    }

    fn begin_taking(&mut self, op: Op<'h>, value: Value<'h>) {
        let message = self.messages.entry(value).or_default();
        message.takers += 1;
        if std::mem::replace(&mut message.is_taken, true) {
            return self.strays.push(Stray { message: value, receiver: op });
        }
        let Some(since) = message.enqueue.map(acknowledged) else { return };
        // It has been in the queue ever since, so the queue has not been empty.
        while self.empty_moments.pop_back_if(|moment| *moment > since).is_some() {}
        if self.waiting.remove(&since).is_none()
            && let Some(passed) = self.passed.remove(&since)
            && self.subject.is_linearizable()
        {
            match passed.overtaker {
                Some(overtaker) => self.anomalies.add("out-of-order", || {
                    explain::out_of_order(self.subject, [passed.enqueue, op], [overtaker, passed.by])
                }),
                None => self.anomalies.add("false-empty", || explain::false_empty(self.subject, passed.by)),
            }
        }
    }

    /// Forgets the message, and gives its enqueue.
    fn end_taking(&mut self, op: Op<'h>, value: Value<'h>) -> Option<Op<'h>> {
        let Entry::Occupied(mut entry) = self.messages.entry(value) else {
            unreachable!("a message is kept while a dequeue of it is open")
        };
        let Message { enqueue, takers, .. } = entry.get_mut();
        let enqueue = *enqueue;
        *takers -= 1;
        if *takers == 0 {
            entry.remove();
        }
        match enqueue {
            Some(_) => self.delivered += 1,
            None => self.strays.push(Stray { message: value, receiver: op }),
        }
        enqueue
    }

    /// `by` has passed every message that was acknowledged before `moment`.
    fn pass(&mut self, moment: u64, by: Op<'h>, overtaker: Option<Op<'h>>) {
        let excuses = self.excuses();
        while let Some(first) = self.waiting.first_entry().filter(|first| *first.key() < moment) {
            let (since, enqueue) = first.remove_entry();
            self.passed.insert(since, Passed { enqueue, by, overtaker, excuses });
        }
    }

    /// `op` found the queue empty, at some moment from `earliest` on.
    fn end_finding_empty(&mut self, op: Op<'h>, earliest: u64) {
        // The first such moment passes the fewest messages.
        let first = self.empty_moments.partition_point(|&moment| moment < earliest);
        let moment = self.empty_moments.get(first).copied();
        self.pass(moment.unwrap_or(earliest), op, None);
        // With too few excuses, it remains to be seen whether the messages come out late or are lost.
        if moment.is_none() && self.passed.len() as u64 <= self.excuses() {
            self.anomalies.add("false-empty", || explain::false_empty(self.subject, op));
        }
        let now = acknowledged(op);
        while self.finding_empty.pop_front_if(|first| acknowledged(*first) <= now).is_some() {}
        let needed = self.finding_empty.front().map_or(now, |first| first.index());
        while self.empty_moments.pop_front_if(|moment| *moment < needed).is_some() {}
    }

    fn end_dequeue(&mut self, op: Op<'h>) -> Result<(), Error> {
        let (taken, is_linearizable) = (Taken::by(op, self.subject)?, self.subject.is_linearizable());
        // Of the messages so far, the enqueue that began last.
        let mut latest: Option<Op> = None;
        for message in taken.messages() {
            let Some(enqueue) = self.end_taking(op, message).filter(|_| is_linearizable) else { continue };
            match latest {
                Some(latest) if taken.is_ordered && acknowledged(enqueue) < latest.index() => self
                    .anomalies
                    .add("out-of-order", || explain::out_of_order(self.subject, [enqueue, op], [latest, op])),
                Some(latest) if enqueue.index() < latest.index() => {}
                _ => {
                    self.pass(enqueue.index(), op, Some(enqueue));
                    latest = Some(enqueue);
                }
            }
        }
        if taken.finds_empty && is_linearizable {
            self.end_finding_empty(op, latest.map_or(0, Op::index).max(op.index()));
        } else if taken.finds_empty && (op.f() == "drain" || self.subject.is_final(op)) {
            self.pass(op.index(), op, None);
        }
        Ok(())
    }

    /// The messages that were passed and never came out, beyond those that time-outs excuse.
    fn report_losses(&mut self) {
        let (is_linearizable, in_the_end) = (self.subject.is_linearizable(), self.excuses());
        let missing = (1_u64..).zip(self.passed.values()).map(|(count, passed)| {
            (count, Passed { excuses: if is_linearizable { passed.excuses } else { in_the_end }, ..*passed })
        });
        let mut unexcused = missing.filter(|(count, passed)| *count > passed.excuses);
        let Some((count, first)) = unexcused.next() else { return };
        let lost =
            unexcused.map(|(count, passed)| count - passed.excuses).fold(count - first.excuses, u64::max);
        let earlier = self.passed.values().take(count as usize - 1).map(|passed| passed.enqueue);
        self.anomalies.add_many("lost-message", lost, || explain::loss(self.subject, first, earlier, lost));
    }

    fn pass_judgement(&self) -> Judgement {
        let (history, is_linearizable) = (self.subject.history, self.subject.is_linearizable());
        let (missing, left) = (self.passed.len() as u64, self.waiting.len());
        let order = if is_linearizable { ", and the queue is linearizable" } else { "" };
        let mut pass = Judgement::valid(format!(
            "Messages that came out: {}; none is lost, invented or doubled{order}.",
            self.delivered
        ));
        if missing > self.timed_out_dequeues {
            return Judgement::unknown(format!(
                "A drain timed out, so the messages that never came out ({missing}) may have been lost."
            ));
        } else if missing > 0 {
            let note = "Messages that never came out, which dequeues that timed out may have taken";
            pass.notes.push(format!("{note}: {missing}."));
        }
        let undrained =
            format!("Messages that were never drained, so that their loss could go unseen: {left}.");
        match (left, self.delivered) {
            (1.., _) if !is_linearizable => Judgement::unknown(undrained),
            (1.., _) => thin_pass(history, pass, &undrained),
            (0, 0) => thin_pass(history, pass, "No message came out, so little was tested."),
            (0, _) => pass,
        }
    }
}

impl<'h> Follower<'h> for QueueFollower<'_, 'h> {
    fn call(&mut self, op: Op<'h>) -> Result<(), Halt> {
        match (op.f(), op.outcome()) {
            ("enqueue" | "dequeue" | "drain", Outcome::Fail) => {}
            ("enqueue", _) => self.begin_enqueue(op)?,
            ("dequeue", Outcome::Info) => self.timed_out_dequeues += 1,
            ("drain", Outcome::Info) => self.has_timed_out_drain = true,
            ("dequeue" | "drain", Outcome::Ok) => {
                let taken = Taken::by(op, self.subject)?;
                taken.messages().for_each(|message| self.begin_taking(op, message));
                if taken.finds_empty && self.subject.is_linearizable() {
                    self.finding_empty.push_back(op);
                }
            }
            _ => return Err(op.reject("queue has `enqueue`, `dequeue` and `drain`").into()),
        }
        let may_be_empty = (self.waiting.len() + self.passed.len()) as u64 <= self.excuses();
        if may_be_empty && !self.finding_empty.is_empty() {
            self.empty_moments.push_back(op.index());
        }
        Ok(())
    }

    fn acknowledge(&mut self, op: Op<'h>) -> Result<(), Halt> {
        if op.f() != "enqueue" {
            return Ok(self.end_dequeue(op)?);
        }
        let is_waiting = |it: &Message| !it.is_taken && it.enqueue.is_some_and(|it| it.id() == op.id());
        if self.messages.get(&self.subject.argument(op)).is_some_and(is_waiting) {
            self.waiting.insert(acknowledged(op), op);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        bytes_of::<(Value, Message)>(self.messages.len())
            + bytes_of::<(u64, Op)>(self.waiting.len() + self.finding_empty.len())
            + bytes_of::<(u64, Passed)>(self.passed.len())
            + bytes_of::<u64>(self.empty_moments.len())
            + bytes_of::<(Stray, [Op; 2])>(self.strays.len())
    }

    fn finish(mut self) -> Result<Judgement, Halt> {
        self.report_losses();
        let doubled = |stray: &Stray<'h>, enqueue| explain::duplicate(self.subject, stray, enqueue);
        STRAYS.report(self.subject, &self.strays, &mut self.anomalies, doubled);
        let pass = self.pass_judgement();
        Ok(self.anomalies.conclude(&["lost-message", "garbage-read", STRAYS.failed, STRAYS.doubled], pass))
    }
}
