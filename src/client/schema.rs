//! The data that a client is told to hold.

/// What a workload keeps in the database.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schema {
    /// An integer for each key, absent at first.
    Registers {
        /// The keys are spread over so many tables.
        tables: usize,
    },
    /// A list of integers for each key, empty at first.
    Lists {
        /// The keys are spread over so many tables.
        tables: usize,
    },
    /// Accounts, numbered from 0.
    Bank {
        /// How many there are.
        accounts: usize,
        /// What each holds at first, at version 0.
        balance: i64,
        /// The accounts are spread over so many tables.
        tables: usize,
    },
    /// One set of integers, empty at first.
    Set,
    /// One integer, 0 at first.
    Counter,
    /// Data of a workload of your own, by a name of your choice. The built-in clients give it one empty table.
    Other(String),
}

impl Schema {
    /// How many tables the keys are spread over.
    pub fn tables(&self) -> usize {
        match self {
            Self::Registers { tables } | Self::Lists { tables } | Self::Bank { tables, .. } => *tables,
            Self::Set | Self::Counter | Self::Other(_) => 1,
        }
    }
}
