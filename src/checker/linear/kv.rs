//! Strings that are read, replaced and appended to.

use super::engine::{Role, Rules};
use super::part::{KeyVerdict, ObjectKind, Part};
use super::witness::{Describe, decide};
use crate::history::{Error, Op, Outcome, Value};

pub struct KvObject;

#[derive(PartialEq, Eq, Hash)]
enum KvOp<'h> {
    Get(Prefix),
    Put(Prefix),
    Append(&'h [u8]),
}

/// A string matters only if the result of some `get` starts with it. So a state is the index of the first
/// such result in [`Strings::seen`], and a length. All other strings are the one dead state, `None`.
type Prefix = Option<(u32, u32)>;

struct Strings<'h> {
    /// The results of the gets, sorted and without repeats.
    seen: Vec<&'h [u8]>,
    initial: &'h [u8],
}

impl ObjectKind for KvObject {
    fn check(&self, part: &Part) -> Result<KeyVerdict, Error> {
        let initial = part.settings.initial.as_ref().map_or(Some(""), serde_json::Value::as_str);
        let initial =
            initial.ok_or_else(|| Error::Settings("for kv, --initial is a JSON string".to_owned()))?;
        let text =
            |op: Op, value| Value::as_bytes(value).ok_or_else(|| op.reject("the values of kv are strings"));
        let mut gets = Vec::new();
        for op in part.ops().filter(|op| op.f() == "get" && op.outcome() == Outcome::Ok) {
            // A key that was never written is empty, however the client says so.
            let result = part.result(op)?;
            gets.push((if result.is_null() { b"" } else { text(op, result)? }, gets.len()));
        }
        gets.sort_unstable_by_key(|&(text, _)| text);
        let mut strings = Strings { seen: Vec::new(), initial: initial.as_bytes() };
        let mut results = vec![None; gets.len()];
        for equal in gets.chunk_by(|a, b| a.0 == b.0) {
            let result = Some((strings.seen.len() as u32, equal[0].0.len() as u32));
            equal.iter().for_each(|&(_, get)| results[get] = result);
            strings.seen.push(equal[0].0);
        }
        let mut results = results.into_iter();
        let timeline = part.timeline(|op| {
            Ok(match op.f() {
                "get" if op.outcome() != Outcome::Ok => None,
                "get" => results.next().map(KvOp::Get),
                "put" => Some(KvOp::Put(strings.find(text(op, part.argument(op))?))),
                "append" => Some(KvOp::Append(text(op, part.argument(op))?)),
                _ => return Err(op.reject("kv has `get`, `put` and `append`")),
            })
        })?;
        Ok(decide(part, &strings, &timeline))
    }
}

impl Strings<'_> {
    fn text(&self, (first, length): (u32, u32)) -> &[u8] {
        &self.seen[first as usize][..length as usize]
    }

    fn find(&self, text: &[u8]) -> Prefix {
        let first = self.seen.partition_point(|seen| *seen < text);
        self.seen.get(first)?.starts_with(text).then_some((first as u32, text.len() as u32))
    }

    fn append(&self, prefix: (u32, u32), suffix: &[u8]) -> Prefix {
        let (start, from) = (self.text(prefix), &self.seen[prefix.0 as usize..]);
        let longer = |skipped: usize| Some((prefix.0 + skipped as u32, prefix.1 + suffix.len() as u32));
        if from[0][start.len()..].starts_with(suffix) {
            return longer(0);
        }
        let skipped = from.partition_point(|seen| {
            seen.get(start.len()..).is_some_and(|rest| rest < suffix) && seen.starts_with(start)
        });
        longer(skipped).filter(|_| {
            from.get(skipped)
                .and_then(|seen| seen.strip_prefix(start))
                .is_some_and(|rest| rest.starts_with(suffix))
        })
    }
}

impl<'h> Rules for Strings<'h> {
    type State = Prefix;
    type Op = KvOp<'h>;

    fn initial(&self) -> Prefix {
        self.find(self.initial)
    }

    #[inline]
    fn step(&self, state: &Prefix, op: &KvOp) -> Option<Prefix> {
        match *op {
            KvOp::Get(seen) => (*state == seen).then_some(seen),
            KvOp::Put(prefix) => Some(prefix),
            KvOp::Append(text) => Some(state.and_then(|prefix| self.append(prefix, text))),
        }
    }

    fn role(&self, op: &KvOp) -> Role {
        match op {
            KvOp::Get(_) => Role::Read,
            KvOp::Put(_) => Role::Overwrite,
            KvOp::Append(_) => Role::Unconditional,
        }
    }

    fn leaves(&self, op: &KvOp) -> Option<Prefix> {
        match *op {
            KvOp::Get(prefix) | KvOp::Put(prefix) => Some(prefix),
            KvOp::Append(_) => None,
        }
    }

    #[inline]
    fn dead_state(&self) -> Option<Prefix> {
        Some(None)
    }

    #[inline]
    fn may_lead_to(&self, state: &Prefix, read: &KvOp) -> bool {
        let (&Some(state), &KvOp::Get(Some(seen))) = (state, read) else { return false };
        seen.0 >= state.0 && self.text(seen).starts_with(self.text(state))
    }
}

impl Describe for Strings<'_> {
    fn was(&self) -> &'static str {
        "the value was"
    }

    fn show(&self, state: &Prefix, _culprit: &KvOp) -> Option<String> {
        Some(serde_json::Value::from(String::from_utf8_lossy(self.text((*state)?))).to_string())
    }

    fn extends(&self, op: &KvOp, culprit: &KvOp) -> bool {
        matches!(culprit, KvOp::Get(seen) if op != culprit && self.may_lead_to(seen, op))
    }
}
