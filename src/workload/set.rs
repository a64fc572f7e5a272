//! The `set` workload. A read returns the whole set, so reads grow rarer as it grows.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Mix, Operations, Seat, Turn, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema};

/// A client that only reads rests so long after each read, and longer for each element.
const REST: Duration = Duration::from_millis(20);
const REST_PER_ELEMENT: Duration = Duration::from_micros(200);

/// Adds unique numbers to a set, and checks that none that was acknowledged is lost.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Set {
    /// linearizable: every read must be fresh. eventual: only the final ones. Default: what the database promises.
    consistency: Option<Consistency>,
    /// The weights of the operations, such as {read: 1, add: 20}. Default: a read when the set has grown by 5%.
    mix: Option<Mix<Self>>,
    #[serde(skip)]
    added: i64,
    #[serde(skip)]
    added_at_last_read: i64,
    /// The clients that only read, and have not rested since their last read.
    #[serde(skip)]
    due_to_rest: HashSet<usize>,
}

impl Weighted for Set {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("add", 20)];
}

impl Set {
    fn only_reads(&self, client: Seat) -> bool {
        self.mix.as_ref().map_or(client.only_reads(), |mix| mix.only_reads(client))
    }
}

impl Workload for Set {
    fn schema(&self) -> Schema {
        Schema::Set
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        super::fresh_check("set", self.consistency, promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(SetOperations)
    }

    fn turn(&mut self, client: Seat) -> Turn {
        match self.only_reads(client) && self.due_to_rest.remove(&client.index) {
            true => Turn::Wait(REST + REST_PER_ELEMENT.mul_f64(self.added as f64)),
            false => Turn::Go,
        }
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        if self.only_reads(client) {
            self.due_to_rest.insert(client.index);
            return Request::ReadSet;
        }
        let reads = match &self.mix {
            Some(mix) => mix.draw(client, rng) == "read",
            // Together these reads hold some 20 times the set.
            None => self.added > self.added_at_last_read * 21 / 20 + 4,
        };
        if reads {
            self.added_at_last_read = self.added;
            return Request::ReadSet;
        }
        self.added += 1;
        Request::Insert(self.added)
    }

    fn final_requests(&mut self, _: Seat) -> Vec<Request> {
        vec![Request::ReadSet]
    }
}

/// Each element is a key of its own.
pub(super) struct SetOperations;

#[async_trait]
impl Operations for SetOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Kv]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        match *request {
            Request::Insert(element) => client.kv()?.insert(element, element).await.map(|()| Response::Done),
            Request::ReadSet => client.kv()?.keys().await.map(Response::Numbers),
            _ => Err(Failure::unsupported(request)),
        }
    }
}
