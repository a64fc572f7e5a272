use std::hash::Hash;

use super::pool::OpClass;
use super::role::Role;
use super::supply::Supply;

/// How far [`Rules::guide`] can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guidance {
    /// The model has no guide, so the engine tries every timed-out operation.
    None,
    /// The guide can miss an order, so it helps to find one but cannot prove that there is none.
    Partial,
    /// If there is an order, there is one that spends only chains that it offers.
    Complete,
}

/// A model as the engine sees it. `initial` and `step` define it, and the rest only make the search faster.
pub trait Rules: Sized {
    type State: Clone + Eq + Hash;
    /// A call with its result. Equal ones are interchangeable.
    type Op: Eq + Hash;

    /// How many more timed-out operations than the cheapest configuration another may spend, at first.
    const SLACK: usize = 0;
    /// Whether a relaxed sweep may spend a timed-out operation many times. That is of use only if it
    /// reaches few states: so for a register, but not for a bank.
    const REUSABLE: bool = true;

    fn initial(&self) -> Self::State;

    /// The state after `op`, or `None` if it is not legal in `state`.
    fn step(&self, state: &Self::State, op: &Self::Op) -> Option<Self::State>;

    fn role(&self, op: &Self::Op) -> Role;

    /// Whether `op` is legal in `state`.
    #[inline]
    fn allows(&self, state: &Self::State, op: &Self::Op) -> bool {
        self.step(state, op).is_some()
    }

    /// The state after `op`, if the operation alone tells.
    fn leaves(&self, op: &Self::Op) -> Option<Self::State>;

    /// The one state that stands for all *dead* ones, from which no read can follow until an overwrite.
    /// Only a model with no conditional operation may have one.
    #[inline]
    fn dead_state(&self) -> Option<Self::State> {
        None
    }

    /// False only if no series of unconditional operations leads from `state` to one that allows `read`.
    #[inline]
    fn may_lead_to(&self, _state: &Self::State, _read: &Self::Op) -> bool {
        true
    }

    /// Whether `state` stands for any state at all. It allows no read, but [`Rules::step`] of a read
    /// reveals it; every other operation is legal in it, and leaves it as it is.
    #[inline]
    fn is_unknown(&self, _state: &Self::State) -> bool {
        false
    }

    fn guidance(&self) -> Guidance {
        Guidance::None
    }

    /// Whether [`Rules::guide`] takes the open `op` into its chains when that is of use, so that the
    /// engine need not try it before it is due.
    #[inline]
    fn is_guided(&self, _op: &Self::Op) -> bool {
        false
    }

    /// Rules for the relaxed sweeps: they allow all that these do, and their guidance is complete.
    fn relaxed(&self) -> Option<Self> {
        None
    }

    /// The tags under which [`Supply::tagged`] finds a timed-out `op`.
    fn tags(&self, _op: &Self::Op) -> impl IntoIterator<Item = u64> {
        None
    }

    /// Offers chains of operations from `supply` that lead from `state` towards one that allows `goal`.
    /// With no `state`, a chain starts with an overwrite.
    fn guide(
        &self,
        _state: Option<&Self::State>,
        _goal: &Self::Op,
        _supply: &Supply<Self::Op>,
        _offer: &mut impl FnMut(&[OpClass]),
    ) {
    }
}
