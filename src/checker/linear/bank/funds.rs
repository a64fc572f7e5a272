//! Refutes a read that needs more money than all the timed-out transfers can move.
//!
//! With many time-outs, the search cannot try every set of them that might add up to a read. But whatever
//! the acknowledged transfers do not explain of an account's fall between two reads, timed-out ones must
//! have taken out of it. Each takes effect only once, so along a series of reads those amounts add up, and
//! their sum cannot pass that of all the timed-out transfers out of the account. The same holds for rises.

use super::ledger::{BankOp, Ledger};
use crate::checker::linear::engine::{Timeline, TimelineStep};
use crate::checker::linear::part::Part;
use crate::checker::{Anomaly, Picture};

type BankStep = TimelineStep<BankOp>;

/// The falls of one account or, with every amount negated, its rises.
#[derive(Clone, Copy)]
struct Side {
    account: usize,
    /// 1 for falls, and -1 for rises.
    sign: i128,
}

impl Side {
    fn balance(self, balances: &[i64]) -> i128 {
        self.sign * i128::from(balances[self.account])
    }

    /// What a transfer brings to the account, and what it takes from it.
    fn flow(self, op: &BankOp) -> Flow {
        let transfer = op.transfer();
        let [from, to] = transfer.accounts().map(|account| i128::from(account == self.account));
        let gain = self.sign * (to - from) * i128::from(transfer.amount);
        Flow { brought: gain.max(0), taken: (-gain).max(0) }
    }
}

#[derive(Clone, Copy, Default)]
struct Flow {
    brought: i128,
    taken: i128,
}

impl std::ops::AddAssign for Flow {
    fn add_assign(&mut self, other: Self) {
        self.brought += other.brought;
        self.taken += other.taken;
    }
}

/// A read, or the start, from which a later fall is measured.
#[derive(Clone, Copy)]
struct Peak<'t> {
    read: Option<&'t BankStep>,
    /// The least that timed-out transfers had taken by then.
    taken: i128,
    /// The least that the balance would have been with no acknowledged transfer.
    height: i128,
}

/// What is known at some moment from the operations that have returned.
#[derive(Clone, Copy, Default)]
struct Known<'t> {
    acknowledged: Flow,
    /// The least that timed-out transfers have taken.
    taken: i128,
    /// The one that asks the most of a later read.
    peak: Option<Peak<'t>>,
}

/// A read whose fall from `peak` needs more than the timed-out transfers have `available`.
struct Shortfall<'t> {
    side: Side,
    read: &'t BankStep,
    peak: Peak<'t>,
    fall: i128,
    available: i128,
}

/// The first read that this argument refutes. An earlier one may be wrong for a subtler reason.
pub fn check(part: &Part, ledger: &Ledger, timeline: &Timeline<BankOp>) -> Option<Anomaly> {
    part.meter.allow_work(u64::MAX);
    let accounts = (0..ledger.accounts.len()).take_while(|_| part.meter.work(timeline.steps.len() as u64));
    let sides = accounts.flat_map(|account| [1, -1].map(|sign| Side { account, sign }));
    let first = sides.filter_map(|side| shortfall(ledger, timeline, side)).min_by_key(|it| it.read.ret)?;
    Some(explain(part, ledger, &first))
}

fn shortfall<'t>(ledger: &Ledger, timeline: &'t Timeline<BankOp>, side: Side) -> Option<Shortfall<'t>> {
    let start = ledger.initial.as_deref().map(|it| Peak { read: None, taken: 0, height: side.balance(it) });
    let mut known = Known { peak: start, ..Known::default() };
    let mut known_at_call = vec![known; timeline.slots];
    let (mut called, mut available) = (Flow::default(), 0);
    let mut timed_out = timeline.timed_out.iter().peekable();
    for endpoint in &timeline.endpoints {
        let step = &timeline.steps[endpoint.step()];
        match (step.op.row(), endpoint.is_return()) {
            (None, false) => called += side.flow(&step.op),
            (None, true) => known.acknowledged += side.flow(&step.op),
            (Some(_), false) => known_at_call[step.slot as usize] = known,
            (Some(row), true) => {
                while let Some(transfer) = timed_out.next_if(|transfer| transfer.call < step.ret) {
                    available += side.flow(&transfer.op).taken;
                }
                // The read has every transfer that was acknowledged before its call, and may have any
                // other that has been called.
                let Known { acknowledged, mut taken, peak } = known_at_call[step.slot as usize];
                let balance = side.balance(ledger.row(row));
                if let Some(peak) = peak {
                    let fall = peak.height - (balance - acknowledged.brought + called.taken);
                    if peak.taken + fall > available {
                        return Some(Shortfall { side, read: step, peak, fall, available });
                    }
                    taken = taken.max(peak.taken + fall);
                }
                let height = balance - called.brought + acknowledged.taken;
                known.taken = known.taken.max(taken);
                if known.peak.is_none_or(|peak| peak.taken + peak.height <= taken + height) {
                    known.peak = Some(Peak { read: Some(step), taken, height });
                }
            }
        }
    }
    None
}

fn explain(part: &Part, ledger: &Ledger, shortfall: &Shortfall) -> Anomaly {
    let &Shortfall { side, read, peak, fall, available } = shortfall;
    let balances = |step: &BankStep| ledger.row(step.op.row().expect("the step is a read"));
    let name = |step: &BankStep| ledger.name_read(part.op(step.id), balances(step), |it| it == side.account);
    let (culprit, earlier) = (name(read), peak.read.map(name));
    let (account, number) = (&ledger.accounts[side.account], culprit.op.index());
    let old = peak.read.map(balances).or(ledger.initial.as_deref()).unwrap_or_default()[side.account];
    let new = balances(read)[side.account];
    let when =
        earlier.as_ref().map_or_else(|| "at the start".to_owned(), |it| format!("in {}", it.mention()));
    let way = if side.sign > 0 { "out of" } else { "into" };

    let mut steps = vec![
        format!("Account {account} had {old} {when}, and has {new} in #{number}."),
        format!(
            "Beside the acknowledged transfers, timed-out ones must have moved at least {fall} {way} it."
        ),
    ];
    steps.extend(
        (peak.taken > 0).then(|| format!("Earlier reads show that they had already moved {}.", peak.taken)),
    );
    steps.push(format!("But all the transfers that timed out by then move only {available} {way} it."));
    let summary = format!("{}, which even the transfers that timed out cannot explain.", culprit.deed());
    let picture = Picture::Timeline { culprit: number, legal: Vec::new() };
    let shown = earlier.map(|it| it.op).into_iter().chain([culprit.op]);
    Anomaly { steps, ..Anomaly::new(part.history, "unexplained-read", summary, shown, picture) }
}
