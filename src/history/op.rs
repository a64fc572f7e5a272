use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Error, History, Value};

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It happened.
    Ok,
    /// It certainly did not happen.
    Fail,
    /// It may happen at any time after its call, or never.
    Info,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// How many operations had each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Those that happened.
    pub ok: u64,
    /// Those that certainly did not happen.
    pub fail: u64,
    /// Those that timed out, or have no result.
    pub info: u64,
}

/// The place of a record: in the order of events, in the file, on the tape and in time.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(super) struct RecordMark {
    pub index: u32,
    pub line: u32,
    pub at: u32,
    pub time: u64,
}

impl RecordMark {
    pub const NO_TIME: u64 = u64::MAX;
    pub const NONE: Self = Self { index: u32::MAX, line: 0, at: 0, time: Self::NO_TIME };

    pub fn time(self) -> Option<u64> {
        Some(self.time).filter(|&time| time != Self::NO_TIME)
    }
}

/// Set in a process that is not a small number; the other bits are the number of its name.
pub(super) const NAMED: u32 = 1 << 31;

pub(super) struct PairedRecords {
    pub call: RecordMark,
    pub result: RecordMark,
    pub process: u32,
    pub f: u16,
    pub outcome: Outcome,
}

/// A call and its result.
#[derive(Clone, Copy)]
pub struct Op<'h> {
    history: &'h History,
    pub(super) entry: &'h PairedRecords,
    id: usize,
}

impl<'h> Op<'h> {
    #[inline]
    pub(super) fn new(history: &'h History, id: usize) -> Self {
        Self { history, entry: &history.entries[id], id }
    }

    /// Its position among the operations, from 0. It fits in a `u32`.
    #[inline]
    pub fn id(self) -> usize {
        self.id
    }

    /// The position of its call among the records, from 0. Positions are the order in time.
    #[inline]
    pub fn index(self) -> u64 {
        self.entry.call.index.into()
    }

    /// The position of its result. An `info` result has one too, though it bounds nothing.
    #[inline]
    pub fn return_index(self) -> Option<u64> {
        self.result_mark().map(|mark| mark.index.into())
    }

    /// A number that the operations of one process share. It need not be small.
    #[inline]
    pub fn process(self) -> u32 {
        self.entry.process
    }

    /// The process as the history names it.
    pub fn process_name(self) -> String {
        self.history.process_name(self.entry.process)
    }

    /// `Info` if the call has no result.
    #[inline]
    pub fn outcome(self) -> Outcome {
        self.entry.outcome
    }

    /// The name of the function, such as `read`. Empty if the history gives none.
    #[inline]
    pub fn f(self) -> &'h str {
        self.history.functions.name(self.entry.f.into())
    }

    /// The value of the call: the argument.
    #[inline]
    pub fn call_value(self) -> Value<'h> {
        self.history.value_at(self.entry.call)
    }

    /// Null if there is no result. Unless the outcome is `Ok` it may be junk, such as `timed-out`.
    #[inline]
    pub fn result_value(self) -> Value<'h> {
        self.result_mark().map_or(Value::NULL, |mark| self.history.value_at(mark))
    }

    /// The result's value if the outcome is `Ok`, and otherwise the call's.
    #[inline]
    pub fn value(self) -> Value<'h> {
        if self.outcome() == Outcome::Ok { self.result_value() } else { self.call_value() }
    }

    /// A field beside `value`, from the result or else from the call. Null counts as absent.
    #[inline]
    pub fn field(self, name: &str) -> Option<Value<'h>> {
        let of = |mark| self.history.fields_at(mark).get(name).filter(|value| !value.is_null());
        self.result_mark().and_then(of).or_else(|| of(self.entry.call))
    }

    /// The `key` field: the object that the operation is on.
    pub fn key(self) -> Option<Value<'h>> {
        self.field("key")
    }

    /// The versions of the accounts that a bank operation saw or made.
    pub fn versions(self) -> Option<Value<'h>> {
        self.field("versions")
    }

    /// The `node` field: the node that the client asked.
    pub fn node(self) -> Option<&'h str> {
        self.field("node")?.as_str()
    }

    /// The fields of its records that chaos gives no place of their own, such as `node`.
    pub(crate) fn field_names(self) -> impl Iterator<Item = &'h str> {
        let marks = [Some(self.entry.call), self.result_mark()].into_iter().flatten();
        let fields = marks.filter_map(move |mark| self.history.fields_at(mark).entries()).flatten();
        fields.filter_map(|(name, _)| name.as_str())
    }

    /// The error as text, whatever its shape in the file.
    pub fn error(self) -> Option<String> {
        self.field("error").map(Value::to_text)
    }

    /// When it was called, in nanoseconds from the start. For display only: times are not always in order.
    pub fn call_time(self) -> Option<u64> {
        self.entry.call.time()
    }

    /// When it returned, on the clock of [`Op::call_time`].
    pub fn return_time(self) -> Option<u64> {
        self.entry.result.time()
    }

    /// The line on which [`Op::value`] was recorded, from 1.
    pub fn line(self) -> u64 {
        if self.outcome() == Outcome::Ok { self.entry.result.line } else { self.entry.call.line }.into()
    }

    /// The error for an operation that does not belong to a model. It names the line and the
    /// operation; `expected` says what would belong, as in "counter has `add` and `read`".
    pub fn reject(self, expected: impl fmt::Display) -> Error {
        Error::at(self.line(), format!("`{self}` does not belong to the model: {expected}"))
    }

    #[inline]
    fn result_mark(self) -> Option<RecordMark> {
        Some(self.entry.result).filter(|mark| mark.index != RecordMark::NONE.index)
    }
}

/// The function and the value, cut short if long: `cas [1,2]`.
impl fmt::Display for Op<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("{} {}", self.f(), self.value().brief()).trim_start())
    }
}

impl fmt::Debug for Op<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (call, result) = (self.index(), self.return_index());
        write!(f, "{call}..{result:?} process {} {} {self}", self.process_name(), self.outcome())
    }
}

impl History {
    #[inline]
    pub(super) fn value_at(&self, mark: RecordMark) -> Value<'_> {
        Value::first(&self.tape[mark.at as usize..]).0
    }

    #[inline]
    pub(super) fn fields_at(&self, mark: RecordMark) -> Value<'_> {
        Value::first(Value::first(&self.tape[mark.at as usize..]).1).0
    }

    pub(super) fn process_name(&self, process: u32) -> String {
        match process & NAMED {
            0 => process.to_string(),
            _ => self.process_names.name(process & !NAMED).to_owned(),
        }
    }
}
