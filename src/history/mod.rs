//! What the clients saw: operations, and the files that hold them.
//!
//! A [`History`] is read from a file in any supported format, or made in memory with a [`Builder`].
//!
//! ```
//! use chaos::history::{History, Outcome};
//!
//! let history = History::from_bytes(
//!     b"{:process 0, :type :invoke, :f :read, :value nil}
//!       {:process 0, :type :ok, :f :read, :value 3}",
//! )?;
//! let read = history.op(0);
//! assert_eq!((read.f(), read.outcome(), read.value().as_i64()), ("read", Outcome::Ok, Some(3)));
//! # Ok::<(), chaos::history::Error>(())
//! ```

mod batch;
mod builder;
mod error;
mod export;
mod fault;
mod note;
mod op;
mod pairing;
mod read;
mod tape;
mod value;

pub use builder::Builder;
pub use error::Error;
pub use fault::FaultSpan;
pub use note::{Note, NoteAt};
pub use op::{Counts, Op, Outcome};
pub use read::Order;
pub(crate) use read::history_in;
pub use value::{Items, Value};

/// Calls paired with their results, in the order of the calls, and the faults around them.
#[derive(Default)]
pub struct History {
    entries: Vec<op::PairedRecords>,
    /// The value of every record, each followed by a map of its other fields.
    tape: Vec<u8>,
    functions: batch::Names,
    process_names: batch::Names,
    /// The outcomes of each of `functions`.
    counts: Vec<Counts>,
    asides: Vec<Aside>,
    records: u32,
    initial: Option<serde_json::Value>,
    notes: Vec<NoteAt>,
    faults: Vec<FaultSpan>,
    notices: Vec<String>,
    /// No record names its process.
    anonymous: bool,
    /// There are results, but no calls.
    results_only: bool,
    has_values: bool,
}

/// A record that is no client's call or result.
struct Aside {
    mark: op::RecordMark,
    process: u32,
    f: String,
}

impl History {
    /// The number of operations. A call and its result are one.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no operations.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The number of records: calls, results and those of the nemesis. Every index is below it.
    pub fn records(&self) -> u64 {
        self.records.into()
    }

    /// The operation with this [`Op::id`]. Panics unless it is below [`History::len`].
    #[inline]
    pub fn op(&self, id: usize) -> Op<'_> {
        Op::new(self, id)
    }

    /// Every operation, in the order of the calls.
    pub fn ops(&self) -> impl DoubleEndedIterator<Item = Op<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|id| self.op(id))
    }

    /// The operation whose call has this [`Op::index`].
    pub fn called_at(&self, index: u64) -> Option<Op<'_>> {
        let id = self.entries.binary_search_by_key(&index, |entry| entry.call.index.into()).ok()?;
        Some(self.op(id))
    }

    /// How many operations had each outcome.
    pub fn counts(&self) -> Counts {
        self.counts.iter().fold(Counts::default(), |sum, counts| Counts {
            ok: sum.ok + counts.ok,
            fail: sum.fail + counts.fail,
            info: sum.info + counts.info,
        })
    }

    /// The counts of each [`Op::f`], in the order of their first calls.
    pub fn counts_by_f(&self) -> impl Iterator<Item = (&str, Counts)> {
        let counts = self.functions.iter().zip(self.counts.iter().copied());
        counts.filter(|(_, counts)| *counts != Counts::default())
    }

    /// The faults, in the order of their starts.
    pub fn faults(&self) -> &[FaultSpan] {
        &self.faults
    }

    /// What the run said of itself, in order. Histories of other tools have no notes.
    pub fn notes(&self) -> &[NoteAt] {
        &self.notes
    }

    /// What the reader put up with, such as a last line cut short; a sentence each.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The state before the first operation, if the history records it.
    pub fn initial(&self) -> Option<&serde_json::Value> {
        self.initial.as_ref()
    }

    /// Why the history does not tell which operations one client made, and in what order, if it does not.
    ///
    /// The cause is a clause, such as "its records have no `process`". All operations then share one process.
    pub fn lacks_process_order(&self) -> Option<&'static str> {
        self.anonymous.then_some("its records have no `process`")
    }

    /// Why the history does not tell which operations ended before others began, if it does not.
    ///
    /// The cause is a clause, such as "it has results but no calls". In that case one record stands for both
    /// the call and the result of each operation.
    pub fn lacks_real_time(&self) -> Option<&'static str> {
        self.results_only.then_some("it has results but no calls").or(self.lacks_process_order())
    }

    /// Whether some client's record has a `value`, be it null.
    pub(crate) fn has_values(&self) -> bool {
        self.has_values
    }

    /// The bytes of memory that the operations take.
    pub(crate) fn size(&self) -> u64 {
        (size_of_val(&*self.entries) + self.tape.len() + self.asides.len() * 4 * size_of::<Aside>()) as u64
    }
}

/// A time of a history, as sentences give it: to the millisecond, unless that would round it to nothing.
pub(crate) fn seconds(nanoseconds: u64) -> String {
    const HALF_A_MILLISECOND: u64 = 500_000;
    let decimals = if (1..HALF_A_MILLISECOND).contains(&nanoseconds) { 6 } else { 3 };
    format!("{:.decimals$} s", nanoseconds as f64 / 1e9)
}

impl std::fmt::Debug for History {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.ops()).finish()
    }
}
