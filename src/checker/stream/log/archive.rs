//! The old part of a log, kept as a digest for each block of messages.
//!
//! That is enough to confirm a reader that goes through whole blocks, as the final reads do. Whatever it
//! cannot confirm is [`Halt::Undecided`], so no verdict depends on the size of the window.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Halt, LogEntry, Placement, bytes_of};
use crate::history::Error;

/// How many of the newest messages are kept whole, and how many older ones share a digest.
#[derive(Clone, Copy)]
pub struct Window {
    pub messages: usize,
    pub block: usize,
}

pub const WINDOW: Window = Window { messages: 1 << 16, block: 1 << 10 };

struct Block {
    first: i64,
    last: i64,
    digest: u64,
}

pub struct Archive {
    /// `None` if nothing is to be forgotten.
    window: Option<Window>,
    blocks: Vec<Block>,
    /// The polls that ended within a block: the position to go on from, and the digest so far.
    unfinished: Vec<(i64, u64)>,
}

fn digest(before: u64, placement: Placement) -> u64 {
    let mut hasher = DefaultHasher::new();
    (before, placement.position, placement.message).hash(&mut hasher);
    hasher.finish()
}

impl Archive {
    pub fn new(window: Option<Window>) -> Self {
        Self { window, blocks: Vec::new(), unfinished: Vec::new() }
    }

    pub fn holds(&self, position: i64) -> bool {
        self.blocks.last().is_some_and(|block| position <= block.last)
    }

    /// Takes over the messages that have left the window, once some poll has got past them.
    pub(super) fn take_oldest(&mut self, entries: &mut BTreeMap<i64, LogEntry>, polled_to: Option<i64>) {
        let Some(Window { messages, block }) = self.window else { return };
        let is_due = |entries: &BTreeMap<i64, LogEntry>| {
            entries.len() >= messages + block && entries.keys().nth(block - 1).copied() <= polled_to
        };
        while is_due(entries) {
            let oldest: Vec<_> = (0..block).filter_map(|_| Some(entries.pop_first()?.1.placement)).collect();
            let (first, last) = (oldest[0].position, oldest[block - 1].position);
            self.blocks.push(Block { first, last, digest: oldest.into_iter().fold(0, digest) });
        }
    }

    /// Confirms the `placements` of a poll that are in the archive, and gives the position that comes after them.
    pub(super) fn reread<'h>(
        &mut self,
        from: i64,
        placements: &mut impl Iterator<Item = Result<Placement<'h>, Error>>,
    ) -> Result<i64, Halt> {
        let mut next = from;
        for block in &self.blocks[self.blocks.partition_point(|block| block.last < from)..] {
            let Some(mut seen) = placements.next().transpose()? else { break };
            let mut so_far = 0;
            if next > block.first {
                let earlier = self.unfinished.iter().position(|(position, _)| *position == next);
                so_far = self.unfinished.swap_remove(earlier.ok_or(Halt::Undecided)?).1;
            }
            loop {
                if !(next..=block.last).contains(&seen.position) {
                    return Err(Halt::Undecided);
                }
                (so_far, next) = (digest(so_far, seen), seen.position + 1);
                if seen.position == block.last {
                    break;
                }
                let Some(following) = placements.next().transpose()? else {
                    self.unfinished.push((next, so_far));
                    return Ok(next);
                };
                seen = following;
            }
            if so_far != block.digest {
                return Err(Halt::Undecided);
            }
        }
        Ok(next)
    }

    pub fn bytes(&self) -> usize {
        bytes_of::<Block>(self.blocks.len() + self.unfinished.len())
    }

    /// A poll that stopped for good within a block was never confirmed.
    pub fn finish(&self) -> Result<(), Halt> {
        if self.unfinished.is_empty() { Ok(()) } else { Err(Halt::Undecided) }
    }
}
