//! Isolation of transactions: `list-append` and `rw-register`.
//!
//! `transactions` flattens the history. `lists` or `registers` finds the `versions` that the reads saw,
//! and `direct` anomalies on the way; together they are the `evidence`. The `judge` then decides a level:
//!
//! - a weak one by `visibility`, with a search for `sources` if a value is written twice;
//! - a strong one by a `search` for an order of all transactions, which `replay` confirms.
//!
//! Only a failure needs the `graph` of `dependencies`, where `witness` looks for a short cycle. If there
//! is none, it argues by cases.

mod dependencies;
mod direct;
mod effort;
mod evidence;
mod graph;
mod groups;
mod judge;
mod levels;
mod lists;
mod registers;
mod replay;
mod search;
mod sorting;
mod sources;
mod timeline;
mod transactions;
mod versions;
mod visibility;
mod witness;

use clap::ValueEnum;

use super::doubts::thin_pass;
use super::{Budget, Checker, Consistency, Judgement, Models, Settings};
use crate::history::{Error, History};
use effort::{Effort, TABLE};
use evidence::Evidence;
use judge::Judge;
use levels::{Class, Order, Rule};
use transactions::Transactions;

pub(super) fn register(models: &mut Models) {
    models.add("list-append", "Transactions that append to lists and read them", Datatype::List);
    models.add("rw-register", "Transactions that write and read registers", Datatype::Register);
}

/// What each key holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Datatype {
    List,
    Register,
}

/// A pass of a history with more steps than this does not pay for deciding the stronger levels too.
const MAX_SURVEYED: usize = 20_000;

impl Datatype {
    fn grammar(self) -> &'static str {
        match self {
            Self::List => "list-append takes a list of steps, each [append, key, element] or [r, key, list]",
            Self::Register => {
                "rw-register takes a list of steps, each [w, key, value but null] or [r, key, value]"
            }
        }
    }
}

impl Checker for Datatype {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        let (model, level) = (&settings.model, settings.consistency.unwrap_or_default());
        if settings.independent || settings.initial.is_some() {
            return Err(Error::Settings(format!(
                "{model} takes neither --independent nor an initial state: a transaction spans keys, and each key starts empty"
            )));
        }
        let Some(rule) = Rule::of(level) else {
            return Err(Error::Settings(format!(
                "`{level}` is for sets and counters; {model} takes an isolation level, such as strict-serializable"
            )));
        };
        let (recorded, cause) = recorded_order(history);
        if rule.order > recorded {
            let needed = if rule.order == Order::Process { "of each process" } else { "in real time" };
            let other =
                Rule { order: recorded, class: if rule.is_strong() { rule.class } else { Class::Atomic } };
            let other = levels().rfind(|&(_, rule)| rule == other).map_or(level, |(level, _)| level);
            return Err(Error::Settings(format!(
                "{level} needs the order {needed}, which this history lacks: {cause}; try --consistency {other}"
            )));
        }
        let effort = Effort::new(budget).holding(history.size());
        Ok(match Transactions::parse(history, *self, effort)? {
            Ok(txns) => judgement(&txns, level, rule, recorded, effort.holding(txns.bytes(TABLE))),
            Err(stop) => Judgement::unknown(format!("The transactions were not checked: {stop}.")),
        })
    }

    fn accepts_unordered(&self) -> bool {
        true
    }
}

fn levels() -> impl DoubleEndedIterator<Item = (Consistency, Rule)> {
    Consistency::value_variants().iter().filter_map(|&level| Some((level, Rule::of(level)?)))
}

/// The strongest order that the history records, and why it has no stronger one.
fn recorded_order(history: &History) -> (Order, &str) {
    match (history.lacks_process_order(), history.lacks_real_time()) {
        (Some(cause), _) => (Order::None, cause),
        (None, Some(cause)) => (Order::Process, cause),
        (None, None) => (Order::Realtime, ""),
    }
}

fn judgement(
    txns: &Transactions,
    level: Consistency,
    rule: Rule,
    recorded: Order,
    effort: Effort,
) -> Judgement {
    let evidence = Evidence::new(txns, &[], Class::Committed);
    let mut judge = Judge::new(&evidence, recorded, effort);
    let mut judgement = match judge.keeps(rule, true) {
        Ok(true) => Judgement::valid(format!(
            "Committed transactions: {}; none breaks {level}.",
            txns.history.counts().ok
        )),
        Ok(false) => Judgement::invalid(witness::anomalies(&judge, rule)),
        Err(stop) => {
            return Judgement::unknown(format!("Whether the history keeps {level} is undecided: {stop}."));
        }
    };
    let passed = judgement.anomalies.is_empty();
    if !passed || txns.steps.len() <= MAX_SURVEYED {
        let undecided = survey(&mut judge, recorded);
        judgement.notes.extend((!undecided.is_empty()).then(|| {
            format!(
                "Not decided, since that takes a check of its own with --consistency: {}.",
                undecided.join(", ")
            )
        }));
    }
    judgement.satisfies =
        levels().filter(|&(_, rule)| judge.has_proved(rule)).map(|(level, _)| level).collect();

    let has_committed =
        |step: &transactions::Step| step.is_write && evidence.versions.committed[step.txn as usize];
    let doubt = match (txns.reads().next(), txns.steps.iter().any(has_committed)) {
        _ if !passed => return judgement,
        (None, _) => "No transaction that read anything succeeded, so no anomaly could show.",
        (_, false) => "No write is known to have committed, so no two transactions conflicted.",
        _ => return judgement,
    };
    thin_pass(txns.history, judgement, doubt)
}

/// Decides the other levels, the strongest first, as far as that is
/// cheap. Returns the names of the rest.
fn survey(judge: &mut Judge, recorded: Order) -> Vec<String> {
    let mut undecided = Vec::new();
    for (level, rule) in levels().rev().filter(|(_, rule)| rule.order <= recorded) {
        if judge.keeps(rule, false).is_err() {
            undecided.insert(0, level.to_string());
        }
    }
    undecided
}
