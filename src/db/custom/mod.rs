//! A database described in the tests file, by templates over a node and its peers.

mod name;
mod process;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::{Db, Identity, Profile, strings};
use crate::checker::Consistency;
use crate::client::protocol::Protocol;
use crate::client::{Client, exec};
use crate::options::{List, Text};
use crate::os::{CONF, Cluster, LOG, Node, Package, on_each, sh};
use crate::template::{Scope, Template, Variables};
use crate::workload::Schema;
use name::Name;
use process::Process;

/// Your own database, described here. Commands and files are Jinja templates.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Custom {
    /// The programs that every node needs.
    #[serde(default)]
    programs: List<Name>,
    /// URLs, archives or folders to upload them from. Default: the nodes' own.
    #[serde(default)]
    from: List<Text>,
    /// The checksum of each archive.
    #[serde(default)]
    sha256: List<Text>,
    /// Values of your own, for `{{ settings.NAME }}`.
    #[serde(default)]
    settings: BTreeMap<String, serde_json::Value>,
    /// Configuration files, by name, written into `{{ conf }}`.
    #[serde(default)]
    files: BTreeMap<Name, Template>,
    /// The servers. Each starts on all its nodes before the next.
    processes: Vec<Process>,
    /// A command run once, on the first node, when all servers have started.
    init: Option<Template>,
    /// A command that succeeds on every node once the cluster is healthy.
    ready: Option<Template>,
    /// A command that succeeds on the nodes that lead, for `targets: leader`.
    leader: Option<Template>,
    /// A command that prints the version, for the record.
    version: Option<Template>,
    /// Paths of files to collect, beside the servers' output and all that is in `{{ log }}`.
    #[serde(default)]
    logs: List<Template>,
    /// How chaos talks to it.
    client: Protocol,
    /// The isolation that it promises. Default: what its client can tell, or else strict-serializable.
    consistency: Option<Consistency>,
}

impl Custom {
    /// Every template, with its place in the tests file.
    fn templates(&self) -> Vec<(String, &Template)> {
        let Self { init, ready, leader, version, .. } = self;
        let commands = [("init", init), ("ready", ready), ("leader", leader), ("version", version)];
        let commands = commands.into_iter().filter_map(|(key, it)| Some((format!("`{key}`"), it.as_ref()?)));
        let files = self.files.iter().map(|(name, template)| (format!("the file {name}"), template));
        let logs = self.logs.0.iter().map(|template| ("`logs`".to_owned(), template));
        commands.chain(files).chain(logs).chain(self.processes.iter().flat_map(Process::templates)).collect()
    }

    fn variables(&self) -> Variables {
        Variables { settings: self.settings.clone(), ..Variables::default() }
    }

    fn scope(&self, cluster: &Cluster, node: &Node) -> Scope {
        Scope::new(cluster, node, &self.variables())
    }

    async fn run(&self, command: &Template, cluster: &Cluster, node: &Node) -> Result<String> {
        node.run(&command.command(&self.scope(cluster, node))?).await
    }

    async fn version(&self, cluster: &Cluster) -> Result<String> {
        let Some(version) = &self.version else { return Ok(String::new()) };
        let printed = self.run(version, cluster, &cluster.nodes()[0]).await;
        let printed = printed.unwrap_or_else(|error| format!("(the `version` command failed: {error:#})"));
        Ok(printed.lines().next().unwrap_or_default().chars().take(200).collect())
    }

    /// Writes the files, and links the logs to where they are collected from.
    async fn configure(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let scope = self.scope(cluster, node);
        for (name, template) in &self.files {
            node.write(&format!("{CONF}/{name}"), &template.text(&scope)?).await?;
        }
        let outputs = self.processes.iter().map(|process| format!("{}.log", process.name));
        let mut taken: HashSet<String> = outputs.chain([exec::LOG.to_owned()]).collect();
        for template in &self.logs.0 {
            let path = template.text(&scope)?;
            let (folder, name) = split_log_path(&path)?;
            if folder != LOG {
                // In the store it must not take the place of another, nor be hidden.
                let mut name = name.to_owned();
                while name.starts_with('.') || !taken.insert(name.clone()) {
                    name.insert(0, '_');
                }
                node.run(&sh!("ln", "-s", path, format!("{LOG}/{name}"))).await?;
            }
        }
        Ok(())
    }
}

