//! A history as one flat table of reads and writes.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::effort::Footprint;
use super::groups::Groups;
use crate::history::{History, Op, Outcome, Value};

/// A transaction's position in the table, which is the order of the calls.
pub(super) type Txn = u32;
/// A step's position in the table.
pub(super) type StepId = u32;
/// The write that made a version or, above all steps, the initial state of a key.
pub(super) type Version = u32;

pub(super) const NONE: u32 = u32::MAX;
/// How many steps of a transaction are compared with those of another. The limit keeps the check linear.
pub(super) const MAX_PAIRWISE: usize = 32;

/// What each key holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Datatype {
    List,
    Register,
}

/// How a step touches its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Write,
    /// A read that names the key.
    Read,
    /// A select returned the key's row.
    Row,
    /// It did so although the key is not in its range.
    RowOutOfRange,
    /// It did so for a second time.
    RowAgain,
    /// The key is in the range of a select that did not return it.
    Gap,
}

/// A write, or a read by a transaction that is `ok`. Other reads are no evidence.
#[derive(Clone, Copy)]
pub(super) struct Step<'h> {
    pub value: Value<'h>,
    pub txn: Txn,
    pub key: u32,
    own_write: StepId,
    pub access: Access,
    /// It is part of the same select as the step before it, so the two happen at once.
    is_joined: bool,
    /// Its transaction writes this key later.
    pub written_later: bool,
}

