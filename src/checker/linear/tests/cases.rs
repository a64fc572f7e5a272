//! Small random histories: valid ones from a simulated store, and mutations of them.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::brute::{Call, End, Request, Response, World};
use crate::history::{Builder, History};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Register,
    Mutex,
    Kv,
    Bank,
    UnknownBank,
    /// Most transfers report the balances that they found. Half of these banks start unknown.
    ReportingBank,
    VersionedBank,
    Queue,
    OwnRegister,
}

pub struct Case {
    pub kind: Kind,
    pub start: World,
    pub calls: Vec<Call>,
}

impl Case {
    pub fn new(kind: Kind, rng: &mut Rng) -> Self {
        let mut start = World::default();
        if matches!(kind, Kind::Bank | Kind::UnknownBank | Kind::ReportingBank | Kind::VersionedBank) {
            start.balances = (0..rng.usize(2..=4)).map(|_| Some(rng.i64(0..5))).collect();
            start.overdrafts = rng.u8(0..4) == 0;
            start.versions = vec![0; if kind == Kind::VersionedBank { start.balances.len() } else { 0 }];
        }
        let (values, length, time_outs) = (rng.i64(2..=5), rng.u64(2..60), rng.f64() * 0.6);
        let mut calls = Vec::new();
        let mut effects = Vec::new();
        for number in 0..rng.usize(3..=14) {
            let called = rng.u64(0..100);
            let returned = called + 2 + rng.u64(0..length) * rng.u64(0..3) / 2;
            let timed_out = rng.f64() < time_outs;
            let latest = if timed_out && rng.bool() { returned + 60 } else { returned };
            let effect = rng.u64(called + 1..latest);
            if !timed_out || rng.u8(0..4) > 0 {
                effects.push((effect, number));
            }
            let end = if timed_out { End::Info } else { End::Fail };
            calls.push(Call { request: request(kind, &start, values, rng), end, called, returned });
        }
        effects.sort_unstable();
        let mut world = start.clone();
        for (_, number) in effects {
            let call = &mut calls[number];
            // Most compare-and-sets would fail, and say nothing.
            if let (Request::Cas(old, _), Some(value)) = (&mut call.request, world.register) {
                *old = if rng.u8(0..4) > 0 { value } else { *old };
            }
            if let (Some(response), End::Fail) = (world.serve(&call.request), &call.end) {
                let before = response.before.filter(|_| kind == Kind::ReportingBank && rng.u8(0..5) > 0);
                call.end = End::Ok(Response { before, ..response });
            }
        }
        if kind == Kind::UnknownBank || kind == Kind::ReportingBank && rng.bool() {
            start.balances.fill(None);
        }
        let mut case = Self { kind, start, calls };
        for _ in 0..rng.usize(0..4) {
            case.mutate(values, rng);
        }
        case.number_events();
        case
    }

    fn mutate(&mut self, values: i64, rng: &mut Rng) {
        let other = self.calls[rng.usize(..self.calls.len())].clone();
        let number = rng.usize(..self.calls.len());
        let call = &mut self.calls[number];
        match (rng.u8(0..5), &mut call.end) {
            (0, _) => (call.called, call.returned) = (other.returned + 1, other.returned + 2),
            (1, _) => call.end = End::Fail,
            (2, End::Info) => (call.called, call.returned) = (call.called + 30, call.returned + 30),
            (2, _) if call.request == other.request => call.end = other.end,
            (3, _) => self.calls.push(Call {
                called: rng.u64(0..=other.returned + 20),
                returned: other.returned + 21,
                ..other
            }),
            (_, End::Ok(response)) => match call.request {
                Request::Read | Request::Pop => {
                    response.number = Some(rng.i64(-1..values)).filter(|&it| it >= 0)
                }
                Request::Get => response.text = (0..rng.usize(0..4)).map(|_| letter(values, rng)).collect(),
                _ if !response.versions.is_empty() && rng.bool() => {
                    let account = rng.usize(..response.versions.len());
                    response.versions[account] = (response.versions[account] + rng.i64(-1..=2)).max(0);
                }
                _ if response.before.is_some() => {
                    response.before.iter_mut().for_each(|before| before[rng.usize(..2)] += rng.i64(-2..=2));
                }
                Request::Balances => {
                    let accounts = response.balances.len();
                    response.balances[rng.usize(..accounts)] += 1;
                    response.balances[rng.usize(..accounts)] -= 1;
                }
                _ => call.end = End::Info,
            },
            _ => {}
        }
    }

