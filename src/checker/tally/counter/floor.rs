//! The least that the increments, or the decrements, can have come to.
//!
//! Each read that has ended gives a lower bound: what it proved, plus the adds that were called after it and are
//! acknowledged. The floor is the greatest of these bounds. An earlier read gains from every add that a later one
//! gains from, so a later read matters only while its bound is higher. Those that matter thus form a staircase,
//! and an add lowers only the first step that comes after its call.

use std::collections::BTreeMap;

/// A read, by its place among the reads, and the total that it showed to have taken effect.
#[derive(Clone, Copy)]
pub struct ReadProof {
    pub read: usize,
    pub total: i128,
}

/// The floor at one moment, and the read on which it rests, unless the acknowledged adds alone give it.
#[derive(Clone, Copy, Default)]
pub struct Bound {
    pub total: i128,
    pub proof: Option<ReadProof>,
}

#[derive(Default)]
pub struct Floor {
    total: i128,
    /// By the position after which adds count on top of it, each proof and its height above the one before.
    steps: BTreeMap<u64, (ReadProof, i128)>,
}

impl Floor {
    pub fn bound(&self) -> Bound {
        Bound { total: self.total, proof: self.steps.last_key_value().map(|(_, (proof, _))| *proof) }
    }

    /// The add that was `called` at this position has been acknowledged.
    pub fn add(&mut self, called: u64, mut amount: i128) {
        while let Some((&position, (_, height))) = self.steps.range_mut(called..).next() {
            if *height > amount {
                *height -= amount;
                return;
            }
            amount -= *height;
            self.steps.remove(&position);
        }
        self.total += amount;
    }

    /// No add that is called after `position` is in `proof`. Positions must grow from one proof to the next.
    pub fn prove(&mut self, position: u64, proof: ReadProof) {
        if proof.total > self.total {
            self.steps.insert(position, (proof, proof.total - self.total));
            self.total = proof.total;
        }
    }
}
