//! The engine's rules for a bank whose transfers report the balances that they found.
//!
//! Such a transfer is also a read of two accounts. So if the initial balances are not given, the
//! accounts become known one by one, and the others are [`UNKNOWN`].

use smallvec::smallvec;

use super::balances::{Balances, BankState};
use super::ledger::{BankOp, BankTransfer};
use super::sum::UNKNOWN;
use crate::checker::linear::engine::{Guidance, OpClass, Role, Rules, Supply, Timeline};
use crate::checker::linear::witness::Describe;

#[derive(Clone, Copy)]
pub struct Reported<'l> {
    balances: Balances<'l>,
    /// So many reads, from the first, may find an account unknown. They change the state by revealing it.
    revealing_reads: u32,
}

impl<'l> Reported<'l> {
    pub fn new(balances: Balances<'l>, timeline: &Timeline<BankOp>) -> Self {
        let reads = timeline.steps.iter().filter(|step| step.op.row().is_some());
        let first_return = reads.clone().map(|read| read.ret).min();
        let all_known_at = first_return.filter(|_| balances.ledger.initial.is_none()).unwrap_or(0);
        Self { balances, revealing_reads: reads.take_while(|read| read.call < all_known_at).count() as u32 }
    }

    /// Each account whose balance `op` reports, with that balance.
    #[inline]
    fn found(&self, op: &BankOp) -> impl Iterator<Item = (usize, i64)> {
        let ledger = self.balances.ledger;
        let read = op.row().into_iter().flat_map(|row| ledger.row(row).iter().copied().enumerate());
        read.chain(ledger.report(op).into_iter().flatten())
    }
}

impl Rules for Reported<'_> {
    type State = BankState;
    type Op = BankOp;

    const SLACK: usize = Balances::SLACK;
    const REUSABLE: bool = Balances::REUSABLE;

    fn initial(&self) -> BankState {
        let ledger = self.balances.ledger;
        ledger
            .initial
            .as_deref()
            .map_or_else(|| BankState(smallvec![UNKNOWN; ledger.accounts.len()]), BankState::new)
    }

    #[inline]
    fn step(&self, state: &BankState, op: &BankOp) -> Option<BankState> {
        let mut state = state.clone();
        for (account, found) in self.found(op) {
            let held = std::mem::replace(&mut state.0[account], found);
            if held != found && held != UNKNOWN {
                return None;
            }
        }
        if let BankOp::Transfer(BankTransfer { from, to, amount }, _) = *op {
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
    fn role(&self, op: &BankOp) -> Role {
        if op.row().is_some_and(|row| row >= self.revealing_reads) { Role::Read } else { Role::Conditional }
    }

    fn leaves(&self, op: &BankOp) -> Option<BankState> {
        self.balances.leaves(op)
    }

    fn guidance(&self) -> Guidance {
        self.balances.guidance()
    }

    fn relaxed(&self) -> Option<Self> {
        Some(Self { balances: self.balances.relaxed()?, ..*self })
    }

    fn tags(&self, op: &BankOp) -> impl IntoIterator<Item = u64> {
        self.balances.tags(op)
    }

    /// The sets of timed-out transfers that bring the accounts which `goal` reports to those balances.
    /// Any other can as well take effect after it.
    fn guide(
        &self,
        state: Option<&BankState>,
        goal: &BankOp,
        supply: &Supply<BankOp>,
        offer: &mut impl FnMut(&[OpClass]),
    ) {
        let Some(state) = state else { return };
        if state.0.contains(&UNKNOWN) {
            // Not so if it touches an account that `goal` reveals.
            supply.give_up();
        }
        let mut wanted = BankState(smallvec![UNKNOWN; state.0.len()]);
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

    fn show(&self, state: &BankState, culprit: &BankOp) -> Option<String> {
        self.balances.show(state, culprit)
    }

    fn is_read(&self, op: &BankOp) -> bool {
        op.row().is_some()
    }

    fn condition(&self, op: &BankOp) -> Option<String> {
        let ledger = self.balances.ledger;
        let needs = self.balances.condition(op);
        let Some(report) = ledger.report(op) else { return needs };
        let [from, to] =
            report.map(|(account, found)| format!("{found} in account {}", ledger.accounts[account]));
        let overdraws =
            needs.filter(|_| report[0].1 < op.transfer().amount).map(|needs| format!(", but it {needs}"));
        Some(format!("reported that it found {from} and {to}{}", overdraws.unwrap_or_default()))
    }

    fn bears_on(&self, write: &BankOp, culprit: &BankOp) -> bool {
        match (write, self.balances.ledger.report(culprit)) {
            (BankOp::Transfer(write, _), Some(report)) => {
                report.iter().any(|(it, _)| write.accounts().contains(it))
            }
            _ => self.balances.bears_on(write, culprit),
        }
    }

    fn contrast(&self, culprit: &BankOp, legal: &[BankState]) -> Option<String> {
        let mut found = BankState(smallvec![UNKNOWN; self.balances.ledger.accounts.len()]);
        self.found(culprit).for_each(|(account, balance)| found.0[account] = balance);
        self.balances.compare(&found.0, legal)
    }
}
