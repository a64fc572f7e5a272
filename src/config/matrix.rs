//! One test with a `matrix` is every combination of its lists.

use indexmap::IndexMap;
use serde_json::Value;

use super::MAX_TESTS;
use super::mistake::Mistake;
use super::yaml::{Content, Yaml};
use crate::secrets::MASK;

const MAX_DEPTH: usize = 20;

/// A test with one value from each list of its matrix.
#[derive(Clone)]
pub struct Combination {
    pub test: Yaml,
    /// The path of each value, its position in its list, and the value.
    choices: Vec<(String, usize, Value)>,
}

impl Combination {
    /// What it adds to the test's name. A value that the `public` plan hides goes by its position, from 1.
    pub fn suffix(&self, public: &Value) -> String {
        let part = |(path, position, value): &(String, usize, Value)| {
            let shown =
                path.split('.').fold(public, |tree, key| if tree.is_object() { &tree[key] } else { tree });
            let is_hidden = shown.to_string().contains(MASK) || path.starts_with("db") && shown != value;
            format!("-{}", if is_hidden { (position + 1).to_string() } else { label(value) })
        };
        self.choices.iter().map(part).collect()
    }
}

pub fn expand(test: Yaml) -> Result<Vec<Combination>, Mistake> {
    let matrix = test.get("matrix").cloned();
    let mut combinations = vec![Combination { test, choices: Vec::new() }];
    let Some(Yaml { content: Content::Map(axes), line }) = matrix else { return Ok(combinations) };
    for (path, axis) in &axes {
        if !matches!(&axis.content, Content::List(values) if !values.is_empty()) {
            return Err(Mistake::new(
                axis.line,
                format!("`{path}` in a matrix needs a list of values to try"),
            ));
        }
        if path.split('.').count() > MAX_DEPTH {
            return Err(Mistake::new(axis.line, format!("this path is past the limit of {MAX_DEPTH} keys")));
        }
        if combinations.len() * axis.items().len() > MAX_TESTS {
            return Err(Mistake::new(
                line,
                format!("the matrix has more than the limit of {MAX_TESTS} tests"),
            ));
        }
        let mut longer = Vec::new();
        for shorter in &combinations {
            for (position, value) in axis.items().iter().enumerate() {
                let mut combination = shorter.clone();
                set(&mut combination.test, path, value);
                combination.choices.push((path.clone(), position, value.to_json()));
                longer.push(combination);
            }
        }
        combinations = longer;
    }
    Ok(combinations)
}

/// A choice that is a bare name becomes a map on the way.
fn set(tree: &mut Yaml, path: &str, value: &Yaml) {
    let empty = || Yaml { line: value.line, content: Content::Map(IndexMap::new()) };
    if let Content::Scalar(Value::String(name)) = &tree.content {
        tree.content = Content::Map([(name.clone(), empty())].into());
    } else if !matches!(tree.content, Content::Map(_)) {
        *tree = empty();
    }
    let Content::Map(fields) = &mut tree.content else { return };
    match path.split_once('.') {
        Some((key, rest)) => set(fields.entry(key.to_owned()).or_insert_with(empty), rest, value),
        None => drop(fields.insert(path.to_owned(), value.clone())),
    }
}

/// A value as part of a name: `{kill: {process: pd}}` is `kill-pd`, and `[kill, pause]` is `kill+pause`.
fn label(value: &Value) -> String {
    fn words(value: &Value, is_outermost: bool) -> String {
        match value {
            Value::Null => "none".to_owned(),
            Value::Array(items) if items.is_empty() => "none".to_owned(),
            Value::Array(items) => {
                items.iter().map(|item| words(item, is_outermost)).collect::<Vec<_>>().join("+")
            }
            Value::Object(fields) => {
                let field = |(key, value): (&String, &Value)| match value {
                    Value::String(_) | Value::Array(_) if !is_outermost => words(value, false),
                    _ => format!("{key}-{}", words(value, false)),
                };
                fields.iter().map(field).collect::<Vec<_>>().join("-")
            }
            Value::String(text) => text.clone(),
            scalar => scalar.to_string(),
        }
    }
    let text = words(value, true);
    let parts = text.split(|char: char| !char.is_alphanumeric() && !"+._".contains(char));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}
