//! `list-append`: each read spells out the order of its key's versions.

use rustc_hash::FxHashMap;

use super::direct::{Flaw, Flaws};
use super::groups::Groups;
use super::levels::Class;
use super::transactions::{NONE, StepId, Transactions, Version};
use super::versions::{self, AMBIGUOUS, Listing, Proof, Slot, Successor, Successors, Supposition, Versions};
use crate::history::{Outcome, Value};

/// In place of the write of an element that a list holds more often than it was appended.
const SURPLUS: StepId = AMBIGUOUS - 1;

/// A run of reads of one key that are prefixes of one another. A sound key has just one.
struct Branch {
    /// Each of them that is longer than all before it, with its length. The last stands for all.
    growth: Vec<(StepId, u32)>,
    /// The write of each element, or `NONE`, `AMBIGUOUS` or `SURPLUS`.
    writes: Vec<StepId>,
    /// How many elements it shares with the trunk, the longest branch of its key.
    shared: u32,
}

impl Branch {
    fn longest(&self) -> StepId {
        self.growth[self.growth.len() - 1].0
    }

    fn length(&self) -> u32 {
        self.growth[self.growth.len() - 1].1
    }

    /// The first read that has an element `at` this position.
    fn first_with(&self, at: u32) -> StepId {
        self.growth[self.growth.partition_point(|&(_, length)| length <= at)].0
    }
}

struct Read {
    step: StepId,
    branch: u32,
    length: u32,
}

struct Lists<'a> {
    txns: &'a Transactions<'a>,
    reads: Vec<Read>,
    branches: Vec<Branch>,
    /// For each key, its longest branch, or `NONE` if it was never read.
    trunks: Vec<u32>,
    /// See [`Listing::places`].
    places: Vec<u32>,
    open: Vec<Slot>,
}

/// Finds the append of each element that was read. `class` says whether it may be one that failed.
pub(super) fn versions(
    txns: &Transactions,
    supposed: &[Supposition],
    class: Class,
    flaws: &mut Flaws,
) -> Versions {
    let mut lists = Lists::gather(txns, flaws);
    lists.trace_elements(&versions::supposed_sources(supposed), class);
    let committed = versions::committed(txns, lists.branches.iter().flat_map(|it| &it.writes).copied());
    lists.audit_elements(&committed, flaws);
    let mut seen = vec![NONE; txns.steps.len()];
    for at in 0..lists.reads.len() {
        let read = &lists.reads[at];
        let Some(others) = lists.seen_of_others(read, flaws) else { continue };
        let (step, length) = (txns.step(read.step), others.len() as u32);
        let is_sound =
            |&last: &StepId| txns.maker(last).is_some_and(|it| it.txn != step.txn) && !txns.failed(last);
        seen[read.step as usize] = match others.last() {
            None => txns.initial(step.key),
            Some(last) if is_sound(last) => *last,
            Some(_) => NONE,
        };
        lists.places[read.step as usize] = length;
    }
    let keys = 0..txns.keys.len() as u32;
    let longest = keys.clone().map(|key| lists.trunk(key).map_or(NONE, Branch::longest)).collect();
    let writes = |key| lists.trunk(key).into_iter().flat_map(|it| &it.writes).map(move |&write| (key, write));
    let writes = Groups::new(txns.keys.len(), keys.flat_map(writes));
    lists.open.sort_unstable();
    Versions { seen, committed, open: lists.open, lists: Listing { longest, writes, places: lists.places } }
}

/// The appends of `element` that a read may show under `class`, in the order of their calls.
pub(super) fn candidates(txns: &Transactions, key: u32, element: Value, class: Class) -> Vec<StepId> {
    txns.writes_of(key, element).filter(|&write| class == Class::Uncommitted || !txns.failed(write)).collect()
}

/// The order along each trunk, and after it the committed appends that are not on it.
pub(super) fn successors(txns: &Transactions, versions: &Versions, supposed: &[Supposition]) -> Successors {
    let Versions { committed, lists, .. } = versions;
    let is_committed = |write| txns.maker(write).is_some_and(|step| committed[step.txn as usize]);
    let is_unread = |write: StepId| lists.places[write as usize] == NONE && is_committed(write);
    let after = |version: Version, write, proof| {
        (version, Successor { write, proof: txns.maker(version).map_or(Proof::Initial, |_| proof) })
    };
    let mut pairs = Vec::from_iter(versions.supposed_successors(txns, supposed));
    for key in 0..txns.keys.len() as u32 {
        let (mut last, mut last_ok) = (txns.initial(key), None);
        for (place, &write) in (1..).zip(lists.writes.of(key)) {
            if is_committed(write) && lists.places[write as usize] == place {
                pairs.push(after(last, write, Proof::Listed));
                last = write;
                last_ok = Some(write).filter(|&it| txns.outcome(it) == Outcome::Ok).or(last_ok);
            }
        }
        let is_first = |&write: &StepId| !txns.step(write).own_write().is_some_and(is_unread);
        for write in txns.writes_to(key).filter(|&write| is_unread(write)).filter(is_first) {
            pairs.push(after(last, write, Proof::Unread));
            // Where reads may be dirty, the time-outs at the end of the list may have rolled back.
            pairs.extend(last_ok.filter(|&ok| ok != last).map(|ok| after(ok, write, Proof::Unread)));
        }
    }
    Groups::new(txns.versions(), pairs.iter().copied())
}

