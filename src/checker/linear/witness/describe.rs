use crate::checker::linear::engine::{Role, Rules};

/// What a witness needs to know of a model in order to talk about it.
pub trait Describe: Rules {
    /// The words before a state in a sentence, such as "the register was".
    fn was(&self) -> &'static str;

    /// The state as text, or `None` if it is not known. Parts that `culprit` does not touch may be left out.
    fn show(&self, state: &Self::State, culprit: &Self::Op) -> Option<String>;

    fn is_read(&self, op: &Self::Op) -> bool {
        self.role(op) == Role::Read
    }

    /// The state in which `op` took effect, if it is legal in only one.
    fn expects(&self, op: &Self::Op) -> Option<Self::State> {
        self.leaves(op).filter(|_| self.is_read(op))
    }

    /// What a write that is legal in many states asks of them, as a predicate: "needs at least 7 in account 0".
    fn condition(&self, _op: &Self::Op) -> Option<String> {
        None
    }

    /// False if `write` changes only parts of the state that `culprit` does not depend on.
    fn bears_on(&self, _write: &Self::Op, _culprit: &Self::Op) -> bool {
        true
    }

    /// Whether `op` is a read that saw all that the read `culprit` saw, and more that was added after it.
    fn extends(&self, _op: &Self::Op, _culprit: &Self::Op) -> bool {
        false
    }

    /// A sentence on where the result of `culprit` departs from the nearest of the `legal` states.
    fn contrast(&self, _culprit: &Self::Op, _legal: &[Self::State]) -> Option<String> {
        None
    }
}
