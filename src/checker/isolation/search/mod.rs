//! The search for an order of all transactions, which decides the snapshot and serializable levels.
//!
//! It starts from the order of the results, which is nearly right, and mends one wrong read at a time.
//! A wrong read has a few remedies, each "this must come before that". The search takes one as an edge
//! of its `schedule`. If edges that it took before block all of them, it learns which of its guesses
//! cannot go together and takes them back, as a SAT solver does. No constraint is written down until
//! it is broken, so the work follows the number of wrong reads, and not that of pairs of writes.

mod events;
mod lessons;
mod reads;
mod repeats;
mod schedule;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::{FxHashMap, FxHashSet};

use super::effort::{Effort, SEARCH, Stop};
use super::evidence::Evidence;
use super::levels::Rule;
use super::replay;
use super::transactions::Txn;
use events::{Before, Events, Point};
use lessons::Lessons;
use reads::Reads;
use repeats::Repeats;
use schedule::{EdgeId, Obstacles, Probe, Schedule, Shift};

/// With one remedy in hand, so much work goes into showing that the others are blocked. Failing that, the
/// first is taken as a guess, which is always safe.
const SECOND_OPINION: usize = 20_000;
/// The work of a probe that looks at no edge.
const PROBE: usize = 10;

pub(super) enum Found {
    /// An order, which has been replayed.
    Order,
    /// There is none. These transactions took part in dead ends, those of the last one first.
    Nothing(Vec<Txn>),
}

/// Decides a strong `rule`. The history must have no flaw that it forbids.
///
/// With a `slack`, it looks only at orders in which writers commit in real-time order, give or take so many
/// records. That is much quicker, but then only a pass says anything.
pub(super) fn search(
    evidence: &Evidence,
    rule: Rule,
    slack: Option<u64>,
    effort: &mut Effort,
) -> Result<Found, Stop> {
    let txns = evidence.txns;
    effort.fits(txns.bytes(SEARCH))?;
    let (events, edges) = Events::new(evidence, rule, slack);
    let owners = |points: Vec<Point>| {
        let mut named = FxHashSet::default();
        points.into_iter().filter_map(|point| events.owner(point)).filter(|&txn| named.insert(txn)).collect()
    };
    let mut schedule = match Schedule::new(events.chains(), edges) {
        Ok(schedule) => schedule,
        Err(cycle) => return Ok(Found::Nothing(owners(cycle))),
    };
    let mut search = Search {
        events: &events,
        reads: Reads::new(evidence, &events, &mut schedule),
        repeats: Repeats::new(evidence, &events),
        lessons: Lessons::default(),
        schedule,
        grounds: Vec::new(),
        trail: Vec::new(),
        guesses: Vec::new(),
        blame: FxHashMap::default(),
        clock: 0,
        bytes: 0,
    };
    // The first look at every read is linear, and so is no reason to withhold a verdict.
    search.schedule.work = 0;
    while let Some(remedies) = search.next_remedies() {
        if let Err(obstacles) = search.take_one(remedies)
            && !search.back_out(obstacles)
        {
            let mut blamed = Vec::from_iter(search.blame);
            blamed.sort_unstable_by_key(|&(point, time)| (Reverse(time), point));
            return Ok(Found::Nothing(owners(blamed.into_iter().map(|(point, _)| point).collect())));
        }
        effort.spend(std::mem::take(&mut search.schedule.work) + 20)?;
        effort.fits(
            txns.bytes(SEARCH) + (search.bytes + search.lessons.bytes() + search.reads.bytes()) as u64,
        )?;
    }
    let Search { schedule, .. } = { search };
    let actions = schedule.points().iter().flat_map(|&point| events.actions(point));
    if replay::confirms(txns, rule, actions) { Ok(Found::Order) } else { Err(Stop::Replay) }
}

/// Why an edge was taken.
#[derive(Default)]
struct Grounds {
    /// The last guess that it rests on, from 1. A guess rests on itself, and a certain edge on none.
    depth: usize,
    /// When it was taken.
    time: u64,
    /// What blocked the other remedies, unless it is a guess.
    obstacles: Obstacles,
    /// Whether the points behind a certain edge have been blamed.
    is_blamed: bool,
}

impl Grounds {
    fn bytes(&self) -> usize {
        200 + 4 * (self.obstacles.edges.capacity() + self.obstacles.points.capacity())
    }
}

struct Search<'a> {
    events: &'a Events<'a>,
    schedule: Schedule,
    reads: Reads<'a>,
    repeats: Repeats<'a>,
    lessons: Lessons,
    /// For each edge that was taken.
    grounds: Vec<Grounds>,
    /// The edges that are not certain, in the order in which they were taken.
    trail: Vec<EdgeId>,
    /// Where each guess is on the trail.
    guesses: Vec<usize>,
    /// When each point last took part in a dead end.
    blame: FxHashMap<Point, u64>,
    clock: u64,
    bytes: usize,
}

