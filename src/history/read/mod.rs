//! Reads every format. The input is cut into chunks, which all cores parse and then append in order.

mod assembly;
mod chunks;
mod cursor;
mod edn;
mod folder;
mod format;
mod go_chaos;
mod json;
mod log;
mod log_line;
mod order;
mod record;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Condvar, Mutex};

use super::batch::Batch;
use super::tape::Tape;
use super::{Error, History};
use assembly::Assembly;
use chunks::Chunks;
use cursor::{Cursor, ParseStop};
pub(crate) use folder::history_in;
pub use order::Order;
use record::Syntax;

/// Appending is serial, so more threads than this would only wait.
const MAX_THREADS: usize = 6;
const POISONED: &str = "another reader thread panicked";

impl History {
    /// Reads a file in any supported format, gzipped or not. The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_within(path, u64::MAX)
    }

    /// The same, but gives up with [`Error::TooLarge`] when the history takes over `memory` bytes.
    pub fn read_within(path: &Path, memory: u64) -> Result<Self, Error> {
        Self::read_ordered(path, memory, None)
    }

    /// The same, with the [`Order`] that counts. With none, a history is refused if the order of its records
    /// and that of their times disagree.
    pub fn read_ordered(path: &Path, memory: u64, order: Option<Order>) -> Result<Self, Error> {
        let assembly = Assembly::new(memory, order);
        if path == Path::new("-") { read(io::stdin(), assembly) } else { read(File::open(path)?, assembly) }
    }

    /// Reads any supported format, gzipped or not.
    pub fn from_reader(reader: impl Read + Send) -> Result<Self, Error> {
        read(reader, Assembly::new(u64::MAX, None))
    }

    /// Reads any supported format, gzipped or not.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::from_reader(bytes)
    }
}

/// Adds one JSON object to `batch`.
pub(super) fn json_record(text: &[u8], batch: &mut Batch) -> Result<(), String> {
    record::parse::<json::Json>(&mut Cursor::new(text), batch, &mut Tape::default())
        .map_err(ParseStop::problem)
}

/// Adds one JSON value to `tape`.
pub(super) fn json_value(text: &[u8], tape: &mut Tape) -> Result<(), String> {
    json::Json::value(&mut Cursor::new(text), tape, 0).map_err(ParseStop::problem)
}

fn read(reader: impl Read + Send, assembly: Assembly) -> Result<History, Error> {
    let chunks = Mutex::new(Chunks::new(reader)?);
    let assembly = Mutex::new(assembly);
    let appended = Condvar::new();
    // Handles one chunk, and says whether there are more.
    let step = |text: &mut Vec<u8>, batch: &mut Batch| {
        let Some((turn, last)) = chunks.lock().expect(POISONED).next(text) else { return false };
        let format = assembly.lock().expect(POISONED).format;
        let parsed = format.zip(last.as_ref().ok()).map(|(format, &last)| format.parse(text, last, batch));
        let mut assembly =
            appended.wait_while(assembly.lock().expect(POISONED), |it| it.turn != turn).expect(POISONED);
        let more = matches!(last, Ok(false));
        if assembly.error.is_none() {
            assembly.error =
                last.map_err(Error::from).and_then(|last| assembly.append(text, last, parsed, batch)).err();
        }
        assembly.turn += 1;
        appended.notify_all();
        more && assembly.error.is_none()
    };
    let (mut text, mut batch) = Default::default();
    if step(&mut text, &mut batch) {
        std::thread::scope(|scope| {
            for _ in 1..std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
                scope.spawn(|| {
                    let (mut text, mut batch) = Default::default();
                    while step(&mut text, &mut batch) {}
                });
            }
            while step(&mut text, &mut batch) {}
        });
    }
    let mut assembly = assembly.into_inner().expect(POISONED);
    if chunks.into_inner().expect(POISONED).cut_short {
        assembly.notice("the gzip stream is cut short; the records before the cut were read".to_owned());
    }
    assembly.finish()
}
