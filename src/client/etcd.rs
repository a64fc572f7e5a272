//! etcd, through its JSON gateway.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use base64::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Failure, http, list, number};
use crate::checker::Consistency;
use crate::workload::{Account, MicroOp, Promise, Request, Response, Schema, Transfer};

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
    super::refuse_unknown(schema)
}

pub struct EtcdClient {
    http: reqwest::Client,
    url: String,
    prefix: String,
    schema: Schema,
    reads: Reads,
}

/// A key as read. One that is absent has no entry.
struct Entry {
    value: String,
    /// When it was last written.
    revision: i64,
    /// How often it has been written.
    writes: i64,
}

type Entries = BTreeMap<i64, Entry>;

impl EtcdClient {
    pub fn new(host: &str, port: u16, namespace: &str, schema: &Schema, reads: Reads) -> Result<Self> {
        let (url, prefix) = (http::url(host, port, "/v3/kv/txn"), format!("{namespace}/"));
        Ok(Self { http: http::client()?, url, prefix, schema: schema.clone(), reads })
    }

    fn key(&self, key: i64) -> String {
        BASE64_STANDARD.encode(format!("{}{key}", self.prefix))
    }

    fn all_keys(&self) -> Value {
        // `0` is the character after `/`.
        let end = self.prefix.replace('/', "0");
        json!({ "key": BASE64_STANDARD.encode(&self.prefix), "range_end": BASE64_STANDARD.encode(end) })
    }

    fn range(&self, mut keys: Value) -> Value {
        keys["serializable"] = (self.reads == Reads::Serializable).into();
        json!({ "request_range": keys })
    }

    fn get(&self, key: i64) -> Value {
        self.range(json!({ "key": self.key(key) }))
    }

    fn put(&self, key: i64, value: impl ToString) -> Value {
        json!({ "request_put": { "key": self.key(key), "value": BASE64_STANDARD.encode(value.to_string()) } })
    }

    /// Holds if `key` is as it was in `seen`.
    fn unchanged(&self, key: i64, seen: &Entries) -> Value {
        let revision = seen.get(&key).map_or(0, |entry| entry.revision);
        json!({ "key": self.key(key), "target": "MOD", "mod_revision": revision })
    }

    /// Does `steps` atomically if all `conditions` hold, and returns what they read.
    async fn txn(&self, conditions: Vec<Value>, steps: Vec<Value>) -> Result<Option<Entries>, Failure> {
        let request = self.http.post(&self.url).json(&json!({ "compare": conditions, "success": steps }));
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => Failure::from(error.without_url()).before_commit(),
            false => Failure::from(error.without_url()),
        })?;
        let (status, body) = (response.status(), response.json::<Value>().await?);
        // Even a time-out or a change of leader leaves a proposal that may yet be committed.
        if !status.is_success() || body["header"].is_null() {
            let message = body["message"].as_str().or(body["error"].as_str());
            return Err(Failure::Unknown(message.map_or_else(|| format!("HTTP {status}"), str::to_owned)));
        }
        // The gateway leaves out what is false, empty or zero, and writes numbers as strings.
        let text = |field: &Value| {
            let bytes = BASE64_STANDARD.decode(field.as_str().unwrap_or_default())?;
            anyhow::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let integer = |field: &Value| number(field.as_str().unwrap_or("0"));
        let mut entries = Entries::new();
        for response in body["responses"].as_array().into_iter().flatten() {
            for pair in response["response_range"]["kvs"].as_array().into_iter().flatten() {
                let key = number(text(&pair["key"])?.trim_start_matches(&self.prefix));
                let (revision, writes) = (integer(&pair["mod_revision"]), integer(&pair["version"]));
                entries.insert(key, Entry { value: text(&pair["value"])?, revision, writes });
            }
        }
        Ok((body["succeeded"] == true).then_some(entries))
    }

    async fn commit(&self, conditions: Vec<Value>, steps: Vec<Value>) -> Result<Entries, Failure> {
        let conflict = || Failure::Rejected("a key changed after it was read".to_owned());
        self.txn(conditions, steps).await?.ok_or_else(conflict)
    }

    async fn read(&self, steps: Vec<Value>) -> Result<Entries, Failure> {
        self.commit(Vec::new(), steps).await.map_err(Failure::before_commit)
    }

    async fn read_number(&self, key: i64) -> Result<Response, Failure> {
        Ok(Response::Number(
            self.read(vec![self.get(key)]).await?.get(&key).map(|entry| number(&entry.value)),
        ))
    }

    async fn write(&self, conditions: Vec<Value>, key: i64, value: i64) -> Result<Response, Failure> {
        self.commit(conditions, vec![self.put(key, value)]).await.map(|_| Response::Done)
    }

    async fn transfer(&self, transfer: &Transfer) -> Result<Response, Failure> {
        let keys = [transfer.from, transfer.to];
        let seen = self.read(keys.map(|key| self.get(key)).into()).await?;
        let [Some(from), Some(to)] = keys.map(|key| seen.get(&key).map(account)) else {
            return Err(Failure::Rejected("an account is missing".to_owned()));
        };
        let after = transfer.apply(from, to).ok_or_else(Failure::overdraft)?;
        let puts = after.iter().map(|(key, account)| self.put(*key, account.balance)).collect();
        self.commit(keys.map(|key| self.unchanged(key, &seen)).into(), puts).await?;
        Ok(Response::Transferred(after))
    }

    /// etcd has no append, and takes one write a key. So the steps are played here, on what was read.
    async fn transaction(&self, steps: &[MicroOp]) -> Result<Response, Failure> {
        let keys: BTreeSet<i64> = steps.iter().map(MicroOp::key).collect();
        let gets = || keys.iter().map(|key| self.get(*key));
        let puts = |seen: &Entries| play(steps, seen).1.into_iter().map(|(key, value)| self.put(key, value));
        let seen = if steps.iter().all(MicroOp::is_read) {
            self.read(gets().collect()).await?
        } else if steps.iter().any(|step| matches!(step, MicroOp::Append(..))) {
            let seen = self.read(gets().collect()).await?;
            let conditions = keys.iter().map(|key| self.unchanged(*key, &seen)).collect();
            self.commit(conditions, puts(&seen).collect()).await?;
            seen
        } else {
            self.commit(Vec::new(), gets().chain(puts(&Entries::new())).collect()).await?
        };
        Ok(Response::Txn(play(steps, &seen).0))
    }
}

