//! Runs tests: from a plan, over the nodes and the database, to a history and its verdict.

mod clients;
mod doctor;
mod event;
mod faults;
mod recorder;
mod settings;
mod test;
mod trial;
mod watch;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

pub use doctor::{Doctor, Finding, examine_fault, fits_nodes};
pub use event::{Event, Phase, Sink};
pub use settings::{Nodes, Settings};
pub use test::{Named, Test};

use crate::checker::{self, Budget, Judgement, Models};
use crate::history::History;
use crate::lab::Lab;
use crate::os::{Cluster, Lease, Node, Observer, on_each};
use crate::ssh::Endpoint;
use crate::store::{StoredTest, TestDir, TestResult};
use recorder::Recorder;
use trial::Trial;
use watch::Watch;

#[derive(Debug, thiserror::Error)]
#[error("the run was interrupted")]
pub struct Interrupted;

/// Keeps the lab and the SSH sessions from one test to the next.
pub struct Runner<'a> {
    models: &'a Models,
    sink: Sink,
    /// Ends the test in hand, with its nodes healed and its history kept.
    pub cancel: CancellationToken,
    /// Leave the database running after a test that does not go as expected.
    pub keep: bool,
    lab: Lab,
    clusters: Vec<((Nodes, bool), Cluster)>,
}

/// One run of a test.
pub struct Attempt<'a> {
    pub test: &'a Test,
    /// The test's, with a number if it is repeated.
    pub name: String,
    /// That number.
    pub round: Option<u32>,
    pub seed: u64,
    /// The shell command that repeats it.
    pub command: String,
    pub dir: TestDir,
}

pub struct Outcome {
    pub result: TestResult,
    pub history: History,
    /// Whether the database was left running.
    pub is_kept: bool,
}

impl<'a> Runner<'a> {
    pub fn new(models: &'a Models, sink: Sink, cancel: CancellationToken) -> Self {
        Self { models, sink, cancel, keep: false, lab: Lab::default(), clusters: Vec::new() }
    }

    pub fn observer(&self) -> Observer {
        let sink = self.sink.clone();
        Arc::new(move |activity| sink(Event::Activity(activity)))
    }

    /// The nodes of `test`, logged in to if it needs that.
    pub async fn cluster(&mut self, test: &Test) -> Result<Cluster> {
        let key = (test.settings.nodes.clone().context("the test has no nodes")?, test.needs_login());
        if let Some((_, cluster)) = self.clusters.iter().find(|(known, _)| *known == key) {
            return Ok(cluster.clone());
        }
        let endpoints = match &key.0 {
            Nodes::Lab(count) => self.lab.endpoints(count.0).await?,
            Nodes::Vagrant(folder) => Endpoint::of_vagrant(&test.folder.join(folder))?,
            Nodes::Ssh(hosts) => {
                hosts.iter().map(|host| Endpoint::of_host(&host.0, &test.folder)).collect::<Result<_>>()?
            }
        };
        let cluster = match test.needs_login() {
            true => Cluster::connect(endpoints, &self.observer()).await?,
            false => Cluster::without_login(endpoints, &self.observer()),
        };
        self.clusters.push((key, cluster.clone()));
        Ok(cluster)
    }

    /// Undoes and removes whatever a dead run has left on the nodes of `test`.
    pub async fn heal(&mut self, test: &Test) -> Result<()> {
        let cluster = self.cluster(test).await?;
        let lease = Lease::new(cluster.nodes(), test.settings.lease.0);
        let wipe = async {
            lease.claim().await?;
            on_each(cluster.nodes(), |node| node.run("wipe")).await.map(drop)
        };
        let wiped = tokio::select! {
            wiped = wipe => wiped,
            lost = lease.keep() => Err(lost),
            () = self.cancel.cancelled() => Err(Interrupted.into()),
        };
        wiped.and(on_each(&lease.held(), Lease::release).await.map(drop))
    }