fn split_log_path(path: &str) -> Result<(&str, &str)> {
    let is_one_file = path.starts_with('/') && !path.ends_with('/') && !path.contains('*');
    let parts = path.rsplit_once('/').filter(|_| is_one_file);
    parts.with_context(|| format!("`logs` takes the whole paths of files, with no pattern, not `{path}`"))
}

#[async_trait]
impl Db for Custom {
    fn package(&self) -> Package {
        Package {
            programs: strings(&self.programs.0),
            from: strings(&self.from.0),
            sha256: strings(&self.sha256.0),
            remedy: "install it there, or set `from`".to_owned(),
            ..Package::default()
        }
    }

    fn processes(&self) -> Vec<String> {
        strings(self.processes.iter().map(|process| &process.name))
    }

    fn profile(&self) -> Profile {
        let ports: Vec<u16> = self.processes.iter().filter_map(Process::port).collect();
        let private =
            ["settings", "files", "processes", "init", "ready", "leader", "version", "logs", "client.exec"];
        Profile {
            peer_port: ports.first().copied(),
            ports,
            capabilities: self.client.capabilities(),
            private_options: strings(private),
            variables: self.variables(),
            ..Profile::default()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        ensure!(!self.processes.is_empty(), "`processes` is empty; for a running cluster, use `attach`");
        let mut names = HashSet::new();
        for name in self.processes() {
            ensure!(
                format!("{name}.log") != exec::LOG,
                "`{name}` is reserved; give the process another name"
            );
            ensure!(names.insert(name.clone()), "two processes are called `{name}`; give each its own name");
        }
        ensure!(
            self.from.0.is_empty() || !self.programs.0.is_empty(),
            "nothing would be taken from `from`; name the files in `programs`"
        );
        for (place, template) in self.templates() {
            template.rehearse(&self.variables()).context(place)?;
        }
        for log in &self.logs.0 {
            log.rehearse(&self.variables())?.iter().try_for_each(|path| split_log_path(path).map(drop))?;
        }
        self.client.with_variables(&self.variables()).supports(schema)
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        // What depends on the nodes' names and number could not be tried earlier.
        for node in cluster.nodes() {
            let scope = self.scope(cluster, node);
            for (place, template) in self.templates() {
                template.text(&scope).with_context(|| format!("{place}, on {}", node.name()))?;
            }
        }
        on_each(cluster.nodes(), |node| self.configure(cluster, node)).await?;
        for process in &self.processes {
            process.start(cluster, &self.variables()).await?;
        }
        if let Some(init) = &self.init {
            let first = &cluster.nodes()[0];
            process::prepare(first, init, &self.scope(cluster, first)).await.context("`init` failed")?;
        }
        cluster.wait_for("a healthy cluster", || self.ready(cluster)).await;
        self.client.with_variables(&self.variables()).refuse_broken(cluster).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        for process in &self.processes {
            process.ready(cluster, &self.variables()).await?;
        }
        if let Some(ready) = &self.ready {
            on_each(cluster.nodes(), |node| self.run(ready, cluster, node)).await.context("`ready` fails")?;
        }
        Ok(())
    }

    fn has_leaders(&self) -> bool {
        self.leader.is_some()
    }

    async fn leaders(&self, cluster: &Cluster, _: Option<&str>) -> Result<Vec<Node>> {
        let leader = self.leader.as_ref().context("add a `leader` command, which succeeds on the leader")?;
        // A server that is paused would never answer.
        let ask = async |node: &Node| {
            let answer = timeout(Duration::from_secs(5), self.run(leader, cluster, node)).await;
            answer.ok().with_context(|| format!("{}: no answer", node.name()))?.map(|_| node.clone())
        };
        let (leaders, others): (Vec<_>, Vec<_>) =
            join_all(cluster.nodes().iter().map(ask)).await.into_iter().partition(Result::is_ok);
        let answers = if leaders.is_empty() { others } else { leaders };
        answers.into_iter().collect::<Result<_>>().context("`leader` succeeds on no node")
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        Ok(Identity::new(self.version(cluster).await?, self.client.promise(cluster, self.consistency).await?))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        self.client.with_variables(&self.variables()).connect(cluster, node, schema).await
    }
}
