//! The one interpreter of descriptions: those in `databases/`, those in users' files, and `custom`.

mod description;
mod name;
mod operate;
mod options;
mod process;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

pub use description::Description;

use super::{CLIENT_TEXT, Db, Identity, Operator, Profile, strings};
use crate::checker::Consistency;
use crate::client::protocol::Protocol;
use crate::client::{Client, Promise, Schema, exec};
use crate::options::{OptionsError, error_at};
use crate::os::{CONF, Cluster, LOG, Node, Package, on_each, sh};
use crate::template::{Scope, Template, Variables};
use options::GivenOptions;

/// For a command that only asks.
const QUICK: Duration = Duration::from_secs(60);
/// For one that may be slow. The test's `ready-timeout` is its real limit.
const PATIENT: Duration = Duration::from_secs(86_400);

/// Your own database, described here. Commands and files are Jinja templates.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Description")]
#[schemars(with = "Description")]
pub struct Described {
    description: Arc<Description>,
    variables: Variables,
    package: Package,
    client: Protocol,
    consistency: Option<Consistency>,
    read_or_write_consistency: Option<Consistency>,
    private_options: Vec<String>,
}

/// As `custom`, where the description itself is the options.
impl TryFrom<Description> for Described {
    type Error = String;

    fn try_from(description: Description) -> Result<Self, String> {
        let described =
            Self::new(description.into(), None, GivenOptions::default(), strings(description::FREE_TEXT));
        described.map_err(|error| format!("{error:#}"))
    }
}

impl Described {
    /// A description that a test has named, with the `options` that it gives. `here` is the folder of its file.
    pub fn named(
        description: &Arc<Description>,
        here: Option<PathBuf>,
        options: &Value,
    ) -> Result<Self, OptionsError> {
        let free_text = description.options.iter().filter(|(_, option)| option.is_free_text());
        let private = free_text.map(|(name, _)| name.to_string()).chain(strings(["settings"])).collect();
        Self::new(description.clone(), here, description.read_options(options)?, private)
            .map_err(|error| error_at(&[], format!("{error:#}")))
    }

    fn new(
        description: Arc<Description>,
        here: Option<PathBuf>,
        chosen: GivenOptions,
        private: Vec<String>,
    ) -> Result<Self> {
        description.validate()?;
        let GivenOptions { version, from, sha256, settings, client, declared } = chosen;
        let package = description.package(here.as_deref());
        let package = package.taken_from(&from, version.as_ref(), &sha256);
        let defaults = description.options.iter().map(|(name, it)| (name.to_string(), it.default.clone()));
        let variables = Variables {
            settings: description.settings.clone().into_iter().chain(settings).collect(),
            options: defaults.chain(declared).collect(),
            roles: description.roles.iter().map(|(name, it)| (name.to_string(), it.clone())).collect(),
            here,
        };
        let own_client = description.client.settle(&variables).context("`client`")?;
        let level = |level: &Option<options::WithOptions<Option<Consistency>>>| {
            level
                .as_ref()
                .map(|level| level.settle(&variables))
                .transpose()
                .map(Option::flatten)
                .context("`consistency`")
        };
        Ok(Self {
            client: client
                .map_or_else(|| own_client.clone(), |client| client.or(&own_client))
                .with_variables(&variables),
            consistency: level(&description.consistency)?,
            read_or_write_consistency: level(&description.read_or_write_consistency)?,
            private_options: [private, strings(CLIENT_TEXT)].concat(),
            description,
            variables,
            package,
        })
    }

    fn scope(&self, cluster: &Cluster, node: &Node) -> Scope {
        Scope::new(cluster, node, &self.variables)
    }

    async fn run(&self, place: &str, command: &Template, cluster: &Cluster, node: &Node) -> Result<String> {
        command.run(place, node, &self.scope(cluster, node), QUICK).await
    }

    fn first_serving<'a>(&self, cluster: &'a Cluster) -> Result<&'a Node> {
        let serving = cluster.nodes().iter().find(|node| self.serves_clients(cluster, node));
        serving.context("`serves-clients` holds on no node")
    }

    async fn write_files(&self, node: &Node, scope: &Scope) -> Result<()> {
        for (name, template) in &self.description.files {
            node.write(&format!("{CONF}/{name}"), &template.text(scope)?).await?;
        }
        Ok(())
    }

    /// Links its `logs` to where they are collected from.
    async fn link_logs(&self, node: &Node, scope: &Scope) -> Result<()> {
        let outputs = self.processes().into_iter().map(|name| format!("{name}.log"));
        let mut taken: HashSet<String> = outputs.chain([exec::LOG.to_owned()]).collect();
        for template in &self.description.logs.0 {
            let path = template.text(scope)?;
            let (folder, name) = split_log_path(&path)?;
            if folder != LOG {
                // In the store it must not take the place of another, nor be hidden.
                let mut name = name.to_owned();
                while name.starts_with('.') || !taken.insert(name.clone()) {
                    name.insert(0, '_');
                }
                node.run_as("`logs`", &sh!("ln", "-s", path, format!("{LOG}/{name}")), QUICK).await?;
            }
        }
        Ok(())
    }

    /// The command that tells who leads `process`, its place, and the nodes to ask.
    fn leader_command(
        &self,
        cluster: &Cluster,
        process: Option<&str>,
    ) -> Result<(&Template, String, Vec<Node>)> {
        let Description { processes, leader, .. } = &*self.description;
        let mut led = processes.iter().filter_map(|it| Some((it, it.leader.as_ref()?)));
        let own = led.clone().find(|(it, _)| Some(&*it.name.to_string()) == process);
        match (own, leader) {
            (None, Some(leader)) => Ok((leader, "`leader`".to_owned(), cluster.nodes().to_vec())),
            _ => {
                let (process, leader) =
                    own.or(led.next()).context("add a `leader` command, which succeeds on the leader")?;
                Ok((leader, process.place("leader"), process.nodes(cluster, &self.variables)?))
            }
        }
    }
}

