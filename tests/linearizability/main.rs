//! The linearizability models, through the library.

mod long;
mod models;
#[path = "../support/simulate.rs"]
#[expect(dead_code, reason = "it also simulates other models")]
mod simulate;
mod witnesses;

use chaos::checker::{Budget, Judgement, Models, Settings};
use chaos::history::History;

fn check(history: &History, settings: &Settings) -> Judgement {
    Models::default().check(history, settings, &Budget::default()).unwrap()
}
