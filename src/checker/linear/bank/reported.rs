//! The engine's rules for a bank whose transfers report the balances that they found.
//!
//! Such a transfer is also a read of two accounts. So if the initial balances are not given, the
//! accounts become known one by one, and the others are [`UNKNOWN`].

use smallvec::smallvec;

use super::balances::{Balances, State};
use super::ledger::{Action, Transfer};
use super::sum::UNKNOWN;
use crate::checker::linear::engine::{Class, Guidance, Role, Rules, Supply, Timeline};
use crate::checker::linear::witness::Describe;

#[derive(Clone, Copy)]
pub struct Reported<'l> {
    balances: Balances<'l>,
    /// So many reads, from the first, may find an account unknown. They change the state by revealing it.
    revealing_reads: u32,
}

impl<'l> Reported<'l> {
    pub fn new(balances: Balances<'l>, timeline: &Timeline<Action>) -> Self {
        let reads = timeline.steps.iter().filter(|step| step.op.row().is_some());
        let first_return = reads.clone().map(|read| read.ret).min();
        let all_known_at = first_return.filter(|_| balances.ledger.initial.is_none()).unwrap_or(0);
        Self { balances, revealing_reads: reads.take_while(|read| read.call < all_known_at).count() as u32 }
    }

    /// Each account whose balance `op` reports, with that balance.
    #[inline]
    fn found(&self, op: &Action) -> impl Iterator<Item = (usize, i64)> {
        let ledger = self.balances.ledger;
        let read = op.row().into_iter().flat_map(|row| ledger.row(row).iter().copied().enumerate());
        read.chain(ledger.report(op).into_iter().flatten())
    }
}

impl Rules for Reported<'_> {
    type State = State;
    type Op = Action;

    const SLACK: usize = Balances::SLACK;
    const REUSABLE: bool = Balances::REUSABLE;

    fn initial(&self) -> State {
        let ledger = self.balances.ledger;
        ledger.initial.as_deref().map_or_else(|| State(smallvec![UNKNOWN; ledger.accounts.len()]), State::new)
    }

    #[inline]
    fn step(&self, state: &State, op: &Action) -> Option<State> {
        let mut state = state.clone();
        for (account, found) in self.found(op) {
            let held = std::mem::replace(&mut state.0[account], found);
            if held != found && held != UNKNOWN {
                return None;
            }
        }
        if let Action::Transfer(Transfer { from, to, amount }, _) = *op {
            let funds = state.0[from as usize];
            if funds != UNKNOWN && funds < amount && !self.balances.overdrafts {
                return None;
            }
            for (account, gain) in [(from, -amount), (to, amount)] {
                let balance = &mut state.0[account as usize];
                *balance = if *balance == UNKNOWN { UNKNOWN } else { balance.wrapping_add(gain) };
            }
        }
        Some(state)
    }

    #[inline]
    fn role(&self, op: &Action) -> Role {
        if op.row().is_some_and(|row| row >= self.revealing_reads) { Role::Read } else { Role::Conditional }
    }

    fn leaves(&self, op: &Action) -> Option<State> {
        self.balances.leaves(op)
    }

    fn guidance(&self) -> Guidance {
        self.balances.guidance()
    }

    fn relaxed(&self) -> Option<Self> {
        Some(Self { balances: self.balances.relaxed()?, ..*self })
    }

    fn tags(&self, op: &Action) -> impl IntoIterator<Item = u64> {
        self.balances.tags(op)
    }

    /// The sets of timed-out transfers that bring the accounts which `goal` reports to those balances.
    /// Any other can as well take effect after it.
    fn guide(
        &self,
        state: Option<&State>,
        goal: &Action,
        supply: &Supply<Action>,
        offer: &mut impl FnMut(&[Class]),
    ) {
        let Some(state) = state else { return };
        if state.0.contains(&UNKNOWN) {
            // Not so if it touches an account that `goal` reveals.
            supply.give_up();
        }
        let mut wanted = State(smallvec![UNKNOWN; state.0.len()]);
        for (account, found) in self.found(goal).filter(|&(account, _)| state.0[account] != UNKNOWN) {
            wanted.0[account] = found;
        }
        if self.found(goal).next().is_none() {
            self.balances.guide(Some(state), goal, supply, offer);
        } else if !self.allows(state, goal) {
            self.balances.offer_sums(state, &wanted.0, None, supply, offer);
        }
    }
}

impl Describe for Reported<'_> {
    fn was(&self) -> &'static str {
        self.balances.was()
    }

    fn show(&self, state: &State, culprit: &Action) -> Option<String> {
        self.balances.show(state, culprit)
    }

    fn is_read(&self, op: &Action) -> bool {
        op.row().is_some()
    }

    fn condition(&self, op: &Action) -> Option<String> {
        let ledger = self.balances.ledger;
        let needs = self.balances.condition(op);
        let Some(report) = ledger.report(op) else { return needs };
        let [from, to] =
            report.map(|(account, found)| format!("{found} in account {}", ledger.accounts[account]));
        let overdraws =
            needs.filter(|_| report[0].1 < op.transfer().amount).map(|needs| format!(", but it {needs}"));
        Some(format!("reported that it found {from} and {to}{}", overdraws.unwrap_or_default()))
    }

    fn bears_on(&self, write: &Action, culprit: &Action) -> bool {
        match (write, self.balances.ledger.report(culprit)) {
            (Action::Transfer(write, _), Some(report)) => {
                report.iter().any(|(it, _)| write.accounts().contains(it))
            }
            _ => self.balances.bears_on(write, culprit),
        }
    }

    fn contrast(&self, culprit: &Action, legal: &[State]) -> Option<String> {
        let mut found = State(smallvec![UNKNOWN; self.balances.ledger.accounts.len()]);
        self.found(culprit).for_each(|(account, balance)| found.0[account] = balance);
        self.balances.compare(&found.0, legal)
    }
}
