use serde::{Deserialize, Serialize};

use super::Consistency;
use crate::history::Error;

/// How a history is to be judged. A stored test keeps its own, so that it can be checked again.
///
/// It will gain fields, so start from the defaults: `Settings { independent: true, ..Settings::new("kv") }`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    /// The name of a registered model, such as `cas-register`.
    pub model: String,
    /// The level that transactions must satisfy.
    pub consistency: Option<Consistency>,
    /// The state before the first operation.
    pub initial: Option<serde_json::Value>,
    /// Values are `[key, value]`, and each key is checked apart.
    pub independent: bool,
    /// A pass needs an operation that succeeded after [`Note::FinalReads`](crate::history::Note).
    pub final_reads: bool,
    /// A pass needs [`Note::RunFinished`](crate::history::Note), even if the history has no `RunStarted`.
    #[serde(skip)]
    pub needs_finish: bool,
    /// A bank's balances may be negative.
    pub allow_overdraft: bool,
}

impl Settings {
    /// The defaults of the named model.
    pub fn new(model: &str) -> Self {
        Self { model: model.to_owned(), ..Self::default() }
    }

    /// For a model that has no transactions.
    pub(super) fn refuse_isolation_level(&self) -> Result<(), Error> {
        self.consistency.filter(|level| level.is_isolation_level()).map_or(Ok(()), |level| {
            Err(Error::Settings(format!(
                "{level} is a level for transactions; {} takes --consistency eventual or linearizable",
                self.model
            )))
        })
    }
}
