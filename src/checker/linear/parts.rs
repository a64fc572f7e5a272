//! Checks the keys of a history on all cores, and joins what they found.

use indexmap::IndexMap;
use rayon::prelude::*;

use super::engine::{Conclusion, Meter, Pace, Rules, Timeline, search};
use super::witness;
use crate::checker::keys::{self, Key};
use crate::checker::{Anomaly, Budget, Exhausted, Judgement, Settings};
use crate::history::{Error, History, Op, Value};

/// With fewer operations, to start threads costs more than it saves.
const WORTH_THREADS: usize = 5000;
/// How hard to try each key before any gets the rest of the budget.
const FIRST_LEVELS: u32 = 5;

/// A kind of object, of which each key of a history is one.
pub trait Object: Send + Sync {
    /// What a pass proves, as the end of a sentence about the operations.
    const PROVES: &str = "are linearizable";

    /// A key of the model's own, beside the history's.
    fn key(&self, _op: Op, _independent: bool) -> Result<Option<String>, Error> {
        Ok(None)
    }

    fn check(&self, part: &Part) -> Result<Finding, Error>;
}

pub enum Finding {
    Valid,
    Invalid(Vec<Anomaly>),
    /// Nothing is wrong before the operation with this id. With no reason, more effort may decide.
    Undecided {
        at: u32,
        why: Option<Exhausted>,
    },
}

/// The operations on one key.
pub struct Part<'h> {
    pub history: &'h History,
    pub initial: Option<&'h serde_json::Value>,
    pub independent: bool,
    pub meter: Meter<'h>,
    pace: Pace,
    /// `None` is the whole history.
    ids: Option<&'h [u32]>,
}

impl<'h> Part<'h> {
    pub fn ops(&self) -> impl ExactSizeIterator<Item = Op<'h>> + DoubleEndedIterator + Clone + use<'h> {
        let (history, ids) = (self.history, self.ids);
        (0..ids.map_or(history.len(), <[u32]>::len))
            .map(move |at| history.op(ids.map_or(at, |ids| ids[at] as usize)))
    }

