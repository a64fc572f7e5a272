//! Random histories: operations that overlap and time out, played on an object that may slip.

use std::collections::VecDeque;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::history::{Builder, History, Outcome};

#[derive(Clone, Debug)]
pub struct SimulatedOp {
    pub start: usize,
    pub end: usize,
    pub outcome: Outcome,
    pub f: &'static str,
    pub argument: Value,
    pub result: Value,
}

/// A function, its argument and its result.
type Played = (&'static str, Value, Value);

pub struct Dice {
    pub rng: Rng,
    /// A slip is made once in so many chances. 0 for never.
    pub slips: u32,
}

impl Dice {
    fn slips(&mut self) -> bool {
        self.slips > 0 && self.rng.u32(..self.slips) == 0
    }
}

pub trait Simulated: Clone {
    /// Draws an operation, and does it. `fresh` is a number that no other has.
    fn play(&mut self, fresh: i64, dice: &mut Dice) -> Played;
}

/// One in `troubles` of the operations fails or times out.
pub fn simulate(
    mut object: impl Simulated,
    count: usize,
    troubles: u32,
    dice: &mut Dice,
) -> Vec<SimulatedOp> {
    let reach = dice.rng.usize(1..=6);
    let play = |moment: usize| {
        let outcome = match dice.rng.u32(..troubles * 4) {
            0 => Outcome::Fail,
            1..4 => Outcome::Info,
            _ => Outcome::Ok,
        };
        let happens =
            if outcome == Outcome::Info { dice.rng.bool() } else { (outcome == Outcome::Ok) != dice.slips() };
        let fresh = moment as i64 + 1;
        let (f, argument, result) =
            if happens { object.play(fresh, dice) } else { object.clone().play(fresh, dice) };
        // A slip moves the operation away from the moment at which it took effect.
        let middle = moment + 20 + if dice.slips() { dice.rng.usize(..8) } else { 4 };
        let (start, end) = (middle - dice.rng.usize(..reach), middle + dice.rng.usize(..reach));
        // An operation that timed out may take effect after it has ended.
        let end = if outcome == Outcome::Info { start } else { end };
        // The low digits keep all positions apart.
        SimulatedOp {
            start: start * 100 + moment % 50,
            end: end * 100 + 50 + moment % 50,
            outcome,
            f,
            argument,
            result,
        }
    };
    (0..count).map(play).collect()
}

pub fn history(calls: &[SimulatedOp]) -> History {
    let mut records: Vec<_> =
        (0..).zip(calls).flat_map(|(process, it)| [(it.start, process), (it.end, process)]).collect();
    records.sort_unstable();
    let mut history = Builder::new();
    for (position, process) in records {
        let call = &calls[process as usize];
        match call.outcome {
            _ if position == call.start => history.call(process, call.f, &call.argument),
            Outcome::Ok => history.ok(process, &call.result),
            Outcome::Fail => history.fail(process),
            Outcome::Info => history.info(process),
        };
    }
    history.finish().unwrap()
}

#[derive(Clone, Default)]
pub struct SimulatedQueue {
    pub messages: VecDeque<i64>,
    pub drains: bool,
    pub repeats: bool,
}

impl Simulated for SimulatedQueue {
    fn play(&mut self, fresh: i64, dice: &mut Dice) -> Played {
        if dice.slips() {
            match (dice.rng.u8(..3), self.messages.front().copied()) {
                (0, Some(first)) => self.messages.push_back(first),
                (1, Some(_)) => self.messages.rotate_left(1),
                _ => drop(self.messages.pop_front()),
            }
        }
        match dice.rng.u8(..20) {
            0..9 => {
                let message = if self.repeats { fresh % 3 } else { fresh };
                self.messages.push_back(message);
                ("enqueue", json!(message), json!(message))
            }
            9..12 if self.drains => ("drain", Value::Null, self.messages.drain(..).collect()),
            _ if dice.slips() => ("dequeue", Value::Null, Value::Null),
            _ => ("dequeue", Value::Null, json!(self.messages.pop_front())),
        }
    }
}

#[derive(Clone)]
pub struct SimulatedLog {
    /// Only the newest, so that a copy is cheap.
    messages: VecDeque<(i64, i64)>,
    functions: [&'static str; 2],
    repeats: bool,
}

impl SimulatedLog {
    pub fn new(model: &str, repeats: bool) -> Self {
        let functions = if model == "watch" { ["write", "watch"] } else { ["append", "poll"] };
        Self { messages: VecDeque::new(), functions, repeats }
    }
}

impl Simulated for SimulatedLog {
    fn play(&mut self, fresh: i64, dice: &mut Dice) -> Played {
        if dice.slips() {
            self.messages.pop_back();
        }
        let (first, last) =
            [self.messages.front(), self.messages.back()].map(|it| it.map_or(0, |it| it.0)).into();
        if dice.rng.bool() {
            let message = if self.repeats { fresh % 2 } else { fresh };
            let position = last + dice.rng.i64(1..=2);
            self.messages.push_back((position, message));
            if dice.slips() {
                self.messages.push_back((position + 1, message));
            }
            self.messages.drain(..self.messages.len().saturating_sub(12));
            return (self.functions[0], json!(message), json!((position, message)));
        }
        let from = dice.rng.i64(first..=last + 1);
        let later = self.messages.iter().copied().filter(|(position, _)| *position >= from);
        let mut polled: Vec<_> = later.take(dice.rng.usize(1..=12)).collect();
        if !polled.is_empty() && dice.slips() {
            let place = dice.rng.usize(..polled.len());
            match dice.rng.u8(..4) {
                0 => polled.push(polled[place]),
                1 => polled[place].1 += 1,
                _ => drop(polled.remove(place)),
            }
        }
        (self.functions[1], json!(from), json!(polled))
    }
}

#[derive(Clone, Default)]
pub struct SimulatedLock {
    token: i64,
    guarded: Option<i64>,
}

impl Simulated for SimulatedLock {
    fn play(&mut self, _: i64, dice: &mut Dice) -> Played {
        let behind = i64::from(dice.slips()) * dice.rng.i64(1..=2);
        match dice.rng.u8(..3) {
            0 => {
                self.token += 1 - behind;
                ("acquire", Value::Null, json!(self.token))
            }
            1 => ("write", json!(self.guarded.insert(self.token - behind)), Value::Null),
            _ => ("read", Value::Null, json!(self.guarded.map(|token| token - behind))),
        }
    }
}
