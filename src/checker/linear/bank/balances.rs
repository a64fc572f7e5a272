//! The engine's rules for a bank with no versions.

use smallvec::SmallVec;

use super::ledger::{BankOp, BankTransfer, Ledger};
use super::sum::{Amounts, Sum, UNKNOWN, shift, tag};
use crate::checker::linear::engine::{Guidance, OpClass, Role, Rules, Supply, Timeline};
use crate::checker::linear::witness::Describe;

/// The balance of each account. Empty while they are not known.
#[derive(PartialEq, Eq, Hash)]
pub struct BankState(pub SmallVec<[i64; 8]>);

impl BankState {
    #[inline]
    pub fn new(balances: &[i64]) -> Self {
        Self(SmallVec::from_slice(balances))
    }
}

/// Copies the balances in one go, where the derived one would clone them one by one.
impl Clone for BankState {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Balances<'l> {
    pub ledger: &'l Ledger,
    /// With overdrafts allowed, transfers commute, and only a read needs one before it is due.
    pub overdrafts: bool,
    amounts: Amounts,
}

impl<'l> Balances<'l> {
    pub fn new(ledger: &'l Ledger, timeline: &Timeline<BankOp>, overdrafts: bool) -> Self {
        Self { ledger, overdrafts, amounts: Amounts::new(&timeline.timed_out) }
    }

    /// Offers each set of `open` and timed-out transfers that leads from `state` to the `wanted` balances.
    #[inline]
    pub fn offer_sums<'t>(
        &self,
        state: &BankState,
        wanted: &[i64],
        open: impl IntoIterator<Item = (OpClass, &'t BankOp)>,
        supply: &Supply<BankOp>,
        offer: &mut impl FnMut(&[OpClass]),
    ) {
        Sum::new(self.amounts, &state.0, wanted, open, supply).find(&mut |set| {
            offer(&self.without_overdraft(state, set, supply));
        });
    }

    /// The transfers of `set`, in an order with no overdraft if one comes easily.
    fn without_overdraft(
        &self,
        state: &BankState,
        set: &[OpClass],
        supply: &Supply<BankOp>,
    ) -> SmallVec<[OpClass; 16]> {
        let (mut chain, mut state) = (SmallVec::from_slice(set), state.clone());
        for done in 0..chain.len() {
            let next = |at: usize| Some((at, self.step(&state, supply.op(chain[at]))?));
            let Some((at, after)) = (done..chain.len()).find_map(next) else { break };
            chain.swap(done, at);
            state = after;
        }
        chain
    }

    /// A sentence on where the balances that an operation `found` depart from the nearest `legal` state.
    pub fn compare(&self, found: &[i64], legal: &[BankState]) -> Option<String> {
        let differs = |state: &BankState, account: usize| {
            state
                .0
                .get(account)
                .is_some_and(|&held| ![held, found[account]].contains(&UNKNOWN) && held != found[account])
        };
        let differences =
            |state: &BankState| (0..found.len()).filter(|&account| differs(state, account)).count();
        let nearest =
            legal.iter().filter(|state| differences(state) > 0).min_by_key(|state| differences(state))?;
        let say = |account: usize| format!("has {} instead of {}", nearest.0[account], found[account]);
        let which = if legal.len() > 1 { "In the nearest of those" } else { "There" };
        Some(format!("{which}, {}.", self.ledger.list(|account| differs(nearest, account), say)))
    }
}

impl Rules for Balances<'_> {
    type State = BankState;
    type Op = BankOp;

    const SLACK: usize = 1;
    const REUSABLE: bool = false;

    fn initial(&self) -> BankState {
        BankState::new(self.ledger.initial.as_deref().unwrap_or_default())
    }

    #[inline]
    fn step(&self, state: &BankState, op: &BankOp) -> Option<BankState> {
        (state.0.is_empty() || self.allows(state, op)).then(|| match *op {
            BankOp::Read(row) => BankState::new(self.ledger.row(row)),
            BankOp::Transfer(BankTransfer { from, to, amount }, _) => {
                let mut state = state.clone();
                if !state.0.is_empty() {
                    shift(&mut state.0, from, to, amount);
                }
                state
            }
        })
    }

    #[inline]
    fn allows(&self, state: &BankState, op: &BankOp) -> bool {
        match *op {
            BankOp::Transfer(..) if state.0.is_empty() => true,
            BankOp::Read(row) => state.0.iter().eq(self.ledger.row(row)),
            BankOp::Transfer(BankTransfer { from, amount, .. }, _) => {
                self.overdrafts || state.0[from as usize] >= amount
            }
        }
    }

    #[inline]
    fn role(&self, op: &BankOp) -> Role {
        if matches!(op, BankOp::Read(_)) { Role::Read } else { Role::Conditional }
    }

    fn leaves(&self, op: &BankOp) -> Option<BankState> {
        Some(BankState::new(self.ledger.row(op.row()?)))
    }

    fn guidance(&self) -> Guidance {
        if self.overdrafts { Guidance::Complete } else { Guidance::Partial }
    }

    fn relaxed(&self) -> Option<Self> {
        Some(Self { overdrafts: true, ..*self })
    }

    fn tags(&self, op: &BankOp) -> impl IntoIterator<Item = u64> {
        let BankTransfer { from, to, amount } = op.transfer();
        [tag(from as usize, false), tag(to as usize, true)]
            .into_iter()
            .filter(move |_| from != to && amount > 0)
    }

    /// For a read, the sets of transfers that add up to it. For a transfer that lacks funds, each single
    /// timed-out transfer that brings some.
    #[inline]
    fn guide(
        &self,
        state: Option<&BankState>,
        goal: &BankOp,
        supply: &Supply<BankOp>,
        offer: &mut impl FnMut(&[OpClass]),
    ) {
        let Some(state) = state.filter(|state| !self.allows(state, goal)) else {
            return;
        };
        match goal.row() {
            Some(row) => self.offer_sums(state, self.ledger.row(row), supply.open(), supply, offer),
            None if supply.affords(1) => {
                let funds = supply.tagged(tag(goal.transfer().from as usize, true));
                funds.filter(|&class| supply.left(class) > 0).for_each(|class| offer(&[class]));
            }
            None => {}
        }
    }

    #[inline]
    fn is_guided(&self, op: &BankOp) -> bool {
        op.row().is_none()
    }

    #[inline]
    fn is_unknown(&self, state: &BankState) -> bool {
        state.0.is_empty()
    }
}

impl Describe for Balances<'_> {
    fn was(&self) -> &'static str {
        "the balances were"
    }

    fn show(&self, state: &BankState, culprit: &BankOp) -> Option<String> {
        let known = state.0.iter().copied().enumerate().filter(|&(_, balance)| balance != UNKNOWN);
        let matters = |account| culprit.row().is_some() || culprit.transfer().accounts().contains(&account);
        known.clone().next().map(|_| self.ledger.show(known, matters))
    }

    fn condition(&self, op: &BankOp) -> Option<String> {
        let BankTransfer { from, amount, .. } = op.transfer();
        let account = &self.ledger.accounts[from as usize];
        (!self.overdrafts).then(|| format!("could succeed only if account {account} held at least {amount}"))
    }

    fn bears_on(&self, write: &BankOp, culprit: &BankOp) -> bool {
        match (write, culprit) {
            (BankOp::Transfer(write, _), BankOp::Transfer(culprit, _)) => write.from == culprit.from,
            _ => true,
        }
    }

    fn contrast(&self, culprit: &BankOp, legal: &[BankState]) -> Option<String> {
        self.compare(self.ledger.row(culprit.row()?), legal)
    }
}
