//! Writes the history as the run goes, in one sequence.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::time::Instant;

use super::{Event, Sink};
use crate::client::{Failure, Payload, Request, Response};
use crate::history::{Counts, Note};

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
    /// By the index of the client's node.
    last_successes: Vec<Option<Duration>>,
    notes: Vec<(Duration, Note)>,
    /// After an error nothing more is written, since a history with a gap would lie.
    error: Option<io::Error>,
}

impl Sequence {
    fn count_success(&mut self, node: usize, time: Duration) {
        self.counts.ok += 1;
        if self.last_successes.len() <= node {
            self.last_successes.resize(node + 1, None);
        }
        self.last_successes[node] = Some(time);
    }
}

/// Who makes a request.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub process: u64,
    /// The node that gets the request.
    pub node: &'a str,
    /// The index of the client's own node, which may be another.
    pub home: usize,
}

/// A call or a result, as a line of the history.
#[derive(Serialize)]
struct Line<'a> {
    process: u64,
    r#type: &'a str,
    f: &'a str,
    #[serde(flatten)]
    payload: Payload<'a>,
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sql: &'a [Cow<'a, str>],
}

impl<'a> Line<'a> {
    fn new(
        caller: Caller<'a>,
        r#type: &'a str,
        request: &'a Request,
        response: Option<&'a Response>,
    ) -> Self {
        let (Caller { process, node, .. }, payload) = (caller, Payload { request, response });
        Self { process, r#type, f: request.f(), payload, node, error: None, sql: &[] }
    }
}

impl Recorder {
    pub fn create(path: &Path, sink: Sink) -> Result<Self> {
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let file = BufWriter::with_capacity(1 << 16, file);
        let (counts, last_successes, notes) = Default::default();
        let sequence = Mutex::new(Sequence { file, records: 0, counts, last_successes, notes, error: None });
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

    /// When an operation of a client of the node with this index last succeeded, by [`elapsed`](Self::elapsed).
    pub fn last_success(&self, node: usize) -> Option<Duration> {
        self.sequence.lock().unwrap().last_successes.get(node).copied().flatten()
    }

    /// Every note so far, with the time at which it was written.
    pub fn notes(&self) -> Vec<(Duration, Note)> {
        self.sequence.lock().unwrap().notes.clone()
    }

    /// Must come before the first byte of the request is sent.
    pub fn call(&self, caller: Caller, request: &Request) {
        self.append(&Line::new(caller, "invoke", request, None), |_, _| ());
    }

    /// Must come after the last byte of the answer is read. `sql` is what the client sent for it.
    pub fn result(
        &self,
        caller: Caller,
        request: &Request,
        result: &Result<Response, Failure>,
        sql: &[String],
    ) {
        let sql: &[_] = &sql.iter().map(|statement| crate::secrets::mask(statement)).collect::<Vec<_>>();
        let failure = match result {
            Ok(response) => {
                let line = Line { sql, ..Line::new(caller, "ok", request, Some(response)) };
                return self.append(&line, |sequence, time| sequence.count_success(caller.home, time));
            }
            Err(failure) => failure,
        };
        let message = crate::secrets::mask(failure.message());
        let error = Some(&message[..message.floor_char_boundary(MAX_ERROR_CHARS)]);
        let line = |outcome| Line { error, sql, ..Line::new(caller, outcome, request, None) };
        match failure {
            Failure::Unknown(_) => self.append(&line("info"), |sequence, _| sequence.counts.info += 1),
            _ => self.append(&line("fail"), |sequence, _| sequence.counts.fail += 1),
        }
    }

    pub fn note(&self, mut note: Note) {
        if let Note::Inject { detail, .. }
        | Note::Verify { detail, .. }
        | Note::Crash { detail, .. }
        | Note::Doubt { detail }
        | Note::Corruption { detail } = &mut note
        {
            *detail = crate::secrets::mask(detail).into_owned();
        }
        #[derive(Serialize)]
        struct NoteLine<'a> {
            process: &'a str,
            r#type: &'a str,
            #[serde(flatten)]
            note: &'a Note,
        }
        self.append(&NoteLine { process: "nemesis", r#type: "info", note: &note }, |sequence, time| {
            sequence.notes.push((time, note.clone()))
        });
        // An error is kept, for the next caller of `flush`.
        self.flush().ok();
        (self.sink)(Event::Note { elapsed: self.elapsed().as_secs_f64(), note });
    }

    pub fn doubt(&self, detail: impl Into<String>) {
        self.note(Note::Doubt { detail: detail.into() });
    }

    /// `tally` hears of the record, with its time, while no other can be written.
    fn append(&self, record: &impl Serialize, tally: impl FnOnce(&mut Sequence, Duration)) {
        let mut fields = Vec::with_capacity(192);
        serde_json::to_writer(&mut fields, record).expect("records have string or number keys");
        fields[0] = b',';
        fields.push(b'\n');

        let sequence = &mut *self.sequence.lock().unwrap();
        if sequence.error.is_none() {
            let elapsed = self.elapsed();
            let (mut index, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
            let (index, time) = (index.format(sequence.records), time.format(elapsed.as_nanos() as u64));
            let parts = [b"{\"index\":", index.as_bytes(), b",\"time\":", time.as_bytes(), &fields];
            sequence.error = parts.iter().try_for_each(|part| sequence.file.write_all(part)).err();
            sequence.records += 1;
            tally(sequence, elapsed);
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
