use serde::{Deserialize, Serialize};

/// What a run says of itself in its history, as the `f` and `value` of a record whose process is
/// `"nemesis"`. A verdict rests on the history alone, so all that can spoil a pass is here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Note {
    /// A fault is about to be injected.
    Inject {
        /// The number by which later notes refer to this fault.
        id: u32,
        /// Its kind, such as `partition`.
        fault: String,
        /// The nodes that it strikes.
        nodes: Vec<String>,
        /// What it does, as in `n1 n2 | n3 n4 n5` or `tikv on n2`.
        detail: String,
    },
    /// Whether the fault was seen to take hold. If not, a pass becomes `unknown`.
    Verify {
        /// That of its [`Note::Inject`].
        id: u32,
        /// Whether it took hold.
        held: bool,
        /// What was seen.
        detail: String,
    },
    /// The fault has been undone.
    Heal {
        /// That of its [`Note::Inject`].
        id: u32,
    },
    /// A server died, or logged a panic, when no fault told it to.
    Crash {
        /// Where it ran.
        node: String,
        /// The server's name, such as `tikv`.
        process: String,
        /// How it ended, or the line that it logged.
        detail: String,
    },
    /// Anything else that makes a pass `unknown`, such as a cluster that did not recover.
    Doubt {
        /// The reason, as a clause.
        detail: String,
    },
    /// Every fault is healed, and the operations called from here on are the final reads.
    FinalReads,
    /// The first record of a run. A history that has it passes only if it has [`Note::RunFinished`] too.
    RunStarted,
    /// The last record of a run that did everything, the final reads and the search for crashes included.
    RunFinished,
    /// The database's own integrity check has found its copies or indexes to disagree.
    Corruption {
        /// What the check said.
        detail: String,
    },
}

/// A note and its place in the history.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NoteAt {
    /// The position of its record, from 0.
    pub index: u64,
    /// Nanoseconds from the start, if the history has times.
    pub time: Option<u64>,
    /// What it says.
    pub note: Note,
}
