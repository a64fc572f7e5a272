//! Faults that are written as shell commands, in a tests file or in a description.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Needs, Nemesis, Offer, Targets, names, persist};
use crate::options::{Count, Text};
use crate::os::{Node, on_each, sh};
use crate::template::{Scope, Template, Variables};

const DEADLINE: Duration = Duration::from_secs(60);

/// A fault of your own. Its commands are templates, and run on each target.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Shell {
    /// What it does, in a few words, for the report, or for `chaos list` if a description names it.
    about: Option<Text>,
    /// Default: one.
    targets: Option<Targets>,
    /// The server whose leader `targets: leader` means, and whose nodes may be struck.
    process: Option<String>,
    /// A test on fewer nodes is refused. Default: 1.
    least_nodes: Option<Count<1, 1000>>,
    /// Brings the fault about.
    inject: Template,
    /// Succeeds only if the fault has taken hold. What it prints is kept as the proof.
    verify: Template,
    /// Ends the fault, also if chaos dies. It must be safe to run twice, and without `inject`.
    undo: Option<Template>,
    #[serde(skip)]
    variables: Variables,
}

impl Shell {
    pub(crate) fn about(&self) -> &str {
        self.about.as_ref().map_or("", |about| &about.0)
    }

    fn scope(&self, fault: &Fault, node: &Node) -> Scope {
        Scope::new(&fault.cluster, node, &self.variables)
    }
}

#[async_trait]
impl Nemesis for Shell {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::One)
    }

    fn process(&self) -> Option<&str> {
        self.process.as_deref()
    }

    fn needs(&self) -> Needs {
        let nodes = self.least_nodes.map_or(1, |count| count.0);
        Needs { nodes, servers: self.process.is_some(), ..Needs::default() }
    }

    fn describe(&self, fault: &Fault) -> String {
        let about = self.about.as_ref().map(|about| format!("{about} on "));
        about.unwrap_or_default() + &names(&fault.targets)
    }

    fn adapt(&mut self, db: &Offer) -> Result<()> {
        self.variables = db.variables.clone();
        let commands =
            [("inject", Some(&self.inject)), ("verify", Some(&self.verify)), ("undo", self.undo.as_ref())];
        for (key, command) in commands {
            command.map(|it| it.rehearse(&self.variables)).transpose().with_context(|| format!("`{key}`"))?;
        }
        Ok(())
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let strike = async |node: &Node| {
            let scope = self.scope(fault, node);
            if let Some(undo) = &self.undo {
                let store = sh!("on_undo", fault.id, undo.command(&scope).context("`undo`")?);
                node.run_as("storing `undo`", &store, DEADLINE).await?;
            }
            // With the node's lock held, its undo cannot overtake it. What it leaves running must not keep the lock.
            let inject =
                format!("lock; {{\n:\n{}\n}} 8>&-", self.inject.command(&scope).context("`inject`")?);
            node.run_as("`inject`", &inject, DEADLINE).await
        };
        on_each(&fault.targets, strike).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let look =
            async |node: &Node| self.verify.run("`verify`", node, &self.scope(fault, node), DEADLINE).await;
        let printed = persist(|| on_each(&fault.targets, look)).await?;
        let lines: indexmap::IndexSet<String> = printed
            .iter()
            .filter_map(|text| Some(text.lines().next_back()?.chars().take(200).collect()))
            .collect();
        Ok(if lines.is_empty() { "`verify` succeeds".to_owned() } else { Vec::from_iter(lines).join("; ") })
    }

    /// One without an undo, such as a compaction, is over as soon as it has happened.
    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        if self.undo.is_some() {
            self.verify(fault).await?;
        }
        Ok(())
    }
}

/// A fault that a description names. It is looked up once the database is known, since several
/// descriptions may each have their own of one name.
pub(crate) struct DescribedFault {
    name: String,
    targets: Option<Targets>,
    shell: Option<Shell>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DescribedFaultOptions {
    /// Default: what the database's description says.
    targets: Option<Targets>,
}

impl DescribedFault {
    pub fn new(name: &str, options: DescribedFaultOptions) -> Self {
        Self { name: name.to_owned(), targets: options.targets, shell: None }
    }

    fn shell(&self) -> Result<&Shell> {
        self.shell.as_ref().with_context(|| format!("the database has no fault `{}`", self.name))
    }
}

#[async_trait]
impl Nemesis for DescribedFault {
    fn targets(&self) -> Targets {
        self.targets.clone().or(self.shell.as_ref().map(Shell::targets)).unwrap_or(Targets::One)
    }

    fn process(&self) -> Option<&str> {
        self.shell.as_ref()?.process()
    }

    fn needs(&self) -> Needs {
        self.shell.as_ref().map(Shell::needs).unwrap_or_default()
    }

    fn adapt(&mut self, db: &Offer) -> Result<()> {
        let shell = db.faults.get(&self.name).with_context(|| format!("{} has no such fault", db.name))?;
        self.shell.insert(shell.clone()).adapt(db)
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        self.shell()?.invoke(fault).await
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        self.shell()?.verify(fault).await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        self.shell()?.verify_again(fault).await
    }
}