impl Step<'_> {
    pub fn is_write(self) -> bool {
        self.access == Access::Write
    }

    /// Whether it is its transaction's last write to the key, which is the one that others may see.
    pub fn is_final_write(self) -> bool {
        self.is_write() && !self.written_later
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
    /// A copy of each one's outcome, which is asked for at every read.
    outcomes: Vec<Outcome>,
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
pub(super) struct Table<'h> {
    steps: Vec<Step<'h>>,
    keys: Vec<Value<'h>>,
    ops: Vec<u32>,
    starts: Vec<StepId>,
    /// The number of each key. Most keys are integers, which are quicker to look up as such.
    numbers: (FxHashMap<i64, u32>, FxHashMap<Value<'h>, u32>),
    /// For each key, the last step that wrote it.
    last_writes: Vec<StepId>,
    /// Each write under its key, with the hash of its value.
    writes: Vec<(u32, (u32, StepId))>,
}

impl<'h> Table<'h> {
    pub fn begin(&mut self, op: Op) {
        self.ops.push(op.id() as u32);
        self.starts.push(self.steps.len() as u32);
    }

    pub fn push(&mut self, access: Access, key: Value<'h>, value: Value<'h>) {
        let add = || {
            self.keys.push(key);
            self.last_writes.push(NONE);
            self.keys.len() as u32 - 1
        };
        let key = *match key.as_i64() {
            Some(int) => self.numbers.0.entry(int).or_insert_with(add),
            None => self.numbers.1.entry(key).or_insert_with(add),
        };
        let txn = self.ops.len() as Txn - 1;
        let last_write = &mut self.last_writes[key as usize];
        let own_write = if *last_write >= self.starts[txn as usize] { *last_write } else { NONE };
        if access == Access::Write {
            *last_write = self.steps.len() as u32;
            self.writes.push((key, (hash(value), *last_write)));
        }
        self.steps.push(Step { value, txn, key, own_write, access, is_joined: false, written_later: false });
    }

    pub fn next_step(&self) -> StepId {
        self.steps.len() as StepId
    }

    /// Makes one statement of the steps from the `first` on.
    pub fn join_from(&mut self, first: StepId) {
        self.steps[first as usize..].iter_mut().skip(1).for_each(|step| step.is_joined = true);
    }

    pub fn bytes(&self, cost: Footprint) -> u64 {
        cost.of(self.ops.len(), self.steps.len(), self.keys.len())
    }

    pub fn end(&mut self) {
        let first = self.starts[self.starts.len() - 1];
        for (id, step) in (first..).zip(&mut self.steps[first as usize..]) {
            step.written_later = (id + 1..NONE).contains(&self.last_writes[step.key as usize]);
        }
    }

    pub fn finish(self, history: &'h History, datatype: Datatype) -> Transactions<'h> {
        let Self { steps, keys, ops, mut starts, writes, .. } = self;
        starts.push(steps.len() as u32);
        let mut writes = Groups::new(keys.len(), writes.iter().copied());
        (0..writes.count()).for_each(|key| writes.of_mut(key).sort_unstable());
        let outcomes = ops.iter().map(|&id| history.op(id as usize).outcome()).collect();
        let (repeats, is_excerpt) = (Vec::new(), false);
        let txns = Transactions {
            history,
            datatype,
            steps,
            keys,
            ops,
            outcomes,
            starts,
            writes,
            repeats,
            is_excerpt,
        };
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
    /// The history of some transactions, in ascending order, on some keys. It leaves out whatever rests
    /// on the others, so a level that the excerpt breaks is broken by the whole.
    pub fn excerpt(&self, chosen: &[Txn], keeps_key: impl Fn(u32) -> bool) -> Self {
        let is_chosen = |write| chosen.binary_search(&self.step(write).txn).is_ok();
        let stands_alone = |step: Step| self.writes_of(step.key, step.value).all(is_chosen);
        let is_sound = |step: Step| match self.datatype {
            Datatype::Register => step.is_write() || stands_alone(step),
            // A read keeps its list, and `elements` skips those whose appends are gone.
            Datatype::List => !step.is_write() || stands_alone(step),
        };
        Self {
            is_excerpt: true,
            ..self.copy(chosen.iter().copied(), |step| keeps_key(step.key) && is_sound(step))
        }
    }

    /// The history as Adya's repeatable read sees it, which allows phantoms: a select reads only the rows
    /// that it returns, and those that its own transaction wrote.
    pub fn without_gaps(&self) -> Self {
        self.copy(0..self.count(), |step| step.access != Access::Gap || step.own_write().is_some())
    }

    pub fn has_gaps(&self) -> bool {
        self.steps.iter().any(|step| step.access == Access::Gap)
    }

    fn copy(&self, chosen: impl Iterator<Item = Txn>, keeps: impl Fn(Step) -> bool) -> Self {
        let mut table = Table::default();
        for txn in chosen {
            table.begin(self.txn(txn));
            let mut is_joined = false;
            for step in self.steps_of(txn).map(|id| self.step(id)) {
                is_joined &= step.is_joined;
                if keeps(step) {
                    table.push(step.access, self.keys[step.key as usize], step.value);
                    table.join_from(table.next_step() - 1 - StepId::from(is_joined));
                    is_joined = true;
                }
            }
            table.end();
        }
        table.finish(self.history, self.datatype)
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

    /// The first step of the statement that `step` is part of. Only a select has several.
    pub fn statement_of(&self, step: StepId) -> StepId {
        (0..=step).rfind(|&id| !self.step(id).is_joined).unwrap_or(step)
    }

    pub fn reads(&self) -> impl Iterator<Item = (StepId, Step<'h>)> + Clone {
        (0..).zip(self.steps.iter().copied()).filter(|(_, step)| !step.is_write())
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
        self.outcome(step) == Outcome::Fail
    }

    /// That of the transaction that a step belongs to.
    pub fn outcome(&self, step: StepId) -> Outcome {
        self.outcomes[self.step(step).txn as usize]
    }

    /// A step of the transaction of `read` on a key that both it and that of `write` write. The key of
    /// `write` must be that of `read`.
    pub fn conflict(&self, read: StepId, write: StepId) -> Option<StepId> {
        if self.step(read).updates() {
            return Some(read);
        }
        let writes = |of: StepId| {
            self.steps_of(self.step(of).txn).take(MAX_PAIRWISE).filter(|&id| self.step(id).is_write())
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
}
