//! Makes a history in memory.

use serde::Serialize;
use serde_json::json;

use super::batch::{Batch, NEMESIS, RawRecord, RecordKind};
use super::op::NAMED;
use super::pairing::Pairing;
use super::tape::NULL;
use super::{Error, History, Note, Outcome, read};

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
    pairing: Pairing,
    scratch: (Vec<u8>, Batch),
    error: Option<Error>,
}

impl Builder {
    /// A builder with no records.
    pub fn new() -> Self {
        Self::default()
    }

    /// `process`, which must be below 2³¹ and have no call open, calls `f`.
    pub fn call(&mut self, process: u32, f: &str, value: impl Serialize) -> &mut Self {
        self.add(RecordKind::Call, process, Some(f), value)
    }

    /// The open call of `process` happened, with this result.
    pub fn ok(&mut self, process: u32, value: impl Serialize) -> &mut Self {
        self.add(RecordKind::Result(Outcome::Ok), process, None, value)
    }

    /// The open call of `process` certainly did not happen.
    pub fn fail(&mut self, process: u32) -> &mut Self {
        self.add(RecordKind::Result(Outcome::Fail), process, None, ())
    }

    /// The open call of `process` may happen at any later time, or never.
    pub fn info(&mut self, process: u32) -> &mut Self {
        self.add(RecordKind::Result(Outcome::Info), process, None, ())
    }

    /// Adds a note about the run, such as the start of a fault.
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
        let Self { pairing, error, .. } = std::mem::take(self);
        error.map_or_else(|| pairing.finish(), Err)
    }

    fn add(&mut self, kind: RecordKind, process: u32, f: Option<&str>, value: impl Serialize) -> &mut Self {
        self.attempt(value, |json, batch| {
            if process >= NAMED {
                return Err(format!("process {process} is not below {NAMED}"));
            }
            read::json_value(json, &mut batch.tape)?;
            batch.tape.tag(NULL);
            let f = f.map(|f| batch.names.number(f.as_bytes()));
            batch.records.push(RawRecord::new(kind, process, f, 0));
            batch.has_values = true;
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
            let line = self.pairing.history.records + 1;
            let written = serde_json::to_writer(&mut json, &content).map_err(|error| error.to_string());
            json.push(b'\n');
            let filled =
                written.and_then(|()| fill(&json, &mut batch)).map_err(|problem| Error::at(line, problem));
            self.error = filled.and_then(|()| self.pairing.append(&batch, line)).err();
            self.scratch = (json, batch);
        }
        self
    }
}
