//! The steps that each model's transactions are written in, and how they become reads and writes.
//!
//! A select reads a range of keys. Each row that it returns is an ordinary read. Each other key of the range
//! that anyone writes is a *gap*: a read of that key's initial state. A phantom is a write into a gap.

use std::collections::BTreeMap;

use super::effort::{Effort, Stop, TABLE};
use super::transactions::{Access, Datatype, Table, Transactions};
use crate::history::{Error, History, Op, Outcome, Value};

/// The three models of transactions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grammar {
    ListAppend,
    RwRegister,
    Predicate,
}

impl Grammar {
    fn rule(self) -> &'static str {
        match self {
            Self::ListAppend => {
                "list-append takes a list of steps, each [append, key, element] or [r, key, list]"
            }
            Self::RwRegister => {
                "rw-register takes a list of steps, each [w, key, value but null] or [r, key, value]"
            }
            Self::Predicate => {
                "predicate takes a list of steps, each [insert, key, value], [w, key, value], [r, key, value] or \
                 [select, [low, high], rows]; keys are integers, rows are a list of [key, value], and no row holds null"
            }
        }
    }

    /// The outer error is the history's; the inner one says that the table does not fit in memory.
    pub fn parse<'h>(
        self,
        history: &'h History,
        effort: Effort,
    ) -> Result<Result<Transactions<'h>, Stop>, Error> {
        let written = if self == Self::Predicate { written_keys(history) } else { BTreeMap::new() };
        let mut table = Table::default();
        for op in history.ops() {
            table.begin(op);
            self.add_steps(op, &written, &mut table).ok_or_else(|| op.reject(self.rule()))?;
            table.end();
            if let Err(stop) = effort.fits(table.bytes(TABLE)) {
                return Ok(Err(stop));
            }
        }
        let datatype = if self == Self::ListAppend { Datatype::List } else { Datatype::Register };
        Ok(Ok(table.finish(history, datatype)))
    }

    /// `None` if a step is malformed.
    fn add_steps<'h>(self, op: Op<'h>, written: &Keys<'h>, table: &mut Table<'h>) -> Option<()> {
        let is_ok = op.outcome() == Outcome::Ok;
        for step in op.value().items()? {
            let [f, key, value] = step.tuple()?;
            match (f.as_bytes()?, self) {
                (b"r", _) | (b"select", Self::Predicate) if !is_ok => {}
                (b"r", _) => table.push(Access::Read, key, value),
                (b"append", Self::ListAppend) => table.push(Access::Write, key, value),
                (b"w", Self::RwRegister) if !value.is_null() => table.push(Access::Write, key, value),
                (b"w" | b"insert", Self::Predicate) if key.as_i64().is_some() && !value.is_null() => {
                    table.push(Access::Write, key, value);
                }
                (b"select", Self::Predicate) => add_select(key, value, written, table)?,
                _ => return None,
            }
        }
        Some(())
    }
}

type Keys<'h> = BTreeMap<i64, Value<'h>>;

/// The keys that may have had a row at some time.
fn written_keys(history: &History) -> Keys<'_> {
    let ops = history.ops().filter(|op| op.outcome() != Outcome::Fail);
    let steps = ops.flat_map(|op| op.value().items().unwrap_or_default()).filter_map(Value::tuple);
    let writes = steps.filter(|[f, _, _]| matches!(f.as_bytes(), Some(b"w" | b"insert")));
    writes.filter_map(|[_, key, _]| Some((key.as_i64()?, key))).collect()
}

fn add_select<'h>(range: Value, rows: Value<'h>, written: &Keys<'h>, table: &mut Table<'h>) -> Option<()> {
    let [low, high] = range.tuple()?.map(Value::as_i64);
    let range = Some(low?..=high?).filter(|range| !range.is_empty())?;
    let mut returned = rustc_hash::FxHashSet::default();
    let first = table.next_step();
    for row in rows.items()? {
        let [key, value] = row.tuple().filter(|[_, value]| !value.is_null())?;
        let access = match key.as_i64()? {
            number if !range.contains(&number) => Access::RowOutOfRange,
            number if !returned.insert(number) => Access::RowAgain,
            _ => Access::Row,
        };
        table.push(access, key, value);
    }
    for (_, &key) in written.range(range).filter(|(number, _)| !returned.contains(number)) {
        table.push(Access::Gap, key, Value::NULL);
    }
    table.join_from(first);
    Some(())
}
