//! Reads every format. The input is cut into chunks, which all cores parse and then append in order.

mod chunks;
mod cursor;
mod edn;
mod go_chaos;
mod json;
mod log;
mod record;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Condvar, Mutex};

use memchr::{memchr, memchr_iter};

use super::batch::Batch;
use super::tape::Tape;
use super::{Builder, Error, History};
use chunks::Chunks;
use cursor::{Cursor, Stop};
use record::{Parsed, Syntax};

/// The most bytes in one record, or one line of a log.
const MAX_RECORD: usize = 64 << 20;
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
        if path == Path::new("-") { read(io::stdin(), memory) } else { read(File::open(path)?, memory) }
    }

    /// Reads any supported format, gzipped or not.
    pub fn from_reader(reader: impl Read + Send) -> Result<Self, Error> {
        read(reader, u64::MAX)
    }

    /// Reads any supported format, gzipped or not.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::from_reader(bytes)
    }
}

/// Adds one JSON object to `batch`.
pub(super) fn json_record(text: &[u8], batch: &mut Batch) -> Result<(), String> {
    record::parse::<json::Json>(&mut Cursor::new(text), batch, &mut Tape::default()).map_err(Stop::problem)
}

/// Adds one JSON value to `tape`.
pub(super) fn json_value(text: &[u8], tape: &mut Tape) -> Result<(), String> {
    json::Json::value(&mut Cursor::new(text), tape, 0).map_err(Stop::problem)
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Edn,
    Log,
}

impl Format {
    /// `None` while there is nothing but blanks and opening brackets.
    fn of(text: &[u8]) -> Option<Self> {
        let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        let first = marks.next()?;
        let bracket = matches!(first, b'[' | b'(');
        Some(match if bracket { marks.next()? } else { first } {
            b'{' if *marks.next()? == b'"' => Self::Json,
            b'{' | b';' | b'#' | b']' | b')' => Self::Edn,
            _ => Self::Log,
        })
    }

    fn parse(self, text: &[u8], last: bool, batch: &mut Batch) -> Parsed {
        batch.clear();
        // A record that is cut short stays so if an editor has ended its line.
        let records = if last { text.trim_ascii_end() } else { text };
        match self {
            Self::Json => record::parse_all::<json::Json>(records, last, batch),
            Self::Edn => record::parse_all::<edn::Edn>(records, last, batch),
            Self::Log => log::parse_all(text, last, batch),
        }
    }
}

fn read(reader: impl Read + Send, memory: u64) -> Result<History, Error> {
    let chunks = Mutex::new(Chunks::new(reader)?);
    let assembly = Mutex::new(Assembly { memory, line: 1, ..Assembly::default() });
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

/// The history so far.
#[derive(Default)]
struct Assembly {
    builder: Builder,
    format: Option<Format>,
    memory: u64,
    /// The number of the chunk that comes next.
    turn: usize,
    /// The start of a record that earlier chunks left unfinished, and the line on which it starts.
    unfinished: Vec<u8>,
    line: u32,
    /// How long `unfinished` must be for another try. Doubling it keeps a huge record linear.
    retry_at: usize,
    open_brackets: i64,
    error: Option<Error>,
}

impl Assembly {
    /// `parsed` rests on the guess that `text` starts between two records.
    fn append(
        &mut self,
        text: &[u8],
        last: bool,
        parsed: Option<Parsed>,
        batch: &mut Batch,
    ) -> Result<(), Error> {
        if let Some(parsed) = parsed.filter(|_| self.unfinished.is_empty()) {
            return self.accept(text, last, parsed, batch);
        }
        self.unfinished.extend_from_slice(text);
        if !last && self.unfinished.len() < self.retry_at {
            return Ok(());
        }
        let text = std::mem::take(&mut self.unfinished);
        self.format = self.format.or_else(|| Format::of(&text));
        let parsed = match self.format {
            Some(format) => format.parse(&text, last, batch),
            None if last => Format::Edn.parse(&text, last, batch),
            None => Parsed::default(),
        };
        self.accept(&text, last, parsed, batch)
    }

    fn accept(&mut self, text: &[u8], last: bool, parsed: Parsed, batch: &Batch) -> Result<(), Error> {
        self.builder.append(batch, self.line)?;
        self.line = self.line.saturating_add(parsed.lines);
        self.open_brackets += parsed.open_brackets;
        let rest = if last { text[parsed.length..].trim_ascii() } else { &text[parsed.length..] };
        if let Some((offset, problem)) = parsed.problem {
            let more_lines = memchr_iter(b'\n', &text[parsed.length..offset]).count();
            let start = match more_lines {
                0 => String::new(),
                _ => format!(
                    " (on line {}, within the record that starts here)",
                    self.line as usize + more_lines
                ),
            };
            return Err(Error::at(self.line, problem + &start));
        }
        if rest.len() > MAX_RECORD {
            return Err(Error::at(
                self.line,
                format!("the record is past the limit of {} MiB", MAX_RECORD >> 20),
            ));
        }
        if self.builder.history.size() > self.memory {
            return Err(Error::TooLarge { line: self.line.into() });
        }
        if !last {
            self.unfinished.extend_from_slice(rest);
            self.retry_at = (2 * rest.len()).min(MAX_RECORD + 1);
        } else if memchr(b'\n', rest).is_some() {
            return Err(Error::at(
                self.line,
                "the record that starts here never ends; close its brackets and quotes",
            ));
        } else if !rest.is_empty() {
            self.notice(format!("line {}, the last, is cut short and was dropped", self.line));
        } else if self.open_brackets > 0 {
            self.notice("the list of records is never closed, so the file may be cut short".to_owned());
        }
        Ok(())
    }

    fn notice(&mut self, notice: String) {
        self.builder.history.notices.push(notice);
    }

    fn finish(mut self) -> Result<History, Error> {
        self.error.map_or(Ok(()), Err)?;
        if self.format == Some(Format::Log) && self.builder.history.records == 0 {
            return Err(Error::at(1u32, log::NOT_A_HISTORY));
        }
        self.builder.finish()
    }
}
