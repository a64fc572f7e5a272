//! Requests as data: the form in which a history, an `exec` program and [`Client::invoke`](super::Client::invoke) see them.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Failure;

/// What a client is asked to do. Serialized, it is the `value` of the call.
///
/// The operations on the standard [schemas](super::Schema) have variants, so that a client of your own can
/// match on them. Any other operation is an `Other` or a `Query`, and needs no new variant.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Request {
    /// Reads a register. Answered by [`Response::Number`](super::Response::Number).
    Read {
        /// Which register, or `None` if there is only one.
        key: Option<i64>,
    },
    /// Writes a register.
    Write {
        /// Which register, or `None` if there is only one.
        key: Option<i64>,
        /// What it is to hold.
        value: i64,
    },
    /// Compares and sets a register.
    Cas {
        /// Which register, or `None` if there is only one.
        key: Option<i64>,
        /// The request must fail unless the register holds this.
        old: i64,
        /// What it is to hold.
        new: i64,
    },
    /// Answered by [`Response::Accounts`](super::Response::Accounts), with all of them.
    ReadAccounts,
    /// Must fail if it would overdraw. Answered by [`Response::Transferred`](super::Response::Transferred).
    Transfer(Transfer),
    /// Answered by [`Response::Txn`](super::Response::Txn).
    Txn(Vec<MicroOp>),
    /// Adds to the set.
    Insert(i64),
    /// Answered by [`Response::Numbers`](super::Response::Numbers).
    ReadSet,
    /// Adds to the counter.
    Increment(i64),
    /// Answered by [`Response::Number`](super::Response::Number).
    ReadCounter,
    /// An operation that its workload defines, and that may change something.
    Other {
        /// Its name in the history.
        f: String,
        /// Its arguments.
        value: Value,
    },
    /// Like `Other`, for one that only reads. It must be answered with what it read, and may go to a replica.
    Query {
        /// Its name in the history.
        f: String,
        /// Its arguments.
        value: Value,
    },
}

/// Moves money between two different accounts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Transfer {
    /// The account that pays.
    pub from: i64,
    /// The account that is paid.
    pub to: i64,
    /// How much is moved.
    pub amount: i64,
}

/// One step of a transaction, on a key. A read holds `None` until it is answered.
#[derive(Clone, Debug, PartialEq)]
pub enum MicroOp {
    /// Of a register. It stays `None` if that has never been written.
    Read(i64, Option<i64>),
    /// Of a register.
    Write(i64, i64),
    /// Of a whole list. One that has never been written is empty.
    ReadList(i64, Option<Vec<i64>>),
    /// To the end of a list.
    Append(i64, i64),
}

/// One account of the bank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    /// What it holds.
    pub balance: i64,
    /// How many transfers have touched it. This settles which of those that timed out happened.
    pub version: i64,
}

impl Request {
    /// An [`Other`](Self::Other).
    pub fn other(f: &str, value: impl Into<Value>) -> Self {
        Self::Other { f: f.to_owned(), value: value.into() }
    }

    /// A [`Query`](Self::Query).
    pub fn query(f: &str, value: impl Into<Value>) -> Self {
        Self::Query { f: f.to_owned(), value: value.into() }
    }

    /// Its name in the history.
    pub fn f(&self) -> &str {
        match self {
            Self::Read { .. } | Self::ReadAccounts | Self::ReadSet | Self::ReadCounter => "read",
            Self::Write { .. } => "write",
            Self::Cas { .. } => "cas",
            Self::Transfer(_) => "transfer",
            Self::Txn(_) => "txn",
            Self::Insert(_) | Self::Increment(_) => "add",
            Self::Other { f, .. } | Self::Query { f, .. } => f,
        }
    }

    /// Which of several independent registers it is about.
    pub fn key(&self) -> Option<i64> {
        match self {
            Self::Read { key } | Self::Write { key, .. } | Self::Cas { key, .. } => *key,
            _ => None,
        }
    }

    /// Whether it certainly changes nothing.
    pub fn is_read(&self) -> bool {
        match self {
            Self::Read { .. } | Self::ReadAccounts | Self::ReadSet | Self::ReadCounter => true,
            Self::Query { .. } => true,
            Self::Txn(steps) => steps.iter().all(MicroOp::is_read),
            _ => false,
        }
    }

    /// Its `value` in the history, as a type of yours. It is rejected if the value has another shape.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        let value = serde_json::to_value(self).and_then(serde_json::from_value);
        value.map_err(|error| Failure::Rejected(format!("`{}` has a wrong value: {error}", self.f())))
    }
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Read { .. } | Self::ReadAccounts | Self::ReadSet | Self::ReadCounter => to.serialize_none(),
            Self::Write { value, .. } | Self::Insert(value) | Self::Increment(value) => value.serialize(to),
            Self::Cas { old, new, .. } => (old, new).serialize(to),
            Self::Transfer(transfer) => transfer.serialize(to),
            Self::Txn(steps) => steps.serialize(to),
            Self::Other { value, .. } | Self::Query { value, .. } => value.serialize(to),
        }
    }
}

impl Transfer {
    /// The two accounts afterwards, or `None` for an overdraft.
    pub fn apply(&self, from: Account, to: Account) -> Option<BTreeMap<i64, Account>> {
        let change = |old: Account, by: i64| Account { balance: old.balance + by, version: old.version + 1 };
        let after = [(self.from, change(from, -self.amount)), (self.to, change(to, self.amount))];
        (from.balance >= self.amount).then(|| after.into())
    }
}

impl MicroOp {
    /// The register or list that it is about.
    pub fn key(&self) -> i64 {
        let (Self::Read(key, _) | Self::Write(key, _) | Self::ReadList(key, _) | Self::Append(key, _)) = self;
        *key
    }

    /// Whether it changes nothing.
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Read(..) | Self::ReadList(..))
    }
}

impl Serialize for MicroOp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Read(key, value) => ("r", key, value).serialize(to),
            Self::Write(key, value) => ("w", key, value).serialize(to),
            Self::ReadList(key, list) => ("r", key, list).serialize(to),
            Self::Append(key, element) => ("append", key, element).serialize(to),
        }
    }
}
