//! Workloads over groups of keys, which ask in what order writes become visible.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::txn::{TxnOperations, check, read_back, read_register};
use super::{Ending, Mix, Operations, Seat, Tables, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{MicroOp, Promise, Request, Schema};
use crate::options::Count;

/// Groups of keys, each key written once and in a transaction of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
struct Groups {
    /// The level to check. Default: what the database promises in the mode being run.
    consistency: Option<Consistency>,
    /// How many keys are in a group.
    group_size: Count<2, 64>,
    /// Spread the keys over so many tables, so that a group spans TiDB's regions.
    tables: Tables,
    /// How often a client starts to read a group, and to write. Default: {read: 1, write: 1}.
    mix: Mix<Self>,
    #[serde(skip)]
    next_key: i64,
    /// What each client does next.
    #[serde(skip)]
    pending: HashMap<usize, Vec<MicroOp>>,
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            consistency: None,
            group_size: Count(3),
            tables: Count(1),
            mix: Mix::default(),
            next_key: 0,
            pending: HashMap::new(),
        }
    }
}

impl Weighted for Groups {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("write", 1)];
}

impl Groups {
    fn group_of(&self, key: i64) -> Range<i64> {
        let size = self.group_size.0 as i64;
        let first = key.max(0) / size * size;
        first..first + size
    }

    /// The group of one of the last `keys` keys. The very last has seldom been written yet.
    fn recent(&self, keys: usize, rng: &mut Rng) -> Range<i64> {
        self.group_of(self.next_key - rng.i64(1..=keys as i64))
    }

    fn check(&self, promise: Promise) -> Settings {
        check("rw-register", self.consistency.unwrap_or(promise.read_or_write_level()))
    }

    fn read_back(&self, reader: Seat) -> Vec<Request> {
        read_back(self.next_key, &Vec::from_iter(self.group_of(self.next_key - 1)), reader, read_register)
    }
}

/// Writes single keys and reads groups, to catch two readers that see two writes in opposite orders.
#[derive(Deserialize, JsonSchema)]
pub struct LongFork(Groups);

impl Workload for LongFork {
    fn schema(&self) -> Schema {
        Schema::Registers { tables: self.0.tables.0 }
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        self.0.check(promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(TxnOperations)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        // A writer reads its group at once, while its write may be visible to it alone.
        if let Some(reads) = self.0.pending.remove(&client.index) {
            return Request::Txn(reads);
        }
        if self.0.mix.draw(client, rng) == "read" {
            return Request::Txn(self.0.recent(client.writers(), rng).map(read_register).collect());
        }
        let key = self.0.next_key;
        self.0.next_key += 1;
        self.0.pending.insert(client.index, self.0.group_of(key).map(read_register).collect());
        Request::Txn(vec![MicroOp::Write(key, 1)])
    }

    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.0.read_back(reader)
    }
}

/// One client writes keys in order, and it and others read them backwards, each in its own transaction.
#[derive(Deserialize, JsonSchema)]
pub struct Sequential(Groups);

impl Workload for Sequential {
    fn schema(&self) -> Schema {
        Schema::Registers { tables: self.0.tables.0 }
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        // The order of a client's own transactions is the whole question.
        let with_sessions = match promise.read_or_write_level() {
            Consistency::StrictSerializable
            | Consistency::StrongSessionSerializable
            | Consistency::Serializable => Consistency::StrongSessionSerializable,
            _ => Consistency::StrongSessionSnapshotIsolation,
        };
        self.0.check(with_sessions.into())
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(TxnOperations)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        // Steps are taken from the end.
        loop {
            if let Some(step) = self.0.pending.get_mut(&client.index).and_then(Vec::pop) {
                return Request::Txn(vec![step]);
            }
            let steps = if self.0.mix.draw(client, rng) == "read" {
                let being_written = client.writers().div_ceil(2) * self.0.group_size.0;
                self.0.recent(being_written, rng).map(read_register).collect()
            } else {
                let group = self.0.group_of(self.0.next_key);
                self.0.next_key = group.end;
                let writes = group.clone().rev().map(|key| MicroOp::Write(key, 1));
                group.map(read_register).chain(writes).collect()
            };
            self.0.pending.insert(client.index, steps);
        }
    }

    fn observe(&mut self, client: Seat, _: &Request, ending: Ending) {
        // The rest would be a new session's.
        if ending == Ending::Info {
            self.0.pending.remove(&client.index);
        }
    }

    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.0.read_back(reader)
    }
}
