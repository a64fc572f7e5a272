//! The records of the nemesis, as notes and as spans of time.

use std::fmt;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::op::Mark;
use super::{Aside, Error, History, Note, NoteAt, Value, seconds};

/// The `f` of a nemesis record whose value is the state before the first operation.
pub(super) const INITIAL: &str = "initial";

/// A fault, from its injection until it was undone.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultSpan {
    pub name: String,
    pub nodes: Vec<String>,
    pub detail: String,
    /// Whether it was seen to take hold, if the history says.
    pub held: Option<bool>,
    pub start_index: u64,
    pub start_time: Option<u64>,
    /// `None` if it lasted to the end of the history.
    pub end_index: Option<u64>,
    pub end_time: Option<u64>,
}

impl FaultSpan {
    fn new(name: &str, nodes: Vec<String>, detail: String, start: Mark) -> Self {
        let (start_index, start_time) = (start.index.into(), start.time());
        let name = name.to_owned();
        Self { name, nodes, detail, held: None, start_index, start_time, end_index: None, end_time: None }
    }

    fn end(&mut self, end: Mark) {
        (self.end_index, self.end_time) = (Some(end.index.into()), end.time());
    }
}

/// Reads like `partition (n1 n2 | n3 n4 n5) from 10.000 s to 20.000 s`.
impl fmt::Display for FaultSpan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.detail.is_empty() {
            write!(f, " ({})", self.detail)?;
        }
        for (word, time) in [("from", self.start_time), ("to", self.end_time)] {
            if let Some(time) = time {
                write!(f, " {word} {}", seconds(time))?;
            }
        }
        Ok(())
    }
}

/// Fills in the notes, the faults and the initial state.
pub(super) fn interpret(history: &mut History) -> Result<(), Error> {
    let (mut notes, mut foreign, mut initial) = (Vec::new(), Vec::new(), None);
    let mut faults = Vec::new();
    let mut by_id = FxHashMap::default();
    for aside in &history.asides {
        let (mark, value) = (aside.mark, history.value_at(aside.mark));
        if aside.f == INITIAL {
            initial.get_or_insert_with(|| value.to_json());
            continue;
        }
        let note = match serde_json::from_value(json!({ "f": aside.f, "value": value })) {
            Ok(note) => note,
            // To pass over a damaged note could turn `unknown` into `valid`.
            Err(error) if aside.f == "doubt" || aside.f == "verify" && value.get("held").is_some() => {
                return Err(Error::at(mark.line, format!("this `{}` note is malformed: {error}", aside.f)));
            }
            Err(_) => {
                foreign.push(aside);
                continue;
            }
        };
        match &note {
            Note::Inject { id, fault, nodes, detail } => {
                by_id.insert(*id, faults.len());
                faults.push(FaultSpan::new(fault, nodes.clone(), detail.clone(), mark));
            }
            Note::Verify { id, held, .. } if by_id.contains_key(id) => faults[by_id[id]].held = Some(*held),
            Note::Heal { id } if by_id.contains_key(id) => faults[by_id[id]].end(mark),
            _ => {}
        }
        notes.push(NoteAt { index: mark.index.into(), time: mark.time(), note });
    }
    faults.extend(jepsen_faults(history, &foreign));
    faults.sort_by_key(|fault| fault.start_index);
    history.initial = initial.or(history.initial.take());
    (history.notes, history.faults) = (notes, faults);
    Ok(())
}

/// Jepsen records each action twice, as it begins and as it ends, and only its name tells what it undoes.
fn jepsen_faults(history: &History, asides: &[&Aside]) -> Vec<FaultSpan> {
    let kills = asides.iter().any(|aside| aside.f == "kill");
    let mut faults: Vec<FaultSpan> = Vec::new();
    let mut lasting: FxHashMap<String, Vec<usize>> = FxHashMap::default();
    for action in asides.chunk_by(|a, b| a.f == b.f).flat_map(|same| same.chunks(2)) {
        let (first, last) = (action[0], action[action.len() - 1]);
        let undone = match first.f.as_str() {
            "start" if kills => Some("kill".to_owned()),
            "heal" => Some("partition".to_owned()),
            f => [("stop", "start"), ("resume", "pause"), ("restart", "kill"), ("reset", "bump")]
                .iter()
                .find_map(|(undo, fault)| Some(format!("{fault}{}", f.strip_prefix(undo)?))),
        };
        if let Some(ended) = undone.as_ref().and_then(|name| lasting.remove(name)) {
            ended.into_iter().for_each(|fault| faults[fault].end(last.mark));
        } else if undone.is_none() {
            let value = history.value_at(last.mark);
            let detail = if value.is_null() { String::new() } else { value.brief().replace('"', "") };
            let name = first.f.strip_prefix("start-").unwrap_or(&first.f);
            let mut fault = FaultSpan::new(
                if name == "start" { "fault" } else { name },
                nodes(value),
                detail,
                first.mark,
            );
            if ["start", "pause", "kill", "bump", "partition"].iter().any(|verb| first.f.starts_with(verb)) {
                lasting.entry(first.f.clone()).or_default().push(faults.len());
            } else {
                fault.end(last.mark);
            }
            faults.push(fault);
        }
    }
    faults
}

/// Most of Jepsen's faults answer with a map from each node to what happened there.
fn nodes(value: Value) -> Vec<String> {
    let map = value.items().and_then(Iterator::last).unwrap_or(value);
    map.entries().into_iter().flatten().map(|(node, _)| node.to_text()).collect()
}
