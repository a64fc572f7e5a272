//! YAML as a tree that remembers where each value was written, even after defaults are merged.

use std::fmt;

use bstr::ByteSlice;
use indexmap::IndexMap;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;
use serde_saphyr::Spanned;

use super::mistake::{Flaw, Mistake};

/// Any value may be meant as text, which a number must not change.
const AMBIGUOUS: &str = "a value like 0600, 3.10, 1e5 or 0x1F would lose its spelling as a number; write the number plainly, or put the value in quotes to keep it as it is";

#[derive(Clone, Debug)]
pub struct Yaml {
    /// Of its key, if it has one. Zero for what was not read from a file.
    pub line: u64,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    List(Vec<Yaml>),
    Map(IndexMap<String, Yaml>),
}

impl Yaml {
    pub(super) fn parse(text: &[u8]) -> Result<Self, Mistake> {
        // No snippet, since a line may hold a secret. And `off` stays a word, as databases want it.
        let options = serde_saphyr::options! { strict_booleans: true, allow_numeric_underscores: false, with_snippet: false };
        serde_saphyr::from_reader_with_options(text, options).map_err(|error| explain(&error, text))
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => {
                fields.iter().map(|(key, value)| (key.clone(), value.to_json())).collect()
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Content::Map(fields) = &self.content { fields.get(key) } else { None }
    }

    /// The items of a list, where a lone value is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            Content::Scalar(Value::Null) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Gives a mistake in this test the line of the deepest value on the way to it.
    pub fn locate(&self, Flaw { place, message }: Flaw) -> Mistake {
        let mut found = self;
        for segment in &place.0 {
            let next = match segment {
                Segment::Seq { index } => found.items().get(*index),
                Segment::Map { key } | Segment::Enum { variant: key } => found.get(key),
                Segment::Unknown => None,
            };
            let Some(next) = next else { break };
            found = next;
        }
        Mistake::new(found.line, message)
    }
}

/// The parser's complaint, or the likely cause of it.
fn explain(error: &serde_saphyr::Error, text: &[u8]) -> Mistake {
    let line = error.location().map_or(1, |location| location.line().max(1));
    // The parser blames the line before.
    let tabbed = text.lines().position(|line| line.trim_start_with(|char| char == ' ').starts_with(b"\t"));
    let has = |part: &str| text.lines().nth(line as usize - 1).is_some_and(|line| line.contains_str(part));
    let (line, cause) = match tabbed {
        _ if error.to_string().contains(AMBIGUOUS) => return Mistake::new(line, AMBIGUOUS),
        Some(index) if error.to_string().contains("tab") => {
            (index as u64 + 1, "indent with spaces, not tabs".to_owned())
        }
        _ if has(": {{") => (line, "put quotes around a value that starts with {{".to_owned()),
        _ if has("\u{a0}") => (line, "the line has a no-break space; type a plain one".to_owned()),
        _ => (line, error.to_string()),
    };
    Mistake::new(line, format!("this is not valid YAML: {cause}"))
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let content = Spanned::<Content>::deserialize(deserializer)?;
        if let Content::Scalar(Value::Number(number)) = &content.value
            && number.to_string().len() as u64 != content.defined.span().len()
        {
            return Err(D::Error::custom(AMBIGUOUS));
        }
        Ok(Self { line: content.referenced.line(), content: content.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E: Error>(self, value: $kind) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: Error>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Content, A::Error> {
        let mut fields = IndexMap::new();
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Yaml>()? {
            fields.insert(key.value, Yaml { line: key.referenced.line(), ..value });
        }
        Ok(Content::Map(fields))
    }
}
