//! Tells why a read of a counter cannot be right.

use super::search::DeadEnd;
use super::steps::number;
use super::sweep::{CounterFlaw, DOWN, FlawedRead, UP};
use crate::checker::tally::object::{TallyOps, acknowledged, describe, sentence};
use crate::checker::{Anomaly, Picture};

/// How many values, and how many adds, the witness of a dead end lists.
const MAX_LISTED: usize = 8;

pub fn finding<'h>(counter: &TallyOps<'h>, initial: i128, finding: &FlawedRead<'h>) -> Anomaly {
    let (read, due) = (&counter.reads[finding.read], finding.due.unwrap_or_default());
    let (culprit, returned) = (describe(read.op), read.value.brief());
    let least = initial + due.floors[UP].total - finding.called[DOWN];
    let most = initial + finding.called[UP] - due.floors[DOWN].total;
    let certain = initial + due.totals[UP] - due.totals[DOWN];
    let certainly =
        format!("the adds that were acknowledged before the read began bring the counter to {certain}");

    let mut legal = vec![if least == most { least.to_string() } else { format!("{least} to {most}") }];
    let mut others = Vec::from_iter(finding.last_add);
    let (summary, steps) = match finding.flaw {
        CounterFlaw::NoInteger => {
            (format!("{culprit} returned {returned}, which is not an integer"), Vec::new())
        }
        CounterFlaw::NoSum => {
            legal.clear();
            let gap = number(read.value).unwrap_or_default() - certain;
            let step = format!(
                "no choice of the adds that were in flight or had timed out makes up the other {gap}"
            );
            (format!("{culprit} returned {returned}, which is no sum of the adds"), vec![certainly, step])
        }
        CounterFlaw::Lacks(side) => {
            let (limit, ours, theirs, effect) = match side {
                UP => (format!("at least {least}"), "increments", "decrements", "take away"),
                _ => (format!("at most {most}"), "decrements", "increments", "add"),
            };
            let (floor, opposed) = (due.floors[side], finding.called[1 - side]);
            let mut summary = format!("the counter had to be {limit}, but {culprit} returned {returned}");
            let mut steps =
                Vec::from_iter((initial != 0).then(|| format!("the counter started at {initial}")));
            if let Some(proof) = floor.proof {
                let earlier = &counter.reads[proof.read];
                let saw = format!("{} returned {}", describe(earlier.op), earlier.value.brief());
                steps.push(format!("{saw}, so {ours} of at least {} had taken effect by then", proof.total));
                summary = format!(
                    "{saw}, so later the counter had to be {limit}, but {culprit} returned {returned}"
                );
                match floor.total - proof.total {
                    0 => others.clear(),
                    more => {
                        steps.push(format!("after that, {ours} of {more} more were made and acknowledged"))
                    }
                }
                others.push(earlier.op);
                steps.push(match opposed {
                    0 => format!("there had been no {theirs}"),
                    _ => format!("all the {theirs} so far can {effect} no more than {opposed}"),
                });
            } else if finding.due.is_some() {
                steps.push(certainly);
                steps.push(match opposed - due.totals[1 - side] {
                    0 => format!("no {theirs} were in flight or had timed out"),
                    open => {
                        format!("the {theirs} that were in flight or had timed out can {effect} only {open}")
                    }
                });
            } else {
                steps.push(format!("all the {theirs} so far can {effect} no more than {opposed}"));
            }
            steps.push(format!("so {culprit} had to return {limit}, but it returned {returned}"));
            (summary, steps)
        }
    };
    Anomaly {
        count: finding.count,
        steps: steps.iter().map(|step| sentence(step)).collect(),
        picture: Picture::Timeline { culprit: read.op.index(), legal },
        ..counter.anomaly(finding.flaw.name(), &summary, read.op, others)
    }
}

pub fn dead_end<'h>(counter: &TallyOps<'h>, DeadEnd { read, adds, values }: &DeadEnd<'h>) -> Anomaly {
    let read = &counter.reads[*read];
    let (culprit, returned) = (describe(read.op), number(read.value).unwrap_or_default());
    let earlier = counter.reads.iter().filter(|it| acknowledged(it.op) < acknowledged(read.op));
    let previous = earlier.max_by_key(|it| acknowledged(it.op));
    let mut nearest = Vec::from_iter(values);
    nearest.sort_by_key(|value| value.abs_diff(returned));
    nearest.truncate(MAX_LISTED);
    nearest.sort();
    let listed = Vec::from_iter(nearest.iter().map(ToString::to_string)).join(" or ");
    let more = if values.len() > MAX_LISTED { ", or further off" } else { "" };

    let mut steps =
        Vec::from_iter(previous.map(|it| format!("{} returned {}", describe(it.op), it.value.brief())));
    steps.push(format!(
        "in every order of the adds that fits the reads so far, the counter is {listed}{more} when {culprit} ends"
    ));
    steps.push(format!(
        "that read returned {returned}, which in none of those orders the counter was while it ran"
    ));
    let summary = format!(
        "{culprit} returned {returned}, which no order of the adds fits together with the other reads"
    );
    let others = previous.map(|it| it.op).into_iter().chain(adds.iter().rev().take(MAX_LISTED).copied());
    let steps = steps.iter().map(|step| sentence(step)).collect();
    Anomaly { steps, ..counter.anomaly("incompatible-order", &summary, read.op, others) }
}
