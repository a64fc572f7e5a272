//! The anomalies of one object: the first witness of each kind, and how many there were.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Subject;
use crate::checker::tally::{describe, sentence};
use crate::checker::{Anomaly, Judgement, Picture};
use crate::history::{History, Op, Outcome, Value};

/// An argument in clauses, which become sentences.
pub struct Testimony<'h> {
    pub summary: String,
    pub steps: Vec<String>,
    /// The operation that shows the anomaly.
    pub culprit: Op<'h>,
    pub others: Vec<Op<'h>>,
}

impl<'h> Testimony<'h> {
    /// One that its summary tells in full.
    pub fn plain(summary: String, culprit: Op<'h>, others: impl IntoIterator<Item = Op<'h>>) -> Self {
        Self { summary, steps: Vec::new(), culprit, others: others.into_iter().collect() }
    }

    pub fn because(self, steps: impl IntoIterator<Item = String>) -> Self {
        Self { steps: steps.into_iter().collect(), ..self }
    }
}

pub struct Anomalies<'h> {
    history: &'h History,
    by_name: IndexMap<&'static str, Anomaly>,
}

impl<'h> Anomalies<'h> {
    pub fn new(history: &'h History) -> Self {
        Self { history, by_name: IndexMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn add(&mut self, name: &'static str, witness: impl FnOnce() -> Testimony<'h>) {
        self.add_many(name, 1, witness);
    }

    /// Only the first of a kind is explained, so a `witness` may take a pass over the whole history.
    pub fn add_many(&mut self, name: &'static str, count: u64, witness: impl FnOnce() -> Testimony<'h>) {
        let first = || {
            let Testimony { summary, steps, culprit, others } = witness();
            let picture = Picture::Timeline { culprit: culprit.index(), legal: Vec::new() };
            let ops = others.into_iter().chain([culprit]);
            let anomaly = Anomaly::new(self.history, name, sentence(&summary), ops, picture);
            Anomaly { count: 0, steps: steps.iter().map(|step| sentence(step)).collect(), ..anomaly }
        };
        self.by_name.entry(name).or_insert_with(first).count += count;
    }

    /// `gravest` are the names that come first, in their order.
    pub fn conclude(self, gravest: &[&str], pass: Judgement) -> Judgement {
        let mut anomalies: Vec<_> = self.by_name.into_values().collect();
        anomalies.sort_by_key(|it| gravest.iter().position(|name| *name == it.name).unwrap_or(gravest.len()));
        if anomalies.is_empty() { pass } else { Judgement::invalid(anomalies) }
    }
}

/// A message that was received when no sender was left to account for it.
pub struct Stray<'h> {
    pub message: Value<'h>,
    pub receiver: Op<'h>,
}

/// What a model calls strays, and how it finds where else their messages went.
pub struct StrayNames {
    /// What is sent, such as `message`.
    pub noun: &'static str,
    /// The function that sends.
    pub send: &'static str,
    pub doubled: &'static str,
    pub failed: &'static str,
}

impl StrayNames {
    /// The checker has forgotten the messages that are settled, so this looks back to tell a stray that was
    /// doubled from one that was never sent. `doubled` explains the former, given its sender.
    pub fn report<'h>(
        &self,
        subject: &Subject<'h>,
        strays: &[Stray<'h>],
        anomalies: &mut Anomalies<'h>,
        doubled: impl Fn(&Stray<'h>, Op<'h>) -> Testimony<'h>,
    ) {
        if strays.is_empty() {
            return;
        }
        // For each message, its first sender that did not fail, and its first that did.
        let mut senders: FxHashMap<Value, [Option<Op>; 2]> =
            strays.iter().map(|stray| (stray.message, [None; 2])).collect();
        for op in subject.ops().filter(|op| op.f() == self.send) {
            if let Some(senders) = senders.get_mut(&subject.argument(op)) {
                senders[usize::from(op.outcome() == Outcome::Fail)].get_or_insert(op);
            }
        }
        for stray @ &Stray { message, receiver } in strays {
            let in_time = |sender: &Op| Some(sender.index()) < receiver.return_index();
            let returned = || format!("{} returned {} {}", describe(receiver), self.noun, message.brief());
            match senders[&message].map(|sender| sender.filter(in_time)) {
                [Some(sender), _] => anomalies.add(self.doubled, || doubled(stray, sender)),
                [None, Some(sender)] => anomalies.add(self.failed, || {
                    let summary = format!("{}, though {} failed", returned(), describe(sender));
                    Testimony::plain(summary, receiver, [sender])
                }),
                [None, None] => anomalies.add("garbage-read", || {
                    Testimony::plain(format!("{}, which no {} had sent", returned(), self.send), receiver, [])
                }),
            }
        }
    }
}
