//! Jepsen as one binary: install a distributed database over SSH, drive clients against it while
//! faults strike, and check the history of what they saw.
//!
//! There are three ways to use it as a library.
//!
//! **The checkers alone**, on histories from files or from memory: see [`history`] and [`checker`].
//! With `default-features = false`, no SSH or database crate is compiled.
//!
//! **Tests written in Rust.** Build a `Plan`, and run it with `Registry::run`, from a `#[test]` if you like.
//!
//! **The whole command line, with parts of your own.** Implement `Db`, `Client`, `Workload`,
//! `Nemesis` or a model, add them to a `Registry`, and call its `main`. `docs/extending.md` is a
//! tutorial, and `examples/tickets` a whole program.

#![warn(missing_docs)]

pub mod checker;
#[doc(hidden)]
pub mod cli;
pub mod history;
mod report;
#[cfg_attr(not(feature = "cluster"), expect(dead_code, reason = "only a run writes to the store"))]
mod store;

#[cfg(feature = "cluster")]
mod client;
#[cfg(feature = "cluster")]
mod config;
#[cfg(feature = "cluster")]
mod db;
#[cfg(feature = "cluster")]
mod embed;
#[cfg(feature = "cluster")]
mod lab;
#[cfg(feature = "cluster")]
mod nemesis;
#[cfg(feature = "cluster")]
mod options;
#[cfg(feature = "cluster")]
mod os;
#[cfg(feature = "cluster")]
mod plan;
#[cfg(feature = "cluster")]
mod registry;
#[cfg(feature = "cluster")]
mod runner;
#[cfg(feature = "cluster")]
mod search;
#[cfg(feature = "cluster")]
mod secrets;
#[cfg(feature = "cluster")]
mod ssh;
#[cfg(feature = "cluster")]
mod suite;
#[cfg(feature = "cluster")]
mod template;
#[cfg(feature = "cluster")]
mod workload;

#[cfg(feature = "cluster")]
pub use {
    async_trait::async_trait,
    client::{Account, Capability, Change, Client, Dialect, Entries, Entry, Failure, Kv, MicroOp, Promise},
    client::{ChangeFeed, Lock, MessageLog, Queue, Watched},
    client::{Request, Response, Rows, Schema, Sql, Transfer, Txn},
    db::{Db, Identity, Integrity, Operator, Profile},
    embed::in_lab,
    fastrand::Rng,
    nemesis::{Deployment, Fault, Membership, Needs, Nemesis, Offer, Targets},
    os::{CONF, Cluster, DATA, Daemon, LOG, Node, Package, on_each, quote},
    plan::Plan,
    registry::Registry,
    runner::Outcome,
    workload::{Ending, Mix, Operations, Seat, Turn, Weighted, Workload},
};
