//! Chooses the sweeps.
//!
//! A narrow sweep, the *beam*, looks for an order. If it reaches the end, the history is linearizable.
//! Where it runs dry, either it dropped the right configuration or there is no order. So two efforts
//! take turns, and each *level* gives both more work:
//!
//! - the beam goes back and tries again, wider;
//! - relaxed sweeps, which lose no order, try to prove from a short window before that return that
//!   nothing gets past it. Once the window is the whole history, the last of them is the exact search.
//!
//! The constants here were tuned on simulated histories. They change the time taken, never the verdict.

use super::meter::Meter;
use super::mode::SweepMode;
use super::pool::Pool;
use super::rules::{Guidance, Rules};
use super::shortcut::Shortcut;
use super::sweep::{Frontier, Sweep};
use super::timeline::{Timeline, TimelineStep};
use crate::checker::Exhausted;

/// The usual [`SearchPace::width`] and [`SearchPace::stride`].
const FIRST_WIDTH: usize = 8;
const STRIDE: usize = 32;
/// The beam starts at [`SearchPace::width`] for every so many operations that are open at once, up to a limit.
const SLOTS_PER_WIDTH: usize = 5;
const MAX_FIRST_WIDENING: usize = 8;
/// The beam doubles at each level up to this one, where memory has long run out.
const MAX_DOUBLINGS: u32 = 32;
/// The work that the beam may do at a return, for each configuration and each open operation up to a limit.
const WORK_PER_SLOT: u64 = 64;
const MAX_SLOTS_FOR_WORK: usize = 64;
/// The beam gets one more slack every so many levels.
const LEVELS_PER_SLACK: u32 = 3;
/// What the beam may spend beyond its slack at level 0, when nothing else gets it past a return.
const EXTRA_SLACK: usize = 2;
/// From this level on, every other try keeps the configurations that differ only in what they spent.
const KEEP_ALL_SPENDING_FROM: u32 = 4;
/// With more open operations than this, slack is costly and looking ahead pays from the start.
const MANY_SLOTS: usize = 10;
/// A timed-out operation is recent for this many records a client, which is about three of its requests.
const RECENT_RECORDS_PER_SLOT: usize = 6;

/// At first the search looks back by such a part of a stride, and one endpoint for each open operation.
const FIRST_DISTANCES_PER_STRIDE: usize = 4;
/// At each level the search looks this many times as far back.
const DISTANCE_GROWTH: usize = 3;
/// At each level a relaxed sweep gets this many times as much work.
const WORK_GROWTH: u64 = 4;
/// At first it gets this much for each endpoint of a stride and each open operation, with a few added
/// for what an endpoint costs by itself.
const FIRST_WORK: u64 = 16;
const OVERHEAD_IN_SLOTS: usize = 8;
/// With no guide, unlimited spending may reach ever new states, so its work stops growing at this window.
const LAST_GROWTH_WITHOUT_GUIDE: u32 = 3;
/// The values of [`SweepMode::unlimited_above`] to try: every class is unlimited, then the large ones, then none.
const UNLIMITED_ABOVE: [usize; 3] = [0, 2, usize::MAX];

/// Checkpoints are thinned whenever their number is a multiple of this. One is kept if its distance
/// from the one before is at least a fraction of its distance from the beam.
const THIN_EVERY: usize = 128;
const CHECKPOINT_SPACING: usize = 4;
/// The levels that a brief search goes on for, once both efforts have started.
const BRIEF_LEVELS: u32 = 3;
/// The most states to report that the culprit could have met.
const LEGAL_STATES: usize = 6;

/// How a search starts out. The tests vary it, to reach every path with small histories.
#[derive(Clone, Copy)]
pub struct SearchPace {
    /// The configurations in the beam at level 0, with few clients.
    pub width: usize,
    /// The endpoints between two checkpoints, the places to which the beam can go back.
    pub stride: usize,
    /// The level at which the beam first tries again.
    pub retry_from: u32,
    /// The level at which relaxed sweeps are first tried.
    pub refute_from: u32,
    /// The level after which to give up.
    pub levels: u32,
}

