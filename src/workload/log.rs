//! The `log` workload.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::cursors::Cursors;
use super::{Ending, Mix, Operations, Seat, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema};

/// The most messages that one poll asks for.
const BATCH: usize = 200;
const POLLED: &str = "a list of [position, message]";

/// Appends unique messages and polls them by position, and checks that all readers see the same log.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogWorkload {
    /// linearizable: no poll is behind. eventual: only the final ones must not be. Default: what the database promises.
    consistency: Option<Consistency>,
    /// The weights of the operations. Default: {read: 1, append: 3}.
    mix: Mix<Self>,
    #[serde(skip)]
    sent: i64,
    #[serde(skip)]
    cursors: Cursors,
    /// The final readers that have not yet reached the end, with the most polls that each can still need.
    #[serde(skip)]
    rereading: HashMap<usize, i64>,
}

impl Weighted for LogWorkload {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("append", 3)];
}

impl Workload for LogWorkload {
    fn schema(&self) -> Schema {
        Schema::Other("log".to_owned())
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        super::fresh_check("log", self.consistency, promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(LogOperations)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        if self.mix.draw(client, rng) == "read" {
            return Request::query("poll", self.cursors.draw(client, rng));
        }
        self.sent += 1;
        Request::other("append", self.sent)
    }

    fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        let Ending::Ok(Response::Other(answer)) = ending else { return };
        let Some(from) = request.value().ok().filter(|_| request.is_read()) else {
            return self.cursors.acknowledge(answer[0].as_i64().unwrap_or(0));
        };
        let positions = answer.as_array().into_iter().flatten().filter_map(|pair| pair[0].as_i64());
        if !self.cursors.advance(client, from, positions) {
            self.rereading.remove(&client.index);
        }
    }

    /// The whole log is read again on each node, since a fault may have destroyed any part of it.
    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.rereading.insert(reader.index, self.sent);
        vec![Request::query("poll", 0)]
    }

    fn further_final_request(&mut self, reader: Seat) -> Option<Request> {
        let left = self.rereading.get_mut(&reader.index).filter(|left| **left > 0)?;
        *left -= 1;
        Some(Request::query("poll", self.cursors.of(reader)))
    }
}

struct LogOperations;

#[async_trait]
impl Operations for LogOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Log]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        Ok(Response::Other(match request.f() {
            "append" => json!(client.log()?.append(request.value()?).await?),
            _ => json!(client.log()?.poll(request.value()?, BATCH).await?),
        }))
    }

    fn interpret(&self, request: &Request, response: Response) -> Result<Response, Failure> {
        Ok(Response::Other(match request.f() {
            "append" => json!((response.value::<i64>(request, "the message's position")?, request)),
            _ => json!(response.value::<Vec<(i64, i64)>>(request, POLLED)?),
        }))
    }
}
