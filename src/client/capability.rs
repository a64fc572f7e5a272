//! What a protocol can do, in terms that are the same for every database.
//!
//! Keys and values are integers. [`Kv`], [`Txn`] and [`Sql`] all work on the same keys.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;

use super::{Failure, MicroOp};

/// The name of something that a [`Client`](super::Client) offers, and that a workload needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Atomic operations on single keys: [`Kv`].
    Kv,
    /// Transactions over several keys: [`Txn`].
    Txn,
    /// Statements of the workload's own: [`Sql`].
    Sql,
    /// A queue of messages: [`Queue`](super::Queue).
    Queue,
    /// Messages that are read by position: [`MessageLog`](super::MessageLog).
    Log,
    /// A lock with a lease: [`Lock`](super::Lock).
    Lock,
    /// Keys whose changes can be watched: [`ChangeFeed`](super::ChangeFeed).
    Watch,
    /// Takes any request as data, in [`Client::invoke`](super::Client::invoke), so it can serve any workload.
    Requests,
}

impl Capability {
    pub(super) fn missing(self) -> Failure {
        Failure::Rejected(format!("this client lacks the capability `{self}`"))
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Kv => "kv",
            Self::Txn => "txn",
            Self::Sql => "sql",
            Self::Queue => "queue",
            Self::Log => "log",
            Self::Lock => "lock",
            Self::Watch => "watch",
            Self::Requests => "requests",
        })
    }
}

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// What was last written.
    pub value: i64,
    /// How many times the key has been written since it was created.
    pub version: i64,
}

impl Entry {
    /// What a key holds once `value` has been written over `old`.
    pub fn after(old: Option<&Self>, value: i64) -> Self {
        Self { value, version: old.map_or(0, |old| old.version + 1) }
    }
}

/// Entries by key. A key that is absent has none.
pub type Entries = BTreeMap<i64, Entry>;

/// Operations that are each atomic. A failed read is never [`Failure::Unknown`], as it changes nothing.
#[async_trait]
pub trait Kv: Send {
    /// The value of `key`, or `None` if it is absent.
    async fn get(&mut self, key: i64) -> Result<Option<i64>, Failure>;

    /// Writes `key`, whether or not it is there.
    async fn put(&mut self, key: i64, value: i64) -> Result<(), Failure>;

    /// Creates `key`. It is rejected if the key is there.
    async fn insert(&mut self, key: i64, value: i64) -> Result<(), Failure>;

    /// Creates `key` unless it is there. For a workload's first data, as it is safe to repeat.
    async fn initialize(&mut self, key: i64, value: i64) -> Result<(), Failure>;

    /// Writes `new` if `key` holds `old`, and says whether it did.
    async fn compare_and_set(&mut self, key: i64, old: i64, new: i64) -> Result<bool, Failure>;

    /// Adds to the value of `key`. It is rejected if the key is absent.
    async fn add(&mut self, key: i64, amount: i64) -> Result<(), Failure>;

    /// Every key, in any order, from one snapshot.
    async fn keys(&mut self) -> Result<Vec<i64>, Failure>;

    /// Every entry, from one snapshot.
    async fn scan(&mut self) -> Result<Entries, Failure>;
}

/// From the entries that a transaction has read to the values that it writes, by key. A failure rolls it back.
pub type Change<'a> = dyn Fn(&Entries) -> Result<BTreeMap<i64, i64>, Failure> + Sync + 'a;

/// Transactions, at the isolation level that the test has chosen.
#[async_trait]
pub trait Txn: Send {
    /// Does `steps` in one transaction, and returns them with the reads filled in.
    async fn execute(&mut self, steps: &[MicroOp]) -> Result<Vec<MicroOp>, Failure>;

    /// Reads `keys` and writes what `change` makes of them, in one transaction. Returns the entries written.
    ///
    /// The reads lock their keys, or are checked at the commit, unless the test has `locking-reads: false`.
    async fn modify(&mut self, keys: &[i64], change: &Change<'_>) -> Result<Entries, Failure>;
}

/// A kind of SQL, and the protocol that carries it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Dialect {
    /// That of MySQL, MariaDB and TiDB.
    Mysql,
    /// That of PostgreSQL.
    Postgres,
}

impl Dialect {
    /// What comes between an `INSERT` and the assignments to make instead, if its `id` is taken.
    pub(super) fn on_conflict(self) -> &'static str {
        match self {
            Self::Mysql => "ON DUPLICATE KEY UPDATE",
            Self::Postgres => "ON CONFLICT (id) DO UPDATE SET",
        }
    }
}

/// What a statement returned.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rows {
    /// The columns of each row, as text. NULL is empty.
    pub rows: Vec<Vec<String>>,
    /// How many rows a write matched, whether or not it changed them.
    pub matched: u64,
}

/// Statements that a workload writes itself. The client begins, commits and rolls back, and sorts the errors.
#[async_trait]
pub trait Sql: Send {
    /// Which SQL the server speaks.
    fn dialect(&self) -> Dialect;

    /// The table that holds `key`. Its columns are `id` (the key), `sk` (the key again, in a secondary index),
    /// `val`, `items` (a list, as `1,2,3`) and `version`. Name those that you use: the `ddl` fault adds more.
    fn table(&self, key: i64) -> String;

    /// Runs one statement, which commits by itself.
    async fn statement(&mut self, statement: &str) -> Result<Rows, Failure>;

    /// Runs `statements` in one transaction, and returns what each returned.
    async fn transaction(&mut self, statements: &[String]) -> Result<Vec<Rows>, Failure>;
}
