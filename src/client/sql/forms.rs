//! The ways in which applications write one and the same read or write, and where each is sound.

use std::fmt;

use fastrand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::isolation::Isolation;
use crate::client::Dialect;

/// A way to write a step other than the plainest, which is a read by primary key or an upsert.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Form {
    Index,
    Range,
    Predicate,
    UpdateInsert,
    InPlace,
    DeleteInsert,
    Savepoint,
    Prepared,
    Pause,
}

impl Form {
    pub const ALL: [Self; 9] = {
        use Form::*;
        [Index, Range, Predicate, UpdateInsert, InPlace, DeleteInsert, Savepoint, Prepared, Pause]
    };

    /// Why this form would make a correct server look wrong at `level`, if it would.
    pub fn objection(self, dialect: Dialect, level: Isolation) -> Option<&'static str> {
        use {Dialect::*, Form::*, Isolation::*};
        match (self, dialect, level) {
            (Index | Predicate, Mysql, ReadUncommitted) => {
                Some("a dirty read can miss a row that is moving in the index")
            }
            (DeleteInsert | Savepoint, Mysql, ReadUncommitted) => {
                Some("a dirty read would see a state that the operation only passes through")
            }
            // A statement that has waited for the old row finds it deleted, and cannot see the new one.
            (DeleteInsert, Postgres, ReadUncommitted | ReadCommitted) => {
                Some("a locking read can miss a row that is being replaced")
            }
            _ => None,
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Draws among the forms that one connection may use. By default there are none.
#[derive(Default)]
pub struct Forms {
    allowed: Vec<Form>,
    pub rng: Rng,
}

impl Forms {
    pub fn new(allowed: &[Form], rng: Rng) -> Self {
        Self { allowed: allowed.to_vec(), rng }
    }

    /// `None`, for the plainest form, half of the time. Otherwise one of `choices` that is allowed.
    pub fn draw(&mut self, choices: &[Form]) -> Option<Form> {
        let allowed: Vec<_> = choices.iter().copied().filter(|form| self.allowed.contains(form)).collect();
        self.rng.choice(allowed).filter(|_| self.rng.bool())
    }

    /// Whether to use `form` this time, if it is allowed.
    pub fn one_in(&mut self, times: u8, form: Form) -> bool {
        self.allowed.contains(&form) && self.rng.u8(..times) == 0
    }
}
