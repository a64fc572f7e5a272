//! A history as one flat table of reads and writes.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Datatype;
use super::effort::{Effort, Footprint, Stop, TABLE};
use super::groups::Groups;
use crate::history::{Error, History, Op, Outcome, Value};

/// A transaction's position in the table, which is the order of the calls.
pub(super) type Txn = u32;
/// A step's position in the table.
pub(super) type StepId = u32;
/// The write that made a version or, above all steps, the initial state of a key.
pub(super) type Version = u32;

pub(super) const NONE: u32 = u32::MAX;
/// How many steps of a transaction are compared with those of another. The limit keeps the check linear.
pub(super) const MAX_PAIRWISE: usize = 32;

/// A write, or a read by a transaction that is `ok`. Other reads are no evidence.
#[derive(Clone, Copy)]
pub(super) struct Step<'h> {
    pub value: Value<'h>,
    pub txn: Txn,
    pub key: u32,
    own_write: StepId,
    pub is_write: bool,
    /// Its transaction writes this key later.
    pub written_later: bool,
}

impl Step<'_> {
    /// Whether it is its transaction's last write to the key, which is the one that others may see.
    pub fn is_final_write(self) -> bool {
        self.is_write && !self.written_later
    }

    /// The last write to this key that its transaction made before this step.
    pub fn own_write(self) -> Option<StepId> {
        (self.own_write != NONE).then_some(self.own_write)
    }

    /// Whether its transaction writes this key in some other step.
    pub fn updates(self) -> bool {
        self.written_later || self.own_write != NONE
    }
}

pub(super) struct Transactions<'h> {
    pub history: &'h History,
    pub datatype: Datatype,
    pub steps: Vec<Step<'h>>,
    pub keys: Vec<Value<'h>>,
    /// The [`Op::id`] of each transaction.
    ops: Vec<u32>,
    /// Where the steps of each transaction start, and where the last one's end.
    starts: Vec<StepId>,
    /// The writes of each key, sorted by the hash of their values.
    writes: Groups<(u32, StepId)>,
    /// For each key, whether some value is written to it twice.
    repeats: Vec<bool>,
    is_excerpt: bool,
}

/// Fills the table, a transaction at a time.
#[derive(Default)]
struct Table<'h> {
    steps: Vec<Step<'h>>,
    keys: Vec<Value<'h>>,
    ops: Vec<u32>,
    starts: Vec<StepId>,
    numbers: FxHashMap<Value<'h>, u32>,
    /// For each key, the last step that wrote it.
    last_writes: Vec<StepId>,
}

impl<'h> Table<'h> {
    fn begin(&mut self, op: Op) {
        self.ops.push(op.id() as u32);
        self.starts.push(self.steps.len() as u32);
    }

    fn push(&mut self, is_write: bool, key: Value<'h>, value: Value<'h>) {
        let key = *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.last_writes.push(NONE);
            self.keys.len() as u32 - 1
        });
        let txn = self.ops.len() as Txn - 1;
        let last_write = &mut self.last_writes[key as usize];
        let own_write = if *last_write >= self.starts[txn as usize] { *last_write } else { NONE };
        if is_write {
            *last_write = self.steps.len() as u32;
        }
        self.steps.push(Step { value, txn, key, own_write, is_write, written_later: false });
    }

    fn end(&mut self) {
        let first = self.starts[self.starts.len() - 1];
        for (id, step) in (first..).zip(&mut self.steps[first as usize..]) {
            step.written_later = (id + 1..NONE).contains(&self.last_writes[step.key as usize]);
        }
    }

    fn finish(self, history: &'h History, datatype: Datatype, is_excerpt: bool) -> Transactions<'h> {
        let Self { steps, keys, ops, mut starts, .. } = self;
        starts.push(steps.len() as u32);
        let writes = (0..).zip(&steps).filter(|(_, step)| step.is_write);
        let mut writes = Groups::new(keys.len(), writes.map(|(id, step)| (step.key, (hash(step.value), id))));
        (0..writes.count()).for_each(|key| writes.of_mut(key).sort_unstable());
        let repeats = Vec::new();
        let txns = Transactions { history, datatype, steps, keys, ops, starts, writes, repeats, is_excerpt };
        let repeats = |key| {
            let mut alike = txns.writes.of(key).windows(2).filter(|pair| pair[0].0 == pair[1].0);
            alike.any(|pair| txns.writes_of(key, txns.step(pair[0].1).value).nth(1).is_some())
        };
        Transactions { repeats: (0..txns.writes.count()).map(repeats).collect(), ..txns }
    }
}

