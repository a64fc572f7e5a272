//! A record's fields, in JSON or EDN alike.

use std::borrow::Cow;
use std::iter::Peekable;

use memchr::{Memchr, memchr_iter};

use super::cursor::{Cursor, Parse, ParseStop, bad};
use crate::history::batch::{Batch, NO_PROCESS, RawRecord, RecordKind};
use crate::history::op::{NAMED, RecordMark};
use crate::history::tape::{MAP, NULL, Tape};
use crate::history::{Outcome, Value};

pub trait Syntax {
    /// Skips blanks, and shows the byte after them.
    fn next(cursor: &mut Cursor) -> Parse<u8>;
    fn open_record(cursor: &mut Cursor) -> Parse;
    /// The name of the next field, or `None` past the end of the record.
    fn field<'t>(cursor: &mut Cursor<'t>, first: bool) -> Parse<Option<Cow<'t, [u8]>>>;
    /// The next value, if it is a string or a keyword.
    fn word<'t>(cursor: &mut Cursor<'t>) -> Parse<Option<Cow<'t, [u8]>>>;
    fn value(cursor: &mut Cursor, tape: &mut Tape, depth: u32) -> Parse;
}

/// How far a chunk was parsed.
#[derive(Default)]
pub struct Parsed {
    /// The bytes before the first record that is unfinished or wrong, and the line ends among them.
    pub length: usize,
    pub lines: u32,
    /// The brackets around the records that were opened, less those that were closed.
    pub open_brackets: i64,
    /// The offset of a mistake, and its description.
    pub problem: Option<(usize, String)>,
}

impl Parsed {
    /// Moves on to the offset `to`. `line_ends` has those of the chunk that are yet to be passed: to find
    /// each once is quicker than to count those of each record.
    #[inline]
    fn advance(&mut self, line_ends: &mut Peekable<Memchr>, to: usize) {
        while line_ends.next_if(|&end| end < to).is_some() {
            self.lines += 1;
        }
        self.length = to;
    }
}

/// Parses records that follow one another, bare or in one list, each with `parse`.
pub fn parse_all<S: Syntax>(
    text: &[u8],
    last: bool,
    batch: &mut Batch,
    parse: impl Fn(&mut Cursor, &mut Batch, &mut Tape) -> Parse,
) -> Parsed {
    // A record that is cut short stays so if an editor has ended its line.
    let text = if last { text.trim_ascii_end() } else { text };
    let mut parsed = Parsed::default();
    let (mut cursor, mut line_ends) = (Cursor::new(text), memchr_iter(b'\n', text).peekable());
    let mut others = Tape::default();
    loop {
        let tape_length = batch.tape.0.len();
        let step = match S::next(&mut cursor) {
            Ok(byte @ (b'[' | b'(' | b']' | b')' | b',')) => {
                parsed.open_brackets += i64::from(b"[(".contains(&byte)) - i64::from(b"])".contains(&byte));
                cursor.at += 1;
                continue;
            }
            Ok(_) => {
                parsed.advance(&mut line_ends, cursor.at);
                parse(&mut cursor, batch, &mut others)
            }
            Err(stop) => {
                // The cursor is at the end, or in a comment or a discarded value that the chunk cuts.
                let comment = cursor.rest().starts_with(b";");
                parsed.advance(&mut line_ends, if comment && last { text.len() } else { cursor.at });
                Err(stop)
            }
        };
        match step {
            Ok(()) => batch.records.last_mut().expect("a record was added").line = parsed.lines,
            Err(stop) => {
                batch.tape.0.truncate(tape_length);
                if let ParseStop::Bad(problem) = stop {
                    parsed.problem = Some((cursor.at, *problem));
                }
                return parsed;
            }
        }
    }
}

