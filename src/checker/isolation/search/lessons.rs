//! What dead ends have taught the search. A lesson is a set of changes of which every legal order has one.

use rustc_hash::FxHashMap;

use super::events::{Before, Point};
use super::schedule::Schedule;

/// Lessons only save time, so the older half is forgotten when there are more than this.
const MAX_LESSONS: usize = 20_000;

#[derive(Default)]
pub(super) struct Lessons {
    /// The first change of a lesson is one that the order has, unless the lesson is a suspect.
    lessons: Vec<Vec<Before>>,
    /// For each point, the lessons whose first change is about it, and some whose first change once was.
    watchers: FxHashMap<Point, Vec<u32>>,
    suspects: Vec<u32>,
    changes: usize,
}

impl Lessons {
    pub fn learn(&mut self, lesson: Vec<Before>) {
        if self.lessons.len() == MAX_LESSONS {
            self.lessons.drain(..MAX_LESSONS / 2);
            self.watchers.clear();
            self.suspects = (0..self.lessons.len() as u32).collect();
            self.changes = self.lessons.iter().map(Vec::len).sum();
        }
        self.changes += lesson.len();
        self.suspects.push(self.lessons.len() as u32);
        self.lessons.push(lesson);
    }

    pub fn moved(&mut self, points: &[Point], schedule: &mut Schedule) {
        for &point in points {
            let Some(watchers) = self.watchers.get_mut(&point) else { continue };
            schedule.work += watchers.len();
            watchers.retain(|&lesson| {
                let first = self.lessons[lesson as usize][0];
                let is_watched = first.0 == point || first.1 == point;
                if is_watched && !schedule.has(first) {
                    self.suspects.push(lesson);
                }
                is_watched
            });
        }
    }

    /// A lesson of which the order has no change.
    pub fn remedies(&mut self, schedule: &mut Schedule) -> Option<Vec<Before>> {
        while let Some(&number) = self.suspects.last() {
            let lesson = &mut self.lessons[number as usize];
            schedule.work += lesson.len();
            let Some(at) = lesson.iter().position(|&change| schedule.has(change)) else {
                return Some(lesson.clone());
            };
            lesson.swap(0, at);
            for point in <[Point; 2]>::from(lesson[0]) {
                let watchers = self.watchers.entry(point).or_default();
                if !watchers.contains(&number) {
                    watchers.push(number);
                }
            }
            self.suspects.pop();
        }
        None
    }

    pub fn bytes(&self) -> usize {
        16 * self.changes + 64 * (self.lessons.len() + self.watchers.len())
    }
}
