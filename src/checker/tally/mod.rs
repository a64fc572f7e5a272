//! `set` and `counter`: adds commute, so each read is judged against a tally of them.

mod counter;
mod object;
mod set;

use super::{Budget, Checker, Judgement, Models, Settings, keys};
use crate::history::{Error, History, Value};
use object::TallyOps;
pub(super) use object::{NEVER, acknowledged, describe, sentence};

pub(super) fn register(models: &mut Models) {
    models.add(
        "set",
        "A set: no acknowledged element is lost, and none is invented",
        TallyChecker(set::judge),
    );
    models.add(
        "counter",
        "A counter: each read lies between what must and may have been added",
        TallyChecker(counter::judge),
    );
}

/// Judges one set or counter, from its initial state.
type TallyJudge = for<'h> fn(&TallyOps<'h>, Value<'h>, &Settings) -> Result<Judgement, Error>;

struct TallyChecker(TallyJudge);

/// About what a check takes for each operation.
const BYTES_PER_OP: u64 = 200;

impl Checker for TallyChecker {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        settings.refuse_isolation_level()?;
        let mut buffer = Vec::new();
        let initial =
            settings.initial.as_ref().map_or(Value::NULL, |json| Value::from_json(json, &mut buffer));
        keys::judge_each(history, settings, budget, BYTES_PER_OP, |ids| {
            self.0(&TallyOps::new(history, keys::ops(history, ids), settings)?, initial, settings)
        })
    }
}
