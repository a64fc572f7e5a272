//! A queue, a log, a change feed and a lock in chaos's own memory, which are sound unless a bug is planted.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use chaos::checker::Consistency;
use chaos::{ChangeFeed, Client, Cluster, Db, Failure, Identity, Lock, MessageLog, Node, Profile, Queue};
use chaos::{Schema, Watched, async_trait};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::memory::one_in;
use crate::{Expected, VALID};

const FENCED: &str = "{lock: {lease: 50ms, mix: {stall: 10}}}";
const UNFENCED: &str = "{lock: {lease: 50ms, mix: {stall: 10}, fenced: false}}";
const NO_STALL: &str = "{lock: {lease: 1h, mix: {stall: 0}, fenced: false}}";
const BRISK: &str = "{lock: {lease: 50ms, mix: {stall: 0}}}";

/// The options of the database, a workload, and what it must make of them.
pub const CASES: [(&str, &str, Expected); 31] = [
    ("", "queue", VALID),
    ("unreliable: true", "queue", VALID),
    ("bug: lost-write", "queue", "lost-message"),
    ("bug: lost-write, unreliable: true", "queue", "lost-message"),
    ("bug: applied-twice", "queue", "duplicate-message"),
    ("bug: false-failure", "queue", "failed-enqueue-present"),
    ("bug: reordering", "queue", "out-of-order"),
    ("bug: reordering", "{queue: {consistency: eventual}}", VALID),
    ("bug: false-empty", "queue", "false-empty"),
    ("", "log", VALID),
    ("unreliable: true", "log", VALID),
    ("bug: lost-write, unreliable: true", "log", "lost-message"),
    ("bug: applied-twice", "log", "duplicate-message"),
    ("bug: false-failure", "log", "failed-append-present"),
    ("bug: reordering", "log", "poll-went-back"),
    ("bug: skipping", "log", "skipped-message"),
    ("bug: false-empty", "log", "stale-poll"),
    ("", "watch", VALID),
    ("unreliable: true", "watch", VALID),
    ("bug: applied-twice", "watch", "duplicate-change"),
    ("bug: reordering", "watch", "watch-went-back"),
    ("bug: skipping", "watch", "missed-change"),
    ("bug: silent-compaction", "watch", "missed-change"),
    ("", FENCED, VALID),
    ("unreliable: true", BRISK, VALID),
    ("", NO_STALL, VALID),
    ("", UNFENCED, "stale-holder"),
    ("bug: no-exclusion", NO_STALL, "stale-holder"),
    ("bug: no-fence", FENCED, "stale-holder"),
    ("bug: lost-write", BRISK, "duplicate-token"),
    ("bug: false-empty", BRISK, "value-went-back"),
];

/// How many changes are kept when the feed is compacted, which it is after each write.
const UNCOMPACTED: usize = 50;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum BrokerBug {
    /// Some writes are acknowledged and dropped.
    LostWrite,
    AppliedTwice,
    /// Some writes are applied, and reported to have failed.
    FalseFailure,
    /// Some reads get the messages backwards.
    Reordering,
    /// Some reads leave out the first message.
    Skipping,
    /// Some reads find nothing.
    FalseEmpty,
    /// A watcher is not told that its changes have been compacted.
    SilentCompaction,
    /// The lock is granted though it is held.
    NoExclusion,
    /// The fence lets every write through.
    NoFence,
}

/// A broker in memory.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Broker {
    bug: Option<BrokerBug>,
    /// Leave some requests unanswered. Some of those take effect.
    unreliable: bool,
    #[serde(skip)]
    contents: Arc<Mutex<Contents>>,
}

#[derive(Clone, Default)]
struct Contents {
    queue: VecDeque<i64>,
    log: Vec<(i64, i64)>,
    changes: Vec<(i64, (i64, Option<i64>))>,
    token: i64,
    lease_ends: Option<Instant>,
    guarded: Option<i64>,
}

impl Broker {
    async fn serve<T>(&self, work: impl Fn(&mut Contents) -> Result<T, Failure>) -> Result<T, Failure> {
        let travel = || tokio::time::sleep(Duration::from_millis(1));
        let is_unanswered = self.unreliable && one_in(40);
        travel().await;
        let answer = (!is_unanswered || one_in(2)).then(|| work(&mut self.contents.lock().unwrap()));
        travel().await;
        answer.filter(|_| !is_unanswered).unwrap_or(Err(Failure::Unknown("connection reset".to_owned())))
    }

    async fn write<T>(&self, work: impl Fn(&mut Contents) -> Result<T, Failure>) -> Result<T, Failure> {
        self.serve(|contents| match self.bug.filter(|_| one_in(4)) {
            Some(BrokerBug::LostWrite) => work(&mut contents.clone()),
            Some(BrokerBug::AppliedTwice) => work(contents).and(work(contents)),
            Some(BrokerBug::FalseFailure) => work(contents).and(Err(Failure::rejected("try again"))),
            _ => work(contents),
        })
        .await
    }