/// The length of `list`, and whether it or `other` is a prefix of the other.
fn compare<'h>(
    mut list: impl Iterator<Item = Value<'h>>,
    other: impl Iterator<Item = Value<'h>>,
) -> (u32, bool) {
    let mut length = 0;
    for (expected, element) in other.zip(list.by_ref()) {
        length += 1;
        if element != expected {
            return (length + list.count() as u32, false);
        }
    }
    (length + list.count() as u32, true)
}

impl<'a> Lists<'a> {
    fn gather(txns: &'a Transactions<'a>, flaws: &mut Flaws) -> Self {
        let (mut reads, mut branches) = (Vec::new(), Vec::<Branch>::new());
        let mut latest = vec![NONE; txns.keys.len()];
        for (id, step) in txns.reads() {
            if step.value.items().is_none() && !step.value.is_null() {
                flaws.object(Flaw::GarbageRead, id, &[], || "that is not a list".to_owned());
                continue;
            }
            let latest = &mut latest[step.key as usize];
            let branch = branches.get_mut(*latest as usize);
            let (length, fits) =
                compare(txns.elements(id), txns.elements(branch.as_ref().map_or(id, |it| it.longest())));
            match branch.filter(|_| fits) {
                Some(branch) if length > branch.length() => branch.growth.push((id, length)),
                Some(_) => {}
                None => {
                    *latest = branches.len() as u32;
                    branches.push(Branch { growth: vec![(id, length)], writes: Vec::new(), shared: 0 });
                }
            }
            reads.push(Read { step: id, branch: *latest, length });
        }
        let mut trunks = latest;
        for (number, branch) in (0..).zip(&branches) {
            let trunk = &mut trunks[txns.step(branch.longest()).key as usize];
            if branch.length() > branches[*trunk as usize].length() {
                *trunk = number;
            }
        }
        let mut lists =
            Self { txns, reads, branches, trunks, places: vec![NONE; txns.steps.len()], open: Vec::new() };
        lists.graft();
        lists
    }

    /// Finds how much each branch shares with its trunk. That part of its reads counts for the trunk's
    /// growth too, so that an element is blamed on the first read that has it, whatever its branch.
    fn graft(&mut self) {
        let txns = self.txns;
        let mut growths: FxHashMap<u32, Vec<(StepId, u32)>> = FxHashMap::default();
        for number in 0..self.branches.len() {
            let read = self.branches[number].longest();
            let trunk = self.trunks[txns.step(read).key as usize];
            self.branches[number].shared = if trunk as usize == number {
                self.branches[number].length()
            } else {
                growths.entry(trunk).or_default();
                let pairs = txns.elements(read).zip(txns.elements(self.branches[trunk as usize].longest()));
                pairs.take_while(|(a, b)| a == b).count() as u32
            };
        }
        for read in &self.reads {
            let Some(growth) = growths.get_mut(&self.trunks[txns.step(read.step).key as usize]) else {
                continue;
            };
            let length = read.length.min(self.branches[read.branch as usize].shared);
            if growth.last().is_none_or(|&(_, longest)| length > longest) {
                growth.push((read.step, length));
            }
        }
        growths.into_iter().for_each(|(trunk, growth)| self.branches[trunk as usize].growth = growth);
    }

    fn trunk(&self, key: u32) -> Option<&Branch> {
        self.branches.get(self.trunks[key as usize] as usize)
    }

    /// Finds the write of each element of each branch, and the place of each write.
    fn trace_elements(&mut self, sources: &FxHashMap<Slot, StepId>, class: Class) {
        let txns = self.txns;
        for number in 0..self.branches.len() {
            let read = self.branches[number].longest();
            let key = txns.step(read).key;
            let trunk = self.branches[self.trunks[key as usize] as usize].longest();
            let shared = self.branches[number].shared;
            let writes = if txns.repeats(key) {
                let supposed = |at| sources.get(&Slot { read: trunk, at }).copied().filter(|_| at < shared);
                trace_repeats(txns, read, class, supposed)
            } else {
                txns.elements(read).map(|element| txns.write_of(key, element).unwrap_or(NONE)).collect()
            };
            if self.trunks[key as usize] as usize == number {
                self.place(read, &writes);
            }
            self.branches[number].writes = writes;
        }
    }

