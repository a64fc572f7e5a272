//! The `lock` workload. A holder writes its token to the guarded value a few times, and releases the lock.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Ending, Mix, Operations, Seat, Turn, Weighted, Workload};
use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema};
use crate::options::Span;

/// A client that does not hold the lock rests so long after each request, and leaves the rate to the holder.
const REST: Duration = Duration::from_millis(25);
/// A stall outlasts the lease by so much, which leaves time to notice its end and for another to write.
const OVERSTAY: Duration = Duration::from_secs(2);
const MOST_WRITES: u8 = 3;

/// Takes turns under a lock with a lease, and checks that no holder writes after the next one has.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LockWorkload {
    /// Whether the database checks the holder's token with each write. Without that, no lease is safe. Default: true.
    fenced: bool,
    /// For how long the lock is granted. Default: 2s.
    lease: Span,
    /// linearizable: reads of the guarded value must be fresh. eventual: they need not be. Default: what the database promises.
    consistency: Option<Consistency>,
    /// How often a client reads, takes the lock and writes, or takes it and stalls past its lease before the last write.
    /// Default: {read: 5, write: 10, stall: 5}.
    mix: Mix<Self>,
    #[serde(skip)]
    steps: HashMap<usize, NextStep>,
    #[serde(skip)]
    last_holder_stalls: bool,
}

/// What a client does next. One that has none draws from the mix.
#[derive(Clone, Copy)]
enum NextStep {
    Rest,
    /// It waits for the answer to `acquire`.
    Acquire(Tenure),
    Hold(i64, Tenure),
}

/// What a holder has yet to do before it releases the lock.
#[derive(Clone, Copy)]
struct Tenure {
    writes: u8,
    stalls: bool,
}

impl Default for LockWorkload {
    fn default() -> Self {
        let (consistency, mix, steps, last_holder_stalls) = Default::default();
        Self { fenced: true, lease: Span::seconds(2), consistency, mix, steps, last_holder_stalls }
    }
}

impl Weighted for LockWorkload {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 5), ("write", 10), ("stall", 5)];
}

fn read() -> Request {
    Request::query("read", Value::Null)
}

impl Workload for LockWorkload {
    fn schema(&self) -> Schema {
        Schema::Other(if self.fenced { "fenced-lock" } else { "lock" }.to_owned())
    }

    fn check(&self, _: usize, promise: Promise) -> Settings {
        super::fresh_check("lock", self.consistency, promise)
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(LockOperations { fenced: self.fenced })
    }

    fn turn(&mut self, client: Seat) -> Turn {
        match self.steps.get_mut(&client.index) {
            Some(NextStep::Rest) => {
                self.steps.remove(&client.index);
                Turn::Wait(REST)
            }
            // As in a long garbage collection: it goes on afterwards as if it still held the lock.
            Some(NextStep::Hold(_, Tenure { writes: 1, stalls: stalls @ true })) => {
                *stalls = false;
                Turn::Wait(self.lease.0 + OVERSTAY)
            }
            _ => Turn::Go,
        }
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        let (request, then) = match self.steps.get(&client.index).copied() {
            Some(NextStep::Hold(token, Tenure { writes: 0, .. })) => {
                (Request::other("release", token), NextStep::Rest)
            }
            Some(NextStep::Hold(token, tenure)) => (
                Request::other("write", token),
                NextStep::Hold(token, Tenure { writes: tenure.writes - 1, ..tenure }),
            ),
            _ => match self.mix.draw(client, rng) {
                "read" => (read(), NextStep::Rest),
                kind => {
                    let tenure = Tenure { writes: rng.u8(1..=MOST_WRITES), stalls: kind == "stall" };
                    (Request::other("acquire", self.lease.0.as_millis() as u64), NextStep::Acquire(tenure))
                }
            },
        };
        self.steps.insert(client.index, then);
        request
    }

    fn observe(&mut self, client: Seat, _: &Request, ending: Ending) {
        if let Some(step @ &mut NextStep::Acquire(tenure)) = self.steps.get_mut(&client.index) {
            *step = match ending {
                Ending::Ok(&Response::Number(Some(token))) => {
                    // The holder after a stall must get its writes in, or the late one would meet nothing.
                    self.last_holder_stalls = tenure.stalls && !self.last_holder_stalls;
                    NextStep::Hold(token, Tenure { stalls: self.last_holder_stalls, ..tenure })
                }
                _ => NextStep::Rest,
            };
        }
    }

    fn final_requests(&mut self, _: Seat) -> Vec<Request> {
        vec![read()]
    }
}

struct LockOperations {
    fenced: bool,
}

#[async_trait]
impl Operations for LockOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Lock]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        let lock = client.lock()?;
        match request.f() {
            "acquire" => {
                Ok(Response::Number(Some(lock.acquire(Duration::from_millis(request.value()?)).await?)))
            }
            "write" => lock.write_guarded(request.value()?, self.fenced).await.map(|()| Response::Done),
            "release" => lock.release(request.value()?).await.map(|()| Response::Done),
            _ => lock.read_guarded().await.map(Response::Number),
        }
    }

    fn interpret(&self, request: &Request, response: Response) -> Result<Response, Failure> {
        match request.f() {
            "acquire" => Ok(Response::Number(Some(response.value(request, "an integer token")?))),
            "read" => response.value(request, "a token, or null").map(Response::Number),
            _ => Ok(Response::Done),
        }
    }
}
