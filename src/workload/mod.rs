//! What the clients ask, how that is carried out, and which checker judges the answers. One file each.

mod bank;
mod counter;
mod cursors;
mod driver;
mod groups;
mod lock;
mod log;
mod mix;
mod predicate;
mod queue;
mod register;
mod seat;
mod set;
mod standard;
mod suspects;
#[cfg(test)]
mod tests;
mod txn;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use fastrand::Rng;

pub(crate) use bank::Bank;
pub(crate) use counter::Counter;
pub(crate) use driver::{Driver, require};
pub(crate) use groups::{LongFork, Sequential};
pub(crate) use lock::LockWorkload;
pub(crate) use log::LogWorkload;
pub use mix::{Mix, Weighted};
pub(crate) use predicate::Predicate;
pub(crate) use queue::QueueWorkload;
pub(crate) use register::Register;
pub use seat::Seat;
pub(crate) use set::Set;
pub(crate) use txn::{ListAppend, RwRegister};
pub(crate) use watch::WatchWorkload;

use crate::checker::{Consistency, Settings};
use crate::client::{Capability, Client, Failure};
pub use crate::client::{Promise, Request, Response, Schema};
use crate::options::Count;

/// A stream of requests, shared by all clients. Its fields are its options in a tests file.
pub trait Workload: Send {
    /// What the database must hold for it.
    fn schema(&self) -> Schema;

    /// How its history is judged, when `clients` run it on a database that promises `promise`.
    fn check(&self, clients: usize, promise: Promise) -> Settings;

    /// How its requests are carried out over a client's capabilities.
    ///
    /// By default, the requests of the built-in workloads are carried out as they do it, and a workload
    /// with a [`Schema::Other`] needs a client that takes requests as data.
    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(standard::Standard(self.schema()))
    }

    /// How many clients run it on so many nodes, unless the test says. By default, enough for ten to write
    /// while one on each node [only reads](Seat::only_reads).
    fn clients(&self, nodes: usize) -> usize {
        Seat::enough_for(10, nodes)
    }

    /// Whether `client` makes a request now. If so, [`next`](Self::next) follows before any other call.
    fn turn(&mut self, _client: Seat) -> Turn {
        Turn::Go
    }

    /// The next request of `client`.
    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request;

    /// Hears how each request ended.
    fn observe(&mut self, _client: Seat, _request: &Request, _ending: Ending) {}

    /// What one client on each node asks once all is healed, each until it succeeds.
    fn final_requests(&mut self, _reader: Seat) -> Vec<Request> {
        Vec::new()
    }

    /// What `reader` asks after those, for as long as there is something. It can depend on the answers so far.
    fn further_final_request(&mut self, _reader: Seat) -> Option<Request> {
        None
    }
}

/// Carries out the requests of a workload, on any database that has the capabilities. All clients share it.
#[async_trait]
pub trait Operations: Send + Sync {
    /// The capabilities that it uses. A client that lacks one is sent each request as data instead, and if
    /// it cannot take that either, the test is refused.
    fn needs(&self) -> &[Capability];

    /// Writes the first data, once the tables exist. It is repeated if it fails.
    async fn set_up(&self, _client: &mut dyn Client) -> Result<(), Failure> {
        Ok(())
    }

    /// Carries out one request, without retrying. Once a call has changed something, a later failure
    /// must be reported as [`Failure::Unknown`].
    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure>;

    /// Makes an answer into what the history records, whether it is from `perform` or from a client that
    /// takes requests as data. Refuse one of the wrong shape here, with [`Response::value`].
    fn interpret(&self, _request: &Request, response: Response) -> Result<Response, Failure> {
        Ok(response)
    }
}

/// What a client does next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Turn {
    /// It makes a request.
    Go,
    /// It waits so long, and is then asked again. It ends instead once another has made its `ops-per-client`.
    Wait(Duration),
    /// It makes no more requests. When all clients are done, the final reads follow.
    Done,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending<'a> {
    /// It happened.
    Ok(&'a Response),
    /// It certainly had no effect.
    Fail,
    /// It may take effect at any later time, and the client goes on as a new process.
    Info,
}

/// The check of a model that is `linearizable` or `eventual`: as the test has `chosen`, or else as promised.
fn fresh_check(model: &str, chosen: Option<Consistency>, promise: Promise) -> Settings {
    let consistency = Some(chosen.map_or(promise, Promise::from).freshness());
    Settings { consistency, final_reads: true, ..Settings::new(model) }
}

type Tables = Count<1, 100>;
