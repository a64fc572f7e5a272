//! Runs tests: from a plan, over the nodes and the database, to a history and its verdict.

mod clients;
mod deployment;
mod doctor;
mod event;
mod faults;
mod outcome;
mod recorder;
mod site;
mod test;
mod trial;
mod triggers;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

pub use doctor::{Diagnosis, Doctor, examine_fault, fits_nodes, fits_this_machine};
pub use event::{Event, Phase, Sink};
pub use outcome::Outcome;
pub use test::{Named, Test};

use crate::checker::{Limits, Models};
use crate::lab::Lab;
use crate::os::{Cluster, Lease, Node, Observer, on_each};
use crate::plan::Nodes;
use crate::ssh::Endpoint;
use crate::store::{StoredTest, TestDir};
use recorder::Recorder;
use site::LeasedNodes;
use trial::Trial;
use watch::Watch;

/// A process can have only one lab, whose nodes end with it.
static LAB: LazyLock<tokio::sync::Mutex<Lab>> = LazyLock::new(Default::default);

#[derive(Debug, thiserror::Error)]
#[error("the run was interrupted")]
pub struct Interrupted;

/// How tests are judged and stopped, whatever their plans say.
#[derive(Clone, Default)]
pub struct Controls {
    pub models: Models,
    pub limits: Limits,
    /// Leave the database running after a test that does not pass.
    pub keep: bool,
    /// Ends the test in hand, with its nodes healed and its history kept, or ends its check.
    pub cancel: CancellationToken,
    /// After `cancel`: gives up the clean-up and the check too. The nodes heal when their lease lapses.
    pub abort: CancellationToken,
}

/// Keeps the SSH sessions from one test to the next.
pub struct Runner {
    pub controls: Controls,
    pub sink: Sink,
    /// By [`Test::place`].
    clusters: HashMap<String, Cluster>,
}

/// One run of a test.
pub struct Attempt<'a> {
    pub test: &'a Test,
    /// Which of the test's repeats it is, from 1.
    pub round: Option<u32>,
    pub seed: u64,
    /// The shell command that repeats it.
    pub command: String,
    pub dir: TestDir,
}

impl Runner {
    pub fn new(controls: Controls, sink: Sink) -> Self {
        // Each client has a connection or two.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum.or(Some(10_240)), ..files }).ok();
        Self { controls, sink, clusters: HashMap::new() }
    }

    pub fn observer(&self) -> Observer {
        let sink = self.sink.clone();
        Arc::new(move |activity| sink(Event::Activity(activity)))
    }

    /// The nodes of `test`, logged in to if it needs that.
    pub async fn cluster(&mut self, test: &Test) -> Result<Cluster> {
        if let Some(cluster) = self.clusters.get(&test.place()) {
            return Ok(cluster.clone());
        }
        let endpoints = match test.plan.nodes.as_ref().context("the test has no nodes")? {
            Nodes::Lab(count) => LAB.lock().await.endpoints(count.0, &test.folder).await?,
            Nodes::Vagrant(folder) => Endpoint::of_vagrant(&test.folder.join(folder))?,
            Nodes::Ssh(hosts) => {
                hosts.iter().map(|host| Endpoint::of_host(&host.0, &test.folder)).collect::<Result<_>>()?
            }
        };
        let cluster = match test.needs_login() {
            true => Cluster::connect(endpoints, &self.observer()).await?,
            false => Cluster::without_login(endpoints, &self.observer()),
        };
        self.clusters.insert(test.place(), cluster.clone());
        Ok(cluster)
    }

    /// Undoes and removes whatever a dead run has left on the nodes of `test`.
    pub async fn heal(&mut self, test: &Test) -> Result<()> {
        let cluster = self.cluster(test).await?;
        let lease = Lease::new(cluster.nodes(), test.plan.lease.0);
        let wipe = async {
            lease.claim().await?;
            on_each(cluster.nodes(), |node| node.run("wipe")).await.map(drop)
        };
        let wiped = tokio::select! {
            wiped = wipe => wiped,
            lost = lease.keep() => Err(lost),
            () = self.controls.cancel.cancelled() => Err(Interrupted.into()),
        };
        wiped.and(on_each(&lease.held(), Lease::release).await.map(drop))
    }

    /// Runs a test and stores it. What breaks on the way is in the result; an error means that not
    /// even that could be stored.
    pub async fn run(&mut self, attempt: Attempt<'_>) -> Result<Outcome> {
        let (test, dir, sink) = (attempt.test, &attempt.dir, &self.sink.clone());
        let cluster = &self.cluster(test).await?.for_test(&test.folder, &dir.0);
        let mut stored = attempt.stored(cluster);
        sink(Event::TestStarted {
            name: stored.name.clone(),
            seed: stored.seed,
            nodes: stored.nodes.clone(),
        });
        std::fs::create_dir_all(&dir.0).with_context(|| format!("cannot make {}", dir.0.display()))?;
        dir.write_test(&stored)?;

        let recorder = &Arc::new(Recorder::create(&dir.history(), sink.clone())?);
        let site = &LeasedNodes::new(test, cluster, dir, Watch::new(recorder, sink));
        let (controls, reached) = (&self.controls, Default::default());
        let trial = Trial { test, cluster, site, dir, recorder, sink, controls, reached };
        let outcome = trial.conduct(&mut stored).await;

        let written = dir.write_result(&outcome.result);
        sink(Event::TestFinished {
            name: stored.name,
            expect: stored.expect,
            status: outcome.status,
            folder: dir.0.clone(),
            result: Box::new(outcome.result.clone()),
        });
        written.map(|()| outcome)
    }
}

impl Attempt<'_> {
    /// Its `test.json`, as far as that is known before the database has started.
    fn stored(&self, cluster: &Cluster) -> StoredTest {
        let test = self.test;
        StoredTest {
            name: test.name_in(self.round),
            round: self.round,
            seed: self.seed,
            started: humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            command: self.command.clone(),
            working_folder: std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
            source: test.source.clone(),
            database: test.db.name.clone(),
            nodes: Node::names(cluster.nodes()),
            expect: test.plan.expect,
            crashes: test.plan.crashes,
            check: (test.new_workload)().check(test.clients(cluster.nodes().len()), Default::default()),
            folder: test.folder.clone(),
            settings: test.public_plan(),
        }
    }
}
