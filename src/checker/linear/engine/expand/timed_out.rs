//! The children of a node that spend timed-out operations.

use super::node::{Expansion, ExpansionNode, Run};
use crate::checker::linear::engine::pool::OpClass;
use crate::checker::linear::engine::role::Role;
use crate::checker::linear::engine::rules::{Guidance, Rules};
use crate::checker::linear::engine::shortcut::Shortcut;
use crate::checker::linear::engine::supply::{OPEN, Supply, UNLIMITED};

impl<'t, R: Rules> Expansion<'_, 't, R> {
    /// Adds a child of `node`, which has this `index`, for each chain that the model's guide offers
    /// towards an open operation. With no guide, adds one for each class of timed-out operations.
    pub(super) fn try_timed_out(
        &self,
        node: &ExpansionNode<'t, R>,
        index: usize,
        children: &mut Vec<ExpansionNode<'t, R>>,
    ) {
        let (config, supply) = (&node.config, &self.supply(node));
        let starts_run = matches!(node.run, Run::AboutToHide(_));
        let spend = |node: &ExpansionNode<'t, R>, class| self.after_spending(node, index, class, supply);
        if !self.mode.guided {
            Shortcut::BlindSpending.reached();
            let classes = supply.classes().take_while(|_| supply.work(1));
            let fitting = classes.filter(|&class| !starts_run || supply.role(class) == Role::Overwrite);
            children.extend(
                fitting.filter(|&class| supply.left(class) > 0).filter_map(|class| spend(node, class)),
            );
            return;
        }
        self.note_missed(self.rules.guidance() == Guidance::Partial);
        for goal in &self.board.open {
            if goal.role == Role::Overwrite || goal.call >= supply.before || config.done.has(goal.slot) {
                continue;
            }
            self.rules.guide((!starts_run).then_some(&config.state), goal.op, supply, &mut |chain| {
                Shortcut::GuidedSpending.reached();
                supply.work(chain.len() as u64);
                let Some(mut last) = spend(node, chain[0])
                    .and_then(|first| chain[1..].iter().try_fold(first, |node, &class| spend(&node, class)))
                else {
                    return;
                };
                // A goal that reads was taken with the last link of the chain.
                if goal.role != Role::Read {
                    last = self.after_open(&last, index, goal).unwrap_or(last);
                }
                children.push(ExpansionNode { movable: None, ..last });
            });
        }
    }

    /// What `node` can still use.
    fn supply<'s>(&'s self, node: &'s ExpansionNode<'t, R>) -> Supply<'s, 't, R::Op> {
        let config = &node.config;
        let any_timed_out = self.pool.first_call < self.due.ret;
        Supply {
            pool: self.pool,
            committed: self.committed,
            spent: &config.spent,
            open: &self.board.open,
            done: &config.done,
            optional_before: config.optional_before,
            before: self.horizon(node),
            now: self.due.ret,
            may_overwrite: self.mode.ignore_roles || self.may_start_run(node),
            unlimited_above: self.mode.unlimited_above,
            meter: self.meter,
            missed: &self.missed,
            too_long: &self.hit_max_spent,
            limit: if any_timed_out { self.max_spent.saturating_sub(config.spent.len()) } else { 0 },
        }
    }

    /// The child of `node` after one link of a chain, if that is legal and of any use.
    fn after_spending(
        &self,
        node: &ExpansionNode<'t, R>,
        index: usize,
        class: OpClass,
        supply: &Supply<'_, 't, R::Op>,
    ) -> Option<ExpansionNode<'t, R>> {
        if let Some(place) = class.checked_sub(OPEN) {
            return self.after_open(node, index, &self.board.open[place as usize]);
        }
        let op = supply.op(class);
        let state = self.rules.step(&node.config.state, op).filter(|state| !self.is_dead_end(node, state))?;
        let mut child = self.child(node, index, op, self.mode.role(supply.role(class)), state);
        if !Shortcut::ReusedTimeOut.reached_if(supply.left(class) == UNLIMITED) {
            let place = child.config.spent.partition_point(|&it| it < class);
            child.config.spent.insert(place, class);
        }
        Some(child)
    }
}
