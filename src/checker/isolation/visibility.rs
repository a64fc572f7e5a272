//! The weak levels. Each says which transactions a read must reflect, so no order has to be guessed:
//! a write that a reader must reflect comes before the version that it read.

use rustc_hash::FxHashMap;

use super::dependencies::ww_kind;
use super::effort::{Effort, Stop, VISIBILITY};
use super::groups::Groups;
use super::levels::{Class, Order, Rule};
use super::sorting::topological;
use super::timeline::sessions;
use super::transactions::{NONE, StepId, Transactions, Txn};
use super::versions::{AMBIGUOUS, Successors, Versions};
use crate::history::Outcome;

/// How many sessions one pass of vector clocks follows. It bounds their memory, however many there are.
const LANES: usize = 32;
/// A transaction with more steps than this has its writes looked up, not scanned by each of its readers.
const MAX_SCANNED: usize = 64;

/// How a history breaks a weak level.
pub(super) enum Breach {
    /// Reads, appends and sessions form a cycle by themselves.
    Cycle,
    /// Each read lacks a write that it had to reflect.
    Missed(Vec<Sighting>),
    /// Each write must come before the version that the read returned, and no order has them all so.
    Unorderable(Vec<Sighting>),
}

/// A read, and a write to its key by a transaction that it must reflect.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub read: StepId,
    pub write: StepId,
}

struct Visibility<'a, 'e> {
    txns: &'a Transactions<'a>,
    versions: &'a Versions,
    effort: &'a mut Effort<'e>,
    missed: Vec<Sighting>,
    older: Vec<Sighting>,
}

/// `appends` is the order that lists show. The history must have no flaw that `rule` forbids.
pub(super) fn breach(
    txns: &Transactions,
    versions: &Versions,
    appends: Option<&Successors>,
    rule: Rule,
    effort: &mut Effort,
) -> Result<Option<Breach>, Stop> {
    effort.fits(txns.bytes(VISIBILITY))?;
    let mut edges = known_edges(txns, versions, appends, rule);
    let sort = |edges: &[(Txn, Txn)]| {
        let backward = edges.iter().filter(|(from, to)| from != to).map(|&(from, to)| (to, from));
        topological(&Groups::new(txns.count() as usize, backward))
    };
    let Ok(order) = sort(&edges) else { return Ok(Some(Breach::Cycle)) };
    let mut visibility = Visibility { txns, versions, effort, missed: Vec::new(), older: Vec::new() };
    match rule.class {
        Class::Monotonic | Class::Atomic => visibility.direct(rule.class)?,
        Class::Causal => visibility.causal(&order)?,
        _ => return Ok(None),
    }
    let Visibility { missed, older, .. } = visibility;
    if !missed.is_empty() {
        return Ok(Some(Breach::Missed(missed)));
    }
    let writer = |write| txns.step(write).txn;
    edges.extend(older.iter().map(|it| (writer(it.write), writer(versions.seen[it.read as usize]))));
    Ok(sort(&edges).is_err().then_some(Breach::Unorderable(older)))
}

fn known_edges(
    txns: &Transactions,
    versions: &Versions,
    appends: Option<&Successors>,
    rule: Rule,
) -> Vec<(Txn, Txn)> {
    let mut edges = Vec::new();
    for ((id, step), &seen) in (0..).zip(&txns.steps).zip(&versions.seen) {
        if let Some(write) = txns.maker(seen).filter(|_| rule.class >= Class::Committed) {
            edges.push((write.txn, step.txn));
        }
        for &next in appends.map_or(&[][..], |appends| appends.of(id)) {
            if ww_kind(txns, id, next).is_some_and(|kind| kind.class() <= rule.class) {
                edges.push((step.txn, txns.step(next.write).txn));
            }
        }
    }
    if rule.order == Order::Process {
        edges.extend(sessions(txns));
    }
    edges
}

impl Visibility<'_, '_> {
    /// Notes that `read` must reflect `write`.
    fn sight(&mut self, read: StepId, write: StepId) {
        let (seen, places) = (self.versions.seen[read as usize], &self.versions.lists.places);
        match places.get(write as usize) {
            Some(&place) if place == AMBIGUOUS || place <= places[read as usize] => {}
            None if seen == write => {}
            None if (seen as usize) < self.txns.steps.len() => self.older.push(Sighting { read, write }),
            _ => self.missed.push(Sighting { read, write }),
        }
    }

    fn spend(&mut self, work: usize) -> Result<(), Stop> {
        // A sighting also becomes an edge, and in a witness a successor.
        self.effort.fits(self.txns.bytes(VISIBILITY) + 32 * (self.older.len() + self.missed.len()) as u64)?;
        self.effort.spend(work)
    }

