//! One pass over the calls and returns, carrying the configurations that could hold.

use std::cell::Cell;
use std::cmp::Reverse;

use super::board::Board;
use super::config::Config;
use super::expand::{Expansion, Scratch};
use super::meter::{Meter, weight};
use super::mode::SweepMode;
use super::pool::{Committed, Pool};
use super::role::Role;
use super::rules::Rules;
use super::shortcut::Shortcut;
use super::slots::Slots;
use super::timeline::{Timeline, TimelineStep};
use crate::checker::Exhausted;

/// When the beam is narrowed, one timed-out operation spent weighs as much as this many left to place.
const COST_OF_SPENDING: usize = 4;
/// How many calls and returns a sweep looks ahead for the next overwrite, before it does without.
const LOOK_AHEAD: usize = 512;

/// Where a sweep is, and all that it needs to go on from there.
#[derive(Clone)]
pub struct Frontier<S> {
    /// The number of endpoints behind it.
    pub position: usize,
    pub configs: Vec<Config<S>>,
    /// The length of the sweep's [`Committed`].
    pub committed: usize,
    /// No configuration has been lost, so if none gets past a return, there is no order.
    pub complete: bool,
}

/// A pass in progress. It *runs dry* at a return that none of its configurations gets past.
pub struct Sweep<'s, R: Rules> {
    rules: &'s R,
    timeline: &'s Timeline<R::Op>,
    pool: &'s Pool<'s, R::Op>,
    meter: &'s Meter<'s>,
    pub mode: SweepMode,
    pub frontier: Frontier<R::State>,
    /// The configurations that are kept elsewhere, for the meter.
    pub stored: usize,
    board: Board<'s, R::Op>,
    committed: Committed,
    scratch: Scratch<'s, R>,
    /// See [`Sweep::find_coming_reads`].
    coming_reads: Vec<&'s R::Op>,
}

impl<'s, R: Rules> Sweep<'s, R> {
    pub fn new(
        rules: &'s R,
        timeline: &'s Timeline<R::Op>,
        pool: &'s Pool<'s, R::Op>,
        meter: &'s Meter,
        mode: SweepMode,
    ) -> Self {
        let start = Config {
            state: rules.initial(),
            done: Slots::new(timeline.slots),
            last_overwrite: 0,
            optional_before: 0,
            spent: Vec::new(),
        };
        let frontier = Frontier { position: 0, configs: vec![start], committed: 0, complete: true };
        let (board, committed, scratch) =
            (Board::new(timeline.slots), Committed::default(), Scratch::default());
        let coming_reads = Vec::new();
        Self {
            rules,
            timeline,
            pool,
            meter,
            mode,
            frontier,
            stored: 0,
            board,
            committed,
            scratch,
            coming_reads,
        }
    }

    /// Starts at the call of `anchor`, in the `state` that it leaves. The operations that overlap it may
    /// have come before it, so their reads are ignored and their writes are optional.
    pub fn start_at(&mut self, anchor: &TimelineStep<R::Op>, state: R::State) {
        self.mode.reads_from = anchor.ret;
        self.frontier.configs[0].optional_before = anchor.ret;
        self.frontier.configs[0].state = state;
        self.frontier.position = self.timeline.position(anchor.call) + 1;
        self.set_board();
        self.board.open.retain(|open| open.call != anchor.call);
    }

    /// Goes back to where this sweep has been.
    pub fn rewind(&mut self, to: Frontier<R::State>) {
        self.committed.truncate(to.committed);
        self.frontier = to;
        self.set_board();
    }

    /// Takes over from an exact sweep of the same timeline.
    pub fn adopt(&mut self, exact: Self) {
        self.committed = exact.committed;
        self.rewind(exact.frontier);
    }

    fn set_board(&mut self) {
        self.board.open.clear();
        for step in self.timeline.open_at(self.frontier.position) {
            self.open(step);
        }
    }

    /// Puts `step` on the board unless the mode ignores it, and says whether it is a read to be taken.
    #[inline]
    fn open(&mut self, step: &'s TimelineStep<R::Op>) -> bool {
        let role = self.mode.role(self.rules.role(&step.op));
        let ignored = step.call < self.mode.reads_from || self.mode.only_read.is_some_and(|id| id != step.id);
        if role != Role::Read || !ignored {
            self.board.add(step, role);
        }
        role == Role::Read && !ignored
    }

    /// Walks until `end` endpoints are behind it. If it runs dry it stops before that return, and gives
    /// false. So does a sweep of unlimited width that loses a configuration, as it is then of no use.
    pub fn advance(&mut self, end: usize) -> Result<bool, Exhausted> {
        while self.frontier.position < end {
            let endpoint = self.timeline.endpoints[self.frontier.position];
            let step = &self.timeline.steps[endpoint.step()];
            if !endpoint.is_return() {
                if self.open(step) {
                    for config in &mut self.frontier.configs {
                        config.done.set(step.slot, self.rules.allows(&config.state, &step.op));
                    }
                }
            } else if self.board.open.first().is_some_and(|due| due.ret == step.ret) {
                if self.frontier.configs.iter().all(|config| config.done.has(step.slot)) {
                    self.frontier.configs.iter_mut().for_each(|config| config.done.set(step.slot, false));
                } else if !self.include_due()? {
                    return Ok(false);
                }
                self.board.open.remove(0);
            }
            self.frontier.position += 1;
        }
        Ok(true)
    }

