//! Random histories from stores that isolate well, badly or not at all.

use std::ops::Range;

use chaos::history::{Builder, History, Outcome};
use fastrand::Rng;
use serde_json::{Value, json};

pub const KEYS: usize = 3;

/// What each key has had written to it, in order. A register shows only the last.
pub type Store = [Vec<u32>; KEYS];

#[derive(Clone, Debug)]
pub enum Step {
    Read(usize, Vec<u32>),
    Write(usize, u32),
}

#[derive(Clone, Debug)]
pub struct Txn {
    pub process: u32,
    pub call: usize,
    pub end: usize,
    pub outcome: Outcome,
    pub steps: Vec<Step>,
    /// Runs of reads of neighbouring keys that are each one select.
    pub selects: Vec<Range<usize>>,
}

#[derive(Debug)]
pub struct Run {
    pub lists: bool,
    pub txns: Vec<Txn>,
}

impl Txn {
    pub fn writes(&self) -> impl Iterator<Item = (usize, u32)> {
        self.steps.iter().filter_map(|step| match *step {
            Step::Write(key, value) => Some((key, value)),
            Step::Read(..) => None,
        })
    }

    pub fn select_at(&self, step: usize) -> Option<&Range<usize>> {
        self.selects.iter().find(|select| select.contains(&step))
    }

    /// Turns most of its reads into selects.
    fn widen(&mut self, rng: &mut Rng) {
        for step in std::mem::take(&mut self.steps) {
            match step {
                Step::Read(key, _) if rng.u8(..4) > 0 => {
                    let (first, keys) = (self.steps.len(), rng.usize(..=key)..rng.usize(key + 1..=KEYS));
                    self.steps.extend(keys.map(|key| Step::Read(key, Vec::new())));
                    self.selects.push(first..self.steps.len());
                }
                step => self.steps.push(step),
            }
        }
    }

    fn select(&self, steps: &Range<usize>, is_call: bool) -> Value {
        let reads = self.steps[steps.clone()].iter().filter_map(|step| match step {
            Step::Read(key, list) => Some((key, list.last())),
            Step::Write(..) => None,
        });
        let keys = Vec::from_iter(reads.clone().map(|(key, _)| key));
        let rows = (!is_call).then(|| Vec::from_iter(reads.filter(|(_, value)| value.is_some())));
        json!(["select", [keys[0], keys[keys.len() - 1]], rows])
    }

    fn read_from(&mut self, mut view: Store) {
        for step in &mut self.steps {
            match step {
                Step::Read(key, list) => list.clone_from(&view[*key]),
                Step::Write(key, value) => view[*key].push(*value),
            }
        }
    }
}

/// How a run is made. The default store gives strong snapshot isolation.
#[derive(Clone, Copy, Default)]
pub struct Recipe {
    pub lists: bool,
    /// Most reads are selects of a range.
    pub selects: bool,
    pub count: usize,
    pub clients: u32,
    /// Ends with a read of every key.
    pub last_read: bool,
    /// Snapshots are from any time in the past.
    pub stale: bool,
    /// Each key of a snapshot is from a time of its own.
    pub torn: bool,
    /// Conflicting writes commit.
    pub blind: bool,
    /// Some transactions that commit are said to fail, and one read may be garbled.
    pub lying: bool,
    /// Writes take one of so many values. With 0, each has its own.
    pub values: u32,
}

impl Recipe {
    /// Small enough for the oracle, and with any mix of defects.
    pub fn small(rng: &mut Rng, lists: bool, last_read: bool) -> Self {
        let (count, clients) = (rng.usize(2..=6), rng.u32(1..=4));
        let [stale, torn, blind, lying] = [3, 3, 2, 4].map(|odds| rng.u8(..odds) == 0);
        let values = [0, 0, 2, 3][rng.usize(..4)];
        Self { lists, selects: false, count, clients, last_read, stale, torn, blind, lying, values }
    }
}

