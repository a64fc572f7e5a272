//! The totals that some choice of the adds in doubt can come to.

use std::ops::RangeInclusive;

/// Past this many separate ranges, the gaps between them are given up.
const MAX_RANGES: usize = 64;

/// Sorted ranges that do not touch. They hold every such total, and more only past [`MAX_RANGES`].
pub struct Sums(Vec<RangeInclusive<i128>>);

impl Sums {
    pub fn of_none() -> Self {
        Self(vec![0..=0])
    }

    /// One more add may or may not have taken effect.
    pub fn allow(&mut self, amount: i128) {
        let mut ranges = std::mem::take(&mut self.0);
        ranges.extend(ranges.clone().into_iter().map(|range| range.start() + amount..=range.end() + amount));
        ranges.sort_by_key(|range| *range.start());
        for range in ranges {
            match self.0.last_mut() {
                Some(last) if *range.start() <= last.end() + 1 => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => self.0.push(range),
            }
        }
        if self.0.len() > MAX_RANGES {
            self.0 = vec![*self.0[0].start()..=*self.0[self.0.len() - 1].end()];
        }
    }

    /// Whether one of the sums, with some choice of `others`, comes to `total`. It may try every choice.
    pub fn reach(&self, total: i128, others: &[i128]) -> bool {
        let range = self.0.get(self.0.partition_point(|range| *range.end() < total));
        range.is_some_and(|range| range.contains(&total))
            || (0..others.len()).any(|at| self.reach(total - others[at], &others[at + 1..]))
    }
}
