//! `list-append`, `rw-register` and `predicate`: known anomalies by name, and random histories against a brute-force search.

mod anomalies;
mod limits;
mod oracle;
mod predicates;
mod random;
mod simulation;
mod weak_oracle;
mod witnesses;

use chaos::checker::{Budget, Consistency, Judgement, Models, Settings};
use chaos::history::{Error, History};

const LISTS: &str = "list-append";
const PREDICATE: &str = "predicate";
const REGISTERS: &str = "rw-register";

fn try_check(history: &History, model: &str, level: Consistency) -> Result<Judgement, Error> {
    let settings = Settings { consistency: Some(level), ..Settings::new(model) };
    Models::default().check(history, &settings, &Budget::default())
}

fn check(history: &History, model: &str, level: Consistency) -> Judgement {
    try_check(history, model, level).unwrap()
}
