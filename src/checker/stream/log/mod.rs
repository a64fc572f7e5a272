//! A log: messages at rising positions, which may have gaps. A watch is a log of changes, at their revisions.
//!
//! The positions give the order of all messages, so each record is checked against the ones before it.

mod archive;
mod explain;
mod words;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::anomalies::{Anomalies, Stray};
use super::follow::bytes_of;
use super::{Follower, Halt, Subject};
use crate::checker::Judgement;
use crate::checker::doubts::thin_pass;
use crate::history::{Error, Op, Outcome, Value};
use archive::Archive;
pub use archive::{WINDOW, Window};
use words::Words;
pub use words::{LOG, WATCH};

/// Keeps a `window` of messages. If one that it has forgotten turns out to matter, it starts again and keeps all.
pub fn judge(subject: &Subject, words: &'static Words, window: Window) -> Result<Judgement, Halt> {
    match subject.follow(LogFollower::new(subject, words, Some(window))) {
        Err(Halt::Undecided) => subject.follow(LogFollower::new(subject, words, None)),
        judged => judged,
    }
}

/// A message at a position, as an operation has shown it.
#[derive(Clone, Copy)]
struct Placement<'h> {
    position: i64,
    message: Value<'h>,
    /// Its append, or a poll.
    by: Op<'h>,
}

struct LogEntry<'h> {
    placement: Placement<'h>,
    /// A poll that returned this message with nothing before it, from the lowest position that any did.
    alone_since: Option<(i64, Op<'h>)>,
}

/// A message that a poll should have returned. It is lost, unless a later poll has it.
struct Miss<'h> {
    missed: Placement<'h>,
    poll: Op<'h>,
    how: Missed<'h>,
}

#[derive(Clone, Copy)]
enum Missed<'h> {
    /// The poll went on to this later position.
    Skipped(i64),
    /// The poll returned nothing, though the log was known to reach this far.
    Behind(Placement<'h>),
}

/// An append that timed out, with the end of the log when it began.
type InDoubt<'h> = (Op<'h>, Option<Placement<'h>>);

pub(super) struct LogFollower<'s, 'h> {
    subject: &'s Subject<'h>,
    words: &'static Words,
    entries: BTreeMap<i64, LogEntry<'h>>,
    archive: Archive,
    in_doubt: FxHashMap<Value<'h>, Vec<InDoubt<'h>>>,
    /// The highest position that an operation has ended with.
    end: Option<Placement<'h>>,
    /// The same when the final reads began.
    end_when_healed: Option<Option<Placement<'h>>>,
    /// The highest position that a poll has returned.
    polled_to: Option<i64>,
    /// For each node, the position that its final polls would have gone on from.
    final_cursors: BTreeMap<Option<&'h str>, i64>,
    messages: u64,
    misses: BTreeMap<i64, Miss<'h>>,
    strays: Vec<Stray<'h>>,
    anomalies: Anomalies<'h>,
}

impl<'s, 'h> LogFollower<'s, 'h> {
    pub(super) fn new(subject: &'s Subject<'h>, words: &'static Words, window: Option<Window>) -> Self {
        Self {
            subject,
            words,
            entries: BTreeMap::new(),
            archive: Archive::new(window),
            in_doubt: FxHashMap::default(),
            end: None,
            end_when_healed: None,
            polled_to: None,
            final_cursors: BTreeMap::new(),
            messages: 0,
            misses: BTreeMap::new(),
            strays: Vec::new(),
            anomalies: Anomalies::new(subject.history),
        }
    }

