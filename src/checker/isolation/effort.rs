//! What a part of the check may spend.

use crate::checker::{Budget, Exhausted};

/// The clock is read once in so many units of work. A unit is about one visit of an edge.
const BETWEEN_CLOCKS: u64 = 1 << 16;

/// About how many bytes a stage of the check takes for each transaction, step and key.
#[derive(Clone, Copy)]
pub(super) struct Footprint([u64; 3]);

/// The table of steps, and the version that each read saw.
pub(super) const TABLE: Footprint = Footprint([16, 56, 100]);
/// The graph of dependencies, and the search for short cycles in it.
pub(super) const GRAPH: Footprint = Footprint([260, 100, 40]);
/// The test of a weak level.
pub(super) const VISIBILITY: Footprint = Footprint([180, 32, 16]);
/// The search for an order before it has learned anything, and the replay.
pub(super) const SEARCH: Footprint = Footprint([200, 40, 100]);

impl Footprint {
    pub fn of(self, txns: usize, steps: usize, keys: usize) -> u64 {
        self.0.iter().zip([txns, steps, keys]).map(|(bytes, count)| bytes * count as u64).sum()
    }
}

/// Why a question was left open.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("its share of the work ran out")]
    Allowance,
    #[error(transparent)]
    Budget(#[from] Exhausted),
    #[error("the order that the search found does not replay, which is a bug in chaos")]
    Replay,
}

/// The user's budget, and an allowance of work within it. Work is counted, not timed, so that the
/// same history gets the same witness on any machine.
#[derive(Clone, Copy)]
pub(super) struct Effort<'a> {
    budget: &'a Budget,
    held: u64,
    allowance: u64,
    unclocked: u64,
}

impl<'a> Effort<'a> {
    /// With no limit but the budget.
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, held: 0, allowance: u64::MAX, unclocked: 0 }
    }

    pub fn limited_to(self, allowance: u64) -> Self {
        Self { allowance, ..self }
    }

    /// The effort that is left while `bytes` stay in use.
    pub fn holding(self, bytes: u64) -> Self {
        Self { held: self.held + bytes, ..self }
    }

    /// Whether there is room for `bytes` more.
    pub fn fits(&self, bytes: u64) -> Result<(), Stop> {
        Ok(self.budget.holds(self.held + bytes)?)
    }

    pub fn spend(&mut self, work: usize) -> Result<(), Stop> {
        self.allowance = self.allowance.checked_sub(work as u64).ok_or(Stop::Allowance)?;
        self.unclocked += work as u64;
        if self.unclocked >= BETWEEN_CLOCKS {
            self.unclocked = 0;
            self.budget.allows(self.held)?;
        }
        Ok(())
    }
}
