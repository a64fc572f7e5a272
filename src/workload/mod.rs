//! What the clients ask, and which checker judges the answers.

mod bank;
mod groups;
mod register;
mod request;
mod tally;
mod txn;

use std::collections::HashMap;

use fastrand::Rng;

pub(crate) use bank::Bank;
pub(crate) use groups::{LongFork, Sequential};
pub(crate) use register::Register;
pub use request::{Account, MicroOp, Request, Response, Transfer};
pub(crate) use tally::{Counter, Set};
pub(crate) use txn::{ListAppend, RwRegister};

use crate::checker::{Consistency, Settings};
use crate::options::Count;

/// A stream of requests, shared by all clients. Its fields are its options in a tests file.
pub trait Workload: Send {
    /// What the database must hold for it.
    fn schema(&self) -> Schema;

    /// How its history is judged, when `clients` run it on a database that promises `promise`.
    fn check(&self, clients: usize, promise: Promise) -> Settings;

    /// The next request of `client`.
    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request;

    /// Hears how each request ended.
    fn observe(&mut self, _client: Seat, _request: &Request, _ending: Ending) {}

    /// What one client on each node asks once all is healed, each until it succeeds.
    fn final_requests(&mut self, _reader: Seat) -> Vec<Request> {
        Vec::new()
    }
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

/// Which client is asking.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// From 0. The client talks to node `index % nodes`.
    pub index: usize,
    /// How many clients there are. In the final requests, how many of them read.
    pub clients: usize,
    /// How many nodes there are.
    pub nodes: usize,
}

/// What a workload keeps in the database. `tables` spreads the keys over so many tables.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schema {
    /// An integer for each key, absent at first.
    Registers { tables: usize },
    /// A list of integers for each key, empty at first.
    Lists { tables: usize },
    /// Accounts from 0, each with `balance` and version 0 at first.
    Bank { accounts: usize, balance: i64, tables: usize },
    /// One set of integers, empty at first.
    Set,
    /// One integer, 0 at first.
    Counter,
    /// Something that only a client of your own knows, which gets [`Request::Other`].
    Other(String),
}

impl Schema {
    pub(crate) fn tables(&self) -> usize {
        match self {
            Self::Registers { tables } | Self::Lists { tables } | Self::Bank { tables, .. } => *tables,
            Self::Set | Self::Counter | Self::Other(_) => 1,
        }
    }
}

/// The isolation that a database claims, in the mode that it is being run in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Promise {
    /// Of any transactions.
    pub transactions: Consistency,
    /// Of transactions that only read or only write, to which many databases give more.
    pub read_or_write_only: Consistency,
}

impl From<Consistency> for Promise {
    fn from(level: Consistency) -> Self {
        Self { transactions: level, read_or_write_only: level }
    }
}

type Tables = Count<1, 100>;

/// Keeps a client whose write got no answer reading for a while. It is probably cut off, and so the
/// likeliest to see something stale, but would otherwise spend the fault waiting on more writes.
#[derive(Default)]
struct Suspects {
    /// By the client's index.
    reads_due: HashMap<usize, u32>,
}

impl Suspects {
    fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        if ending == Ending::Info && !request.is_read() {
            self.reads_due.insert(client.index, 2);
        }
    }

    fn must_read(&mut self, client: Seat) -> bool {
        let Some(due @ 1..) = self.reads_due.get_mut(&client.index) else { return false };
        *due -= 1;
        true
    }
}
