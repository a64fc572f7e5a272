//! `set` and `counter`: adds commute, so each read is judged against a tally of them, with no search.

mod counter;
mod set;

use indexmap::IndexMap;

use super::keys::{self, Key};
use super::{Budget, Checker, Judgement, Models, Settings, Verdict};
use crate::history::{Error, History, Op, Outcome, Value};

pub(super) fn register(models: &mut Models) {
    models.add("set", "A set: no acknowledged element is lost, and none is invented", Tally(set::judge));
    models.add(
        "counter",
        "A counter: each read lies between what must and may have been added",
        Tally(counter::judge),
    );
}

/// The operations on one set or counter, each with its value, in the order of their calls.
#[derive(Default)]
struct Object<'h> {
    adds: Vec<(Op<'h>, Value<'h>)>,
    /// Only those that are `ok`.
    reads: Vec<(Op<'h>, Value<'h>)>,
}

type Judge = for<'h> fn(&'h History, &Object<'h>, Value<'h>) -> Result<Judgement, Error>;

struct Tally(Judge);

/// About what a check takes for each operation.
const BYTES_PER_OP: u64 = 200;

impl Checker for Tally {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        if let Err(why) = budget.holds(history.size() + history.len() as u64 * BYTES_PER_OP) {
            return Ok(Judgement::unknown(format!("The operations were not checked: {why}.")));
        }
        let mut buffer = Vec::new();
        let initial =
            settings.initial.as_ref().map_or(Value::NULL, |json| Value::from_json(json, &mut buffer));
        let keys = keys::split(history, settings.independent, |_| Ok(None))?;
        if keys.is_empty() {
            return self.0(history, &Object::new(history.ops(), settings)?, initial);
        }
        merge(keys.iter().map(|(key, ids)| {
            let object = Object::new(ids.iter().map(|&id| history.op(id as usize)), settings)?;
            Ok((key, self.0(history, &object, initial)?))
        }))
    }
}

impl<'h> Object<'h> {
    fn new(ops: impl Iterator<Item = Op<'h>>, settings: &Settings) -> Result<Self, Error> {
        let mut object = Self::default();
        for op in ops {
            match op.f() {
                "add" => object.adds.push((op, keys::argument(op, settings.independent))),
                "read" if op.outcome() == Outcome::Ok => {
                    object.reads.push((op, keys::result(op, settings.independent)?))
                }
                "read" => {}
                _ => return Err(op.reject(format!("{} has `add` and `read`", settings.model))),
            }
        }
        Ok(object)
    }
}

/// One judgement for all keys: the worst verdict, with the first witness of each kind.
fn merge<'h>(
    judgements: impl Iterator<Item = Result<(&'h Key<'h>, Judgement), Error>>,
) -> Result<Judgement, Error> {
    let (mut anomalies, mut doubt, mut notes) = (IndexMap::new(), None, Vec::new());
    let (mut keys, mut noted) = (0, 0);
    for judged in judgements {
        let (key, judgement) = judged?;
        let about = |text: &str| key.preface() + text;
        keys += 1;
        if judgement.verdict == Verdict::Unknown {
            doubt.get_or_insert_with(|| about(&judgement.summary));
        }
        noted += usize::from(!judgement.notes.is_empty());
        if notes.is_empty() {
            notes.extend(judgement.notes.iter().map(|note| about(note)));
        }
        for mut anomaly in judgement.anomalies {
            let count = std::mem::take(&mut anomaly.count);
            anomaly.summary = about(&anomaly.summary);
            anomalies.entry(anomaly.name.clone()).or_insert(anomaly).count += count;
        }
    }
    if noted > 1 {
        notes.push(format!("Other keys with such notes: {}.", noted - 1));
    }
    let judgement = match doubt {
        _ if !anomalies.is_empty() => Judgement::invalid(anomalies.into_values().collect()),
        Some(doubt) => Judgement::unknown(doubt),
        None => Judgement::valid(format!("Keys checked apart: {keys}; each is valid.")),
    };
    Ok(Judgement { notes, ..judgement })
}

/// When an operation is known to have taken effect by: the position of its `ok`, or else never.
fn acknowledged(op: Op) -> u64 {
    op.return_index().filter(|_| op.outcome() == Outcome::Ok).unwrap_or(u64::MAX)
}

/// What sentences call an operation: `the read on n3 (#12)`.
fn describe(op: Op) -> String {
    match op.node() {
        Some(node) => format!("the {} on {node} (#{})", op.f(), op.index()),
        None => format!("the {} by process {} (#{})", op.f(), op.process_name(), op.index()),
    }
}
