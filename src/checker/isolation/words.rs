//! What sentences call transactions, keys and steps.

use super::transactions::{Access, Datatype, Step, StepId, Transactions};
use crate::history::Op;

impl Transactions<'_> {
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
        let Step { value, access, .. } = self.step(step);
        let list = value.items().filter(|_| self.datatype == Datatype::List && access != Access::Write);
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
        match (self.step(step).access, self.datatype) {
            (Access::Write, Datatype::List) => format!("{name} appended {value} to {key}"),
            (Access::Write, Datatype::Register) => format!("{name} wrote {value} to {key}"),
            (Access::Read, _) => format!("{name} read {key} as {value}"),
            (Access::Gap, _) => format!("{name} selected a range and got no row for {key}"),
            _ => format!("{name} selected a range and got {key} as {value}"),
        }
    }
}

pub(super) fn name(txn: Op) -> String {
    format!("T{}", txn.index())
}