/// Adds one record to `batch`. `others` is scratch space for the fields that have no place of their own.
#[inline(always)]
pub fn parse<S: Syntax>(cursor: &mut Cursor, batch: &mut Batch, others: &mut Tape) -> Parse {
    let (start, at) = (cursor.at, batch.tape.0.len());
    let (mut kind, mut process, mut f, mut time) = (None, None, None, RecordMark::NO_TIME);
    others.0.clear();
    let others_start = others.open(MAP);
    S::open_record(cursor)?;
    let mut first = true;
    while let Some(name) = S::field(cursor, std::mem::take(&mut first))? {
        match &*name {
            b"index" => drop(natural::<S>(cursor)?),
            b"time" => time = natural::<S>(cursor)?.unwrap_or(RecordMark::NO_TIME),
            b"process" if process.is_none() => process = Some(parse_process::<S>(cursor, batch)?),
            b"type" if kind.is_none() => kind = Some(parse_kind::<S>(cursor)?),
            b"f" if f.is_none() => f = parse_name::<S>(cursor, batch)?,
            b"value" if batch.tape.0.len() == at => S::value(cursor, &mut batch.tape, 0)?,
            b"process" | b"type" | b"f" | b"value" => {
                return bad(format!("the record has `{}` twice", String::from_utf8_lossy(&name)));
            }
            name => {
                others.text(name);
                S::value(cursor, others, 0)?;
            }
        }
    }
    others.close(others_start);
    let Some(kind) = kind else {
        cursor.at = start;
        return untyped(Value(&others.0));
    };
    if batch.tape.0.len() == at {
        batch.tape.tag(NULL);
    } else {
        batch.has_values |= kind != RecordKind::Result(Outcome::Info);
    }
    if others.0.len() == others_start {
        batch.tape.tag(NULL);
    } else {
        batch.tape.0.extend_from_slice(&others.0);
    }
    batch.records.push(RawRecord { time, ..RawRecord::new(kind, process.unwrap_or(NO_PROCESS), f, at) });
    Ok(())
}

/// Why a record with these `fields` and no `type` is refused.
#[cold]
fn untyped(fields: Value) -> Parse {
    bad(if fields.get("valid?").is_some() {
        "these are the results of a Jepsen test, not its history; use the history.edn in the same folder"
    } else if fields.get("logger_name").is_some() {
        "this is a Jepsen log in JSON, which chaos does not read; use the history.edn in the same folder"
    } else {
        "the record has no `type`; give it invoke, ok, fail or info"
    })
}

/// Steps over any value, and returns it if it is a natural number.
#[inline(always)]
fn natural<S: Syntax>(cursor: &mut Cursor) -> Parse<Option<u64>> {
    S::next(cursor)?;
    match cursor.natural() {
        None => {
            any_value::<S>(cursor).map(|tape| Value(&tape.0).as_i64().and_then(|int| int.try_into().ok()))
        }
        natural => Ok(natural),
    }
}

#[inline(never)]
fn any_value<S: Syntax>(cursor: &mut Cursor) -> Parse<Tape> {
    let mut tape = Tape::default();
    S::value(cursor, &mut tape, 0).map(|()| tape)
}

#[inline(always)]
pub fn parse_process<S: Syntax>(cursor: &mut Cursor, batch: &mut Batch) -> Parse<u32> {
    S::next(cursor)?;
    if let Some(number) = cursor.natural() {
        return Ok(process(number as i64, batch));
    }
    match parse_name::<S>(cursor, batch)? {
        // `"4"` and `4.0` are the process 4.
        Some(name) => {
            Ok(batch.names.name(name).parse().map_or(NAMED | name, |number| process(number, batch)))
        }
        None => bad("the `process` is null; give it the number of its client"),
    }
}

#[inline(always)]
pub fn process(number: i64, batch: &mut Batch) -> u32 {
    let small = u32::try_from(number).ok().filter(|&number| number < NAMED);
    small.unwrap_or_else(|| NAMED | batch.names.number(number.to_string().as_bytes()))
}

#[inline(always)]
pub fn parse_kind<S: Syntax>(cursor: &mut Cursor) -> Parse<RecordKind> {
    let start = cursor.at;
    S::word(cursor)?.and_then(|word| RecordKind::named(&word)).map_or_else(
        || Cursor { text: cursor.text, at: start }.expected("the type invoke, ok, fail or info"),
        Ok,
    )
}

/// Any value as a name; `None` if it is null.
#[inline(always)]
pub fn parse_name<S: Syntax>(cursor: &mut Cursor, batch: &mut Batch) -> Parse<Option<u32>> {
    if let Some(word) = S::word(cursor)? {
        return Ok(Some(batch.names.number(&word)));
    }
    let tape = any_value::<S>(cursor)?;
    let value = Value(&tape.0);
    Ok((!value.is_null()).then(|| batch.names.number(value.to_text().as_bytes())))
}
