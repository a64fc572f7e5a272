//! The witnesses of a queue.

use rustc_hash::FxHashMap;

use super::{Passed, Subject, Taken};
use crate::checker::stream::anomalies::{Stray, Testimony};
use crate::checker::tally::{NEVER, acknowledged, describe};
use crate::history::{Op, Outcome, Value};

/// How many messages a witness lists.
const MOST_LISTED: usize = 8;

fn name(subject: &Subject, enqueue: Op) -> String {
    format!("message {}", subject.argument(enqueue).brief())
}

/// What a dequeue or a drain is known to have returned.
fn returned<'h>(subject: &Subject<'h>, op: Op<'h>) -> impl Iterator<Item = Value<'h>> + use<'h> {
    let taken = (op.outcome() == Outcome::Ok && op.f() != "enqueue").then(|| Taken::by(op, subject).ok());
    taken.flatten().into_iter().flat_map(|taken| taken.messages())
}

/// Each argument is a message's enqueue and its dequeue.
pub fn out_of_order<'h>(subject: &Subject<'h>, older: [Op<'h>; 2], newer: [Op<'h>; 2]) -> Testimony<'h> {
    let ([old_in, old_out], [new_in, new_out]) = (older, newer);
    let (old, new) = (name(subject, old_in), name(subject, new_in));
    let came_out = match old_out.id() == new_out.id() {
        true => format!("but {} returned {new} before {old}", describe(new_out)),
        false => format!(
            "but {} returned {new} before {} began, which returned {old}",
            describe(new_out),
            describe(old_out)
        ),
    };
    let went_in = format!(
        "{old} went in first: {} was acknowledged before {} sent {new}",
        describe(old_in),
        describe(new_in)
    );
    let summary =
        format!("{new} overtook {old}: it was enqueued later, and {} returned it first", describe(new_out));
    Testimony::plain(summary, new_out, [old_in, old_out, new_in]).because([went_in, came_out])
}

pub fn duplicate<'h>(subject: &Subject<'h>, stray: &Stray<'h>, enqueue: Op<'h>) -> Testimony<'h> {
    let Stray { message, receiver } = *stray;
    let others = subject.ops().take_while(|op| Some(op.index()) < receiver.return_index());
    let has_it = |op: &Op<'h>| op.id() != receiver.id() && returned(subject, *op).any(|it| it == message);
    let other = others.filter(has_it).last();
    let takers = match other {
        Some(other) => format!("{} and {} both returned it", describe(other), describe(receiver)),
        None => format!("{} returned it twice", describe(receiver)),
    };
    let summary = format!("{} came out more often than it went in: {takers}", name(subject, enqueue));
    Testimony::plain(summary, receiver, other.into_iter().chain([enqueue]))
}

/// `first` is the first message that time-outs do not excuse, and `earlier` those that used up the excuses.
pub fn loss<'h>(
    subject: &Subject<'h>,
    first: Passed<'h>,
    earlier: impl Iterator<Item = Op<'h>>,
    lost: u64,
) -> Testimony<'h> {
    let Passed { enqueue, by, overtaker, excuses } = first;
    let message = name(subject, enqueue);
    let passing = match overtaker {
        Some(later) => {
            format!("{} returned {}, which was enqueued later", describe(by), name(subject, later))
        }
        None => format!("{} found the queue empty", describe(by)),
    };
    let mut steps = vec![
        format!("{message} was in the queue: {} was acknowledged", describe(enqueue)),
        format!("then {passing}"),
        format!("nothing ever returned {message}"),
    ];
    let summary = if excuses == 0 {
        format!("{message} was lost: it was acknowledged and never came out, though {passing}")
    } else {
        let listed: Vec<_> = earlier.take(MOST_LISTED).map(|op| subject.argument(op).brief()).collect();
        let more = if excuses as usize > MOST_LISTED { ", ..." } else { "" };
        steps.push(format!(
            "the dequeues that timed out account for only {excuses}, and as many earlier messages never came out: {}{more}",
            listed.join(", ")
        ));
        format!("{message} or an earlier one was lost: more never came out than time-outs can have taken")
    };
    steps.extend((lost > 1).then(|| format!("in all, at least {lost} messages were lost")));
    Testimony::plain(summary, by, overtaker.into_iter().chain([enqueue])).because(steps)
}

