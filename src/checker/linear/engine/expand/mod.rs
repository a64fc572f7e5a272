//! At a return, extends each configuration just far enough to include the operation that is due.
//!
//! This is a breadth-first search. A [`node`] is a configuration on its way; its children have one more
//! [`open`] operation, or a chain of [`timed_out`] ones. A node that includes the due operation is a
//! result, and is extended no further: whatever else is open can still take effect later.

mod node;
mod open;
mod timed_out;

use super::antichain::Antichain;
use super::config::Config;
use super::meter::weight;
use super::pool::OpClass;
use super::role::Role;
use super::rules::Rules;
use super::shortcut::Shortcut;
pub use node::Expansion;
use node::{ExpansionNode, Run};

/// About how many open operations can be tried, or configurations compared, for one step of work.
const TRIES_PER_STEP: u64 = 8;
const COMPARISONS_PER_STEP: u64 = 4;
/// How many nodes are added between two reports of memory to the meter.
const NODES_PER_REPORT: usize = 256;

/// The memory of an expansion, kept for the next.
pub struct Scratch<'t, R: Rules> {
    /// Both the queue of the search and its record of what it has seen.
    nodes: Antichain<ExpansionNode<'t, R>>,
    /// The configurations that include the due operation.
    pub results: Antichain<Config<R::State>>,
    children: Vec<ExpansionNode<'t, R>>,
}

impl<R: Rules> Default for Scratch<'_, R> {
    fn default() -> Self {
        Self { nodes: Antichain::default(), results: Antichain::default(), children: Vec::new() }
    }
}

impl<R: Rules> Scratch<'_, R> {
    /// The states in which the last expansion tried the due operation, each with how much it had spent.
    pub fn states(&self) -> impl Iterator<Item = (&R::State, usize)> {
        self.nodes.items().iter().map(|node| (&node.config.state, node.config.spent.len()))
    }
}