/// The steps with their reads filled in, and the last value of each key written.
fn play(steps: &[MicroOp], seen: &Entries) -> (Vec<MicroOp>, BTreeMap<i64, String>) {
    let (mut steps, mut written) = (steps.to_vec(), BTreeMap::<i64, String>::new());
    for step in &mut steps {
        let now = written.get(&step.key()).or(seen.get(&step.key()).map(|entry| &entry.value)).cloned();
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

fn account(entry: &Entry) -> Account {
    Account { balance: number(&entry.value), version: entry.writes - 1 }
}

#[async_trait]
impl Client for EtcdClient {
    async fn set_up(&mut self) -> Result<()> {
        let puts = match self.schema {
            Schema::Bank { accounts, balance, .. } => {
                (0..accounts as i64).map(|key| self.put(key, balance)).collect()
            }
            Schema::Counter => vec![self.put(0, 0)],
            _ => Vec::new(),
        };
        // Only once, even if an earlier try arrives late.
        self.txn(vec![self.unchanged(0, &Entries::new())], puts).await.map(drop).map_err(Failure::into_error)
    }

    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        let register = request.key().unwrap_or_default();
        match request {
            Request::Read { .. } | Request::ReadCounter => self.read_number(register).await,
            Request::Write { value, .. } => self.write(Vec::new(), register, *value).await,
            Request::Cas { old, new, .. } => {
                let old = BASE64_STANDARD.encode(old.to_string());
                let holds_old = json!({ "key": self.key(register), "target": "VALUE", "value": old });
                let done = self.txn(vec![holds_old], vec![self.put(register, new)]).await?;
                done.map(|_| Response::Done).ok_or_else(Failure::mismatch)
            }
            Request::ReadAccounts => {
                let entries = self.read(vec![self.range(self.all_keys())]).await?;
                Ok(Response::Accounts(entries.iter().map(|(key, entry)| (*key, account(entry))).collect()))
            }
            Request::Transfer(transfer) => self.transfer(transfer).await,
            Request::Txn(steps) => self.transaction(steps).await,
            Request::Insert(element) => self.write(Vec::new(), *element, *element).await,
            Request::ReadSet => Ok(Response::Numbers(
                self.read(vec![self.range(self.all_keys())]).await?.into_keys().collect(),
            )),
            Request::Increment(amount) => {
                let seen = self.read(vec![self.get(0)]).await?;
                let sum = seen.get(&0).map_or(0, |entry| number(&entry.value)) + amount;
                self.write(vec![self.unchanged(0, &seen)], 0, sum).await
            }
            Request::Other { .. } => Err(Failure::unsupported(request)),
        }
    }

    async fn tear_down(&mut self) -> Result<()> {
        let delete = json!({ "request_delete_range": self.all_keys() });
        self.commit(Vec::new(), vec![delete]).await.map(drop).map_err(Failure::into_error)
    }
}
