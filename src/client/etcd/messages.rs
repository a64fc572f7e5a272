//! A queue and a log in etcd's keys.

use async_trait::async_trait;
use serde_json::json;

use super::EtcdClient;
use crate::client::stored::number;
use crate::client::{Entries, Failure, Kv, MessageLog, Queue, Txn};

/// The key that holds the log's last position.
const TAIL: i64 = -1;
/// The key of position 0. All that follow have as many digits, so that they sort as their numbers do.
const ORIGIN: i64 = 1_000_000_000_000_000;
/// A dequeue that loses a message to another goes on to the next, so many times.
const CANDIDATES: usize = 8;

/// Each message is a key of its own, and their revisions give the order, as in etcd's own recipe.
#[async_trait]
impl Queue for EtcdClient {
    async fn enqueue(&mut self, message: i64) -> Result<(), Failure> {
        self.put(message, message).await
    }

    async fn dequeue(&mut self) -> Result<Option<i64>, Failure> {
        let mut oldest = self.all_keys();
        (oldest["sort_target"], oldest["sort_order"]) = ("MOD".into(), "ASCEND".into());
        oldest["limit"] = CANDIDATES.into();
        let seen = self.read(vec![self.range_step(oldest)]).await?;
        let mut front = Vec::from_iter(&seen);
        front.sort_by_key(|(_, pair)| pair.revision);
        for (&key, pair) in front {
            if self.attempt(vec![self.unchanged(key, &seen)], vec![self.delete_step(key)]).await?.is_some() {
                return Ok(Some(number(&pair.value)));
            }
        }
        if seen.is_empty() { Ok(None) } else { Err(Failure::rejected("others took the messages first")) }
    }
}

#[async_trait]
impl MessageLog for EtcdClient {
    async fn append(&mut self, message: i64) -> Result<i64, Failure> {
        let extend = |before: &Entries| {
            let position = before.get(&TAIL).map_or(0, |tail| tail.value + 1);
            Ok([(TAIL, position), (ORIGIN + position, message)].into())
        };
        Ok(self.modify(&[TAIL], &extend).await?[&TAIL].value)
    }

    async fn poll(&mut self, from: i64, most: usize) -> Result<Vec<(i64, i64)>, Failure> {
        let range =
            json!({ "key": self.key(ORIGIN + from), "range_end": self.key(2 * ORIGIN), "limit": most });
        let pairs = self.read(vec![self.range_step(range)]).await?;
        Ok(pairs.iter().map(|(key, pair)| (key - ORIGIN, number(&pair.value))).collect())
    }
}
