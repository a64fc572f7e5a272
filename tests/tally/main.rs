//! `set` and `counter`.

mod brute;
mod examples;
