//! Linearizability straight from its definition. It shares nothing with the engine or its models.

use std::collections::{HashSet, VecDeque};

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Read,
    Write(i64),
    Cas(i64, i64),
    Acquire,
    Release,
    Get,
    Put(String),
    Append(String),
    Balances,
    Transfer { from: usize, to: usize, amount: i64 },
    Push(i64),
    Pop,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    pub number: Option<i64>,
    pub text: String,
    pub balances: Vec<i64>,
    pub versions: Vec<i64>,
    /// What a transfer found in its two accounts, if it says.
    pub before: Option<[i64; 2]>,
}

/// Every kind of object in one.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub register: Option<i64>,
    pub held: bool,
    pub text: String,
    /// `None` where any balance will do.
    pub balances: Vec<Option<i64>>,
    pub overdrafts: bool,
    /// Empty if the bank keeps none.
    pub versions: Vec<i64>,
    pub queue: VecDeque<i64>,
}

impl World {
    /// `None` if the request is refused.
    pub fn serve(&mut self, request: &Request) -> Option<Response> {
        let mut response = Response::default();
        match *request {
            Request::Read => response.number = self.register,
            Request::Write(value) => self.register = Some(value),
            Request::Cas(old, new) if self.register == Some(old) => self.register = Some(new),
            Request::Acquire if !self.held => self.held = true,
            Request::Release if self.held => self.held = false,
            Request::Cas(..) | Request::Acquire | Request::Release => return None,
            Request::Get => response.text = self.text.clone(),
            Request::Put(ref text) => self.text = text.clone(),
            Request::Append(ref text) => self.text += text,
            Request::Balances => {
                (response.balances, response.versions) =
                    (self.balances.iter().flatten().copied().collect(), self.versions.clone())
            }
            Request::Transfer { from, to, amount } => {
                if self.balances[from].is_some_and(|funds| funds < amount) && !self.overdrafts {
                    return None;
                }
                response.before = self.balances[from].zip(self.balances[to]).map(Into::into);
                self.balances[from] = self.balances[from].map(|balance| balance - amount);
                self.balances[to] = self.balances[to].map(|balance| balance + amount);
                if !self.versions.is_empty() {
                    self.versions[from] += 1;
                    self.versions[to] += 1;
                    response.versions = vec![self.versions[from], self.versions[to]];
                }
            }
            Request::Push(item) => self.queue.push_back(item),
            Request::Pop => response.number = self.queue.pop_front(),
        }
        Some(response)
    }
}

#[derive(Clone, Debug)]
pub enum End {
    Ok(Response),
    Fail,
    Info,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub end: End,
    pub called: u64,
    pub returned: u64,
}

/// Whether some order of `calls` explains every success that returned before `until`.
pub fn is_linearizable(start: &World, calls: &[Call], until: u64) -> bool {
    let mut seen = HashSet::new();
    let mut stack = vec![(start.clone(), 0u64)];
    while let Some((world, taken)) = stack.pop() {
        let left = || calls.iter().enumerate().filter(|(number, _)| taken >> number & 1 == 0);
        let due =
            left().filter(|(_, call)| matches!(call.end, End::Ok(_))).map(|(_, call)| call.returned).min();
        let Some(due) = due.filter(|&due| due < until) else { return true };
        for (number, call) in left().filter(|(_, call)| call.called < due) {
            let mut world = world.clone();
            let legal = match &call.end {
                End::Fail => false,
                End::Info => world.serve(&call.request).is_some(),
                End::Ok(response) => {
                    let seen: Vec<_> = match (&call.request, response.before) {
                        (&Request::Transfer { from, to, .. }, Some(before)) => {
                            [from, to].into_iter().zip(before).collect()
                        }
                        _ => response.balances.iter().copied().enumerate().collect(),
                    };
                    for (account, balance) in seen {
                        world.balances[account].get_or_insert(balance);
                    }
                    let as_recorded =
                        |it: Response| Response { before: response.before.and(it.before), ..it };
                    (world.overdrafts || response.balances.iter().all(|&balance| balance >= 0))
                        && world.serve(&call.request).map(as_recorded).as_ref() == Some(response)
                }
            };
            if legal && seen.insert((world.clone(), taken | 1 << number)) {
                stack.push((world, taken | 1 << number));
            }
        }
    }
    false
}
