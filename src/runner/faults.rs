//! Carries out a schedule: injects, proves and heals each fault, one action at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use super::{Named, Test};
use crate::history::Note;
use crate::nemesis::{Fault, Nemesis, Step, Targets};
use crate::os::{Cluster, Node};

/// The port that proves a partition when the database names none. Nothing listens there.
const UNUSED_PORT: u16 = 1;

pub struct Driver<'a> {
    test: &'a Test,
    cluster: &'a Cluster,
    recorder: &'a Recorder,
    /// The start of the schedule's time. A slow recovery moves it on, and so does not eat the calm.
    zero: Instant,
    in_force: Vec<InForce<'a>>,
    /// Those whose undoing failed, perhaps because of another fault. They get a last try.
    lingering: Vec<InForce<'a>>,
}

struct InForce<'a> {
    fault: Fault,
    nemesis: &'a Named<Box<dyn Nemesis>>,
    /// In the schedule's time.
    ends: Duration,
    /// When it has lasted its length, however long it took to inject.
    has_lasted: Instant,
}

impl<'a> Driver<'a> {
    pub fn new(test: &'a Test, cluster: &'a Cluster, recorder: &'a Recorder) -> Self {
        Self { test, cluster, recorder, zero: Instant::now(), in_force: Vec::new(), lingering: Vec::new() }
    }

    /// Returns with every fault healed: at the end of the test's time, or soon after `stop`.
    pub async fn run(mut self, seed: u64, stop: &CancellationToken) -> Result<()> {
        self.zero = Instant::now();
        let end = self.zero + self.test.settings.time.0;
        let mut has_struck = vec![false; self.test.nemeses.len()];
        for (id, step) in (1..).zip(self.test.schedule(seed)) {
            while self.in_force.iter().any(|other| other.ends <= step.at) {
                self.heal_next(stop).await?;
            }
            let begins = self.zero + step.at;
            if has_struck[step.nemesis] && begins + step.length / 2 > end {
                continue;
            }
            if stop.run_until_cancelled(sleep_until(begins)).await.is_none() {
                break;
            }
            has_struck[step.nemesis] = true;
            if let Some(targets) = self.find_targets(step, stop).await? {
                self.inject(id, step, targets).await;
            }
        }
        while !self.in_force.is_empty() {
            self.heal_next(stop).await?;
        }
        stop.run_until_cancelled(sleep_until(end)).await;
        for (nemesis, _) in self.test.nemeses.iter().zip(has_struck).filter(|(_, has_struck)| !has_struck) {
            self.recorder.doubt(format!("the clients finished before `{}` struck", nemesis.name));
        }
        Ok(())
    }

    /// While other faults keep the cluster from having a leader, they are let end first.
    async fn find_targets(&mut self, step: Step, stop: &CancellationToken) -> Result<Option<Vec<Node>>> {
        let (Test { db, nemeses, .. }, cluster) = (self.test, self.cluster);
        let Named { name, it: nemesis } = &nemeses[step.nemesis];
        if nemesis.targets() != Targets::Leader {
            // Not every node need run every server.
            let is_open_to_all = !nemesis.needs().servers || matches!(nemesis.targets(), Targets::Named(_));
            let mut candidates = Vec::new();
            for node in cluster.nodes() {
                if is_open_to_all || node.has_server(nemesis.process()).await {
                    candidates.push(node.clone());
                }
            }
            ensure!(!candidates.is_empty(), "`{name}` strikes a server that no node runs");
            return nemesis
                .targets()
                .choose(&candidates, &mut fastrand::Rng::with_seed(!step.seed))
                .map(Some);
        }
        loop {
            let limit = Duration::from_secs(if self.in_force.is_empty() { 60 } else { 8 });
            match cluster.wait_at_most(limit, "a leader", || db.it.leaders(cluster, nemesis.process())).await
            {
                Ok(leaders) => return Ok(Some(leaders)),
                Err(_) if !self.in_force.is_empty() => {
                    self.heal_next(stop).await?;
                    while self.in_force.iter().any(|other| other.has_lasted <= Instant::now()) {
                        self.heal_next(stop).await?;
                    }
                }
                Err(error) => {
                    self.recorder.doubt(format!("`{name}` found no target: {error:#}"));
                    return Ok(None);
                }
            }
        }
    }

    async fn inject(&mut self, id: u32, step: Step, targets: Vec<Node>) {
        let nemesis = &self.test.nemeses[step.nemesis];
        let fault = Fault {
            id,
            cluster: self.cluster.clone(),
            targets,
            overlaps: !self.in_force.is_empty() || !self.lingering.is_empty(),
            peer_port: self.test.db.it.profile().peer_port.unwrap_or(UNUSED_PORT),
            seed: step.seed,
        };
        self.recorder.note(Note::Inject {
            id,
            fault: nemesis.name.clone(),
            nodes: Node::names(&fault.targets),
            detail: nemesis.it.describe(&fault),
        });
        let invoked = self.in_time(nemesis.it.invoke(&fault)).await;
        let has_lasted = Instant::now() + step.length;
        let proof = match invoked {
            Ok(()) => self.in_time(nemesis.it.verify(&fault)).await,
            Err(error) => Err(error),
        };
        let held = proof.is_ok();
        self.recorder.note(Note::Verify {
            id,
            held,
            detail: proof.unwrap_or_else(|error| format!("{error:#}")),
        });
        self.in_force.iter_mut().for_each(|other| other.fault.overlaps = true);
        self.in_force.push(InForce { fault, nemesis, ends: step.at + step.length, has_lasted });
    }

    /// Waits for the end of the fault that ends first, or for `stop`, and heals it.
    async fn heal_next(&mut self, stop: &CancellationToken) -> Result<()> {
        self.in_force.sort_by_key(|in_force| in_force.ends);
        let mut ended = self.in_force.remove(0);
        let ends = ended.ends;
        stop.run_until_cancelled(sleep_until(ended.has_lasted)).await;
        ended.fault.overlaps |= !self.in_force.is_empty();
        if let Err(error) = self.in_time(ended.nemesis.it.verify_again(&ended.fault)).await {
            let detail = format!("it did not last: {error:#}");
            self.recorder.note(Note::Verify { id: ended.fault.id, held: false, detail });
        }
        if self.undo(&ended).await.is_err() {
            self.lingering.push(ended);
        }
        if !self.in_force.is_empty() {
            return Ok(());
        }
        for ended in std::mem::take(&mut self.lingering) {
            // No try is cut short: on a slow node, that would only queue the next behind it.
            let deadline = Instant::now() + Duration::from_secs(30);
            while let Err(error) = self.undo(&ended).await {
                ensure!(Instant::now() < deadline, "cannot undo `{}`: {error:#}", ended.nemesis.name);
                sleep(Duration::from_millis(500)).await;
            }
        }
        if let Err(error) = self.in_time(self.test.db.it.operator().recover(self.cluster)).await {
            self.recorder.doubt(format!("the cluster could not be recovered: {error:#}"));
        }
        self.zero = self.zero.max(Instant::now() - ends);
        Ok(())
    }

    async fn undo(&self, ended: &InForce<'_>) -> Result<()> {
        ended.fault.undo().await?;
        self.in_time(ended.nemesis.it.recover(&ended.fault)).await?;
        self.recorder.note(Note::Heal { id: ended.fault.id });
        Ok(())
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.test.settings.ready_timeout;
        timeout(limit.0, work).await.ok().with_context(|| format!("it was not done after {limit}"))?
    }
}
