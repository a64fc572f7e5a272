//! A bank whose accounts have versions: 0 at first, and one more for each transfer that touches them.
//!
//! Versions put the reads in one [`order`], and each transfer in the *segment* between two of them.
//! Most anomalies show there, with no search. What is left are the [`gaps`]: the versions that no
//! acknowledged transfer made, which the [`filler`] has to explain by timed-out ones.

mod filler;
mod gaps;
mod order;

use super::ledger::{BankOp, Ledger};
use crate::checker::linear::engine::Timeline;
use crate::checker::linear::part::{KeyVerdict, Part};
use crate::checker::{Anomaly, Picture};
use crate::history::Error;
use filler::FillFailure;
use order::{Conflict, VersionOrder};

/// The most transfers to show of a segment that cannot be filled.
const MOST_TRANSFERS: usize = 6;

/// `None` unless every operation that succeeded has versions.
pub fn check(
    part: &Part,
    ledger: &Ledger,
    timeline: &Timeline<BankOp>,
    overdrafts: bool,
) -> Result<Option<KeyVerdict>, Error> {
    let Some(mut order) = VersionOrder::read(part, ledger, timeline)? else { return Ok(None) };
    let conflict = match order.place().map(|()| gaps::fill(&order, &part.meter, overdrafts)) {
        Ok(Ok(())) => return Ok(Some(KeyVerdict::Valid)),
        Ok(Err(FillFailure::Exhausted { segment, why })) => {
            let at = timeline.steps[order.end_of(segment)].id;
            return Ok(Some(KeyVerdict::Undecided { at, why: Some(why) }));
        }
        Ok(Err(FillFailure::Unexplained { segment, alone })) => unfilled(&order, segment, alone, overdrafts),
        Err(conflict) => conflict,
    };
    Ok(Some(KeyVerdict::Invalid(vec![witness(part, &order, conflict)])))
}

fn unfilled(order: &VersionOrder, segment: usize, alone: bool, overdrafts: bool) -> Conflict {
    let transfers = order.transfers_of(segment).rev().take(MOST_TRANSFERS);
    let (culprit, start) = (order.end_of(segment), segment.checked_sub(1).map(|before| order.cuts[before]));
    let since = if start.is_some() { "the read before it" } else { "the start" };
    let clause = if alone {
        let unless = if overdrafts { "" } else { " without an overdraft" };
        format!("but the transfers since {since} do not lead there{unless}, even with those that timed out")
    } else {
        "which only a timed-out transfer explains, but each that fits is needed elsewhere, so one may have \
         been applied twice"
            .to_owned()
    };
    let (name, accounts) = match order.cuts.get(segment) {
        Some(_) => ("unexplained-read", order.accounts_to_explain(segment)),
        None => ("illegal-operation", Vec::new()),
    };
    Conflict { name, culprit, others: transfers.chain(start).collect(), accounts, clause }
}

fn witness(part: &Part, order: &VersionOrder, conflict: Conflict) -> Anomaly {
    let Conflict { name, culprit, mut others, accounts, clause } = conflict;
    others.retain(|&other| other != culprit);
    others.sort_unstable();
    let shown = others.into_iter().chain([culprit]);
    let steps = shown.clone().map(|step| {
        let verb = if order.is_read(step) {
            "saw the accounts at versions"
        } else {
            "left its accounts at versions"
        };
        let matters = |account| !order.is_read(step) || accounts.contains(&account);
        format!("#{} {verb} {}.", order.op(step).index(), order.ledger.show(order.touched(step), matters))
    });
    let summary = format!("{}, {clause}.", order.name(culprit, &accounts).deed());
    let picture = Picture::Timeline { culprit: order.op(culprit).index(), legal: Vec::new() };
    let anomaly = Anomaly::new(part.history, name, summary, shown.map(|step| order.op(step)), picture);
    Anomaly { steps: steps.collect(), ..anomaly }
}