    fn place(&mut self, trunk: StepId, writes: &[StepId]) {
        let txns = self.txns;
        let mut unsettled = rustc_hash::FxHashSet::default();
        for ((at, &write), element) in (0..).zip(writes).zip(txns.elements(trunk)) {
            if write == AMBIGUOUS {
                self.open.push(Slot { read: trunk, at });
                unsettled.insert(element);
            } else if let Some(place) = self.places.get_mut(write as usize) {
                *place = (*place).min(at + 1);
            }
        }
        for write in unsettled.into_iter().flat_map(|element| txns.writes_of(txns.step(trunk).key, element)) {
            self.places[write as usize] = self.places[write as usize].min(AMBIGUOUS);
        }
    }

    /// Checks each element once, however many reads hold it, and blames the first of them.
    fn audit_elements(&self, committed: &[bool], flaws: &mut Flaws) {
        let txns = self.txns;
        // For each write, the last branch in which it was met.
        let mut met = vec![NONE; txns.steps.len()];
        for (number, branch) in (0..).zip(&self.branches) {
            let is_trunk = self.trunks[txns.step(branch.longest()).key as usize] == number;
            let mut failed = None;
            for ((at, &write), element) in (0..).zip(&branch.writes).zip(txns.elements(branch.longest())) {
                let repeated =
                    met.get_mut(write as usize).is_some_and(|met| std::mem::replace(met, number) == number);
                if write == AMBIGUOUS || !is_trunk && at < branch.shared {
                    continue;
                }
                let read = || branch.first_with(at);
                let Some(step) = txns.maker(write) else {
                    let (flaw, objection) = match write {
                        SURPLUS => (Flaw::DuplicateElements, "was not appended so often"),
                        _ => (Flaw::GarbageRead, "was never appended"),
                    };
                    flaws.object(flaw, read(), &[], || format!("{} {objection}", element.brief()));
                    continue;
                };
                if repeated {
                    let objection = || format!("{} appended {} only once", txns.name(write), element.brief());
                    flaws.object(Flaw::DuplicateElements, read(), &[write], objection);
                }
                let is_missing =
                    |&it: &StepId| met[it as usize] != number && self.places[it as usize] != AMBIGUOUS;
                if let Some(before) = step.own_write().filter(is_missing) {
                    flaws.object(Flaw::IncompatibleOrder, read(), &[before, write], || {
                        let (name, before, after) = (txns.name(write), txns.value(before), element.brief());
                        format!("{name} appended {before} before {after}")
                    });
                }
                if !committed[step.txn as usize] {
                    flaws.aborted_read(read(), write);
                    failed = Some(write);
                } else if let Some(failed) = failed.take().filter(|_| txns.outcome(write) == Outcome::Ok) {
                    flaws.dirty_update(read(), failed, write);
                }
            }
        }
    }

    /// The appends that a read saw under its own, unless the read is too flawed to tell.
    fn seen_of_others(&self, read: &Read, flaws: &mut Flaws) -> Option<&[StepId]> {
        let (txns, step) = (self.txns, self.txns.step(read.step));
        let branch = &self.branches[read.branch as usize];
        let mut writes = &branch.writes[..read.length as usize];
        for own in std::iter::successors(step.own_write(), |&own| txns.step(own).own_write()) {
            let is_there = match writes.split_off_last() {
                Some(&AMBIGUOUS) => txns.elements(read.step).nth(writes.len()) == Some(txns.step(own).value),
                last => last == Some(&own),
            };
            if !is_there {
                flaws.missed_own_write(read.step, own);
                return None;
            }
        }
        let later_steps = read.step..txns.steps_of(step.txn).end;
        if step.written_later
            && let Some(&own) = writes.iter().find(|write| later_steps.contains(write))
        {
            flaws.future_read(read.step, own);
            return None;
        }
        if read.length > branch.shared {
            flaws.incompatible_order(
                read.step,
                self.trunk(step.key)?.first_with(branch.shared),
                branch.shared,
            );
        }
        (writes.len() as u32 <= branch.shared).then_some(writes)
    }
}

/// The write of each element of a read, on a key to which some element is appended more than once.
fn trace_repeats(
    txns: &Transactions,
    read: StepId,
    class: Class,
    supposed: impl Fn(u32) -> Option<StepId>,
) -> Vec<StepId> {
    let key = txns.step(read).key;
    // For each element, its candidates and how often it has been met.
    let mut known: FxHashMap<Value, (Vec<StepId>, usize)> = FxHashMap::default();
    let trace = |(at, element)| {
        let (sound, met) = known.entry(element).or_insert_with(|| (candidates(txns, key, element, class), 0));
        *met += 1;
        match sound[..] {
            [only] if *met == 1 => only,
            _ if *met <= sound.len() => supposed(at).unwrap_or(AMBIGUOUS),
            _ if txns.write_of(key, element).is_none() => NONE,
            _ => {
                let mut others =
                    txns.writes_of(key, element).filter(|write| sound.binary_search(write).is_err());
                others.nth(*met - sound.len() - 1).unwrap_or(SURPLUS)
            }
        }
    };
    (0..).zip(txns.elements(read)).map(trace).collect()
}
