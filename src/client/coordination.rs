//! The capabilities by which clients pass messages and take turns. Messages, keys and values are integers.

use std::time::Duration;

use async_trait::async_trait;

use super::Failure;

/// One queue, first in and first out, which is empty at first.
#[async_trait]
pub trait Queue: Send {
    /// Adds `message` at the back.
    async fn enqueue(&mut self, message: i64) -> Result<(), Failure>;

    /// Removes the message at the front, for good. `None` if the queue is empty; it does not wait for one.
    async fn dequeue(&mut self) -> Result<Option<i64>, Failure>;
}

/// One log, which is empty at first. Its positions are 0 or more, and rise, but need not be consecutive.
#[async_trait]
pub trait MessageLog: Send {
    /// Adds `message` at the end, and returns its position.
    async fn append(&mut self, message: i64) -> Result<i64, Failure>;

    /// The first messages at `from` or later, each after its position, as the database sent them.
    /// It returns at `most` so many, and none only if there is none.
    async fn poll(&mut self, from: i64, most: usize) -> Result<Vec<(i64, i64)>, Failure>;
}

/// One lock, and one value that it guards, which is absent at first.
#[async_trait]
pub trait Lock: Send {
    /// Takes the lock for `lease`, which is never renewed, and returns a token that is higher than any before.
    /// It is rejected if the lock is held.
    async fn acquire(&mut self, lease: Duration) -> Result<i64, Failure>;

    /// Frees the lock. It is rejected if that is no longer held under `token`.
    async fn release(&mut self, token: i64) -> Result<(), Failure>;

    /// Sets the guarded value to `token`. If `fenced`, the database must reject it, in the same atomic step,
    /// if a later holder may have written.
    async fn write_guarded(&mut self, token: i64, fenced: bool) -> Result<(), Failure>;

    /// The guarded value. Reading it takes no lock.
    async fn read_guarded(&mut self) -> Result<Option<i64>, Failure>;
}

/// What a watcher is told.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum Watched {
    /// Each is a revision, with a key and its new value, or `None` if it was deleted.
    Changes(Vec<(i64, (i64, Option<i64>))>),
    /// The changes that were asked for are gone.
    Compacted {
        /// The first revision that can still be watched from.
        compacted: i64,
    },
}

/// Keys whose changes can be watched. Each change has a revision of its own, higher than any before.
#[async_trait]
pub trait ChangeFeed: Send {
    /// Writes `key`, or deletes it for `None`, and returns the revision. To delete an absent key is rejected.
    async fn change(&mut self, key: i64, value: Option<i64>) -> Result<i64, Failure>;

    /// The next changes from revision `from` on, as the database sent them. It waits briefly, and may return none.
    ///
    /// Keep the stream open for as long as each call goes on from the one before, since many bugs need a
    /// watcher that stays connected through a fault.
    async fn watch(&mut self, from: i64) -> Result<Watched, Failure>;
}
