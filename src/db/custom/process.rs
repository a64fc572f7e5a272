//! One server of a custom database: where it runs, and how it is brought up.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::name::Name;
use crate::options::Count;
use crate::os::{Cluster, Daemon, Node, on_each};
use crate::template::{Condition, Scope, Template, Variables};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a map with `name` and `command`")]
pub struct Process {
    /// What faults call it. Its output is collected as NAME.log.
    pub name: Name,
    /// Which nodes run it, such as `node.index < 3`. Default: all.
    when: Option<Condition>,
    /// A command run once on each of its nodes, before it first starts.
    set_up: Option<Template>,
    /// It must stay in the foreground.
    command: Template,
    /// The TCP port that it listens on once it has started.
    port: Option<Count<1, 65535>>,
    /// A command that succeeds on each of its nodes once it is ready. The next process waits for that.
    ready: Option<Template>,
    /// What the `stop` fault sends. Default: TERM.
    stop_signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Signal {
    Term,
    Int,
    Quit,
    Hup,
    Usr1,
    Usr2,
}

impl Process {
    pub fn port(&self) -> Option<u16> {
        self.port.map(|port| port.0 as u16)
    }

    pub fn templates(&self) -> impl Iterator<Item = (String, &Template)> {
        let templates = [
            ("when", self.when.as_ref().map(|when| &when.0)),
            ("set-up", self.set_up.as_ref()),
            ("command", Some(&self.command)),
            ("ready", self.ready.as_ref()),
        ];
        templates.into_iter().filter_map(|(key, template)| Some((self.place(key), template?)))
    }

    fn place(&self, key: &str) -> String {
        format!("`{key}` of {}", self.name)
    }

    fn nodes(&self, cluster: &Cluster, settings: &Variables) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for node in cluster.nodes() {
            if self.when.as_ref().map_or(Ok(true), |when| when.holds(&Scope::new(cluster, node, settings)))? {
                nodes.push(node.clone());
            }
        }
        ensure!(!nodes.is_empty(), "{} holds on no node", self.place("when"));
        Ok(nodes)
    }

    /// Returns once it is ready on all its nodes.
    pub async fn start(&self, cluster: &Cluster, settings: &Variables) -> Result<()> {
        let start = async |node: &Node| {
            let scope = Scope::new(cluster, node, settings);
            if let Some(set_up) = &self.set_up {
                prepare(node, set_up, &scope).await.with_context(|| self.place("set-up") + " failed")?;
            }
            let mut daemon = Daemon::new(&self.name.to_string(), self.command.command(&scope)?, self.port());
            if let Some(signal) = self.stop_signal {
                daemon.stop_signal = format!("{signal:?}").to_uppercase();
            }
            node.start(daemon).await
        };
        let nodes = self.nodes(cluster, settings)?;
        on_each(&nodes, start).await?;

        let has_started = async |node: &Node| {
            let is_up = node.still_starting().await.is_empty();
            let port = self.port().map(|port| format!(" to listen on port {port}")).unwrap_or_default();
            ensure!(is_up, "{}: it has not started{port}", node.name());
            Ok(())
        };
        let is_ready = async || {
            on_each(&nodes, has_started).await?;
            self.ready(cluster, settings).await
        };
        cluster.wait_for(&self.name.to_string(), is_ready).await;
        Ok(())
    }

    pub async fn ready(&self, cluster: &Cluster, settings: &Variables) -> Result<()> {
        let Some(ready) = &self.ready else { return Ok(()) };
        let ask = async |node: &Node| node.run(&ready.command(&Scope::new(cluster, node, settings))?).await;
        let answers = on_each(&self.nodes(cluster, settings)?, ask).await;
        answers.map(drop).with_context(|| self.place("ready") + " fails")
    }
}

/// Runs a command that may be slow. The test's `ready-timeout` is its real limit.
pub async fn prepare(node: &Node, command: &Template, scope: &Scope) -> Result<()> {
    node.run_with(&command.command(scope)?, Vec::new(), Duration::from_secs(86_400)).await.map(drop)
}
