//! The same as `reads`, for lists that hold an element which several transactions appended.

use std::collections::{BTreeMap, BTreeSet};

use super::events::{Before, Events, Point};
use super::schedule::Schedule;
use crate::checker::isolation::evidence::Evidence;
use crate::checker::isolation::transactions::{Datatype, StepId, Transactions};

/// An element, as the number of its first append.
type Element = StepId;

#[derive(Default)]
struct List {
    /// The longest read. All the others are prefixes of it.
    expected: Vec<Element>,
    /// The commit and the step of each append, with its element.
    appends: Vec<(Point, StepId, Element)>,
    /// The start and the commit of each reader, and how many elements it saw before its own.
    reads: Vec<(Point, Point, usize)>,
}

pub(super) struct Repeats<'a> {
    txns: &'a Transactions<'a>,
    events: &'a Events<'a>,
    lists: BTreeMap<u32, List>,
    suspects: BTreeSet<u32>,
}

impl<'a> Repeats<'a> {
    pub fn new(evidence: &Evidence<'a>, events: &'a Events<'a>) -> Self {
        let (txns, versions) = (evidence.txns, &evidence.versions);
        let element = |key, value| txns.write_of(key, value).expect("a read of garbage is a flaw");
        let mut lists: BTreeMap<u32, List> = BTreeMap::new();
        for slot in versions.open.iter().filter(|_| txns.datatype == Datatype::List) {
            let key = txns.step(slot.read).key;
            let expected = || txns.elements(slot.read).map(|value| element(key, value)).collect();
            lists.entry(key).or_insert_with(|| List { expected: expected(), ..List::default() });
        }
        let steps = if lists.is_empty() { &[] } else { &txns.steps[..] };
        for (id, step) in (0..).zip(steps).filter(|(_, step)| events.has(step.txn)) {
            let Some(list) = lists.get_mut(&step.key) else { continue };
            let (start, commit) = (events.start(step.txn), events.commit(step.txn));
            match step.is_write() {
                true => list.appends.push((commit, id, element(step.key, step.value))),
                false => list.reads.push((start, commit, versions.lists.places[id as usize] as usize)),
            }
        }
        Self { txns, events, suspects: lists.keys().copied().collect(), lists }
    }

    pub fn moved(&mut self, points: &[Point]) {
        if !self.lists.is_empty() {
            let keys =
                points.iter().flat_map(|&point| self.events.steps_at(point)).map(|id| self.txns.step(id).key);
            self.suspects.extend(keys.filter(|key| self.lists.contains_key(key)));
        }
    }

    /// For a list that is wrong, changes of which every legal order has at least one.
    pub fn remedies(&mut self, schedule: &mut Schedule) -> Option<Vec<Before>> {
        while let Some(list) = self.lists.get_mut(self.suspects.first()?) {
            schedule.work += 2 * (list.appends.len() + list.reads.len());
            list.appends.sort_by_key(|&(commit, step, _)| (schedule.place(commit), step));
            if let Some(remedies) = list.misordered().or_else(|| list.misread(schedule)) {
                return Some(remedies);
            }
            self.suspects.pop_first();
        }
        None
    }
}

impl List {
    /// The commits that append the same element as the append `at` a position, up to that position.
    fn up_to(&self, at: usize) -> impl Iterator<Item = Point> + Clone {
        self.appends[..=at].iter().filter(move |append| append.2 == self.appends[at].2).map(|append| append.0)
    }

    /// The commits that append the element that is expected `at` a position, from that position on.
    fn from(&self, at: usize) -> impl Iterator<Item = Point> {
        self.appends[at..].iter().filter(move |append| append.2 == self.expected[at]).map(|append| append.0)
    }

    /// Where the list first goes wrong, one of the right element must overtake one of the wrong element.
    fn misordered(&self) -> Option<Vec<Before>> {
        let at =
            self.expected.iter().zip(&self.appends).position(|(&expected, append)| append.2 != expected)?;
        let pairs = self.from(at).flat_map(|right| self.up_to(at).map(move |wrong| (right, wrong)));
        Some(pairs.filter(|(right, wrong)| right != wrong).collect())
    }

    /// The elements are in order, so a read can only have too many of them or too few.
    fn misread(&self, schedule: &Schedule) -> Option<Vec<Before>> {
        self.reads.iter().find_map(|&(start, own, length)| {
            let found = self.appends.partition_point(|append| schedule.has((append.0, start)));
            match found.cmp(&length) {
                std::cmp::Ordering::Equal => None,
                std::cmp::Ordering::Greater => {
                    Some(self.up_to(length).map(|commit| (start, commit)).collect())
                }
                std::cmp::Ordering::Less => Some(
                    self.from(found).filter(|&commit| commit != own).map(|commit| (commit, start)).collect(),
                ),
            }
        })
    }
}