impl Run {
    pub fn random(rng: &mut Rng, recipe: Recipe) -> Self {
        let Recipe { lists, selects, count, clients, last_read, stale, torn, blind, lying, values } = recipe;
        let (mut txns, mut open) = (Vec::<Txn>::new(), Vec::<(usize, Store)>::new());
        let keys = rng.usize(1..=KEYS);
        let mut past = vec![Store::default()];
        let mut idle: Vec<u32> = (0..clients).collect();
        let mut fresh = 1..;
        let mut time = 0;
        while txns.len() < count || !open.is_empty() {
            time += 1;
            let mut store = past[past.len() - 1].clone();
            if txns.len() < count && !idle.is_empty() && (open.is_empty() || rng.u8(..3) > 0) {
                let steps = (0..rng.usize(1..=4)).map(|_| match rng.usize(..keys) {
                    key if rng.bool() => Step::Read(key, Vec::new()),
                    key if values > 0 => Step::Write(key, rng.u32(1..=values)),
                    key => Step::Write(key, fresh.next().unwrap()),
                });
                let steps = steps.collect();
                let process = idle.swap_remove(rng.usize(..idle.len()));
                if torn {
                    store = std::array::from_fn(|key| past[rng.usize(..past.len())][key].clone());
                } else if stale {
                    store = past[rng.usize(..past.len())].clone();
                }
                open.push((txns.len(), store));
                let mut txn =
                    Txn { process, call: time, end: 0, outcome: Outcome::Ok, steps, selects: Vec::new() };
                if selects {
                    txn.widen(rng);
                }
                txns.push(txn);
                continue;
            }
            let (id, snapshot) = open.swap_remove(rng.usize(..open.len()));
            let txn = &mut txns[id];
            let commits = blind || txn.writes().all(|(key, _)| store[key] == snapshot[key]);
            txn.read_from(snapshot);
            if commits {
                txn.writes().for_each(|(key, value)| store[key].push(value));
                past.push(store);
            }
            txn.end = time;
            txn.outcome = match rng.u8(..40) {
                0 if lying => Outcome::Fail,
                1..6 => Outcome::Info,
                _ if commits => Outcome::Ok,
                _ => Outcome::Fail,
            };
            let renamed = txn.outcome == Outcome::Info && rng.bool();
            idle.push(txn.process + if renamed { clients } else { 0 });
        }
        if lying {
            let victim = rng.usize(..txns.len());
            garble(rng, &mut txns[victim]);
        }
        if last_read {
            let steps = (0..keys).map(|key| Step::Read(key, past[past.len() - 1][key].clone())).collect();
            let (call, end) = (time + 1, time + 2);
            txns.push(Txn { process: 999, call, end, outcome: Outcome::Ok, steps, selects: Vec::new() });
        }
        Self { lists, txns }
    }

    /// Forgets real time: the processes take turns at random, each in its own order.
    pub fn shuffle_processes(&mut self, rng: &mut Rng) {
        let mut turns: Vec<u32> = self.txns.iter().map(|txn| txn.process).collect();
        rng.shuffle(&mut turns);
        self.txns.iter_mut().for_each(|txn| txn.call = 0);
        for (turn, process) in (1..).zip(turns) {
            let txn = self.txns.iter_mut().find(|txn| txn.process == process && txn.call == 0).unwrap();
            (txn.call, txn.end) = (2 * turn, 2 * turn + 1);
        }
    }

    pub fn history(&self) -> History {
        let mut events: Vec<_> = self.txns.iter().flat_map(|txn| [(txn.call, txn), (txn.end, txn)]).collect();
        events.sort_by_key(|&(time, _)| time);
        let mut history = Builder::new();
        for (time, txn) in events {
            let steps =
                txn.steps.iter().enumerate().filter_map(|(at, step)| match (txn.select_at(at), step) {
                    (Some(select), _) => (select.start == at).then(|| txn.select(select, time == txn.call)),
                    (_, Step::Write(key, value)) => {
                        Some(json!([if self.lists { "append" } else { "w" }, key, value]))
                    }
                    (_, Step::Read(key, _)) if time == txn.call => Some(json!(["r", key, null])),
                    (_, Step::Read(key, list)) if self.lists => Some(json!(["r", key, list])),
                    (_, Step::Read(key, list)) => Some(json!(["r", key, list.last()])),
                });
            match txn.outcome {
                _ if time == txn.call => history.call(txn.process, "txn", Value::from_iter(steps)),
                Outcome::Ok => history.ok(txn.process, Value::from_iter(steps)),
                Outcome::Fail => history.fail(txn.process),
                Outcome::Info => history.info(txn.process),
            };
        }
        history.finish().unwrap()
    }
}

fn garble(rng: &mut Rng, txn: &mut Txn) {
    let at = rng.usize(..txn.steps.len());
    let Step::Read(_, list) = &mut txn.steps[at] else { return };
    match rng.u8(..4) {
        0 => rng.shuffle(list),
        1 => list.truncate(rng.usize(..=list.len())),
        2 => list.retain(|_| rng.bool()),
        _ => list.insert(rng.usize(..=list.len()), rng.u32(1..10)),
    }
}
