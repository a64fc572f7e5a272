//! The values of a witness as text. A large one keeps the parts that the argument uses.
//!
//! Any checker's sentences tell which those are: the keys and accounts that they name, and the values that
//! they quote. Failing that, it is the parts in which the operations of the witness differ.

use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::checker::{OpView, Picture};

/// A transaction, list or map of no more parts than this is shown whole.
const SHORT: usize = 8;
/// A longer one keeps at most this many parts.
const MOST_PARTS: usize = 10;
/// A sentence that quotes a list or a map of more bytes than this is not about each thing in it.
const LONGEST_QUOTE: usize = 40;

/// How much a part matters. Of a large value, the parts that matter most are kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bearing {
    None,
    /// It tells the reader where they are: the end of a list, or the neighbour of a missing element.
    Context,
    /// Another operation has the same key, or another value in its place.
    Shared,
    /// It is on a key that the argument names, or it is not what it could have been.
    Involved,
    /// The argument quotes it.
    Quoted,
}

/// A step of a transaction, or a count of the steps left out at this place.
pub struct Piece {
    pub text: String,
    pub is_involved: bool,
}

pub struct Values<'a> {
    operations: Vec<&'a OpView>,
    /// The culprit's value, and the first that it could have had.
    wrong_and_legal: Option<(&'a Value, Value)>,
    /// The keys and accounts that the argument is about.
    keys: FxHashSet<String>,
    /// Every word of its sentences.
    words: FxHashSet<String>,
}

impl<'a> Values<'a> {
    pub(super) fn new<'s>(
        operations: &[&'a OpView],
        picture: &Picture,
        sentences: impl Iterator<Item = &'s str>,
        keys: impl Iterator<Item = &'s str>,
    ) -> Self {
        let mut keys: FxHashSet<_> = keys.map(str::to_owned).collect();
        let words: Vec<_> = sentences.flat_map(words).collect();
        let named = words.windows(2).filter(|pair| ["key", "account"].contains(&&*pair[0].to_lowercase()));
        keys.extend(named.map(|pair| pair[1].clone()));
        let wrong_and_legal = match picture {
            Picture::Timeline { culprit, legal } => {
                let wrong = operations.iter().find(|op| op.index == *culprit).map(|op| &op.value);
                wrong.zip(legal.first().and_then(|legal| serde_json::from_str(legal).ok()))
            }
            _ => None,
        };
        Self { operations: operations.to_vec(), wrong_and_legal, keys, words: words.into_iter().collect() }
    }

    /// `read 3`, `cas [1, 2]`, or for a transaction `r 3 [1], append 3 2`.
    pub fn action(&self, op: &OpView) -> String {
        match &op.value {
            _ if is_transaction(op) => join(self.steps(op, |key| self.keys.contains(key))),
            Value::Null if op.outcome != "ok" || ["acquire", "release"].contains(&op.f.as_str()) => {
                op.f.clone()
            }
            value => format!("{} {}", op.f, self.value(value)).trim_start().to_owned(),
        }
    }

    /// An operation's value, or one that it could have had.
    pub fn value(&self, value: &Value) -> String {
        self.abridged(value, &self.operations.iter().map(|op| &op.value).collect::<Vec<_>>())
    }

    /// The steps of a transaction. Those on the keys that `is_involved` accepts are kept first.
    pub fn steps(&self, op: &OpView, is_involved: impl Fn(&str) -> bool) -> Vec<Piece> {
        let others = self.operations.iter().filter(|other| other.index != op.index);
        let others: Vec<_> = others.flat_map(|other| steps(other)).collect();
        let other_keys: FxHashSet<_> = others.iter().map(|step| &step[1]).collect();
        let steps = steps(op);
        let bearing = |step: &Value| match keys_of(step).any(|key| is_involved(&key)) {
            true if self.words.contains(&bare(&step[2])) => Bearing::Quoted,
            true => Bearing::Involved,
            false if other_keys.contains(&step[1]) => Bearing::Shared,
            false => Bearing::None,
        };
        let mut bearings: Vec<_> = steps.iter().map(bearing).collect();
        // Two large transactions share many keys by chance, so those count only if no key is named.
        if bearings.iter().any(|&bearing| bearing >= Bearing::Involved) {
            bearings.iter_mut().filter(|it| **it == Bearing::Shared).for_each(|it| *it = Bearing::None);
        }
        abridge(&bearings, |place| match steps[place].as_array().map(Vec::as_slice) {
            Some([Value::String(f), key, value]) => {
                let on_key = others.iter().filter(|other| other[1] == *key).map(|other| &other[2]);
                format!("{f} {} {}", bare(key), self.abridged(value, &on_key.collect::<Vec<_>>()))
            }
            _ => self.abridged(&steps[place], &[]),
        })
    }

    /// JSON without the quotes of its keys. `peers` are the values that a reader will compare it with.
    fn abridged(&self, value: &Value, peers: &[&Value]) -> String {
        match value {
            Value::Array(items) => {
                let bearings = self.bearings_in_list(items, peers);
                format!("[{}]", join(abridge(&bearings, |place| self.abridged(&items[place], &[]))))
            }
            Value::Object(fields) => {
                let fields: Vec<_> = fields.iter().collect();
                let bearings: Vec<_> =
                    fields.iter().map(|(key, _)| self.bearing_in_map(key, peers)).collect();
                let field =
                    |place: usize| format!("{}: {}", fields[place].0, self.abridged(fields[place].1, &[]));
                format!("{{{}}}", join(abridge(&bearings, field)))
            }
            _ => value.to_string(),
        }
    }