    /// What a reader is given of `all`, from position `from` on.
    fn deliver<T: Copy>(&self, all: &[(i64, T)], from: i64) -> Vec<(i64, T)> {
        let due = all[all.partition_point(|(position, _)| *position < from)..].iter().copied().take(20);
        match self.bug.filter(|_| one_in(8)) {
            Some(BrokerBug::Reordering) => due.rev().collect(),
            Some(BrokerBug::Skipping) => due.skip(1).collect(),
            Some(BrokerBug::FalseEmpty) => Vec::new(),
            _ => due.collect(),
        }
    }
}

/// Leaves a gap before it, as real logs may.
fn push<T>(all: &mut Vec<(i64, T)>, item: T) -> i64 {
    all.push((2 * all.len() as i64 + 1, item));
    all[all.len() - 1].0
}

#[async_trait]
impl Queue for Broker {
    async fn enqueue(&mut self, message: i64) -> Result<(), Failure> {
        self.write(|it| {
            it.queue.push_back(message);
            Ok(())
        })
        .await
    }

    async fn dequeue(&mut self) -> Result<Option<i64>, Failure> {
        self.serve(|it| match self.bug.filter(|_| one_in(4)) {
            Some(BrokerBug::Reordering) => Ok(it.queue.pop_back()),
            Some(BrokerBug::FalseEmpty) => Ok(None),
            _ => Ok(it.queue.pop_front()),
        })
        .await
    }
}

#[async_trait]
impl MessageLog for Broker {
    async fn append(&mut self, message: i64) -> Result<i64, Failure> {
        self.write(|it| Ok(push(&mut it.log, message))).await
    }

    async fn poll(&mut self, from: i64, _: usize) -> Result<Vec<(i64, i64)>, Failure> {
        self.serve(|it| Ok(self.deliver(&it.log, from))).await
    }
}

#[async_trait]
impl ChangeFeed for Broker {
    async fn change(&mut self, key: i64, value: Option<i64>) -> Result<i64, Failure> {
        self.write(|it| Ok(push(&mut it.changes, (key, value)))).await
    }

    async fn watch(&mut self, from: i64) -> Result<Watched, Failure> {
        let kept = if self.bug == Some(BrokerBug::SilentCompaction) { UNCOMPACTED / 5 } else { UNCOMPACTED };
        self.serve(|it| {
            let (gone, left) = it.changes.split_at(it.changes.len().saturating_sub(kept));
            Ok(match gone.last() {
                Some(&(last, _)) if from <= last && self.bug != Some(BrokerBug::SilentCompaction) => {
                    Watched::Compacted { compacted: last + 1 }
                }
                _ => Watched::Changes(self.deliver(left, from)),
            })
        })
        .await
    }
}

#[async_trait]
impl Lock for Broker {
    async fn acquire(&mut self, lease: Duration) -> Result<i64, Failure> {
        self.write(|it| {
            if it.lease_ends > Some(Instant::now()) && self.bug != Some(BrokerBug::NoExclusion) {
                return Err(Failure::rejected("the lock is held"));
            }
            (it.token, it.lease_ends) = (it.token + 1, Some(Instant::now() + lease));
            Ok(it.token)
        })
        .await
    }

    async fn release(&mut self, token: i64) -> Result<(), Failure> {
        self.serve(|it| {
            let lease = it.lease_ends.take_if(|_| it.token == token);
            lease.map(drop).ok_or_else(|| Failure::rejected("another has taken the lock"))
        })
        .await
    }

    async fn write_guarded(&mut self, token: i64, fenced: bool) -> Result<(), Failure> {
        self.serve(|it| {
            if fenced && it.token != token && self.bug != Some(BrokerBug::NoFence) {
                return Err(Failure::rejected("another has taken the lock"));
            }
            it.guarded = Some(token);
            Ok(())
        })
        .await
    }

    async fn read_guarded(&mut self) -> Result<Option<i64>, Failure> {
        self.serve(|it| Ok(it.guarded.filter(|_| self.bug != Some(BrokerBug::FalseEmpty) || !one_in(8))))
            .await
    }
}

impl Client for Broker {
    fn queue(&mut self) -> Result<&mut dyn Queue, Failure> {
        Ok(self)
    }

    fn log(&mut self) -> Result<&mut dyn MessageLog, Failure> {
        Ok(self)
    }

    fn lock(&mut self) -> Result<&mut dyn Lock, Failure> {
        Ok(self)
    }

    fn change_feed(&mut self) -> Result<&mut dyn ChangeFeed, Failure> {
        Ok(self)
    }
}

#[async_trait]
impl Db for Broker {
    fn processes(&self) -> Vec<String> {
        Vec::new()
    }

    async fn set_up(&self, _: &Cluster) -> Result<()> {
        Ok(())
    }

    async fn ready(&self, _: &Cluster) -> Result<()> {
        Ok(())
    }

    fn profile(&self) -> Profile {
        Profile::attached()
    }

    async fn identify(&self, _: &Cluster) -> Result<Identity> {
        Ok(Identity::new("", Consistency::Linearizable))
    }

    async fn connect(&self, _: &Cluster, _: &Node, _: &Schema) -> Result<Box<dyn Client>> {
        Ok(Box::new(self.clone()))
    }
}
