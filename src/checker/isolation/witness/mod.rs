//! Explains why a level is broken, once that is known.
//!
//! Most anomalies are flaws or `cycles`, whose `links` are put into words by `explain` and `summary`;
//! at the weak levels they are `sightings`. For the rest, `shrink` finds the few transactions that
//! matter, and `cases` argues about them.

mod cases;
mod cycles;
mod explain;
mod links;
mod shrink;
mod sightings;
mod summary;

use super::effort::{Effort, GRAPH};
use super::evidence::Evidence;
use super::judge::{Judge, excerpt_breaks};
use super::levels::{Class, Order, Rule};
use super::transactions::{Transactions, Txn};
use super::visibility::Breach;
use crate::checker::{Anomaly, Picture};
use cycles::Shape;
use explain::Narrator;
use links::Facts;

/// The work that may go into finding few transactions, and again into the argument about them.
const ALLOWANCE: u64 = 100_000_000;
/// A witness of so many operations is easy to follow.
const SMALL: usize = 3;
/// A witness with no argument lists no more transactions than this.
const MAX_LISTED: usize = 20;

/// At least one anomaly, the easiest to follow first. The history must break `rule`.
pub(super) fn anomalies(judge: &Judge, rule: Rule) -> Vec<Anomaly> {
    let txns = judge.evidence.txns;
    let dirty = (rule.class == Class::Uncommitted && txns.has_repeats())
        .then(|| Evidence::new(txns, &[], rule.class));
    let evidence = dirty.as_ref().unwrap_or(judge.evidence);
    let mut anomalies = shown(evidence, rule, &mut judge.effort());
    anomalies.sort_by_key(|anomaly| anomaly.operations.len().max(SMALL));
    if !anomalies.is_empty() {
        return anomalies;
    }
    let (suspects, effort) = (judge.suspects(rule), judge.effort().limited_to(ALLOWANCE));
    let Some(few) = shrink::shrink(evidence, suspects, rule, &mut effort.clone()) else {
        return vec![unexplained(txns, suspects, rule)];
    };
    // The weakest rule that they break gives the anomaly its name.
    let breaks =
        |&part: &Rule| part.is_strong() && excerpt_breaks(&few, part, &mut effort.clone()).is_ok_and(|it| it);
    let rule = rule.parts().find(breaks).unwrap_or(rule);
    vec![match cases::argue(&few, rule, &mut effort.clone()) {
        Ok(anomaly) if !rule.is_strong() => anomaly,
        Ok(anomaly) if rule.class == Class::Snapshot && anomaly.name.starts_with("G-nonadjacent") => {
            Anomaly { name: Shape::GNonadjacent.name(rule.order, false), ..anomaly }
        }
        Ok(anomaly) => Anomaly { name: name(&few, rule), ..anomaly },
        Err(_) => unexplained(&few, &Vec::from_iter(0..few.count()), rule),
    }]
}

/// The anomalies that show with no search, as far as memory allows.
fn shown(evidence: &Evidence, rule: Rule, effort: &mut Effort) -> Vec<Anomaly> {
    let (txns, versions) = (evidence.txns, &evidence.versions);
    let mut anomalies = evidence.flaws.anomalies(rule);
    let breach = (!rule.is_strong() && anomalies.is_empty()).then(|| evidence.breach(rule, effort));
    match breach.and_then(|breach| breach.ok().flatten()) {
        Some(Breach::Missed(missed)) => anomalies.extend(sightings::missed(evidence, &missed, rule.class)),
        Some(Breach::Unorderable(older))
            if effort.fits(txns.bytes(GRAPH) + 64 * older.len() as u64).is_ok() =>
        {
            anomalies.extend(sightings::unorderable(evidence, &older, rule));
        }
        _ => {
            let Ok(graph) = evidence.graph(effort) else { return anomalies };
            let facts = Facts { txns, versions, successors: evidence.successors() };
            let has_gaps = txns.has_gaps();
            let has_phantom = |cycle: &_| has_gaps && facts.phantom(&facts.links(cycle)).is_some();
            let cycles = cycles::clearest(graph, rule, |cycle| facts.links(cycle).len(), has_phantom);
            let narrator = Narrator { facts, class: rule.class };
            anomalies.extend(cycles.iter().map(|(cycle, count)| narrator.cycle(cycle, *count)));
        }
    }
    anomalies
}

/// The most general name for what `rule` forbids.
fn name(txns: &Transactions, rule: Rule) -> String {
    let shape = match rule.class {
        Class::Uncommitted => Shape::G0,
        Class::Committed => Shape::G1c,
        Class::Monotonic | Class::Atomic | Class::Causal => return sightings::names(rule.class).0.to_owned(),
        Class::Snapshot => Shape::GSingle,
        Class::Serial => Shape::G2Item,
    };
    shape.name(rule.order, txns.has_gaps())
}

/// For a failure that is certain, but whose argument is too long to find or to tell.
fn unexplained(txns: &Transactions, suspects: &[Txn], rule: Rule) -> Anomaly {
    let last = txns.count().saturating_sub(1);
    let listed = if suspects.is_empty() { &[last] } else { &suspects[..suspects.len().min(MAX_LISTED)] };
    let ops = listed.iter().map(|&txn| txns.txn(txn));
    let culprit = ops.clone().map(|op| op.index()).max().unwrap_or(0);
    let order = match rule.order {
        Order::None => "",
        Order::Process => " that keeps the order of each process",
        Order::Realtime => " that keeps real time",
    };
    let summary = format!("No order of the transactions{order} explains what they read.");
    let step = match suspects.len() {
        0 => "No short argument was found within the limits of work and memory.".to_owned(),
        count => {
            format!("The argument is too long to tell. It involves {count} transactions, among them these.")
        }
    };
    let picture = Picture::Timeline { culprit, legal: Vec::new() };
    Anomaly { steps: vec![step], ..Anomaly::new(txns.history, &name(txns, rule), summary, ops, picture) }
}
