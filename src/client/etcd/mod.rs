//! The capabilities of etcd. Every operation is made of its transactions: conditions, and then steps.

mod gateway;
mod lock;
mod messages;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use base64::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use gateway::Gateway;

use super::stored::{list, number};
use super::{Capability, Change, Client, Entries, Entry, Failure, Kv, MicroOp, Promise, Schema, Txn};
use super::{ChangeFeed, Lock, MessageLog, Queue};
use crate::checker::Consistency;

/// How etcd serves a request that only reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reads {
    /// After asking the leader.
    #[default]
    Linearizable,
    /// From the node's own copy, which may be stale.
    Serializable,
}

impl Reads {
    pub fn promise(self) -> Promise {
        match self {
            Self::Linearizable => Consistency::StrictSerializable.into(),
            Self::Serializable => Consistency::Serializable.into(),
        }
    }
}

pub fn supports(schema: &Schema) -> Result<()> {
    ensure!(schema.tables() == 1, "etcd has no tables; remove `tables`");
    Ok(())
}

/// Keeps key 7 under `NAMESPACE/7`.
pub struct EtcdClient {
    gateway: Gateway,
    prefix: String,
    reads: Reads,
    watcher: Option<watch::Watcher>,
}

/// A key as etcd returned it.
struct Pair {
    value: String,
    /// When it was last written.
    revision: i64,
    /// How often it has been written.
    writes: i64,
}

/// By key. One that is absent has no pair.
type Pairs = BTreeMap<i64, Pair>;

impl EtcdClient {
    pub const CAPABILITIES: [Capability; 6] = [
        Capability::Kv,
        Capability::Txn,
        Capability::Queue,
        Capability::Log,
        Capability::Lock,
        Capability::Watch,
    ];

    pub fn through(gateway: Gateway, namespace: &str, reads: Reads) -> Self {
        Self { gateway, prefix: format!("{namespace}/"), reads, watcher: None }
    }

    fn key(&self, key: i64) -> String {
        BASE64_STANDARD.encode(format!("{}{key}", self.prefix))
    }

    fn key_of(&self, pair: &Value) -> Result<i64> {
        Ok(number(text(&pair["key"])?.trim_start_matches(&self.prefix)))
    }

    fn all_keys(&self) -> Value {
        // `0` is the character after `/`.
        let end = self.prefix.replace('/', "0");
        json!({ "key": BASE64_STANDARD.encode(&self.prefix), "range_end": BASE64_STANDARD.encode(end) })
    }

    fn range_step(&self, mut keys: Value) -> Value {
        keys["serializable"] = (self.reads == Reads::Serializable).into();
        json!({ "request_range": keys })
    }

    /// Reads each key once.
    fn get_steps(&self, keys: &BTreeSet<i64>) -> Vec<Value> {
        keys.iter().map(|key| self.range_step(json!({ "key": self.key(*key) }))).collect()
    }

    fn put_step(&self, key: i64, value: impl ToString) -> Value {
        json!({ "request_put": { "key": self.key(key), "value": BASE64_STANDARD.encode(value.to_string()) } })
    }

    fn delete_step(&self, key: i64) -> Value {
        json!({ "request_delete_range": { "key": self.key(key) } })
    }

    /// Holds if `key` is as it was in `seen`.
    fn unchanged(&self, key: i64, seen: &Pairs) -> Value {
        self.written_at(key, seen.get(&key).map_or(0, |pair| pair.revision))
    }

    /// Holds if `key` was last written at `revision`, or for 0 if it is absent.
    fn written_at(&self, key: i64, revision: i64) -> Value {
        json!({ "key": self.key(key), "target": "MOD", "mod_revision": revision })
    }

    /// Does `steps` atomically if all `conditions` hold, and returns what they read.
    async fn attempt(&self, conditions: Vec<Value>, steps: Vec<Value>) -> Result<Option<Pairs>, Failure> {
        let answer =
            self.gateway.call("/v3/kv/txn", &json!({ "compare": conditions, "success": steps })).await?;
        let mut pairs = Pairs::new();
        for response in answer["responses"].as_array().into_iter().flatten() {
            for pair in response["response_range"]["kvs"].as_array().into_iter().flatten() {
                let key = self.key_of(pair)?;
                let (revision, writes) = (integer(&pair["mod_revision"]), integer(&pair["version"]));
                pairs.insert(key, Pair { value: text(&pair["value"])?, revision, writes });
            }
        }
        Ok((answer["succeeded"] == true).then_some(pairs))
    }

    async fn commit(&self, conditions: Vec<Value>, steps: Vec<Value>) -> Result<Pairs, Failure> {
        self.attempt(conditions, steps)
            .await?
            .ok_or_else(|| Failure::rejected("a key changed after it was read"))
    }

    async fn read(&self, steps: Vec<Value>) -> Result<Pairs, Failure> {
        self.commit(Vec::new(), steps).await.map_err(Failure::before_commit)
    }

    /// Writes `key` if it is absent, and says whether it was.
    async fn create(&self, key: i64, value: i64) -> Result<bool, Failure> {
        let is_absent = self.unchanged(key, &Pairs::new());
        Ok(self.attempt(vec![is_absent], vec![self.put_step(key, value)]).await?.is_some())
    }
}

