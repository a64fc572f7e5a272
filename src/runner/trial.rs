//! The order of one test, from claiming the nodes to giving them back.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use futures::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::clients::{self, Pace, Shared, Worker};
use super::faults::Faults;
use super::recorder::Recorder;
use super::site::Site;
use super::{Controls, Event, Interrupted, Outcome, Phase, Sink, Test};
use crate::checker::{Judgement, Status};
use crate::db::{Identity, Integrity};
use crate::history::{History, Note};
use crate::os::Cluster;
use crate::secrets;
use crate::store::{StoredTest, TestDir, TestResult};
use crate::workload::Driver;

/// How often a database's check of its data may fail to be made, a second apart.
const INTEGRITY_TRIES: u32 = 20;

/// One run of one test.
pub struct Trial<'a> {
    pub test: &'a Test,
    pub cluster: &'a Cluster,
    pub site: &'a dyn Site,
    pub dir: &'a TestDir,
    pub recorder: &'a Arc<Recorder>,
    pub sink: &'a Sink,
    pub controls: &'a Controls,
    pub reached: Cell<Milestone>,
}

/// How far a trial has come.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Milestone {
    #[default]
    Start,
    /// The workload's tables may exist.
    Tables,
    Workload,
}

/// Makes an error of a panic, in chaos or in a user's part, so that the clean-up still follows.
pub async fn without_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(anyhow!("chaos panicked")))
}

