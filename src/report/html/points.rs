//! Chooses the operations that the latency rows show, so that a page stays small however long its history.
//!
//! A grid is laid over each row, and one operation stands for all with its outcome in its cell. Unlike
//! a random sample, that loses no outlier.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::activity::ClientActivity;

const COLUMNS: usize = 1024;
/// Sixteen for each doubling of latency, over the 48 doublings from a microsecond up.
const LEVELS: usize = 16 * 48;

/// An operation, and how many it stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chosen {
    pub id: usize,
    pub weight: u32,
}

/// Those in `kept`, and about `limit` others at most, in order.
pub fn choose(activity: &ClientActivity, limit: usize, kept: Range<usize>) -> Vec<Chosen> {
    let (all, single) = (activity.calls.len(), |id| Chosen { id, weight: 1 });
    let kept = kept.start.min(all)..kept.end.min(all);
    let mut chosen: Vec<_> = (0..kept.start).chain(kept.end..all).map(single).collect();
    let mut random = fastrand::Rng::with_seed(0);
    for coarseness in 0..=2 * COLUMNS.ilog2() {
        if chosen.len() <= limit {
            break;
        }
        let mut cells = FxHashMap::<u32, Chosen>::default();
        for next in chosen {
            // Any member of a cell is as likely to be the one, or the marks would line up on the grid.
            let held = cells
                .entry(cell(activity, next.id, coarseness) as u32)
                .or_insert(Chosen { weight: 0, ..next });
            held.weight += next.weight;
            if random.u32(..held.weight) < next.weight {
                held.id = next.id;
            }
        }
        chosen = cells.into_values().collect();
    }
    chosen.extend(kept.map(single));
    chosen.sort();
    chosen
}

/// Each step of `coarseness` doubles a cell's height or its width, in turn.
fn cell(activity: &ClientActivity, id: usize, coarseness: u32) -> usize {
    let (call, axis) = (activity.calls[id], activity.axis);
    let column = ((call.start - axis.start) / (axis.end - axis.start) * COLUMNS as f64) as usize;
    // The leading bits of a float are its logarithm, nearly.
    let log = |latency: f64| (latency.to_bits() >> 48) as usize;
    let level = log(call.latency()).saturating_sub(log(1e-6)).min(LEVELS - 1);
    let series = usize::from(call.operation) * 3 + call.outcome as usize;
    (series * LEVELS + (level >> coarseness.div_ceil(2))) * COLUMNS
        + (column.min(COLUMNS - 1) >> (coarseness / 2))
}
