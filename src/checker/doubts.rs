//! What keeps a history with no anomaly from passing, whatever its model.

use super::{Judgement, Settings, Verdict};
use crate::history::{Counts, History, Note, Outcome, seconds};

/// In a history that chaos did not record, fewer calls than this may all miss by chance or by design.
const FAIR_TRIAL: u64 = 5;

/// Turns a pass that proves too little into `unknown`, and adds what the history says of its run.
pub(super) fn apply(history: &History, settings: &Settings, judgement: &mut Judgement) {
    let mut doubts = Vec::new();
    if history.is_empty() {
        doubts.push("The history has no operations, so nothing was tested.".to_owned());
    } else if history.counts().ok == 0 {
        doubts.push("No operation succeeded, so nothing was tested.".to_owned());
    } else {
        for (f, Counts { fail, info, .. }) in history.counts_by_f().filter(|(_, counts)| counts.ok == 0) {
            let sentence = format!("No `{f}` succeeded: {fail} failed and {info} timed out.");
            // To fail is a proper answer to a compare-and-set.
            let by_chance = fail + info < FAIR_TRIAL || f == "cas" && fail > 0;
            if is_run(history) || !by_chance { doubts.push(sentence) } else { judgement.notes.push(sentence) }
        }
    }
    let mut final_reads = None;
    let mut faults = rustc_hash::FxHashMap::default();
    for at in history.notes() {
        match &at.note {
            Note::Inject { id, fault, .. } => drop(faults.insert(id, fault.as_str())),
            Note::Verify { id, held: false, detail } => {
                doubts.push(format!(
                    "A fault did not take hold: {} ({detail}).",
                    faults.get(id).unwrap_or(&"unnamed")
                ));
            }
            Note::Doubt { detail } => {
                doubts.push(format!("The run is in doubt: {}.", detail.trim_end_matches('.')))
            }
            Note::Crash { node, process, detail } => {
                let when = at.time.map(|time| format!(" at {}", seconds(time))).unwrap_or_default();
                judgement.crashes.push(format!("{process} on {node} crashed{when}: {detail}"));
            }
            Note::FinalReads => final_reads = Some(at.index),
            _ => {}
        }
    }
    let read_after =
        |index| history.ops().rev().take_while(|op| op.index() > index).any(|op| op.outcome() == Outcome::Ok);
    if settings.final_reads && !final_reads.is_some_and(read_after) {
        doubts.push(
            "No final read succeeded after the faults were healed, so lost data could go unseen.".to_owned(),
        );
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

/// A pass that rests on little. A run is meant to show more, but a history from elsewhere may be so by design.
pub(super) fn thin_pass(history: &History, mut pass: Judgement, doubt: &str) -> Judgement {
    if is_run(history) {
        return Judgement::unknown(doubt);
    }
    pass.notes.push(doubt.to_owned());
    pass
}

/// Only chaos writes notes. A run that was killed before its first one lacks its final reads too.
fn is_run(history: &History) -> bool {
    !history.notes().is_empty()
}
