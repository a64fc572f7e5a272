//! What each isolation level forbids.

use crate::checker::Consistency;

/// Which cycles of dependencies are forbidden. Each class includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// Cycles of `ww` edges: G0.
    Uncommitted,
    /// Cycles of `ww` and `wr` edges: G1c.
    Committed,
    /// Cycles in which no `rw` edge follows another: G-single and G-nonadjacent.
    Snapshot,
    /// All cycles: G2-item.
    Serial,
}

/// Which order of the clients' calls the database must respect. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    None,
    Process,
    Realtime,
}

/// A set of forbidden cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub class: Class,
    pub order: Order,
}

impl Rule {
    pub const STRICTEST: Self = Self { class: Class::Serial, order: Order::Realtime };

    pub fn of(level: Consistency) -> Option<Self> {
        let (class, order) = match level {
            Consistency::ReadUncommitted => (Class::Uncommitted, Order::None),
            Consistency::ReadCommitted => (Class::Committed, Order::None),
            Consistency::SnapshotIsolation => (Class::Snapshot, Order::None),
            Consistency::StrongSessionSnapshotIsolation => (Class::Snapshot, Order::Process),
            Consistency::StrongSnapshotIsolation => (Class::Snapshot, Order::Realtime),
            // These two differ only in predicate reads, which the models do not have.
            Consistency::RepeatableRead | Consistency::Serializable => (Class::Serial, Order::None),
            Consistency::StrongSessionSerializable => (Class::Serial, Order::Process),
            Consistency::StrictSerializable => (Class::Serial, Order::Realtime),
            _ => return None,
        };
        Some(Self { class, order })
    }

    /// Whether this rule forbids all that `other` does.
    pub fn includes(self, other: Self) -> bool {
        self.class >= other.class && self.order >= other.order
    }

    /// The rules that this one includes, each after those that it includes itself.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let classes = [Class::Uncommitted, Class::Committed, Class::Snapshot, Class::Serial];
        [Order::None, Order::Process, Order::Realtime]
            .into_iter()
            .flat_map(move |order| classes.map(|class| Self { class, order }))
            .filter(move |&part| self.includes(part))
    }
}
