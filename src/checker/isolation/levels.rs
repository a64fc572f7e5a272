//! What each isolation level forbids.

use crate::checker::Consistency;

/// How well transactions are kept apart. Each class includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// No cycle of `ww` edges: G0.
    Uncommitted,
    /// No cycle of `ww` and `wr` edges: G1c.
    Committed,
    /// A read reflects the transactions that earlier reads of its own transaction saw.
    Monotonic,
    /// A read reflects the transactions that any read of its own transaction saw.
    Atomic,
    /// A read reflects the transactions that its own depends on, through any chain of reads and processes.
    Causal,
    /// No cycle in which no `rw` edge follows another: G-single and G-nonadjacent.
    Snapshot,
    /// No cycle at all: G2-item.
    Serial,
}

/// Which order of the clients' calls the database must respect. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    None,
    Process,
    Realtime,
}

impl Order {
    pub const ALL: [Self; 3] = [Self::None, Self::Process, Self::Realtime];

    /// What Elle adds to the name of an anomaly that rests on this order.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Process => "-process",
            Self::Realtime => "-realtime",
        }
    }
}

/// An isolation level, as the two things that it demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub class: Class,
    pub order: Order,
}

impl Rule {
    pub const STRICTEST: Self = Self { class: Class::Serial, order: Order::Realtime };

    /// `None` if `level` is not for transactions.
    pub fn of(level: Consistency) -> Option<Self> {
        let (class, order) = match level {
            Consistency::ReadUncommitted => (Class::Uncommitted, Order::None),
            Consistency::ReadCommitted => (Class::Committed, Order::None),
            Consistency::MonotonicAtomicView => (Class::Monotonic, Order::None),
            Consistency::ReadAtomic => (Class::Atomic, Order::None),
            Consistency::Causal => (Class::Causal, Order::Process),
            Consistency::SnapshotIsolation => (Class::Snapshot, Order::None),
            Consistency::StrongSessionSnapshotIsolation => (Class::Snapshot, Order::Process),
            Consistency::StrongSnapshotIsolation => (Class::Snapshot, Order::Realtime),
            // These two differ in what they look at: repeatable read ignores the gaps of selects.
            Consistency::RepeatableRead | Consistency::Serializable => (Class::Serial, Order::None),
            Consistency::StrongSessionSerializable => (Class::Serial, Order::Process),
            Consistency::StrictSerializable => (Class::Serial, Order::Realtime),
            Consistency::Eventual | Consistency::Linearizable => return None,
        };
        Some(Self { class, order })
    }

    /// Whether it wants one order of all transactions, which takes a search to find.
    pub fn is_strong(self) -> bool {
        self.class >= Class::Snapshot
    }

    /// Whether this rule forbids all that `other` does.
    pub fn includes(self, other: Self) -> bool {
        self.class >= other.class && self.order >= other.order
    }

    /// The kinds of cycle that this rule forbids, each after those that it includes itself.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let classes = [Class::Uncommitted, Class::Committed, Class::Snapshot, Class::Serial];
        Order::ALL
            .into_iter()
            .flat_map(move |order| classes.map(|class| Self { class, order }))
            .filter(move |&part| self.includes(part))
    }
}
