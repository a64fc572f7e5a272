//! The `queue` workload.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Ending, Mix, Operations, Seat, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema};

/// With so many messages in the queue, all clients dequeue. So the final drain is short, whatever the mix.
const LONGEST: usize = 200;

/// Enqueues and dequeues unique messages, and checks that none is lost, invented, doubled or out of order.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueWorkload {
    /// linearizable: first in, first out. eventual: in any order. Default: what the database promises.
    consistency: Option<Consistency>,
    /// The weights of the operations. Default: {enqueue: 2, dequeue: 3}.
    mix: Mix<Self>,
    #[serde(skip)]
    sent: i64,
    /// About how many messages are in the queue.
    #[serde(skip)]
    length: usize,
    /// The final readers that have not yet found the queue empty, with the most messages that each can still get.
    #[serde(skip)]
    draining: HashMap<usize, i64>,
}

impl Weighted for QueueWorkload {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("enqueue", 2), ("dequeue", 3)];
}

fn dequeue() -> Request {
    Request::other("dequeue", Value::Null)
}

impl Workload for QueueWorkload {
    fn schema(&self) -> Schema {
        Schema::Other("queue".to_owned())
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        super::fresh_check("queue", self.consistency, promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(QueueOperations)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        if self.length >= LONGEST || self.mix.draw(client, rng) == "dequeue" {
            return dequeue();
        }
        self.sent += 1;
        Request::other("enqueue", self.sent)
    }

    fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        match (request.f(), ending) {
            ("enqueue", Ending::Ok(_)) => self.length += 1,
            (_, Ending::Ok(Response::Number(Some(_)))) => self.length = self.length.saturating_sub(1),
            (_, Ending::Ok(_)) => {
                self.length = 0;
                self.draining.remove(&client.index);
            }
            _ => {}
        }
    }

    /// One message at a time, since a drain that timed out could excuse any loss.
    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.draining.insert(reader.index, self.sent);
        vec![dequeue()]
    }

    fn further_final_request(&mut self, reader: Seat) -> Option<Request> {
        let left = self.draining.get_mut(&reader.index).filter(|left| **left > 0)?;
        *left -= 1;
        Some(dequeue())
    }
}

struct QueueOperations;

#[async_trait]
impl Operations for QueueOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Queue]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        match request.f() {
            "enqueue" => client.queue()?.enqueue(request.value()?).await.map(|()| Response::Done),
            _ => client.queue()?.dequeue().await.map(Response::Number),
        }
    }

    fn interpret(&self, request: &Request, response: Response) -> Result<Response, Failure> {
        match request.f() {
            "enqueue" => Ok(Response::Done),
            _ => response.value(request, "an integer, or null if the queue is empty").map(Response::Number),
        }
    }
}
