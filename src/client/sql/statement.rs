//! A statement with its parameters, which can be sent as text or prepared.

use std::fmt;

/// Only integers ever reach a statement, so none needs escaping.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    Number(i64),
    /// Stored as the text `1,2,3`.
    List(Vec<i64>),
}

/// As text, with the parameters written in.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// With a `?` for each parameter.
    pub template: String,
    pub parameters: Vec<Parameter>,
}

impl Statement {
    pub fn new(template: String, parameters: impl IntoIterator<Item = Parameter>) -> Self {
        Self { template, parameters: parameters.into_iter().collect() }
    }

    /// The template with `$1`, `$2` and so on, as PostgreSQL takes it.
    pub fn numbered(&self) -> String {
        self.fill(|position| format!("${}", position + 1))
    }

    fn fill(&self, parameter: impl Fn(usize) -> String) -> String {
        let mut parts = self.template.split('?');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.enumerate().fold(first, |text, (position, part)| text + &parameter(position) + part)
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.fill(|position| match &self.parameters[position] {
            Parameter::Number(number) => number.to_string(),
            Parameter::List(list) => format!("'{}'", crate::client::stored::text_of(list)),
        }))
    }
}
