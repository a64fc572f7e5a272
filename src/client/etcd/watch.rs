//! etcd's watch, on a stream that stays open from one request to the next.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::gateway::Answers;
use super::{EtcdClient, integer, text};
use crate::client::stored::number;
use crate::client::{ChangeFeed, Failure, Watched};

/// A request ends after so long, or once it has so many changes.
const WAIT: Duration = Duration::from_millis(50);
const BATCH: usize = 1000;

pub struct Watcher {
    answers: Answers,
    /// The revision after the highest that it has returned.
    next: i64,
}

/// A key, and its new value unless it was deleted.
type KeyChange = (i64, Option<i64>);

impl EtcdClient {
    async fn open_watch(&self, from: i64) -> Result<Watcher, Failure> {
        let mut request = self.all_keys();
        // 0 would mean "from now on".
        request["start_revision"] = from.max(1).into();
        let answers = self.gateway.stream("/v3/watch", &json!({ "create_request": request })).await?;
        Ok(Watcher { answers, next: from })
    }

    fn changes_in(&self, answer: &Value) -> Result<Vec<(i64, KeyChange)>> {
        let change = |event: &Value| {
            let (pair, is_delete) = (&event["kv"], event["type"] == "DELETE");
            let value = (!is_delete).then_some(number(&text(&pair["value"])?));
            Ok((integer(&pair["mod_revision"]), (self.key_of(pair)?, value)))
        };
        answer["events"].as_array().into_iter().flatten().map(change).collect()
    }

    /// Gathers what arrives in a short while. A watcher that has been cancelled is not kept.
    async fn listen(&mut self, mut watcher: Watcher) -> Result<Watched> {
        let (mut changes, deadline) = (Vec::new(), Instant::now() + WAIT);
        while changes.len() < BATCH {
            let Ok(answer) = timeout_at(deadline, watcher.answers.next()).await else { break };
            let answer = answer?;
            changes.extend(self.changes_in(&answer)?);
            match (answer["canceled"] == true, integer(&answer["compact_revision"])) {
                (false, 0) => {}
                // The next request opens a new watch, and is told again.
                _ if !changes.is_empty() => return Ok(Watched::Changes(changes)),
                (_, 0) => bail!("etcd cancelled the watch: {}", answer["cancel_reason"]),
                (_, compacted) => return Ok(Watched::Compacted { compacted }),
            }
        }
        watcher.next = changes.iter().map(|(revision, _)| revision + 1).fold(watcher.next, i64::max);
        self.watcher = Some(watcher);
        Ok(Watched::Changes(changes))
    }
}

#[async_trait]
impl ChangeFeed for EtcdClient {
    async fn change(&mut self, key: i64, value: Option<i64>) -> Result<i64, Failure> {
        let step = value.map_or_else(|| self.delete_step(key), |value| self.put_step(key, value));
        let answer = self.gateway.call("/v3/kv/txn", &json!({ "success": [step] })).await?;
        if value.is_none() && integer(&answer["responses"][0]["response_delete_range"]["deleted"]) == 0 {
            return Err(Failure::rejected("the key is missing"));
        }
        Ok(integer(&answer["header"]["revision"]))
    }

    async fn watch(&mut self, from: i64) -> Result<Watched, Failure> {
        let watcher = match self.watcher.take().filter(|watcher| watcher.next == from) {
            Some(watcher) => watcher,
            None => self.open_watch(from).await.map_err(Failure::before_commit)?,
        };
        self.listen(watcher).await.map_err(|error| Failure::from(error).before_commit())
    }
}