fn split_log_path(path: &str) -> Result<(&str, &str)> {
    let is_one_file = path.starts_with('/') && !path.ends_with('/') && !path.contains('*');
    path.rsplit_once('/')
        .filter(|_| is_one_file)
        .context("`logs` takes the whole paths of files, with no pattern")
}

#[async_trait]
impl Db for Described {
    fn package(&self) -> Package {
        self.package.clone()
    }

    fn processes(&self) -> Vec<String> {
        strings(self.description.processes.iter().map(|process| &process.name))
    }

    fn profile(&self) -> Profile {
        let Description { processes, peer_port, memory, disk, .. } = &*self.description;
        let ports = peer_port
            .map(|port| port.0 as u16)
            .into_iter()
            .chain(processes.iter().filter_map(|it| it.port()));
        let ports = Vec::from_iter(ports.collect::<indexmap::IndexSet<_>>());
        Profile {
            peer_port: ports.first().copied(),
            ports,
            memory: memory.map_or(0, |it| it.0 as u64),
            disk: disk.map_or(0, |it| it.0 as u64),
            capabilities: self.client.capabilities(),
            private_options: self.private_options.clone(),
            variables: self.variables.clone(),
            faults: self.description.faults().map(|(name, fault)| (name, fault.clone())).collect(),
            ..Profile::default()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        for (place, template) in self.description.templates() {
            template.rehearse(&self.variables).context(place)?;
        }
        for log in &self.description.logs.0 {
            log.rehearse(&self.variables)?.iter().try_for_each(|path| split_log_path(path).map(drop))?;
        }
        self.client.supports(schema)
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        // What depends on the nodes' names and number could not be tried earlier.
        for node in cluster.nodes() {
            let scope = self.scope(cluster, node);
            for (place, template) in self.description.templates() {
                template.text(&scope).with_context(|| format!("{place}, on {}", node.name()))?;
            }
        }
        let configure = async |node: &Node| {
            let scope = self.scope(cluster, node);
            self.write_files(node, &scope).await?;
            self.link_logs(node, &scope).await
        };
        on_each(cluster.nodes(), configure).await?;
        for process in &self.description.processes {
            process.start_everywhere(cluster, &self.variables).await?;
        }
        if let Some(init) = &self.description.init {
            let first = &cluster.nodes()[0];
            init.run("`init`", first, &self.scope(cluster, first), PATIENT).await.context("`init` failed")?;
        }
        cluster.wait_for("a healthy cluster", || self.ready(cluster)).await;
        self.first_serving(cluster)?;
        self.client.refuse_broken(cluster).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        for process in &self.description.processes {
            process.ready_everywhere(cluster, &self.variables).await?;
        }
        let Some(ready) = &self.description.ready else { return Ok(()) };
        let answers = on_each(cluster.nodes(), |node| self.run("`ready`", ready, cluster, node)).await;
        answers.map(drop).context("`ready` fails")
    }

    fn has_leaders(&self) -> bool {
        self.description.leader.is_some() || self.description.processes.iter().any(|it| it.leader.is_some())
    }

    async fn leaders(&self, cluster: &Cluster, process: Option<&str>) -> Result<Vec<Node>> {
        let (leader, place, nodes) = self.leader_command(cluster, process)?;
        // A server that is paused would never answer.
        let ask = async |node: &Node| {
            let answer = timeout(Duration::from_secs(5), self.run(&place, leader, cluster, node)).await;
            answer.ok().with_context(|| format!("{}: no answer", node.name()))?.map(|_| node.clone())
        };
        let (leaders, others): (Vec<_>, Vec<_>) =
            join_all(nodes.iter().map(ask)).await.into_iter().partition(Result::is_ok);
        let answers = if leaders.is_empty() { others } else { leaders };
        answers.into_iter().collect::<Result<_>>().with_context(|| format!("{place} succeeds on no node"))
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        let version = self.version(cluster, self.first_serving(cluster)?).await;
        let version = version.unwrap_or_else(|error| format!("(its version cannot be told: {error:#})"));
        let promise = self.client.promise(cluster, self.consistency).await?;
        let read_or_write_only = self.read_or_write_consistency.unwrap_or(promise.read_or_write_only);
        Ok(Identity::new(version, Promise { read_or_write_only, ..promise }))
    }

    fn operator(&self) -> &dyn Operator {
        self
    }

    fn serves_clients(&self, cluster: &Cluster, node: &Node) -> bool {
        // `set_up` has tried every condition on every node.
        let scope = self.scope(cluster, node);
        if let Some(condition) = &self.description.serves_clients {
            return condition.holds(&scope).unwrap_or(true);
        }
        let (ports, processes) = (self.client.ports(), self.description.processes.iter());
        let servers: Vec<_> =
            processes.filter(|it| it.port().is_some_and(|port| ports.contains(&port))).collect();
        servers.is_empty() || servers.iter().any(|it| it.runs_in(&scope, &self.variables).unwrap_or(true))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        self.client.connect(cluster, node, schema).await
    }
}
