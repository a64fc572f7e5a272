//! A database in chaos's own memory: strictly serializable, unless a bug is planted in it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use chaos::checker::Consistency;
use chaos::{Client, Cluster, Db, Failure, Identity, Node, Profile, Request, Response, Schema, async_trait};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::store::{Store, View, Writes};

/// Five names for the loopback address. With no servers and no faults, chaos connects to none.
pub const NODES: &str = "{ssh: [{name: n1, host: 127.0.0.1}, {name: n2, host: 127.0.0.1}, \
    {name: n3, host: 127.0.0.1}, {name: n4, host: 127.0.0.1}, {name: n5, host: 127.0.0.1}]}";

/// How far a lagging node is behind, in ticks.
const LAG: u64 = 40;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Bug {
    /// The last node answers reads from an old state.
    StaleRead,
    /// Some writes are acknowledged and dropped.
    LostWrite,
    /// Requests work on a snapshot, and nothing checks for conflicts.
    LostUpdate,
    /// Reads see writes that are then rolled back.
    DirtyRead,
    /// Snapshot isolation: only writes to the same key conflict.
    WriteSkew,
    /// Parallel snapshot isolation: a node sees its own commits before those of others.
    LongFork,
    /// Some writes are applied once more, after they were acknowledged.
    AppliedTwice,
    /// Some writes are applied, and reported to have failed.
    FalseFailure,
}

/// A database in memory.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    bug: Option<Bug>,
    promise: Consistency,
    /// Answer at once. Otherwise a request takes a millisecond, so that requests overlap.
    instant: bool,
    /// Leave some requests unanswered. They take effect at once, much later, or never.
    unreliable: bool,
    #[serde(skip)]
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    store: Store,
    /// The writes of requests that are about to be rolled back.
    dirt: Writes,
    /// When the nodes last caught up with each other.
    settled: u64,
    /// Requests that are still on their way, each with the tick at which it arrives.
    delayed: Vec<(u64, Request)>,
}

impl State {
    fn apply(&mut self, request: &Request, node: usize) -> Result<Response, Failure> {
        let (response, writes) = self.store.play(request, View::LATEST, &Writes::new())?;
        self.store.commit(writes, node);
        Ok(response)
    }

    fn delay(&mut self, request: &Request, ticks: u64) {
        self.delayed.push((self.store.clock + ticks, request.clone()));
    }

    /// Returns the time, and that of a lagging node.
    fn tick(&mut self, node: usize) -> (u64, u64) {
        self.store.clock += 1;
        // Any may arrive before it is due, so that some do among the final reads.
        let is_due = |(due, _): &(u64, Request)| *due <= self.store.clock || one_in(200);
        if let Some(index) = self.delayed.iter().position(is_due) {
            let (_, request) = self.delayed.remove(index);
            self.apply(&request, node).ok();
        }
        (self.store.clock, self.store.clock.saturating_sub(LAG).max(self.settled))
    }
}

pub fn one_in(times: u32) -> bool {
    fastrand::u32(..times) == 0
}

impl Memory {
    pub fn client(&self, node: usize, schema: &Schema) -> Box<dyn Client> {
        let Self { bug, instant, unreliable, .. } = *self;
        Box::new(Session {
            bug,
            instant,
            unreliable,
            node,
            schema: schema.clone(),
            state: self.state.clone(),
        })
    }
}

#[async_trait]
impl Db for Memory {
    fn processes(&self) -> Vec<String> {
        Vec::new()
    }

    async fn set_up(&self, _: &Cluster) -> Result<()> {
        Ok(())
    }

    async fn ready(&self, _: &Cluster) -> Result<()> {
        let state = &mut *self.state.lock().unwrap();
        state.settled = state.store.clock;
        Ok(())
    }

    fn profile(&self) -> Profile {
        Profile::attached()
    }

    async fn identify(&self, _: &Cluster) -> Result<Identity> {
        Ok(Identity::new("", self.promise))
    }

    async fn connect(&self, _: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        Ok(self.client(node.index(), schema))
    }
}

struct Session {
    bug: Option<Bug>,
    instant: bool,
    unreliable: bool,
    node: usize,
    schema: Schema,
    state: Arc<Mutex<State>>,
}

impl Session {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn travel(&self) {
        if !self.instant {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Takes effect before or after its travel.
    async fn atomically(&self, request: &Request) -> Result<Response, Failure> {
        let early = fastrand::bool().then(|| self.state().apply(request, self.node));
        self.travel().await;
        early.unwrap_or_else(|| self.state().apply(request, self.node))
    }

    /// Answers, and commits nothing.
    async fn pretend(&self, request: &Request, view: View) -> Result<Response, Failure> {
        self.travel().await;
        let state = self.state();
        state.store.play(request, view, &state.dirt).map(|(response, _)| response)
    }

    async fn on_snapshot(&self, request: &Request, view: View) -> Result<Response, Failure> {
        let (response, writes) = self.state().store.play(request, view, &Writes::new())?;
        self.travel().await;
        let store = &mut self.state().store;
        if self.bug != Some(Bug::LostUpdate) && store.conflicts(&writes, view) {
            return Err(Failure::Rejected("write conflict".to_owned()));
        }
        store.commit(writes, self.node);
        Ok(response)
    }

    async fn roll_back(&self, request: &Request) -> Result<Response, Failure> {
        let (_, writes) = self.state().store.play(request, View::LATEST, &Writes::new())?;
        self.state().dirt.extend(writes.clone());
        for _ in 0..3 {
            self.travel().await;
        }
        self.state().dirt.retain(|key, _| !writes.contains_key(key));
        Err(Failure::Rejected("rolled back".to_owned()))
    }

    async fn leave_unanswered(&self, request: &Request) -> Result<Response, Failure> {
        match fastrand::u8(..4) {
            0 => drop(self.state().apply(request, self.node)),
            1 => self.state().delay(request, fastrand::u64(1..100)),
            2 => self.state().delay(request, u32::MAX.into()),
            _ => {}
        }
        if fastrand::bool() {
            std::future::pending().await
        }
        Err(Failure::Unknown("connection reset".to_owned()))
    }
}

#[async_trait]
impl Client for Session {
    async fn set_up(&mut self) -> Result<()> {
        *self.state() = State { store: Store::new(&self.schema, self.bug.is_some()), ..State::default() };
        Ok(())
    }

    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        if self.unreliable && one_in(40) {
            return self.leave_unanswered(request).await;
        }
        let (now, old) = self.state().tick(self.node);
        let strikes = !request.is_read() && one_in(8);
        match self.bug {
            Some(Bug::StaleRead) if request.is_read() && self.node == 4 => {
                self.pretend(request, View::up_to(old)).await
            }
            Some(Bug::LostWrite) if strikes => self.pretend(request, View::LATEST).await,
            Some(Bug::LostUpdate | Bug::WriteSkew) => self.on_snapshot(request, View::up_to(now)).await,
            Some(Bug::LongFork) => {
                self.on_snapshot(request, View { all: old, node: self.node, own: now }).await
            }
            Some(Bug::DirtyRead) if strikes => self.roll_back(request).await,
            Some(Bug::DirtyRead) if request.is_read() => self.pretend(request, View::LATEST).await,
            Some(Bug::AppliedTwice) if strikes => {
                self.atomically(request).await.inspect(|_| self.state().delay(request, LAG))
            }
            Some(Bug::FalseFailure) if strikes => {
                self.atomically(request).await.and(Err(Failure::Rejected("try again".to_owned())))
            }
            _ => self.atomically(request).await,
        }
    }
}
