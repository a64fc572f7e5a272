//! All the nodes at once: logging in, waiting for them, and working on each.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;

use super::facts::NodeFacts;
use super::{Node, Observer};
use crate::ssh::{Endpoint, SshSession};

/// The nodes of a test.
#[derive(Clone)]
pub struct Cluster {
    nodes: Vec<Node>,
    folder: PathBuf,
    namespace: String,
    logs: PathBuf,
    awaited: Arc<Mutex<String>>,
}

impl Cluster {
    /// Logs in to every node, changing none.
    pub(crate) async fn connect(endpoints: Vec<Endpoint>, observer: &Observer) -> Result<Self> {
        let sessions: Vec<SshSession> = endpoints.into_iter().map(SshSession::new).collect();
        let name = |session: &SshSession| session.endpoint.given.name().to_owned();
        let surveys =
            sessions.iter().map(async |session| NodeFacts::gather(session).await.context(name(session)));
        let surveys = all_or_errors(join_all(surveys).await)?;

        let mut nodes = Vec::new();
        for (index, session) in sessions.into_iter().enumerate() {
            let others = surveys.iter().enumerate().filter(|(other, _)| *other != index);
            let others: Vec<_> = others.flat_map(|(_, facts)| facts.addresses.clone()).collect();
            let mut facts = surveys[index].clone();
            facts.choose_address(&session.endpoint, &others).await.context(name(&session))?;
            nodes.push(Node::new(index, session, facts, observer.clone()));
        }
        Ok(Self::of(nodes))
    }

    /// For a test that runs no command on its nodes.
    pub(crate) fn without_login(endpoints: Vec<Endpoint>, observer: &Observer) -> Self {
        let node = |(index, endpoint)| {
            let facts = NodeFacts::without_login(&endpoint);
            Node::new(index, SshSession::new(endpoint), facts, observer.clone())
        };
        Self::of(endpoints.into_iter().enumerate().map(node).collect())
    }

    fn of(nodes: Vec<Node>) -> Self {
        Self {
            nodes,
            folder: PathBuf::new(),
            namespace: String::new(),
            logs: PathBuf::new(),
            awaited: Arc::default(),
        }
    }

    /// The same nodes, for one test.
    pub(crate) fn for_test(&self, folder: &Path, logs: &Path) -> Self {
        let namespace = format!("chaos_{:08x}", fastrand::u32(..));
        Self { folder: folder.to_owned(), namespace, logs: logs.to_owned(), ..Self::of(self.nodes.clone()) }
    }

    /// All of them, in the order of the tests file.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Every node but `node`.
    pub fn peers<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> + Clone {
        self.nodes.iter().filter(move |peer| *peer != node)
    }

    /// The folder of the tests file, to which its paths are relative.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A prefix for tables and keys that no other test has.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The folder on this machine that will hold the logs of `node`. A client may add its own.
    pub(crate) fn logs(&self, node: &Node) -> PathBuf {
        self.logs.join(node.name())
    }

    /// Tries `probe` until it works. The test's `ready-timeout` ends the wait, with the last error.
    pub async fn wait_for<T, F: Future<Output = Result<T>>>(&self, what: &str, probe: impl Fn() -> F) -> T {
        self.begin_waiting(what);
        loop {
            let reason = match tokio::time::timeout(Duration::from_secs(20), probe()).await {
                Ok(Ok(value)) => return value,
                Ok(Err(error)) => format!("{error:#}"),
                Err(_) => "no answer".to_owned(),
            };
            *self.awaited.lock().unwrap() = format!("waiting for {what}: {reason}");
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Says what the test waits for, in the progress display and if its time runs out.
    pub(crate) fn begin_waiting(&self, what: &str) {
        self.nodes.iter().for_each(|node| node.set_status(format!("waiting for {what}")));
        *self.awaited.lock().unwrap() = format!("waiting for {what}");
    }

    /// Like [`wait_for`](Self::wait_for), with a limit of its own.
    pub(crate) async fn wait_at_most<T, F: Future<Output = Result<T>>>(
        &self,
        limit: Duration,
        what: &str,
        probe: impl Fn() -> F,
    ) -> Result<T> {
        let waited = tokio::time::timeout(limit, self.wait_for(what, probe)).await;
        waited.ok().with_context(|| {
            format!("gave up after {} of {}", humantime::format_duration(limit), self.awaited())
        })
    }

    /// What the last [`wait_for`](Self::wait_for) was held up by.
    pub(crate) fn awaited(&self) -> String {
        self.awaited.lock().unwrap().clone()
    }
}

/// Does `work` for all `nodes` at once. It finishes everywhere even if it fails somewhere.
pub async fn on_each<'a, T, F: Future<Output = Result<T>>>(
    nodes: &'a [Node],
    work: impl Fn(&'a Node) -> F,
) -> Result<Vec<T>> {
    all_or_errors(join_all(nodes.iter().map(work)).await)
}

fn all_or_errors<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let errors = results.iter().filter_map(|result| result.as_ref().err());
    let errors: indexmap::IndexSet<String> = errors.map(|error| format!("{error:#}")).collect();
    if !errors.is_empty() {
        bail!("{}", Vec::from_iter(errors).join("\n"));
    }
    results.into_iter().collect()
}
