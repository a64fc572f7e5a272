//! A history in, a verdict and its witness out. Synchronous, and free of I/O.

mod admission;
mod budget;
mod consistency;
mod doubts;
mod evidence;
mod isolation;
mod judgement;
mod keys;
mod linear;
mod models;
mod outcome;
mod settings;
mod stream;
mod tally;
mod witness;

pub(crate) use budget::Limits;
pub use budget::{Budget, Exhausted};
pub use consistency::Consistency;
pub use judgement::{Anomaly, Case, Dependency, Judgement, Onset, OpView, Picture, Verdict};
pub use linear::Model;
pub use models::{Checker, Models};
pub use outcome::{Crashes, Expectation, Status};
pub use settings::Settings;
