//! The options that every SQL database and client takes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::Form;
use super::isolation::Isolation;
use crate::client::Dialect;
use crate::options::{List, Text};

// How a connection is set up and used. Not a doc comment, which would join that of each type that flattens it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct SqlOptions {
    /// The isolation level of each session. Default: the database's.
    pub isolation: Option<Isolation>,
    /// Whether reads in a transaction are FOR UPDATE. Default: only a transfer's.
    pub locking_reads: Option<bool>,
    /// The ways to write a statement that are drawn, beside the plainest. Default: all that are sound on the server.
    pub forms: Option<List<Form>>,
    /// SQL to run on each new connection.
    pub session: List<Text>,
}

impl SqlOptions {
    /// These over `defaults`. The statements of both run, those of `defaults` first.
    pub fn or(&self, defaults: &Self) -> Self {
        Self {
            isolation: self.isolation.or(defaults.isolation),
            locking_reads: self.locking_reads.or(defaults.locking_reads),
            forms: self.forms.clone().or_else(|| defaults.forms.clone()),
            session: List([&defaults.session.0[..], &self.session.0].concat()),
        }
    }

    /// What a new connection runs.
    pub(super) fn statements(&self, dialect: Dialect) -> Vec<String> {
        // On a server whose default is otherwise, a single write would be acknowledged and never committed.
        let autocommit = (dialect == Dialect::Mysql).then(|| "SET autocommit = 1".to_owned());
        let isolation = self.isolation.map(|level| level.statement(dialect));
        autocommit.into_iter().chain(isolation).chain(self.session.0.iter().map(Text::to_string)).collect()
    }
}