    /// Replaces each time by the index of its record.
    fn number_events(&mut self) {
        let times = self
            .calls
            .iter()
            .enumerate()
            .flat_map(|(at, call)| [(call.called, false, at), (call.returned, true, at)]);
        let mut times: Vec<_> = times.collect();
        times.sort_unstable();
        for (index, (_, is_return, at)) in (0..).zip(times) {
            *(if is_return { &mut self.calls[at].returned } else { &mut self.calls[at].called }) = index;
        }
    }

    pub fn history(&self) -> History {
        let mut records = vec![Value::Null; 2 * self.calls.len()];
        for (process, call) in self.calls.iter().enumerate() {
            let (f, value) = match &call.request {
                Request::Read | Request::Balances => ("read", Value::Null),
                Request::Write(value) => ("write", json!(value)),
                Request::Cas(old, new) => ("cas", json!([old, new])),
                Request::Acquire => ("acquire", Value::Null),
                Request::Release => ("release", Value::Null),
                Request::Get => ("get", Value::Null),
                Request::Put(text) => ("put", json!(text)),
                Request::Append(text) => ("append", json!(text)),
                Request::Transfer { from, to, amount } => {
                    ("transfer", json!({ "from": from, "to": to, "amount": amount }))
                }
                Request::Push(item) => ("push", json!(item)),
                Request::Pop => ("pop", Value::Null),
            };
            records[call.called as usize] =
                json!({ "process": process, "type": "invoke", "f": f, "value": value });
            records[call.returned as usize] = match &call.end {
                End::Fail => json!({ "process": process, "type": "fail" }),
                End::Info => json!({ "process": process, "type": "info", "value": "timed-out" }),
                End::Ok(response) => {
                    let (value, versions) = result(&call.request, response);
                    let before = match (&call.request, response.before) {
                        (Request::Transfer { from, to, .. }, Some([a, b])) => {
                            json!({ from.to_string(): a, to.to_string(): b })
                        }
                        _ => Value::Null,
                    };
                    json!({ "process": process, "type": "ok", "value": value, "versions": versions, "before": before })
                }
            };
        }
        let mut builder = Builder::new();
        records.iter().fold(&mut builder, Builder::record).finish().unwrap()
    }
}

fn result(request: &Request, response: &Response) -> (Value, Option<Value>) {
    let versioned = !response.versions.is_empty();
    match *request {
        Request::Get => (json!(response.text), None),
        Request::Balances => (json!(response.balances), versioned.then(|| json!(response.versions))),
        Request::Transfer { from, to, .. } => {
            let versions = [from, to]
                .into_iter()
                .zip(&response.versions)
                .map(|(at, version)| (at.to_string(), json!(version)));
            (Value::Null, versioned.then(|| versions.collect::<Map<_, _>>().into()))
        }
        _ => (json!(response.number), None),
    }
}

fn letter(values: i64, rng: &mut Rng) -> String {
    ["a", "b", "ab", "", "c"][rng.usize(..values as usize)].to_owned()
}

fn request(kind: Kind, start: &World, values: i64, rng: &mut Rng) -> Request {
    match (kind, rng.u8(0..3)) {
        (Kind::Register | Kind::OwnRegister, 0) => Request::Read,
        (Kind::Register | Kind::OwnRegister, 1) => Request::Write(rng.i64(0..values)),
        (Kind::Register | Kind::OwnRegister, _) => Request::Cas(rng.i64(0..values), rng.i64(0..values)),
        (Kind::Mutex, _) => {
            if rng.bool() {
                Request::Acquire
            } else {
                Request::Release
            }
        }
        (Kind::Kv, 0) => Request::Get,
        (Kind::Kv, _) => {
            if rng.u8(0..3) == 0 {
                Request::Put(letter(values, rng))
            } else {
                Request::Append(letter(values, rng))
            }
        }
        (Kind::Queue, _) => {
            if rng.bool() {
                Request::Pop
            } else {
                Request::Push(rng.i64(0..values))
            }
        }
        (_, 0) => Request::Balances,
        _ => {
            let (accounts, from) = (start.balances.len(), rng.usize(..start.balances.len()));
            Request::Transfer {
                from,
                to: (from + rng.usize(1..accounts)) % accounts,
                amount: rng.i64(1..values),
            }
        }
    }
}
