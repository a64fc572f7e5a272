//! Searches that make plans, run them, and read the outcomes.

pub mod shrink;
