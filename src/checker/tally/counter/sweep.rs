//! Goes through the calls and results in order, and holds each read to what is known by then.
//!
//! Increments and decrements are totalled apart, because each total can only grow. What a read proves of
//! either therefore stays true.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::floor::{Bound, Floor, ReadProof};
use super::steps::{CounterStep, number};
use super::sums::Sums;
use crate::checker::tally::object::{NEVER, TallyRead, acknowledged};
use crate::history::Op;

/// Indexes of what is kept for increments, and for decrements.
pub const UP: usize = 0;
pub const DOWN: usize = 1;
/// A read is held to exact sums only if at most this many acknowledged adds overlap it.
const MAX_OVERLAP: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Every read is fresh, and builds on those before it.
    Linearizable,
    /// Final reads are fresh. Others may have seen any of the adds so far.
    Eventual,
    /// Every read is fresh, but is held only to the bounds that the adds give.
    Bounds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CounterFlaw {
    NoInteger,
    /// The read has too little of the increments ([`UP`]) or of the decrements ([`DOWN`]).
    Lacks(usize),
    /// It is within its bounds, but no choice of adds comes to it.
    NoSum,
}

/// What a read had to take in, as of its call.
#[derive(Clone, Copy, Default)]
pub struct Due {
    pub floors: [Bound; 2],
    /// The totals and the number of the acknowledged adds.
    pub totals: [i128; 2],
    adds: usize,
}

/// The first read with a flaw, and how many have it.
pub struct FlawedRead<'h> {
    pub flaw: CounterFlaw,
    pub read: usize,
    pub count: u64,
    /// `None` if the read may be stale.
    pub due: Option<Due>,
    /// The totals of the adds that were called before the read ended.
    pub called: [i128; 2],
    /// The last add that was acknowledged before the read began.
    pub last_add: Option<Op<'h>>,
}

struct CounterSweep<'s, 'h> {
    adds: &'s [(Op<'h>, i64)],
    rule: Freshness,
    called: [i128; 2],
    totals: [i128; 2],
    floors: [Floor; 2],
    /// The adds that are acknowledged, in that order, and those that are yet to be.
    acknowledged: Vec<u32>,
    in_flight: IndexMap<u32, i128, FxBuildHasher>,
    timed_out: Sums,
    findings: Vec<FlawedRead<'h>>,
}

/// The flaws, in the order in which they first show. `adds` holds none that failed.
pub fn run<'h>(
    steps: &[CounterStep],
    adds: &[(Op<'h>, i64)],
    reads: &[TallyRead<'h>],
    initial: i128,
    rule: Freshness,
) -> Vec<FlawedRead<'h>> {
    let (called, totals, floors, acknowledged, in_flight, findings) = Default::default();
    let timed_out = Sums::of_none();
    let mut sweep =
        CounterSweep { adds, rule, called, totals, floors, acknowledged, in_flight, timed_out, findings };
    let mut dues = FxHashMap::default();
    for &step in steps {
        match step {
            CounterStep::AddCalled(add) => sweep.call(add),
            CounterStep::AddAcknowledged(add) => sweep.acknowledge(add),
            CounterStep::ReadCalled(at) if rule == Freshness::Eventual && !reads[at as usize].is_final => {}
            CounterStep::ReadCalled(at) => drop(dues.insert(at, sweep.due())),
            CounterStep::ReadReturned(at) => {
                let read = &reads[at as usize];
                sweep.read(
                    at as usize,
                    read,
                    number(read.value).map(|count| count - initial),
                    dues.remove(&at),
                );
            }
        }
    }
    sweep.findings
}

impl<'h> CounterSweep<'_, 'h> {
    /// An add, its amount, and whether that is [`UP`] or [`DOWN`].
    fn add(&self, at: u32) -> (Op<'h>, i128, usize) {
        let (op, amount) = self.adds[at as usize];
        (op, amount.into(), if amount < 0 { DOWN } else { UP })
    }

    fn call(&mut self, at: u32) {
        let (op, amount, side) = self.add(at);
        self.called[side] += amount.abs();
        if acknowledged(op) == NEVER {
            self.timed_out.allow(amount);
        } else {
            self.in_flight.insert(at, amount);
        }
    }

    fn acknowledge(&mut self, at: u32) {
        let (op, amount, side) = self.add(at);
        self.totals[side] += amount.abs();
        self.floors[side].add(op.index(), amount.abs());
        self.in_flight.swap_remove(&at);
        self.acknowledged.push(at);
    }

    fn due(&self) -> Due {
        Due {
            floors: self.floors.each_ref().map(Floor::bound),
            totals: self.totals,
            adds: self.acknowledged.len(),
        }
    }

    /// `change` is what the read returned, less the initial value.
    fn read(&mut self, at: usize, read: &TallyRead, change: Option<i128>, due: Option<Due>) {
        let Some(change) = change else { return self.report(CounterFlaw::NoInteger, at, due) };
        let [up, down] = due.unwrap_or_default().floors.map(|floor| floor.total);
        if change < up - self.called[DOWN] {
            return self.report(CounterFlaw::Lacks(UP), at, due);
        } else if change > self.called[UP] - down {
            return self.report(CounterFlaw::Lacks(DOWN), at, due);
        } else if self.rule != Freshness::Bounds && due.is_some_and(|due| !self.may_add_up(change, &due)) {
            return self.report(CounterFlaw::NoSum, at, due);
        }
        // At either level, a read cannot have seen an add that was called after it ended.
        if self.rule == Freshness::Linearizable || self.rule == Freshness::Eventual && read.is_early {
            let ended = acknowledged(read.op);
            self.floors[UP].prove(ended, ReadProof { read: at, total: down + change });
            self.floors[DOWN].prove(ended, ReadProof { read: at, total: up - change });
        }
    }

    fn may_add_up(&self, change: i128, due: &Due) -> bool {
        let ended_meanwhile = &self.acknowledged[due.adds..];
        if ended_meanwhile.len() + self.in_flight.len() > MAX_OVERLAP {
            return true;
        }
        let amounts =
            ended_meanwhile.iter().map(|&at| self.add(at).1).chain(self.in_flight.values().copied());
        let overlapping: SmallVec<[i128; MAX_OVERLAP]> = amounts.collect();
        self.timed_out.reach(change - (due.totals[UP] - due.totals[DOWN]), &overlapping)
    }

    fn report(&mut self, flaw: CounterFlaw, read: usize, due: Option<Due>) {
        if let Some(finding) = self.findings.iter_mut().find(|finding| finding.flaw.name() == flaw.name()) {
            finding.count += 1;
            return;
        }
        let last_add = due.and_then(|due| self.acknowledged[..due.adds].last()).map(|&at| self.add(at).0);
        self.findings.push(FlawedRead { flaw, read, count: 1, due, called: self.called, last_add });
    }
}

impl CounterFlaw {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoInteger | Self::NoSum => "garbage-read",
            Self::Lacks(UP) => "counter-too-low",
            Self::Lacks(_) => "counter-too-high",
        }
    }
}
