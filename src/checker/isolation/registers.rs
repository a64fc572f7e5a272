//! `rw-register`: a write hides what it replaced, so the order of versions has to be deduced.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::direct::{Flaw, Flaws};
use super::groups::Groups;
use super::levels::Order;
use super::timeline::{Moment, timeline};
use super::transactions::{Access, MAX_PAIRWISE, NONE, Step, StepId, Transactions, Version};
use super::versions::{self, AMBIGUOUS, Listing, Proof, Slot, Successor, Successors, Supposition, Versions};
use crate::history::Outcome;

/// How many concurrent writes of one key real-time order is deduced from. It keeps the check linear.
const MAX_CONCURRENT: usize = 32;

struct Registers<'a> {
    txns: &'a Transactions<'a>,
    seen: &'a [Version],
    committed: &'a [bool],
    pairs: Vec<(Version, Successor)>,
}

/// Finds the write that each read saw.
pub(super) fn versions(txns: &Transactions, supposed: &[Supposition], flaws: &mut Flaws) -> Versions {
    let sources = versions::supposed_sources(supposed);
    let (mut seen, mut open) = (vec![NONE; txns.steps.len()], Vec::new());
    let mut latest = vec![NONE; txns.keys.len()];
    for (read, &step) in (0..).zip(&txns.steps) {
        if step.is_write() {
            latest[step.key as usize] = read;
            continue;
        }
        let slot = Slot { read, at: 0 };
        match version_seen(txns, read, latest[step.key as usize], flaws) {
            Some(AMBIGUOUS) if !sources.contains_key(&slot) => open.push(slot),
            Some(AMBIGUOUS) => seen[read as usize] = sources[&slot],
            version => seen[read as usize] = version.unwrap_or(NONE),
        }
    }
    let committed = versions::committed(txns, seen.iter().copied());
    Versions { seen, committed, open, lists: Listing::default() }
}

/// The writes from which a read could have its value with no flaw, in the order of their calls.
pub(super) fn candidates(txns: &Transactions, read: StepId) -> impl Iterator<Item = StepId> {
    let Step { key, value, txn, .. } = txns.step(read);
    txns.writes_of(key, value).filter(move |&write| {
        txns.step(write).txn != txn && !txns.step(write).written_later && !txns.failed(write)
    })
}

/// As much of the order of writes as a few rules deduce in linear time.
pub(super) fn successors(txns: &Transactions, versions: &Versions, supposed: &[Supposition]) -> Successors {
    let pairs = versions.supposed_successors(txns, supposed).collect();
    let mut registers = Registers { txns, seen: &versions.seen, committed: &versions.committed, pairs };
    // From the proof that assumes least to the one that assumes most: the first of each pair is kept.
    registers.after_initial_states();
    registers.within_transactions();
    registers.within_sessions();
    registers.in_real_time();
    let all = Groups::new(txns.versions(), registers.pairs.iter().copied());
    let mut follows = vec![NONE; txns.steps.len()];
    registers.pairs.clear();
    for version in 0..all.count() {
        let is_new =
            |next: &&Successor| std::mem::replace(&mut follows[next.write as usize], version) != version;
        registers.pairs.extend(all.of(version).iter().filter(is_new).map(|&next| (version, next)));
    }
    drop(all);
    Groups::new(txns.versions(), registers.pairs.iter().copied())
}

/// The version that a read saw of other transactions, unless it saw none or is too flawed to tell.
/// Most reads see the `latest` write that was called before them, so that is tried first.
fn version_seen(txns: &Transactions, read: StepId, latest: StepId, flaws: &mut Flaws) -> Option<Version> {
    let step = txns.step(read);
    let write = match txns.maker(latest) {
        _ if step.value.is_null() => None,
        Some(write) if write.value == step.value => Some(latest),
        _ => txns.write_of(step.key, step.value),
    };
    if write.is_none() && !step.value.is_null() {
        flaws.object(Flaw::GarbageRead, read, &[], || "nobody wrote that".to_owned());
    }
    match step.access {
        Access::RowOutOfRange => {
            flaws.object(Flaw::GarbageRead, read, &[], || "that key is not in the range".to_owned());
        }
        Access::RowAgain => {
            flaws.object(Flaw::DuplicateElements, read, &[], || "it got that key twice".to_owned());
        }
        _ => {}
    }
    if let Some(own) = step.own_write() {
        if txns.step(own).value != step.value {
            flaws.missed_own_write(read, own);
        }
        return None;
    }
    let Some(write) = write else { return step.value.is_null().then(|| txns.initial(step.key)) };
    if txns.repeats(step.key) {
        let mut candidates = candidates(txns, read);
        if let Some(first) = candidates.next() {
            return Some(if candidates.next().is_some() { AMBIGUOUS } else { first });
        }
    }
    if txns.step(write).txn == step.txn {
        flaws.future_read(read, write);
        None
    } else if txns.failed(write) {
        flaws.aborted_read(read, write);
        None
    } else {
        Some(write)
    }
}