impl Default for SearchPace {
    fn default() -> Self {
        // A wider beam most often gets past, so it has one try before the relaxed sweeps start.
        Self { width: FIRST_WIDTH, stride: STRIDE, retry_from: 1, refute_from: 2, levels: u32::MAX }
    }
}

impl SearchPace {
    /// For a search that should give up if it is hard, as there is something else to try.
    pub fn brief(self) -> Self {
        Self { levels: self.retry_from.max(self.refute_from) + BRIEF_LEVELS, ..self }
    }
}

pub enum Conclusion<S> {
    Linearizable,
    /// Some order explains every return before that of this step, the *culprit*, and none explains that
    /// too. `legal` has some of the states that it could have met.
    Refuted {
        step: usize,
        legal: Vec<S>,
    },
    /// An order explains this many endpoints. Then the budget ran out, or else the levels did.
    Undecided {
        position: usize,
        why: Option<Exhausted>,
    },
}

/// Decides whether `timeline` is linearizable under `rules`.
pub fn search<R: Rules>(
    rules: &R,
    timeline: &Timeline<R::Op>,
    meter: &Meter,
    pace: SearchPace,
) -> Conclusion<R::State> {
    let pool = &Pool::new(&timeline.timed_out, |op| (rules.role(op), rules.tags(op)));
    let relaxed = rules.relaxed();
    let relaxed = relaxed.as_ref().unwrap_or(rules);
    let beam = Sweep::new(rules, timeline, pool, meter, SweepMode::EXACT);
    let checkpoints = vec![beam.frontier.clone()];
    let mut search =
        SweepSearch { rules, relaxed, timeline, pool, meter, pace, beam, checkpoints, stuck_at: 0 };
    search.run().unwrap_or_else(|why| Conclusion::Undecided {
        position: search.stuck_at.max(search.beam.frontier.position),
        why: Some(why),
    })
}

struct SweepSearch<'s, R: Rules> {
    rules: &'s R,
    relaxed: &'s R,
    timeline: &'s Timeline<R::Op>,
    pool: &'s Pool<'s, R::Op>,
    meter: &'s Meter<'s>,
    pace: SearchPace,
    beam: Sweep<'s, R>,
    /// Where the beam has been, ever sparser towards the start.
    checkpoints: Vec<Frontier<R::State>>,
    /// The position of the furthest return at which the beam ran dry.
    stuck_at: usize,
}

/// One way to try to prove that nothing gets past a return.
struct Refutation<'s, R> {
    rules: &'s R,
    mode: SweepMode,
    /// The shortest window that is not yet known to let the return past, as a level for
    /// [`SweepSearch::distance`]. `u32::MAX` if even the whole history does.
    next_window: u32,
}

impl<'s, R: Rules> SweepSearch<'s, R> {
    fn run(&mut self) -> Result<Conclusion<R::State>, Exhausted> {
        while !self.advance_beam(0, self.timeline.endpoints.len())? {
            self.stuck_at = self.beam.frontier.position;
            if let Some(conclusion) = self.get_unstuck()? {
                return Ok(conclusion);
            }
        }
        Ok(Conclusion::Linearizable)
    }

    /// Raises the level until the beam is past the return at which it is stuck, or the search is over.
    fn get_unstuck(&mut self) -> Result<Option<Conclusion<R::State>>, Exhausted> {
        let step = self.timeline.endpoints[self.stuck_at].step();
        let refuted = Conclusion::Refuted { step, legal: self.beam.last_states(LEGAL_STATES) };
        let mut refutations = None;
        for level in 1.. {
            if Shortcut::RefutedByCompleteSweep.reached_if(self.beam.frontier.complete) {
                return Ok(Some(refuted));
            }
            if level > self.pace.levels {
                return Ok(Some(Conclusion::Undecided { position: self.stuck_at, why: None }));
            }
            if let Some(widest) = level.checked_sub(self.pace.refute_from) {
                for refutation in refutations.get_or_insert_with(|| self.refutations()) {
                    if self.refute(refutation, widest)? {
                        return Ok(Some(refuted));
                    }
                }
            }
            if self.beam.frontier.position <= self.stuck_at && level >= self.pace.retry_from {
                self.retry_beam(level)?;
            }
            if self.beam.frontier.position > self.stuck_at {
                break;
            }
        }
        Ok(None)
    }

