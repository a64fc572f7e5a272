//! Long histories whose verdict is known: a simulated store gives each operation its effect at one
//! instant, and one that times out takes effect at once, much later, or never.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt::Write;

use chaos::checker::Settings;
use fastrand::Rng;
use serde_json::{Map, Value, json};

pub const ACCOUNTS: usize = 5;
pub const BALANCE: i64 = 1000;
/// Time-outs come in bursts, as under a nemesis: in the first fifth of each period.
const PERIOD: usize = 2000;
/// The keys that transactions use at a time, and how many of them pass before the oldest key is retired.
const LIVE_KEYS: usize = 10;
const TXNS_PER_KEY: usize = 25;

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    /// Draws from `values`; if that is 0, each value is unique. With keys, values are `[key, value]`.
    Register {
        values: u64,
        keys: usize,
    },
    /// Moves from 1 to `amounts`.
    Bank {
        amounts: i64,
        versions: bool,
    },
    Kv {
        keys: usize,
    },
    Mutex,
    /// Reads are rare, since each holds the whole set.
    Set,
    Counter,
    /// Transactions over lists or registers, whose keys go out of use one by one.
    Txn {
        lists: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Simulation {
    pub workload: Workload,
    pub ops: usize,
    pub clients: usize,
    /// The share of the operations that time out, up to 0.2, at which all do during a burst.
    pub time_outs: f64,
    /// In the last quarter, one read is served from before a write that was acknowledged before its call.
    /// That is sure to be an anomaly only with unique register values, or with a bank's versions.
    pub stale_read: bool,
    pub seed: u64,
}

#[derive(Clone)]
struct Store {
    cells: Vec<Value>,
    balances: [i64; ACCOUNTS],
    versions: [i64; ACCOUNTS],
}

struct Op {
    process: usize,
    f: &'static str,
    key: usize,
    value: Value,
    timed_out: bool,
    /// The value and the versions, if it succeeded.
    result: Option<(Value, Value)>,
    /// The store as it was just before a write that took effect.
    before: Option<Store>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Call { process: usize },
    Effect { op: usize },
    Return { op: usize },
}

impl Simulation {
    pub fn new(workload: Workload, ops: usize, clients: usize, time_outs: f64) -> Self {
        Self { workload, ops, clients, time_outs, stale_read: false, seed: 1 }
    }

    /// How the history is to be judged.
    pub fn settings(&self) -> Settings {
        match self.workload {
            Workload::Register { keys, .. } => {
                Settings { independent: keys > 0, ..Settings::new("cas-register") }
            }
            Workload::Bank { .. } => {
                Settings { initial: Some(json!(vec![BALANCE; ACCOUNTS])), ..Settings::new("bank") }
            }
            Workload::Kv { .. } => Settings::new("kv"),
            Workload::Mutex => Settings::new("mutex"),
            Workload::Set => Settings::new("set"),
            Workload::Counter => Settings::new("counter"),
            Workload::Txn { lists } => Settings::new(if lists { "list-append" } else { "rw-register" }),
        }
    }

    /// The history as JSON lines.
    pub fn run(&self) -> String {
        let (rng, mut out) = (&mut Rng::with_seed(self.seed), String::new());
        let (keys, empty) = match self.workload {
            Workload::Register { keys, .. } => (keys.max(1), Value::Null),
            Workload::Kv { keys } => (keys, json!("")),
            Workload::Bank { .. } | Workload::Mutex => (1, Value::Null),
            Workload::Set => (1, json!([])),
            Workload::Counter => (1, json!(0)),
            Workload::Txn { lists } => {
                (self.ops / TXNS_PER_KEY + LIVE_KEYS, if lists { json!([]) } else { Value::Null })
            }
        };
        let mut store =
            Store { cells: vec![empty; keys], balances: [BALANCE; ACCOUNTS], versions: [0; ACCOUNTS] };
        let mut queue: BinaryHeap<_> =
            (0..self.clients).map(|process| Reverse((rng.u64(..1000), Event::Call { process }))).collect();
        let mut ops: Vec<Op> = Vec::new();
        let (mut bug_to_come, mut stale) = (self.stale_read, None);
        let delay = |rng: &mut Rng| 1 + (-600.0 * (rng.f64() * rng.f64()).max(1e-9).ln()) as u64;
        while let Some(Reverse((now, event))) = queue.pop() {
            match event {
                Event::Call { .. } if ops.len() == self.ops => {}
                Event::Call { process } => {
                    let mut op = self.request(process, ops.len(), &store, rng);
                    let (effect, fate) = (now + delay(rng), rng.f64());
                    if let Some((key, mut old)) = stale.take() {
                        let f = if matches!(self.workload, Workload::Kv { .. }) { "get" } else { "read" };
                        op = Op { f, key, value: Value::Null, timed_out: false, ..op };
                        op.result = Store::serve(&mut old, &op, self.workload);
                    } else if !op.timed_out || fate < 0.5 {
                        let late = if op.timed_out && fate < 0.1 { rng.u64(20_000..200_000) } else { 0 };
                        queue.push(Reverse((effect + late, Event::Effect { op: ops.len() })));
                    }
                    let end = effect + delay(rng) + if op.timed_out { 10_000 } else { 0 };
                    queue.push(Reverse((end, Event::Return { op: ops.len() })));
                    self.record(&mut out, now, &op, "invoke");
                    ops.push(op);
                }
                Event::Effect { op } => {
                    let wanted = bug_to_come && op > self.ops * 3 / 4 && !ops[op].value.is_null();
                    ops[op].before = wanted.then(|| store.clone());
                    ops[op].result = store.serve(&ops[op], self.workload);
                }
                Event::Return { op } => {
                    let op = &mut ops[op];
                    let kind = if op.timed_out {
                        "info"
                    } else if op.result.is_some() {
                        "ok"
                    } else {
                        "fail"
                    };
                    self.record(&mut out, now, op, kind);
                    // A blind write could be ordered before the one that it replaced.
                    if bug_to_come && kind == "ok" && !matches!(op.f, "write" | "put") && op.before.is_some()
                    {
                        (bug_to_come, stale) = (false, op.before.take().map(|old| (op.key, old)));
                    }
                    let process = op.process + if op.timed_out { self.clients } else { 0 };
                    queue.push(Reverse((now + rng.u64(1..200), Event::Call { process })));
                    op.result = None;
                }
            }
        }
        assert!(!bug_to_come && stale.is_none(), "the history is too short for its bug");
        out
    }

    fn request(&self, process: usize, number: usize, store: &Store, rng: &mut Rng) -> Op {
        let key = rng.usize(..store.cells.len());
        let (f, value) = match (self.workload, rng.u8(..6)) {
            (Workload::Register { .. }, 0 | 1) | (Workload::Bank { .. }, 0..3) => ("read", Value::Null),
            (Workload::Register { values: 0, .. }, 2 | 3) => ("write", json!(number)),
            (Workload::Register { values: 0, .. }, _) => ("cas", json!([store.cells[key], number])),
            (Workload::Register { values, .. }, 2 | 3) => ("write", json!(rng.u64(..values))),
            (Workload::Register { values, .. }, _) => ("cas", json!([rng.u64(..values), rng.u64(..values)])),
            (Workload::Bank { amounts, .. }, _) => {
                let from = rng.usize(..ACCOUNTS);
                let to = (from + rng.usize(1..ACCOUNTS)) % ACCOUNTS;
                ("transfer", json!({ "from": from, "to": to, "amount": rng.i64(1..=amounts) }))
            }
            (Workload::Kv { .. }, 0 | 1) => ("get", Value::Null),
            (Workload::Kv { .. }, 2) => ("put", json!(format!("{number};"))),
            (Workload::Kv { .. }, _) => ("append", json!(format!("{number};"))),
            (Workload::Mutex, 0..3) => ("acquire", Value::Null),
            (Workload::Mutex, _) => ("release", Value::Null),
            (Workload::Set, _) if (number + 1).is_multiple_of(self.ops / 10) => ("read", Value::Null),
            (Workload::Set, _) => ("add", json!(number)),
            (Workload::Counter, 0..3) => ("read", Value::Null),
            (Workload::Counter, _) => ("add", json!(rng.u8(1..=5))),
            (Workload::Txn { lists }, _) => {
                let steps =
                    (0..rng.usize(1..=4)).map(|step| match number / TXNS_PER_KEY + rng.usize(..LIVE_KEYS) {
                        key if rng.bool() => json!(["r", key, null]),
                        key => json!([if lists { "append" } else { "w" }, key, 4 * number + step]),
                    });
                ("txn", steps.collect())
            }
        };
        let timed_out = number % PERIOD < PERIOD / 5 && rng.f64() < 5.0 * self.time_outs;
        Op { process, f, key, value, timed_out, result: None, before: None }
    }

    fn record(&self, out: &mut String, now: u64, op: &Op, kind: &str) {
        let result = op.result.as_ref().filter(|_| kind == "ok");
        let (process, f, key, value) =
            (op.process, op.f, op.key, result.map_or(&op.value, |(value, _)| value));
        write!(out, r#"{{"time":{now}000,"process":{process},"type":"{kind}","f":"{f}","#).unwrap();
        match (self.workload, result) {
            (Workload::Register { keys: 1.., .. }, _) => write!(out, r#""value":[{key},{value}]"#),
            (Workload::Kv { .. }, _) => write!(out, r#""key":"{key}","value":{value}"#),
            (Workload::Bank { versions: true, .. }, Some((_, versions))) => {
                write!(out, r#""value":{value},"versions":{versions}"#)
            }
            _ => write!(out, r#""value":{value}"#),
        }
        .unwrap();
        writeln!(out, r#","node":"n{}"}}"#, process % 5 + 1).unwrap();
    }
}

impl Store {
    fn serve(&mut self, op: &Op, workload: Workload) -> Option<(Value, Value)> {
        let by_account = |numbers: &[i64], accounts: &[usize]| -> Value {
            accounts
                .iter()
                .map(|&account| (account.to_string(), json!(numbers[account])))
                .collect::<Map<_, _>>()
                .into()
        };
        let cell = &mut self.cells[op.key];
        match op.f {
            "read" if matches!(workload, Workload::Bank { .. }) => {
                let all = Vec::from_iter(0..ACCOUNTS);
                return Some((by_account(&self.balances, &all), by_account(&self.versions, &all)));
            }
            "read" | "get" => return Some((cell.clone(), Value::Null)),
            "write" | "put" => *cell = op.value.clone(),
            "append" => *cell = json!(format!("{}{}", cell.as_str()?, op.value.as_str()?)),
            "cas" if *cell == op.value[0] => *cell = op.value[1].clone(),
            "acquire" | "release" if *cell != op.f && (op.f == "acquire" || !cell.is_null()) => {
                *cell = json!(op.f)
            }
            "add" => match cell {
                Value::Array(set) => set.push(op.value.clone()),
                count => *count = json!(count.as_i64()? + op.value.as_i64()?),
            },
            "txn" => {
                let mut steps = op.value.clone();
                for step in steps.as_array_mut()? {
                    let cell = &mut self.cells[step[1].as_u64()? as usize];
                    match step[0].as_str()? {
                        "r" => step[2] = cell.clone(),
                        "w" => *cell = step[2].clone(),
                        _ => cell.as_array_mut()?.push(step[2].clone()),
                    }
                }
                return Some((steps, Value::Null));
            }
            "transfer" => {
                let [from, to, amount] =
                    ["from", "to", "amount"].map(|name| op.value[name].as_i64().unwrap());
                let accounts = [from as usize, to as usize];
                if self.balances[accounts[0]] < amount {
                    return None;
                }
                for (account, gain) in accounts.into_iter().zip([-amount, amount]) {
                    self.balances[account] += gain;
                    self.versions[account] += 1;
                }
                return Some((op.value.clone(), by_account(&self.versions, &accounts)));
            }
            _ => return None,
        }
        Some((op.value.clone(), Value::Null))
    }
}
