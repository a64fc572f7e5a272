use serde::{Deserialize, Serialize};

/// What a database promises: an isolation level, by Elle's names, or how fresh a set or a counter must be.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Consistency {
    /// The writes of transactions do not interleave.
    ReadUncommitted,
    /// Only committed writes are read.
    ReadCommitted,
    /// Once a transaction has seen one write of another, its later reads see the others.
    MonotonicAtomicView,
    /// A transaction sees all the writes of another, or none.
    ReadAtomic,
    /// A transaction also sees all that its process, and the transactions it sees, had seen or written.
    Causal,
    /// Adya's repeatable read, which equals serializability where there are no predicates.
    RepeatableRead,
    /// Each transaction reads from one snapshot, and the writers of a key do not overlap.
    SnapshotIsolation,
    /// The same, and a snapshot holds the earlier transactions of its process.
    StrongSessionSnapshotIsolation,
    /// The same, and a snapshot holds every transaction that had ended.
    StrongSnapshotIsolation,
    /// The transactions seem to run one at a time.
    Serializable,
    /// The same, in an order that keeps that of each process.
    StrongSessionSerializable,
    /// The same, in an order that keeps real time. Elle calls it strong-serializable.
    #[default]
    #[serde(alias = "strong-serializable")]
    #[value(alias = "strong-serializable")]
    StrictSerializable,
    /// For a set or a counter: only the final reads must be fresh.
    Eventual,
    /// For a set or a counter: every read must be fresh.
    Linearizable,
}

impl Consistency {
    /// Whether this is a level for transactions, and not one for a set or a counter.
    pub fn is_isolation_level(self) -> bool {
        !matches!(self, Self::Eventual | Self::Linearizable)
    }
}

/// The name that `--consistency` takes.
impl std::fmt::Display for Consistency {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}