fn text(field: &Value) -> Result<String> {
    let bytes = BASE64_STANDARD.decode(field.as_str().unwrap_or_default())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The gateway leaves out what is false, empty or zero, and writes numbers as strings.
fn integer(field: &Value) -> i64 {
    number(field.as_str().unwrap_or("0"))
}

fn entries(pairs: &Pairs) -> Entries {
    pairs
        .iter()
        .map(|(key, pair)| (*key, Entry { value: number(&pair.value), version: pair.writes - 1 }))
        .collect()
}

/// The steps with their reads filled in, and the last value of each key written.
fn play(steps: &[MicroOp], seen: &Pairs) -> (Vec<MicroOp>, BTreeMap<i64, String>) {
    let (mut steps, mut written) = (steps.to_vec(), BTreeMap::<i64, String>::new());
    for step in &mut steps {
        let now = written.get(&step.key()).or(seen.get(&step.key()).map(|pair| &pair.value)).cloned();
        match step {
            MicroOp::Read(_, value) => *value = now.as_deref().map(number),
            MicroOp::ReadList(_, elements) => *elements = Some(list(&now.unwrap_or_default())),
            MicroOp::Write(key, value) => drop(written.insert(*key, value.to_string())),
            MicroOp::Append(key, element) => {
                written.insert(*key, now.map_or(element.to_string(), |now| format!("{now},{element}")));
            }
        }
    }
    (steps, written)
}

#[async_trait]
impl Client for EtcdClient {
    fn kv(&mut self) -> Result<&mut dyn Kv, Failure> {
        Ok(self)
    }

    fn txn(&mut self) -> Result<&mut dyn Txn, Failure> {
        Ok(self)
    }

    fn queue(&mut self) -> Result<&mut dyn Queue, Failure> {
        Ok(self)
    }

    fn log(&mut self) -> Result<&mut dyn MessageLog, Failure> {
        Ok(self)
    }

    fn lock(&mut self) -> Result<&mut dyn Lock, Failure> {
        Ok(self)
    }

    fn change_feed(&mut self) -> Result<&mut dyn ChangeFeed, Failure> {
        Ok(self)
    }

    async fn tear_down(&mut self) -> Result<()> {
        let delete = json!({ "request_delete_range": self.all_keys() });
        self.commit(Vec::new(), vec![delete]).await.map(drop).map_err(Failure::into_error)
    }
}

#[async_trait]
impl Kv for EtcdClient {
    async fn get(&mut self, key: i64) -> Result<Option<i64>, Failure> {
        Ok(self.read(self.get_steps(&[key].into())).await?.get(&key).map(|pair| number(&pair.value)))
    }

    async fn put(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        self.commit(Vec::new(), vec![self.put_step(key, value)]).await.map(drop)
    }

    async fn insert(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        if self.create(key, value).await? { Ok(()) } else { Err(Failure::rejected("the key exists")) }
    }

    async fn initialize(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        self.create(key, value).await.map(drop)
    }

    async fn compare_and_set(&mut self, key: i64, old: i64, new: i64) -> Result<bool, Failure> {
        let old = BASE64_STANDARD.encode(old.to_string());
        let holds_old = json!({ "key": self.key(key), "target": "VALUE", "value": old });
        Ok(self.attempt(vec![holds_old], vec![self.put_step(key, new)]).await?.is_some())
    }

    async fn add(&mut self, key: i64, amount: i64) -> Result<(), Failure> {
        let add = |before: &Entries| {
            let entry = before.get(&key).ok_or_else(|| Failure::rejected("the key is missing"))?;
            Ok([(key, entry.value + amount)].into())
        };
        self.modify(&[key], &add).await.map(drop)
    }

    async fn keys(&mut self) -> Result<Vec<i64>, Failure> {
        Ok(self.scan().await?.into_keys().collect())
    }

    async fn scan(&mut self) -> Result<Entries, Failure> {
        Ok(entries(&self.read(vec![self.range_step(self.all_keys())]).await?))
    }
}

#[async_trait]
impl Txn for EtcdClient {
    /// etcd has no append, and takes one write a key. So the steps are played here, on what was read.
    async fn execute(&mut self, steps: &[MicroOp]) -> Result<Vec<MicroOp>, Failure> {
        let keys: BTreeSet<i64> = steps.iter().map(MicroOp::key).collect();
        let gets = self.get_steps(&keys);
        let puts = |seen: &Pairs| -> Vec<Value> {
            play(steps, seen).1.into_iter().map(|(key, value)| self.put_step(key, value)).collect()
        };
        let seen = if steps.iter().all(MicroOp::is_read) {
            self.read(gets).await?
        } else if steps.iter().any(|step| matches!(step, MicroOp::Append(..))) {
            let seen = self.read(gets).await?;
            let conditions = keys.iter().map(|key| self.unchanged(*key, &seen)).collect();
            self.commit(conditions, puts(&seen)).await?;
            seen
        } else {
            self.commit(Vec::new(), [gets, puts(&Pairs::new())].concat()).await?
        };
        Ok(play(steps, &seen).0)
    }

    async fn modify(&mut self, keys: &[i64], change: &Change<'_>) -> Result<Entries, Failure> {
        let mut keys = BTreeSet::from_iter(keys.iter().copied());
        let seen = self.read(self.get_steps(&keys)).await?;
        let before = entries(&seen);
        let writes = change(&before).map_err(Failure::before_commit)?;
        keys.extend(writes.keys());
        let conditions = keys.iter().map(|key| self.unchanged(*key, &seen)).collect();
        self.commit(conditions, writes.iter().map(|(key, value)| self.put_step(*key, value)).collect())
            .await?;
        Ok(writes.into_iter().map(|(key, value)| (key, Entry::after(before.get(&key), value))).collect())
    }
}
