//! Finds the reads that the present order gets wrong, and says what would mend each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use super::events::{Before, Events, Point};
use super::schedule::Schedule;
use crate::checker::isolation::evidence::Evidence;
use crate::checker::isolation::groups::Groups;
use crate::checker::isolation::transactions::{Datatype, NONE, Step, StepId, Transactions, Txn, Version};

/// A read at the start of its transaction, or a final write at its commit.
#[derive(Clone, Copy)]
struct Touch {
    point: Point,
    /// What is read or written. Writes of one value to a register share the number of the first.
    content: Version,
    /// For a write, the start of its transaction. `NONE` for a read.
    start: Point,
}

impl Touch {
    fn is_write(self) -> bool {
        self.start != NONE
    }

    /// A transaction that is a single point reads before it writes.
    fn rank(self, schedule: &Schedule) -> (u32, bool) {
        (schedule.place(self.point), self.is_write())
    }

    /// Whether it may come next after the write `last`, or after none.
    fn may_follow(self, last: Option<Touch>, initial: Version, schedule: &Schedule) -> bool {
        match self.is_write() {
            true => last.is_none_or(|last| schedule.has((last.point, self.start))),
            false => self.content == last.map_or(initial, |last| last.content),
        }
    }
}

pub(super) struct Reads<'a> {
    txns: &'a Transactions<'a>,
    events: &'a Events<'a>,
    /// The touches of each key, in the present order.
    touches: Groups<Touch>,
    /// For each content that several transactions write, those transactions.
    writers: rustc_hash::FxHashMap<Version, Vec<Txn>>,
    /// Touches that were wrong when last seen: their place then, their key and point, and whether they write.
    suspects: BinaryHeap<Reverse<(u32, u32, Point, bool)>>,
    keys: Vec<u32>,
}

impl<'a> Reads<'a> {
    pub fn new(evidence: &Evidence<'a>, events: &'a Events<'a>, schedule: &mut Schedule) -> Self {
        let (txns, versions) = (evidence.txns, &evidence.versions);
        let is_shared = |step: Step| txns.datatype == Datatype::Register && txns.repeats(step.key);
        let mut contents = versions.seen.clone();
        let mut writers = rustc_hash::FxHashMap::<Version, Vec<Txn>>::default();
        for (id, &step) in (0..).zip(&txns.steps) {
            let is_written = step.is_final_write() && events.has(step.txn);
            let is_read = !step.is_write() && step.own_write().is_none() && !step.value.is_null();
            if is_shared(step) && (is_written || is_read) {
                let content = txns.write_of(step.key, step.value).expect("a read of garbage is a flaw");
                contents[id as usize] = content;
                writers.entry(content).or_default().extend(is_written.then_some(step.txn));
            } else if is_written {
                contents[id as usize] = id;
            }
        }
        let touch = |id: StepId| {
            let (step, content) = (txns.step(id), contents[id as usize]);
            let start = events.start(step.txn);
            let (point, start) =
                if step.is_write() { (events.commit(step.txn), start) } else { (start, NONE) };
            (content != NONE).then_some((step.key, Touch { point, content, start }))
        };
        let touches = Groups::new(txns.keys.len(), (0..txns.steps.len() as StepId).filter_map(touch));
        let mut reads =
            Self { txns, events, touches, writers, suspects: BinaryHeap::new(), keys: Vec::new() };
        (0..txns.keys.len() as u32).for_each(|key| reads.review(key, &(0..=NONE), schedule));
        reads
    }

    /// Takes note that `points` have moved within `window`.
    pub fn moved(&mut self, points: &[Point], window: &RangeInclusive<u32>, schedule: &mut Schedule) {
        let mut keys = std::mem::take(&mut self.keys);
        keys.extend(
            points.iter().flat_map(|&point| self.events.steps_at(point)).map(|id| self.txns.step(id).key),
        );
        keys.sort_unstable();
        keys.dedup();
        keys.drain(..).for_each(|key| self.review(key, window, schedule));
        self.keys = keys;
    }

    /// Sorts the touches within `window` again, and checks those that this may have affected.
    fn review(&mut self, key: u32, window: &RangeInclusive<u32>, schedule: &mut Schedule) {
        let touches = self.touches.of_mut(key);
        let low = touches.partition_point(|it| schedule.place(it.point) < *window.start());
        let high =
            low + touches[low..].iter().take_while(|it| window.contains(&schedule.place(it.point))).count();
        let writes = |touches: &[Touch]| touches.iter().rfind(|it| it.is_write()).copied();
        let newest = writes(&touches[low..high]).map(|it| it.point);
        touches[low..high].sort_by_key(|it| it.rank(schedule));
        // What follows the window is affected only if another write now ends it, or by an earlier start.
        let is_same_after = newest == writes(&touches[low..high]).map(|it| it.point);
        let mut last = writes(&touches[..low]);
        for (at, &touch) in touches.iter().enumerate().skip(low) {
            schedule.work += 2;
            let matters = at < high || !is_same_after || touch.is_write();
            if matters && !touch.may_follow(last, self.txns.initial(key), schedule) {
                self.suspects.push(Reverse((
                    schedule.place(touch.point),
                    key,
                    touch.point,
                    touch.is_write(),
                )));
            }
            if touch.is_write() {
                if at >= high {
                    break;
                }
                last = Some(touch);
            }
        }
    }

    /// For an early touch that is wrong, changes of which every legal order has at least one.
    pub fn remedies(&mut self, schedule: &mut Schedule) -> Option<Vec<Before>> {
        while let Some(&Reverse((_, key, point, is_write))) = self.suspects.peek() {
            let touches = self.touches.of(key);
            let at = touches.partition_point(|it| it.rank(schedule) < (schedule.place(point), is_write));
            let (touch, last) = (touches[at], touches[..at].iter().rfind(|it| it.is_write()).copied());
            if !touch.may_follow(last, self.txns.initial(key), schedule) {
                return Some(self.remedies_for(touch, last, schedule));
            }
            self.suspects.pop();
        }
        None
    }

    fn remedies_for(&self, touch: Touch, last: Option<Touch>, schedule: &mut Schedule) -> Vec<Before> {
        let events = self.events;
        // Two writers of a key overlap: one must commit before the other starts.
        if let Some(last) = last.filter(|_| touch.is_write()) {
            return vec![(last.point, touch.start), (touch.point, last.start)];
        }
        // The read gets the wrong value: it must precede that write, or a right one must come between them.
        let only = self.txns.maker(touch.content).map(|write| write.txn);
        let writers = self.writers.get(&touch.content).map_or(only.as_slice(), Vec::as_slice);
        schedule.work += writers.len() / 4;
        let others = writers.iter().copied().filter(|&writer| events.start(writer) != touch.point);
        let (mut early, mut late): (Vec<Txn>, Vec<Txn>) = others
            .partition(|&writer| last.is_some_and(|last| schedule.has((events.commit(writer), last.point))));
        // To move one writer also moves those that must follow it, or precede it. So they stand for it.
        events.keep_last(&mut early);
        events.keep_first(&mut late);
        let mut remedies = Vec::from_iter(late.iter().map(|&writer| (events.commit(writer), touch.point)));
        if let Some(last) = last {
            remedies.extend(early.iter().map(|&writer| (last.point, events.start(writer))));
            remedies.push((touch.point, last.point));
        }
        remedies
    }

    pub fn bytes(&self) -> usize {
        self.suspects.capacity() * 16
    }
}
