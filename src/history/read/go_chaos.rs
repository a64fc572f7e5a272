//! The bank histories of pingcap/chaos, whose lines are `{"action", "proc", "data"}`.

use serde_json::json;

use super::cursor::{Cursor, Parse, ParseStop, bad};
use super::json::Json;
use super::record::{Syntax, process};
use crate::history::batch::{Batch, NEMESIS, RawRecord, RecordKind};
use crate::history::fault::INITIAL;
use crate::history::op::NAMED;
use crate::history::pairing::check_tape_size;
use crate::history::tape::{LIST, MAP, NULL, Tape};
use crate::history::{Error, History, Outcome, Value};

/// The balances with which the Go chaos starts, unless it dumps others.
const START: [i64; 5] = [1000; 5];

/// Whether the JSON object with which `text` starts is such a line; `None` if the object is not whole.
pub fn starts(text: &[u8]) -> Option<bool> {
    let mut tape = Tape::default();
    match Json::value(&mut Cursor::new(text), &mut tape, 0) {
        Ok(()) => Some(matches!(fields(Value(&tape.0), ["action", "type"]), [Some(_), None])),
        Err(ParseStop::Bad(_)) => Some(false),
        Err(ParseStop::Short) => None,
    }
}

/// Adds the record that Jepsen would have written. A transfer's result needs [`complete`] later.
pub fn parse(cursor: &mut Cursor, batch: &mut Batch, scratch: &mut Tape) -> Parse {
    scratch.0.clear();
    Json::value(cursor, scratch, 0)?;
    let Some(record) = translate(Value(&scratch.0), batch) else {
        return bad(
            "expected a bank record of the Go chaos: `proc`, and a `call` with Op, From, To and Amount, a \
             `return` with Balances, Ok and Unknown, or a `dump` of the balances",
        );
    };
    batch.records.push(record);
    batch.has_values = true;
    Ok(())
}

fn translate(line: Value, batch: &mut Batch) -> Option<RawRecord> {
    let [action, proc, data] = fields(line, ["action", "proc", "data"]);
    let (at, data) = (batch.tape.0.len(), data?);
    let mut process = process(proc?.as_i64()?, batch);
    let tape = &mut batch.tape;
    let (kind, f) = match action?.as_bytes()? {
        b"call" => (RecordKind::Call, Some(call(data, tape)?)),
        b"return" => result(data, tape)?,
        b"dump" | b"summarize" => {
            balances(data, tape)?;
            process = NAMED | batch.names.number(NEMESIS.as_bytes());
            (RecordKind::Result(Outcome::Info), Some(INITIAL))
        }
        _ => return None,
    };
    tape.tag(NULL);
    Some(RawRecord::new(kind, process, f.map(|f| batch.names.number(f.as_bytes())), at))
}

/// Writes the value of a call, and returns its function.
fn call(data: Value, tape: &mut Tape) -> Option<&'static str> {
    let [op, from, to, amount] = fields(data, ["Op", "From", "To", "Amount"]);
    match op?.as_i64()? {
        0 => {
            tape.tag(NULL);
            Some("read")
        }
        1 => {
            let start = tape.open(MAP);
            for (name, value) in [("from", from), ("to", to), ("amount", amount)] {
                tape.text(name.as_bytes());
                tape.int(value?.as_i64()?);
            }
            tape.close(start);
            Some("transfer")
        }
        _ => None,
    }
}

/// Writes the value of a result. For now, that of a transfer is the pair of balances that it read, or null.
fn result(data: Value, tape: &mut Tape) -> Option<(RecordKind, Option<&'static str>)> {
    let [read, ok, from, to, unknown] =
        fields(data, ["Balances", "Ok", "FromBalance", "ToBalance", "Unknown"]);
    let (at, read) = (tape.0.len(), read?);
    let (outcome, f) = if unknown?.as_bool()? {
        (Outcome::Info, None)
    } else if !read.is_null() {
        // A read that succeeded has `Ok` false.
        balances(read, tape)?;
        (Outcome::Ok, Some("read"))
    } else if ok?.as_bool()? {
        if from.is_some() || to.is_some() {
            let start = tape.open(LIST);
            tape.int(from?.as_i64()?);
            tape.int(to?.as_i64()?);
            tape.close(start);
        }
        (Outcome::Ok, Some("transfer"))
    } else {
        (Outcome::Fail, None)
    };
    if tape.0.len() == at {
        tape.tag(NULL);
    }
    Some((RecordKind::Result(outcome), f))
}

fn balances(list: Value, tape: &mut Tape) -> Option<()> {
    let start = tape.open(MAP);
    for (account, balance) in (0..).zip(list.items()?) {
        tape.int(account);
        tape.0.extend_from_slice(balance.0);
    }
    tape.close(start);
    Some(())
}

/// What a map holds under each of `names`, in one pass over it.
#[inline(always)]
fn fields<'h, const N: usize>(map: Value<'h>, names: [&str; N]) -> [Option<Value<'h>>; N] {
    let mut found = [None; N];
    for (key, value) in map.entries().into_iter().flatten() {
        if let Some(at) = names.iter().position(|name| key.as_bytes() == Some(name.as_bytes())) {
            found[at] = Some(value);
        }
    }
    found
}

/// Fills in what the lines leave unsaid, once the calls are paired with their results: the initial balances,
/// and which accounts the result of a transfer is about. The balances that it read become its field `before`.
pub fn complete(history: &mut History) -> Result<(), Error> {
    history.initial.get_or_insert_with(|| json!(START));
    let mut rewritten = Tape::default();
    for id in 0..history.len() {
        let op = history.op(id);
        if op.outcome() != Outcome::Ok || op.f() != "transfer" {
            continue;
        }
        rewritten.0.clear();
        rewritten.0.extend_from_slice(op.call_value().0);
        match op.result_value().items().zip(op.call_value().entries()) {
            Some((balances, transfer)) => {
                let fields = rewritten.open(MAP);
                rewritten.text(b"before");
                let before = rewritten.open(MAP);
                // `from` and `to` come first in a transfer.
                for (balance, (_, account)) in balances.zip(transfer) {
                    rewritten.0.extend_from_slice(account.0);
                    rewritten.0.extend_from_slice(balance.0);
                }
                rewritten.close(before);
                rewritten.close(fields);
            }
            None => rewritten.tag(NULL),
        }
        let result = &mut history.entries[id].result;
        check_tape_size(history.tape.len() + rewritten.0.len(), result.line)?;
        result.at = history.tape.len() as u32;
        history.tape.extend_from_slice(&rewritten.0);
    }
    Ok(())
}
