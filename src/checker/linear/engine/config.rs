use super::pool::OpClass;
use super::slots::Slots;

/// A configuration: one way in which the history so far could have happened, reduced to what matters
/// for the rest of it.
#[derive(Clone, Hash)]
pub struct Config<S> {
    pub state: S,
    /// The open operations that have taken effect.
    pub done: Slots,
    /// When the last overwrite took effect. An operation called before then can still be put just before
    /// it, where it leaves no trace, so there is no need to guess at the time whether it was.
    pub last_overwrite: u32,
    /// When the state became known, in a sweep that did not know it from the start. A write called
    /// before then may already be part of that state, so it may be skipped.
    pub optional_before: u32,
    /// The timed-out operations that it used, sorted, apart from those that every configuration used.
    pub spent: Vec<OpClass>,
}
