//! The objects of a history that are checked apart: by their `key` fields, or by the pairs of `--independent`.
//!
//! [`split`](fn@split) finds the operations on each key, and [`Verdicts`] joins the keys' judgements into one.
//! [`judge_each`] does both.

mod each;
mod split;
mod values;
mod verdicts;

pub use each::judge_each;
pub use split::{Key, ops, size, split};
pub use values::{argument, result};
pub use verdicts::Verdicts;
