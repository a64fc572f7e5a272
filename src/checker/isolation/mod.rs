//! Isolation of transactions, by Adya's definitions: `list-append` and `rw-register`.
//!
//! `transactions` flattens the history. `lists` or `registers` derives `versions` from it, and reports
//! `direct` anomalies on the way. `dependencies` turns those into a `graph`, where each of the
//! `levels` is one test for cycles. Only then are short `cycles` sought, for `explain` to tell.

mod coverage;
mod cycles;
mod dependencies;
mod direct;
mod explain;
mod graph;
mod groups;
mod levels;
mod lists;
mod registers;
mod timeline;
mod transactions;
mod versions;

use clap::ValueEnum;

use super::doubts::thin_pass;
use super::{Budget, Checker, Consistency, Judgement, Models, Settings};
use crate::history::{Error, History};
use direct::Flaws;
use explain::Narrator;
use levels::Rule;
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

/// About what a check takes for each read or write.
const BYTES_PER_STEP: u64 = 150;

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
        if settings.independent || settings.initial.is_some() {
            return Err(Error::Settings(format!(
                "{} takes neither --independent nor an initial state: a transaction spans keys, and each key starts empty",
                settings.model
            )));
        }
        let level = settings.consistency.unwrap_or_default();
        let Some(rule) = Rule::of(level) else {
            return Err(Error::Settings(format!(
                "{} cannot be checked for `{level}`; name an isolation level, such as strict-serializable",
                settings.model
            )));
        };
        let txns = Transactions::parse(history, *self)?;
        if let Err(limit) = budget.holds(history.size() + txns.steps.len() as u64 * BYTES_PER_STEP) {
            return Ok(Judgement::unknown(format!("The transactions were not checked: {limit}.")));
        }
        Ok(judge(&txns, level, rule))
    }
}

fn judge(txns: &Transactions, level: Consistency, rule: Rule) -> Judgement {
    let mut flaws = Flaws::new(txns);
    let versions = match txns.datatype {
        Datatype::List => lists::infer(txns, &mut flaws),
        Datatype::Register => registers::infer(txns, &mut flaws),
    };
    flaws.audit(&versions.seen);
    let graph = dependencies::graph(txns, &versions);
    let holds = |rule| !flaws.break_rule(rule) && graph.knots(rule).is_none();
    let satisfies: Vec<Consistency> = Consistency::value_variants()
        .iter()
        .copied()
        .filter(|&level| Rule::of(level).is_some_and(holds))
        .collect();

    if !satisfies.contains(&level) {
        let narrator = Narrator { txns, versions: &versions };
        let mut anomalies = flaws.anomalies(rule);
        anomalies.extend(
            cycles::shortest(&graph, rule).iter().map(|(cycle, count)| narrator.anomaly(cycle, *count)),
        );
        return Judgement { satisfies, ..Judgement::invalid(anomalies) };
    }
    let (count, name) = (txns.history.counts().ok, level.to_possible_value().unwrap_or_default());
    let summary = format!("Committed transactions: {count}; none breaks {}.", name.get_name());
    let notes = Vec::from_iter(coverage::caveat(txns, &versions, &graph, rule));
    let pass = Judgement { satisfies, notes, ..Judgement::valid(summary) };
    let doubt = match (txns.reads().next(), versions.successors.items()) {
        (None, _) => "No transaction that read anything succeeded, so no anomaly could show.",
        (_, []) => "No write is known to have committed, so no two transactions conflicted.",
        _ => return pass,
    };
    thin_pass(txns.history, pass, doubt)
}
