//! Isolation of transactions: `list-append`, `rw-register` and `predicate`.
//!
//! A `grammar` flattens the history into `transactions`. `lists` or `registers` finds the `versions` that the reads saw,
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
mod grammar;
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
mod words;

use clap::ValueEnum;

use super::doubts::thin_pass;
use super::{Budget, Checker, Consistency, Judgement, Models, Settings};
use crate::history::{Error, History};
use effort::{Effort, TABLE};
use evidence::Evidence;
use grammar::Grammar;
use judge::Judge;
use levels::{Class, Order, Rule};
use transactions::Transactions;

pub(super) fn register(models: &mut Models) {
    models.add("list-append", "Transactions that append to lists and read them", Grammar::ListAppend);
    models.add("rw-register", "Transactions that write and read registers", Grammar::RwRegister);
    models.add("predicate", "Transactions that write rows and select ranges of them", Grammar::Predicate);
}

/// A pass of a history with more steps than this does not pay for deciding the stronger levels too.
const MAX_SURVEYED: usize = 20_000;

impl Checker for Grammar {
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
        Ok(match self.parse(history, effort)? {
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
    let items = txns.has_gaps().then(|| txns.without_gaps());
    let effort = effort.holding(items.as_ref().map_or(0, |items| items.bytes(TABLE)));
    let evidence = Evidence::new(txns, &[], Class::Committed);
    let item_evidence = items.as_ref().map(|items| Evidence::new(items, &[], Class::Committed));
    let mut judges = Judges {
        whole: Judge::new(&evidence, recorded, effort),
        items: item_evidence.as_ref().map(|evidence| Judge::new(evidence, recorded, effort)),
    };
    let mut judgement = match judges.of(level).keeps(rule, true) {
        Ok(true) => Judgement::valid(format!(
            "Committed transactions: {}; none breaks {level}.",
            txns.history.counts().ok
        )),
        Ok(false) => Judgement::invalid(witness::anomalies(judges.of(level), rule)),
        Err(stop) => {
            return Judgement::unknown(format!("Whether the history keeps {level} is undecided: {stop}."));
        }
    };
    let passed = judgement.anomalies.is_empty();
    if !passed || txns.steps.len() <= MAX_SURVEYED {
        let undecided = judges.survey(recorded);
        judgement.notes.extend((!undecided.is_empty()).then(|| {
            format!(
                "Not decided, since that takes a check of its own with --consistency: {}.",
                undecided.join(", ")
            )
        }));
    }
    let is_proved =
        |&(level, rule): &(_, Rule)| judges.whole.has_proved(rule) || judges.of(level).has_proved(rule);
    judgement.satisfies = levels().filter(is_proved).map(|(level, _)| level).collect();

    let has_committed =
        |step: &transactions::Step| step.is_write() && evidence.versions.committed[step.txn as usize];
    let doubt = match (txns.reads().next(), txns.steps.iter().any(has_committed)) {
        _ if !passed => return judgement,
        (None, _) => "No transaction that read anything succeeded, so no anomaly could show.",
        (_, false) => "No write is known to have committed, so no two transactions conflicted.",
        _ => return judgement,
    };
    thin_pass(txns.history, judgement, doubt)
}

struct Judges<'a> {
    whole: Judge<'a>,
    /// For repeatable read, if the history has selects that missed rows.
    items: Option<Judge<'a>>,
}

impl<'a> Judges<'a> {
    fn of(&mut self, level: Consistency) -> &mut Judge<'a> {
        self.items.as_mut().filter(|_| level == Consistency::RepeatableRead).unwrap_or(&mut self.whole)
    }

    /// Decides the other levels, the strongest first, as far as that is cheap. Returns the names of the rest.
    fn survey(&mut self, recorded: Order) -> Vec<String> {
        let mut undecided = Vec::new();
        for (level, rule) in levels().rev().filter(|(_, rule)| rule.order <= recorded) {
            if !self.whole.has_proved(rule) && self.of(level).keeps(rule, false).is_err() {
                undecided.insert(0, level.to_string());
            }
        }
        undecided
    }
}