    /// Replaces the configurations by those that include the due operation, if there are any.
    fn include_due(&mut self) -> Result<bool, Exhausted> {
        let sees_ahead = self.mode.look_ahead && self.find_coming_reads();
        let Frontier { configs, complete, .. } = &mut self.frontier;
        let least = configs.iter().map(|config| config.spent.len()).min().unwrap_or(0);
        // The slack is raised only while the lack of it is what stops every configuration.
        for slack in self.mode.slack.. {
            if let Some(work) = self.mode.work_per_return {
                self.meter.allow_work(work);
            }
            let expansion = Expansion {
                rules: self.rules,
                mode: &self.mode,
                board: &self.board,
                pool: self.pool,
                committed: &self.committed,
                meter: self.meter,
                frontier: configs,
                due: &self.board.open[0],
                stored: self.stored,
                coming_reads: sees_ahead.then_some(&self.coming_reads),
                max_spent: least + slack,
                hit_max_spent: Cell::new(false),
                missed: Cell::new(false),
            };
            expansion.run(&mut self.scratch);
            self.meter.within_budget()?;
            let (hit_max_spent, missed) = (expansion.hit_max_spent.get(), expansion.missed.get());
            if !self.scratch.results.items().is_empty() || !hit_max_spent || slack >= self.mode.max_slack {
                *complete &= !(hit_max_spent || missed);
                break;
            }
        }
        if self.scratch.results.items().is_empty() || !*complete && !self.mode.is_beam() {
            return Ok(false);
        }
        configs.clear();
        self.scratch.results.drain_into(configs);
        if configs.len() > self.mode.width {
            self.narrow();
        }
        if !self.frontier.configs[0].spent.is_empty() {
            self.commit();
        }
        Ok(true)
    }

    /// Lists the reads that are yet to be called and could see the present state, or what is built on
    /// it. They end at the first return of an overwrite that is also yet to be called. False if that
    /// is not in sight.
    fn find_coming_reads(&mut self) -> bool {
        self.coming_reads.clear();
        // An overwrite that is optional may never replace the state.
        let now = self.board.open[0].ret.max(self.mode.reads_from);
        let ahead = &self.timeline.endpoints[self.frontier.position..];
        for endpoint in ahead.iter().take(LOOK_AHEAD) {
            let step = &self.timeline.steps[endpoint.step()];
            match (self.rules.role(&step.op), endpoint.is_return()) {
                (Role::Read, false) => self.coming_reads.push(&step.op),
                (Role::Overwrite, true) if step.call > now => return true,
                _ => {}
            }
        }
        ahead.len() <= LOOK_AHEAD
    }

    /// Keeps the most promising configurations: those that spent least, and have placed the most of the
    /// open operations that need a certain state.
    fn narrow(&mut self) {
        Shortcut::NarrowedBeam.reached();
        let needs_a_state =
            self.board.open[1..].iter().filter(|open| matches!(open.role, Role::Read | Role::Conditional));
        self.frontier.configs.sort_by_cached_key(|config| {
            let left = needs_a_state.clone().filter(|open| !config.done.has(open.slot));
            // The guide can add these whenever they are needed, so to have them left is an advantage.
            let guided = left.clone().filter(|open| self.rules.is_guided(open.op)).count();
            let cost = COST_OF_SPENDING * config.spent.len() + left.count() - guided;
            (cost, Reverse((config.last_overwrite, guided)))
        });
        self.frontier.configs.truncate(self.mode.width);
        self.frontier.complete = false;
    }

    /// Moves what every configuration has spent out of them, to keep them small.
    fn commit(&mut self) {
        let configs = &mut self.frontier.configs;
        for class in configs[0].spent.clone() {
            if configs.iter().all(|config| config.spent.binary_search(&class).is_ok()) {
                for config in &mut *configs {
                    config.spent.remove(config.spent.partition_point(|&it| it < class));
                }
                self.committed.push(class);
            }
        }
        self.frontier.committed = self.committed.len();
    }

    /// After running dry: some of the states that the due operation could have met, at the least cost.
    pub fn last_states(&self, most: usize) -> Vec<R::State> {
        let least = self.scratch.states().map(|(_, cost)| cost).min();
        let mut states = Vec::new();
        for (state, _) in self.scratch.states().filter(|(_, cost)| Some(*cost) == least) {
            if states.len() < most && !states.contains(state) {
                states.push(state.clone());
            }
        }
        states
    }

    /// The bytes of one configuration.
    pub fn config_size(&self) -> usize {
        size_of::<Config<R::State>>() + weight(&self.frontier.configs[0])
    }
}