fn hash(value: Value) -> u32 {
    FxBuildHasher.hash_one(value) as u32
}

impl<'h> Transactions<'h> {
    /// The outer error is the history's; the inner one says that the table does not fit in memory.
    pub fn parse(
        history: &'h History,
        datatype: Datatype,
        effort: Effort,
    ) -> Result<Result<Self, Stop>, Error> {
        let mut table = Table::default();
        for op in history.ops() {
            let malformed = || op.reject(datatype.grammar());
            table.begin(op);
            for step in op.value().items().ok_or_else(malformed)? {
                let [f, key, value] = step.tuple().ok_or_else(malformed)?;
                match (f.as_bytes(), datatype) {
                    (Some(b"r"), _) if op.outcome() != Outcome::Ok => {}
                    (Some(b"r"), _) => table.push(false, key, value),
                    (Some(b"append"), Datatype::List) => table.push(true, key, value),
                    (Some(b"w"), Datatype::Register) if !value.is_null() => table.push(true, key, value),
                    _ => return Err(malformed()),
                }
            }
            table.end();
            if let Err(stop) = effort.fits(TABLE.of(table.ops.len(), table.steps.len(), table.keys.len())) {
                return Ok(Err(stop));
            }
        }
        Ok(Ok(table.finish(history, datatype, false)))
    }

    /// The history of some transactions, in ascending order, on some keys. It leaves out whatever rests
    /// on the others, so a level that the excerpt breaks is broken by the whole.
    pub fn excerpt(&self, chosen: &[Txn], keeps_key: impl Fn(u32) -> bool) -> Self {
        let mut table = Table::default();
        let is_chosen = |write| chosen.binary_search(&self.step(write).txn).is_ok();
        let stands_alone = |step: Step| self.writes_of(step.key, step.value).all(is_chosen);
        for &txn in chosen {
            table.begin(self.txn(txn));
            for step in self.steps_of(txn).map(|id| self.step(id)).filter(|step| keeps_key(step.key)) {
                let is_kept = match self.datatype {
                    Datatype::Register => step.is_write || stands_alone(step),
                    // A read keeps its list, and `elements` skips those whose appends are gone.
                    Datatype::List => !step.is_write || stands_alone(step),
                };
                if is_kept {
                    table.push(step.is_write, self.keys[step.key as usize], step.value);
                }
            }
            table.end();
        }
        table.finish(self.history, self.datatype, true)
    }

    pub fn count(&self) -> u32 {
        self.ops.len() as u32
    }

    /// The work of one pass over the table.
    pub fn size(&self) -> usize {
        self.ops.len() + self.steps.len()
    }

    pub fn bytes(&self, cost: Footprint) -> u64 {
        cost.of(self.ops.len(), self.steps.len(), self.keys.len())
    }

