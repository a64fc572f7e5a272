//! The records of the nemesis, as notes and as spans of time.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::op::RecordMark;
use super::{Aside, Error, History, Note, NoteAt, Value, seconds};

/// The `f` of a nemesis record whose value is the state before the first operation.
pub(super) const INITIAL: &str = "initial";

/// A fault, from its injection until it was undone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FaultSpan {
    /// Its kind, such as `partition` or `kill`.
    pub name: String,
    /// The nodes that it struck, if the history says.
    pub nodes: Vec<String>,
    /// What it did, as in `n1 n2 | n3 n4 n5`. It may be empty.
    pub detail: String,
    /// Whether it was seen to take hold, if the history says.
    pub held: Option<bool>,
    /// The position of the record that began it.
    pub start_index: u64,
    /// The time of that record, in nanoseconds from the start.
    pub start_time: Option<u64>,
    /// The position of the record that ended it. `None` if it lasted to the end of the history.
    pub end_index: Option<u64>,
    /// The time of that record.
    pub end_time: Option<u64>,
}

impl FaultSpan {
    fn new(name: &str, nodes: Vec<String>, detail: String, start: RecordMark) -> Self {
        let (start_index, start_time) = (start.index.into(), start.time());
        let name = name.to_owned();
        Self { name, nodes, detail, held: None, start_index, start_time, end_index: None, end_time: None }
    }

    fn end(&mut self, end: RecordMark) {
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

/// The verbs that undo a fault in Jepsen's tests, each with the verbs of the faults that it undoes.
const UNDOES: [(&str, &[&str]); 8] = [
    ("stop", &["start", "partition"]),
    ("heal", &["start", "partition", "isolate"]),
    ("start", &["kill", "stop"]),
    ("restart", &["kill", "stop"]),
    ("resume", &["pause"]),
    ("unpause", &["pause"]),
    ("reset", &["bump"]),
    ("fast", &["slow", "flaky"]),
];

/// The `f` of a Jepsen action: `kill-pd` is the verb `kill` and the object `pd`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NemesisAction<'a> {
    verb: &'a str,
    object: &'a str,
}

impl<'a> NemesisAction<'a> {
    fn new(f: &'a str) -> Self {
        let (verb, object) = f.split_once('-').unwrap_or((f, ""));
        Self { verb, object }
    }

    /// `stop-partition` undoes `start-partition-ring` and `partition`, and `resume` any pause.
    fn undoes(self, fault: Self) -> bool {
        let is_opposite =
            UNDOES.iter().any(|(undo, faults)| *undo == self.verb && faults.contains(&fault.verb));
        is_opposite
            && (fault.object.starts_with(self.object)
                || fault.verb == self.object
                || self.object == "network")
    }

    fn lasts(self) -> bool {
        UNDOES.iter().any(|(_, faults)| faults.contains(&self.verb))
    }

    /// Whether it undoes faults. `start-partition` is a fault, but `start-pd` is a remedy if `pd` is among the
    /// servers that the test has `killed`. It is the other way round for `stop`.
    fn is_remedy(self, killed: &FxHashSet<&str>) -> bool {
        let is_of_server = killed.contains(self.object);
        match self.verb {
            "start" => is_of_server,
            "stop" => !is_of_server,
            verb => UNDOES.iter().any(|(undo, _)| *undo == verb),
        }
    }
}

/// Jepsen records each action twice, as it begins and as it ends, and only its name tells what it undoes.
fn jepsen_faults(history: &History, asides: &[&Aside]) -> Vec<FaultSpan> {
    let actions = asides.iter().map(|aside| NemesisAction::new(&aside.f));
    let killed = actions.filter(|action| action.verb == "kill").map(|action| action.object).collect();
    let mut faults: Vec<FaultSpan> = Vec::new();
    let mut lasting = FxHashMap::<NemesisAction, Vec<usize>>::default();
    let mut ever_undone = FxHashSet::default();
    for records in asides.chunk_by(|a, b| a.f == b.f).flat_map(|same| same.chunks(2)) {
        let (first, last) = (records[0], records[records.len() - 1]);
        let action = NemesisAction::new(&first.f);
        if action.is_remedy(&killed) {
            for (undone, ended) in lasting.extract_if(|fault, _| action.undoes(*fault)) {
                ended.into_iter().for_each(|fault| faults[fault].end(last.mark));
                ever_undone.insert(undone);
            }
        } else if action.verb != "check" {
            let value = history.value_at(last.mark);
            let detail = if value.is_null() { String::new() } else { value.brief().replace('"', "") };
            let name = first.f.strip_prefix("start-").unwrap_or(&first.f);
            let name = if name == "start" { "fault" } else { name };
            let mut fault = FaultSpan::new(name, nodes(value), detail, first.mark);
            if action.lasts() {
                lasting.entry(action).or_default().push(faults.len());
            } else {
                fault.end(last.mark);
            }
            faults.push(fault);
        }
    }
    // A fault that strikes again and again must have been undone in between, if by a name unknown here.
    let never_undone = lasting.iter().filter(|(action, _)| !ever_undone.contains(*action));
    for pair in never_undone.flat_map(|(_, strikes)| strikes.windows(2)) {
        let FaultSpan { start_index, start_time, .. } = faults[pair[1]];
        (faults[pair[0]].end_index, faults[pair[0]].end_time) = (Some(start_index), start_time);
    }
    faults
}

/// Most of Jepsen's faults answer with a map from each node to what happened there.
fn nodes(value: Value) -> Vec<String> {
    let map = value.items().and_then(Iterator::last).unwrap_or(value);
    map.entries().into_iter().flatten().map(|(node, _)| node.to_text()).collect()
}
