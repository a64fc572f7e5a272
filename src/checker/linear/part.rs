//! The operations on one key, as a model receives them.

use super::engine::{Conclusion, Meter, Rules, SearchPace, Timeline, search};
use crate::checker::{Anomaly, Exhausted, Settings, keys};
use crate::history::{Error, History, Op, Value};

/// A kind of object, of which each key of a history is one.
pub trait ObjectKind: Send + Sync {
    /// What a pass proves, as the end of a sentence about the operations.
    fn proves(&self, _settings: &Settings) -> &'static str {
        "are linearizable"
    }

    /// A key of the model's own, beside the history's.
    fn key(&self, _op: Op, _independent: bool) -> Result<Option<String>, Error> {
        Ok(None)
    }

    fn check(&self, part: &Part) -> Result<KeyVerdict, Error>;
}

/// The verdict on one key.
pub enum KeyVerdict {
    Valid,
    Invalid(Vec<Anomaly>),
    /// Nothing is wrong before the operation with this id. With no reason, more effort may decide.
    Undecided {
        at: u32,
        why: Option<Exhausted>,
    },
}

/// The operations on one key.
pub struct Part<'h> {
    pub history: &'h History,
    pub settings: &'h Settings,
    pub meter: Meter<'h>,
    pub pace: SearchPace,
    /// `None` is the whole history.
    pub ids: Option<&'h [u32]>,
}

impl<'h> Part<'h> {
    pub fn ops(&self) -> impl ExactSizeIterator<Item = Op<'h>> + DoubleEndedIterator + Clone + use<'h> {
        keys::ops(self.history, self.ids)
    }

    pub fn op(&self, id: u32) -> Op<'h> {
        self.history.op(id as usize)
    }

    /// What `op` was called with, less its key.
    #[inline]
    pub fn argument(&self, op: Op<'h>) -> Value<'h> {
        keys::argument(op, self.settings.independent)
    }

    /// What an `op` that succeeded returned, less its key.
    #[inline]
    pub fn result(&self, op: Op<'h>) -> Result<Value<'h>, Error> {
        keys::result(op, self.settings.independent)
    }

    pub fn timeline<O>(
        &self,
        parse: impl FnMut(Op<'h>) -> Result<Option<O>, Error>,
    ) -> Result<Timeline<O>, Error> {
        Timeline::new(self.ops(), parse)
    }

    pub fn search<R: Rules>(&self, rules: &R, timeline: &Timeline<R::Op>) -> Conclusion<R::State> {
        search(rules, timeline, &self.meter, self.pace)
    }

    /// The same operations, for searches that give up if they are hard.
    pub fn briefly(&self) -> Self {
        Self { meter: self.meter.clone(), pace: self.pace.brief(), ..*self }
    }

    /// Whether another tool recorded the history, so that it may follow other conventions. Only chaos
    /// writes notes.
    pub fn is_foreign(&self) -> bool {
        self.history.notes().is_empty()
    }
}
