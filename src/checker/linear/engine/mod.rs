//! Decides whether the operations on one object are linearizable.
//!
//! `docs/engine.md` explains the method with a worked example, and defines the words used here.
//!
//! | Module | Job |
//! |---|---|
//! | [`search`](mod@search) | Chooses the sweeps: narrow ones to find an order, relaxed ones to prove that there is none. |
//! | [`sweep`], [`mode`] | One pass over the calls and returns, and what it may leave out or let in. |
//! | [`expand`] | The work at one return: extends each configuration to include the operation that is due. |
//! | [`rules`], [`role`], [`supply`] | What a model tells the engine, and what the engine offers its guide. |
//! | [`config`], [`antichain`], [`slots`] | Configurations, and sets of them in which none is redundant. |
//! | [`timeline`], [`board`], [`pool`] | All the operations, the open ones, and the timed-out ones. |
//! | [`meter`], [`shortcut`] | Counts of work and memory, and of the shortcuts that the tests reach. |
//!
//! A module uses only those in its own row and below.

mod antichain;
mod board;
mod config;
mod expand;
mod meter;
mod mode;
mod pool;
mod role;
mod rules;
mod search;
pub(super) mod shortcut;
mod slots;
mod supply;
mod sweep;
mod timeline;

pub(super) use meter::Meter;
pub(super) use pool::OpClass;
pub(super) use role::Role;
pub(super) use rules::{Guidance, Rules};
pub(super) use search::{Conclusion, SearchPace, search};
pub(super) use supply::{Supply, UNLIMITED};
pub(super) use timeline::{Timeline, TimelineStep};
