//! Timed-out operations. Each may take effect once, at any time after its call, or never. Equal ones
//! can stand in for each other, so they form a class, and a configuration only counts what it *spends*.

use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::role::Role;
use super::timeline::TimelineStep;

/// The number of a set of equal timed-out operations.
pub type OpClass = u32;

/// The operations of one class.
pub struct Members {
    pub role: Role,
    /// The times of their calls, in order.
    pub calls: SmallVec<[u32; 4]>,
}

/// All the timed-out operations of a timeline.
pub struct Pool<'t, O> {
    /// In the order of their first calls.
    classes: IndexMap<&'t O, Members, FxBuildHasher>,
    by_tag: FxHashMap<u64, SmallVec<[OpClass; 4]>>,
    /// When the first of them was called, or `u32::MAX` if there is none.
    pub first_call: u32,
}

impl<'t, O: Eq + Hash> Pool<'t, O> {
    /// `describe` gives an operation's role, and the tags under which [`Pool::tagged`] finds it.
    pub fn new<T: IntoIterator<Item = u64>>(
        timed_out: &'t [TimelineStep<O>],
        describe: impl Fn(&'t O) -> (Role, T),
    ) -> Self {
        let first_call = timed_out.first().map_or(u32::MAX, |step| step.call);
        let mut pool = Self { classes: IndexMap::default(), by_tag: FxHashMap::default(), first_call };
        for step in timed_out {
            let class = pool.classes.len() as OpClass;
            let members = pool.classes.entry(&step.op).or_insert_with(|| {
                let (role, tags) = describe(&step.op);
                tags.into_iter().for_each(|tag| pool.by_tag.entry(tag).or_default().push(class));
                Members { role, calls: SmallVec::new() }
            });
            members.calls.push(step.call);
        }
        pool
    }
}

impl<'t, O> Pool<'t, O> {
    /// Every class, in the order of their first calls.
    #[inline]
    pub fn classes(&self) -> impl Iterator<Item = OpClass> {
        0..self.classes.len() as OpClass
    }

    /// The classes with this tag, in the same order.
    #[inline]
    pub fn tagged(&self, tag: u64) -> impl Iterator<Item = OpClass> {
        self.by_tag.get(&tag).into_iter().flatten().copied()
    }

    #[inline]
    pub fn get(&self, class: OpClass) -> (&'t O, &Members) {
        let (op, members) = self.classes.get_index(class as usize).expect("classes come from this pool");
        (op, members)
    }
}

/// What every configuration has spent, which none of them then needs to carry.
#[derive(Default)]
pub struct Committed {
    log: Vec<OpClass>,
    counts: FxHashMap<OpClass, usize>,
}

impl Committed {
    pub fn len(&self) -> usize {
        self.log.len()
    }

    #[inline]
    pub fn count(&self, class: OpClass) -> usize {
        self.counts.get(&class).copied().unwrap_or(0)
    }

    pub fn push(&mut self, class: OpClass) {
        self.log.push(class);
        *self.counts.entry(class).or_default() += 1;
    }

    /// Forgets all but the first `length`, when a sweep goes back.
    pub fn truncate(&mut self, length: usize) {
        for class in self.log.drain(length..) {
            *self.counts.entry(class).or_default() -= 1;
        }
    }
}
