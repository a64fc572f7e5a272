//! Carries out a schedule: injects, proves and heals each fault, one action at a time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::deployment::Deployed;
use super::trial::{Trial, without_panic};
use super::triggers::{self, LogLines, Triggered};
use super::{Event, Named};
use crate::history::Note;
use crate::nemesis::{Deployment, Fault, Nemesis, Targets};
use crate::os::Node;
use crate::plan::Step;
use crate::secrets;

/// How long an undo is tried for, once no other fault can be in its way.
const UNDO_PATIENCE: Duration = Duration::from_secs(30);
/// How long past the test's `time` a fault that has had no turn waits for the database to recover.
const OVERTIME: Duration = Duration::from_secs(30);
/// So many bytes of the log line that has triggered a fault go into its record.
const MAX_QUOTE: usize = 120;

/// The faults of one trial. The trial keeps this outside the future that runs the schedule, so that
/// whatever is in force when that is cancelled, fails or panics is still known, and can be undone.
pub struct Faults<'a> {
    trial: &'a Trial<'a>,
    deployment: Arc<dyn Deployment>,
    /// The start of the schedule's time. A slow recovery moves it on, and so does not eat the calm.
    zero: Instant,
    /// Each from before it acts until it has been undone, the oldest first.
    struck: Vec<Struck<'a>>,
    /// When the last fault was healed, in the history's time and in the schedule's.
    healed: Option<(Duration, Duration)>,
    /// For each of the test's nemeses, whether it has had a turn.
    has_struck: Vec<bool>,
}

/// What the schedule does next.
enum Action {
    Strike(Step),
    /// Strike, because a line has appeared in a log.
    React(Triggered),
    /// Leave a random fault out, because slow recoveries have pushed it past the end.
    Skip,
    Heal,
    End,
}

struct Struck<'a> {
    fault: Fault,
    nemesis: &'a Named<Box<dyn Nemesis>>,
    /// In the schedule's time.
    ends: Duration,
    /// When it has lasted its length, however long it took to inject.
    has_lasted: Instant,
    /// Whether it was proved. If not, there is nothing to prove again before it is healed.
    took_hold: bool,
    /// Its undoing has failed, perhaps because of another fault. It is tried again after the others.
    lingers: bool,
}

impl<'a> Faults<'a> {
    pub fn new(trial: &'a Trial<'a>) -> Self {
        let deployment = Arc::new(Deployed::new(trial.test, trial.cluster));
        let has_struck = vec![false; trial.test.nemeses.len()];
        Self { trial, deployment, zero: Instant::now(), struck: Vec::new(), healed: None, has_struck }
    }

    /// Returns with every fault healed: at the end of the test's time, or soon after `stop`.
    pub async fn run_schedule(
        &mut self,
        seed: u64,
        logs: LogLines<'_>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let Trial { test, recorder, .. } = self.trial;
        let schedule = test.plan.schedule(seed);
        let (timed, waiting) = schedule.iter().partition(|step| step.at.is_some());
        let (sender, triggered) = mpsc::unbounded_channel();
        tokio::select! {
            done = self.follow(timed, triggered, stop) => done?,
            Err(error) = triggers::listen(&test.plan, waiting, logs, sender) => return Err(error),
        }
        for (position, Named { name, .. }) in
            test.nemeses.iter().enumerate().filter(|(it, _)| !self.has_struck[*it])
        {
            let step = schedule.iter().find(|step| step.nemesis == position);
            recorder.doubt(match step.and_then(|step| test.plan.trigger(*step)) {
                Some(trigger) => format!(
                    "no server logged a line that matches `{}`, so `{name}` never struck",
                    trigger.log.0
                ),
                None => format!("the clients finished before `{name}` struck"),
            });
        }
        Ok(())
    }

    async fn follow(
        &mut self,
        timed: Vec<Step>,
        mut triggered: mpsc::UnboundedReceiver<Triggered>,
        stop: &CancellationToken,
    ) -> Result<()> {
        self.zero = Instant::now();
        let (end, mut timed) = (self.zero + self.trial.test.plan.time.0, timed.into_iter().peekable());
        loop {
            let action = tokio::select! {
                biased;
                () = stop.cancelled() => Action::End,
                Some(triggered) = triggered.recv() => Action::React(triggered),
                action = self.next_action(timed.peek().copied(), end) => action,
            };
            match action {
                Action::Heal => self.heal_next(stop).await?,
                Action::Skip => drop(timed.next()),
                Action::Strike(step) => {
                    timed.next();
                    self.strike(step, None, stop).await?;
                }
                Action::React(Triggered { step, node, line }) => {
                    self.strike(step, Some((node, line)), stop).await?
                }
                Action::End => break,
            }
        }
        while self.in_force().next().is_some() {
            self.heal_next(stop).await?;
        }
        Ok(())
    }

