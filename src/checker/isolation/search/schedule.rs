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
    pub fn new(count: usize, edges: Vec<Before>) -> Result<Self, Vec<Point>> {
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

    /// Finds out what it takes to have `wanted`, which does not hold now. If a path runs the other way,
    /// it is added to `obstacles`.
    ///
    /// Only the points between the two matter. The probe goes forward from the one and backward from
    /// the other by turns, until they meet or one side has found all that would have to move with it.
    pub fn probe(&mut self, wanted: Before, limit: usize, obstacles: &mut Obstacles) -> Probe {
        for (direction, point) in [(FORWARD, wanted.1), (BACKWARD, wanted.0)] {
            self.visit(direction, point, NONE, NONE);
        }
        let probe = self.spread(wanted, limit, obstacles);
        for point in self.queues.iter_mut().flat_map(|queue| queue.drain(..)) {
            self.visits[point as usize].direction = None;
        }
        probe
    }

    fn spread(&mut self, wanted: Before, limit: usize, obstacles: &mut Obstacles) -> Probe {
        let window = self.place(wanted.1)..=self.place(wanted.0);
        let (mut done, mut spent) = ([0; 2], [0; 2]);
        let mut neighbours = Vec::new();
        while spent[FORWARD] + spent[BACKWARD] < limit {
            if let Some(direction) =
                [BACKWARD, FORWARD].into_iter().find(|&it| done[it] == self.queues[it].len())
            {
                return Probe::Possible(Shift { wanted, points: self.queues[direction].clone(), direction });
            }
            let next = |direction: usize| self.queues[direction][done[direction]];
            let cost = |direction: usize| spent[direction] + self.fixed[direction].of(next(direction)).len();
            let direction = if cost(FORWARD) < cost(BACKWARD) { FORWARD } else { BACKWARD };
            let point = next(direction);
            neighbours.extend(self.neighbours(point, direction));
            done[direction] += 1;
            spent[direction] += neighbours.len() + 1;
            self.work += neighbours.len() + 1;
            for (other, edge) in neighbours.drain(..) {
                if !window.contains(&self.place(other)) {
                    continue;
                }
                match self.visits[other as usize].direction {
                    None => self.visit(direction, other, point, edge),
                    Some(is_forward) if is_forward == (direction == FORWARD) => {}
                    Some(_) => {
                        obstacles.edges.extend((edge != NONE).then_some(edge));
                        self.retrace(point, obstacles);
                        self.retrace(other, obstacles);
                        return Probe::Blocked;
                    }
                }
            }
        }
        Probe::TooFar
    }

    /// Each with its edge, or `NONE` if that is fixed.
    fn neighbours(&self, point: Point, direction: usize) -> impl Iterator<Item = (Point, EdgeId)> {
        let known = |edge: EdgeId| Some((edge, self.added.get(edge as usize)?));
        let first = known(self.heads[point as usize][direction]);
        let added = std::iter::successors(first, move |(_, added)| known(added.next[direction]));
        let fixed = self.fixed[direction].of(point).iter().map(|&other| (other, NONE));
        fixed.chain(added.map(move |(edge, added)| (added.ends[1 - direction], edge)))
    }

    fn visit(&mut self, direction: usize, point: Point, from: Point, edge: EdgeId) {
        self.visits[point as usize] = Visit { direction: Some(direction == FORWARD), from, edge };
        self.queues[direction].push(point);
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
