//! One server of a described database: where it runs, and how it is brought up.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::name::Name;
use super::{PATIENT, QUICK};
use crate::options::Count;
use crate::os::{Cluster, Daemon, Node, on_each};
use crate::template::{Condition, Scope, Template, Variables};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a map with `name` and `command`")]
pub struct Process {
    /// What faults call it. Its output is collected as NAME.log.
    pub name: Name,
    /// Only the nodes with this role run it.
    pub role: Option<Name>,
    /// Which nodes run it, such as `node.index < 3`. Default: all.
    when: Option<Condition>,
    /// A command run on each of its nodes before it starts with no data.
    set_up: Option<Template>,
    /// It must stay in the foreground.
    command: Template,
    /// The TCP port that it listens on once it has started.
    port: Option<Count<1, 65535>>,
    /// A command that succeeds on each of its nodes once it is ready. The next process waits for that.
    ready: Option<Template>,
    /// A command that succeeds where this process leads, for a fault with its `process`.
    pub leader: Option<Template>,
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
            ("leader", self.leader.as_ref()),
        ];
        templates.into_iter().filter_map(|(key, template)| Some((self.place(key), template?)))
    }

    pub fn place(&self, key: &str) -> String {
        format!("`{key}` of {}", self.name)
    }

    pub fn runs_in(&self, scope: &Scope, variables: &Variables) -> Result<bool> {
        let role = self.role.as_ref().and_then(|role| variables.roles.get(&role.to_string()));
        role.into_iter().chain(&self.when).try_fold(true, |so_far, it| Ok(so_far && it.holds(scope)?))
    }

    pub fn nodes(&self, cluster: &Cluster, variables: &Variables) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for node in cluster.nodes() {
            if self.runs_in(&Scope::new(cluster, node, variables), variables)? {
                nodes.push(node.clone());
            }
        }
        let key = if self.when.is_some() { "when" } else { "role" };
        ensure!(!nodes.is_empty(), "{} holds on no node", self.place(key));
        Ok(nodes)
    }

    /// Returns once it is ready on all its nodes.
    pub async fn start_everywhere(&self, cluster: &Cluster, variables: &Variables) -> Result<()> {
        let nodes = self.nodes(cluster, variables)?;
        on_each(&nodes, async |node| self.start(node, &Scope::new(cluster, node, variables)).await).await?;

        let has_started = async |node: &Node| {
            let is_up = node.still_starting().await.is_empty();
            let port = self.port().map(|port| format!(" to listen on port {port}")).unwrap_or_default();
            ensure!(is_up, "{} on {} has not started{port}", self.name, node.name());
            Ok(())
        };
        let is_ready = async || {
            on_each(&nodes, has_started).await?;
            self.ready_everywhere(cluster, variables).await
        };
        cluster.wait_for(&self.name.to_string(), is_ready).await;
        Ok(())
    }

    /// On a node that has none of its data.
    pub async fn start(&self, node: &Node, scope: &Scope) -> Result<()> {
        if let Some(set_up) = &self.set_up {
            let place = self.place("set-up");
            set_up.run(&place, node, scope, PATIENT).await.with_context(|| format!("{place} failed"))?;
        }
        let mut daemon = Daemon::new(&self.name.to_string(), self.command.command(scope)?, self.port());
        if let Some(signal) = self.stop_signal {
            daemon.stop_signal = format!("{signal:?}").to_uppercase();
        }
        node.start(daemon).await
    }

    pub async fn ready_everywhere(&self, cluster: &Cluster, variables: &Variables) -> Result<()> {
        if self.ready.is_none() {
            return Ok(());
        }
        let ask = async |node: &Node| self.ready(node, &Scope::new(cluster, node, variables)).await;
        let answers = on_each(&self.nodes(cluster, variables)?, ask).await;
        answers.map(drop).with_context(|| self.place("ready") + " fails")
    }

    pub async fn ready(&self, node: &Node, scope: &Scope) -> Result<()> {
        let Some(ready) = &self.ready else { return Ok(()) };
        ready.run(&self.place("ready"), node, scope, QUICK).await.map(drop)
    }
}
