//! Records that are parsed but not yet paired: what every reader makes, and the pairing takes.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Outcome;
use super::op::{NAMED, RecordMark};
use super::tape::Tape;

/// The process of faults and notes.
pub const NEMESIS: &str = "nemesis";
/// The process of a record that names none. It has the [`NAMED`] bit, but no name.
pub const NO_PROCESS: u32 = u32::MAX;

/// Strings, numbered from 0.
#[derive(Default)]
pub struct Names(IndexSet<Box<str>, FxBuildHasher>);

impl Names {
    #[inline]
    pub fn number(&mut self, name: &[u8]) -> u32 {
        // Nearly every history has a handful of names, for which a scan beats a hash.
        let known = self.0.iter().take(8).position(|known| known.as_bytes() == name);
        known.unwrap_or_else(|| {
            let name = String::from_utf8_lossy(name);
            self.0.get_index_of(&*name).unwrap_or_else(|| self.0.insert_full(name.into()).0)
        }) as u32
    }

    #[inline]
    pub fn name(&self, number: u32) -> &str {
        &self.0[number as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum RecordKind {
    Call,
    Result(Outcome),
}

impl RecordKind {
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"invoke" => Some(Self::Call),
            b"ok" => Some(Self::Result(Outcome::Ok)),
            b"fail" => Some(Self::Result(Outcome::Fail)),
            b"info" => Some(Self::Result(Outcome::Info)),
            _ => None,
        }
    }
}

/// Its line, its place on the tape and its names count from the start of its batch.
#[derive(Clone, Copy)]
pub struct RawRecord {
    pub kind: RecordKind,
    pub process: u32,
    pub f: Option<u32>,
    pub line: u32,
    pub at: u32,
    pub time: u64,
}

impl RawRecord {
    pub fn new(kind: RecordKind, process: u32, f: Option<u32>, at: usize) -> Self {
        Self { kind, process, f, line: 0, at: at as u32, time: RecordMark::NO_TIME }
    }
}

#[derive(Default)]
pub struct Batch {
    pub records: Vec<RawRecord>,
    pub tape: Tape,
    pub names: Names,
    /// Some client's record has a `value`, be it null.
    pub has_values: bool,
}

impl Batch {
    pub fn clear(&mut self) {
        self.records.clear();
        self.tape.0.clear();
        self.names.0.clear();
        self.has_values = false;
    }

    /// Adds the records of a batch that starts on `first_line`.
    pub fn extend(&mut self, other: &Self, first_line: u32) {
        let names: Vec<u32> = other.names.iter().map(|name| self.names.number(name.as_bytes())).collect();
        let base = self.tape.0.len() as u32;
        self.records.extend(other.records.iter().map(|record| RawRecord {
            process: match record.process {
                ..NAMED | NO_PROCESS => record.process,
                named => NAMED | names[(named & !NAMED) as usize],
            },
            f: record.f.map(|f| names[f as usize]),
            line: first_line.saturating_add(record.line),
            at: base.wrapping_add(record.at),
            ..*record
        }));
        self.tape.0.extend_from_slice(&other.tape.0);
        self.has_values |= other.has_values;
    }

    /// The bytes of memory that it takes.
    pub fn size(&self) -> u64 {
        (size_of_val(&*self.records) + self.tape.0.len()) as u64
    }
}
