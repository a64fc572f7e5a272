//! The options that every SQL database and client takes.

use schemars::JsonSchema;
use serde::Deserialize;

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
    /// SQL to run on each new connection.
    pub session: List<Text>,
}

pub struct Session<'a> {
    pub isolation: Option<Isolation>,
    pub locking_reads: Option<bool>,
    pub statements: &'a [Text],
}

/// A level as SQL names it, which says little about what it gives.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

impl SqlOptions {
    /// These over `defaults`. The statements of both run, those of `defaults` first.
    pub fn or(&self, defaults: &Self) -> Self {
        Self {
            isolation: self.isolation.or(defaults.isolation),
            locking_reads: self.locking_reads.or(defaults.locking_reads),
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

impl Isolation {
    fn statement(self, dialect: Dialect) -> String {
        let level = match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable => "SERIALIZABLE",
        };
        match dialect {
            Dialect::Mysql => format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}"),
            Dialect::Postgres => {
                format!("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level}")
            }
        }
    }
}
