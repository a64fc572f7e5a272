//! Versions of keys, and requests played against those that a client may see.

use std::collections::BTreeMap;

use chaos::{Account, Failure, MicroOp, Request, Response, Schema};
use serde::Deserialize;
use serde_json::json;

/// A register or counter is `[value]`, an account `[balance, version]`, and a list is itself.
type Cell = Vec<i64>;
pub type Writes = BTreeMap<i64, Cell>;

/// When a version was committed, and through which node.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub commit: u64,
    pub node: usize,
}

#[derive(Default)]
pub struct Store {
    keys: BTreeMap<i64, Vec<(Stamp, Cell)>>,
    /// Ticks with each request and each commit.
    pub clock: u64,
    /// Whether overwritten versions stay.
    pub remembers: bool,
}

/// What a request sees: every commit up to `all`, and those through `node` up to `own`.
#[derive(Clone, Copy)]
pub struct View {
    pub all: u64,
    pub node: usize,
    pub own: u64,
}

impl View {
    pub const LATEST: Self = Self::up_to(u64::MAX);

    pub const fn up_to(commit: u64) -> Self {
        Self { all: commit, node: 0, own: 0 }
    }

    fn has(&self, stamp: Stamp) -> bool {
        stamp.commit <= self.all || stamp.node == self.node && stamp.commit <= self.own
    }
}

impl Store {
    pub fn new(schema: &Schema, remembers: bool) -> Self {
        let mut store = Self { remembers, ..Self::default() };
        if let Schema::Bank { accounts, balance, .. } = *schema {
            let opening = vec![(Stamp { commit: 0, node: 0 }, vec![balance, 0])];
            store.keys.extend((0..accounts as i64).map(|account| (account, opening.clone())));
        }
        store
    }

    fn get(&self, key: i64, view: View) -> Option<&Cell> {
        self.keys.get(&key)?.iter().rfind(|(stamp, _)| view.has(*stamp)).map(|(_, cell)| cell)
    }

    /// Whether one of `writes` would overwrite a version that `view` lacks.
    pub fn conflicts(&self, writes: &Writes, view: View) -> bool {
        writes.keys().filter_map(|key| self.keys.get(key)?.last()).any(|(stamp, _)| !view.has(*stamp))
    }

    pub fn commit(&mut self, writes: Writes, node: usize) {
        self.clock += 1;
        for (key, cell) in writes {
            let versions = self.keys.entry(key).or_default();
            if !self.remembers {
                versions.clear();
            }
            versions.push((Stamp { commit: self.clock, node }, cell));
        }
    }

    /// Answers `request` on `view` with the uncommitted `dirt` over it, and changes nothing.
    pub fn play(&self, request: &Request, view: View, dirt: &Writes) -> Result<(Response, Writes), Failure> {
        let get = |key: i64| dirt.get(&key).or_else(|| self.get(key, view));
        let number = |key| get(key).map(|cell| cell[0]);
        let account = |key| get(key).map(|cell| Account { balance: cell[0], version: cell[1] }).unwrap();
        let keys = || self.keys.keys().chain(dirt.keys().filter(|key| !self.keys.contains_key(key))).copied();
        let write = |key, value| (Response::Done, Writes::from([(key, vec![value])]));
        let read = |response| (response, Writes::new());
        let refusal = |why: &str| Failure::Rejected(why.to_owned());
        let register = request.key().unwrap_or_default();
        Ok(match request {
            Request::Read { .. } => read(Response::Number(number(register))),
            Request::Write { value, .. } => write(register, *value),
            Request::Cas { old, new, .. } if number(register) == Some(*old) => write(register, *new),
            Request::Cas { .. } => return Err(refusal("the register holds another value")),
            Request::ReadCounter => read(Response::Number(number(0).or(Some(0)))),
            Request::Increment(amount) => write(0, number(0).unwrap_or(0) + amount),
            // The set is a bag, as a table with no primary key is.
            Request::Insert(element) => write(*element, number(*element).unwrap_or(0) + 1),
            Request::ReadSet => {
                let copies = |key| std::iter::repeat_n(key, number(key).unwrap_or(0) as usize);
                read(Response::Numbers(keys().flat_map(copies).collect()))
            }
            Request::ReadAccounts => {
                read(Response::Accounts(keys().map(|key| (key, account(key))).collect()))
            }
            Request::Transfer(transfer) => {
                let after = transfer.apply(account(transfer.from), account(transfer.to));
                let after = after.ok_or_else(|| refusal("insufficient funds"))?;
                let writes = after.iter().map(|(key, it)| (*key, vec![it.balance, it.version])).collect();
                (Response::Transferred(after), writes)
            }
            Request::Txn(steps) => {
                let (mut steps, mut writes) = (steps.clone(), Writes::new());
                for step in &mut steps {
                    let now = writes.get(&step.key()).or(get(step.key())).map_or(&[][..], Vec::as_slice);
                    match step {
                        MicroOp::Read(_, value) => *value = now.first().copied(),
                        MicroOp::ReadList(_, list) => *list = Some(now.to_vec()),
                        MicroOp::Write(key, value) => drop(writes.insert(*key, vec![*value])),
                        MicroOp::Append(key, element) => {
                            drop(writes.insert(*key, [now, &[*element]].concat()))
                        }
                    }
                }
                (Response::Txn(steps), writes)
            }
            Request::Other { f, value } | Request::Query { f, value } if f == "txn" => {
                let (mut steps, mut writes) = (value.clone(), Writes::new());
                for step in steps.as_array_mut().unwrap() {
                    if let Ok((low, high)) = <(i64, i64)>::deserialize(&step[1]) {
                        let row = |key| Some([key, writes.get(&key).or(get(key))?[0]]);
                        step[2] = json!(Vec::from_iter((low..=high).filter_map(row)));
                    } else {
                        writes.insert(step[1].as_i64().unwrap(), vec![step[2].as_i64().unwrap()]);
                    }
                }
                (Response::Other(steps), writes)
            }
            other => unreachable!("no built-in workload asks for {other:?}"),
        })
    }
}