    pub fn txn(&self, txn: Txn) -> Op<'h> {
        self.history.op(self.ops[txn as usize] as usize)
    }

    pub fn ops(&self) -> impl Iterator<Item = (Txn, Op<'h>)> {
        (0..self.count()).map(|txn| (txn, self.txn(txn)))
    }

    pub fn step(&self, id: StepId) -> Step<'h> {
        self.steps[id as usize]
    }

    pub fn steps_of(&self, txn: Txn) -> Range<StepId> {
        self.starts[txn as usize]..self.starts[txn as usize + 1]
    }

    pub fn reads(&self) -> impl Iterator<Item = (StepId, Step<'h>)> + Clone {
        (0..).zip(self.steps.iter().copied()).filter(|(_, step)| !step.is_write)
    }

    pub fn writes_to(&self, key: u32) -> impl Iterator<Item = StepId> {
        self.writes.of(key).iter().map(|&(_, write)| write)
    }

    /// The writes of `value` to `key`, in the order of their calls.
    pub fn writes_of(&self, key: u32, value: Value) -> impl Iterator<Item = StepId> + Clone {
        let (writes, wanted) = (self.writes.of(key), hash(value));
        let alike = writes[writes.partition_point(|&(hash, _)| hash < wanted)..].iter();
        let alike = alike.take_while(move |&&(hash, _)| hash == wanted).map(|&(_, write)| write);
        alike.filter(move |&write| self.step(write).value == value)
    }

    pub fn write_of(&self, key: u32, value: Value) -> Option<StepId> {
        self.writes_of(key, value).next()
    }

    /// Whether some value is written twice to `key`.
    pub fn repeats(&self, key: u32) -> bool {
        self.repeats[key as usize]
    }

    pub fn has_repeats(&self) -> bool {
        self.repeats.contains(&true)
    }

    /// The list that a read returned.
    pub fn elements(&self, read: StepId) -> impl Iterator<Item = Value<'h>> {
        let Step { key, value, .. } = self.step(read);
        let is_kept = move |element: &Value| !self.is_excerpt || self.write_of(key, *element).is_some();
        value.items().unwrap_or_default().filter(is_kept)
    }

    pub fn failed(&self, step: StepId) -> bool {
        self.op(step).outcome() == Outcome::Fail
    }

    /// A step of the transaction of `read` on a key that both it and that of `write` write. The key of
    /// `write` must be that of `read`.
    pub fn conflict(&self, read: StepId, write: StepId) -> Option<StepId> {
        if self.step(read).updates() {
            return Some(read);
        }
        let writes = |of: StepId| {
            self.steps_of(self.step(of).txn).take(MAX_PAIRWISE).filter(|&id| self.step(id).is_write)
        };
        writes(read).find(|&own| writes(write).any(|other| self.step(own).key == self.step(other).key))
    }

    pub fn initial(&self, key: u32) -> Version {
        self.steps.len() as u32 + key
    }

    pub fn versions(&self) -> usize {
        self.steps.len() + self.keys.len()
    }

    /// The write that made `version`, unless it is an initial state or [`NONE`].
    pub fn maker(&self, version: Version) -> Option<Step<'h>> {
        self.steps.get(version as usize).copied()
    }

    /// The transaction that a step belongs to.
    pub fn op(&self, step: StepId) -> Op<'h> {
        self.txn(self.step(step).txn)
    }

    /// What sentences call the transaction of a step: `T12`.
    pub fn name(&self, step: StepId) -> String {
        name(self.op(step))
    }

    /// What sentences call the key of a step: `key 4`.
    pub fn key(&self, step: StepId) -> String {
        format!("key {}", self.keys[self.step(step).key as usize].to_text())
    }

    /// The value of a step. A long list keeps its ends: what a read missed would come last.
    pub fn value(&self, step: StepId) -> String {
        let Step { value, is_write, .. } = self.step(step);
        let list = value.items().filter(|_| self.datatype == Datatype::List && !is_write);
        match Vec::from_iter(list.unwrap_or_default())[..] {
            [first, _, _, _, _, .., x, y, z] => {
                format!("[{},...,{},{},{}]", first.brief(), x.brief(), y.brief(), z.brief())
            }
            _ => value.brief(),
        }
    }

    /// What sentences call a write: `T9's 7`.
    pub fn written(&self, write: StepId) -> String {
        format!("{}'s {}", self.name(write), self.value(write))
    }

    /// A step as a clause: `T9 appended 7 to key 4`.
    pub fn clause(&self, step: StepId) -> String {
        let (name, key, value) = (self.name(step), self.key(step), self.value(step));
        match (self.step(step).is_write, self.datatype) {
            (false, _) => format!("{name} read {key} as {value}"),
            (true, Datatype::List) => format!("{name} appended {value} to {key}"),
            (true, Datatype::Register) => format!("{name} wrote {value} to {key}"),
        }
    }
}

pub(super) fn name(txn: Op) -> String {
    format!("T{}", txn.index())
}
