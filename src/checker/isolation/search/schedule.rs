//! One order of all points that respects a changing set of edges, and is mended locally.

use std::ops::RangeInclusive;

use super::events::{Before, Point};
use crate::checker::isolation::groups::Groups;
use crate::checker::isolation::sorting::topological;
use crate::checker::isolation::transactions::NONE;

/// An edge that the search added. Its number is used again once it has been removed.
pub(super) type EdgeId = u32;

/// Indexes the pairs below: edges are followed forward from their first point, or backward.
const FORWARD: usize = 0;
const BACKWARD: usize = 1;

pub(super) struct Schedule {
    points: Vec<Point>,
    /// The inverse of `points`.
    places: Vec<u32>,
    fixed: [Groups<Point>; 2],
    /// For each point, the first of a linked list of added edges.
    heads: Vec<[EdgeId; 2]>,
    added: Vec<Added>,
    unused: Vec<EdgeId>,
    visits: Vec<Visit>,
    queues: [Vec<Point>; 2],
    /// See [`Events::chains`](super::events::Events::chains).
    chains: Vec<u32>,
    /// For each chain, the earliest point that the probe has reached going forward, and the latest going backward.
    footholds: Vec<[Point; 2]>,
    /// Grows with the edges and points that were looked at.
    pub work: usize,
}

#[derive(Clone, Copy)]
struct Added {
    ends: [Point; 2],
    next: [EdgeId; 2],
}

#[derive(Clone, Copy, Default)]
struct Visit {
    /// The direction of the probe that came here, if one did.
    direction: Option<bool>,
    from: Point,
    edge: EdgeId,
}

/// Where the two sides of a probe have met: at two points that an added `edge` joins, or else fixed ones.
struct Meeting {
    points: [Point; 2],
    edge: EdgeId,
}

/// Why some things cannot be: paths through these points, which use these added edges.
#[derive(Default)]
pub(super) struct Obstacles {
    pub edges: Vec<EdgeId>,
    pub points: Vec<Point>,
}

/// The points that must move for one point to come before another.
pub(super) struct Shift {
    pub wanted: Before,
    pub points: Vec<Point>,
    direction: usize,
}

pub(super) enum Probe {
    Possible(Shift),
    Blocked,
    TooFar,
}

impl Schedule {
    /// Fails with the points of a cycle.
    pub fn new(chains: Vec<u32>, edges: Vec<Before>) -> Result<Self, Vec<Point>> {
        let count = chains.len();
        let backward = Groups::new(count, edges.iter().map(|&(from, to)| (to, from)));
        let points = topological(&backward)?;
        let mut places = vec![0; count];
        (0..).zip(&points).for_each(|(place, &point)| places[point as usize] = place);
        Ok(Self {
            points,
            places,
            fixed: [Groups::new(count, edges.iter().copied()), backward],
            heads: vec![[NONE; 2]; count],
            added: Vec::new(),
            unused: Vec::new(),
            visits: vec![Visit::default(); count],
            queues: Default::default(),
            footholds: vec![
                [NONE; 2];
                chains.iter().map(|chain| chain.wrapping_add(1)).max().unwrap_or(0) as usize
            ],
            chains,
            work: 0,
        })
    }

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn place(&self, point: Point) -> u32 {
        self.places[point as usize]
    }

    pub fn has(&self, (first, second): Before) -> bool {
        self.place(first) < self.place(second)
    }

    pub fn ends(&self, edge: EdgeId) -> Before {
        self.added[edge as usize].ends.into()
    }

    /// The shift that moves only the first point of `wanted`, back to before the second, if no edge forbids it.
    pub fn lone_shift(&self, wanted: Before) -> Option<Shift> {
        let known = |edge: EdgeId| self.added.get(edge as usize);
        let added = std::iter::successors(known(self.heads[wanted.0 as usize][BACKWARD]), |it| {
            known(it.next[BACKWARD])
        });
        let mut before = self.fixed[BACKWARD].of(wanted.0).iter().copied().chain(added.map(|it| it.ends[0]));
        let is_free = before.all(|point| self.has((point, wanted.1)));
        is_free.then(|| Shift { wanted, points: vec![wanted.0], direction: BACKWARD })
    }

    /// Finds out what it takes to have `wanted`, which does not hold now. If a path runs the other way,
    /// it is added to `obstacles`.
    ///
    /// Only the points between the two matter. The probe goes forward from the one and backward from
    /// the other by turns, until one side has found all that would have to move with it, or they meet: at a
    /// point, or on a chain.
    pub fn probe(&mut self, wanted: Before, limit: usize, obstacles: &mut Obstacles) -> Probe {
        let probe = match self.spread(wanted, limit) {
            Ok(Some(direction)) => {
                Probe::Possible(Shift { wanted, points: self.queues[direction].clone(), direction })
            }
            Ok(None) => Probe::TooFar,
            Err(Meeting { points, edge }) => {
                obstacles.edges.extend((edge != NONE).then_some(edge));
                points.into_iter().for_each(|point| self.retrace(point, obstacles));
                Probe::Blocked
            }
        };
        for point in self.queues.iter_mut().flat_map(|queue| queue.drain(..)) {
            self.visits[point as usize].direction = None;
            if let Some(footholds) = self.footholds.get_mut(self.chains[point as usize] as usize) {
                *footholds = [NONE; 2];
            }
        }
        probe
    }

