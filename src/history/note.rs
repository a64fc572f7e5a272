use serde::{Deserialize, Serialize};

/// What a run says of itself in its history, as the `f` and `value` of a record whose process is
/// `"nemesis"`. A verdict rests on the history alone, so all that can spoil a pass is here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Note {
    /// A fault is about to be injected. `detail` reads like `n1 n2 | n3 n4 n5` or `tikv on n2`.
    Inject { id: u32, fault: String, nodes: Vec<String>, detail: String },
    /// Whether the fault was seen to take hold. If not, a pass becomes `unknown`.
    Verify { id: u32, held: bool, detail: String },
    /// The fault has been undone.
    Heal { id: u32 },
    /// A server died, or logged a panic, when no fault told it to.
    Crash { node: String, process: String, detail: String },
    /// Anything else that makes a pass `unknown`, such as a cluster that did not recover.
    Doubt { detail: String },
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
pub struct NoteAt {
    pub index: u64,
    pub time: Option<u64>,
    pub note: Note,
}