    fn appended(&self, op: Op<'h>) -> Result<Placement<'h>, Error> {
        let placement = placement(self.subject.result(op)?, op);
        let is_its_own =
            |it: &Placement| op.call_value().is_null() || it.message == self.subject.argument(op);
        placement.filter(is_its_own).ok_or_else(|| op.reject(self.words.shape_of_append()))
    }

    /// The position that a poll begins at.
    fn start(&self, op: Op<'h>) -> Result<i64, Error> {
        match Some(self.subject.argument(op)).filter(|from| !from.is_null() && !op.call_value().is_null()) {
            Some(from) => from.as_i64().ok_or_else(|| op.reject(self.words.shape_of_poll())),
            None => Ok(i64::MIN),
        }
    }

    /// The first position that is left, if the poll was told that the one it asked for is gone.
    fn compacted(&self, op: Op<'h>) -> Result<Option<i64>, Error> {
        Ok(self.subject.result(op)?.get("compacted").and_then(Value::as_i64))
    }

    fn raise_end(&mut self, placement: Placement<'h>) {
        if self.end.is_none_or(|end| end.position < placement.position) {
            self.end = Some(placement);
        }
    }

    /// Puts in a message that was sent by `append`, when the log was known to reach to `end`.
    fn place(&mut self, new: Placement<'h>, append: Op<'h>, end: Option<Placement<'h>>) -> Result<(), Halt> {
        if self.archive.holds(new.position) {
            return Err(Halt::Undecided);
        }
        let (words, reached) = (self.words, end.filter(|end| end.position >= new.position));
        self.messages += 1;
        let old = self.entries.insert(new.position, LogEntry { placement: new, alone_since: None });
        match (old.map(|entry| entry.placement), reached) {
            (Some(old), Some(_)) => {
                self.misses.remove(&old.position);
                self.anomalies.add(words.lost, || explain::overwritten(words, old, new));
            }
            (Some(old), None) => self.anomalies.add(words.divergent, || explain::divergence(words, old, new)),
            (None, Some(end)) => {
                self.anomalies.add("out-of-order", || explain::out_of_order(words, new, append, end));
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// A poll is the first to tell of this position, so its message must be that of an append that timed out.
    fn discover(&mut self, new: Placement<'h>) -> Result<(), Halt> {
        let next = self.entries.range(new.position..).next();
        if let Some((&next, &LogEntry { alone_since: Some((since, poll)), .. })) = next
            && since <= new.position
        {
            let miss = Miss { missed: new, poll, how: Missed::Skipped(next) };
            self.anomalies
                .add(self.words.skipped, || explain::miss(self.subject, self.words, &miss, Some(new.by)));
        }
        let Some(appends) = self.in_doubt.get_mut(&new.message) else {
            self.strays.push(Stray { message: new.message, receiver: new.by });
            return self.place(new, new.by, None);
        };
        // Of several with this message, the last that fits leaves those that fit the most positions.
        let fits = |(_, end): &InDoubt| end.is_none_or(|end| end.position < new.position);
        let (append, end) = appends.remove(appends.iter().rposition(fits).unwrap_or(0));
        if appends.is_empty() {
            self.in_doubt.remove(&new.message);
        }
        self.place(new, append, end)
    }

    /// `poll` lacks the messages from `first` to `last`.
    fn miss(&mut self, first: i64, last: i64, poll: Op<'h>, how: Missed<'h>) {
        for (&position, entry) in self.entries.range(first..=last) {
            // Or each poll over a long gap would go through all of it.
            if self.misses.contains_key(&position) {
                break;
            }
            self.misses.insert(position, Miss { missed: entry.placement, poll, how });
        }
    }

    fn begin_poll(&mut self, op: Op<'h>) -> Result<(), Halt> {
        let (from, result) = (self.start(op)?, self.subject.result(op)?);
        let is_empty = result.is_null() || result.items().is_some_and(|mut items| items.next().is_none());
        let due = match self.subject.is_linearizable() {
            _ if !is_empty || self.words.may_lag => None,
            true => self.end,
            false => self.end_when_healed.flatten().filter(|_| self.subject.is_final(op)),
        };
        if let Some(end) = due.filter(|end| end.position >= from) {
            if self.archive.holds(from) {
                return Err(Halt::Undecided);
            }
            self.miss(from, end.position, op, Missed::Behind(end));
        }
        Ok(())
    }

    /// `poll` has returned `seen`, and nothing else from position `since` on.
    fn see(&mut self, seen: Placement<'h>, since: i64) -> Result<(), Halt> {
        let (words, Placement { position, by: poll, .. }) = (self.words, seen);
        if since < position {
            self.miss(since, position - 1, poll, Missed::Skipped(position));
        }
        match self.entries.get(&position).map(|entry| entry.placement) {
            None => self.discover(seen)?,
            Some(known) if known.message != seen.message => {
                self.anomalies.add(words.divergent, || explain::divergence(words, known, seen));
            }
            Some(_) => {
                if let Some(miss) = self.misses.remove(&position) {
                    let name = if let Missed::Behind(_) = miss.how { "stale-poll" } else { words.skipped };
                    self.anomalies.add(name, || explain::miss(self.subject, words, &miss, Some(poll)));
                }
            }
        }
        let alone_since = &mut self.entries.get_mut(&position).expect("it has been placed").alone_since;
        if alone_since.is_none_or(|(lowest, _)| since < lowest) {
            *alone_since = Some((since, poll));
        }
        Ok(())
    }

    /// Gives the position that the next poll would begin at.
    fn end_poll(&mut self, op: Op<'h>) -> Result<i64, Halt> {
        let (words, from, result) = (self.words, self.start(op)?, self.subject.result(op)?);
        if let Some(first_left) = self.compacted(op)? {
            return Ok(first_left.max(from));
        }
        let misshapen = || op.reject(words.shape_of_poll());
        let items =
            if result.is_null() { Default::default() } else { result.items().ok_or_else(misshapen)? };
        let mut placements = items.map(|item| placement(item, op).ok_or_else(misshapen));
        let mut next = self.archive.reread(from, &mut placements)?;
        for seen in placements {
            let seen = seen?;
            if seen.position < next {
                // It has come after all, so it is not lost.
                self.misses.remove(&seen.position);
                self.anomalies.add(words.went_back, || explain::went_back(words, seen, from, next));
                continue;
            }
            self.see(seen, next)?;
            self.raise_end(seen);
            self.polled_to = self.polled_to.max(Some(seen.position));
            next = seen.position + 1;
        }
        if self.anomalies.is_empty() && self.misses.is_empty() && self.strays.is_empty() {
            self.archive.take_oldest(&mut self.entries, self.polled_to);
        }
        Ok(next)
    }

    fn pass_judgement(&self) -> Judgement {
        let Words { noun, reader, .. } = self.words;
        let unread = self.entries.keys().rev().take_while(|&&it| Some(it) > self.polled_to).count() as u64;
        let is_fresh = self.subject.is_linearizable() && !self.words.may_lag;
        let pass = Judgement::valid(format!(
            "The {reader}s agree on {} {noun}s; none is lost, skipped, invented or doubled{}.",
            self.messages - unread,
            if is_fresh { ", and the log is linearizable" } else { "" }
        ));
        let due = self.end_when_healed.flatten().map(|end| end.position);
        if let Some((node, _)) = self.final_cursors.iter().find(|(_, next)| Some(**next) <= due) {
            let place = node.map(|node| format!(" on {node}")).unwrap_or_default();
            return Judgement::unknown(format!(
                "The final {reader}{place} did not reach the end, so lost {noun}s could go unseen."
            ));
        }
        match (self.polled_to, unread) {
            (None, _) => Judgement::unknown(format!("No {reader} saw any {noun}, so nothing was tested.")),
            // What is written among the final reads need not be read.
            (_, 1..) if self.polled_to < due || due.is_none() => {
                let doubt =
                    format!("The last {noun}s were never read, so their loss could go unseen: {unread}.");
                thin_pass(self.subject.history, pass, &doubt)
            }
            _ => pass,
        }
    }
}

/// From `[position, message]`. The highest integer is no position, so that each has a next.
fn placement<'h>(pair: Value<'h>, by: Op<'h>) -> Option<Placement<'h>> {
    let [position, message] = pair.tuple()?;
    Some(Placement { position: position.as_i64().filter(|&it| it < i64::MAX)?, message, by })
}

impl<'h> Follower<'h> for LogFollower<'_, 'h> {
    fn call(&mut self, op: Op<'h>) -> Result<(), Halt> {
        let (append, poll) = (self.words.strays.send, self.words.poll);
        if op.f() != append && op.f() != poll {
            return Err(op.reject(format!("{} has `{append}` and `{poll}`", self.words.model)).into());
        }
        if self.end_when_healed.is_none() && self.subject.is_final(op) {
            self.end_when_healed = Some(self.end);
        }
        match (op.f() == append, op.outcome()) {
            (true, Outcome::Ok) => self.place(self.appended(op)?, op, self.end)?,
            (true, Outcome::Info) => {
                self.in_doubt.entry(self.subject.argument(op)).or_default().push((op, self.end))
            }
            (false, Outcome::Ok) => self.begin_poll(op)?,
            _ => {}
        }
        Ok(())
    }

    fn acknowledge(&mut self, op: Op<'h>) -> Result<(), Halt> {
        if op.f() != self.words.poll {
            self.raise_end(self.appended(op)?);
            return Ok(());
        }
        let next = self.end_poll(op)?;
        if self.end_when_healed.is_some() && self.subject.is_final(op) {
            let furthest = self.final_cursors.entry(op.node()).or_insert(next);
            *furthest = next.max(*furthest);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        bytes_of::<(i64, LogEntry)>(self.entries.len())
            + bytes_of::<(Value, Vec<InDoubt>, [InDoubt; 2])>(self.in_doubt.len())
            + bytes_of::<(i64, Miss)>(self.misses.len())
            + bytes_of::<(Stray, [Op; 2])>(self.strays.len())
            + self.archive.bytes()
    }

    fn finish(mut self) -> Result<Judgement, Halt> {
        self.archive.finish()?;
        let (subject, words, pass) = (self.subject, self.words, self.pass_judgement());
        if let Some(first) = self.misses.values().min_by_key(|miss| miss.poll.index()) {
            self.anomalies.add_many(words.lost, self.misses.len() as u64, || {
                explain::miss(subject, words, first, None)
            });
        }
        let doubled = |stray: &Stray<'h>, append| explain::duplicate(subject, words, stray, append);
        words.strays.report(subject, &self.strays, &mut self.anomalies, doubled);
        Ok(self.anomalies.conclude(&[words.lost, words.divergent, "garbage-read"], pass))
    }
}
