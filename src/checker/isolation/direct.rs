//! Anomalies that show in a read or two, with no search for cycles.

use std::collections::BTreeMap;

use super::levels::{Class, Rule};
use super::transactions::{Access, Datatype, NONE, StepId, Transactions, Version};
use super::versions::{Slot, Versions};
use crate::checker::{Anomaly, Picture};
use crate::history::{Outcome, Value};

/// Of two witnesses of like size, that of the earlier flaw here is told first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    GarbageRead,
    DuplicateElements,
    AbortedRead,
    DirtyUpdate,
    IntermediateRead,
    FutureRead,
    LostUpdate,
    MissedOwnWrite,
    ChangedRead,
    IncompatibleOrder,
}

impl Flaw {
    /// Its name, and the weakest class that forbids it.
    fn entry(self) -> (&'static str, Class) {
        match self {
            Self::GarbageRead => ("garbage-read", Class::Uncommitted),
            Self::DuplicateElements => ("duplicate-elements", Class::Uncommitted),
            Self::AbortedRead => ("G1a", Class::Committed),
            Self::DirtyUpdate => ("dirty-update", Class::Committed),
            Self::IntermediateRead => ("G1b", Class::Committed),
            Self::FutureRead => ("future-read", Class::Committed),
            Self::MissedOwnWrite => ("internal", Class::Committed),
            Self::IncompatibleOrder => ("incompatible-order", Class::Committed),
            Self::LostUpdate => ("lost-update", Class::Snapshot),
            Self::ChangedRead => ("internal", Class::Atomic),
        }
    }
}

/// One instance of a flaw.
struct Instance {
    /// The steps that it is told by, in order.
    story: Vec<StepId>,
    summary: String,
}

/// For each flaw: its count, the first read that shows it, and that instance.
pub(super) struct Flaws<'a> {
    txns: &'a Transactions<'a>,
    found: BTreeMap<Flaw, (u64, StepId, Instance)>,
}

impl<'a> Flaws<'a> {
    pub fn new(txns: &'a Transactions<'a>) -> Self {
        Self { txns, found: BTreeMap::new() }
    }

    fn add(&mut self, flaw: Flaw, read: StepId, instance: impl FnOnce() -> Instance) {
        let ended = |read| self.txns.op(read).return_index();
        match self.found.get_mut(&flaw) {
            Some((count, first, _)) if ended(*first) <= ended(read) => *count += 1,
            known => {
                let count = known.map_or(0, |(count, ..)| *count) + 1;
                self.found.insert(flaw, (count, read, instance()));
            }
        }
    }

    /// Adds a flaw that is told as "`read` happened, but `objection`".
    pub fn object(
        &mut self,
        flaw: Flaw,
        read: StepId,
        writes: &[StepId],
        objection: impl FnOnce() -> String,
    ) {
        let txns = self.txns;
        self.add(flaw, read, || {
            let mut story = [writes, &[read]].concat();
            story.sort_unstable();
            Instance { story, summary: format!("{}, but {}.", txns.clause(read), objection()) }
        });
    }

    pub fn aborted_read(&mut self, read: StepId, write: StepId) {
        let txns = self.txns;
        let objection = || format!("{} is from {}, which failed", txns.value(write), txns.name(write));
        self.object(Flaw::AbortedRead, read, &[write], objection);
    }

    pub fn dirty_update(&mut self, read: StepId, failed: StepId, write: StepId) {
        let txns = self.txns;
        self.add(Flaw::DirtyUpdate, read, || {
            let (clause, base, name) = (txns.clause(write), txns.written(failed), txns.name(failed));
            let summary = format!("{clause} on top of {base} and committed, but {name} failed.");
            Instance { story: vec![failed, write, read], summary }
        });
    }

    pub fn future_read(&mut self, read: StepId, write: StepId) {
        let txns = self.txns;
        self.object(Flaw::FutureRead, read, &[write], || {
            format!("it wrote {} only later", txns.value(write))
        });
    }

    pub fn missed_own_write(&mut self, read: StepId, write: StepId) {
        let txns = self.txns;
        let objection = || format!("that does not reflect its own earlier write of {}", txns.value(write));
        self.object(Flaw::MissedOwnWrite, read, &[write], objection);
    }

    /// Two reads of a list that have the same first `shared` elements, and then part.
    pub fn incompatible_order(&mut self, one: StepId, other: StepId, shared: u32) {
        let txns = self.txns;
        let (first, second) = (one.min(other), one.max(other));
        self.add(Flaw::IncompatibleOrder, last_to_end(txns, first, second), || {
            let element =
                |read, at| txns.elements(read).nth(at as usize).map(Value::brief).unwrap_or_default();
            let place = match shared.checked_sub(1) {
                Some(last) => format!("right after {} in", element(first, last)),
                None => "at the start of".to_owned(),
            };
            let summary = format!(
                "{} read {} {place} {}, but {} read {} there: the list has two different pasts.",
                txns.name(first),
                element(first, shared),
                txns.key(first),
                txns.name(second),
                element(second, shared)
            );
            Instance { story: vec![first, second], summary }
        });
    }

