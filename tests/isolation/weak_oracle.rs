//! The weak levels by their definitions: try every order of commits, and every source for each read.

use chaos::checker::Consistency::{self, *};
use chaos::history::Outcome;

use crate::simulation::{KEYS, Run, Step};

/// A set of transactions, one bit each.
type Set = u32;

/// `None` where the level says nothing: read uncommitted, of lists whose reads contradict each other.
pub fn satisfies(run: &Run, level: Consistency) -> Option<bool> {
    match level {
        ReadUncommitted if run.lists => writes_do_not_interleave(run),
        ReadUncommitted => Some(reads(run).all(|(key, list)| {
            list.last()
                .is_none_or(|&value| run.txns.iter().any(|txn| txn.writes().any(|it| it == (key, value))))
        })),
        _ => Some(Search { run, level, order: Vec::new() }.completes()),
    }
}

fn reads(run: &Run) -> impl Iterator<Item = (usize, &Vec<u32>)> {
    let steps = run.txns.iter().filter(|txn| txn.outcome == Outcome::Ok).flat_map(|txn| &txn.steps);
    steps.filter_map(|step| match step {
        Step::Read(key, list) => Some((*key, list)),
        Step::Write(..) => None,
    })
}

struct Search<'a> {
    run: &'a Run,
    level: Consistency,
    /// The transactions that have committed, each with its causal past.
    order: Vec<(usize, Set)>,
}

/// One way to explain a read: the writers of its key that it `shows`, and those that came too `late` for it.
#[derive(Clone, Copy)]
struct Reading {
    shows: Set,
    late: Set,
}

impl Search<'_> {
    fn completes(&mut self) -> bool {
        let txns = &self.run.txns;
        let done = self.order.iter().fold(0, |set, (id, _)| set | 1 << id);
        let waiting =
            || (0..txns.len()).filter(|id| done >> id & 1 == 0 && txns[*id].outcome != Outcome::Fail);
        if waiting().all(|id| txns[id].outcome == Outcome::Info) {
            return true;
        }
        waiting().any(|id| {
            let is_earlier = |&other: &usize| {
                let (other, txn) = (&txns[other], &txns[id]);
                self.level == Causal
                    && other.outcome == Outcome::Ok
                    && other.process == txn.process
                    && other.end < txn.call
            };
            let session: Set = (0..txns.len()).filter(is_earlier).fold(0, |set, other| set | 1 << other);
            session & !done == 0 && self.commits(id, session, &self.readings(id), &mut Vec::new())
        })
    }

    /// Chooses a reading for each read of `id`, and goes on if the level allows them together.
    fn commits(
        &mut self,
        id: usize,
        session: Set,
        options: &[Vec<Reading>],
        chosen: &mut Vec<Reading>,
    ) -> bool {
        if let Some(readings) = options.get(chosen.len()) {
            return readings.iter().any(|&reading| {
                chosen.push(reading);
                let commits = self.commits(id, session, options, chosen);
                chosen.pop();
                commits
            });
        }
        let shown = |readings: &[Reading]| readings.iter().fold(0, |set, reading| set | reading.shows);
        let direct = session | shown(chosen);
        let past = self
            .order
            .iter()
            .filter(|(id, _)| direct >> id & 1 == 1)
            .fold(direct, |set, (_, past)| set | past);
        // The reads of one select happen at once, so each must reflect what the others show.
        let txn = &self.run.txns[id];
        let reads =
            Vec::from_iter((0..txn.steps.len()).filter(|&at| matches!(txn.steps[at], Step::Read(..))));
        let so_far = |at: usize| txn.select_at(reads[at]).map_or(at, |select| at + select.end - reads[at]);
        let must_reflect = |at: usize| match self.level {
            MonotonicAtomicView => shown(&chosen[..so_far(at)]),
            ReadAtomic => direct,
            Causal => past,
            _ => 0,
        };
        if (0..chosen.len()).any(|at| chosen[at].late & must_reflect(at) != 0) {
            return false;
        }
        self.order.push((id, past));
        let completes = self.completes();
        self.order.pop();
        completes
    }

    /// For each read of `id`, the ways to explain it by the commits so far.
    fn readings(&self, id: usize) -> Vec<Vec<Reading>> {
        let txns = &self.run.txns;
        let values = |id: usize, key| txns[id].writes().filter(move |it| it.0 == key).map(|it| it.1);
        let mut own: [Vec<u32>; KEYS] = Default::default();
        let mut options = Vec::new();
        for step in txns[id].steps.iter().filter(|_| txns[id].outcome == Outcome::Ok) {
            let (key, list) = match step {
                Step::Read(key, list) => (*key, list),
                Step::Write(key, value) => {
                    own[*key].push(*value);
                    continue;
                }
            };
            let writers: Vec<usize> =
                self.order.iter().map(|it| it.0).filter(|&id| values(id, key).count() > 0).collect();
            let set = |ids: &[usize]| ids.iter().fold(0, |set, id| set | 1 << id);
            // A transaction's own write lies on top of all that come before it.
            let counts = if own[key].is_empty() { 0 } else { writers.len() }..=writers.len();
            let reading = |count| {
                let (seen, late) = writers.split_at(count);
                let state: Vec<u32> =
                    seen.iter().flat_map(|&id| values(id, key)).chain(own[key].clone()).collect();
                let (fits, shows) = match self.run.lists {
                    true => (state == *list, seen),
                    false if own[key].is_empty() => {
                        (state.last() == list.last(), &seen[count.saturating_sub(1)..])
                    }
                    false => (state.last() == list.last(), &[][..]),
                };
                fits.then(|| Reading { shows: set(shows), late: set(late) })
            };
            options.push(counts.filter_map(reading).collect());
        }
        options
    }
}