    /// Runs a test and stores it. What breaks on the way is in the result; an error means that not
    /// even that could be stored.
    pub async fn run(
        &mut self,
        Attempt { test, name, round, seed, command, dir }: Attempt<'_>,
    ) -> Result<Outcome> {
        let started = Instant::now();
        let cluster = self.cluster(test).await?.for_test(&test.folder, &dir.0);
        let nodes = Node::names(cluster.nodes());
        (self.sink)(Event::TestStarted { name: name.clone(), seed, nodes: nodes.clone() });
        let mut stored = StoredTest {
            name,
            seed,
            started: humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            command,
            working_folder: std::env::current_dir().ok().map(|folder| folder.display().to_string()),
            round,
            database: test.db.name.clone(),
            nodes,
            expect: test.settings.expect,
            crashes: test.settings.crashes,
            check: (test.new_workload)().check(test.clients(&cluster), Default::default()),
            folder: test.folder.clone(),
            settings: test.public_settings(),
        };
        std::fs::create_dir_all(&dir.0).with_context(|| format!("cannot make {}", dir.0.display()))?;
        dir.write_test(&stored)?;

        let recorder = Arc::new(Recorder::create(&dir.history(), self.sink.clone())?);
        let watch = Watch::new(&recorder, &self.sink);
        let lease = Lease::new(if test.needs_login() { cluster.nodes() } else { &[] }, test.settings.lease.0);
        let trial = Trial {
            test,
            cluster: &cluster,
            dir: &dir,
            recorder: &recorder,
            watch: &watch,
            sink: &self.sink,
            lease,
            has_tables: false.into(),
        };
        let recorded = trial.record(&mut stored, &self.cancel).await;
        if let Err(error) = &recorded {
            recorder.doubt(format!("{error:#}"));
        }
        let healed = trial.heal_and_collect().await.and(recorder.flush());
        // The nodes are let go before a check that may be long, unless its verdict decides how.
        let cleaned = if self.keep { Ok(()) } else { trial.clean_up(false).await };
        (self.sink)(Event::Phase { phase: Phase::Check });
        let (history, judged) = tokio::task::block_in_place(|| self.judge(&dir, &stored.check));
        let is_as_expected =
            recorded.is_ok() && judged.as_ref().is_ok_and(|judged| judged.verdict == stored.expect);
        let is_kept = self.keep && !is_as_expected && !self.cancel.is_cancelled();
        if is_kept && !test.owns_db() {
            let text = format!("its tables or keys, which start with {}, are left", cluster.namespace());
            (self.sink)(Event::Notice { text });
        }
        let cleaned = if self.keep { trial.clean_up(is_kept).await } else { cleaned };

        let (judgement, judged) = match judged {
            Ok(judgement) => (judgement, Ok(())),
            Err(error) => (Judgement::unknown("The history could not be checked."), Err(error)),
        };
        // The first error is the cause, and those of the clean-up must not hide it.
        let mut errors = [recorded, healed, judged, cleaned]
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("{error:#}"));
        let (error, counts) = (errors.next(), history.counts());
        let seconds = started.elapsed().as_secs_f64();
        let mut result =
            TestResult { judgement, ok: counts.ok, fail: counts.fail, info: counts.info, seconds, error };
        result.judgement.notes.extend(watch.early_exits());
        result.judgement.notes.extend(
            errors.filter(|later| Some(later) != result.error.as_ref()).map(|later| format!("Also: {later}")),
        );
        let written = dir.write_result(&result);
        let StoredTest { name, expect, .. } = stored;
        (self.sink)(Event::TestFinished { name, expect, folder: dir.0, result: Box::new(result.clone()) });
        written.map(|()| Outcome { result, history, is_kept })
    }

    /// From the file, as `chaos check` does it.
    fn judge(&self, dir: &TestDir, settings: &checker::Settings) -> (History, Result<Judgement>) {
        let budget = Budget::default();
        match History::read_within(&dir.history(), budget.memory()) {
            Ok(history) => {
                let judged = self.models.check(&history, settings, &budget);
                (history, judged.context("cannot check the history"))
            }
            Err(error) => (History::default(), Err(error).context("cannot read the history")),
        }
    }
}
