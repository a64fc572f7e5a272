//! The value of `exec`: a template of the program and its arguments.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::List;
use crate::os::{Cluster, Node};
use crate::template::{Scope, Template, Variables};

const EMPTY: &str = "name a program, such as `python3 client.py`";
const OPEN_QUOTE: &str = "a quote is not closed";

/// One template of a command line, or one for each word.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "List<Template>")]
#[schemars(with = "List<Template>")]
pub struct Command {
    templates: Vec<Template>,
    #[schemars(skip)]
    variables: Variables,
}

impl TryFrom<List<Template>> for Command {
    type Error = &'static str;

    fn try_from(List(templates): List<Template>) -> Result<Self, Self::Error> {
        if templates.is_empty() {
            Err(EMPTY)
        } else {
            Ok(Self { templates, variables: Variables::default() })
        }
    }
}

impl Command {
    pub fn with_variables(&self, variables: &Variables) -> Self {
        Self { templates: self.templates.clone(), variables: variables.clone() }
    }

    /// Finds the mistakes that do not depend on the nodes.
    pub fn rehearse(&self) -> Result<()> {
        let rehearse = |template: &Template| {
            let texts = template.rehearse(&self.variables)?;
            ensure!(self.templates.len() > 1 || !texts.iter().any(|line| line.trim().is_empty()), EMPTY);
            Ok(())
        };
        self.templates.iter().try_for_each(rehearse).context("`exec`")
    }

    /// The program and its arguments, for a client of `node`. In a command line, each value is one word.
    pub(super) fn words(&self, cluster: &Cluster, node: &Node) -> Result<(String, Vec<String>)> {
        let scope = Scope::new(cluster, node, &self.variables);
        let words = match &self.templates[..] {
            [line] => line.command(&scope).and_then(|line| shlex::split(&line).context(OPEN_QUOTE)),
            words => words.iter().map(|word| word.text(&scope)).collect(),
        };
        let mut words = words.context("`exec`")?.into_iter();
        Ok((words.next().context(EMPTY)?, words.collect()))
    }
}
