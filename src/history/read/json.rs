//! JSON, as the syntax of a record.

use std::borrow::Cow;

use super::cursor::{Cursor, Parse, ParseStop, deeper};
use super::record::Syntax;
use crate::history::tape::{FALSE, LIST, MAP, NULL, TRUE, Tape};

pub struct Json;

impl Syntax for Json {
    #[inline(always)]
    fn next(cursor: &mut Cursor) -> Parse<u8> {
        loop {
            match cursor.peek()? {
                byte @ b'!'.. => return Ok(byte),
                b' ' | b'\t' | b'\n' | b'\r' => cursor.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline(always)]
    fn open_record(cursor: &mut Cursor) -> Parse {
        if cursor.eat(b"{") { Ok(()) } else { cursor.expected("a JSON object") }
    }

    #[inline(always)]
    fn field<'t>(cursor: &mut Cursor<'t>, first: bool) -> Parse<Option<Cow<'t, [u8]>>> {
        if !more(cursor, first, b'}')? {
            return Ok(None);
        }
        if Self::next(cursor)? != b'"' {
            return cursor.expected("a name in double quotes");
        }
        let name = cursor.string(false)?;
        if Self::next(cursor)? != b':' {
            return cursor.expected("`:`");
        }
        cursor.at += 1;
        Ok(Some(name))
    }

    #[inline(always)]
    fn word<'t>(cursor: &mut Cursor<'t>) -> Parse<Option<Cow<'t, [u8]>>> {
        if Self::next(cursor)? == b'"' { cursor.string(false).map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    fn value(cursor: &mut Cursor, tape: &mut Tape, depth: u32) -> Parse {
        match Self::next(cursor)? {
            b'0'..=b'9' | b'-' => cursor.number(tape),
            b'"' => cursor.string(false).map(|text| tape.text(&text)),
            b'[' => list(cursor, tape, deeper(depth)?),
            b'{' => map(cursor, tape, deeper(depth)?),
            _ if cursor.eat(b"null") => {
                tape.tag(NULL);
                Ok(())
            }
            _ => boolean(cursor, tape),
        }
    }
}

/// Steps over the comma before another item, or over the bracket that ends them.
#[inline(always)]
fn more(cursor: &mut Cursor, first: bool, close: u8) -> Parse<bool> {
    match Json::next(cursor)? {
        b',' if !first => cursor.at += 1,
        byte if byte == close => {
            cursor.at += 1;
            return Ok(false);
        }
        _ if first => {}
        _ => return cursor.expected(if close == b'}' { "`,` or `}`" } else { "`,` or `]`" }),
    }
    Ok(true)
}

fn list(cursor: &mut Cursor, tape: &mut Tape, depth: u32) -> Parse {
    cursor.at += 1;
    let start = tape.open(LIST);
    while more(cursor, tape.0.len() == start, b']')? {
        Json::value(cursor, tape, depth)?;
    }
    tape.close(start);
    Ok(())
}

fn map(cursor: &mut Cursor, tape: &mut Tape, depth: u32) -> Parse {
    cursor.at += 1;
    let start = tape.open(MAP);
    while let Some(name) = Json::field(cursor, tape.0.len() == start)? {
        tape.key(&name);
        Json::value(cursor, tape, depth)?;
    }
    tape.close(start);
    Ok(())
}

fn boolean(cursor: &mut Cursor, tape: &mut Tape) -> Parse {
    if cursor.eat(b"true") {
        tape.tag(TRUE);
    } else if cursor.eat(b"false") {
        tape.tag(FALSE);
    } else if ["true", "false", "null"].iter().any(|word| word.as_bytes().starts_with(cursor.rest())) {
        return Err(ParseStop::Short);
    } else {
        return cursor.expected("a value");
    }
    Ok(())
}