impl Search<'_> {
    fn next_remedies(&mut self) -> Option<Vec<Before>> {
        (self.lessons.remedies(&mut self.schedule))
            .or_else(|| self.repeats.remedies(&mut self.schedule))
            .or_else(|| self.reads.remedies(&mut self.schedule))
    }

    /// Takes the remedy that is likely to disturb least. Fails with what blocks them all.
    fn take_one(&mut self, mut remedies: Vec<Before>) -> Result<(), Obstacles> {
        let schedule = &mut self.schedule;
        schedule.work += remedies.len();
        // A stale snapshot is put back in time, however far, and the order of the writes stays as it is.
        let harmless = (remedies.iter().filter(|remedy| self.events.only_reads(remedy.0)))
            .find_map(|&remedy| schedule.lone_shift(remedy));
        remedies.retain(|&remedy| harmless.as_ref().is_none_or(|shift| shift.wanted != remedy));
        let distance =
            |remedy: Before| Reverse((schedule.place(remedy.0) - schedule.place(remedy.1), remedy));
        let mut remedies: BinaryHeap<_> = remedies.into_iter().map(distance).collect();
        let mut obstacles = Obstacles::default();
        let nearest = || {
            std::iter::from_fn(|| remedies.pop()).find_map(|Reverse((_, remedy))| {
                match schedule.probe(remedy, usize::MAX, &mut obstacles) {
                    Probe::Possible(shift) => Some(shift),
                    _ => None,
                }
            })
        };
        let Some(shift) = harmless.or_else(nearest) else { return Err(obstacles) };
        obstacles.points.extend(<[Point; 2]>::from(shift.wanted));
        let limit = schedule.work + SECOND_OPINION;
        let is_forced = std::iter::from_fn(|| remedies.pop()).all(|Reverse((_, remedy))| {
            schedule.work += PROBE;
            matches!(
                schedule.probe(remedy, limit.saturating_sub(schedule.work), &mut obstacles),
                Probe::Blocked
            )
        });
        self.take(shift, is_forced.then_some(obstacles));
        Ok(())
    }

    /// Takes an edge: as the only remedy that `obstacles` leave, or else as a guess.
    fn take(&mut self, mut shift: Shift, obstacles: Option<Obstacles>) {
        let window = self.schedule.apply(&mut shift);
        self.reads.moved(&shift.points, &window, &mut self.schedule);
        self.repeats.moved(&shift.points);
        self.lessons.moved(&shift.points, &mut self.schedule);

        let depth = match &obstacles {
            Some(obstacles) => self.depth(&obstacles.edges),
            None => {
                self.guesses.push(self.trail.len());
                self.guesses.len()
            }
        };
        self.clock += 1;
        let grounds =
            Grounds { depth, time: self.clock, obstacles: obstacles.unwrap_or_default(), is_blamed: false };
        self.bytes += grounds.bytes();
        let edge = self.schedule.add(shift.wanted);
        self.grounds.resize_with(self.grounds.len().max(edge as usize + 1), Grounds::default);
        self.grounds[edge as usize] = grounds;
        self.trail.extend((depth > 0).then_some(edge));
    }

    fn depth(&self, edges: &[EdgeId]) -> usize {
        edges.iter().map(|&edge| self.grounds[edge as usize].depth).max().unwrap_or(0)
    }

    /// Learns from a dead end, and takes back the guesses that led there. Fails if none did.
    fn back_out(&mut self, obstacles: Obstacles) -> bool {
        let depth = self.depth(&obstacles.edges);
        self.clock += 1;
        // Edges that rest on the last guess are replaced by their grounds, newest first, until one is left.
        let mut newest: BTreeMap<u64, EdgeId> = BTreeMap::new();
        let (mut older, mut certain) = (Vec::new(), Vec::new());
        let mut next = &obstacles;
        let last = loop {
            self.schedule.work += next.points.len();
            self.blame.extend(next.points.iter().map(|&point| (point, self.clock)));
            for &edge in &next.edges {
                match &self.grounds[edge as usize] {
                    Grounds { depth: 0, .. } => certain.push(edge),
                    grounds if grounds.depth < depth => older.push(edge),
                    grounds => drop(newest.insert(grounds.time, edge)),
                }
            }
            match newest.pop_last() {
                Some((_, edge)) if !newest.is_empty() => next = &self.grounds[edge as usize].obstacles,
                last => break last,
            }
        };
        self.blame_grounds(certain, last.is_none());
        let Some((_, last)) = last else { return false };

        older.sort_unstable();
        older.dedup();
        let reversed = |&edge: &EdgeId| (self.schedule.ends(edge).1, self.schedule.ends(edge).0);
        self.lessons.learn(std::iter::once(&last).chain(&older).map(reversed).collect());
        self.keep_guesses(self.depth(&older));
        true
    }

    /// Blames the points on which certain edges rest: each edge's once, and `again` for the last dead end.
    fn blame_grounds(&mut self, mut edges: Vec<EdgeId>, again: bool) {
        if again {
            self.grounds.iter_mut().for_each(|grounds| grounds.is_blamed = false);
        }
        while let Some(edge) = edges.pop() {
            let grounds = &mut self.grounds[edge as usize];
            if !std::mem::replace(&mut grounds.is_blamed, true) {
                self.blame.extend(grounds.obstacles.points.iter().map(|&point| (point, self.clock)));
                edges.extend(&grounds.obstacles.edges);
            }
        }
    }

    /// Takes back all guesses but the first `count`, and the edges that rest on them.
    fn keep_guesses(&mut self, count: usize) {
        let later = self.trail.split_off(self.guesses[count]);
        self.guesses.truncate(count);
        self.schedule.work += later.len();
        for &edge in later.iter().rev() {
            if self.grounds[edge as usize].depth > count {
                self.schedule.remove(edge);
            }
        }
        for edge in later {
            match &mut self.grounds[edge as usize] {
                grounds if grounds.depth <= count => self.trail.push(edge),
                grounds => self.bytes -= std::mem::take(grounds).bytes(),
            }
        }
    }
}
