//! Finds the reads whose balances do not add up, or are negative.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::flaws::{ReadFlaw, ReadFlaws};
use super::ledger::{BankOp, Ledger};
use crate::checker::linear::engine::{Timeline, TimelineStep};
use crate::checker::linear::part::Part;

pub const NEGATIVE_BALANCE: &str = "negative-balance";
/// So many reads in a row are unlikely to have the same wrong total by chance.
const CONVINCING_STREAK: usize = 5;
/// The most transfers to show with a wrong total.
const MOST_TRANSFERS: usize = 4;

type BankRead<'t> = (&'t TimelineStep<BankOp>, &'t [i64]);

fn sum(balances: &[i64]) -> i128 {
    balances.iter().map(|&balance| i128::from(balance)).sum()
}

pub fn check<'h>(part: &Part<'h>, ledger: &Ledger, timeline: &Timeline<BankOp>, flaws: &mut ReadFlaws<'h>) {
    let reads = timeline.steps.iter().filter_map(|step| Some((step, ledger.row(step.op.row()?))));
    let total = ledger.initial.as_deref().map_or_else(|| infer_total(timeline, reads.clone()), sum);
    for (step, balances) in reads {
        let op = part.op(step.id);
        if sum(balances) != total {
            flaws.add("wrong-total", op, || wrong_total(part, ledger, timeline, (step, balances), total));
        }
        if !part.settings.allow_overdraft
            && let Some(account) = balances.iter().position(|&balance| balance < 0)
        {
            flaws.add(NEGATIVE_BALANCE, op, || {
                let clause = format!("in which account {} is overdrawn", ledger.accounts[account]);
                ReadFlaw::new(ledger.name_read(op, balances, |it| balances[it] < 0), clause)
            });
        }
    }
}

/// The total with which the bank started, when the history does not say.
///
/// The first read will not do, as it may have seen half of a transfer. Nor will the majority, which is
/// wrong after a lasting loss. So this takes the first total that is unlikely to be half of a transfer.
fn infer_total<'t>(timeline: &Timeline<BankOp>, reads: impl Iterator<Item = BankRead<'t>> + Clone) -> i128 {
    let totals = reads.map(|(_, balances)| sum(balances));
    let Some(first) = totals.clone().next() else { return 0 };
    let opening = totals.clone().take_while(|&total| total == first).count();
    if opening >= CONVINCING_STREAK || opening > 1 && totals.clone().skip(opening).all(|total| total != first)
    {
        return first;
    }
    let mut votes = IndexMap::<i128, u64, FxBuildHasher>::default();
    let (mut previous, mut streak) = (first, 0);
    for (total, is_quiet) in totals.zip(quiet_reads(timeline)) {
        (previous, streak) = (total, if total == previous { streak + 1 } else { 1 });
        if is_quiet || streak == CONVINCING_STREAK {
            return total;
        }
        *votes.entry(total).or_default() += 1;
    }
    votes.into_iter().rev().max_by_key(|(_, votes)| *votes).map_or(first, |(total, _)| total)
}

/// For each read, whether no transfer could take effect while it ran.
fn quiet_reads(timeline: &Timeline<BankOp>) -> impl Iterator<Item = bool> {
    let first_time_out = timeline.timed_out.first().map_or(u32::MAX, |step| step.call);
    let mut busy_until = 0;
    timeline.steps.iter().enumerate().filter_map(move |(place, step)| {
        if step.op.row().is_none() {
            busy_until = busy_until.max(step.ret);
            return None;
        }
        let mut called_during = timeline.steps[place..].iter().take_while(|later| later.call < step.ret);
        Some(
            busy_until <= step.call
                && step.ret < first_time_out
                && called_during.all(|it| it.op.row().is_some()),
        )
    })
}

/// Compares a read with the last one before it that had the right `total`.
fn wrong_total<'h>(
    part: &Part<'h>,
    ledger: &Ledger,
    timeline: &Timeline<BankOp>,
    (read, balances): BankRead,
    total: i128,
) -> ReadFlaw<'h> {
    let mut earlier = timeline.returned(timeline.position(read.ret));
    let last_right =
        earlier.find_map(|it| Some((it, ledger.row(it.op.row()?))).filter(|it| sum(it.1) == total));
    let old = last_right.map(|(_, old)| old).or(ledger.initial.as_deref());
    let changed = |account: usize| old.is_none_or(|old| old[account] != balances[account]);
    let clause = format!("which adds up to {}, not {total}", sum(balances));
    let mut flaw = ReadFlaw::new(ledger.name_read(part.op(read.id), balances, changed), clause);

    if let Some((right, old)) = last_right {
        let named = ledger.name_read(part.op(right.id), old, changed);
        flaw.steps.push(format!("The last read with the right total was {}.", named.mention()));
        flaw.others.push(named.op);
    }
    let since = if last_right.is_some() { "Since then" } else { "Since the start" };
    flaw.steps.extend(old.map(|old| {
        let change = |account: usize| format!("went from {} to {}", old[account], balances[account]);
        let gain = sum(balances) - total;
        let fate = if gain < 0 { "has vanished" } else { "has come from nowhere" };
        format!("{since} {}. So {} {fate}.", ledger.list(changed, change), gain.abs())
    }));
    if ledger.initial.is_none() {
        let inferred = format!("The total of {total} is inferred from the reads. To set it, give --initial.");
        flaw.steps.push(inferred);
    }

    let after = last_right.map_or(0, |(right, _)| right.call);
    for steps in [&timeline.steps, &timeline.timed_out] {
        let called = steps[..steps.partition_point(|step| step.call < read.ret)].iter().rev();
        let between = called.filter(|step| step.op.row().is_none() && step.ret > after);
        let suspects = between.filter(|step| step.op.transfer().accounts().into_iter().any(changed));
        let room = (1 + MOST_TRANSFERS).saturating_sub(flaw.others.len());
        flaw.others.extend(suspects.take(room).map(|step| part.op(step.id)));
    }
    flaw
}