impl Trial<'_> {
    /// Records a history, cleans up however that ends, and checks it. What breaks is in the result.
    pub async fn conduct(&self, stored: &mut StoredTest) -> Outcome {
        let (started, controls, mut faults) = (Instant::now(), self.controls, Faults::new(self));
        let recorded = self.record(stored, &mut faults).await;
        let was_set_up = self.reached.get() == Milestone::Workload;

        self.enter(Phase::CleanUp);
        if let Err(error) = &recorded {
            self.recorder.doubt(format!("{error:#}"));
        }
        let healed = self.unless_aborted(faults.undo_all()).await;
        let collected = self.unless_aborted(self.site.collect_logs()).await;
        if recorded.is_ok() && !controls.abort.is_cancelled() {
            self.recorder.note(Note::RunFinished);
        }
        let written = self.recorder.flush();
        // The nodes are let go before a check that may be long, unless its verdict decides how.
        let cleaned = if controls.keep { Ok(()) } else { self.unless_aborted(self.clean_up(false)).await };

        self.enter(Phase::Check);
        let (history, mut judgement, judged) = match self.judge(stored).await {
            Ok((history, judgement)) => (history, judgement, Ok(())),
            Err(error) => {
                let summary =
                    format!("The history has no verdict; try `chaos check {}`.", self.dir.0.display());
                (History::default(), Judgement::unknown(summary), Err(error))
            }
        };
        if !was_set_up {
            judgement = Judgement {
                crashes: judgement.crashes,
                ..Judgement::unknown("The test could not be set up.")
            };
        }
        let status = stored.expectation().status(&judgement, recorded.is_err() || judged.is_err());
        let is_kept = controls.keep && status != Status::Passed && !controls.cancel.is_cancelled();
        let cleaned = if controls.keep { self.unless_aborted(self.clean_up(is_kept)).await } else { cleaned };

        // The first error is the cause, and those of the clean-up must not hide it.
        let errors =
            [recorded, healed, collected, written, judged, cleaned].into_iter().filter_map(Result::err);
        let errors: indexmap::IndexSet<_> = errors.map(|error| format!("{error:#}")).collect();
        let mut errors = errors.iter().map(|error| secrets::mask(error).into_owned());
        let error = errors.next();
        let remarks = self.site.remarks().into_iter().filter(|_| was_set_up);
        judgement.notes.extend(remarks.map(|remark| secrets::mask(&remark).into_owned()));
        judgement.notes.extend(errors.map(|later| format!("Also: {later}")));

        let (counts, status) =
            (self.recorder.counts(), stored.expectation().status(&judgement, error.is_some()));
        let (ok, fail, info, seconds) =
            (counts.ok, counts.fail, counts.info, started.elapsed().as_secs_f64());
        let result =
            TestResult { judgement, database: stored.database.clone(), ok, fail, info, seconds, error };
        Outcome { status, result, history, dir: self.dir.clone(), is_kept }
    }

    async fn record(&self, stored: &mut StoredTest, faults: &mut Faults<'_>) -> Result<()> {
        let steps = async {
            let workers = self.set_up(stored).await?;
            let workers = self.run_workload(workers, faults, stored.seed).await?;
            self.enter(Phase::Recovery);
            if let Err(error) = self.in_time(self.wait_until_healthy()).await {
                self.recorder.doubt(format!("the cluster did not recover after healing: {error:#}"));
                return Ok(());
            }
            self.enter(Phase::FinalReads);
            self.recorder.note(Note::FinalReads);
            clients::read_finally(workers).await?;
            self.check_integrity().await;
            Ok(())
        };
        tokio::select! {
            done = without_panic(steps) => done,
            lost = without_panic(self.site.supervise().map(Err)) => lost,
            unwritable = self.report_progress() => unwritable,
            () = self.controls.cancel.cancelled() => Err(Interrupted.into()),
        }
    }

    async fn set_up(&self, stored: &mut StoredTest) -> Result<Vec<Worker>> {
        let (Test { plan, db, .. }, cluster, started) = (self.test, self.cluster, Instant::now());
        self.enter(Phase::SetUp);
        self.site.claim().await?;

        let workload = (self.test.new_workload)();
        let (schema, operations) = (workload.schema(), workload.operations());
        let start = async {
            db.it.set_up(cluster).await?;
            self.wait_until_healthy().await?;
            let create = async || {
                let client = db.it.connect(cluster, &cluster.nodes()[0], &schema).await?;
                Driver::new(operations.clone(), client).set_up().await
            };
            self.reached.set(Milestone::Tables);
            cluster.wait_for("the workload's tables", create).await;
            // The new tables must be replicated too.
            self.wait_until_healthy().await?;
            Ok(cluster.wait_for("its version and settings", || db.it.identify(cluster)).await)
        };
        let Identity { version, promise } =
            self.in_time(start).await.with_context(|| format!("{} did not become ready", db.name))?;

        stored.database = format!("{} {}", db.name, secrets::mask(&version)).trim().to_owned();
        stored.check = workload.check(self.test.clients(cluster.nodes().len()), promise);
        let shared = Arc::new(Shared {
            db: db.it.clone(),
            cluster: cluster.clone(),
            workload: Mutex::new(workload),
            schema,
            recorder: self.recorder.clone(),
            timeout: plan.timeout.0,
            pace: plan.rate.map(|rate| Pace::new(rate.0)),
        });
        let workers = clients::open(&shared, self.test.clients(cluster.nodes().len()), stored.seed).await?;
        (self.sink)(Event::Ready {
            database: stored.database.clone(),
            after: started.elapsed().as_secs_f64(),
        });
        stored.started = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        self.recorder.start_clock();
        self.dir.write_test(stored)?;
        self.recorder.note(Note::RunStarted);
        Ok(workers)
    }

    /// Whichever of the clients and the faults end first stop the other.
    async fn run_workload(
        &self,
        workers: Vec<Worker>,
        faults: &mut Faults<'_>,
        seed: u64,
    ) -> Result<Vec<Worker>> {
        let has_triggers = self.test.plan.script.iter().any(|step| step.on.is_some());
        let logs = if has_triggers { self.site.follow_logs().await? } else { stream::empty().boxed_local() };
        self.reached.set(Milestone::Workload);
        self.enter(Phase::Workload);
        let stop = CancellationToken::new();
        let requests = self.test.plan.ops_per_client.map_or(usize::MAX, |count| count.0);
        let clients = clients::run(workers, requests, &stop);
        let faults = faults.run_schedule(seed, logs, &stop);
        let (workers, ()) =
            tokio::try_join!(clients.inspect(|_| stop.cancel()), faults.inspect(|_| stop.cancel()))?;
        Ok(workers)
    }

    /// Has the database check its own data. Damage counts once it is seen twice, since a write that
    /// timed out may still be on its way to some of the nodes.
    async fn check_integrity(&self) {
        let check = async || {
            let operator = self.test.db.it.operator();
            let mut found = operator.check_integrity(self.cluster).await?;
            if let Integrity::Damaged(_) = found {
                sleep(Duration::from_secs(2)).await;
                found = operator.check_integrity(self.cluster).await?;
            }
            anyhow::Ok(found)
        };
        let check_patiently = async {
            for _ in 0..INTEGRITY_TRIES {
                match check().await {
                    Ok(found) => return Ok(found),
                    Err(_) => sleep(Duration::from_secs(1)).await,
                }
            }
            check().await
        };
        self.cluster.begin_waiting("the database's check of its data");
        match self.in_time(check_patiently).await {
            Ok(Integrity::Damaged(detail)) => self.recorder.note(Note::Corruption { detail }),
            Ok(_) => {}
            Err(error) => self.recorder.doubt(format!("the database could not check its data: {error:#}")),
        }
    }

    async fn wait_until_healthy(&self) -> Result<()> {
        let is_healthy = async || {
            self.site.have_started().await?;
            self.test.db.it.ready(self.cluster).await
        };
        self.cluster.wait_for("a healthy cluster", is_healthy).await;
        Ok(())
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.test.plan.ready_timeout;
        let late = || format!("after the `ready-timeout` of {limit}, still {}", self.cluster.awaited());
        timeout(limit.0, work).await.ok().with_context(late)?
    }

    /// Ends only if the history cannot be written.
    async fn report_progress(&self) -> Result<()> {
        loop {
            sleep(Duration::from_millis(200)).await;
            self.recorder.flush()?;
            let (elapsed, total) =
                (self.recorder.elapsed().as_secs_f64(), self.test.plan.time.0.as_secs_f64());
            if elapsed > 0.0 {
                (self.sink)(Event::Progress { elapsed, total, counts: self.recorder.counts() });
            }
        }
    }

    /// Gives the nodes back, and removes the workload's tables from a database that is not chaos's own.
    async fn clean_up(&self, keep: bool) -> Result<()> {
        let (Test { db, new_workload, .. }, cluster) = (self.test, self.cluster);
        let given_back = without_panic(self.site.give_back(keep)).await;
        if self.test.owns_db() || self.reached.get() < Milestone::Tables {
            return given_back;
        }
        let tables = format!("tables or keys that start with {}", cluster.namespace());
        if keep {
            (self.sink)(Event::Notice { text: format!("the {tables} are left") });
            return given_back;
        }
        let schema = new_workload().schema();
        let remove = async { db.it.connect(cluster, &cluster.nodes()[0], &schema).await?.tear_down().await };
        let removed = timeout(Duration::from_secs(20), remove).await.map_err(anyhow::Error::from).flatten();
        given_back.and(removed.with_context(|| format!("cannot remove the {tables}")))
    }

    /// Checks the history from its file, as `chaos check` does. A test that was interrupted earlier
    /// is still checked, unless the user insists.
    async fn judge(&self, stored: &StoredTest) -> Result<(History, Judgement)> {
        let Controls { cancel, abort, models, limits, .. } = self.controls;
        let stop = if cancel.is_cancelled() { abort } else { cancel };
        let (models, limits, file, settings) =
            (models.clone(), *limits, self.dir.history(), stored.check.clone());
        let check = async {
            let check = move || {
                let read = History::read_within(&file, limits.budget().memory());
                models.check_read(read, &settings, &limits.budget())
            };
            tokio::task::spawn_blocking(check).await?.context("cannot check the history")
        };
        stop.run_until_cancelled(check).await.ok_or(Interrupted)?
    }

    async fn unless_aborted(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        self.controls.abort.run_until_cancelled(without_panic(work)).await.ok_or(Interrupted)?
    }

    fn enter(&self, phase: Phase) {
        (self.sink)(Event::Phase { phase });
    }
}

#[cfg(test)]
mod tests;
