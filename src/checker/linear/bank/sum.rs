//! Finds the sets of open and timed-out transfers that add up to the balances that an operation saw.
//!
//! This is a subset sum in as many dimensions as there are accounts, solved by a depth-first search.
//! It first takes or leaves each open transfer, and then settles the rest with timed-out ones.

use smallvec::SmallVec;

use super::ledger::{BankOp, BankTransfer};
use crate::checker::linear::engine::{OpClass, Supply, TimelineStep};

/// In place of a balance: any will do.
pub const UNKNOWN: i64 = i64::MIN;
/// Bounds the stack. No search for a larger set would end.
const LONGEST: usize = 200;

/// The tag of the timed-out transfers into an account, or out of it.
pub fn tag(account: usize, incoming: bool) -> u64 {
    2 * account as u64 + u64::from(incoming)
}

#[inline]
pub fn shift(balances: &mut [i64], from: u32, to: u32, amount: i64) {
    balances[from as usize] = balances[from as usize].wrapping_sub(amount);
    balances[to as usize] = balances[to as usize].wrapping_add(amount);
}

/// What the timed-out transfers can move: no more than `largest` each, and only multiples of `divisor`.
#[derive(Clone, Copy)]
pub struct Amounts {
    largest: u64,
    divisor: u64,
}

impl Amounts {
    pub fn new(timed_out: &[TimelineStep<BankOp>]) -> Self {
        let amounts = timed_out.iter().map(|step| step.op.transfer().amount.unsigned_abs());
        Self { largest: amounts.clone().max().unwrap_or(0).max(1), divisor: amounts.fold(0, gcd).max(1) }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub struct Sum<'s, 't> {
    amounts: Amounts,
    wanted: &'s [i64],
    supply: &'s Supply<'s, 't, BankOp>,
    /// Sorted by their lower account, so that the choices settle one account after another.
    open: SmallVec<[(OpClass, BankTransfer); 16]>,
    /// What each account has yet to gain.
    owed: SmallVec<[i64; 8]>,
    /// The transfers taken so far.
    chain: SmallVec<[OpClass; 16]>,
    /// How many of `chain` timed out.
    spent: usize,
    /// Every set with one more of these has been tried, so no set is found twice.
    barred: SmallVec<[OpClass; 32]>,
}

impl<'s, 't> Sum<'s, 't> {
    pub fn new<'o>(
        amounts: Amounts,
        held: &[i64],
        wanted: &'s [i64],
        open: impl IntoIterator<Item = (OpClass, &'o BankOp)>,
        supply: &'s Supply<'s, 't, BankOp>,
    ) -> Self {
        let mut open: SmallVec<[_; 16]> =
            open.into_iter().map(|(class, op)| (class, op.transfer())).collect();
        open.sort_unstable_by_key(|&(class, it)| {
            (it.from.min(it.to), it.from.max(it.to), it.from, it.amount, class)
        });
        let owed = wanted.iter().zip(held).map(|(wanted, held)| wanted.wrapping_sub(*held)).collect();
        Self {
            amounts,
            wanted,
            supply,
            open,
            owed,
            chain: SmallVec::new(),
            spent: 0,
            barred: SmallVec::new(),
        }
    }

    /// Offers the sets. It stops adding timed-out transfers to one as soon as they add up.
    pub fn find(&mut self, offer: &mut impl FnMut(&[OpClass])) {
        self.choose_open(0, 0, offer);
    }

    /// Those of the first `accounts` that are not at their wanted balances, with what each has yet to gain.
    #[inline]
    fn debts(&self, accounts: usize) -> impl Iterator<Item = (usize, i64)> {
        let owed = self.owed[..accounts].iter().copied().enumerate();
        owed.filter(|&(account, owed)| owed != 0 && self.wanted[account] != UNKNOWN)
    }

    /// Decides on the open transfers from `next` on. The accounts before `settled` are within reach.
    fn choose_open(&mut self, next: usize, settled: usize, offer: &mut impl FnMut(&[OpClass])) {
        let untouched = self.open.get(next).map_or(self.owed.len(), |(_, it)| it.from.min(it.to) as usize);
        if untouched > settled && !self.is_in_reach(untouched) || !self.supply.work(1) {
            return;
        }
        let Some(&(class, transfer)) = self.open.get(next) else { return self.choose_timed_out(offer) };
        if next >= LONGEST {
            return self.supply.give_up();
        }
        // Of equal transfers, those that return first are taken first.
        let is_equal = |&&(other, it): &&(OpClass, BankTransfer)| {
            it == transfer && self.supply.is_as_optional(other, class)
        };
        let equal = self.open[next..].iter().take_while(is_equal).count();
        self.choose_open(next + equal, untouched, offer);
        shift(&mut self.owed, transfer.to, transfer.from, transfer.amount);
        self.chain.push(class);
        self.choose_open(next + 1, untouched, offer);
        self.chain.pop();
        shift(&mut self.owed, transfer.from, transfer.to, transfer.amount);
    }

    /// Whether the fewest timed-out transfers that could settle the first `accounts` are within the limit.
    #[inline]
    fn is_in_reach(&self, accounts: usize) -> bool {
        let (mut incoming, mut outgoing) = (0, 0);
        for (_, owed) in self.debts(accounts) {
            let fewest = match owed.unsigned_abs() {
                small if small <= self.amounts.largest => 1,
                large => large.div_ceil(self.amounts.largest).min(u32::MAX.into()) as usize,
            };
            *(if owed > 0 { &mut incoming } else { &mut outgoing }) += fewest;
        }
        self.supply.affords(self.spent + incoming.max(outgoing))
    }

    /// Settles the first account that is owed anything, and then the rest.
    fn choose_timed_out(&mut self, offer: &mut impl FnMut(&[OpClass])) {
        let Some((account, owed)) = self.debts(self.owed.len()).next() else {
            if !self.chain.is_empty() {
                offer(&self.chain);
            }
            return;
        };
        if self.spent == 0
            && self.debts(self.owed.len()).any(|(_, owed)| owed.unsigned_abs() % self.amounts.divisor != 0)
        {
            return;
        }
        if self.spent == LONGEST {
            return self.supply.give_up();
        }
        let (supply, barred) = (self.supply, self.barred.len());
        self.spent += 1;
        // Any set that settles this account has one of these.
        for class in supply.tagged(tag(account, owed > 0)).take_while(|_| supply.work(1)) {
            let BankTransfer { from, to, amount } = supply.op(class).transfer();
            shift(&mut self.owed, to, from, amount);
            if self.is_in_reach(self.owed.len()) && self.is_left(class) {
                self.chain.push(class);
                self.choose_timed_out(offer);
                self.chain.pop();
                self.barred.push(class);
            }
            shift(&mut self.owed, from, to, amount);
        }
        self.spent -= 1;
        self.barred.truncate(barred);
    }

    fn is_left(&self, class: OpClass) -> bool {
        !self.barred.contains(&class)
            && self.supply.left(class) > self.chain.iter().filter(|&&it| it == class).count()
    }
}
