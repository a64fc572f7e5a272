//! What a database's clients may count on.

use crate::checker::Consistency;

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

impl Promise {
    /// What a set or a counter is held to: `Linearizable` if a read must see every write that has ended,
    /// and otherwise `Eventual`.
    pub fn freshness(self) -> Consistency {
        use Consistency::*;
        match self.read_or_write_only {
            StrictSerializable | StrongSnapshotIsolation | Linearizable => Linearizable,
            _ => Eventual,
        }
    }
}
