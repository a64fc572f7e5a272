//! Shares out the timed-out transfers among the *gaps*: the versions that no acknowledged transfer made.
//!
//! A segment starts and ends at known balances, so segments are filled one at a time, and share only
//! the rule that a timed-out transfer is used once.

use super::filler::{FillFailure, Filler};
use super::order::VersionOrder;
use crate::checker::linear::engine::Meter;
use crate::checker::linear::engine::shortcut::Shortcut;

/// How often to change which segments choose first, before all are searched as one.
const ROUNDS: usize = 16;

/// Fills every segment, or says which cannot be filled.
pub fn fill(order: &VersionOrder, meter: &Meter, overdrafts: bool) -> Result<(), FillFailure> {
    let filler = Filler::new(order, meter, overdrafts);
    share_out(order, &filler).map_err(|failure| match failure {
        // The segments were not tried in order, so an earlier one may fail too.
        FillFailure::Unexplained { segment, .. } => (0..segment)
            .find(|&earlier| filler.fails_quickly(earlier))
            .map_or(failure, |segment| FillFailure::Unexplained { segment, alone: true }),
        exhausted => exhausted,
    })
}

fn share_out(order: &VersionOrder, filler: &Filler) -> Result<(), FillFailure> {
    let mut queue: Vec<_> =
        (0..=order.cuts.len()).map(|segment| (filler.freedom(segment), segment)).collect();
    // The segments with no choice go first, so that no other takes what they need.
    queue.sort_unstable();
    let none_used = || vec![false; order.timeline.timed_out.len()];
    let mut used = none_used();
    let forced = queue.partition_point(|(freedom, _)| *freedom == 0);
    for (_, segment) in queue.drain(..forced) {
        if !filler.solve(segment, &mut used)? {
            let alone = !filler.solve(segment, &mut none_used())?;
            return Err(FillFailure::Unexplained { segment, alone });
        }
    }
    // A segment is starved if it can be filled, but not from what the others left. Those choose first next time.
    let mut starved = Vec::new();
    for _ in 0..ROUNDS {
        let (mut used, mut served) = (used.clone(), Vec::new());
        starved.clear();
        for &(freedom, segment) in &queue {
            if filler.solve(segment, &mut used)? {
                served.push((freedom, segment));
            } else if filler.solve(segment, &mut none_used())? {
                starved.push((freedom, segment));
            } else {
                return Err(FillFailure::Unexplained { segment, alone: true });
            }
        }
        if starved.is_empty() {
            return Ok(());
        }
        Shortcut::VersionsReordered.reached();
        queue = [&starved[..], &served].concat();
    }
    Shortcut::VersionsExactSearch.reached();
    let found = filler.solve_all()?;
    if found { Ok(()) } else { Err(FillFailure::Unexplained { segment: starved[0].1, alone: false }) }
}
