//! How much a pass rests on: what succeeded, how much of it overlapped, and what the struck nodes answered.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Settings;
use super::doubts::is_run;
use crate::history::{FaultSpan, History, Note, Op, Outcome, Value};

const SECOND: u64 = 1_000_000_000;
/// A wait for the next success is an outage when it is longer than this, and than ten usual requests.
const SHORTEST_OUTAGE: u64 = SECOND / 2;
/// However slow requests are, a wait that is this much longer than a usual one is an outage.
const LONGEST_DELAY: u64 = 5 * SECOND;
/// With fewer successes than this, a pass is weak.
const FEW: u64 = 100;

pub(super) struct Evidence {
    operations: u64,
    succeeded: u64,
    /// The successes that ran at the same time as another.
    overlapping: u64,
    /// `None` for a history from elsewhere, which may be modest by design.
    run: Option<RunEvidence>,
}

struct RunEvidence {
    uptime: Uptime,
    has_contention: bool,
    has_faults: bool,
    /// The requests that went to a node while a fault struck it, and how many of them succeeded.
    asked: u64,
    answered: u64,
    /// The nodes that were cut off, and never asked to read meanwhile.
    unread: BTreeSet<String>,
}

/// For how many nanoseconds the clients ran, and for how many of those the database served them.
#[derive(Clone, Copy, Default)]
struct Uptime {
    served: u64,
    total: u64,
}

impl Evidence {
    pub fn of(history: &History, settings: &Settings) -> Self {
        let (operations, succeeded) = (history.len() as u64, history.counts().ok);
        let run = is_run(history).then(|| RunEvidence::of(history, settings));
        Self { operations, succeeded, overlapping: count_overlapping(history), run }
    }

    /// The doubt that makes a pass `unknown`, if the database was down for nearly all of the test.
    pub fn too_little(&self) -> Option<String> {
        let uptime = self.run.as_ref()?.uptime;
        (uptime.served < uptime.total / 10 && uptime.served < 5 * SECOND).then(|| {
            format!("The database served in only {uptime}, so little was tested; leave it time between the faults.")
        })
    }

    pub fn line(&self) -> String {
        let Self { operations, succeeded, overlapping, run } = self;
        let mut line = format!("{succeeded} of {operations} operations succeeded");
        if let Some(run) = run.as_ref().filter(|run| run.uptime.total > 0) {
            line += &format!(", in {}", run.uptime);
        }
        line += &format!("; {}% of them overlapped another", overlapping * 100 / succeeded.max(&1));
        if let Some(RunEvidence { asked, answered, .. }) = run.as_ref().filter(|run| run.has_faults) {
            line += &format!("; during the faults, the struck nodes answered {answered} of {asked}");
        }
        line + "."
    }

    /// What the run could not have found, a sentence each with its remedy.
    pub fn weaknesses(&self) -> Vec<String> {
        let Some(run) = &self.run else { return Vec::new() };
        let mut weaknesses = Vec::new();
        if self.overlapping == 0 {
            weaknesses
                .push("No two operations overlapped; use more `clients`, or a higher `rate`.".to_owned());
        } else if !run.has_contention {
            let remedy = "use fewer keys, more `clients` or a higher `rate`";
            weaknesses.push(format!("No write overlapped another operation on its key; {remedy}."));
        }
        if self.succeeded < FEW {
            let succeeded = self.succeeded;
            weaknesses.push(format!("Only {succeeded} operations succeeded; raise `time` or `rate`."));
        }
        if run.uptime.served < run.uptime.total / 4 {
            let remedy = "use shorter faults, or strike fewer nodes";
            weaknesses.push(format!("The database served in only {}; {remedy}.", run.uptime));
        }
        if !run.unread.is_empty() {
            let nodes = Vec::from_iter(run.unread.iter().map(String::as_str)).join(", ");
            let remedy = "use at least two `clients` for each node, or a shorter `timeout`";
            weaknesses.push(format!("Nobody read from {nodes} while cut off; {remedy}."));
        }
        weaknesses
    }
}

impl RunEvidence {
    fn of(history: &History, settings: &Settings) -> Self {
        let faults = history.faults();
        let is_partition = |fault: &&FaultSpan| fault.name == "partition";
        let mut unread: BTreeSet<String> =
            faults.iter().filter(is_partition).flat_map(|fault| fault.nodes.clone()).collect();
        let (mut asked, mut answered) = (0, 0);
        let (mut coming, mut in_force) = (faults.iter().peekable(), Vec::new());
        for op in history.ops() {
            in_force.extend(std::iter::from_fn(|| coming.next_if(|fault| fault.start_index < op.index())));
            in_force.retain(|fault| fault.end_index.is_none_or(|end| end > op.index()));
            let Some(node) = in_force.first().and_then(|_| op.node()) else { continue };
            let striking =
                || in_force.iter().copied().filter(|fault| fault.nodes.iter().any(|it| it == node));
            if striking().next().is_some() {
                asked += 1;
                answered += u64::from(op.outcome() == Outcome::Ok);
            }
            // A dequeue is all that reads a queue.
            let reads = || only_reads(op) || op.f() == "dequeue";
            if unread.contains(node) && striking().any(|fault| is_partition(&fault)) && reads() {
                unread.remove(node);
            }
        }
        // A node that did not even get a final read serves no clients, as a standby that is never read from.
        unread.retain(|node| history.ops().rev().any(|op| op.node() == Some(node)));
        let (uptime, has_contention) = (Uptime::of(history), has_contention(history, settings));
        Self { uptime, has_contention, has_faults: !faults.is_empty(), asked, answered, unread }
    }
}

