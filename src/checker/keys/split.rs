//! Finds the operations on each key.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::values::PAIRS;
use crate::checker::{Budget, Exhausted};
use crate::history::{Error, History, Op, Outcome, Value};

/// The name of an object. The default is that of the one object in a history with no keys.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Key<'h> {
    recorded: Option<Value<'h>>,
    /// What a user's model makes of the request.
    own: Option<String>,
}

impl Key<'_> {
    /// The start of a sentence about it.
    pub fn preface(&self) -> String {
        let name = self.own.clone().or_else(|| self.recorded.map(Value::brief));
        name.map(|name| format!("On key {name}: ")).unwrap_or_default()
    }
}

/// The ids of the operations on each key; empty if the history has no keys.
pub type Keys<'h> = Vec<(Key<'h>, Vec<u32>)>;

/// The operations with these `ids`, or with `None` all of them.
pub fn ops<'h>(
    history: &'h History,
    ids: Option<&'h [u32]>,
) -> impl ExactSizeIterator<Item = Op<'h>> + DoubleEndedIterator + Clone {
    (0..ids.map_or(history.len(), <[u32]>::len))
        .map(move |at| history.op(ids.map_or(at, |ids| ids[at] as usize)))
}

/// About the most bytes that it takes to split so many operations among so many keys.
pub fn size(keys: usize, ops: usize) -> u64 {
    // The table and the lists grow by doubling, and a short list still takes an allocation.
    const SMALLEST_ALLOCATION: usize = 32;
    let entry = size_of::<(Key, Vec<u32>)>() + 2 * size_of::<usize>();
    let ids = if keys == 0 { 0 } else { 2 * ops * size_of::<u32>() };
    (keys * (2 * entry + SMALLEST_ALLOCATION) + ids) as u64
}

/// Splits `history` by key, and stops as soon as the history and its keys outgrow the `budget`.
pub fn split<'h>(
    history: &'h History,
    independent: bool,
    budget: &Budget,
    own_key: impl Fn(Op) -> Result<Option<String>, Error>,
) -> Result<Result<Keys<'h>, Exhausted>, Error> {
    let mut parts = IndexMap::<Key, Vec<u32>, FxBuildHasher>::default();
    for op in history.ops() {
        let recorded = match independent.then(|| op.call_value().tuple().or_else(|| op.value().tuple())) {
            None => op.key(),
            Some(Some([key, _])) => Some(key),
            Some(None) if op.outcome() != Outcome::Ok && matches!(op.f(), "read" | "get") => continue,
            Some(None) => return Err(op.reject(PAIRS)),
        };
        let key = Key { recorded, own: own_key(op)? };
        if parts.is_empty() {
            if key == Key::default() {
                continue;
            }
            if !independent && op.id() > 0 {
                parts.insert(Key::default(), (0..op.id() as u32).collect());
            }
        }
        let ids = parts.entry(key).or_default();
        ids.push(op.id() as u32);
        if ids.len() == 1
            && let Err(why) = budget.holds(history.size() + size(parts.len(), op.id()))
        {
            return Ok(Err(why));
        }
    }
    // Operations with no key would be checked apart from the keys that they touched.
    if parts.keys().any(|key| key.recorded.is_some()) {
        let keyless = parts.iter().filter(|(key, _)| key.recorded.is_none()).flat_map(|(_, ids)| ids);
        if let Some(op) = keyless.map(|&id| history.op(id as usize)).find(|op| op.outcome() != Outcome::Fail)
        {
            return Err(op.reject("it has no `key`, though other operations have one"));
        }
        parts.retain(|key, _| key.recorded.is_some());
    }
    Ok(Ok(parts.into_iter().collect()))
}
