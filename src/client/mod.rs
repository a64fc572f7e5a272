//! Protocols. Each offers some capabilities, says which of its errors are definite, and knows no workload.

mod capability;
mod coordination;
pub(crate) mod etcd;
pub(crate) mod exec;
mod failure;
pub(crate) mod http;
mod promise;
pub(crate) mod protocol;
mod request;
mod response;
mod schema;
pub(crate) mod sql;
mod stored;
mod tls;

use anyhow::Result;
use async_trait::async_trait;
use fastrand::Rng;

pub use capability::{Capability, Change, Dialect, Entries, Entry, Kv, Rows, Sql, Txn};
pub use coordination::{ChangeFeed, Lock, MessageLog, Queue, Watched};
pub use failure::Failure;
pub use promise::Promise;
pub use request::{Account, MicroOp, Request, Transfer};
pub(crate) use response::Payload;
pub use response::Response;
pub use schema::Schema;

/// One connection, to one node. It must never retry.
///
/// Implement the [capabilities](Capability) that the database has, and leave the others out. An
/// operation that outlasts the test's `timeout` is dropped with its client, and recorded as `info`.
#[async_trait]
pub trait Client: Send {
    /// Creates the tables that the [`Schema`] needs. One client does this, before any request, and if
    /// it fails another tries again.
    async fn set_up(&mut self) -> Result<()> {
        Ok(())
    }

    /// The capability [`Capability::Kv`].
    fn kv(&mut self) -> Result<&mut dyn Kv, Failure> {
        Err(Capability::Kv.missing())
    }

    /// The capability [`Capability::Txn`].
    fn txn(&mut self) -> Result<&mut dyn Txn, Failure> {
        Err(Capability::Txn.missing())
    }

    /// The capability [`Capability::Sql`].
    fn sql(&mut self) -> Result<&mut dyn Sql, Failure> {
        Err(Capability::Sql.missing())
    }

    /// The capability [`Capability::Queue`].
    fn queue(&mut self) -> Result<&mut dyn Queue, Failure> {
        Err(Capability::Queue.missing())
    }

    /// The capability [`Capability::Log`].
    fn log(&mut self) -> Result<&mut dyn MessageLog, Failure> {
        Err(Capability::Log.missing())
    }

    /// The capability [`Capability::Lock`].
    fn lock(&mut self) -> Result<&mut dyn Lock, Failure> {
        Err(Capability::Lock.missing())
    }

    /// The capability [`Capability::Watch`].
    fn change_feed(&mut self) -> Result<&mut dyn ChangeFeed, Failure> {
        Err(Capability::Watch.missing())
    }

    /// The capability [`Capability::Requests`]: carries out a request in the client's own way. It is
    /// called if the client lacks another capability that the workload needs.
    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        Err(Failure::unsupported(request))
    }

    /// Another client, such as one of a replica, that serves the requests that only read.
    fn reader(&mut self) -> Option<&mut dyn Client> {
        None
    }

    /// Lets it draw among ways to do the same thing, as the built-in SQL clients do among forms of a
    /// statement. It is not called for the final reads, nor if the workload writes SQL of its own.
    fn vary(&mut self, _rng: Rng) {}

    /// The statements that it has sent since the last call. They are asked for after each operation,
    /// however it ends, and go into the history as `sql`, for witnesses to show.
    fn take_statements(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Removes what `set_up` and the workload created, from a database that chaos will not wipe.
    async fn tear_down(&mut self) -> Result<()> {
        Ok(())
    }
}
