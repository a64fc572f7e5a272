//! Accounts, transfers between them, and reads of all the balances.
//!
//! The [`ledger`] is the parsed history. [`totals`] finds the reads that are wrong whatever the order.
//! The order itself is checked by the accounts' [`versions`] if the history has them, and otherwise by
//! the engine: with the rules in [`balances`], or those in [`reported`] if transfers say what they found.
//! Where that search is hard, [`funds`] may refute a read by its size alone.

mod balances;
mod flaws;
mod funds;
mod ledger;
mod reported;
mod sum;
mod totals;
mod versions;

use super::engine::Timeline;
use super::part::{KeyVerdict, ObjectKind, Part};
use super::witness::{Describe, decide};
use crate::checker::Settings;
use crate::history::Error;
use balances::Balances;
use ledger::{BankOp, Ledger};
use reported::Reported;

const OVERDRAFTS: &str = "If this bank lets balances go below zero, check it with --allow-overdraft.";

/// Linearizability, and the rules of [`BankTotal`].
pub struct BankObject;
/// Every read has every account, the same total and no negative balance.
pub struct BankTotal;

impl ObjectKind for BankObject {
    fn check(&self, part: &Part) -> Result<KeyVerdict, Error> {
        let (ledger, timeline, finding) = check_reads(part)?;
        if !matches!(finding, KeyVerdict::Valid) {
            return Ok(finding);
        }
        let mut finding = check_order(part, &ledger, &timeline, part.settings.allow_overdraft)?;
        if let KeyVerdict::Invalid(anomalies) = &mut finding
            && may_be_overdraft(part)
            && anomalies[0].name == "illegal-operation"
            && matches!(check_order(&part.briefly(), &ledger, &timeline, true)?, KeyVerdict::Valid)
        {
            anomalies[0].steps.push(format!("Only an overdraft explains it. {OVERDRAFTS}"));
        }
        Ok(finding)
    }
}

impl ObjectKind for BankTotal {
    fn proves(&self, settings: &Settings) -> &'static str {
        match settings.allow_overdraft {
            true => "keep the total in every read",
            false => "keep the total in every read, with no negative balance",
        }
    }

    fn check(&self, part: &Part) -> Result<KeyVerdict, Error> {
        Ok(check_reads(part)?.2)
    }
}

/// Parses the operations, and judges each read by itself.
fn check_reads(part: &Part) -> Result<(Ledger, Timeline<BankOp>, KeyVerdict), Error> {
    let (ledger, timeline, mut flaws) = Ledger::read(part)?;
    totals::check(part, &ledger, &timeline, &mut flaws);
    let mut anomalies = flaws.into_anomalies(part);
    if let [only] = &mut anomalies[..]
        && only.name == totals::NEGATIVE_BALANCE
        && may_be_overdraft(part)
    {
        only.steps.push(format!("Every read has the right total. {OVERDRAFTS}"));
    }
    Ok((
        ledger,
        timeline,
        if anomalies.is_empty() { KeyVerdict::Valid } else { KeyVerdict::Invalid(anomalies) },
    ))
}

fn check_order(
    part: &Part,
    ledger: &Ledger,
    timeline: &Timeline<BankOp>,
    overdrafts: bool,
) -> Result<KeyVerdict, Error> {
    let by_versions = versions::check(part, ledger, timeline, overdrafts)?;
    let balances = Balances::new(ledger, timeline, overdrafts);
    Ok(match by_versions {
        Some(KeyVerdict::Valid) | None if ledger.has_reports() => {
            let reported = Reported::new(balances, timeline);
            // The reads alone may show an anomaly that the reports make hard to prove.
            let by_reads = || {
                decide_if_easy(part, &balances, timeline).filter(|it| matches!(it, KeyVerdict::Invalid(_)))
            };
            (decide_if_easy(part, &reported, timeline).or_else(by_reads))
                .unwrap_or_else(|| decide_hard(part, ledger, &reported, timeline))
        }
        Some(verdict) => verdict,
        None => decide_if_easy(part, &balances, timeline)
            .inspect(|verdict| {
                // So every test of a valid bank is also one of that argument.
                debug_assert!(
                    !matches!(verdict, KeyVerdict::Valid) || funds::check(part, ledger, timeline).is_none()
                );
            })
            .unwrap_or_else(|| decide_hard(part, ledger, &balances, timeline)),
    })
}

/// `None` if a brief search does not decide.
fn decide_if_easy<R: Describe>(part: &Part, rules: &R, timeline: &Timeline<R::Op>) -> Option<KeyVerdict> {
    Some(decide(&part.briefly(), rules, timeline))
        .filter(|verdict| !matches!(verdict, KeyVerdict::Undecided { why: None, .. }))
}

fn decide_hard(
    part: &Part,
    ledger: &Ledger,
    rules: &impl Describe<Op = BankOp>,
    timeline: &Timeline<BankOp>,
) -> KeyVerdict {
    let by_funds = funds::check(part, ledger, timeline);
    by_funds.map_or_else(|| decide(part, rules, timeline), |anomaly| KeyVerdict::Invalid(vec![anomaly]))
}

/// Whether `--allow-overdraft` is worth suggesting. chaos's own workload never overdraws an account.
fn may_be_overdraft(part: &Part) -> bool {
    part.is_foreign() && !part.settings.allow_overdraft
}