    /// Waits until the schedule has something to do. `next` is the timed step that is still to come first.
    async fn next_action(&mut self, next: Option<Step>, end: Instant) -> Action {
        let next = next.and_then(|step| Some((step, step.at?)));
        let first_to_end = self.in_force().min_by_key(|struck| struck.ends);
        if let Some(struck) = first_to_end.filter(|struck| next.is_none_or(|(_, at)| struck.ends <= at)) {
            sleep_until(struck.has_lasted).await;
            return Action::Heal;
        }
        let Some((step, at)) = next else {
            self.wait_for_recovery(end).await;
            sleep_until(end).await;
            return Action::End;
        };
        let has_struck = self.has_struck[step.nemesis];
        if step.waits_for_recovery {
            self.wait_for_recovery(if has_struck { end } else { end + OVERTIME }).await;
        }
        if has_struck && self.zero + at + step.length / 2 > end {
            return Action::Skip;
        }
        sleep_until(self.zero + at).await;
        Action::Strike(step)
    }

    /// `cause` is the log line that has triggered the step, if one has, and the node that wrote it.
    async fn strike(
        &mut self,
        step: Step,
        cause: Option<(Node, String)>,
        stop: &CancellationToken,
    ) -> Result<()> {
        self.has_struck[step.nemesis] = true;
        let is_aimed = self.trial.test.plan.scripted(step).is_some_and(|step| step.nemesis.has_targets());
        let targets = match &cause {
            Some((node, _)) if !is_aimed => Some(vec![node.clone()]),
            _ => self.find_targets(step, stop).await?,
        };
        if let Some(targets) = targets {
            self.inject(step, targets, cause).await;
        }
        Ok(())
    }

    /// Undoes whatever is left when the schedule has been cut short. One that fails stops no other.
    pub async fn undo_all(&mut self) -> Result<()> {
        let on_nodes = without_panic(self.trial.site.undo_all()).await;
        let mut here = Ok(());
        // An undo may need a server that only another fault's undo brings back, so each gets two tries.
        for _ in 0..2 {
            here = Ok(());
            for position in (0..self.struck.len()).rev() {
                let name = &self.struck[position].nemesis.name;
                let undone = timeout(UNDO_PATIENCE, without_panic(self.undo_here(position))).await;
                let undone = undone.ok().context("no answer").flatten();
                here = here.and(undone.with_context(|| format!("cannot undo `{name}`")));
            }
        }
        on_nodes.and(here)
    }

