//! The order of the records in a file, against the order of their times.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::history::batch::{Batch, NEMESIS, NO_PROCESS, RecordKind};
use crate::history::op::{NAMED, PairedRecords, RecordMark};
use crate::history::{Error, History, Outcome};

/// The clocks of two clients may differ by this many nanoseconds, or by such a part of the history's length
/// if that is less.
const MAX_JITTER: u64 = 10_000_000;
const JITTERS_PER_HISTORY: u64 = 20;

/// Which order counts as that of the events, where the order of the records and that of their times disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Order {
    /// The records are in order, and their times are only shown.
    File,
    /// The records are sorted by their times, which must come from one clock.
    Time,
}

/// A record, and one that comes before it in the file but `by` nanoseconds after it in time.
#[derive(Clone, Copy)]
struct Inversion {
    record: RecordMark,
    above: RecordMark,
    by: u64,
}

impl Inversion {
    const NONE: Self = Self { record: RecordMark::NONE, above: RecordMark::NONE, by: 0 };

    #[inline]
    fn keep_worst(&mut self, record: RecordMark, above: RecordMark) {
        // No time is later than that of a record with none.
        let by = above.time.saturating_sub(record.time);
        if by > self.by {
            *self = Self { record, above, by };
        }
    }
}

/// Refuses a history whose records cannot be in order, as when the logs of its clients are joined end to end.
///
/// A recorder takes the time and then waits for its turn to write, so the times of a sound history do go back:
/// Jepsen's by seconds, when a client has to reconnect before its call. But an operation runs only once its call
/// is written, so its *result* is never earlier than a record above that call.
pub fn check_agreement(history: &History) -> Result<(), Error> {
    let (mut of_calls, mut of_results) = (Inversion::NONE, Inversion::NONE);
    let (mut start, mut latest) = (u64::MAX, RecordMark { time: 0, ..RecordMark::NONE });
    let mut previous_result = RecordMark::NONE;
    for entry in history.entries.iter().filter(|_| !history.results_only) {
        if previous_result.index < entry.call.index {
            latest = later(latest, previous_result);
        }
        of_calls.keep_worst(entry.call, latest);
        previous_result = if entry.outcome == Outcome::Info { RecordMark::NONE } else { entry.result };
        of_results.keep_worst(previous_result, latest);
        (start, latest) = (start.min(entry.call.time), later(latest, entry.call));
    }
    let jitter =
        MAX_JITTER.min(later(latest, previous_result).time.saturating_sub(start) / JITTERS_PER_HISTORY);
    let Inversion { record, above, .. } = if of_results.by > jitter {
        of_results
    } else if of_calls.by > jitter && is_grouped_by_process(&history.entries) {
        of_calls
    } else {
        return Ok(());
    };
    let problem = format!(
        "the order of the records and of their times disagree: this one has the time {}, but line {} has {}, as \
         if the logs of several clients were joined end to end; add `--order time` to sort the records by time, \
         or `--order file` if they are in order and the times are wrong",
        { record.time },
        { above.line },
        { above.time },
    );
    Err(Error::at(record.line, problem))
}

#[inline]
fn later(latest: RecordMark, other: RecordMark) -> RecordMark {
    if other.time().is_some_and(|time| time > latest.time) { other } else { latest }
}

/// Whether all the operations of each process are together, as those of clients that ran at once are not.
fn is_grouped_by_process(entries: &[PairedRecords]) -> bool {
    let mut seen = FxHashSet::default();
    entries.chunk_by(|a, b| a.process == b.process).all(|group| seen.insert(group[0].process))
}

/// Of records with the same time, calls come first, so that their operations overlap; but those of one process
/// keep their order. A record of the nemesis that has no time stays behind the record above it.
pub fn sort_by_time(batch: &mut Batch) -> Result<(), Error> {
    // For each process, the time of its last record and how many results it has had at that time.
    let mut ties = FxHashMap::<u32, (u64, u64)>::default();
    let (mut keyed, mut key) = (Vec::with_capacity(batch.records.len()), (0, 0));
    for &record in &batch.records {
        if record.time != RecordMark::NO_TIME {
            let tie = ties.entry(record.process).or_default();
            let results = if tie.0 == record.time { tie.1 } else { 0 };
            let is_result = u64::from(record.kind != RecordKind::Call);
            *tie = (record.time, results + is_result);
            key = (record.time, 2 * results + is_result);
        } else if matches!(record.process, ..NAMED | NO_PROCESS)
            || batch.names.name(record.process & !NAMED) != NEMESIS
        {
            let problem = "the record has no `time` to sort it by; give it a whole number of nanoseconds, or \
                           leave out `--order time`";
            return Err(Error::at(record.line, problem));
        }
        keyed.push((key, record));
    }
    keyed.sort_by_key(|(key, _)| *key);
    batch.records = keyed.into_iter().map(|(_, record)| record).collect();
    Ok(())
}

/// Says of a mistake in the sorted records that it need not be one in the order of the file.
pub fn after_sorting(error: Error) -> Error {
    match error {
        Error::Record { line, problem } => Error::at(line, format!("in the order of time, {problem}")),
        error => error,
    }
}
