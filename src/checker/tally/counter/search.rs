//! Tries every order of the adds, as far as a fixed amount of work allows.
//!
//! It keeps every state in which the counter may be. When an operation returns, it lets the adds in flight take
//! effect, in each order, until that operation has; the states in which it cannot are dropped.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::steps::{CounterStep, number};
use crate::checker::tally::object::{NEVER, TallyRead, acknowledged};
use crate::history::Op;

pub enum CounterConclusion<'h> {
    Linearizable,
    Refuted(DeadEnd<'h>),
    GaveUp,
}

/// The first read that no order explains, by its place among the reads.
pub struct DeadEnd<'h> {
    pub read: usize,
    /// The adds that may have taken effect by its end, and the values that they could have given.
    pub adds: Vec<Op<'h>>,
    pub values: BTreeSet<i128>,
}

/// An operation in flight. An add that timed out stays so for good.
#[derive(Clone, Copy)]
enum Pending<'h> {
    Add(Op<'h>, i128),
    Read(Op<'h>, Option<i128>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CounterState {
    value: i128,
    /// A bit for each pending operation that has taken effect.
    done: u64,
}

struct CounterSearch<'h> {
    pending: Vec<Pending<'h>>,
    states: Vec<CounterState>,
    /// The states that the last return led through.
    visited: IndexSet<CounterState, FxBuildHasher>,
    /// How many more states may be visited.
    work: usize,
}

/// Gives up after visiting `work` states, or if over 64 operations are pending.
pub fn run<'h>(
    steps: &[CounterStep],
    adds: &[(Op<'h>, i64)],
    reads: &[TallyRead<'h>],
    initial: i128,
    work: usize,
) -> CounterConclusion<'h> {
    let states = vec![CounterState { value: initial, done: 0 }];
    let mut search = CounterSearch { pending: Vec::new(), states, visited: IndexSet::default(), work };
    for &step in steps {
        let within_limits = match step {
            CounterStep::AddCalled(at) => {
                search.call(Pending::Add(adds[at as usize].0, adds[at as usize].1.into()))
            }
            CounterStep::ReadCalled(at) => {
                search.call(Pending::Read(reads[at as usize].op, number(reads[at as usize].value)))
            }
            CounterStep::AddAcknowledged(at) => search.end(adds[at as usize].0),
            CounterStep::ReadReturned(at) => search.end(reads[at as usize].op),
        };
        match step {
            _ if !within_limits => return CounterConclusion::GaveUp,
            // An add can always take effect, so only a read can leave no state.
            CounterStep::ReadReturned(at) if search.states.is_empty() => {
                return CounterConclusion::Refuted(search.dead_end(at as usize));
            }
            _ => {}
        }
    }
    CounterConclusion::Linearizable
}

impl<'h> CounterSearch<'h> {
    fn call(&mut self, op: Pending<'h>) -> bool {
        self.pending.push(op);
        self.pending.len() <= u64::BITS as usize
    }

    fn end(&mut self, op: Op) -> bool {
        let is_op = |(Pending::Add(it, _) | Pending::Read(it, _)): &Pending| it.id() == op.id();
        let slot = self.pending.iter().position(is_op).expect("a call comes before its result");
        self.visited.clear();
        for at in 0..self.states.len() {
            self.visit(self.states[at]);
        }
        self.states.clear();
        let mut next = 0;
        while let Some(&state) = self.visited.get_index(next) {
            if self.visited.len() > self.work {
                return false;
            } else if state.done >> slot & 1 == 1 {
                // The bits above the slot move down, as their operations are about to.
                let below = (1 << slot) - 1;
                self.states
                    .push(CounterState { done: state.done & below | state.done >> 1 & !below, ..state });
            } else {
                self.try_each_add(state);
            }
            next += 1;
        }
        self.work -= self.visited.len();
        self.pending.remove(slot);
        true
    }

    fn try_each_add(&mut self, state: CounterState) {
        // Adds that timed out with one amount are alike, so only the first of them is tried.
        let mut timed_out = smallvec::SmallVec::<[i128; 8]>::new();
        for slot in (0..self.pending.len()).filter(|slot| state.done >> slot & 1 == 0) {
            let Pending::Add(add, amount) = self.pending[slot] else { continue };
            if acknowledged(add) == NEVER {
                if timed_out.contains(&amount) {
                    continue;
                }
                timed_out.push(amount);
            }
            self.visit(CounterState { value: state.value + amount, done: state.done | 1 << slot });
        }
    }

    /// A read changes nothing, so it takes effect as soon as the counter has its value.
    fn visit(&mut self, mut state: CounterState) {
        for (slot, pending) in self.pending.iter().enumerate() {
            state.done |=
                u64::from(matches!(pending, Pending::Read(_, seen) if *seen == Some(state.value))) << slot;
        }
        self.visited.insert(state);
    }

    fn dead_end(&self, read: usize) -> DeadEnd<'h> {
        let adds = self.pending.iter().filter_map(|pending| match pending {
            Pending::Add(add, _) => Some(*add),
            Pending::Read(..) => None,
        });
        DeadEnd { read, adds: adds.collect(), values: self.visited.iter().map(|state| state.value).collect() }
    }
}
