//! What a database's clients may count on.

use crate::checker::Consistency;

/// The isolation that a database claims, in the mode that it is being run in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Promise {
    /// Of any transactions.
    pub transactions: Consistency,
    /// Of transactions that only read or only write, to which many databases give more. `Linearizable`
    /// gives more only to single operations: each sees every write that has ended.
    pub read_or_write_only: Consistency,
}

impl From<Consistency> for Promise {
    fn from(level: Consistency) -> Self {
        Self { transactions: level, read_or_write_only: level }
    }
}

impl Promise {
    /// Read committed, on a server where each statement sees every commit that has ended.
    pub(crate) const FRESH_READ_COMMITTED: Self =
        Self { transactions: Consistency::ReadCommitted, read_or_write_only: Consistency::Linearizable };

    /// The isolation level of transactions that only read or only write.
    pub fn read_or_write_level(self) -> Consistency {
        match self.read_or_write_only {
            Consistency::Linearizable | Consistency::Eventual => self.transactions,
            level => level,
        }
    }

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

#[cfg(test)]
mod tests {
    use super::Consistency::*;
    use super::*;

    #[test]
    fn reads_can_be_fresh_where_transactions_are_only_read_committed() {
        let held_to = |promise: Promise| (promise.freshness(), promise.read_or_write_level());
        assert_eq!(held_to(Promise::FRESH_READ_COMMITTED), (Linearizable, ReadCommitted));
        assert_eq!(held_to(ReadCommitted.into()), (Eventual, ReadCommitted));
    }
}