    fn bearings_in_list(&self, items: &[Value], peers: &[&Value]) -> Vec<Bearing> {
        let lists = peers.iter().filter_map(|peer| peer.as_array());
        let parting = |list: &Vec<Value>| items.iter().zip(list).position(|(a, b)| a != b);
        let partings: Vec<_> = lists.filter_map(parting).collect();
        let is_quoted =
            |number: Option<i64>| number.is_some_and(|number| self.words.contains(&number.to_string()));
        let bearing = |(place, item): (usize, &Value)| {
            let is_beside_quoted =
                [-1, 1].iter().any(|&by| is_quoted(item.as_i64().and_then(|it| it.checked_add(by))));
            if self.is_wrong(place) {
                Bearing::Quoted
            } else if self.words.contains(&bare(item)) || partings.contains(&place) {
                Bearing::Involved
            } else if place == 0 || place + 2 >= items.len() {
                Bearing::Shared
            } else if is_beside_quoted {
                Bearing::Context
            } else {
                Bearing::None
            }
        };
        items.iter().enumerate().map(bearing).collect()
    }

    /// It depends on the key alone, so that every map of a witness keeps the same keys.
    fn bearing_in_map(&self, key: &str, peers: &[&Value]) -> Bearing {
        let is_transferred =
            |peer: &&Value| ["from", "to"].iter().any(|end| peer.get(end).is_some_and(|it| bare(it) == key));
        let mut held = peers.iter().filter_map(|peer| peer.get(key));
        if self.keys.contains(key) {
            Bearing::Quoted
        } else if self.is_wrong(key) {
            Bearing::Involved
        } else if peers.iter().any(is_transferred) {
            Bearing::Shared
        } else if held.next().is_some_and(|first| held.any(|other| other != first)) {
            Bearing::Context
        } else {
            Bearing::None
        }
    }

    /// Whether the culprit has another value at this key or position than it could have had.
    fn is_wrong(&self, part: impl serde_json::value::Index) -> bool {
        let pair =
            self.wrong_and_legal.as_ref().and_then(|(wrong, legal)| wrong.get(&part).zip(legal.get(&part)));
        pair.is_some_and(|(wrong, legal)| wrong != legal)
    }
}

/// Some histories give their transactions no name.
pub fn is_transaction(op: &OpView) -> bool {
    op.value.is_array() && (op.f == "txn" || op.f.is_empty())
}

fn steps(op: &OpView) -> &[Value] {
    op.value.as_array().filter(|_| is_transaction(op)).map_or(&[], Vec::as_slice)
}

/// The key of a step, or those in the range of a select.
fn keys_of(step: &Value) -> impl Iterator<Item = String> {
    const WIDEST_RANGE: usize = 10_000;
    let range = step[1][0].as_i64().zip(step[1][1].as_i64()).filter(|_| step[0] == "select");
    let selected = range.into_iter().flat_map(|(low, high)| low..=high).take(WIDEST_RANGE);
    selected.map(|key| key.to_string()).chain([bare(&step[1])])
}

/// A string without its quotes, and any other value as JSON.
pub fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The parts that matter most, in their order, with a count for each gap. If none matters, the first few.
fn abridge(bearings: &[Bearing], text: impl Fn(usize) -> String) -> Vec<Piece> {
    let mut kept: Vec<_> = (0..bearings.len()).collect();
    if kept.len() > SHORT {
        kept.sort_by_key(|&place| std::cmp::Reverse(bearings[place]));
        let that_matter = kept.partition_point(|&place| bearings[place] > Bearing::None);
        kept.truncate(if that_matter == 0 { SHORT / 2 } else { that_matter.min(MOST_PARTS) });
        kept.sort();
    }
    let (mut pieces, mut next) = (Vec::new(), 0);
    for place in kept.into_iter().chain([bearings.len()]) {
        if place > next {
            pieces.push(Piece { text: format!("… {} more", place - next), is_involved: false });
        }
        let is_involved = |&bearing| bearing >= Bearing::Involved;
        pieces
            .extend(bearings.get(place).map(|it| Piece { text: text(place), is_involved: is_involved(it) }));
        next = place + 1;
    }
    pieces
}

fn join(pieces: Vec<Piece>) -> String {
    pieces.into_iter().map(|piece| piece.text).collect::<Vec<_>>().join(", ")
}

/// The words of a sentence, outside the long lists and maps that it quotes. `#12` and `1.5` are one word each.
fn words(sentence: &str) -> Vec<String> {
    let (mut prose, mut open) = (String::new(), Vec::new());
    for char in sentence.chars() {
        match char {
            '[' | '{' => open.push(prose.len()),
            ']' | '}' => {
                let long = open.pop().filter(|start| prose.len() - start > LONGEST_QUOTE);
                prose.truncate(long.unwrap_or(prose.len()));
            }
            _ => {}
        }
        prose.push(char);
    }
    let words = prose.split(|char: char| char.is_whitespace() || "[]{}(),;`\"".contains(char));
    words.map(|word| word.trim_end_matches(['.', ':']).to_owned()).filter(|word| !word.is_empty()).collect()
}
