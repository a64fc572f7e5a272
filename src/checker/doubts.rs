//! What a history says of its run, whatever its model: the doubts that keep it from passing, and its crashes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::evidence::Evidence;
use super::{Anomaly, Judgement, Picture, Settings, Verdict};
use crate::history::{Counts, History, Note, Outcome, seconds};

/// In a history that chaos did not record, fewer calls than this may all miss by chance or by design.
const FAIR_TRIAL: u64 = 5;

/// Turns a pass that proves too little into `unknown`, and says what any other pass rests on.
pub(super) fn apply(history: &History, settings: &Settings, judgement: &mut Judgement) {
    report_damage(history, judgement);
    let mut doubts = noted_doubts(history);
    let has_cause = !doubts.is_empty();
    if history.counts().ok > 0 {
        doubts.splice(0..0, untested_operations(history, &mut judgement.notes));
        // A run that says why it ended early need not be told what it missed by that.
        doubts.extend(missing_end(history, settings).filter(|_| !has_cause).map(str::to_owned));
    } else if !history.is_empty() {
        doubts.insert(0, "No operation succeeded, so nothing was tested.".to_owned());
    } else if !has_cause {
        doubts.push("The history has no operations, so nothing was tested.".to_owned());
    }
    if judgement.verdict == Verdict::Valid && doubts.is_empty() {
        let evidence = Evidence::of(history, settings);
        match evidence.too_little() {
            Some(doubt) => doubts.push(doubt),
            None => {
                (judgement.evidence, judgement.weaknesses) = (Some(evidence.line()), evidence.weaknesses())
            }
        }
    }
    if judgement.verdict == Verdict::Valid && !doubts.is_empty() {
        judgement.verdict = Verdict::Unknown;
        judgement.summary = doubts.remove(0);
        judgement.satisfies.clear();
        doubts.extend(
            (history.counts().ok > 0).then(|| "No anomaly was found in what did succeed.".to_owned()),
        );
    }
    judgement.notes.extend(doubts);
    judgement.notes.extend(history.notices().iter().map(|notice| format!("In the input, {notice}.")));
}

/// Adds the servers' crashes, and what the database's own integrity check has found.
fn report_damage(history: &History, judgement: &mut Judgement) {
    for at in history.notes() {
        match &at.note {
            Note::Crash { node, process, detail } => {
                let when = at.time.map(|time| format!(" at {}", seconds(time))).unwrap_or_default();
                judgement.crashes.push(format!("{process} on {node} crashed{when}: {detail}"));
            }
            Note::Corruption { detail } => {
                let summary = format!("The database's own integrity check failed: {detail}");
                let picture = Picture::Timeline { culprit: at.index, legal: Vec::new() };
                if judgement.verdict != Verdict::Invalid {
                    (judgement.verdict, judgement.summary) = (Verdict::Invalid, summary.clone());
                }
                judgement.anomalies.push(Anomaly::new(history, "corruption", summary, [], picture));
            }
            _ => {}
        }
    }
}

/// A doubt for each kind of operation that never succeeded, or a note where that may be chance.
fn untested_operations(history: &History, notes: &mut Vec<String>) -> Vec<String> {
    let mut doubts = Vec::new();
    for (f, Counts { fail, info, .. }) in history.counts_by_f().filter(|(_, counts)| counts.ok == 0) {
        let sentence = format!("No `{f}` succeeded: {fail} failed and {info} timed out.");
        // To fail is a proper answer to a compare-and-set.
        let by_chance = fail + info < FAIR_TRIAL || f == "cas" && fail > 0;
        if is_run(history) || !by_chance { doubts.push(sentence) } else { notes.push(sentence) }
    }
    doubts
}

fn noted_doubts(history: &History) -> Vec<String> {
    let (mut doubts, mut faults, mut held) = (Vec::new(), FxHashMap::default(), FxHashSet::default());
    for at in history.notes() {
        match &at.note {
            Note::Inject { id, fault, .. } => drop(faults.insert(id, fault.as_str())),
            Note::Verify { id, held: true, .. } => drop(held.insert(*id)),
            Note::Verify { id, held: false, detail } => {
                let fault = faults.get(id).unwrap_or(&"unnamed");
                let failure = if held.contains(id) { "last" } else { "take hold" };
                doubts.push(format!("A fault did not {failure}: {fault} ({detail})."));
            }
            Note::Doubt { detail } => {
                doubts.push(format!("The run is in doubt: {}.", detail.trim_end_matches('.')))
            }
            _ => {}
        }
    }
    doubts
}

fn missing_end(history: &History, settings: &Settings) -> Option<&'static str> {
    let position = |note: Note| history.notes().iter().find(|at| at.note == note).map(|at| at.index);
    let read_after =
        |index| history.ops().rev().take_while(|op| op.index() > index).any(|op| op.outcome() == Outcome::Ok);
    let needs_finish = settings.needs_finish || position(Note::RunStarted).is_some();
    if settings.final_reads && !position(Note::FinalReads).is_some_and(read_after) {
        Some("No final read succeeded after the faults were healed, so lost data could go unseen.")
    } else if needs_finish && position(Note::RunFinished).is_none() {
        Some("The run did not finish, so a node that lost data may not have had its final read.")
    } else {
        None
    }
}

/// A pass that rests on little. A run is meant to show more, but a history from elsewhere may be so by design.
pub(super) fn thin_pass(history: &History, mut pass: Judgement, doubt: &str) -> Judgement {
    if is_run(history) {
        return Judgement::unknown(doubt);
    }
    pass.notes.push(doubt.to_owned());
    pass
}

/// Only chaos writes notes.
pub(super) fn is_run(history: &History) -> bool {
    !history.notes().is_empty()
}
