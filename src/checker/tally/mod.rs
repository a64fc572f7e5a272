//! `set` and `counter`: adds commute, so each read is judged against a tally of them.

mod counter;
mod object;
mod set;

use indexmap::IndexMap;

use super::keys::{self, Key};
use super::{Anomaly, Budget, Checker, Judgement, Models, Settings, Verdict};
use crate::history::{Error, History, Value};
use object::Object;

pub(super) fn register(models: &mut Models) {
    models.add("set", "A set: no acknowledged element is lost, and none is invented", Tally(set::judge));
    models.add(
        "counter",
        "A counter: each read lies between what must and may have been added",
        Tally(counter::judge),
    );
}

/// Judges one set or counter, from its initial state.
type Judge = for<'h> fn(&Object<'h>, Value<'h>, &Settings) -> Result<Judgement, Error>;

struct Tally(Judge);

/// About what a check takes for each operation.
const BYTES_PER_OP: u64 = 200;

impl Checker for Tally {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        if let Some(level) = settings.consistency.filter(|level| level.is_isolation_level()) {
            return Err(Error::Settings(format!(
                "{level} is a level for transactions; {} takes --consistency eventual or linearizable",
                settings.model
            )));
        }
        if let Err(why) = budget.holds(history.size() + history.len() as u64 * BYTES_PER_OP) {
            return Ok(Judgement::unknown(format!("The operations were not checked: {why}.")));
        }
        let mut buffer = Vec::new();
        let initial =
            settings.initial.as_ref().map_or(Value::NULL, |json| Value::from_json(json, &mut buffer));
        let keys = keys::split(history, settings.independent, |_| Ok(None))?;
        if keys.is_empty() {
            return self.0(&Object::new(history, history.ops(), settings)?, initial, settings);
        }
        merge(keys.iter().map(|(key, ids)| {
            let object = Object::new(history, ids.iter().map(|&id| history.op(id as usize)), settings)?;
            Ok((key, self.0(&object, initial, settings)?))
        }))
    }
}

/// One judgement for all keys: the worst verdict, with the earliest witness of each kind.
fn merge<'h>(
    judgements: impl Iterator<Item = Result<(&'h Key<'h>, Judgement), Error>>,
) -> Result<Judgement, Error> {
    let (mut anomalies, mut doubt, mut notes) = (IndexMap::<String, Anomaly>::new(), None, Vec::new());
    let (mut keys, mut noted) = (0, 0);
    let shown_at = |anomaly: &Anomaly| anomaly.first_shown_by().map(|op| op.index);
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
            anomaly.summary = about(&anomaly.summary);
            if let Some(known) = anomalies.get_mut(&anomaly.name) {
                if shown_at(&anomaly) < shown_at(known) {
                    std::mem::swap(known, &mut anomaly);
                }
                known.count += anomaly.count;
            } else {
                anomalies.insert(anomaly.name.clone(), anomaly);
            }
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
