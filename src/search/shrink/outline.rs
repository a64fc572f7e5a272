//! The outline of a plan: the part of it that shrinks, and the ways to make it smaller.

use std::ops::Range;
use std::time::Duration;

/// No calm, fault or test is made shorter than this.
pub const SHORTEST: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Outline {
    /// By their starts.
    pub strikes: Vec<Strike>,
    pub time: Duration,
    pub clients: usize,
}

/// A fault of the failed test, at a time of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strike {
    /// Its position among the faults of the failed test.
    pub fault: usize,
    pub at: Duration,
    pub length: Duration,
    /// Whether it strikes whoever leads, and not the nodes that it struck then.
    pub on_leader: bool,
}

impl Strike {
    pub fn end(&self) -> Duration {
        self.at + self.length
    }
}

pub fn whole_seconds(time: Duration) -> Duration {
    Duration::from_secs(time.as_secs_f64().ceil() as u64).max(SHORTEST)
}

impl Outline {
    /// Without what began after `witness`, which cannot have caused it.
    pub fn until(&self, witness: Duration) -> Self {
        let strikes: Vec<Strike> =
            self.strikes.iter().copied().filter(|strike| strike.at <= witness).collect();
        let end = strikes.iter().map(Strike::end).fold(witness, Duration::max);
        Self { strikes, time: whole_seconds(end + SHORTEST).min(self.time), ..*self }
    }

    /// Without the strikes at these positions, and without the time that they took.
    pub fn without(&self, positions: Range<usize>) -> Self {
        let mut outline = self.clone();
        outline.strikes.drain(positions);
        outline.with_calms_up_to(self.longest_calm())
    }

    /// The calms are the times with no fault: before each strike, and after the last.
    fn calms(&self) -> impl Iterator<Item = Duration> {
        let spans =
            self.strikes.iter().map(|strike| (strike.at, strike.end())).chain([(self.time, self.time)]);
        spans.scan(Duration::ZERO, |busy, (start, end)| {
            Some(start.saturating_sub(std::mem::replace(busy, end.max(*busy))))
        })
    }

    pub fn longest_calm(&self) -> Duration {
        self.calms().fold(SHORTEST, Duration::max)
    }

    /// Faults that overlap go on doing so.
    pub fn with_calms_up_to(&self, longest: Duration) -> Self {
        let (mut outline, mut saved) = (self.clone(), Duration::ZERO);
        let starts = outline.strikes.iter_mut().map(|strike| &mut strike.at).chain([&mut outline.time]);
        for (start, calm) in starts.zip(self.calms()) {
            saved += calm.saturating_sub(longest);
            *start -= saved;
        }
        outline
    }

    /// With the strike at `position` half as long, and the calms no longer for it.
    pub fn with_half_of(&self, position: usize) -> Self {
        let mut outline = self.clone();
        let length = &mut outline.strikes[position].length;
        *length = whole_seconds(*length / 2).min(*length);
        outline.with_calms_up_to(self.longest_calm())
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// From the start and length of each fault, in seconds.
    pub fn outline(strikes: &[(u64, u64)], time: u64) -> Outline {
        let strike = |(fault, &(at, length))| Strike {
            fault,
            at: Duration::from_secs(at),
            length: Duration::from_secs(length),
            on_leader: false,
        };
        Outline {
            strikes: strikes.iter().enumerate().map(strike).collect(),
            time: Duration::from_secs(time),
            clients: 10,
        }
    }

    fn seconds(outline: Outline) -> (Vec<(u64, u64)>, u64) {
        (
            outline.strikes.iter().map(|it| (it.at.as_secs(), it.length.as_secs())).collect(),
            outline.time.as_secs(),
        )
    }

    #[test]
    fn a_cut_keeps_the_fault_in_force_whole() {
        let outline = outline(&[(5, 5), (15, 10), (30, 5)], 60);
        assert_eq!(seconds(outline.until(Duration::from_secs(17))), (vec![(5, 5), (15, 10)], 26));
        assert_eq!(outline.until(Duration::from_secs(70)), outline);
    }

    #[test]
    fn a_fault_that_goes_takes_its_time_along() {
        let outline = outline(&[(5, 5), (15, 10), (30, 5)], 37);
        assert_eq!(seconds(outline.without(1..2)), (vec![(5, 5), (15, 5)], 22));
        assert_eq!(seconds(outline.with_half_of(1)), (vec![(5, 5), (15, 5), (25, 5)], 32));
    }

    #[test]
    fn shorter_calms_keep_overlaps() {
        let outline = outline(&[(10, 20), (12, 2), (25, 10), (50, 1)], 90);
        assert_eq!(
            seconds(outline.with_calms_up_to(SHORTEST)),
            (vec![(1, 20), (3, 2), (16, 10), (27, 1)], 29)
        );
    }
}
