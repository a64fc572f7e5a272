//! Refuses a history that can be read, but lacks something without which a verdict would mean nothing.

use indexmap::IndexSet;

use crate::history::{Error, History, Outcome};

/// The functions of the built-in models that have an argument or a result. A mutex's have neither.
const NEED_VALUES: [&str; 10] =
    ["read", "write", "cas", "get", "put", "append", "add", "broadcast", "transfer", "txn"];

/// With its values under another name, a history would seem to write and read nothing but null, and pass.
pub(super) fn check_values(history: &History) -> Result<(), Error> {
    if history.has_values() {
        return Ok(());
    }
    let Some(op) = history.ops().find(|op| op.outcome() == Outcome::Ok && NEED_VALUES.contains(&op.f()))
    else {
        return Ok(());
    };
    let others: IndexSet<String> = (op.field_names())
        .filter(|name| !["node", "key", "error"].contains(name))
        .map(|name| format!("`{name}`"))
        .collect();
    let remedy = match Vec::from_iter(others).join(" or ").as_str() {
        "" => "give each its argument or result in that field".to_owned(),
        names => format!("if it is called {names} here, rename that field to `value`"),
    };
    Err(Error::Record { line: op.line(), problem: format!("no record has a `value`; {remedy}") })
}

/// For a `model` that rests on which operations ended before others began.
pub(super) fn check_order(history: &History, model: &str) -> Result<(), Error> {
    history.lacks_real_time().map_or(Ok(()), |cause| {
        Err(Error::Settings(format!(
            "{model} needs to know when each operation began and ended, and this history does not say: {cause}; \
             record each call with the type `invoke`, and give it and its result their client's `process`"
        )))
    })
}
