//! Jepsen's log and its `history.txt`: a prefix or none, then process, type, function, value and error.

use bstr::ByteSlice;
use memchr::memchr;

use super::cursor::{Cursor, Parse, bad};
use super::edn::Edn;
use super::record::{Parsed, Syntax, parse_kind, parse_name, parse_process};
use crate::history::batch::{Batch, Record};
use crate::history::op::NAMED;
use crate::history::tape::{MAP, NULL};

pub const NOT_A_HISTORY: &str = "expected a JSON or EDN record, or an operation in a Jepsen log";

pub fn parse_all(text: &[u8], last: bool, batch: &mut Batch) -> Parsed {
    let mut parsed = Parsed::default();
    while parsed.length < text.len() {
        let rest = &text[parsed.length..];
        let (at, end) = (batch.tape.0.len(), memchr(b'\n', rest));
        if memchr(b'\r', rest[..end.unwrap_or(rest.len())].trim_ascii()).is_some() {
            parsed.problem =
                Some((parsed.length, "a line ends in CR alone; save the file with LF or CRLF".to_owned()));
            break;
        }
        let step = match end {
            Some(end) => parse_line(&rest[..=end], parsed.lines, batch),
            // What is left of `nil` would read as a symbol.
            None if matches!(rest, [.., b'\t' | b' ', b'n'] | [.., b'\t' | b' ', b'n', b'i']) => break,
            None if last => parse_line(&[rest, b"\n"].concat(), parsed.lines, batch),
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
    parsed
}

/// `line` has its line end.
fn parse_line(line: &[u8], number: u32, batch: &mut Batch) -> Parse {
    let Some(operation) = operation(line.trim_ascii_start())? else { return Ok(()) };
    let cursor = &mut Cursor::new(operation);
    let at = batch.tape.0.len();
    let process = parse_process::<Edn>(cursor, batch)?;
    let kind = parse_kind::<Edn>(cursor)?;
    let f = parse_name::<Edn>(cursor, batch)?;
    let tape = &mut batch.tape;
    if process & NAMED != 0 {
        // The nemesis's values are printed bare, as in `fully connected`.
        let text = cursor.rest().trim_ascii();
        if Edn::value(cursor, tape, 0).is_err() || !cursor.rest().trim_ascii().is_empty() {
            tape.0.truncate(at);
            tape.text(text.to_str_lossy().as_bytes());
            cursor.at = operation.len();
        }
    } else {
        Edn::value(cursor, tape, 0)?;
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
    batch.records.push(Record { line: number, ..Record::new(kind, process, f, at) });
    Ok(())
}

/// The part of a line that holds an operation; `None` if it is blank or another logger's message.
fn operation(line: &[u8]) -> Parse<Option<&[u8]>> {
    let starts_operation = |text: &[u8]| {
        let process = text.iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
        let is_process = text.starts_with(b":") || text[..process].iter().all(u8::is_ascii_digit);
        is_process && text[process..].trim_ascii_start().starts_with(b":")
    };
    if line.is_empty() || starts_operation(line) {
        return Ok(Some(line).filter(|line| !line.is_empty()));
    }
    if let Some(message @ [b'0'..=b'9' | b':', ..]) = line.strip_prefix(b"INFO  jepsen.util - ") {
        return Ok(Some(message));
    }
    let logger = ["jepsen.util", "jepsen.print"].iter().find_map(|name| Some(line.find(name)? + name.len()));
    match logger.map(|end| line[end..].trim_start_with(|char| matches!(char, ' ' | '-' | '\t'))) {
        Some(message) if starts_operation(message) => Ok(Some(message)),
        Some(message) if message.first().is_none_or(|byte| !byte.is_ascii_alphabetic()) => {
            bad("expected a process, a type, a function and a value after the logger's name")
        }
        _ if is_message(line) => Ok(None),
        _ => bad(NOT_A_HISTORY),
    }
}

/// A level among the first words, with a time before it or a dash after it.
fn is_message(line: &[u8]) -> bool {
    let level = |word: &[u8]| matches!(word, b"TRACE" | b"DEBUG" | b"INFO" | b"WARN" | b"ERROR" | b"FATAL");
    line.fields().take(3).any(level) && (line[0].is_ascii_digit() || line.contains_str(" - "))
}
