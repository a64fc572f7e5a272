//! The `counter` workload.

use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mix, Operations, Seat, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema};

const KEY: i64 = 0;

/// Adds to one counter, and checks that each read is within what must and may have been added.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Counter {
    /// linearizable: every read must be fresh. eventual: only the final ones. Default: what the database promises.
    consistency: Option<Consistency>,
    /// The weights of the operations. Default: {read: 1, add: 1}.
    mix: Mix<Self>,
}

impl Weighted for Counter {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("add", 1)];
}

impl Workload for Counter {
    fn schema(&self) -> Schema {
        Schema::Counter
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        let consistency = Some(self.consistency.map_or(promise, Promise::from).freshness());
        Settings { consistency, final_reads: true, ..Settings::new("counter") }
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(CounterOperations)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        match self.mix.draw(client, rng) {
            "read" => Request::ReadCounter,
            _ => Request::Increment(rng.i64(1..=5)),
        }
    }

    fn final_requests(&mut self, _: Seat) -> Vec<Request> {
        vec![Request::ReadCounter]
    }
}

pub(super) struct CounterOperations;

#[async_trait]
impl Operations for CounterOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Kv]
    }

    async fn set_up(&self, client: &mut dyn Client) -> Result<(), Failure> {
        client.kv()?.initialize(KEY, 0).await
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        match *request {
            Request::ReadCounter => client.kv()?.get(KEY).await.map(Response::Number),
            Request::Increment(amount) => client.kv()?.add(KEY, amount).await.map(|()| Response::Done),
            _ => Err(Failure::unsupported(request)),
        }
    }
}