    pub fn op(&self, id: u32) -> Op<'h> {
        self.history.op(id as usize)
    }

    /// What `op` was called with, less its key.
    #[inline]
    pub fn argument(&self, op: Op<'h>) -> Value<'h> {
        keys::argument(op, self.independent)
    }

    /// What an `op` that succeeded returned, less its key.
    #[inline]
    pub fn result(&self, op: Op<'h>) -> Result<Value<'h>, Error> {
        keys::result(op, self.independent)
    }

    pub fn timeline<O>(
        &self,
        parse: impl FnMut(Op<'h>) -> Result<Option<O>, Error>,
    ) -> Result<Timeline<O>, Error> {
        Timeline::new(self.ops(), parse)
    }

    /// Whether the timeline is linearizable.
    pub fn decide<R: Rules>(&self, rules: &R, timeline: &Timeline<R::Op>) -> Finding {
        match search(rules, timeline, &self.meter, self.pace) {
            Conclusion::Linearizable => Finding::Valid,
            Conclusion::Refuted { step, legal } => {
                Finding::Invalid(vec![witness::explain(self, rules, timeline, &timeline.steps[step], &legal)])
            }
            Conclusion::Undecided { position, why } => {
                let event = timeline.events[position.min(timeline.events.len() - 1)];
                Finding::Undecided { at: timeline.steps[event.step()].id, why }
            }
        }
    }
}

pub fn judge<O: Object>(
    object: &O,
    history: &History,
    settings: &Settings,
    budget: &Budget,
    pace: Pace,
) -> Result<Judgement, Error> {
    let independent = settings.independent;
    let keys = keys::split(history, independent, |op| object.key(op, independent))?;
    let parallel = keys.len() > 1 && history.len() >= WORTH_THREADS;
    let threads = if parallel { rayon::current_num_threads().min(keys.len()) } else { 1 };
    let largest =
        keys.iter().map(|(_, ids)| ids.len() * threads).max().unwrap_or(usize::MAX).min(history.len());
    let timelines =
        largest * Timeline::<[u64; 2]>::BYTES_PER_OP + keys.len() * 2 * size_of::<(Key, Vec<u32>, Finding)>();
    let outside = history.size() + timelines as u64;
    if let Err(why) = budget.allows(outside) {
        return Ok(Judgement::unknown(format!(
            "The check of {} operations did not start: {why}.",
            history.len()
        )));
    }
    let initial = settings.initial.as_ref();
    let check = |ids, pace| {
        object.check(&Part {
            history,
            initial,
            independent,
            meter: Meter::new(budget, outside, threads),
            pace,
            ids,
        })
    };
    if keys.is_empty() && (!independent || history.is_empty()) {
        return Ok(conclude::<O>(history, &[], vec![check(None, pace)?]));
    }
    let check_all = |which: Vec<usize>, pace| -> Result<Vec<Finding>, Error> {
        let check = |&key: &usize| check(Some(&keys[key].1), pace);
        let findings: Vec<_> =
            if parallel { which.par_iter().map(check).collect() } else { which.iter().map(check).collect() };
        findings.into_iter().collect()
    };
    // One hard key must not use up the time in which another would have shown an anomaly.
    let mut findings = check_all((0..keys.len()).collect(), Pace { levels: FIRST_LEVELS, ..pace })?;
    if !findings.iter().any(|finding| matches!(finding, Finding::Invalid(_))) {
        let hard: Vec<_> = (0..keys.len())
            .filter(|&key| matches!(findings[key], Finding::Undecided { why: None, .. }))
            .collect();
        for (key, finding) in hard.clone().into_iter().zip(check_all(hard, pace)?) {
            findings[key] = finding;
        }
    }
    Ok(conclude::<O>(history, &keys, findings))
}

fn conclude<O: Object>(history: &History, keys: &[(Key, Vec<u32>)], findings: Vec<Finding>) -> Judgement {
    let on_key = |key: usize| keys.get(key).map(|(key, _)| key.preface()).unwrap_or_default();
    let mut kinds = IndexMap::<String, Anomaly>::new();
    let (mut undecided, mut invalid) = (Vec::new(), 0);
    for (key, finding) in findings.into_iter().enumerate() {
        match finding {
            Finding::Valid => {}
            Finding::Undecided { at, why } => undecided.push((key, at, why)),
            Finding::Invalid(anomalies) => {
                invalid += 1;
                for mut anomaly in anomalies {
                    anomaly.summary.insert_str(0, &on_key(key));
                    let last_call = |anomaly: &Anomaly| anomaly.operations.last().map(|op| op.index);
                    if let Some(other) = kinds.get(&anomaly.name) {
                        let count = other.count + anomaly.count;
                        anomaly = Anomaly {
                            count,
                            ..if last_call(other) < last_call(&anomaly) { other.clone() } else { anomaly }
                        };
                    }
                    kinds.insert(anomaly.name.clone(), anomaly);
                }
            }
        }
    }
    let mut judgement = if invalid > 0 {
        Judgement::invalid(kinds.into_values().collect())
    } else if let Some(&(key, at, why)) = undecided.first() {
        let (op, why) = (history.op(at as usize), why.map(|why| format!(": {why}")).unwrap_or_default());
        let progress = format!("operation {} of {}, on line {}", at + 1, history.len(), op.line());
        Judgement::unknown(format!("{}The check got as far as {progress}{why}.", on_key(key)))
    } else {
        let keys = if keys.len() > 1 { format!(" on {} keys", keys.len()) } else { String::new() };
        let timed_out = match history.counts().info {
            0 => String::new(),
            count => format!(", of which {count} timed out,"),
        };
        Judgement::valid(format!("The {} operations{keys}{timed_out} {}.", history.len(), O::PROVES))
    };
    if keys.len() > 1 && invalid + undecided.len() > 0 {
        let valid = keys.len() - invalid - undecided.len();
        judgement
            .notes
            .push(format!("Keys: {valid} valid, {invalid} invalid, {} undecided.", undecided.len()));
    }
    judgement
}
