//! The `list-append` and `rw-register` workloads: transactions, judged by the isolation checker.

use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mix, Operations, Seat, Tables, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure, MicroOp, Promise, Request, Response, Schema};
use crate::options::Count;

/// How many clients write by default. Most bugs of isolation need three or more transactions to overlap.
pub(super) const WRITERS: usize = 30;

/// Random transactions over a few keys at a time. No key gets the same value twice.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
struct Transactions {
    /// The level to check. Default: what the database promises in the mode being run.
    consistency: Option<Consistency>,
    /// How many keys are in use at a time.
    keys: Count<1, 10_000>,
    /// The most reads and writes in one transaction. rw-register adds a read before most writes.
    max_length: Count<1, 64>,
    /// After so many writes a key is retired, which keeps reads short.
    writes_per_key: Count<1, 1000>,
    /// Spread the keys over so many tables, so that TiDB's transactions span regions.
    tables: Tables,
    /// The weights of the steps of a transaction. Default: {read: 1, write: 1}.
    mix: Mix<Self>,
    /// Each key in use, with the number of writes to it so far.
    #[serde(skip)]
    live: Vec<(i64, i64)>,
    #[serde(skip)]
    next_key: i64,
}

impl Default for Transactions {
    fn default() -> Self {
        let (keys, max_length, writes_per_key, tables) = (Count(8), Count(4), Count(32), Count(1));
        let (mix, live) = Default::default();
        Self { consistency: None, keys, max_length, writes_per_key, tables, mix, live, next_key: 0 }
    }
}

impl Weighted for Transactions {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("write", 1)];
}

impl Transactions {
    fn steps(
        &mut self,
        client: Seat,
        rng: &mut Rng,
        read: fn(i64) -> MicroOp,
        write: fn(i64, i64) -> MicroOp,
    ) -> Vec<MicroOp> {
        let mut steps = Vec::new();
        for _ in 0..rng.usize(1..=self.max_length.0) {
            while self.live.len() < self.keys.0 {
                self.live.push((self.next_key, 0));
                self.next_key += 1;
            }
            let slot = rng.usize(..self.live.len());
            let (key, writes) = &mut self.live[slot];
            if self.mix.draw(client, rng) == "read" {
                steps.push(read(*key));
                continue;
            }
            *writes += 1;
            steps.push(write(*key, *writes));
            if *writes == self.writes_per_key.0 as i64 {
                self.live.swap_remove(slot);
            }
        }
        steps
    }

    fn check(&self, model: &str, promise: Promise) -> Settings {
        check(model, self.consistency.unwrap_or(promise.transactions))
    }

    fn read_back(&self, reader: Seat, read: fn(i64) -> MicroOp) -> Vec<Request> {
        let live: Vec<i64> = self.live.iter().map(|(key, _)| *key).collect();
        read_back(self.next_key, &live, reader, read)
    }
}

pub(super) fn check(model: &str, level: Consistency) -> Settings {
    Settings { consistency: Some(level), final_reads: true, ..Settings::new(model) }
}

/// Reads every key below `keys` once, shared among the readers, and the `latest` by each of them.
pub(super) fn read_back(keys: i64, latest: &[i64], reader: Seat, read: fn(i64) -> MicroOp) -> Vec<Request> {
    const PER_TRANSACTION: usize = 16;
    let all: Vec<i64> = (0..keys).collect();
    let share = all.chunks(PER_TRANSACTION).skip(reader.index).step_by(reader.clients);
    let txn = |keys: &[i64]| Request::Txn(keys.iter().copied().map(read).collect());
    share.chain(latest.chunks(PER_TRANSACTION)).map(txn).collect()
}

fn read_list(key: i64) -> MicroOp {
    MicroOp::ReadList(key, None)
}

pub(super) fn read_register(key: i64) -> MicroOp {
    MicroOp::Read(key, None)
}

/// Transactions that read and append to lists: the sharpest test of an isolation level.
#[derive(Deserialize, JsonSchema)]
pub struct ListAppend(Transactions);

impl Workload for ListAppend {
    fn schema(&self) -> Schema {
        Schema::Lists { tables: self.0.tables.0 }
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        self.0.check("list-append", promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(TxnOperations)
    }

    fn clients(&self, nodes: usize) -> usize {
        Seat::enough_for(WRITERS, nodes)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        Request::Txn(self.0.steps(client, rng, read_list, MicroOp::Append))
    }

    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.0.read_back(reader, read_list)
    }
}

/// Transactions that read and overwrite registers, for databases that cannot append.
#[derive(Deserialize, JsonSchema)]
pub struct RwRegister(Transactions);

impl Workload for RwRegister {
    fn schema(&self) -> Schema {
        Schema::Registers { tables: self.0.tables.0 }
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        self.0.check("rw-register", promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(TxnOperations)
    }

    fn clients(&self, nodes: usize) -> usize {
        Seat::enough_for(WRITERS, nodes)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        let mut steps: Vec<MicroOp> = Vec::new();
        for step in self.0.steps(client, rng, read_register, MicroOp::Write) {
            // Only a read tells what a write replaced. Without it, write skew and lost updates hide.
            if !step.is_read() && steps.iter().all(|earlier| earlier.key() != step.key()) && rng.u8(..8) > 0 {
                steps.push(read_register(step.key()));
            }
            steps.push(step);
        }
        Request::Txn(steps)
    }

    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.0.read_back(reader, read_register)
    }
}

pub(super) struct TxnOperations;

#[async_trait]
impl Operations for TxnOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Txn]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        let Request::Txn(steps) = request else { return Err(Failure::unsupported(request)) };
        client.txn()?.execute(steps).await.map(Response::Txn)
    }
}
