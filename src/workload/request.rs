//! Requests and responses, and how they are written in a history.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;

/// What a client is asked to do. Serialized, it is the `value` of the call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Request {
    /// Of a register; `key` is `None` if there is only one. Answered by [`Response::Number`].
    Read { key: Option<i64> },
    /// Of a register.
    Write { key: Option<i64>, value: i64 },
    /// Must fail unless the register holds `old`.
    Cas { key: Option<i64>, old: i64, new: i64 },
    /// Answered by [`Response::Accounts`], with all of them.
    ReadAccounts,
    /// Must fail if it would overdraw. Answered by [`Response::Transferred`].
    Transfer(Transfer),
    /// Answered by [`Response::Txn`].
    Txn(Vec<MicroOp>),
    /// Adds to the set.
    Insert(i64),
    /// Answered by [`Response::Numbers`].
    ReadSet,
    /// Adds to the counter.
    Increment(i64),
    /// Answered by [`Response::Number`].
    ReadCounter,
    /// From a workload of your own.
    Other { f: String, value: Value },
}

/// Moves `amount` between two different accounts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Transfer {
    pub from: i64,
    pub to: i64,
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

/// The answer to a request that succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Response {
    /// There is nothing to tell, and the history repeats the call's value.
    Done,
    /// `None` if the register has never been written.
    Number(Option<i64>),
    /// The elements of the set, in any order.
    Numbers(Vec<i64>),
    /// By their numbers.
    Accounts(BTreeMap<i64, Account>),
    /// The two accounts afterwards.
    Transferred(BTreeMap<i64, Account>),
    /// The request's steps, with the reads filled in.
    Txn(Vec<MicroOp>),
    /// Goes into the history as it is.
    Other(Value),
}

/// One account of the bank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    pub balance: i64,
    /// How many transfers have touched it. This settles which of those that timed out happened.
    pub version: i64,
}

impl Request {
    /// Its name in the history.
    pub fn f(&self) -> &str {
        match self {
            Self::Read { .. } | Self::ReadAccounts | Self::ReadSet | Self::ReadCounter => "read",
            Self::Write { .. } => "write",
            Self::Cas { .. } => "cas",
            Self::Transfer(_) => "transfer",
            Self::Txn(_) => "txn",
            Self::Insert(_) | Self::Increment(_) => "add",
            Self::Other { f, .. } => f,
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
            Self::Txn(steps) => steps.iter().all(MicroOp::is_read),
            _ => false,
        }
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
            Self::Other { value, .. } => value.serialize(to),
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