impl<'t, R: Rules> Expansion<'_, 't, R> {
    /// Fills `scratch.results`.
    pub fn run(&self, scratch: &mut Scratch<'t, R>) {
        scratch.nodes.clear();
        scratch.results.clear();
        let mut children = std::mem::take(&mut scratch.children);
        for (index, config) in self.frontier.iter().enumerate() {
            self.start_from(index as u32, config, &mut children, scratch);
        }
        let mut next = 0;
        while next < scratch.nodes.items().len() {
            if scratch.nodes.is_alive(next) {
                // With its work used up, a beam still tries the due operation on the nodes that it has.
                let only_due = !self.meter.work(1 + self.board.open.len() as u64 / TRIES_PER_STEP);
                self.note_missed(only_due);
                if only_due && (!self.mode.is_beam() || self.meter.within_budget().is_err()) {
                    break;
                }
                self.find_children(scratch.nodes.items(), next, only_due, &mut children);
                children.drain(..).for_each(|child| self.add_node(child, scratch));
            }
            next += 1;
        }
        scratch.children = children;
    }

    /// Starts every way in which `config`, which has this `index` in the frontier, could include the due
    /// operation.
    #[inline]
    fn start_from(
        &self,
        index: u32,
        config: &Config<R::State>,
        children: &mut Vec<ExpansionNode<'t, R>>,
        scratch: &mut Scratch<'t, R>,
    ) {
        let due = self.due;
        if config.done.has(due.slot) {
            return self.add_result(config.clone(), scratch);
        }
        self.add_node(ExpansionNode { config: config.clone(), run: Run::Current, movable: None }, scratch);
        let can_hide = due.call < config.last_overwrite;
        let is_optional = due.role != Role::Read && due.call < config.optional_before;
        if is_optional || can_hide && due.role == Role::Unconditional {
            // It may have taken effect where it left no trace.
            Shortcut::Vanished.reached();
            self.add_result(config.clone(), scratch);
        }
        if can_hide {
            let start = ExpansionNode { config: config.clone(), run: Run::AboutToHide(index), movable: None };
            self.find_children(&[start], 0, false, children);
            children.drain(..).for_each(|child| self.add_node(child, scratch));
        }
    }

    /// Keeps a node as a result, for further extension, or both.
    #[inline]
    fn add_node(&self, node: ExpansionNode<'t, R>, scratch: &mut Scratch<'t, R>) {
        if node.config.done.has(self.due.slot) {
            let Run::Hidden(origin) = node.run else { return self.add_result(node.config, scratch) };
            // The last overwrite follows a hidden run, so the state is as it was. There is no later
            // chance to add to such a run, so it is also extended past the due operation.
            Shortcut::HiddenRun.reached();
            let state = self.frontier[origin as usize].state.clone();
            self.add_result(Config { state, ..node.config.clone() }, scratch);
        }
        let nodes = scratch.nodes.items().len();
        if (nodes + 1).is_multiple_of(NODES_PER_REPORT) {
            let count = nodes + scratch.results.items().len() + self.stored + self.frontier.len();
            // Vectors grow by doubling.
            self.meter.set_memory(count * (2 * size_of::<ExpansionNode<R>>() + weight(&node.config)));
        }
        let covers =
            |a: &ExpansionNode<R>, b: &ExpansionNode<R>| a.run == b.run && self.covers(&a.config, &b.config);
        let comparisons = scratch.nodes.insert(node, |node| &node.config.state, covers);
        self.meter.work(1 + comparisons / COMPARISONS_PER_STEP);
    }

    #[inline]
    fn add_result(&self, mut config: Config<R::State>, scratch: &mut Scratch<'t, R>) {
        // The due operation is open no longer, and its slot is free for another.
        config.done.set(self.due.slot, false);
        self.forget_if_dead(&mut config);
        let comparisons = scratch.results.insert(config, |config| &config.state, |a, b| self.covers(a, b));
        self.meter.work(1 + comparisons / COMPARISONS_PER_STEP);
    }

    /// Whether `a` makes `b` redundant: whatever can follow `b` can also follow `a`.
    #[inline]
    fn covers(&self, a: &Config<R::State>, b: &Config<R::State>) -> bool {
        // To have placed a read is never worse. Nor is it worse to have a write left that can vanish.
        let favours_a = |slot: usize, done_in_a| match self.board.by_slot[slot] {
            (role, _) if done_in_a => role == Role::Read,
            (Role::Overwrite | Role::Unconditional, call) if call < a.last_overwrite => true,
            (role, call) => role != Role::Read && call < a.optional_before,
        };
        let covers = a.last_overwrite >= b.last_overwrite
            && a.optional_before >= b.optional_before
            && a.spent.len() <= b.spent.len()
            && a.done.all_differences(&b.done, favours_a)
            && a.state == b.state;
        if !covers || is_within(&a.spent, &b.spent) {
            return covers;
        }
        // `a` spent no more than `b`, but spent something that `b` still has. To drop `b` is a guess.
        self.note_missed(self.mode.keep_cheapest);
        self.mode.keep_cheapest
    }

    /// Finds the children of `nodes[index]`.
    #[inline]
    fn find_children(
        &self,
        nodes: &[ExpansionNode<'t, R>],
        index: usize,
        only_due: bool,
        children: &mut Vec<ExpansionNode<'t, R>>,
    ) {
        let node = &nodes[index];
        if self.rules.is_unknown(&node.config.state) {
            return self.reveal_state(node, index, children);
        }
        let has_timed_out = self.pool.first_call < self.horizon(node);
        let may_spend = has_timed_out && node.config.spent.len() < self.max_spent;
        self.hit_max_spent.set(self.hit_max_spent.get() || has_timed_out && !may_spend);
        let left_to_guide = self.try_open(nodes, index, only_due, may_spend, children);
        if (may_spend || left_to_guide) && !only_due {
            self.try_timed_out(node, index, children);
        }
    }
}

/// Whether the sorted `part` is within the sorted `whole`, counting repeats.
fn is_within(part: &[OpClass], whole: &[OpClass]) -> bool {
    let mut whole = whole.iter();
    part.iter().all(|class| whole.find(|it| *it >= class) == Some(class))
}