    /// Finds the flaws that lists and registers share, from the version that each step saw.
    pub fn audit(&mut self, versions: &Versions) {
        let (txns, seen) = (self.txns, &versions.seen);
        let is_register = txns.datatype == Datatype::Register;
        let mut last_reads = vec![NONE; txns.keys.len()];
        // For each version, the first read of it by a transaction that also writes its key.
        let mut updaters = vec![NONE; txns.versions()];
        for (read, step) in txns.reads() {
            let version = seen[read as usize];
            if version == NONE && !(is_register && versions.open.binary_search(&Slot { read, at: 0 }).is_ok())
            {
                continue;
            }
            if txns.maker(version).is_some_and(|write| write.written_later) {
                let later = || last_write(txns, version);
                self.add(Flaw::IntermediateRead, read, || {
                    let (clause, name) = (txns.clause(read), txns.name(version));
                    let (value, last) = (txns.value(version), txns.value(later()));
                    let summary =
                        format!("{clause}, halfway through {name}: after its {value}, before its {last}.");
                    Instance { story: vec![version, read, later()], summary }
                });
            }
            let before = std::mem::replace(&mut last_reads[step.key as usize], read);
            if txns.steps_of(step.txn).contains(&before) {
                let is_same = if is_register {
                    txns.step(before).value == step.value
                } else {
                    seen[before as usize] == version
                };
                if is_same {
                    continue;
                }
                self.object(Flaw::ChangedRead, read, &[before], || match txns.step(before).access {
                    Access::Gap => "its earlier select had no such row: a phantom".to_owned(),
                    _ => format!(
                        "it had read {} before, so another transaction got in between",
                        txns.value(before)
                    ),
                });
            }
            if step.updates() && version != NONE {
                match updaters[version as usize] {
                    NONE => updaters[version as usize] = read,
                    rival if txns.step(rival).txn != step.txn => self.lost_update(rival, read, version),
                    _ => {}
                }
            }
        }
    }

    fn lost_update(&mut self, first: StepId, second: StepId, version: Version) {
        let txns = self.txns;
        self.add(Flaw::LostUpdate, last_to_end(txns, first, second), || {
            let (one, other, key) = (txns.name(first), txns.name(second), txns.key(first));
            let story = [first, second].into_iter().flat_map(|read| {
                let write = last_write(txns, read);
                [read.min(write), read.max(write)]
            });
            let (mine, yours) = (txns.value(last_write(txns, first)), txns.value(last_write(txns, second)));
            let (found, wrote) = match (txns.datatype, txns.maker(version)) {
                (Datatype::Register, None) => (format!("found {key} empty"), "wrote"),
                (Datatype::Register, _) => (format!("read {key} as {}", txns.value(first)), "wrote"),
                (Datatype::List, None) => (format!("found {key} empty"), "appended"),
                (Datatype::List, Some(_)) => {
                    (format!("found {key} ending in {}", txns.value(version)), "appended")
                }
            };
            let summary = format!(
                "{one} and {other} both {found}. {one} {wrote} {mine} and {other} {wrote} {yours}, and both \
                 committed without seeing the other: a lost update."
            );
            Instance { story: story.collect(), summary }
        });
    }

    fn forbidden(&self, rule: Rule) -> impl Iterator<Item = (&Flaw, &(u64, StepId, Instance))> {
        self.found.iter().filter(move |(flaw, _)| flaw.entry().1 <= rule.class)
    }

    pub fn break_rule(&self, rule: Rule) -> bool {
        self.forbidden(rule).next().is_some()
    }

    /// One anomaly for each name that `rule` forbids.
    pub fn anomalies(&self, rule: Rule) -> Vec<Anomaly> {
        let txns = self.txns;
        let mut anomalies: Vec<Anomaly> = Vec::new();
        for (flaw, (count, culprit, instance)) in self.forbidden(rule) {
            let name = flaw.entry().0;
            if let Some(namesake) = anomalies.iter_mut().find(|anomaly| anomaly.name == name) {
                namesake.count += count;
                continue;
            }
            let ops = instance.story.iter().map(|&step| txns.op(step));
            let picture = Picture::Timeline { culprit: txns.op(*culprit).index(), legal: Vec::new() };
            let steps = instance.story.iter().map(|&step| match txns.outcome(step) {
                Outcome::Ok if flaw == &Flaw::LostUpdate && shows_own_append(txns, step) => {
                    format!("{}, with its own append at the end.", txns.clause(step))
                }
                Outcome::Ok => format!("{}.", txns.clause(step)),
                Outcome::Fail => format!("{}, and failed.", txns.clause(step)),
                Outcome::Info => format!("{}, with an unknown outcome.", txns.clause(step)),
            });
            let anomaly = Anomaly::new(txns.history, name, &instance.summary, ops, picture);
            anomalies.push(Anomaly { count: *count, steps: steps.collect(), ..anomaly });
        }
        anomalies
    }
}

/// A flaw of two reads shows only once both of their transactions have ended.
fn last_to_end(txns: &Transactions, one: StepId, other: StepId) -> StepId {
    std::cmp::max_by_key(one, other, |&read| txns.op(read).return_index())
}

fn shows_own_append(txns: &Transactions, step: StepId) -> bool {
    let step = txns.step(step);
    !step.is_write() && step.own_write().is_some()
}

/// The last write that the transaction of `step` makes to its key. There must be one.
fn last_write(txns: &Transactions, step: StepId) -> StepId {
    let step = txns.step(step);
    let writes_key = |&id: &StepId| txns.step(id).is_write() && txns.step(id).key == step.key;
    txns.steps_of(step.txn).rfind(writes_key).expect("the transaction writes the key")
}