impl Registers<'_> {
    /// The committed version, other than an initial state, that a step made or saw.
    fn version(&self, id: StepId) -> Option<Version> {
        let version = if self.txns.step(id).is_write() { id } else { self.seen[id as usize] };
        let write = self.txns.maker(version)?;
        (self.committed[write.txn as usize] && !write.written_later).then_some(version)
    }

    /// The steps of a transaction that have a [`Self::version`], each with it.
    fn touches(&self, txn: u32) -> SmallVec<[(StepId, Version); 8]> {
        self.txns.steps_of(txn).filter_map(|id| Some((id, self.version(id)?))).collect()
    }

    fn add(&mut self, version: Version, write: StepId, proof: Proof) {
        if version != write {
            self.pairs.push((version, Successor { write, proof }));
        }
    }

    fn after_initial_states(&mut self) {
        for (id, step) in (0..).zip(&self.txns.steps) {
            if self.version(id) == Some(id) {
                self.add(self.txns.initial(step.key), id, Proof::Initial);
            }
        }
    }

    fn within_transactions(&mut self) {
        let txns = self.txns;
        let mut last_reads = vec![(NONE, NONE); txns.keys.len()];
        for txn in 0..txns.count() {
            let (touches, own) = (self.touches(txn), txns.steps_of(txn));
            for &(id, version) in &touches {
                let last_read = &mut last_reads[txns.step(id).key as usize];
                if id != version {
                    *last_read = (id, version);
                } else if own.contains(&last_read.0) {
                    self.add(last_read.1, id, Proof::Overwritten);
                }
            }
            // Whoever sees one write of a transaction sees its others too, or versions that replaced them.
            for &(other, source) in touches.iter().filter(|(id, version)| id != version) {
                for sibling in txns.steps_of(txns.step(source).txn).take(MAX_PAIRWISE) {
                    let (read, write) = last_reads[txns.step(sibling).key as usize];
                    if own.contains(&read) && sibling != source && self.version(sibling) == Some(sibling) {
                        self.add(sibling, write, Proof::Alongside { read, other });
                    }
                }
            }
        }
    }

    fn within_sessions(&mut self) {
        let txns = self.txns;
        let mut last: FxHashMap<(u32, u32), (StepId, Version)> = FxHashMap::default();
        for (txn, op) in txns.ops() {
            let touches = self.touches(txn);
            for &(next, write) in &touches {
                if let Some(&(first, version)) = last.get(&(op.process(), txns.step(next).key)) {
                    self.add(version, write, Proof::Sequence { first, next, order: Order::Process });
                }
            }
            if op.outcome() == Outcome::Ok {
                last.extend(touches.iter().map(|&touch| ((op.process(), txns.step(touch.0).key), touch)));
            }
        }
    }

    fn in_real_time(&mut self) {
        struct Known {
            step: StepId,
            version: Version,
            since: u64,
        }
        let txns = self.txns;
        // For each key, the versions that ended transactions showed, and that are not yet known to be replaced.
        let mut newest: Vec<SmallVec<[Known; 1]>> = txns.keys.iter().map(|_| SmallVec::new()).collect();
        for (moment, txn) in timeline(txns) {
            for (step, version) in self.touches(txn) {
                let newest = &mut newest[txns.step(step).key as usize];
                let Moment::Return(since) = moment else {
                    for known in newest {
                        let proof = Proof::Sequence { first: known.step, next: step, order: Order::Realtime };
                        self.add(known.version, version, proof);
                    }
                    continue;
                };
                newest.retain(|known| known.since > txns.txn(txn).index() || known.version == version);
                if newest.iter().all(|known| known.version != version) {
                    if newest.len() == MAX_CONCURRENT {
                        newest.remove(0);
                    }
                    newest.push(Known { step, version, since });
                }
            }
        }
    }
}
