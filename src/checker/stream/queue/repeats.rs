//! A queue that may hold two equal messages at once. No quick way is known to decide that, so the general
//! search for a linearization takes over.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::Value;

use crate::checker::{Budget, Checker, Consistency, Judgement, Model, Settings, Verdict, linear};
use crate::history::{Error, History};

const CAUSE: &str = "A message was enqueued while an equal one may still have been in the queue";
const REMEDY: &str = "make each message unique";

pub fn search(history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
    if settings.consistency == Some(Consistency::Eventual) {
        return Ok(Judgement::unknown(format!("{CAUSE}, which `eventual` cannot judge; {REMEDY}.")));
    }
    let settings = Settings { consistency: None, ..settings.clone() };
    let mut judgement = linear::checker(Fifo).check(history, &settings, budget)?;
    // The search takes a drain for one step, while a real one lets other operations come between its messages.
    if judgement.verdict == Verdict::Invalid && history.counts_by_f().any(|(f, _)| f == "drain") {
        return Ok(Judgement::unknown(format!("{CAUSE}, so that a drain cannot be judged; {REMEDY}.")));
    }
    judgement.notes.push(format!("{CAUSE}, so every order had to be searched; for a quick check, {REMEDY}."));
    Ok(judgement)
}

struct Fifo;

#[derive(Deserialize)]
struct QueueCall {
    f: String,
    value: Value,
}

impl Model for Fifo {
    type State = VecDeque<Value>;
    type Request = QueueCall;
    type Response = Value;

    fn initial(&self) -> Self::State {
        VecDeque::new()
    }

    fn step(&self, queue: &Self::State, call: &QueueCall, response: Option<&Value>) -> Option<Self::State> {
        let mut queue = queue.clone();
        let taken = match call.f.as_str() {
            "enqueue" => {
                let message = Some(&call.value).filter(|value| !value.is_null()).or(response)?;
                queue.push_back(message.clone());
                return Some(queue);
            }
            "dequeue" => queue.pop_front().unwrap_or_default(),
            "drain" => queue.drain(..).collect(),
            _ => return None,
        };
        response.is_none_or(|response| *response == taken).then_some(queue)
    }
}
