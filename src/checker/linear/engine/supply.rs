//! What a model's guide may build its chains from.

use std::cell::Cell;

use super::board::Open;
use super::meter::Meter;
use super::pool::{Committed, Members, OpClass, Pool};
use super::role::Role;
use super::slots::Slots;

/// A chain may hold open operations too. This plus its place on the board stands for one.
pub(super) const OPEN: OpClass = 1 << 31;

/// What [`Supply::left`] says of a class that a relaxed sweep may spend over and over, at no cost.
pub const UNLIMITED: usize = usize::MAX;

/// The timed-out and open operations that one configuration can still use.
pub struct Supply<'s, 't, O> {
    pub(super) pool: &'s Pool<'t, O>,
    pub(super) committed: &'s Committed,
    pub(super) spent: &'s [OpClass],
    pub(super) open: &'s [Open<'t, O>],
    pub(super) done: &'s Slots,
    pub(super) optional_before: u32,
    /// Only what was called before this can be used. It is earlier than `now` in a hidden run.
    pub(super) before: u32,
    pub(super) now: u32,
    pub(super) may_overwrite: bool,
    /// A class with more members than this is [`UNLIMITED`].
    pub(super) unlimited_above: usize,
    pub(super) meter: &'s Meter<'s>,
    /// Set when a chain may have been missed because the guide gave up or ran out of work.
    pub(super) missed: &'s Cell<bool>,
    /// Set when a chain was refused for being longer than `limit`.
    pub(super) too_long: &'s Cell<bool>,
    /// The most operations that a chain may spend, not counting the unlimited ones.
    pub limit: usize,
}

impl<'t, O> Supply<'_, 't, O> {
    #[inline]
    pub fn op(&self, class: OpClass) -> &'t O {
        class.checked_sub(OPEN).map_or_else(|| self.pool.get(class).0, |place| self.open[place as usize].op)
    }

    /// The open operations that write and have not taken effect, the first to return first.
    #[inline]
    pub fn open(&self) -> impl Iterator<Item = (OpClass, &'t O)> {
        let is_left = |open: &Open<O>| open.role != Role::Read && !self.done.has(open.slot);
        (OPEN..).zip(self.open).filter(move |(_, open)| is_left(open)).map(|(class, open)| (class, open.op))
    }

    /// Whether the open operation `one` may be skipped altogether whenever `other` may.
    #[inline]
    pub fn is_as_optional(&self, one: OpClass, other: OpClass) -> bool {
        let is_optional = |class: OpClass| self.open[(class - OPEN) as usize].call < self.optional_before;
        is_optional(one) || !is_optional(other)
    }

    pub(super) fn role(&self, class: OpClass) -> Role {
        self.pool.get(class).1.role
    }

    /// The classes that have been called.
    pub fn classes(&self) -> impl Iterator<Item = OpClass> {
        self.pool.classes().take_while(|&class| self.is_called(class))
    }

    /// The classes that have been called and have this tag.
    #[inline]
    pub fn tagged(&self, tag: u64) -> impl Iterator<Item = OpClass> {
        self.pool.tagged(tag).take_while(|&class| self.is_called(class))
    }

    /// How many of a class that has been called can still be spent, or [`UNLIMITED`].
    pub fn left(&self, class: OpClass) -> usize {
        let Members { role, calls } = self.pool.get(class).1;
        if *role == Role::Overwrite && !self.may_overwrite {
            return 0;
        }
        let called = calls.partition_point(|&call| call < self.now);
        if called > self.unlimited_above {
            return UNLIMITED;
        }
        let spent = self.committed.count(class) + self.spent.iter().filter(|&&it| it == class).count();
        let in_time = calls[..called].partition_point(|&call| call < self.before);
        // A hidden run can use only the members that were called before it. What was spent may have been
        // a later member, but a count cannot tell, so the answer below may be too low.
        if in_time < called && spent > 0 && *role != Role::Overwrite {
            self.missed.set(true);
        }
        in_time.saturating_sub(spent)
    }

    /// Counts `work`, and says whether to go on.
    #[inline]
    pub fn work(&self, work: u64) -> bool {
        let go_on = self.meter.work(work);
        self.missed.set(self.missed.get() || !go_on);
        go_on
    }

    /// Says that some chains will not be offered.
    pub fn give_up(&self) {
        self.missed.set(true);
    }

    /// Whether a chain may spend this many.
    #[inline]
    pub fn affords(&self, length: usize) -> bool {
        self.too_long.set(self.too_long.get() || length > self.limit && self.pool.first_call < self.before);
        length <= self.limit
    }

    #[inline]
    fn is_called(&self, class: OpClass) -> bool {
        self.pool.get(class).1.calls[0] < self.before
    }
}
