//! The `predicate` workload: transactions that insert rows into ranges and select those ranges, to show phantoms.

use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::txn::{WRITERS, check};
use super::{Mix, Operations, Seat, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Dialect, Failure, Promise, Request, Response, Rows, Schema, Sql};
use crate::options::Count;

/// Transactions that insert rows and select ranges of them. Shows phantoms, which repeatable read allows.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Predicate {
    /// The level to check. Default: what the database promises in the mode being run.
    consistency: Option<Consistency>,
    /// How many ranges are in use at a time.
    ranges: Count<1, 10_000>,
    /// After so many inserts a range is retired, which keeps selects short.
    rows_per_range: Count<1, 1000>,
    /// The most steps in one transaction.
    max_length: Count<1, 64>,
    /// The weights of the steps of a transaction. Default: {read: 4, insert: 3, update: 1}.
    mix: Mix<Self>,
    #[serde(skip)]
    live: Vec<Span>,
    /// How many ranges have been opened.
    #[serde(skip)]
    opened: i64,
    /// The last value that was written. No two writes have the same.
    #[serde(skip)]
    value: i64,
}

/// A range that is in use.
struct Span {
    number: i64,
    /// Its keys, in the order in which they are inserted. That is random, so rows land between others too.
    keys: Vec<i64>,
    inserted: usize,
}

impl Default for Predicate {
    fn default() -> Self {
        let (ranges, rows_per_range, max_length) = (Count(4), Count(16), Count(4));
        let (mix, live) = Default::default();
        Self { consistency: None, ranges, rows_per_range, max_length, mix, live, opened: 0, value: 0 }
    }
}

impl Weighted for Predicate {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 4), ("insert", 3), ("update", 1)];
}

impl Predicate {
    fn bounds(&self, range: i64) -> [i64; 2] {
        let rows = self.rows_per_range.0 as i64;
        [range * rows, (range + 1) * rows - 1]
    }

    fn select(&self, range: i64) -> Value {
        json!(["select", self.bounds(range), null])
    }

    fn step(&mut self, client: Seat, rng: &mut Rng) -> Value {
        while self.live.len() < self.ranges.0 {
            let [low, high] = self.bounds(self.opened);
            let mut keys = Vec::from_iter(low..=high);
            rng.shuffle(&mut keys);
            self.live.push(Span { number: self.opened, keys, inserted: 0 });
            self.opened += 1;
        }
        let (slot, kind) = (rng.usize(..self.live.len()), self.mix.draw(client, rng));
        if kind == "read" {
            return self.select(self.live[slot].number);
        }
        self.value += 1;
        let span = &mut self.live[slot];
        if kind == "update" && span.inserted > 0 {
            return json!(["w", span.keys[rng.usize(..span.inserted)], self.value]);
        }
        let insert = json!(["insert", span.keys[span.inserted], self.value]);
        span.inserted += 1;
        if span.inserted == span.keys.len() {
            self.live.swap_remove(slot);
        }
        insert
    }
}

fn transaction(steps: Vec<Value>) -> Request {
    let only_reads = steps.iter().all(|step| step[0] == "select");
    let (f, value) = ("txn".to_owned(), Value::Array(steps));
    if only_reads { Request::Query { f, value } } else { Request::Other { f, value } }
}

impl Workload for Predicate {
    fn schema(&self) -> Schema {
        Schema::Other("predicate".to_owned())
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        check("predicate", self.consistency.unwrap_or(promise.transactions))
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(PredicateOperations)
    }

    fn clients(&self, nodes: usize) -> usize {
        Seat::enough_for(WRITERS, nodes)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        transaction((0..rng.usize(1..=self.max_length.0)).map(|_| self.step(client, rng)).collect())
    }

    /// Selects every range once, shared among the readers, and those still in use by each of them.
    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        const PER_TRANSACTION: usize = 8;
        let share = (reader.index as i64..self.opened).step_by(reader.clients);
        let ranges = Vec::from_iter(share.chain(self.live.iter().map(|span| span.number)));
        let selects = |ranges: &[i64]| transaction(ranges.iter().map(|&range| self.select(range)).collect());
        ranges.chunks(PER_TRANSACTION).map(selects).collect()
    }
}

struct PredicateOperations;

#[async_trait]
impl Operations for PredicateOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Sql]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        let (mut steps, sql): (Vec<Step>, _) = (request.value()?, client.sql()?);
        let statements = (0..).zip(&steps).map(|(place, step)| statement(sql, step, place + steps.len()));
        let statements: Vec<String> =
            statements.collect::<Option<_>>().ok_or_else(|| Failure::unsupported(request))?;
        for ((f, _, value), found) in steps.iter_mut().zip(sql.transaction(&statements).await?) {
            if f == "select" {
                *value = rows(found);
            }
        }
        Ok(Response::Other(json!(steps)))
    }
}

/// What is done, the key or the range, and the value or the rows.
type Step = (String, Value, Value);

/// A database guards each way of finding rows by other locks, so `variant` picks among them: the primary key,
/// the secondary index, and a condition that neither can serve.
fn statement(sql: &dyn Sql, (f, target, value): &Step, variant: usize) -> Option<String> {
    let table = sql.table(0);
    if f == "select" {
        let column = ["id", "sk", "id", "sk", "id + 0"][variant % 5];
        let (low, high) = (target[0].as_i64()?, target[1].as_i64()?);
        return Some(format!("SELECT id, val FROM {table} WHERE {column} BETWEEN {low} AND {high}"));
    }
    let (key, value) = (target.as_i64()?, value.as_i64()?);
    let insert = format!("INSERT INTO {table} (id, sk, val) VALUES ({key}, {key}, {value})");
    // The insert of a row may have failed, and an update must take effect even so.
    Some(match (f.as_str(), sql.dialect()) {
        ("insert", _) => insert,
        (_, Dialect::Mysql) => format!("{insert} ON DUPLICATE KEY UPDATE val = {value}"),
        (_, Dialect::Postgres) => format!("{insert} ON CONFLICT (id) DO UPDATE SET val = {value}"),
    })
}

/// By key. A column that is no number stays text, so that the checker reports it as garbage.
fn rows(found: Rows) -> Value {
    let cell = |text: String| text.parse::<i64>().map_or(Value::String(text), Value::from);
    let mut rows: Vec<Value> =
        found.rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect();
    rows.sort_by_key(|row| row[0].as_i64());
    Value::Array(rows)
}
