//! Plays the calls and results of one object to a checker, in the order of their records.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::checker::{Budget, Consistency, Exhausted, Judgement, Settings, keys};
use crate::history::{Error, History, Note, Op, Outcome, Value};

/// The budget is consulted once in so many operations.
const STRIDE: usize = 1024;

/// A checker that hears of each record once.
///
/// At a call it may look at the result. So it can follow a run, if it trails by the operations in flight.
pub trait Follower<'h> {
    /// Any operation begins, whatever its outcome.
    fn call(&mut self, op: Op<'h>) -> Result<(), Halt>;

    /// An operation that is `ok` ends.
    fn acknowledge(&mut self, op: Op<'h>) -> Result<(), Halt>;

    /// About how much memory it holds.
    fn bytes(&self) -> usize;

    fn finish(self) -> Result<Judgement, Halt>;
}

/// Why a [`Follower`] gives no verdict.
pub enum Halt {
    Refused(Error),
    Exhausted(Exhausted),
    /// What it has kept is not enough, and the check must start again in a way that keeps more.
    Undecided,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl Halt {
    pub fn into_judgement(self) -> Result<Judgement, Error> {
        match self {
            Self::Refused(error) => Err(error),
            Self::Exhausted(why) => Ok(Judgement::unknown(format!("The check did not finish: {why}."))),
            Self::Undecided => Ok(Judgement::unknown("The operations do not tell which of them saw which.")),
        }
    }
}

/// The operations on one queue, log or lock, and how they are to be judged.
pub struct Subject<'h> {
    pub history: &'h History,
    /// `None` for all of them.
    ids: Option<&'h [u32]>,
    settings: &'h Settings,
    budget: &'h Budget,
    /// The position of the note that the final reads begin.
    healed_at: Option<u64>,
}

impl<'h> Subject<'h> {
    pub fn new(
        history: &'h History,
        ids: Option<&'h [u32]>,
        settings: &'h Settings,
        budget: &'h Budget,
    ) -> Self {
        let healed_at = history.notes().iter().rfind(|at| at.note == Note::FinalReads).map(|at| at.index);
        Self { history, ids, settings, budget, healed_at }
    }

    /// In the order of their calls. Beside [`follow`](Self::follow), only a witness may look back with this.
    pub fn ops(&self) -> impl Iterator<Item = Op<'h>> {
        keys::ops(self.history, self.ids)
    }

    pub fn argument(&self, op: Op<'h>) -> Value<'h> {
        keys::argument(op, self.settings.independent)
    }

    pub fn result(&self, op: Op<'h>) -> Result<Value<'h>, Error> {
        keys::result(op, self.settings.independent)
    }

    pub fn is_linearizable(&self) -> bool {
        self.settings.consistency != Some(Consistency::Eventual)
    }

    /// Whether `op` came after all had settled, so that it must be fresh at every level.
    pub fn is_final(&self, op: Op) -> bool {
        match self.healed_at {
            Some(healed_at) => op.index() > healed_at,
            None => op.field("final?").and_then(Value::as_bool) == Some(true),
        }
    }

    pub fn follow(&self, mut follower: impl Follower<'h>) -> Result<Judgement, Halt> {
        let mut open = BinaryHeap::<Reverse<(u64, usize)>>::new();
        for (count, op) in self.ops().enumerate() {
            while let Some(&Reverse((_, id))) = open.peek().filter(|Reverse((end, _))| *end < op.index()) {
                open.pop();
                follower.acknowledge(self.history.op(id))?;
            }
            if count % STRIDE == 0 {
                self.budget.allows(self.history.size() + follower.bytes() as u64).map_err(Halt::Exhausted)?;
            }
            follower.call(op)?;
            let end = op.return_index().filter(|_| op.outcome() == Outcome::Ok);
            open.extend(end.map(|end| Reverse((end, op.id()))));
        }
        while let Some(Reverse((_, id))) = open.pop() {
            follower.acknowledge(self.history.op(id))?;
        }
        follower.finish()
    }
}

/// About the memory that a map takes for so many entries, with the room that it keeps for more.
pub fn bytes_of<Entry>(entries: usize) -> usize {
    2 * entries * size_of::<Entry>()
}
