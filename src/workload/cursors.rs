//! Where each reader of a log, or each watcher, has got to.

use std::collections::HashMap;

use fastrand::Rng;

use super::Seat;

/// A client that also writes starts anew at one in so many of its reads, at most `REWIND` positions from the end.
const REWIND_ODDS: u8 = 4;
const REWIND: i64 = 100;

#[derive(Default)]
pub struct Cursors {
    next: HashMap<usize, i64>,
    /// The position after the last that was acknowledged.
    end: i64,
}

impl Cursors {
    /// The position that `client` goes on from.
    pub fn of(&self, client: Seat) -> i64 {
        self.next.get(&client.index).copied().unwrap_or(0)
    }

    /// The position of the next read. A client that only reads follows the whole log, through every fault.
    pub fn draw(&self, client: Seat, rng: &mut Rng) -> i64 {
        match !client.only_reads() && rng.u8(..REWIND_ODDS) == 0 {
            true => (self.end - rng.i64(0..=REWIND)).max(0),
            false => self.of(client),
        }
    }

    pub fn acknowledge(&mut self, position: i64) {
        self.end = self.end.max(position.saturating_add(1));
    }

    /// `client` has read `positions`, starting at `from`. Says whether it got any further.
    pub fn advance(&mut self, client: Seat, from: i64, positions: impl IntoIterator<Item = i64>) -> bool {
        let next = positions.into_iter().map(|position| position.saturating_add(1)).fold(from, i64::max);
        self.next.insert(client.index, next);
        next > from
    }

    pub fn is_behind(&self, client: Seat) -> bool {
        self.of(client) < self.end
    }

    /// Has a final `reader` go on from where the slowest client of its node has got to.
    pub fn take_over(&mut self, reader: Seat) {
        let of_its_node = self.next.iter().filter(|(index, _)| *index % reader.nodes == reader.index);
        let slowest = of_its_node.map(|(_, next)| *next).min();
        self.next.insert(reader.index, slowest.unwrap_or(0));
    }
}
