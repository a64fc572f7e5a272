//! Each read lies between what must and what may have been added.
//!
//! To decide whether a counter is linearizable is as hard as subset sum. So a sweep checks rules that every such
//! counter keeps, in any history, and a search then decides the rest if the history is easy enough.

mod explain;
mod floor;
mod search;
mod steps;
mod sums;
mod sweep;

use super::object::{TallyOps, acknowledged};
use crate::checker::doubts::thin_pass;
use crate::checker::{Consistency, Judgement, Settings};
use crate::history::{Error, Outcome, Value};
use search::CounterConclusion;
use sweep::Freshness;

/// How many states the searches of one history may visit. A count, unlike a time, gives one verdict everywhere.
const SEARCH_WORK: usize = 500_000;

pub(super) fn judge<'h>(
    counter: &TallyOps<'h>,
    initial: Value,
    settings: &Settings,
) -> Result<Judgement, Error> {
    let initial = steps::number(initial)
        .ok_or_else(|| Error::Settings("--initial of a counter is an integer".to_owned()))?;
    let mut adds = Vec::new();
    for &(op, value) in &counter.adds {
        let amount = value.as_i64().ok_or_else(|| op.reject("a counter adds integers"))?;
        adds.extend((op.outcome() != Outcome::Fail).then_some((op, amount)));
    }
    let rule = match settings.consistency {
        Some(Consistency::Eventual) => Freshness::Eventual,
        // A stored test that names no level keeps the verdict that it had.
        None if settings.final_reads => Freshness::Bounds,
        _ => Freshness::Linearizable,
    };
    let steps = steps::in_order(&adds, &counter.reads);
    let check = |rule| sweep::run(&steps, &adds, &counter.reads, initial, rule);
    let mut anomalies = Vec::from_iter(check(rule).iter().map(|it| explain::finding(counter, initial, it)));
    let mut is_proved = false;
    if anomalies.is_empty() && rule == Freshness::Linearizable {
        let work = SEARCH_WORK * (adds.len() + counter.reads.len()) / counter.history.len().max(1);
        match search::run(&steps, &adds, &counter.reads, initial, work) {
            CounterConclusion::Linearizable => is_proved = true,
            CounterConclusion::Refuted(dead_end) => anomalies.push(explain::dead_end(counter, &dead_end)),
            CounterConclusion::GaveUp => {}
        }
    }

    if anomalies.is_empty() {
        let mut pass = pass(counter, rule, is_proved);
        if rule == Freshness::Bounds && !check(Freshness::Linearizable).is_empty() {
            let note = "The test names no consistency, so its reads were not compared with each other. They \
                        disagree: --consistency linearizable shows how.";
            pass.notes.push(note.to_owned());
        }
        return Ok(pass);
    }
    let mut judgement = Judgement::invalid(anomalies);
    if settings.consistency.is_none()
        && counter.finals().next().is_some()
        && check(Freshness::Eventual).is_empty()
    {
        let hint = "The final reads are right. If this counter is only eventually consistent, as Maelstrom's \
                    are, add --consistency eventual.";
        judgement.notes.push(hint.to_owned());
    }
    Ok(judgement)
}

fn pass(counter: &TallyOps, rule: Freshness, is_proved: bool) -> Judgement {
    let is_eventual = rule == Freshness::Eventual;
    let fresh = || counter.reads.iter().filter(|read| read.is_final || !is_eventual);
    let (reads, bounded) = (fresh().count(), "each lies between what must and what may have been added");
    let mut pass = Judgement::valid(match rule {
        _ if is_proved => format!("Reads: {reads}; the counter is linearizable."),
        Freshness::Linearizable => format!("Reads: {reads}; {bounded}, given the reads before it."),
        Freshness::Eventual => format!("Final reads: {reads}; {bounded}."),
        Freshness::Bounds => format!("Reads: {reads}; {bounded}."),
    });
    let last_read = fresh().next_back().map_or(0, |read| read.op.index());
    if !counter.adds.iter().any(|&(add, _)| acknowledged(add) < last_read) {
        let doubt = "No read succeeded after an add was acknowledged, so lost adds could go unseen.";
        pass = thin_pass(counter.history, pass, doubt);
    }
    // If every read must be fresh, there need be no final ones; but those that were tried must have succeeded.
    if is_eventual || counter.finals().next().is_some() { counter.pass_if_read(pass, "adds") } else { pass }
}
