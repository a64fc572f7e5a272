//! Accounts, transfers between them, and reads of all the balances.
//!
//! The [`ledger`] is the parsed history. [`totals`] finds the reads that are wrong whatever the order.
//! The order itself is checked by the accounts' [`versions`] if the history has them, and otherwise by
//! the engine: with the rules in [`balances`], or those in [`reported`] if transfers say what they found.

mod balances;
mod flaws;
mod ledger;
mod reported;
mod sum;
mod totals;
mod versions;

use super::engine::{Conclusion, Timeline};
use super::part::{KeyVerdict, ObjectKind, Part};
use super::witness::{decide, explain};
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
    if !ledger.has_reports() {
        return Ok(by_versions.unwrap_or_else(|| decide(part, &balances, timeline)));
    }
    if let Some(finding @ (KeyVerdict::Invalid(_) | KeyVerdict::Undecided { .. })) = by_versions {
        return Ok(finding);
    }
    let reported = Reported::new(balances, timeline);
    Ok(match part.briefly().search(&reported, timeline) {
        // The reads alone may show an anomaly that the reports make hard to prove.
        Conclusion::Undecided { why: None, .. } => match part.briefly().search(&balances, timeline) {
            refuted @ Conclusion::Refuted { .. } => explain(part, &balances, timeline, refuted),
            _ => decide(part, &reported, timeline),
        },
        conclusion => explain(part, &reported, timeline, conclusion),
    })
}

/// Whether `--allow-overdraft` is worth suggesting. chaos's own workload never overdraws an account.
fn may_be_overdraft(part: &Part) -> bool {
    part.is_foreign() && !part.settings.allow_overdraft
}
