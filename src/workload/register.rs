//! The `register` workload.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::suspects::Suspects;
use super::{Ending, Mix, Operations, Seat, Weighted, Workload};
use crate::checker::Settings;
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema};
use crate::options::Count;

/// More than this on one register make the check slow, and find no more.
const CLIENTS_PER_KEY: usize = 10;

/// Reads, writes and compare-and-sets of single keys, checked for linearizability.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Register {
    /// How many independent registers. Default: one for every ten clients.
    keys: Option<Count<1, 100_000>>,
    /// The weights of the operations. Default: {read: 2, write: 1, cas: 1}.
    mix: Mix<Self>,
    /// No value is written twice, so a read tells which write it saw, even one that timed out.
    #[serde(skip)]
    last_written: i64,
    #[serde(skip)]
    last_seen: HashMap<Option<i64>, i64>,
    #[serde(skip)]
    suspects: Suspects,
}

impl Weighted for Register {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 2), ("write", 1), ("cas", 1)];
}

impl Register {
    fn keys(&self, clients: usize) -> usize {
        self.keys.map_or(clients.div_ceil(CLIENTS_PER_KEY), |keys| keys.0)
    }

    /// Neighbouring writers, which talk to different nodes, share a key. Other clients visit every key.
    fn key(&self, client: Seat, rng: &mut Rng) -> Option<i64> {
        let keys = self.keys(client.clients);
        let key = match self.keys.is_some() || client.only_reads() {
            true => rng.usize(..keys),
            false => client.index * keys / client.writers(),
        };
        (keys > 1).then_some(key as i64)
    }
}

impl Workload for Register {
    fn schema(&self) -> Schema {
        Schema::Registers { tables: 1 }
    }

    fn check(&self, clients: usize, _: Promise) -> Settings {
        Settings { independent: self.keys(clients) > 1, final_reads: true, ..Settings::new("cas-register") }
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(RegisterOperations)
    }

    /// As many as one register takes.
    fn clients(&self, nodes: usize) -> usize {
        CLIENTS_PER_KEY.max(Seat::enough_for(2, nodes))
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        let key = self.key(client, rng);
        let kind = self.mix.draw(client, rng);
        if self.suspects.must_read(client) || kind == "read" {
            return Request::Read { key };
        }
        self.last_written += 1;
        // Until a register is known to hold something, there is nothing to compare it with.
        match self.last_seen.get(&key) {
            Some(&old) if kind == "cas" => Request::Cas { key, old, new: self.last_written },
            _ => Request::Write { key, value: self.last_written },
        }
    }

    fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        self.suspects.observe(client, request, ending);
        if let (Request::Write { value, .. } | Request::Cas { new: value, .. }, Ending::Ok(_))
        | (_, Ending::Ok(Response::Number(Some(value)))) = (request, ending)
        {
            self.last_seen.insert(request.key(), *value);
        }
    }

    fn final_requests(&mut self, _: Seat) -> Vec<Request> {
        let mut keys: Vec<_> = self.last_seen.keys().copied().collect();
        keys.sort_unstable();
        keys.into_iter().map(|key| Request::Read { key }).collect()
    }
}

pub(super) struct RegisterOperations;

#[async_trait]
impl Operations for RegisterOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Kv]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        let (kv, key) = (client.kv()?, request.key().unwrap_or_default());
        match *request {
            Request::Read { .. } => kv.get(key).await.map(Response::Number),
            Request::Write { value, .. } => kv.put(key, value).await.map(|()| Response::Done),
            Request::Cas { old, new, .. } => match kv.compare_and_set(key, old, new).await? {
                true => Ok(Response::Done),
                false => Err(Failure::rejected("the register holds another value")),
            },
            _ => Err(Failure::unsupported(request)),
        }
    }
}
