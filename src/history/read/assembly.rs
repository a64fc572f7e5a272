//! Joins the parsed chunks, in order, into one history.

use memchr::{memchr, memchr_iter};

use super::format::{Chunk, Format};
use super::order::{self, Order};
use super::{go_chaos, log};
use crate::history::batch::Batch;
use crate::history::pairing::Pairing;
use crate::history::{Error, History};

/// The most bytes in one record, or one line of a log.
const MAX_RECORD: usize = 64 << 20;

/// The history so far.
#[derive(Default)]
pub struct Assembly {
    pairing: Pairing,
    pub format: Option<Format>,
    memory: u64,
    order: Option<Order>,
    /// With [`Order::Time`], every record waits here to be sorted.
    unsorted: Batch,
    log: log::Seam,
    /// The number of the chunk that comes next.
    pub turn: usize,
    /// The start of a record that earlier chunks left unfinished, and the line on which it starts.
    unfinished: Vec<u8>,
    line: u32,
    /// How long `unfinished` must be for another try. Doubling it keeps a huge record linear.
    retry_at: usize,
    open_brackets: i64,
    pub error: Option<Error>,
}

impl Assembly {
    pub fn new(memory: u64, order: Option<Order>) -> Self {
        Self { pairing: Pairing::of_file(), memory, order, line: 1, ..Self::default() }
    }

    /// `parsed` rests on the guess that `text` starts between two records.
    pub fn append(
        &mut self,
        text: &[u8],
        last: bool,
        parsed: Option<Chunk>,
        batch: &mut Batch,
    ) -> Result<(), Error> {
        if let Some(parsed) = parsed.filter(|_| self.unfinished.is_empty()) {
            return self.accept(text, last, parsed, batch);
        }
        self.unfinished.extend_from_slice(text);
        if !last && self.unfinished.len() < self.retry_at {
            return Ok(());
        }
        let text = std::mem::take(&mut self.unfinished);
        self.format = self.format.or_else(|| Format::of(&text, last));
        let parsed = self.format.map(|format| format.parse(&text, last, batch)).unwrap_or_default();
        self.accept(&text, last, parsed, batch)
    }

    fn accept(&mut self, text: &[u8], last: bool, chunk: Chunk, batch: &Batch) -> Result<(), Error> {
        let Chunk { parsed, edges } = chunk;
        self.log.join(edges, self.line)?;
        if self.order == Some(Order::Time) {
            self.unsorted.extend(batch, self.line);
        } else {
            self.pairing.append(batch, self.line)?;
        }
        self.line = self.line.saturating_add(parsed.lines);
        self.open_brackets += parsed.open_brackets;
        let rest = if last { text[parsed.length..].trim_ascii() } else { &text[parsed.length..] };
        if let Some((offset, problem)) = parsed.problem {
            let more_lines = memchr_iter(b'\n', &text[parsed.length..offset]).count();
            let start = match more_lines {
                0 => String::new(),
                _ => format!(
                    " (on line {}, within the record that starts here)",
                    self.line as usize + more_lines
                ),
            };
            return Err(Error::at(self.line, problem + &start));
        }
        if rest.len() > MAX_RECORD {
            return Err(Error::at(
                self.line,
                format!("the record is past the limit of {} MiB", MAX_RECORD >> 20),
            ));
        }
        if self.pairing.history.size() + self.unsorted.size() > self.memory {
            return Err(Error::TooLarge { line: self.line.into() });
        }
        if !last {
            self.unfinished.extend_from_slice(rest);
            self.retry_at = (2 * rest.len()).min(MAX_RECORD + 1);
        } else if memchr(b'\n', rest).is_some() {
            return Err(Error::at(
                self.line,
                "the record that starts here never ends; close its brackets and quotes",
            ));
        } else if !rest.is_empty() {
            self.notice(format!("line {}, the last, is cut short and was dropped", self.line));
        } else if self.open_brackets > 0 {
            self.notice("the list of records is never closed, so the file may be cut short".to_owned());
        }
        Ok(())
    }

    pub fn notice(&mut self, notice: String) {
        self.pairing.history.notices.push(notice);
    }

    pub fn finish(mut self) -> Result<History, Error> {
        self.error.map_or(Ok(()), Err)?;
        if self.order == Some(Order::Time) {
            order::sort_by_time(&mut self.unsorted)?;
            self.pairing.append(&self.unsorted, 0).map_err(order::after_sorting)?;
        }
        if self.format == Some(Format::Log) {
            self.log.finish()?;
        }
        let mut history = self.pairing.finish()?;
        if self.format == Some(Format::GoChaos) {
            go_chaos::complete(&mut history)?;
        }
        if self.order.is_none() {
            order::check_agreement(&history)?;
        }
        Ok(history)
    }
}