impl Uptime {
    /// An outage lasts from a request that is not answered soon, to the next success of any client.
    fn of(history: &History) -> Self {
        let final_reads = history.notes().iter().find(|at| at.note == Note::FinalReads).map(|at| at.index);
        let workload = || history.ops().take_while(|op| final_reads.is_none_or(|index| op.index() < index));
        let span = |op: Op| op.call_time().zip(op.return_time());
        let successes = || workload().filter(|op| op.outcome() == Outcome::Ok).filter_map(span);

        let mut latencies: Vec<u64> = successes().map(|(call, result)| result.saturating_sub(call)).collect();
        let middle = latencies.len() / 2;
        let usual = if latencies.is_empty() { 0 } else { *latencies.select_nth_unstable(middle).1 };
        let shortest_outage =
            usual.saturating_mul(10).clamp(SHORTEST_OUTAGE, usual.saturating_add(LONGEST_DELAY));
        drop(latencies);

        let end = workload().filter_map(span).map(|(_, result)| result).max().unwrap_or(0);
        let mut results: Vec<u64> = successes().map(|(_, result)| result).chain([end]).collect();
        results.sort_unstable();
        let mut requests = workload().filter_map(span).peekable();
        let (mut previous, mut down) = (0, 0);
        for result in results {
            // The first request that was still open at the previous success, or was made after it.
            while requests.next_if(|(_, ended)| *ended <= previous).is_some() {}
            let waited = requests.peek().map_or(0, |(call, _)| result.saturating_sub(previous.max(*call)));
            down += if waited > shortest_outage { waited } else { 0 };
            previous = result;
        }
        Self { served: end - down, total: end }
    }
}

impl std::fmt::Display for Uptime {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let seconds = |nanoseconds| nanoseconds as f64 / SECOND as f64;
        write!(f, "{:.1} s of {:.1}", seconds(self.served), seconds(self.total))
    }
}

/// Each success with the position of its result, in the order of the calls.
fn successes(history: &History) -> impl Iterator<Item = (Op<'_>, u64)> {
    history.ops().filter(|op| op.outcome() == Outcome::Ok).filter_map(|op| Some((op, op.return_index()?)))
}

fn count_overlapping(history: &History) -> u64 {
    let (mut successes, mut latest_result, mut count) = (successes(history).peekable(), 0, 0);
    while let Some((op, result)) = successes.next() {
        let meets_later = successes.peek().is_some_and(|(next, _)| next.index() < result);
        count += u64::from(op.index() < latest_result || meets_later);
        latest_result = latest_result.max(result);
    }
    count
}

/// Whether a write ever ran at the same time as another operation on its key.
fn has_contention(history: &History, settings: &Settings) -> bool {
    // For each key, the latest result of any operation, and of one that wrote.
    let mut latest = FxHashMap::<Value, (u64, u64)>::default();
    successes(history).any(|(op, result)| {
        let (keys, writes) = (keys(op, settings.independent), !only_reads(op));
        let meets = |(any, write): &(u64, u64)| op.index() < if writes { *any } else { *write };
        let is_contended = keys.iter().any(|key| latest.get(key).is_some_and(meets));
        for key in keys {
            let (any, write) = latest.entry(key).or_default();
            *any = result.max(*any);
            *write = if writes { result.max(*write) } else { *write };
        }
        is_contended
    })
}

/// The function and the key of each step, if `op` is a transaction.
fn steps(op: Op<'_>) -> Option<impl Iterator<Item = (Option<&str>, Value<'_>)>> {
    let steps = op.call_value().items().filter(|_| op.f() == "txn")?;
    Some(steps.filter_map(Value::tuple).map(|[f, key, _]| (f.as_str(), key)))
}

/// Where a history has no keys, everything is about one object.
fn keys(op: Op<'_>, independent: bool) -> Vec<Value<'_>> {
    if let Some(steps) = steps(op) {
        return steps.map(|(_, key)| key).collect();
    }
    let paired = op.call_value().tuple().filter(|_| independent).map(|[key, _]| key);
    vec![paired.or(op.key()).unwrap_or(Value::NULL)]
}

fn only_reads(op: Op) -> bool {
    match steps(op) {
        Some(mut steps) => steps.all(|(f, _)| matches!(f, Some("r" | "select"))),
        None => matches!(op.f(), "read" | "get" | "poll" | "watch"),
    }
}
