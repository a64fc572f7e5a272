//! The witnesses of a log, and of a watch.

use super::{Miss, Missed, Placement, Subject, Words, placement};
use crate::checker::stream::anomalies::{Stray, Testimony};
use crate::checker::tally::describe;
use crate::history::{Op, Outcome};

impl Words {
    /// `message 7 at position 3`.
    fn name(&self, it: Placement) -> String {
        format!("{} {} at {} {}", self.noun, it.message.brief(), self.position, it.position)
    }

    /// `the poll on n1 (#12) returned message 7 at position 3`.
    fn tell(&self, it: Placement) -> String {
        let verb = if it.by.f() == self.poll { "returned" } else { "was acknowledged with" };
        format!("{} {verb} {}", describe(it.by), self.name(it))
    }
}

pub(super) fn divergence<'h>(words: &Words, one: Placement<'h>, other: Placement<'h>) -> Testimony<'h> {
    let (position, [first, second]) = (words.position, [one, other].map(|it| it.message.brief()));
    let summary = format!(
        "{position} {} has two {}s: {first} for {}, and {second} for {}",
        one.position,
        words.noun,
        describe(one.by),
        describe(other.by)
    );
    Testimony::plain(summary, other.by, [one.by])
        .because([words.tell(one), format!("but {}", words.tell(other))])
}

pub(super) fn overwritten<'h>(words: &Words, old: Placement<'h>, new: Placement<'h>) -> Testimony<'h> {
    let summary =
        format!("{} was lost: {} was given the same {}", words.name(old), describe(new.by), words.position);
    Testimony::plain(summary, new.by, [old.by]).because([words.tell(old), format!("but {}", words.tell(new))])
}

/// `append` sent `new` when the log was known to reach to `end`.
pub(super) fn out_of_order<'h>(
    words: &Words,
    new: Placement<'h>,
    append: Op<'h>,
    end: Placement<'h>,
) -> Testimony<'h> {
    let summary = format!("{} was sent after {}, and yet comes no later", words.name(new), words.name(end));
    let steps = [
        words.tell(end),
        format!("only then did {} begin", describe(append)),
        format!("but {}", words.tell(new)),
    ];
    Testimony::plain(summary, new.by, [append, end.by]).because(steps)
}

/// The poll began at `from`, and had got as far as `next`.
pub(super) fn went_back<'h>(words: &Words, seen: Placement<'h>, from: i64, next: i64) -> Testimony<'h> {
    let had_reached = match next == from {
        true => format!("though it began at {} {from}", words.position),
        false => format!("after {} {}", words.position, next - 1),
    };
    let summary = format!("a {} went back: {}, {had_reached}", words.reader, words.tell(seen));
    Testimony::plain(summary, seen.by, [])
}

/// `later` is a poll that has the message after all.
pub(super) fn miss<'h>(
    subject: &Subject<'h>,
    words: &Words,
    miss: &Miss<'h>,
    later: Option<Op<'h>>,
) -> Testimony<'h> {
    let Miss { missed, poll, how } = *miss;
    let (name, position) = (words.name(missed), words.position);
    let (mut steps, mut others) = (vec![words.tell(missed)], vec![missed.by]);
    let lacks = match how {
        Missed::Skipped(next) => format!("{} passed over it, to {position} {next}", describe(poll)),
        Missed::Behind(end) => {
            steps.extend((end.position != missed.position).then(|| words.tell(end)));
            others.push(end.by);
            format!("{} began later, and returned nothing", describe(poll))
        }
    };
    let from = subject.argument(poll).as_i64();
    steps.extend(from.map(|from| format!("{} asked for {position} {from} and later", describe(poll))));
    steps.push(format!("but {lacks}"));
    let summary = match later {
        None if !words.may_lag => {
            steps.push(format!("no later {} returned it", words.poll));
            format!("{name} was lost: {lacks}, and no later {} returned it", words.poll)
        }
        _ => format!("a {} missed {name}: {lacks}", words.reader),
    };
    let later = later.filter(|later| later.id() != missed.by.id());
    steps.extend(later.map(|later| format!("it is still there: {} returned it", describe(later))));
    Testimony::plain(summary, poll, others.into_iter().chain(later)).because(steps)
}

pub(super) fn duplicate<'h>(
    subject: &Subject<'h>,
    words: &Words,
    stray: &Stray<'h>,
    append: Op<'h>,
) -> Testimony<'h> {
    let placements = |op: Op<'h>| {
        let result = subject.result(op).ok().filter(|_| op.outcome() == Outcome::Ok);
        let (one, many) = if op.f() == words.poll { (None, result) } else { (result, None) };
        let all = one.into_iter().chain(many.and_then(|list| list.items()).unwrap_or_default());
        all.filter_map(move |pair| placement(pair, op)).filter(|it| it.message == stray.message)
    };
    let earlier = subject.ops().take_while(|op| Some(op.index()) < stray.receiver.return_index());
    let mut copies: Vec<Placement> = Vec::new();
    for copy in earlier.flat_map(placements) {
        if copies.len() < 3 && copies.iter().all(|known| known.position != copy.position) {
            copies.push(copy);
        }
    }
    let positions: Vec<_> = copies.iter().map(|copy| copy.position.to_string()).collect();
    let summary = format!(
        "{} {} appears more often than it was sent: at {}s {}",
        words.noun,
        stray.message.brief(),
        words.position,
        positions.join(" and ")
    );
    let steps =
        [format!("{} sent it", describe(append))].into_iter().chain(copies.iter().map(|it| words.tell(*it)));
    Testimony::plain(summary, stray.receiver, copies.iter().map(|copy| copy.by).chain([append]))
        .because(steps)
}
