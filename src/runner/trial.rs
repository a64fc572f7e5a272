//! The order of one test, from claiming the nodes to giving them back.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::clients::{self, Pace, Shared, Worker};
use super::faults::Driver;
use super::recorder::Recorder;
use super::watch::Watch;
use super::{Event, Interrupted, Phase, Sink, Test};
use crate::db::Identity;
use crate::history::Note;
use crate::os::{CONF, Cluster, DATA, Lease, Node, on_each};
use crate::store::{StoredTest, TestDir};
use crate::workload::Schema;

pub struct Trial<'a> {
    pub test: &'a Test,
    pub cluster: &'a Cluster,
    pub dir: &'a TestDir,
    pub recorder: &'a Arc<Recorder>,
    pub watch: &'a Watch<'a>,
    pub sink: &'a Sink,
    pub lease: Lease,
    /// Whether the workload's tables may exist.
    pub has_tables: Cell<bool>,
}

impl Trial<'_> {
    /// Records a history. However this ends, [`clean_up`](Self::clean_up) must follow.
    pub async fn record(&self, stored: &mut StoredTest, cancel: &CancellationToken) -> Result<()> {
        let steps = async {
            let workers = self.set_up(stored).await?;
            let workers = self.run_workload(workers, stored.seed).await?;
            self.enter(Phase::Recovery);
            if let Err(error) = self.in_time(self.wait_until_healthy()).await {
                self.recorder.doubt(format!("the cluster did not recover after healing: {error:#}"));
                return Ok(());
            }
            self.enter(Phase::FinalReads);
            self.recorder.note(Note::FinalReads);
            clients::read_finally(workers).await
        };
        tokio::select! {
            done = AssertUnwindSafe(steps).catch_unwind() => done.unwrap_or_else(|_| Err(anyhow!("chaos panicked"))),
            lost = self.lease.keep() => Err(lost),
            hopeless = self.watch.supervise(self.cluster.nodes()) => Err(hopeless),
            unwritable = self.report_progress() => unwritable,
            () = cancel.cancelled() => Err(Interrupted.into()),
        }
    }

    async fn set_up(&self, stored: &mut StoredTest) -> Result<Vec<Worker>> {
        let (Test { settings, db, .. }, cluster) = (self.test, self.cluster);
        self.enter(Phase::SetUp);
        self.lease.claim().await?;
        let mut prepare = format!("{}; mkdir -p {DATA} {CONF}", self.reset_command());
        if self.test.nemeses.iter().any(|nemesis| nemesis.it.needs().own_disk) {
            prepare += &format!("; make_disk {}", settings.disk_size.0);
        }
        on_each(&self.lease.held(), |node| node.run(&prepare)).await?;
        if self.test.owns_db() {
            cluster.nodes().iter().for_each(|node| node.set_status("installing"));
            db.it.package().install(cluster).await?;
        }

        let workload = (self.test.new_workload)();
        let schema = workload.schema();
        let start = async {
            db.it.set_up(cluster).await?;
            self.wait_until_healthy().await?;
            let create = async || db.it.connect(cluster, &cluster.nodes()[0], &schema).await?.set_up().await;
            self.has_tables.set(true);
            cluster.wait_for("the workload's tables", create).await;
            // The new tables must be replicated too.
            self.wait_until_healthy().await?;
            Ok(cluster.wait_for("its version and settings", || db.it.identify(cluster)).await)
        };
        let Identity { version, promise } =
            self.in_time(start).await.with_context(|| format!("{} did not become ready", db.name))?;

        stored.database = format!("{} {version}", db.name).trim().to_owned();
        stored.check = workload.check(self.test.clients(cluster), promise);
        let shared = Arc::new(Shared {
            db: db.it.clone(),
            cluster: cluster.clone(),
            workload: Mutex::new(workload),
            schema,
            recorder: self.recorder.clone(),
            timeout: settings.timeout.0,
            pace: settings.rate.map(|rate| Pace::new(rate.0)),
        });
        let workers = clients::open(&shared, self.test.clients(cluster), stored.seed).await?;
        stored.started = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        self.recorder.start_clock();
        self.dir.write_test(stored)?;
        Ok(workers)
    }

    /// Whichever of the clients and the faults end first stop the other.
    async fn run_workload(&self, workers: Vec<Worker>, seed: u64) -> Result<Vec<Worker>> {
        self.enter(Phase::Workload);
        let stop = CancellationToken::new();
        let requests = self.test.settings.ops_per_client.map_or(usize::MAX, |count| count.0);
        let clients = clients::run(workers, requests, &stop);
        let faults = Driver::new(self.test, self.cluster, self.recorder).run(seed, &stop);
        let (workers, ()) =
            tokio::try_join!(clients.inspect(|_| stop.cancel()), faults.inspect(|_| stop.cancel()))?;
        Ok(workers)
    }

    async fn wait_until_healthy(&self) -> Result<()> {
        let has_started = async |node: &Node| {
            let starting = node.still_starting().await;
            ensure!(starting.is_empty(), "{} on {} has not started", starting.join(" and "), node.name());
            Ok(())
        };
        let is_healthy = async || {
            on_each(self.cluster.nodes(), has_started).await?;
            self.test.db.it.ready(self.cluster).await
        };
        self.cluster.wait_for("a healthy cluster", is_healthy).await;
        Ok(())
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.test.settings.ready_timeout;
        let late = || format!("after the `ready-timeout` of {limit}, still {}", self.cluster.awaited());
        timeout(limit.0, work).await.ok().with_context(late)?
    }

    /// Ends only if the history cannot be written.
    async fn report_progress(&self) -> Result<()> {
        loop {
            sleep(Duration::from_millis(200)).await;
            self.recorder.flush()?;
            let (elapsed, total) =
                (self.recorder.elapsed().as_secs_f64(), self.test.settings.time.0.as_secs_f64());
            if elapsed > 0.0 {
                (self.sink)(Event::Progress { elapsed, total, counts: self.recorder.counts() });
            }
        }
    }

    /// Undoes every fault and collects the logs. A node that cannot be reached stops no other.
    pub async fn heal_and_collect(&self) -> Result<()> {
        self.enter(Phase::CleanUp);
        let processes = self.test.db.it.processes();
        let heal = async |node: &Node| {
            node.forget_daemons().await;
            node.settle().await;
            node.run("undo_all")
                .await
                .context("a fault may be left until its lease lapses, or `chaos heal`")?;
            let folder = self.dir.logs(node.name());
            node.collect_logs(&folder).await.map(|()| self.watch.scan_logs(node, &processes, &folder))
        };
        let held = self.lease.held();
        tokio::select! {
            healed = on_each(&held, heal) => healed.map(drop),
            never = self.lease.keep().then(|_| std::future::pending()) => never,
        }
    }

    /// Gives the nodes back, with the database removed unless it is to be kept.
    pub async fn clean_up(&self, keep: bool) -> Result<()> {
        let give_back = async |node: &Node| {
            let wiped = if keep { Ok(()) } else { node.run(self.reset_command()).await.map(drop) };
            wiped.and(Lease::release(node).await)
        };
        let given_back = on_each(&self.lease.held(), give_back).await.map(drop);
        if keep || self.test.owns_db() || !self.has_tables.get() {
            return given_back;
        }
        given_back.and(self.remove_tables(&(self.test.new_workload)().schema()).await)
    }

    async fn remove_tables(&self, schema: &Schema) -> Result<()> {
        let remove = async {
            self.test.db.it.connect(self.cluster, &self.cluster.nodes()[0], schema).await?.tear_down().await
        };
        let removed = timeout(Duration::from_secs(20), remove).await.map_err(anyhow::Error::from).flatten();
        removed.with_context(|| {
            format!("cannot remove the tables or keys that start with {}", self.cluster.namespace())
        })
    }

    /// The database that a test attaches to may be one that an earlier run has kept.
    fn reset_command(&self) -> &'static str {
        if self.test.owns_db() { "wipe" } else { "undo_all" }
    }

    fn enter(&self, phase: Phase) {
        (self.sink)(Event::Phase { phase });
    }
}
