//! What makes a set linearizable, once its reads hold nothing wrong and nothing is lost.
//!
//! The set only grows, so it is linearizable exactly if these three hold:
//!
//! 1. Each read has every element that was known to be in the set when the read began.
//! 2. It also has those that were known when the add of its own newest element began.
//! 3. Of any two reads, one has all that the other has.

use super::contents::Contents;
use super::elements::{Elements, Item, SetElement};
use crate::checker::Anomaly;
use crate::checker::tally::object::{TallyOps, TallyRead, acknowledged, describe, sentence};

/// The reads that break each rule, by their places in [`TallyOps::reads`]. Lost elements are left out of the
/// first two, as they have a witness of their own.
#[derive(Default)]
pub struct Breaches {
    pub stale: Vec<usize>,
    skipping: Vec<usize>,
    forks: Vec<[usize; 2]>,
}

impl Breaches {
    /// It compares counts, since to list what each read lacks could take quadratic time.
    pub fn find<'h>(set: &TallyOps<'h>, elements: &mut Elements<'h>, contents: &[Contents]) -> Self {
        let mut dues: Vec<u64> = elements.iter().filter(|it| !it.lost).map(|it| it.due).collect();
        dues.sort_unstable();
        let due_by = |position| dues.partition_point(|&due| due <= position);
        // From small to large, each read must have all of the one before.
        let mut by_size: Vec<usize> = (0..set.reads.len()).collect();
        by_size.sort_by_key(|&at| contents[at].size);
        let (mut breaches, mut smaller) = (Self::default(), None::<usize>);
        for at in by_size {
            let (read, last_visit) = (&set.reads[at], elements.visits);
            let began = read.op.index();
            let newest = contents[at].newest.map_or(began, |(called, _)| called.max(began));
            let (mut by_start, mut by_newest, mut shared) = (0, 0, 0);
            elements.visit(read, |item| {
                if let Item::Known(_, element) = item {
                    by_start += usize::from(!element.lost && element.due <= began);
                    by_newest += usize::from(!element.lost && element.due <= newest);
                    shared += usize::from(element.met == last_visit);
                }
            });
            if by_start < due_by(began) {
                breaches.stale.push(at);
            } else if by_newest < due_by(newest) {
                breaches.skipping.push(at);
            } else if let Some(smaller) = smaller.filter(|&smaller| shared < contents[smaller].size) {
                breaches.forks.push([smaller, at]);
            }
            smaller = Some(at);
        }
        breaches
    }

    pub fn stale_read<'h>(&self, set: &TallyOps<'h>, elements: &mut Elements<'h>) -> Option<Anomaly> {
        let read = &set.reads[*self.stale.iter().min()?];
        let number = lacking(elements, read, |element| !element.lost && element.due <= read.op.index());
        let (name, known, culprit) = (elements.name(number), elements[number].why_known(), describe(read.op));
        let steps = vec![
            format!("Element {name} was in the set: {known}."),
            format!("Only then did {culprit} begin, and it lacks {name}."),
            "A linearizable set has, in every read, all that was added before the read began.".to_owned(),
        ];
        let summary = format!("{culprit} is stale: it lacks element {name}, though {known}");
        let anomaly = set.anomaly("stale-read", &summary, read.op, elements[number].proof());
        Some(Anomaly { count: self.stale.len() as u64, steps, ..anomaly })
    }

    /// Any other anomaly also breaks these two rules, so ask only if there is none.
    pub fn incompatible_order<'h>(
        &self,
        set: &TallyOps<'h>,
        elements: &mut Elements<'h>,
        contents: &[Contents],
    ) -> Option<Anomaly> {
        let skipping = self.skipping.iter().min().and_then(|&at| Some((at, contents[at].newest?)));
        let skipping = skipping.map(|(at, newest)| skipped(set, elements, &set.reads[at], newest));
        let ended = |at: &usize| acknowledged(set.reads[*at].op);
        let fork = self.forks.iter().min_by_key(|pair| pair.iter().map(ended).max()).map(|&(mut pair)| {
            pair.sort_by_key(ended);
            forked(set, elements, pair.map(|at| &set.reads[at]))
        });
        let first =
            skipping.into_iter().chain(fork).min_by_key(|it| it.first_shown_by().map(|op| op.index))?;
        Some(Anomaly { count: (self.skipping.len() + self.forks.len()) as u64, ..first })
    }
}

/// The first of the elements that are `wanted` and that `read` lacks, of which there must be one.
fn lacking<'h>(
    elements: &mut Elements<'h>,
    read: &TallyRead<'h>,
    wanted: impl Fn(&SetElement) -> bool,
) -> usize {
    elements.visit(read, |_| ());
    let number = elements.iter().position(|element| element.met != elements.visits && wanted(element));
    number.expect("the counts showed that the read lacks one")
}

fn skipped<'h>(
    set: &TallyOps<'h>,
    elements: &mut Elements<'h>,
    read: &TallyRead<'h>,
    (called, newest): (u64, usize),
) -> Anomaly {
    let older = lacking(elements, read, |element| element.due <= called);
    let (old, new, culprit) = (elements.name(older), elements.name(newest), describe(read.op));
    let steps = vec![
        format!("Element {old} was in the set: {}.", elements[older].why_known()),
        format!("Only then was element {new} added (#{called}), so the set never had {new} without {old}."),
        format!("Yet {culprit} has {new} and lacks {old}."),
    ];
    let summary = format!("{culprit} has element {new} but lacks element {old}, which was added before it");
    let others = elements[older].proof().into_iter().chain(elements[newest].add);
    Anomaly { steps, ..set.anomaly("incompatible-order", &summary, read.op, others) }
}

fn forked<'h>(
    set: &TallyOps<'h>,
    elements: &mut Elements<'h>,
    [first, second]: [&TallyRead<'h>; 2],
) -> Anomaly {
    let [only_first, only_second] = [(first, second), (second, first)].map(|(has, lacks)| {
        elements.visit(has, |_| ());
        let visit = elements.visits;
        lacking(elements, lacks, |element| element.met == visit)
    });
    let (a, b) = (elements.name(only_first), elements.name(only_second));
    let seen = |read: &TallyRead, has, lacks| {
        sentence(&format!("{} has {has} and lacks {lacks}, so {has} came first", describe(read.op)))
    };
    let steps = vec![seen(first, &a, &b), seen(second, &b, &a), "They cannot both be right.".to_owned()];
    let summary = format!(
        "{} and {} disagree on whether element {a} or element {b} was added first",
        describe(first.op),
        describe(second.op)
    );
    let others = [elements[only_first].add, elements[only_second].add, Some(first.op)].into_iter().flatten();
    Anomaly { steps, ..set.anomaly("incompatible-order", &summary, second.op, others) }
}
