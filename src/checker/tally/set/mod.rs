//! No element is lost and none is invented. A linearizable set has no stale read either.

mod contents;
mod elements;
mod freshness;
mod loss;

use super::object::{NEVER, TallyOps};
use crate::checker::doubts::thin_pass;
use crate::checker::{Consistency, Judgement, Settings};
use crate::history::{Error, Value};
use elements::Elements;
use freshness::Breaches;

pub(super) fn judge<'h>(
    set: &TallyOps<'h>,
    initial: Value<'h>,
    settings: &Settings,
) -> Result<Judgement, Error> {
    if initial.items().is_none() && !initial.is_null() {
        return Err(Error::Settings("--initial of a set is a list of its elements".to_owned()));
    }
    let linearizable = settings.consistency == Some(Consistency::Linearizable);
    let elements = &mut Elements::new(set, initial.items().unwrap_or_default());
    let (contents, wrong_contents) = contents::inspect(set, elements, linearizable);
    let mut anomalies = Vec::from_iter(loss::find(set, elements));
    anomalies.extend(wrong_contents);
    let breaches = Breaches::find(set, elements, &contents);
    if linearizable {
        anomalies.extend(breaches.stale_read(set, elements));
        if anomalies.is_empty() {
            anomalies.extend(breaches.incompatible_order(set, elements, &contents));
        }
    }

    let mut judgement =
        if anomalies.is_empty() { pass(set, elements, linearizable) } else { Judgement::invalid(anomalies) };
    if !linearizable && !breaches.stale.is_empty() {
        judgement.notes.push(format!(
            "Stale reads, which only --consistency linearizable forbids: {} of {}.",
            breaches.stale.len(),
            set.reads.len()
        ));
    }
    Ok(judgement)
}

fn pass(set: &TallyOps, elements: &Elements, linearizable: bool) -> Judgement {
    let last_read = set.finals().last().map(|read| read.op.index());
    let known = elements.iter().filter(|element| element.due != NEVER).count();
    let covered = elements.iter().filter(|element| Some(element.due) <= last_read).count();
    let reads = if linearizable { ", and the reads are linearizable" } else { "" };
    let mut pass = Judgement::valid(format!(
        "Elements known to be added: {covered}; none is lost, and none is invented{reads}."
    ));
    if last_read.is_some() && covered == 0 {
        let doubt = "No add was acknowledged before the last read, so none could be found lost.";
        pass = thin_pass(set.history, pass, doubt);
    }
    if covered < known {
        pass.notes.push(format!(
            "Elements added too late for the last read, and so not checked: {}.",
            known - covered
        ));
    }
    set.pass_if_read(pass, "elements")
}
