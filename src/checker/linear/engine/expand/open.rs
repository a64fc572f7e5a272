//! The children of a node that have one more open operation, and the reasons to leave some out.

use super::node::{Expansion, ExpansionNode, Run};
use crate::checker::linear::engine::config::Config;
use crate::checker::linear::engine::role::Role;
use crate::checker::linear::engine::rules::Rules;
use crate::checker::linear::engine::shortcut::Shortcut;

impl<'t, R: Rules> Expansion<'_, 't, R> {
    /// Adds a child of `nodes[index]` for each open operation that is worth trying next. Returns whether
    /// it left some for the model's guide to try.
    #[inline]
    pub(super) fn try_open(
        &self,
        nodes: &[ExpansionNode<'t, R>],
        index: usize,
        only_due: bool,
        may_spend: bool,
        children: &mut Vec<ExpansionNode<'t, R>>,
    ) -> bool {
        let node = &nodes[index];
        let (config, horizon) = (&node.config, self.horizon(node));
        // A guide finds what a read needs, but not every way to make a write legal.
        let due_is_blocked = || self.due.role != Role::Read && !self.rules.allows(&config.state, self.due.op);
        let mut left_to_guide = false;
        let candidates = if only_due { &self.board.open[..1] } else { &self.board.open[..] };
        for (place, open) in candidates.iter().enumerate() {
            let is_due = place == 0;
            let fits_run = match open.role {
                // Each child has already taken all the reads that it can.
                Role::Read => false,
                Role::Overwrite => self.may_start_run(node) || is_due && !matches!(node.run, Run::Hidden(_)),
                _ => !matches!(node.run, Run::AboutToHide(_)),
            };
            if !fits_run || open.call >= horizon || config.done.has(open.slot) {
                continue;
            }
            if !is_due && self.mode.guided && self.rules.is_guided(open.op) && !due_is_blocked() {
                Shortcut::LeftToGuide.reached();
                left_to_guide = true;
                continue;
            }
            let Some(state) = self.rules.step(&config.state, open.op) else { continue };
            let needless = if is_due {
                self.due_commutes(nodes, node, &state)
            } else {
                open.role == Role::Overwrite && !may_spend && !self.can_continue(config, &state)
                    || self.is_dead_end(node, &state)
                    || self.has_earlier_twin(config, place, horizon)
            };
            if !needless {
                let mut child = self.child(node, index, open.op, open.role, state);
                child.config.done.set(open.slot, true);
                children.push(child);
            }
        }
        left_to_guide
    }

    /// The children of a node whose state is unknown: the due operation if it writes, and each open read
    /// as the first read of all, which makes the state known.
    pub(super) fn reveal_state(
        &self,
        node: &ExpansionNode<'t, R>,
        index: usize,
        children: &mut Vec<ExpansionNode<'t, R>>,
    ) {
        for open in self.board.open.iter().filter(|open| open.role == Role::Read || open.ret == self.due.ret)
        {
            let Some(mut child) = self.after_open(node, index, open) else { continue };
            if open.role == Role::Read {
                Shortcut::Revealed.reached();
                child.config.optional_before = self.due.ret;
            }
            children.push(ExpansionNode { movable: None, ..child });
        }
    }

    /// Whether a run that starts with `state` allows the due operation, or any open one that could lead
    /// to it.
    #[inline]
    fn can_continue(&self, config: &Config<R::State>, state: &R::State) -> bool {
        self.rules.allows(state, self.due.op)
            || self.board.open.iter().any(|open| {
                matches!(open.role, Role::Conditional | Role::Unconditional)
                    && !config.done.has(open.slot)
                    && self.rules.allows(state, open.op)
            })
    }

    /// Whether the due operation, which leaves `state`, gives the same state if it swaps places with the
    /// node's last operation. Then the parent's result will do, as it can still take that one later.
    #[inline]
    fn due_commutes(
        &self,
        nodes: &[ExpansionNode<'t, R>],
        node: &ExpansionNode<'t, R>,
        state: &R::State,
    ) -> bool {
        let swapped = node.movable.filter(|_| self.due.role != Role::Overwrite).and_then(|(parent, last)| {
            self.rules.step(&self.rules.step(&nodes[parent as usize].config.state, self.due.op)?, last)
        });
        Shortcut::Commuting.reached_if(swapped.as_ref() == Some(state))
    }

    /// Whether the operation at `place` on the board has an equal that returns sooner and can be taken
    /// instead. That leaves more time for the other, unless the twin has a way to vanish that it lacks.
    #[inline]
    fn has_earlier_twin(&self, config: &Config<R::State>, place: usize, horizon: u32) -> bool {
        let open = &self.board.open[place];
        let ways_to_vanish = |call| (call < config.optional_before, call < config.last_overwrite);
        let has_twin = self.board.open[..place].iter().any(|twin| {
            twin.op == open.op
                && twin.call < horizon
                && !config.done.has(twin.slot)
                && ways_to_vanish(twin.call) <= ways_to_vanish(open.call)
        });
        Shortcut::EqualOperations.reached_if(has_twin)
    }
}
