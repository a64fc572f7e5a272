//! Checks the keys of a history on all cores, and joins what they found.

use indexmap::IndexMap;
use rayon::prelude::*;

use super::engine::{Meter, Pace, Timeline};
use super::part::{Finding, Object, Part};
use crate::checker::keys::{self, Key};
use crate::checker::{Anomaly, Budget, Exhausted, Judgement, Settings};
use crate::history::{Error, History};

/// With fewer operations, to start threads costs more than it saves.
const WORTH_THREADS: usize = 5000;
/// The keys to check before their findings are joined. Each may hold a witness until then.
const KEYS_AT_ONCE: usize = 256;

/// Judges each key of `history` as an `object`.
pub fn judge(
    object: &impl Object,
    history: &History,
    settings: &Settings,
    budget: &Budget,
    pace: Pace,
) -> Result<Judgement, Error> {
    let not_started = |why| {
        Ok(Judgement::unknown(format!("The check of {} operations did not start: {why}.", history.len())))
    };
    let independent = settings.independent;
    let keys = match keys::split_within(history, independent, budget, |op| object.key(op, independent))? {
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
    let check_keys = |which: Vec<usize>, pace, findings: &mut Findings| {
        let check = |&key: &usize| check(Some(&keys[key].1), pace);
        for batch in which.chunks(KEYS_AT_ONCE) {
            let found: Vec<_> = if parallel {
                batch.par_iter().map(check).collect()
            } else {
                batch.iter().map(check).collect()
            };
            for (&key, finding) in batch.iter().zip(found) {
                findings.add(key, finding?);
            }
        }
        Ok::<_, Error>(())
    };

    let mut findings = Findings::default();
    if keys.is_empty() && (!independent || history.is_empty()) {
        findings.add(0, check(None, pace)?);
    } else if keys.len() == 1 {
        check_keys(vec![0], pace, &mut findings)?;
    } else {
        // One hard key must not use up the time in which another would have shown an anomaly.
        check_keys((0..keys.len()).collect(), pace.brief(), &mut findings)?;
        if findings.invalid == 0 {
            let hard = findings.undecided.extract_if(.., |it| it.why.is_none()).map(|it| it.key).collect();
            check_keys(hard, pace, &mut findings)?;
        }
    }
    Ok(findings.conclude(history, &keys, object.proves(settings)))
}

/// What the keys have shown so far. Keys are named by their numbers.
#[derive(Default)]
struct Findings {
    /// For each kind of anomaly, the instance that shows first and its key, with the count of all.
    anomalies: IndexMap<String, (usize, Anomaly)>,
    invalid: usize,
    undecided: Vec<Undecided>,
}

struct Undecided {
    key: usize,
    at: u32,
    why: Option<Exhausted>,
}

/// The position in the history at which an anomaly shows.
fn shows_at(anomaly: &Anomaly) -> Option<u64> {
    anomaly.first_shown_by()?.return_index
}

impl Findings {
    fn add(&mut self, key: usize, finding: Finding) {
        let anomalies = match finding {
            Finding::Valid => return,
            Finding::Undecided { at, why } => return self.undecided.push(Undecided { key, at, why }),
            Finding::Invalid(anomalies) => anomalies,
        };
        self.invalid += 1;
        for anomaly in anomalies {
            let Some(first) = self.anomalies.get_mut(&anomaly.name) else {
                self.anomalies.insert(anomaly.name.clone(), (key, anomaly));
                continue;
            };
            let count = first.1.count + anomaly.count;
            if shows_at(&anomaly) < shows_at(&first.1) {
                *first = (key, anomaly);
            }
            first.1.count = count;
        }
    }

    fn conclude(self, history: &History, keys: &[(Key, Vec<u32>)], proves: &str) -> Judgement {
        let Self { anomalies, invalid, undecided } = self;
        let on_key = |key: usize| keys.get(key).map(|(key, _)| key.preface()).unwrap_or_default();
        let mut judgement = if invalid > 0 {
            let with_key = |(key, anomaly): (usize, Anomaly)| Anomaly {
                summary: on_key(key) + &anomaly.summary,
                ..anomaly
            };
            let mut anomalies: Vec<_> = anomalies.into_values().map(with_key).collect();
            anomalies.sort_by_key(shows_at);
            Judgement::invalid(anomalies)
        } else if let Some(&Undecided { key, at, why }) = undecided.iter().min_by_key(|it| it.key) {
            let (op, why) = (history.op(at as usize), why.map(|why| format!(": {why}")).unwrap_or_default());
            let progress = format!("operation {} of {}, on line {}", at + 1, history.len(), op.line());
            Judgement::unknown(format!("{}The check got as far as {progress}{why}.", on_key(key)))
        } else {
            let keys = if keys.len() > 1 { format!(" on {} keys", keys.len()) } else { String::new() };
            let timed_out = match history.counts().info {
                0 => String::new(),
                count => format!(", of which {count} timed out,"),
            };
            Judgement::valid(format!("The {} operations{keys}{timed_out} {proves}.", history.len()))
        };
        if keys.len() > 1 && invalid + undecided.len() > 0 {
            let valid = keys.len() - invalid - undecided.len();
            judgement
                .notes
                .push(format!("Keys: {valid} valid, {invalid} invalid, {} undecided.", undecided.len()));
        }
        judgement
    }
}
