//! Writes the history as the run goes, in one sequence.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Event, Sink};
use crate::client::Failure;
use crate::history::{Counts, Note};
use crate::workload::{Account, Request, Response};

/// Errors can quote whole statements and keys.
const MAX_ERROR_CHARS: usize = 400;

/// Whatever part of the sequence has reached the file is a history too, so a killed run can be checked.
pub struct Recorder {
    path: PathBuf,
    started: OnceLock<Instant>,
    sequence: Mutex<Sequence>,
    sink: Sink,
}

struct Sequence {
    file: BufWriter<File>,
    records: u64,
    counts: Counts,
    /// After an error nothing more is written, since a history with a gap would lie.
    error: Option<io::Error>,
}

/// Who makes a request.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub process: u64,
    pub node: &'a str,
}

#[derive(Serialize)]
struct Record<'a, V> {
    process: u64,
    r#type: &'a str,
    f: &'a str,
    value: Keyed<V>,
    #[serde(skip_serializing_if = "Option::is_none")]
    versions: Option<BTreeMap<i64, i64>>,
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Keyed<V> {
    Plain(V),
    Independent(i64, V),
}

impl<'a, V> Record<'a, V> {
    fn new(caller: Caller<'a>, r#type: &'a str, request: &'a Request, value: V) -> Self {
        let value = match request.key() {
            Some(key) => Keyed::Independent(key, value),
            None => Keyed::Plain(value),
        };
        Self {
            process: caller.process,
            r#type,
            f: request.f(),
            value,
            versions: None,
            node: caller.node,
            error: None,
        }
    }
}

impl Recorder {
    pub fn create(path: &Path, sink: Sink) -> Result<Self> {
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let file = BufWriter::with_capacity(1 << 16, file);
        let sequence = Mutex::new(Sequence { file, records: 0, counts: Counts::default(), error: None });
        Ok(Self { path: path.to_owned(), started: OnceLock::new(), sequence, sink })
    }

    /// Until this is called, the time is zero.
    pub fn start_clock(&self) {
        self.started.get_or_init(Instant::now);
    }

    pub fn elapsed(&self) -> Duration {
        self.started.get().map(Instant::elapsed).unwrap_or_default()
    }

    pub fn counts(&self) -> Counts {
        self.sequence.lock().unwrap().counts
    }

    /// Must come before the first byte of the request is sent.
    pub fn call(&self, caller: Caller, request: &Request) {
        self.append(&Record::new(caller, "invoke", request, request), |_| ());
    }

    /// Must come after the last byte of the answer is read.
    pub fn result(&self, caller: Caller, request: &Request, result: &Result<Response, Failure>) {
        let column = |accounts: &BTreeMap<i64, Account>, field: fn(&Account) -> i64| -> BTreeMap<i64, i64> {
            accounts.iter().map(|(id, account)| (*id, field(account))).collect()
        };
        let versions = |accounts| Some(column(accounts, |account| account.version));
        match result {
            Ok(Response::Done) => self.ok(caller, request, request, None),
            Ok(Response::Number(number)) => self.ok(caller, request, number, None),
            Ok(Response::Numbers(numbers)) => self.ok(caller, request, numbers, None),
            Ok(Response::Accounts(all)) => {
                self.ok(caller, request, column(all, |account| account.balance), versions(all))
            }
            Ok(Response::Transferred(both)) => self.ok(caller, request, request, versions(both)),
            Ok(Response::Txn(steps)) => self.ok(caller, request, steps, None),
            Ok(Response::Other(value)) => self.ok(caller, request, value, None),
            Err(failure) => {
                let message = crate::secrets::mask(failure.message());
                let error = Some(&message[..message.floor_char_boundary(MAX_ERROR_CHARS)]);
                let record = |outcome| Record { error, ..Record::new(caller, outcome, request, request) };
                match failure {
                    Failure::Unknown(_) => self.append(&record("info"), |counts| counts.info += 1),
                    _ => self.append(&record("fail"), |counts| counts.fail += 1),
                }
            }
        }
    }

    fn ok(
        &self,
        caller: Caller,
        request: &Request,
        value: impl Serialize,
        versions: Option<BTreeMap<i64, i64>>,
    ) {
        self.append(&Record { versions, ..Record::new(caller, "ok", request, value) }, |counts| {
            counts.ok += 1
        });
    }

    pub fn note(&self, note: Note) {
        #[derive(Serialize)]
        struct NoteRecord<'a> {
            process: &'a str,
            r#type: &'a str,
            #[serde(flatten)]
            note: &'a Note,
        }
        self.append(&NoteRecord { process: "nemesis", r#type: "info", note: &note }, |_| ());
        // An error is kept, for the next caller of `flush`.
        self.flush().ok();
        (self.sink)(Event::Note { elapsed: self.elapsed().as_secs_f64(), note });
    }

    pub fn doubt(&self, detail: impl Into<String>) {
        self.note(Note::Doubt { detail: detail.into() });
    }

    fn append(&self, record: &impl Serialize, count: impl FnOnce(&mut Counts)) {
        let mut fields = Vec::with_capacity(192);
        serde_json::to_writer(&mut fields, record).expect("records have string or number keys");
        fields[0] = b',';
        fields.push(b'\n');

        let sequence = &mut *self.sequence.lock().unwrap();
        if sequence.error.is_none() {
            let (mut index, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
            let (index, time) =
                (index.format(sequence.records), time.format(self.elapsed().as_nanos() as u64));
            let parts = [b"{\"index\":", index.as_bytes(), b",\"time\":", time.as_bytes(), &fields];
            sequence.error = parts.iter().try_for_each(|part| sequence.file.write_all(part)).err();
            sequence.records += 1;
            count(&mut sequence.counts);
        }
    }

    /// Fails if any write has.
    pub fn flush(&self) -> Result<()> {
        let sequence = &mut *self.sequence.lock().unwrap();
        sequence.error = sequence.error.take().or_else(|| sequence.file.flush().err());
        match &sequence.error {
            Some(error) => anyhow::bail!("cannot write {}: {error}", self.path.display()),
            None => Ok(()),
        }
    }
}
