//! The check of each key in turn, for models that need no search.

use super::split::{size, split};
use super::verdicts::Verdicts;
use crate::checker::{Budget, Judgement, Settings};
use crate::history::{Error, History};

/// Joins what `judge` says of each key. It gets the ids of the key's operations, or `None` if the history has
/// no keys, and may take `bytes_per_op` of memory for each.
pub fn judge_each(
    history: &History,
    settings: &Settings,
    budget: &Budget,
    bytes_per_op: u64,
    judge: impl Fn(Option<&[u32]>) -> Result<Judgement, Error>,
) -> Result<Judgement, Error> {
    let keys = split(history, settings.independent, budget, |_| Ok(None))?.and_then(|keys| {
        let at_once = keys.iter().map(|(_, ids)| ids.len()).max().unwrap_or(history.len());
        budget.holds(history.size() + size(keys.len(), history.len()) + at_once as u64 * bytes_per_op)?;
        Ok(keys)
    });
    let keys = match keys {
        Err(why) => return Ok(Judgement::unknown(format!("The operations were not checked: {why}."))),
        Ok(keys) if keys.is_empty() => return judge(None),
        Ok(keys) => keys,
    };
    let mut verdicts = Verdicts::default();
    for (key, ids) in &keys {
        verdicts.add(key, judge(Some(ids))?);
    }
    Ok(verdicts.join(format!("Keys checked apart: {}; each is valid.", keys.len())))
}