    /// A transaction must reflect those that it reads from: in its later reads, or in all.
    fn direct(&mut self, class: Class) -> Result<(), Stop> {
        let (txns, versions) = (self.txns, self.versions);
        let is_long = |txn| txns.steps_of(txn).len() > MAX_SCANNED;
        let final_writes = |txn| txns.steps_of(txn).filter(|&id| txns.step(id).is_final_write());
        let long_writes: FxHashMap<(Txn, u32), StepId> = ((0..txns.count()).filter(|&txn| is_long(txn)))
            .flat_map(|txn| final_writes(txn).map(move |write| ((txn, txns.step(write).key), write)))
            .collect();
        let mut last_readers = vec![NONE; txns.count() as usize];
        // The reads of each key by the transaction in hand, as a linked list from the last.
        let (mut last_reads, mut earlier_reads) = (vec![NONE; txns.keys.len()], Vec::new());
        for txn in 0..txns.count() {
            let own = txns.steps_of(txn);
            let reads = own.clone().filter(|&id| versions.seen[id as usize] != NONE);
            earlier_reads.resize(own.len(), NONE);
            for read in reads.clone() {
                let earlier = std::mem::replace(&mut last_reads[txns.step(read).key as usize], read);
                earlier_reads[(read - own.start) as usize] = earlier;
            }
            let mut work = own.len();
            for through in reads.clone() {
                for source in versions.shown_by(txns, through).map(|write| txns.step(write).txn) {
                    if std::mem::replace(&mut last_readers[source as usize], txn) == txn {
                        continue;
                    }
                    let first =
                        if class == Class::Monotonic { txns.statement_of(through) } else { own.start };
                    let bound = first..own.end;
                    work += txns.steps_of(source).len().min(own.len());
                    if is_long(source) && own.len() < txns.steps_of(source).len() {
                        for read in reads.clone().filter(|read| bound.contains(read)) {
                            if let Some(&write) = long_writes.get(&(source, txns.step(read).key)) {
                                self.sight(read, write);
                            }
                        }
                        continue;
                    }
                    for write in final_writes(source) {
                        let mut read = last_reads[txns.step(write).key as usize];
                        while bound.contains(&read) {
                            self.sight(read, write);
                            read = earlier_reads[(read - own.start) as usize];
                        }
                    }
                }
            }
            self.spend(work)?;
        }
        Ok(())
    }

    /// A transaction must reflect its whole causal past. A vector clock holds the last writer of each
    /// session in that past, and only the last write to a key in each session matters.
    fn causal(&mut self, order: &[Txn]) -> Result<(), Stop> {
        let (txns, versions) = (self.txns, self.versions);
        let (session_of, count) = self.writing_sessions();
        let mut previous = vec![NONE; txns.count() as usize];
        sessions(txns).for_each(|(before, txn)| previous[txn as usize] = before);
        let writes = (0..).zip(&txns.steps).filter(|(_, step)| step.is_final_write());
        let writes = writes.map(|(id, step)| (step.key, (session_of[step.txn as usize], id)));
        let mut writes = Groups::new(txns.keys.len(), writes);
        (0..writes.count()).for_each(|key| writes.of_mut(key).sort_unstable());

        // A lane holds the end of the steps of that last writer, so it bounds the writes in the past.
        let mut clocks = vec![[0; LANES]; txns.count() as usize];
        for first in (0..count).step_by(LANES) {
            let lanes = first..first + LANES as u32;
            for &txn in order {
                let reads = txns.steps_of(txn).filter(|&id| versions.seen[id as usize] != NONE);
                let mut clock = clocks.get(previous[txn as usize] as usize).copied().unwrap_or([0; LANES]);
                for write in reads.clone().flat_map(|read| versions.shown_by(txns, read)) {
                    let other = &clocks[txns.step(write).txn as usize];
                    clock = std::array::from_fn(|lane| clock[lane].max(other[lane]));
                }
                for read in reads.filter(|_| clock != [0; LANES]) {
                    let source = txns.maker(versions.seen[read as usize]);
                    let settled = source.map_or(&[0; LANES], |write| &clocks[write.txn as usize]);
                    let writes = writes.of(txns.step(read).key);
                    let mut rest = &writes[writes.partition_point(|&(session, _)| session < first)..];
                    while let Some(&(session, _)) =
                        rest.first().filter(|(session, _)| lanes.contains(session))
                    {
                        let (run, lane) = (leading_run(rest), (session - first) as usize);
                        let past = &run[..run.partition_point(|&(_, write)| write < clock[lane])];
                        // What the source had seen already comes before it.
                        if let Some(&(_, write)) = past.last().filter(|(_, write)| *write >= settled[lane]) {
                            self.sight(read, write);
                        }
                        rest = &rest[run.len()..];
                    }
                }
                if lanes.contains(&session_of[txn as usize]) {
                    clock[(session_of[txn as usize] - first) as usize] = txns.steps_of(txn).end;
                }
                clocks[txn as usize] = clock;
                self.spend(LANES + txns.steps_of(txn).len())?;
            }
        }
        Ok(())
    }

    /// A number for the session of each committed writer, and their count. A time-out ends a session,
    /// since what its process does later need not follow it.
    fn writing_sessions(&self) -> (Vec<u32>, u32) {
        let txns = self.txns;
        let (mut session_of, mut count) = (vec![NONE; txns.count() as usize], 0);
        let mut current: FxHashMap<u32, u32> = FxHashMap::default();
        let writes = |txn| txns.steps_of(txn).any(|id| txns.step(id).is_write());
        for (txn, op) in txns.ops().filter(|&(txn, _)| self.versions.committed[txn as usize] && writes(txn)) {
            let session = *current.entry(op.process()).or_insert(count);
            count = count.max(session + 1);
            session_of[txn as usize] = session;
            if op.outcome() == Outcome::Info {
                current.remove(&op.process());
            }
        }
        (session_of, count)
    }
}

/// The writes at the start that are of one session. It gallops, since runs are mostly short.
fn leading_run(writes: &[(u32, StepId)]) -> &[(u32, StepId)] {
    let mut reach = 2;
    while writes.get(reach).is_some_and(|write| write.0 == writes[0].0) {
        reach *= 2;
    }
    &writes[..writes[..reach.min(writes.len())].partition_point(|write| write.0 == writes[0].0)]
}
