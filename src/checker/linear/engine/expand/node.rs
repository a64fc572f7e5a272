//! The nodes of an expansion, and how one follows from another.

use std::cell::Cell;

use crate::checker::linear::engine::board::{Board, Open};
use crate::checker::linear::engine::config::Config;
use crate::checker::linear::engine::meter::Meter;
use crate::checker::linear::engine::mode::SweepMode;
use crate::checker::linear::engine::pool::{Committed, Pool};
use crate::checker::linear::engine::role::Role;
use crate::checker::linear::engine::rules::Rules;
use crate::checker::linear::engine::shortcut::Shortcut;

/// Where in the order a node adds its operations.
///
/// An order is a series of *runs*, each from one overwrite up to the next. What happens in one run
/// cannot affect another. So only the run that holds the due operation is built now. Any other can
/// wait until one of its own operations is due, and be hidden then.
#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    /// At the end, in the run that the last overwrite began.
    Current,
    /// At the end, in a run that this expansion began.
    New,
    /// Just before the last overwrite, where the next operation must be an overwrite that starts a run.
    /// The number is the index in the frontier of the configuration that the node came from.
    AboutToHide(u32),
    /// In such a run. The node's state is that within the run, and the configuration keeps its own.
    Hidden(u32),
}

/// A configuration on its way to including the due operation.
pub struct ExpansionNode<'t, R: Rules> {
    pub config: Config<R::State>,
    pub run: Run,
    /// The index of its parent and the operation that led from there, if nothing but the state stops
    /// that operation from being moved after the due one.
    pub movable: Option<(u32, &'t R::Op)>,
}

/// All that the work at one return depends on, and what it has to report besides its results.
pub struct Expansion<'e, 't, R: Rules> {
    pub rules: &'e R,
    pub mode: &'e SweepMode,
    pub board: &'e Board<'t, R::Op>,
    pub pool: &'e Pool<'t, R::Op>,
    pub committed: &'e Committed,
    pub meter: &'e Meter<'e>,
    /// The configurations to extend.
    pub frontier: &'e [Config<R::State>],
    /// The operation that returns now, which is the first on the board.
    pub due: &'e Open<'t, R::Op>,
    /// Every read that is not yet called and could see the present state, if the sweep knows them.
    pub coming_reads: Option<&'e [&'t R::Op]>,
    /// How many configurations the search holds elsewhere.
    pub stored: usize,
    /// The most timed-out operations that a configuration may have spent.
    pub max_spent: usize,
    /// Set if `max_spent` may have cost a result.
    pub hit_max_spent: Cell<bool>,
    /// Set if a result may have been lost for any other reason.
    pub missed: Cell<bool>,
}

impl<'t, R: Rules> Expansion<'_, 't, R> {
    #[inline]
    pub(super) fn note_missed(&self, missed: bool) {
        self.missed.set(self.missed.get() || missed);
    }

    /// The time before which an operation must have been called to join the node's run.
    #[inline]
    pub(super) fn horizon(&self, node: &ExpansionNode<R>) -> u32 {
        if matches!(node.run, Run::Current | Run::New) { self.due.ret } else { node.config.last_overwrite }
    }

    /// Whether an overwrite other than the due operation may start a run. Only one run is built at a
    /// time, and a due overwrite starts its own.
    #[inline]
    pub(super) fn may_start_run(&self, node: &ExpansionNode<R>) -> bool {
        matches!(node.run, Run::Current | Run::AboutToHide(_)) && self.due.role != Role::Overwrite
    }

    /// The child of `node`, which has this `index`, after an open operation, if that is legal.
    pub(super) fn after_open(
        &self,
        node: &ExpansionNode<'t, R>,
        index: usize,
        open: &Open<'t, R::Op>,
    ) -> Option<ExpansionNode<'t, R>> {
        let state = self.rules.step(&node.config.state, open.op)?;
        let mut child = self.child(node, index, open.op, open.role, state);
        child.config.done.set(open.slot, true);
        Some(child)
    }

    /// The child of `node`, which has this `index`, after an `op` that leaves `state`. It takes every open
    /// read that the state allows, since a read changes nothing and so that never loses an order.
    #[inline]
    pub(super) fn child(
        &self,
        node: &ExpansionNode<'t, R>,
        index: usize,
        op: &'t R::Op,
        role: Role,
        state: R::State,
    ) -> ExpansionNode<'t, R> {
        let Config { ref done, last_overwrite, optional_before, ref spent, .. } = node.config;
        let mut config =
            Config { state, done: done.clone(), last_overwrite, optional_before, spent: spent.clone() };
        let run = match node.run {
            Run::AboutToHide(origin) | Run::Hidden(origin) => Run::Hidden(origin),
            _ if role == Role::Overwrite => {
                config.last_overwrite = self.due.ret;
                Run::New
            }
            run => run,
        };
        let horizon = self.horizon(node);
        let mut movable = role != Role::Overwrite && !matches!(run, Run::Hidden(_));
        for read in self.board.open.iter().filter(|open| open.role == Role::Read && open.call < horizon) {
            if !config.done.has(read.slot) && self.rules.allows(&config.state, read.op) {
                Shortcut::EagerRead.reached();
                config.done.set(read.slot, true);
                movable = false;
            }
        }
        ExpansionNode { config, run, movable: movable.then_some((index as u32, op)) }
    }

    /// Whether it is pointless to take an operation that leads from `node` to `state` before it is due:
    /// no read can see the outcome, so the operation can as well vanish before the next overwrite.
    #[inline]
    pub(super) fn is_dead_end(&self, node: &ExpansionNode<R>, state: &R::State) -> bool {
        let dead = !self.mode.ignore_roles
            && self.rules.dead_state().is_some_and(|dead| {
                *state == dead || !self.may_be_read(state, &node.config, self.horizon(node))
            });
        Shortcut::DeadState.reached_if(dead)
    }

    /// Replaces a state that no read can see by the dead one, so that such configurations merge.
    #[inline]
    pub(super) fn forget_if_dead(&self, config: &mut Config<R::State>) {
        if let Some(dead) = self.rules.dead_state()
            && !self.may_be_read(&config.state, config, self.due.ret)
        {
            Shortcut::ForgottenState.reached();
            config.state = dead;
        }
    }

    /// False if no read that `config` has yet to place can see `state` or what is built on it, in a run
    /// with this `horizon`.
    #[inline]
    fn may_be_read(&self, state: &R::State, config: &Config<R::State>, horizon: u32) -> bool {
        let Some(coming) = self.coming_reads else { return true };
        let is_left = |open: &&Open<R::Op>| {
            open.role == Role::Read && open.call < horizon && !config.done.has(open.slot)
        };
        let coming = if horizon == self.due.ret { coming } else { &[] };
        let mut reads =
            self.board.open.iter().filter(is_left).map(|open| open.op).chain(coming.iter().copied());
        reads.any(|read| self.rules.may_lead_to(state, read))
    }
}