    fn in_force(&self) -> impl Iterator<Item = &Struck<'a>> {
        self.struck.iter().filter(|struck| !struck.lingers)
    }

    /// Puts the schedule off until every node that ever served does so again, or until `limit`.
    async fn wait_for_recovery(&mut self, limit: Instant) {
        let Trial { cluster, recorder, site, sink, .. } = self.trial;
        let Some((healed, scheduled)) = self.healed.take().filter(|_| self.struck.is_empty()) else { return };
        let serves = |node: &Node| recorder.last_success(node.index()).is_none_or(|last| last > healed);
        let elapsed = || recorder.elapsed().as_secs_f64();
        sink(Event::Recovering { elapsed: elapsed() });
        while Instant::now() < limit {
            if cluster.nodes().iter().all(serves) && site.have_started().await.is_ok() {
                sink(Event::Serving { elapsed: elapsed(), after: elapsed() - healed.as_secs_f64() });
                break;
            }
            sleep(Duration::from_millis(20)).await;
        }
        self.zero = self.zero.max(Instant::now() - scheduled);
    }

    /// While other faults keep the cluster from having a leader, they are let end first.
    async fn find_targets(&mut self, step: Step, stop: &CancellationToken) -> Result<Option<Vec<Node>>> {
        let Trial { test, cluster, recorder, .. } = self.trial;
        let Named { name, it: nemesis } = &test.nemeses[step.nemesis];
        let (targets, rng) = (nemesis.targets(), &mut fastrand::Rng::with_seed(!step.seed));
        // Not every node need run every server.
        let is_open_to_all = !nemesis.needs().servers || matches!(targets, Targets::Named(_));
        let mut candidates = Vec::new();
        for node in cluster.nodes() {
            if is_open_to_all || node.has_server(nemesis.process()).await {
                candidates.push(node.clone());
            }
        }
        ensure!(!candidates.is_empty(), "`{name}` strikes a server that no node runs");
        if !matches!(targets, Targets::Leader | Targets::Follower) {
            return targets.choose(&candidates, rng).map(Some);
        }
        loop {
            let is_calm = self.in_force().next().is_none();
            let limit = Duration::from_secs(if is_calm { 60 } else { 8 });
            match cluster.wait_at_most(limit, "a leader", || self.deployment.leaders(nemesis.process())).await
            {
                Ok(leaders) if targets == Targets::Leader => return Ok(Some(leaders)),
                Ok(leaders) => {
                    candidates.retain(|node| !leaders.contains(node));
                    if candidates.is_empty() {
                        recorder.doubt(format!("`{name}` found no target: every node leads"));
                        return Ok(None);
                    }
                    return targets.choose(&candidates, rng).map(Some);
                }
                Err(error) if is_calm => {
                    recorder.doubt(format!("`{name}` found no target: {error:#}"));
                    return Ok(None);
                }
                Err(_) => {
                    self.heal_next(stop).await?;
                    while self.in_force().any(|other| other.has_lasted <= Instant::now()) {
                        self.heal_next(stop).await?;
                    }
                }
            }
        }
    }

    async fn inject(&mut self, step: Step, targets: Vec<Node>, cause: Option<(Node, String)>) {
        let Trial { test, cluster, recorder, .. } = *self.trial;
        let (id, nemesis) = (step.id, &test.nemeses[step.nemesis]);
        let fault = Fault::new(id, cluster.clone(), self.deployment.clone(), targets, step.seed);
        let (nodes, mut detail) = (Node::names(&fault.targets), nemesis.it.describe(&fault));
        if let Some((node, line)) = cause {
            // Masked before it is cut, or the first half of a secret could stay.
            let line = secrets::mask(&line);
            detail +=
                &format!(", as {} logged: {}", node.name(), &line[..line.floor_char_boundary(MAX_QUOTE)]);
        }
        recorder.note(Note::Inject { id, fault: nemesis.name.clone(), nodes, detail });

        let (position, ends) = (self.struck.len(), step.at.unwrap_or(self.zero.elapsed()) + step.length);
        self.struck.push(Struck {
            fault,
            nemesis,
            ends,
            has_lasted: Instant::now(),
            took_hold: false,
            lingers: false,
        });
        self.struck.iter_mut().for_each(|struck| struck.fault.overlaps |= position > 0);
        let invoked = within(self.trial, nemesis.it.invoke(&self.struck[position].fault)).await;
        self.struck[position].has_lasted = Instant::now() + step.length;
        let proof = match invoked {
            Ok(()) => within(self.trial, nemesis.it.verify(&self.struck[position].fault)).await,
            Err(error) => Err(error),
        };
        let held = proof.is_ok();
        self.struck[position].took_hold = held;
        recorder.note(Note::Verify { id, held, detail: proof.unwrap_or_else(|error| format!("{error:#}")) });
    }

    /// Waits for the end of the fault that ends first, or for `stop`, and heals it.
    async fn heal_next(&mut self, stop: &CancellationToken) -> Result<()> {
        let Trial { test, cluster, recorder, .. } = self.trial;
        let positions = (0..self.struck.len()).filter(|&position| !self.struck[position].lingers);
        let Some(position) = positions.min_by_key(|&position| self.struck[position].ends) else {
            return Ok(());
        };
        let Struck { ref fault, nemesis, ends, has_lasted, took_hold, .. } = self.struck[position];
        stop.run_until_cancelled(sleep_until(has_lasted)).await;
        if took_hold && let Err(error) = within(self.trial, nemesis.it.verify_again(fault)).await {
            let detail = format!("just before its end, {error:#}");
            recorder.note(Note::Verify { id: fault.id, held: false, detail });
        }
        if self.undo(position).await.is_err() {
            self.struck[position].lingers = true;
        }
        if self.in_force().next().is_some() {
            return Ok(());
        }
        while let Some(Struck { nemesis: Named { name, .. }, .. }) = self.struck.first() {
            // No try is cut short: on a slow node, that would only queue the next behind it.
            let deadline = Instant::now() + UNDO_PATIENCE;
            while let Err(error) = self.undo(0).await {
                ensure!(Instant::now() < deadline, "cannot undo `{name}`: {error:#}");
                sleep(Duration::from_millis(500)).await;
            }
        }
        if let Err(error) = within(self.trial, test.db.it.operator().recover(cluster)).await {
            recorder.doubt(format!("the cluster could not be recovered: {error:#}"));
        }
        self.healed = Some((recorder.elapsed(), ends));
        self.zero = self.zero.max(Instant::now() - ends);
        Ok(())
    }

    /// Undoes the fault at `position`, and forgets it if that works.
    async fn undo(&mut self, position: usize) -> Result<()> {
        self.trial.site.undo(self.struck[position].fault.id).await?;
        within(self.trial, self.undo_here(position)).await
    }

    async fn undo_here(&mut self, position: usize) -> Result<()> {
        let Struck { fault, nemesis, .. } = &self.struck[position];
        fault.undo_here().await?;
        nemesis.it.recover(fault).await?;
        self.trial.recorder.note(Note::Heal { id: self.struck.remove(position).fault.id });
        Ok(())
    }
}

/// Gives `work` the test's `ready-timeout`.
async fn within<T>(trial: &Trial<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = trial.test.plan.ready_timeout;
    timeout(limit.0, work).await.ok().with_context(|| format!("it was not done after {limit}"))?
}