    /// The direction in which there is nothing more to find, unless the `limit` is reached first.
    fn spread(&mut self, wanted: Before, limit: usize) -> Result<Option<usize>, Meeting> {
        let window = self.place(wanted.1)..=self.place(wanted.0);
        self.visit(FORWARD, wanted.1, NONE, NONE)?;
        self.visit(BACKWARD, wanted.0, NONE, NONE)?;
        let (mut done, mut spent) = ([0; 2], [0; 2]);
        while spent[FORWARD] + spent[BACKWARD] < limit {
            let is_exhausted = |&direction: &usize| done[direction] == self.queues[direction].len();
            if let Some(direction) = [BACKWARD, FORWARD].into_iter().find(is_exhausted) {
                return Ok(Some(direction));
            }
            let next = |direction: usize| self.queues[direction][done[direction]];
            let cost = |direction: usize| spent[direction] + self.fixed[direction].of(next(direction)).len();
            let direction = if cost(FORWARD) < cost(BACKWARD) { FORWARD } else { BACKWARD };
            let (point, before) = (next(direction), self.work);
            for at in self.fixed[direction].range(point) {
                let other = self.fixed[direction].items()[at];
                self.work += 1;
                if window.contains(&self.place(other)) {
                    self.visit(direction, other, point, NONE)?;
                }
            }
            let mut edge = self.heads[point as usize][direction];
            while let Some(&Added { ends, next }) = self.added.get(edge as usize) {
                self.work += 1;
                if window.contains(&self.place(ends[1 - direction])) {
                    self.visit(direction, ends[1 - direction], point, edge)?;
                }
                edge = next[direction];
            }
            self.work += 1;
            done[direction] += 1;
            spent[direction] += self.work - before;
        }
        Ok(None)
    }

    /// Comes to `point` by an `edge`, which is `NONE` if it is fixed.
    fn visit(&mut self, direction: usize, point: Point, from: Point, edge: EdgeId) -> Result<(), Meeting> {
        let is_forward = direction == FORWARD;
        match self.visits[point as usize].direction {
            Some(earlier) if earlier == is_forward => return Ok(()),
            Some(_) => return Err(Meeting { points: [from, point], edge }),
            None => self.visits[point as usize] = Visit { direction: Some(is_forward), from, edge },
        }
        self.queues[direction].push(point);
        let Some(footholds) = self.footholds.get_mut(self.chains[point as usize] as usize) else {
            return Ok(());
        };
        let leads_to =
            |other: Point| (self.places[point as usize] < self.places[other as usize]) == is_forward;
        if footholds[direction] == NONE || leads_to(footholds[direction]) {
            footholds[direction] = point;
        }
        match footholds[1 - direction] {
            other if other != NONE && leads_to(other) => Err(Meeting { points: [point, other], edge: NONE }),
            _ => Ok(()),
        }
    }

    fn retrace(&self, mut point: Point, obstacles: &mut Obstacles) {
        while let Some(visit) = self.visits.get(point as usize) {
            obstacles.points.push(point);
            obstacles.edges.extend((visit.edge != NONE).then_some(visit.edge));
            point = visit.from;
        }
    }

    /// Moves the points of `shift` to the far end of their window, and returns that window. All other
    /// points keep their order.
    pub fn apply(&mut self, shift: &mut Shift) -> RangeInclusive<u32> {
        let (low, high) = (self.place(shift.wanted.1), self.place(shift.wanted.0));
        shift.points.sort_unstable_by_key(|&point| self.places[point as usize]);
        shift.points.iter().for_each(|&point| self.places[point as usize] = NONE);
        let window = &mut self.points[low as usize..=high as usize];
        let mut kept = 0;
        for at in 0..window.len() {
            window[kept] = window[at];
            kept += usize::from(self.places[window[at] as usize] != NONE);
        }
        window[kept..].copy_from_slice(&shift.points);
        if shift.direction == BACKWARD {
            window.rotate_left(kept);
        }
        (low..).zip(&*window).for_each(|(place, &point)| self.places[point as usize] = place);
        self.work += window.len() / 4;
        low..=high
    }

    /// Adds an edge that the order already respects.
    pub fn add(&mut self, before: Before) -> EdgeId {
        let ends: [Point; 2] = before.into();
        let edge = self.unused.pop().unwrap_or(self.added.len() as EdgeId);
        let next =
            [FORWARD, BACKWARD].map(|it| std::mem::replace(&mut self.heads[ends[it] as usize][it], edge));
        match self.added.get_mut(edge as usize) {
            Some(unused) => *unused = Added { ends, next },
            None => self.added.push(Added { ends, next }),
        }
        edge
    }

    /// The order stays as it is, so what the edge mended stays mended until something else moves.
    pub fn remove(&mut self, edge: EdgeId) {
        let Added { ends, next } = self.added[edge as usize];
        for direction in [FORWARD, BACKWARD] {
            let mut link = &mut self.heads[ends[direction] as usize][direction];
            while *link != edge {
                let at = *link as usize;
                link = &mut self.added[at].next[direction];
            }
            *link = next[direction];
        }
        self.unused.push(edge);
    }
}
