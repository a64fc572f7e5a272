//! Jepsen's log and its `history.txt`. An operation is a process, a type, a function, a value and an error.

use bstr::ByteSlice;
use memchr::memchr;

use super::cursor::{Cursor, Parse, bad};
use super::edn::Edn;
use super::log_line::{LogLine, holds_an_operation};
use super::record::{Parsed, Syntax, parse_kind, parse_name, parse_process};
use crate::history::batch::{Batch, RawRecord, RecordKind};
use crate::history::op::NAMED;
use crate::history::tape::{MAP, NULL};
use crate::history::{Error, Outcome};

const NOT_A_HISTORY: &str = "expected a JSON or EDN record, or an operation in a Jepsen log";
const SECOND_TEST: &str =
    "a second test starts here; check each apart, from the history.edn or jepsen.log in its own folder";

/// A chunk is parsed with no sight of the one before it. This is what has to be settled between the two.
#[derive(Default)]
pub struct Edges {
    /// A line of free text that comes before any message or operation, from 0.
    leading_text: Option<u32>,
    /// The start of a test that comes before any operation.
    leading_start: Option<u32>,
    /// Whether free text may follow the last message or operation, if there is one.
    text_may_follow: Option<bool>,
    has_operations: bool,
}

/// The end of the chunks that are joined so far.
#[derive(Default)]
pub struct Seam {
    text_may_follow: bool,
    has_messages: bool,
    has_operations: bool,
}

impl Seam {
    /// Goes on with a chunk that starts on `first_line`.
    pub fn join(&mut self, edges: Edges, first_line: u32) -> Result<(), Error> {
        if let Some(line) = edges.leading_text.filter(|_| !self.text_may_follow) {
            return Err(Error::at(first_line.saturating_add(line), NOT_A_HISTORY));
        }
        if let Some(line) = edges.leading_start.filter(|_| self.has_operations) {
            return Err(Error::at(first_line.saturating_add(line), SECOND_TEST));
        }
        self.text_may_follow = edges.text_may_follow.unwrap_or(self.text_may_follow);
        self.has_messages |= edges.text_may_follow.is_some();
        self.has_operations |= edges.has_operations;
        Ok(())
    }

    pub fn finish(&self) -> Result<(), Error> {
        let problem = match self {
            Self { has_operations: true, .. } => return Ok(()),
            Self { has_messages: true, .. } => {
                "this log has messages, but none is an operation of Jepsen's; if the test got as far as its \
                 operations, use the history.edn in its folder"
            }
            _ => NOT_A_HISTORY,
        };
        Err(Error::at(1u32, problem))
    }
}

pub fn parse_all(text: &[u8], last: bool, batch: &mut Batch, edges: &mut Edges) -> Parsed {
    let mut parsed = Parsed::default();
    while parsed.length < text.len() {
        let rest = &text[parsed.length..];
        let (at, end) = (batch.tape.0.len(), memchr(b'\n', rest));
        if hides_an_operation(&rest[..end.unwrap_or(rest.len())]) {
            parsed.problem =
                Some((parsed.length, "a line ends in CR alone; save the file with LF or CRLF".to_owned()));
            break;
        }
        let step = match end {
            Some(end) => parse_line(&rest[..=end], parsed.lines, batch, edges),
            // What is left of `nil` would read as a symbol.
            None if matches!(rest, [.., b'\t' | b' ', b'n'] | [.., b'\t' | b' ', b'n', b'i']) => break,
            // So may any text be what is left of a prefix, unless this chunk shows that it is in place.
            None if edges.text_may_follow != Some(true) && matches!(LogLine::of(rest), LogLine::Text) => {
                break;
            }
            None if last => parse_line(&[rest, b"\n"].concat(), parsed.lines, batch, edges),
            None => break,
        };
        if let Err(stop) = step {
            batch.tape.0.truncate(at);
            // With no line end, what does not parse was cut short.
            parsed.problem = end.map(|_| (parsed.length, stop.problem()));
            break;
        }
        parsed.length += end.map_or(rest.len(), |end| end + 1);
        parsed.lines += 1;
    }
    (edges.has_operations, batch.has_values) = (!batch.records.is_empty(), true);
    parsed
}

/// A message may hold a CR, as the progress of a download does, but no operation may follow one.
fn hides_an_operation(line: &[u8]) -> bool {
    let Some(first) = memchr(b'\r', line) else { return false };
    line[first + 1..].split_str("\r").any(|part| matches!(LogLine::of(part), LogLine::Operation(_)))
}

/// `line` has its line end.
fn parse_line(line: &[u8], number: u32, batch: &mut Batch, edges: &mut Edges) -> Parse {
    match LogLine::of(line) {
        LogLine::Blank => {}
        LogLine::Operation(operation) => {
            edges.text_may_follow = Some(parse_operation(operation, number, batch)?)
        }
        LogLine::TestStart if !batch.records.is_empty() => return bad(SECOND_TEST),
        LogLine::TestStart => (edges.leading_start, edges.text_may_follow) = (Some(number), Some(true)),
        LogLine::Message => edges.text_may_follow = Some(true),
        LogLine::Text => match edges.text_may_follow {
            Some(true) => {}
            Some(false) => return bad(NOT_A_HISTORY),
            None => drop(edges.leading_text.get_or_insert(number)),
        },
    }
    Ok(())
}

/// Returns whether the operation ends in free text, which may go on for more lines.
fn parse_operation(operation: &[u8], number: u32, batch: &mut Batch) -> Parse<bool> {
    let cursor = &mut Cursor::new(operation);
    if !matches!(operation, [b'0'..=b'9' | b':', ..]) {
        return cursor.expected("an operation: a process, a type, a function and a value");
    }
    let at = batch.tape.0.len();
    let process = parse_process::<Edn>(cursor, batch)?;
    let kind = parse_kind::<Edn>(cursor)?;
    let f = parse_name::<Edn>(cursor, batch)?;
    let (tape, after_f) = (&mut batch.tape, cursor.rest());
    // The nemesis's values are printed bare, as in `fully connected`, and an exception takes many lines.
    let free_value = process & NAMED != 0
        || matches!(kind, RecordKind::Result(Outcome::Fail | Outcome::Info))
            && cursor.rest().trim_ascii_start().starts_with(b"#error {");
    if free_value {
        let text = cursor.rest().trim_ascii();
        if Edn::value(cursor, tape, 0).is_err() || !cursor.rest().trim_ascii().is_empty() {
            tape.0.truncate(at);
            tape.text(text.to_str_lossy().as_bytes());
            cursor.at = operation.len();
        }
    } else {
        Edn::value(cursor, tape, 0)?;
    }
    // An error's first line may be empty.
    let has_error = cursor.rest().starts_with(b"\t") || !cursor.rest().trim_ascii().is_empty();
    if (free_value || has_error) && holds_an_operation(after_f) {
        return bad("a second operation follows on this line; put each on a line of its own");
    }
    match cursor.rest().trim_ascii() {
        b"" => tape.tag(NULL),
        error => {
            let start = tape.open(MAP);
            tape.text(b"error");
            tape.text(error.to_str_lossy().as_bytes());
            tape.close(start);
        }
    }
    batch.records.push(RawRecord { line: number, ..RawRecord::new(kind, process, f, at) });
    Ok(free_value || has_error)
}
