//! Pairs calls with their results.

use rustc_hash::FxHashMap;

use super::batch::{Batch, NEMESIS, NO_PROCESS, RecordKind};
use super::op::{NAMED, PairedRecords, RecordMark};
use super::{Aside, Counts, Error, History, Outcome, fault};

/// What the one process of a history with no `process` fields is called.
const ANONYMOUS: &str = "?";

#[derive(Default)]
pub struct Pairing {
    pub history: History,
    /// The entry that each process is waiting on.
    open: FxHashMap<u32, u32>,
    /// The history may have no `process` fields or no calls, as Elle's examples do. Its first operation
    /// decides, and the others must be alike.
    lenient: bool,
}

impl Pairing {
    pub fn of_file() -> Self {
        Self { lenient: true, ..Self::default() }
    }

    /// Adds a batch that starts on `first_line`.
    pub fn append(&mut self, batch: &Batch, first_line: u32) -> Result<(), Error> {
        let base = self.history.tape.len();
        check_tape_size(base + batch.tape.0.len(), first_line)?;
        self.history.tape.extend_from_slice(&batch.tape.0);
        self.history.has_values |= batch.has_values;
        let mut functions = smallvec::SmallVec::<[Option<u32>; 8]>::new();
        functions.extend(batch.names.iter().map(|_| None));
        for record in &batch.records {
            let mark = RecordMark {
                index: self.history.records,
                line: first_line.saturating_add(record.line),
                at: base as u32 + record.at,
                time: record.time,
            };
            self.history.records += 1;
            let mut process = record.process;
            let f_name = || record.f.map_or("", |f| batch.names.name(f));
            if process == NO_PROCESS {
                process = self.anonymous_process(mark)?;
            } else {
                if process & NAMED != 0 {
                    let name = batch.names.name(process & !NAMED);
                    process = NAMED | self.history.process_names.number(name.as_bytes());
                    if name == NEMESIS || self.is_remark(record.kind, process, f_name()) {
                        self.history.asides.push(Aside { mark, process, f: f_name().to_owned() });
                        continue;
                    }
                }
                if self.history.anonymous {
                    return Err(no_process(self.history.entries[0].call));
                }
            }
            let number = || self.history.functions.number(f_name().as_bytes());
            let f = record.f.map(|f| *functions[f as usize].get_or_insert_with(number));
            match record.kind {
                RecordKind::Call => self.call(process, f, mark)?,
                RecordKind::Result(outcome) => self.result(process, f, outcome, mark)?,
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<History, Error> {
        let mut history = self.history;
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

    /// Jepsen's helpers, whose processes have names, make remarks of type `info` with no call. A transaction
    /// of that type is no remark, but one that timed out in a history with no calls.
    fn is_remark(&self, kind: RecordKind, process: u32, f: &str) -> bool {
        kind == RecordKind::Result(Outcome::Info)
            && !self.open.contains_key(&process)
            && !matches!(f, "" | "txn")
    }

    fn anonymous_process(&mut self, mark: RecordMark) -> Result<u32, Error> {
        self.history.anonymous |= self.lenient && self.history.is_empty();
        if !self.history.anonymous {
            return Err(no_process(mark));
        }
        Ok(NAMED | self.history.process_names.number(ANONYMOUS.as_bytes()))
    }

    #[inline(always)]
    fn call(&mut self, process: u32, f: Option<u32>, mark: RecordMark) -> Result<(), Error> {
        if self.history.results_only {
            let first = &self.history.entries[0];
            return Err(self.no_call(first.process, first.call));
        }
        if let Some(earlier) = self.open.insert(process, self.history.len() as u32) {
            return Err(self.second_call(process, self.history.entries[earlier as usize].call, mark));
        }
        self.push(process, f, mark, RecordMark::NONE, Outcome::Info)
    }

    #[inline(always)]
    fn result(
        &mut self,
        process: u32,
        f: Option<u32>,
        outcome: Outcome,
        mark: RecordMark,
    ) -> Result<(), Error> {
        let Some(id) = self.open.remove(&process) else {
            self.history.results_only |= self.lenient && self.history.is_empty();
            if !self.history.results_only {
                return Err(self.no_call(process, mark));
            }
            return self.push(process, f, mark, mark, outcome);
        };
        let entry = &mut self.history.entries[id as usize];
        (entry.result, entry.outcome) = (mark, outcome);
        let Some(f) = f.filter(|&f| f != u32::from(entry.f)) else { return Ok(()) };
        let functions = &self.history.functions;
        let (returned, called, line) = (functions.name(f), functions.name(entry.f.into()), entry.call.line);
        let problem = format!("returns from `{returned}`, but on line {line} it called `{called}`");
        Err(self.mistake(process, mark, &problem))
    }

    #[inline(always)]
    fn push(
        &mut self,
        process: u32,
        f: Option<u32>,
        call: RecordMark,
        result: RecordMark,
        outcome: Outcome,
    ) -> Result<(), Error> {
        let f = u16::try_from(f.unwrap_or_else(|| self.history.functions.number(b"")))
            .map_err(|_| Error::at(call.line, "there are over 65,536 different names in `f`"))?;
        self.history.entries.push(PairedRecords { call, result, process, f, outcome });
        Ok(())
    }

    #[cold]
    fn second_call(&self, process: u32, first: RecordMark, second: RecordMark) -> Error {
        let line = first.line;
        if self.history.anonymous {
            let problem = format!(
                "the call on line {line} is still open, and with no `process` the two results cannot be told \
                 apart; give each record the number of its client"
            );
            return Error::at(second.line, problem);
        }
        let problem = format!(
            "calls again while its call on line {line} is open; end that call with a result of type `info`, or \
             give this one another process"
        );
        self.mistake(process, second, &problem)
    }

    #[cold]
    fn no_call(&self, process: u32, mark: RecordMark) -> Error {
        self.mistake(
            process,
            mark,
            "has a result but no open call; a record of type `invoke` must come first",
        )
    }

    fn mistake(&self, process: u32, mark: RecordMark, problem: &str) -> Error {
        Error::at(mark.line, format!("process {} {problem}", self.history.process_name(process)))
    }
}

#[cold]
fn no_process(mark: RecordMark) -> Error {
    Error::at(mark.line, "the record has no `process`; give it the number of its client")
}

/// Places on the tape are 32 bits. Every record takes two bytes of it or more, so this bounds the indexes too.
pub fn check_tape_size(size: usize, line: u32) -> Result<(), Error> {
    if size >= u32::MAX as usize {
        return Err(Error::at(line, "the values are past the limit of 4 GiB; split the history"));
    }
    Ok(())
}
