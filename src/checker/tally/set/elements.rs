//! What is known of each element of a set.

use std::ops::Index;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::checker::tally::object::{NEVER, TallyOps, TallyRead, acknowledged, describe};
use crate::history::{Items, Op, Outcome, Value};

#[derive(Default)]
pub struct SetElement<'h> {
    /// The first add that did not fail, or else the first. `None` if it was there from the start.
    pub add: Option<Op<'h>>,
    /// The first operation to end that acknowledged it or read it.
    proof: Option<Op<'h>>,
    /// The position at which `proof` ended. A fresh read that is called from here on must have it.
    pub due: u64,
    /// The number of the last [`Elements::visit`] that met it, from 1.
    pub met: u64,
    /// Some final read lacks it, though it was due.
    pub lost: bool,
    /// The element that came after it in the last read.
    follower: Option<usize>,
}

impl<'h> SetElement<'h> {
    /// Takes `op` as the proof that it is in the set, if that ended sooner than the one it has.
    pub fn prove(&mut self, op: Op<'h>) {
        if acknowledged(op) < self.due {
            (self.proof, self.due) = (Some(op), acknowledged(op));
        }
    }

    pub fn proof(&self) -> Option<Op<'h>> {
        self.proof
    }

    /// Why it is known to be in the set, as a clause.
    pub fn why_known(&self) -> String {
        match self.proof {
            None => "it was there from the start".to_owned(),
            Some(op) if op.f() == "read" => format!("{} had returned it", describe(op)),
            Some(op) => format!("{} had been acknowledged", describe(op)),
        }
    }
}

/// An item of a read.
pub enum Item<'e, 'h> {
    /// The element with this number. Its `met` is still that of an earlier visit.
    Known(usize, &'e mut SetElement<'h>),
    Repeated(usize),
    Unknown(Value<'h>),
}

/// Numbered in the order of their adds.
pub struct Elements<'h> {
    all: IndexMap<Value<'h>, SetElement<'h>, FxBuildHasher>,
    /// How many visits there have been.
    pub visits: u64,
}

impl<'h> Elements<'h> {
    pub fn new(set: &TallyOps<'h>, initial: Items<'h>) -> Self {
        let mut all = IndexMap::with_capacity_and_hasher(set.adds.len(), FxBuildHasher);
        for &(add, value) in &set.adds {
            let element = all.entry(value).or_insert(SetElement { due: NEVER, ..SetElement::default() });
            if element.add.is_none_or(|first| first.outcome() == Outcome::Fail) {
                element.add = Some(add);
            }
            element.prove(add);
        }
        all.extend(initial.map(|value| (value, SetElement::default())));
        Self { all, visits: 0 }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &SetElement<'h>> {
        self.all.values()
    }

    /// An element as sentences give it.
    pub fn name(&self, number: usize) -> String {
        self.all.get_index(number).map(|(value, _)| value.brief()).unwrap_or_default()
    }

    pub fn mark_lost(&mut self, number: usize) {
        self.all[number].lost = true;
    }

    /// Shows each item of `read`.
    #[inline]
    pub fn visit(&mut self, read: &TallyRead<'h>, mut see: impl FnMut(Item<'_, 'h>)) {
        self.visits += 1;
        let mut last = 0;
        for value in read.value.items().unwrap_or_default() {
            match self.find(value, &mut last) {
                None => see(Item::Unknown(value)),
                Some(number) if self.all[number].met == self.visits => see(Item::Repeated(number)),
                Some(number) => {
                    see(Item::Known(number, &mut self.all[number]));
                    self.all[number].met = self.visits;
                }
            }
        }
    }

    /// Whether `read` has this element.
    pub fn is_in(&mut self, number: usize, read: &TallyRead<'h>) -> bool {
        self.visit(read, |_| ());
        self[number].met == self.visits
    }

    /// Reads list the elements in much the same order, so to try the follower of the `last` one that was
    /// found saves most of the cache misses of a hash table.
    #[inline]
    fn find(&mut self, value: Value<'h>, last: &mut usize) -> Option<usize> {
        let guess = self.all.get_index(*last)?.1.follower.unwrap_or(*last + 1);
        let is_right = self.all.get_index(guess).is_some_and(|(known, _)| *known == value);
        let number = if is_right { guess } else { self.all.get_index_of(&value)? };
        self.all[std::mem::replace(last, number)].follower = Some(number);
        Some(number)
    }
}

impl<'h> Index<usize> for Elements<'h> {
    type Output = SetElement<'h>;

    fn index(&self, number: usize) -> &SetElement<'h> {
        &self.all[number]
    }
}
