//! Pairs calls with their results.

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;

use super::batch::{Batch, Kind, Record};
use super::op::{Entry, Mark, NAMED};
use super::tape::NULL;
use super::{Aside, Counts, Error, History, Note, Outcome, fault, read};

pub(super) const NEMESIS: &str = "nemesis";

/// Makes a history in memory. Add the records in the order in which they happened.
///
/// A mistake, such as a result with no call, is reported by [`Builder::finish`], with the number of
/// the record as its line.
///
/// ```
/// use chaos::history::Builder;
///
/// let mut history = Builder::new();
/// history.call(0, "write", 1).call(1, "read", ()).ok(1, 1).info(0);
/// assert_eq!(history.finish()?.counts().info, 1);
/// # Ok::<(), chaos::history::Error>(())
/// ```
#[derive(Default)]
pub struct Builder {
    pub(super) history: History,
    /// The entry that each process is waiting on.
    open: FxHashMap<u32, u32>,
    scratch: (Vec<u8>, Batch),
    error: Option<Error>,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// `process`, which must be below 2³¹ and have no call open, calls `f`.
    pub fn call(&mut self, process: u32, f: &str, value: impl Serialize) -> &mut Self {
        self.add(Kind::Call, process, Some(f), value)
    }

    /// The open call of `process` happened, with this result.
    pub fn ok(&mut self, process: u32, value: impl Serialize) -> &mut Self {
        self.add(Kind::Result(Outcome::Ok), process, None, value)
    }

    /// The open call of `process` certainly did not happen.
    pub fn fail(&mut self, process: u32) -> &mut Self {
        self.add(Kind::Result(Outcome::Fail), process, None, ())
    }

    /// The open call of `process` may happen at any later time, or never.
    pub fn info(&mut self, process: u32) -> &mut Self {
        self.add(Kind::Result(Outcome::Info), process, None, ())
    }

    pub fn note(&mut self, note: &Note) -> &mut Self {
        let mut record = json!(note);
        record["process"] = NEMESIS.into();
        record["type"] = "info".into();
        self.record(record)
    }

    /// Adds anything that serializes as a line of a history. Use it to give `time`, `node` or `key`.
    pub fn record(&mut self, record: impl Serialize) -> &mut Self {
        self.attempt(record, read::json_record)
    }

    /// Takes the history out, and leaves the builder empty.
    pub fn finish(&mut self) -> Result<History, Error> {
        let Self { mut history, error, .. } = std::mem::take(self);
        error.map_or(Ok(()), Err)?;
        history.counts = vec![Counts::default(); history.functions.iter().count()];
        for entry in &history.entries {
            let counts = &mut history.counts[usize::from(entry.f)];
            counts.ok += u64::from(entry.outcome == Outcome::Ok);
            counts.fail += u64::from(entry.outcome == Outcome::Fail);
            counts.info += u64::from(entry.outcome == Outcome::Info);
        }
        fault::interpret(&mut history)?;
        Ok(history)
    }

    fn add(&mut self, kind: Kind, process: u32, f: Option<&str>, value: impl Serialize) -> &mut Self {
        self.attempt(value, |json, batch| {
            if process >= NAMED {
                return Err(format!("process {process} is not below {NAMED}"));
            }
            read::json_value(json, &mut batch.tape)?;
            batch.tape.tag(NULL);
            let f = f.map(|f| batch.names.number(f.as_bytes()));
            batch.records.push(Record::new(kind, process, f, 0));
            Ok(())
        })
    }

    /// `fill` gets `content` as a line of JSON, so that memory and files give the same history.
    fn attempt(
        &mut self,
        content: impl Serialize,
        fill: impl FnOnce(&[u8], &mut Batch) -> Result<(), String>,
    ) -> &mut Self {
        if self.error.is_none() {
            let (mut json, mut batch) = std::mem::take(&mut self.scratch);
            json.clear();
            batch.clear();
            let line = self.history.records + 1;
            let written = serde_json::to_writer(&mut json, &content).map_err(|error| error.to_string());
            json.push(b'\n');
            let filled =
                written.and_then(|()| fill(&json, &mut batch)).map_err(|problem| Error::at(line, problem));
            self.error = filled.and_then(|()| self.append(&batch, line)).err();
            self.scratch = (json, batch);
        }
        self
    }

    /// Adds a batch that starts on `first_line`.
    pub(super) fn append(&mut self, batch: &Batch, first_line: u32) -> Result<(), Error> {
        let history = &mut self.history;
        let base = history.tape.len();
        // Every record takes two bytes of tape or more, so this bounds the indexes too.
        if base + batch.tape.0.len() >= u32::MAX as usize {
            return Err(Error::at(first_line, "the values are past the limit of 4 GiB; split the history"));
        }
        history.tape.extend_from_slice(&batch.tape.0);
        if batch.go_chaos {
            history.initial.get_or_insert_with(|| json!(vec![1000; 5]));
        }
        let mut functions = smallvec::SmallVec::<[Option<u32>; 8]>::new();
        functions.extend(batch.names.iter().map(|_| None));
        for record in &batch.records {
            let mark = Mark {
                index: history.records,
                line: first_line.saturating_add(record.line),
                at: base as u32 + record.at,
                time: record.time,
            };
            history.records += 1;
            let mut process = record.process;
            let f_name = || record.f.map_or("", |f| batch.names.name(f));
            if process & NAMED != 0 {
                let name = batch.names.name(process & !NAMED);
                process = NAMED | history.process_names.number(name.as_bytes());
                let remark = record.kind == Kind::Result(Outcome::Info) && !self.open.contains_key(&process);
                if name == NEMESIS || remark {
                    history.asides.push(Aside { mark, process, f: f_name().to_owned() });
                    continue;
                }
            }
            let mut number = || history.functions.number(f_name().as_bytes());
            let f = record.f.map(|f| *functions[f as usize].get_or_insert_with(&mut number));
            let problem = if record.kind == Kind::Call {
                let f = u16::try_from(f.unwrap_or_else(number))
                    .map_err(|_| Error::at(mark.line, "there are over 65,536 different names in `f`"))?;
                let earlier = self.open.insert(process, history.entries.len() as u32);
                history.entries.push(Entry {
                    call: mark,
                    result: Mark::NONE,
                    process,
                    f,
                    outcome: Outcome::Info,
                });
                let Some(earlier) = earlier else { continue };
                let line = history.entries[earlier as usize].call.line;
                format!(
                    "calls again while its call on line {line} is open; end that call with a result of type \
                     `info`, or give this one another process"
                )
            } else if let Some(id) = self.open.remove(&process) {
                let entry = &mut history.entries[id as usize];
                (entry.result, entry.outcome) = match record.kind {
                    Kind::Result(outcome) => (mark, outcome),
                    _ => (Mark { at: entry.call.at, ..mark }, Outcome::Ok),
                };
                if f.is_none_or(|f| f == u32::from(entry.f)) {
                    continue;
                }
                let (called, line) = (history.functions.name(entry.f.into()), entry.call.line);
                format!("returns from `{}`, but on line {line} it called `{called}`", f_name())
            } else {
                "has a result but no open call; a record of type `invoke` must come first".to_owned()
            };
            return Err(Error::at(mark.line, format!("process {} {problem}", history.process_name(process))));
        }
        Ok(())
    }
}
