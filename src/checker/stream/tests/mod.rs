//! Seeded comparisons with brute force, worked examples, and what the checkers forget.

mod brute;
mod examples;
mod forgetting;
mod simulation;

use crate::checker::{Budget, Consistency, Judgement, Models, Settings};
use crate::history::History;

fn settings(model: &str) -> Settings {
    match model.strip_prefix("eventual ") {
        Some(model) => Settings { consistency: Some(Consistency::Eventual), ..Settings::new(model) },
        None => Settings::new(model),
    }
}

/// By the checker alone, without the doubts that apply to every model.
fn judge(model: &str, history: &History) -> Judgement {
    let settings = settings(model);
    Models::default().get(&settings.model).unwrap().check(history, &settings, &Budget::default()).unwrap()
}

/// The names of the anomalies, or else the verdict.
fn outcome(judgement: &Judgement) -> String {
    let names: Vec<&str> = judgement.anomalies.iter().map(|anomaly| anomaly.name.as_str()).collect();
    if names.is_empty() { judgement.verdict.to_string() } else { names.join(" ") }
}
