//! The isolation level of a session.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::client::Dialect;

/// A level as SQL names it, which says little about what it gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

impl Isolation {
    /// From a server's spelling, such as `READ-COMMITTED` or `read committed`.
    pub(super) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.to_lowercase().replace(' ', "-").into()).ok()
    }

    /// Makes it the level of the session.
    pub(super) fn statement(self, dialect: Dialect) -> String {
        let level = self.to_string().to_uppercase().replace('-', " ");
        match dialect {
            Dialect::Mysql => format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}"),
            Dialect::Postgres => {
                format!("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level}")
            }
        }
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