    /// The operation at whose return the beam is stuck.
    fn suspect(&self) -> &'s TimelineStep<R::Op> {
        &self.timeline.steps[self.timeline.endpoints[self.stuck_at].step()]
    }

    /// How many endpoints before the call of the suspect the search starts again at `level`.
    fn distance(&self, level: u32) -> usize {
        (self.pace.stride / FIRST_DISTANCES_PER_STRIDE + self.timeline.slots)
            .saturating_mul(DISTANCE_GROWTH.saturating_pow(level))
    }

    fn beam_mode(&self, level: u32) -> SweepMode {
        let slots = self.timeline.slots;
        let first_width = self.pace.width * (slots / SLOTS_PER_WIDTH).clamp(1, MAX_FIRST_WIDENING);
        let width = first_width << level.min(MAX_DOUBLINGS);
        // With many clients and no recent time-out, the beam spends nothing, and goes back if it must.
        // Otherwise it could make up for a wrong turn with timed-out operations that are needed later.
        let spends = R::SLACK == 0 || level > 0 || slots <= MANY_SLOTS || self.is_near_time_out();
        let slack = R::SLACK + level.div_ceil(LEVELS_PER_SLACK) as usize;
        SweepMode {
            width,
            work_per_return: Some(width as u64 * WORK_PER_SLOT * (slots.min(MAX_SLOTS_FOR_WORK) as u64 + 1)),
            slack: if spends { slack } else { 0 },
            max_slack: if spends { slack + EXTRA_SLACK + level as usize } else { 0 },
            keep_cheapest: level < KEEP_ALL_SPENDING_FROM || level % 2 == 1,
            guided: self.rules.guidance() != Guidance::None,
            look_ahead: self.rules.dead_state().is_some() && (level > 0 || slots > MANY_SLOTS),
            ..SweepMode::EXACT
        }
    }

    /// Whether an operation that timed out was called shortly before where the beam is, or within its
    /// next stride.
    fn is_near_time_out(&self) -> bool {
        let Timeline { steps, timed_out, endpoints, slots } = self.timeline;
        let now = steps[endpoints[self.beam.frontier.position].step()].call as usize;
        let since = now.saturating_sub(RECENT_RECORDS_PER_SLOT * slots);
        let next = timed_out.get(timed_out.partition_point(|step| (step.call as usize) < since));
        next.is_some_and(|step| (step.call as usize) < now + 2 * (self.pace.stride + slots))
    }

    /// Moves the beam up to the position `end`. False if it runs dry.
    fn advance_beam(&mut self, level: u32, end: usize) -> Result<bool, Exhausted> {
        while self.beam.frontier.position < end {
            self.beam.mode = self.beam_mode(level);
            if !self.beam.advance(end.min(self.beam.frontier.position + self.pace.stride))? {
                return Ok(false);
            }
            self.save_checkpoint();
        }
        Ok(true)
    }

    fn save_checkpoint(&mut self) {
        self.beam.stored += self.beam.frontier.configs.len();
        self.checkpoints.push(self.beam.frontier.clone());
        if self.checkpoints.len().is_multiple_of(THIN_EVERY) {
            let (now, mut last_kept) = (self.beam.frontier.position, 0);
            self.checkpoints.retain(|&Frontier { position, .. }| {
                let keep = position == 0 || CHECKPOINT_SPACING * (position - last_kept) >= now - position;
                last_kept = if keep { position } else { last_kept };
                keep
            });
            self.count_stored();
            self.meter.set_memory(self.beam.stored * self.beam.config_size());
        }
    }

    fn count_stored(&mut self) {
        self.beam.stored = self.checkpoints.iter().map(|it| it.configs.len()).sum();
    }

    /// Takes the beam back to a checkpoint, and from there to a little past the suspect's return if it can.
    fn retry_beam(&mut self, level: u32) -> Result<bool, Exhausted> {
        Shortcut::Rewound.reached();
        let target = self.timeline.position(self.suspect().call).saturating_sub(self.distance(level));
        self.checkpoints.truncate(self.checkpoints.partition_point(|it| it.position <= target));
        self.count_stored();
        self.beam.rewind(self.checkpoints.last().expect("the start is kept").clone());
        self.advance_beam(level, self.timeline.endpoints.len().min(self.stuck_at + 1 + self.distance(0)))
    }

    /// From the most relaxed, which is the quickest, to the one that takes no liberty.
    fn refutations(&self) -> Vec<Refutation<'s, R>> {
        let suspect = self.suspect();
        let may_reuse = R::REUSABLE && self.pool.first_call < suspect.ret;
        let guided = self.relaxed.guidance() == Guidance::Complete;
        let look_ahead = self.rules.dead_state().is_some();
        let mut refutations = Vec::new();
        for &unlimited_above in if may_reuse { &UNLIMITED_ABOVE[..] } else { &[usize::MAX] } {
            for only_read in [Some(suspect.id), None] {
                let mode = SweepMode { unlimited_above, only_read, guided, look_ahead, ..SweepMode::EXACT };
                refutations.push(Refutation { rules: self.relaxed, mode, next_window: 0 });
            }
        }
        let mode = SweepMode { ignore_roles: true, ..SweepMode::EXACT };
        refutations.push(Refutation { rules: self.rules, mode, next_window: 0 });
        refutations
    }

    /// Tries to prove that nothing gets past the suspect's return, from ever longer windows up to the
    /// `widest`. If the exact search gets past it instead, the beam goes on from there.
    fn refute(&mut self, refutation: &mut Refutation<'s, R>, widest: u32) -> Result<bool, Exhausted> {
        let Refutation { rules, mode, next_window } = refutation;
        let may_be_endless = mode.unlimited_above < usize::MAX && !mode.guided;
        let growth = if may_be_endless { widest.min(LAST_GROWTH_WITHOUT_GUIDE) } else { widest };
        let first_work = FIRST_WORK * (self.pace.stride * (self.timeline.slots + OVERHEAD_IN_SLOTS)) as u64;
        self.meter.allow_work(first_work.saturating_mul(WORK_GROWTH.saturating_pow(growth)));
        while *next_window <= widest {
            let anchor = self.anchor(self.distance(*next_window));
            let is_whole_history = anchor.is_none();
            let is_exact = mode.ignore_roles && is_whole_history;
            let mut sweep = Sweep::new(*rules, self.timeline, self.pool, self.meter, mode.clone());
            sweep.stored = self.beam.stored;
            if let Some((step, state)) = anchor {
                sweep.start_at(step, state);
            }
            if !sweep.advance(self.stuck_at + 1)? {
                let how = match mode.only_read {
                    _ if is_exact => Shortcut::RefutedByExactSearch,
                    Some(_) => Shortcut::RefutedByFocus,
                    None => Shortcut::RefutedByWindow,
                };
                // If it is not complete, it only ran out of work.
                return Ok(how.reached_if(sweep.frontier.complete));
            }
            if Shortcut::ProvedByExactSearch.reached_if(is_exact) {
                self.checkpoints.truncate(1);
                self.beam.adopt(sweep);
                break;
            }
            *next_window = if is_whole_history { u32::MAX } else { *next_window + 1 };
        }
        Ok(false)
    }

    /// Where a window can start: a step that tells the state by itself, as a read or an overwrite does,
    /// and that returned at least `distance` endpoints before the call of the suspect.
    fn anchor(&self, distance: usize) -> Option<(&'s TimelineStep<R::Op>, R::State)> {
        let position = self.timeline.position(self.suspect().call).saturating_sub(distance);
        self.timeline.returned(position).find_map(|step| Some((step, self.rules.leaves(&step.op)?)))
    }
}