/// Whether each element can be traced to an append of its own, so that the transactions are in one order.
fn writes_do_not_interleave(run: &Run) -> Option<bool> {
    let longest =
        |key| reads(run).filter(|read| read.0 == key).map(|read| read.1).max_by_key(|list| list.len());
    if !reads(run).all(|(key, list)| longest(key).unwrap().starts_with(list)) {
        return None;
    }
    let elements =
        (0..KEYS).flat_map(|key| longest(key).into_iter().flatten().map(move |&value| (key, value)));
    let appends =
        run.txns.iter().enumerate().flat_map(|(id, txn)| txn.writes().map(move |write| (id, write)));
    Some(traces(run, &Vec::from_iter(elements), &mut appends.collect(), 0))
}

/// Brings an append of each element to its position in `appends`, from the `next` on.
fn traces(
    run: &Run,
    elements: &[(usize, u32)],
    appends: &mut Vec<(usize, (usize, u32))>,
    next: usize,
) -> bool {
    if let Some(&element) = elements.get(next) {
        return (next..appends.len()).any(|at| {
            appends.swap(next, at);
            let traces = appends[next].1 == element && traces(run, elements, appends, next + 1);
            appends.swap(next, at);
            traces
        });
    }
    let mut before: Vec<Set> = vec![0; run.txns.len()];
    for (at, &(id, (key, _))) in appends.iter().enumerate() {
        // Of an append that nobody read, only `ok` says that it took effect after the others.
        let counts = |id: usize| {
            [Outcome::Ok, if at < next { Outcome::Info } else { Outcome::Ok }].contains(&run.txns[id].outcome)
        };
        for &(other, _) in appends[..at.min(next)].iter().filter(|it| it.1.0 == key && it.0 != id) {
            before[id] |= Set::from(counts(id) && counts(other)) << other;
        }
    }
    let mut placed: Set = 0;
    while let Some(id) = (0..before.len()).find(|&id| placed >> id & 1 == 0 && before[id] & !placed == 0) {
        placed |= 1 << id;
    }
    placed.count_ones() as usize == before.len()
}
