//! `porcupine-rs`, a port of Porcupine. It gets chaos's reader, and no failed operations or timed-out reads.

use std::collections::BTreeMap;
use std::time::Duration;

use chaos::checker::Verdict;
use chaos::history::{History, Op, Outcome, Value};
use porcupine_rs::{CheckResult, Model, Operation};

use crate::simulate::{ACCOUNTS, BALANCE};
use crate::timed;

/// It takes about a gigabyte a second on a history that it cannot decide.
const PATIENCE: Duration = Duration::from_secs(5);

pub fn check(model: &str, history: &History) -> (Verdict, Duration) {
    fn check_as<M: Model>(history: &History, parse: impl Fn(Op) -> M::Op) -> (Verdict, Duration) {
        let matters = |op: &Op| {
            op.outcome() == Outcome::Ok || op.outcome() == Outcome::Info && !matches!(op.f(), "read" | "get")
        };
        let operation = |op: Op| Operation::<M> {
            client_id: None,
            call_time: op.index() as i64,
            return_time: op
                .return_index()
                .filter(|_| op.outcome() == Outcome::Ok)
                .unwrap_or(history.records()) as i64,
            op: parse(op),
            metadata: None,
        };
        let operations: Vec<_> = history.ops().filter(matters).map(operation).collect();
        timed(|| match porcupine_rs::check_operations_timeout(&operations, PATIENCE) {
            CheckResult::Ok => Verdict::Valid,
            CheckResult::Illegal => Verdict::Invalid,
            CheckResult::Unknown => Verdict::Unknown,
        })
    }
    let int = |value: Value| value.as_i64().unwrap();
    match model {
        "cas-register" => check_as::<Register>(history, |op| match (op.f(), op.call_value().tuple()) {
            ("read", _) => Register::Read(op.value().as_i64()),
            (_, Some([old, new])) => Register::Cas(old.as_i64(), int(new), op.outcome() == Outcome::Ok),
            _ => Register::Write(int(op.call_value())),
        }),
        "bank" => check_as::<Bank>(history, |op| match op.f() {
            "read" => Bank::Read(op.value().entries().unwrap().map(|(_, balance)| int(balance)).collect()),
            _ => Bank::Transfer(["from", "to", "amount"].map(|name| int(op.value().get(name).unwrap()))),
        }),
        "kv" => check_as::<Kv>(history, |op| Kv {
            key: op.key().unwrap().to_text(),
            f: op.f().to_owned(),
            text: op.value().to_text(),
        }),
        _ => panic!("the models are cas-register, bank and kv"),
    }
}

#[derive(Clone, Debug)]
enum Register {
    Read(Option<i64>),
    Write(i64),
    /// The last field says whether it is known to have succeeded.
    Cas(Option<i64>, i64, bool),
}

impl Model for Register {
    type State = Option<i64>;
    type Op = Self;
    type Metadata = ();

    fn init() -> Option<i64> {
        None
    }

    fn step(&state: &Option<i64>, op: &Self) -> (bool, Option<i64>) {
        match *op {
            Self::Read(seen) => (seen == state, state),
            Self::Write(new) => (true, Some(new)),
            Self::Cas(old, new, _) if old == state => (true, Some(new)),
            Self::Cas(_, _, succeeded) => (!succeeded, state),
        }
    }
}

#[derive(Clone, Debug)]
enum Bank {
    Read(Vec<i64>),
    Transfer([i64; 3]),
}

impl Model for Bank {
    type State = [i64; ACCOUNTS];
    type Op = Self;
    type Metadata = ();

    fn init() -> Self::State {
        [BALANCE; ACCOUNTS]
    }

    fn step(&(mut state): &Self::State, op: &Self) -> (bool, Self::State) {
        match *op {
            Self::Read(ref seen) => (*seen == state, state),
            Self::Transfer([from, to, amount]) => {
                state[from as usize] -= amount;
                state[to as usize] += amount;
                (true, state)
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Kv {
    key: String,
    f: String,
    text: String,
}

impl Model for Kv {
    type State = String;
    type Op = Self;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        history
            .iter()
            .for_each(|operation| by_key.entry(&operation.op.key).or_default().push(operation.clone()));
        by_key.into_values().collect()
    }

    fn init() -> String {
        String::new()
    }

    fn step(state: &String, op: &Self) -> (bool, String) {
        match op.f.as_str() {
            "get" => (*state == op.text, state.clone()),
            "put" => (true, op.text.clone()),
            _ => (true, format!("{state}{}", op.text)),
        }
    }
}