/// A message's time in the queue, from the acknowledgement of `enqueue` to the call of `dequeue`.
#[derive(Clone, Copy)]
struct Stay<'h> {
    enqueue: Op<'h>,
    dequeue: Option<Op<'h>>,
}

impl Stay<'_> {
    fn end(self) -> u64 {
        self.dequeue.map_or(NEVER, Op::index)
    }
}

/// Those that overlap `op`, by when they began.
fn stays_during<'h>(subject: &Subject<'h>, op: Op<'h>) -> Vec<Stay<'h>> {
    let (mut inside, mut early, mut stays) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
    for other in subject.ops() {
        if other.f() == "enqueue" && other.outcome() != Outcome::Fail {
            let message = subject.argument(other);
            // A dequeue may begin before the enqueue of its message does.
            if early.remove(&message).is_none() && acknowledged(other) < acknowledged(op) {
                inside.insert(message, other);
            }
        }
        for message in returned(subject, other) {
            match inside.remove(&message) {
                Some(enqueue) => stays
                    .extend(Some(Stay { enqueue, dequeue: Some(other) }).filter(|it| it.end() > op.index())),
                None if other.index() < acknowledged(op) => drop(early.insert(message, other)),
                None => {}
            }
        }
    }
    stays.extend(inside.into_values().map(|enqueue| Stay { enqueue, dequeue: None }));
    stays.sort_by_key(|stay| acknowledged(stay.enqueue));
    stays
}

/// The fewest of `stays` that cover the time from `start` to `end` without a break, or as much of it as they can.
fn cover<'h>(stays: impl Iterator<Item = Stay<'h>>, start: u64, end: u64) -> Vec<Stay<'h>> {
    let (mut stays, mut chain, mut covered) = (stays.peekable(), Vec::new(), start);
    while covered < end {
        let begun = std::iter::from_fn(|| stays.next_if(|stay| acknowledged(stay.enqueue) < covered));
        let Some(longest) = begun.max_by_key(|stay| stay.end()).filter(|it| it.end() > covered) else {
            break;
        };
        covered = longest.end();
        chain.push(longest);
    }
    chain
}

/// `op` found the queue empty, which it cannot have been at any moment while `op` ran.
pub fn false_empty<'h>(subject: &Subject<'h>, op: Op<'h>) -> Testimony<'h> {
    let stays = stays_during(subject, op);
    let delivered = stays.iter().copied().filter(|stay| stay.dequeue.is_some());
    let mut shown = cover(delivered, op.index(), acknowledged(op));
    let is_covered = shown.last().is_some_and(|last| last.end() > acknowledged(op));
    if !is_covered {
        shown = stays;
    }
    let tell = |&Stay { enqueue, dequeue }: &Stay| {
        let until = match dequeue {
            Some(dequeue) => format!("until {} began", describe(dequeue)),
            None => "and never came out".to_owned(),
        };
        format!(
            "{} was in the queue once {} was acknowledged, {until}",
            name(subject, enqueue),
            describe(enqueue)
        )
    };
    let mut steps: Vec<_> = shown.iter().take(MOST_LISTED).map(tell).collect();
    steps.extend((shown.len() > MOST_LISTED).then(|| format!("so were {} more", shown.len() - MOST_LISTED)));
    steps.push(match is_covered {
        true => format!("that leaves no moment of {} at which the queue was empty", describe(op)),
        false => format!(
            "even with what time-outs may have taken, that leaves no moment at which {} can have ended on an empty queue",
            describe(op)
        ),
    });
    let held = match shown[..] {
        [only] if is_covered => name(subject, only.enqueue),
        _ => "one message or another".to_owned(),
    };
    let others =
        shown.iter().take(MOST_LISTED).flat_map(|stay| stay.dequeue.into_iter().chain([stay.enqueue]));
    let summary = format!("{} found the queue empty, though it held {held} all the while", describe(op));
    Testimony::plain(summary, op, others).because(steps)
}
