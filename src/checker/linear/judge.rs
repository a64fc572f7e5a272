//! Checks the keys of a history on all cores, and joins what they found.

use rayon::prelude::*;

use super::engine::{Meter, SearchPace, Timeline};
use super::part::{KeyVerdict, ObjectKind, Part};
use crate::checker::keys::{self, Key, Verdicts};
use crate::checker::{Budget, Exhausted, Judgement, Settings};
use crate::history::{Error, History};

/// With fewer operations, to start threads costs more than it saves.
const WORTH_THREADS: usize = 5000;
/// The keys to check before their findings are joined. Each may hold a witness until then.
const KEYS_AT_ONCE: usize = 256;

/// Judges each key of `history` as an `object`.
pub fn judge(
    object: &impl ObjectKind,
    history: &History,
    settings: &Settings,
    budget: &Budget,
    pace: SearchPace,
) -> Result<Judgement, Error> {
    let not_started = |why| {
        Ok(Judgement::unknown(format!("The check of {} operations did not start: {why}.", history.len())))
    };
    let independent = settings.independent;
    let keys = match keys::split(history, independent, budget, |op| object.key(op, independent))? {
        Ok(keys) => keys,
        Err(why) => return not_started(why),
    };
    let parallel = keys.len() > 1 && history.len() >= WORTH_THREADS;
    let threads = if parallel { rayon::current_num_threads().min(keys.len()) } else { 1 };
    let ops_at_once =
        keys.iter().map(|(_, ids)| ids.len() * threads).max().unwrap_or(usize::MAX).min(history.len());
    let timelines = (ops_at_once * Timeline::<[u64; 2]>::BYTES_PER_OP) as u64;
    let outside = history.size() + keys::size(keys.len(), history.len()) + timelines;
    if let Err(why) = budget.allows(outside) {
        return not_started(why);
    }
    let check = |ids, pace| {
        object.check(&Part { history, settings, meter: Meter::new(budget, outside, threads), pace, ids })
    };
    let judgement = |finding| match finding {
        KeyVerdict::Valid => Judgement::valid(""),
        KeyVerdict::Invalid(anomalies) => Judgement::invalid(anomalies),
        KeyVerdict::Undecided { at, why } => undecided(history, at, why),
    };
    // Returns the keys that more effort may decide, each with the operation that its check got to.
    let check_keys = |which: &mut dyn Iterator<Item = usize>, pace, verdicts: &mut Verdicts| {
        let check = |&key: &usize| check(Some(&keys[key].1), pace);
        let mut hard = Vec::new();
        let batches = std::iter::repeat_with(|| which.take(KEYS_AT_ONCE).collect::<Vec<_>>());
        for batch in batches.take_while(|batch| !batch.is_empty()) {
            let found: Vec<_> = if parallel {
                batch.par_iter().map(check).collect()
            } else {
                batch.iter().map(check).collect()
            };
            for (key, finding) in batch.into_iter().zip(found) {
                match finding? {
                    KeyVerdict::Undecided { at, why: None } => hard.push((key, at)),
                    finding => verdicts.add(&keys[key].0, judgement(finding)),
                }
            }
        }
        Ok::<_, Error>(hard)
    };

    let mut verdicts = Verdicts::default();
    if keys.is_empty() && (!independent || history.is_empty()) {
        verdicts.add(&Key::default(), judgement(check(None, pace)?));
    }
    // One hard key must not use up the time in which another would have shown an anomaly.
    let first_pace = if keys.len() > 1 { pace.brief() } else { pace };
    let mut hard = check_keys(&mut (0..keys.len()), first_pace, &mut verdicts)?;
    if !verdicts.has_anomaly() {
        hard = check_keys(&mut hard.into_iter().map(|(key, _)| key), pace, &mut verdicts)?;
    }
    hard.into_iter().for_each(|(key, at)| verdicts.add(&keys[key].0, undecided(history, at, None)));

    Ok(verdicts.join(pass(history, keys.len(), object.proves(settings))))
}

/// Nothing is wrong before the operation with the id `at`.
fn undecided(history: &History, at: u32, why: Option<Exhausted>) -> Judgement {
    let (line, why) = (history.op(at as usize).line(), why.map(|why| format!(": {why}")).unwrap_or_default());
    let (number, all) = (at + 1, history.len());
    Judgement::unknown(format!("The check got as far as operation {number} of {all}, on line {line}{why}."))
}

fn pass(history: &History, keys: usize, proves: &str) -> String {
    let keys = if keys > 1 { format!(" on {keys} keys") } else { String::new() };
    let timed_out = match history.counts().info {
        0 => String::new(),
        count => format!(", of which {count} timed out,"),
    };
    format!("The {} operations{keys}{timed_out} {proves}.", history.len())
}
