//! What the reads reveal of each key's versions. Lists and registers both come down to this.

use rustc_hash::FxHashMap;

use super::groups::Groups;
use super::levels::Order;
use super::transactions::{NONE, StepId, Transactions, Version};
use crate::history::Outcome;

/// In place of a write or a position that depends on which of several writes of one value was read.
pub(super) const AMBIGUOUS: u32 = NONE - 1;

pub(super) struct Versions {
    /// For each step, the version that it read from other transactions, or `NONE`.
    pub seen: Vec<Version>,
    /// For each transaction, whether it is known to have committed.
    pub committed: Vec<bool>,
    /// The values that were read and that several writes could account for, in ascending order.
    pub open: Vec<Slot>,
    /// Empty for registers.
    pub lists: Listing,
}

/// The order of appends, as the longest read of each key gives it.
pub(super) struct Listing {
    /// For each key, that read, or `NONE`.
    pub longest: Vec<StepId>,
    /// For each key, the append of each element in that read. Any number above all steps means none.
    pub writes: Groups<StepId>,
    /// For an append, its position in that read, from 1. For a read, how many elements it saw before
    /// its own. `NONE` for an append that no read saw, and for a read too flawed to tell.
    pub places: Vec<u32>,
}

impl Default for Listing {
    fn default() -> Self {
        Self { longest: Vec::new(), writes: Groups::new(0, std::iter::empty()), places: Vec::new() }
    }
}

/// A value that a read returned: that of a register, or the element `at` a position of a list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Slot {
    pub read: StepId,
    pub at: u32,
}

/// One way to settle something that the history leaves open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Supposition {
    /// The value came from this write.
    Source(Slot, StepId),
    /// The first of these writes to one key took effect before the second.
    Order(StepId, StepId),
}

pub(super) fn supposed_sources(supposed: &[Supposition]) -> FxHashMap<Slot, StepId> {
    let source = |supposition: &Supposition| match *supposition {
        Supposition::Source(slot, write) => Some((slot, write)),
        Supposition::Order(..) => None,
    };
    supposed.iter().filter_map(source).collect()
}

/// For each version, committed writes that are known to come after it.
pub(super) type Successors = Groups<Successor>;

#[derive(Clone, Copy)]
pub(super) struct Successor {
    pub write: StepId,
    pub proof: Proof,
}

/// Why a write comes after a version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    /// The version is the initial state.
    Initial,
    /// A read lists the one and then the other.
    Listed,
    /// The longest read of the key has the version but not the write.
    Unread,
    /// The writer read the version first.
    Overwritten,
    /// The reader saw the write here, and the version's transaction in another key.
    Alongside { read: StepId, other: StepId },
    /// One step made or saw the version, and its transaction ended before that of the next, which
    /// made or saw the write.
    Sequence { first: StepId, next: StepId, order: Order },
    /// This read returned the write, although its transaction had to see the version's.
    Visible(StepId),
    /// It is one case of several.
    Supposed,
}

impl Proof {
    /// The order that the database must respect for this proof to hold.
    pub fn order(self) -> Order {
        match self {
            Self::Sequence { order, .. } => order,
            _ => Order::None,
        }
    }
}

/// Whether each transaction committed. One that timed out did if any of `read_writes` is its own.
/// Otherwise it is left out, since a history is valid if any choice makes it so.
pub(super) fn committed(txns: &Transactions, read_writes: impl Iterator<Item = Version>) -> Vec<bool> {
    let mut read = vec![false; txns.count() as usize];
    if txns.history.counts().info > 0 {
        read_writes
            .filter_map(|version| txns.maker(version))
            .for_each(|write| read[write.txn as usize] = true);
    }
    let outcomes = txns.ops().map(|(_, op)| op.outcome());
    outcomes
        .zip(read)
        .map(|(outcome, read)| outcome == Outcome::Ok || outcome == Outcome::Info && read)
        .collect()
}

impl Versions {
    /// The successors that `supposed` adds, each with its version.
    pub fn supposed_successors(
        &self,
        txns: &Transactions,
        supposed: &[Supposition],
    ) -> impl Iterator<Item = (Version, Successor)> {
        let committed = |write| self.committed[txns.step(write).txn as usize];
        supposed.iter().filter_map(move |supposition| match *supposition {
            Supposition::Order(first, write) if committed(first) && committed(write) => {
                Some((first, Successor { write, proof: Proof::Supposed }))
            }
            _ => None,
        })
    }

    /// The writes that a read shows: that of a register, or those of all the elements of a list.
    pub fn shown_by(&self, txns: &Transactions, read: StepId) -> impl Iterator<Item = StepId> {
        let writes = match (self.seen[read as usize], self.lists.places.get(read as usize)) {
            (NONE, _) => &[],
            (_, Some(&length)) => &self.lists.writes.of(txns.step(read).key)[..length as usize],
            (_, None) => std::slice::from_ref(&self.seen[read as usize]),
        };
        writes.iter().copied().filter(|&write| (write as usize) < txns.steps.len())
    }
}
