//! Every way in which a trial can be cut short, on nodes that are only a record of what was done to them.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use async_trait::async_trait;
use serde_json::json;
use tokio::time::sleep_until;

use super::*;
use crate::checker::{Budget, Checker, Settings, Verdict};
use crate::client::{Client, Failure};
use crate::db::Db;
use crate::nemesis::{Fault, Nemesis, Targets};
use crate::os::{Node, Observer};
use crate::plan::Plan;
use crate::registry::Registry;
use crate::runner::triggers::LogLines;
use crate::runner::{Attempt, Named};
use crate::ssh::{Endpoint, Host};
use crate::workload::{Request, Response, Schema};

const SECOND: Duration = Duration::from_secs(1);
/// What the servers log: when, in milliseconds, on which node, and the line.
const LOG: [(u64, usize, &str); 3] =
    [(1500, 0, "n1 lost its lead"), (2500, 1, "n2 is elected"), (8500, 0, "n1 is elected")];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Error,
    Panic,
    CtrlC,
    /// The step never ends, and meanwhile a node is lost.
    LostNode,
}

/// The nodes, the database, its clients and the fault, all in one.
#[derive(Clone, Default)]
struct Fake {
    state: Arc<Mutex<State>>,
    controls: Controls,
    lost: CancellationToken,
}

#[derive(Default)]
struct State {
    /// The name of every step so far, with its time.
    steps: Vec<(&'static str, Instant)>,
    /// What happens at the step with this position.
    mishaps: Vec<(usize, Mishap)>,
    /// What has been changed and not yet undone: a way to undo it, and the number of its fault.
    left: BTreeSet<(&'static str, u32)>,
    nodes: Vec<Node>,
    counter: i64,
    /// How long the database is down after each healing.
    recovery: Duration,
    down_until: Option<Instant>,
}

impl Fake {
    async fn step(&self, name: &'static str) -> Result<()> {
        let mishap = {
            let mut state = self.state.lock().unwrap();
            state.steps.push((name, Instant::now()));
            state.mishaps.iter().find(|(step, _)| step + 1 == state.steps.len()).map(|(_, mishap)| *mishap)
        };
        match mishap {
            Some(Mishap::Error) => anyhow::bail!("{name} failed"),
            Some(Mishap::Panic) => std::panic::resume_unwind(Box::new(name)),
            Some(Mishap::CtrlC) => self.controls.cancel.cancel(),
            Some(Mishap::LostNode) => self.lost.cancel(),
            None => return Ok(()),
        }
        sleep(SECOND).await;
        Ok(())
    }

    fn change(&self, undone_by: &'static str, fault: u32) {
        self.state.lock().unwrap().left.insert((undone_by, fault));
    }

    async fn revert(&self, step: &'static str, by: &str, fault: Option<u32>) -> Result<()> {
        self.step(step).await?;
        self.state.lock().unwrap().left.retain(|left| left.0 != by || fault.is_some_and(|id| id != left.1));
        Ok(())
    }

    fn times_of(&self, name: &str) -> Vec<Instant> {
        self.state.lock().unwrap().steps.iter().filter(|step| step.0 == name).map(|step| step.1).collect()
    }

    fn step_names(&self) -> Vec<&'static str> {
        self.state.lock().unwrap().steps.iter().map(|step| step.0).collect()
    }

    async fn run(&self, plan: &Plan) -> Outcome {
        static ENDPOINTS: OnceLock<Vec<Endpoint>> = OnceLock::new();
        let endpoint = |name| Endpoint::resolve(&Host::new(name), Some("/dev/null".as_ref())).unwrap();
        let endpoints = ENDPOINTS.get_or_init(|| ["n1", "n2"].map(endpoint).into());
        let cluster = &Cluster::without_login(endpoints.clone(), &(Arc::new(drop) as Observer));
        self.state.lock().unwrap().nodes = cluster.nodes().to_vec();

        let folder = tempfile::tempdir().unwrap();
        let mut test = crate::config::resolve(plan, folder.path(), &Registry::default()).unwrap();
        test.db.it = Arc::new(self.clone());
        test.nemeses.fill_with(|| Named { name: "fake".to_owned(), it: Box::new(self.clone()) });
        let (test, dir, sink) = (&test, &TestDir(folder.path().to_owned()), &(Arc::new(drop) as Sink));
        let attempt = Attempt { test, round: None, seed: 1, command: String::new(), dir: dir.clone() };
        let recorder = &Arc::new(Recorder::create(&dir.history(), sink.clone()).unwrap());
        let (controls, reached) = (&self.controls, Default::default());
        let trial = Trial { test, cluster, site: self, dir, recorder, sink, controls, reached };
        trial.conduct(&mut attempt.stored(cluster)).await
    }
}

#[async_trait(?Send)]
impl Site for Fake {
    async fn claim(&self) -> Result<()> {
        self.change("give back", 0);
        self.step("claim").await
    }

    async fn supervise(&self) -> anyhow::Error {
        self.lost.cancelled().await;
        anyhow!("lost n2")
    }

    async fn have_started(&self) -> Result<()> {
        self.step("have started").await
    }

    async fn follow_logs(&self) -> Result<LogLines<'_>> {
        self.step("follow logs").await?;
        let (nodes, start) = (self.state.lock().unwrap().nodes.clone(), Instant::now());
        let line = move |(millis, node, line): (u64, usize, &'static str)| {
            let node = nodes[node].clone();
            sleep_until(start + Duration::from_millis(millis)).map(move |()| Ok((node, line.to_owned())))
        };
        Ok(stream::iter(LOG).then(line).chain(stream::pending()).boxed_local())
    }

    async fn undo(&self, fault: u32) -> Result<()> {
        self.revert("undo", "script", Some(fault)).await
    }

    async fn undo_all(&self) -> Result<()> {
        self.revert("undo all", "script", None).await
    }

    async fn collect_logs(&self) -> Result<()> {
        self.step("collect logs").await
    }

    async fn give_back(&self, _: bool) -> Result<()> {
        self.state.lock().unwrap().left.remove(&("give back", 0));
        self.step("give back").await
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }
}

#[async_trait]
impl Db for Fake {
    fn processes(&self) -> Vec<String> {
        vec!["fake".to_owned()]
    }

    async fn set_up(&self, _: &Cluster) -> Result<()> {
        self.step("set up").await
    }

    async fn ready(&self, _: &Cluster) -> Result<()> {
        self.step("ready").await
    }

    async fn connect(&self, _: &Cluster, _: &Node, _: &Schema) -> Result<Box<dyn Client>> {
        self.step("connect").await.map(|()| Box::new(self.clone()) as _)
    }
}

#[async_trait]
impl Client for Fake {
    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        if self.state.lock().unwrap().down_until.is_some_and(|until| Instant::now() < until) {
            return Err(Failure::Aborted("recovering".to_owned()));
        }
        self.step("request").await?;
        let counter = &mut self.state.lock().unwrap().counter;
        let Request::Increment(amount) = request else { return Ok(Response::Number(Some(*counter))) };
        *counter += amount;
        Ok(Response::Done)
    }
}

#[async_trait]
impl Nemesis for Fake {
    fn targets(&self) -> Targets {
        Targets::One
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let (fake, id) = (self.clone(), fault.id);
        self.change("script", id);
        self.step("strike a node").await?;
        fault.on_undo_here(move || {
            let fake = fake.clone();
            async move { fake.revert("undo here", "controller", Some(id)).await }
        });
        self.change("controller", id);
        self.change("recover", id);
        self.step("strike from here").await
    }

    async fn verify(&self, _: &Fault) -> Result<String> {
        self.step("verify").await.map(|()| "seen".to_owned())
    }

    async fn recover(&self, fault: &Fault) -> Result<()> {
        self.revert("recover", "recover", Some(fault.id)).await?;
        let state = &mut *self.state.lock().unwrap();
        state.down_until = Some(Instant::now() + state.recovery);
        Ok(())
    }
}

/// Two faults that overlap, one alone, and one that a log line triggers.
fn plan() -> Plan {
    let plan = Plan::new("etcd", "counter").clients(2).rate(2).time(10 * SECOND);
    let plan = plan.step_on_log("n1 is elected", SECOND, "partition");
    [(1, 3), (2, 1), (6, 2)]
        .into_iter()
        .fold(plan, |plan, (at, length)| plan.step(at * SECOND, length * SECOND, "partition"))
}

async fn run_with(mishaps: Vec<(usize, Mishap)>) -> (Fake, Outcome) {
    let fake = Fake::default();
    fake.state.lock().unwrap().mishaps = mishaps;
    let outcome = fake.run(&plan()).await;
    (fake, outcome)
}

#[tokio::test(start_paused = true)]
async fn no_mishap_at_any_step_leaves_a_fault() {
    let (smooth, outcome) = run_with(Vec::new()).await;
    assert!(outcome.passed(), "{outcome}");
    let steps = smooth.step_names();
    let clean_up = steps.iter().position(|step| *step == "undo all").unwrap();
    for (position, step) in steps.iter().enumerate() {
        for mishap in [Mishap::Error, Mishap::Panic, Mishap::CtrlC, Mishap::LostNode] {
            let (fake, outcome) = run_with(vec![(position, mishap)]).await;
            let case = format!("{mishap:?} at step {position}, {step}: {outcome}");
            assert_eq!(fake.state.lock().unwrap().left, BTreeSet::new(), "{case}");
            assert_ne!(outcome.judgement().verdict, Verdict::Invalid, "{case}");
            if mishap != Mishap::Error && position < clean_up {
                assert_eq!(
                    (outcome.status, outcome.judgement().verdict),
                    (Status::Broke, Verdict::Unknown),
                    "{case}"
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_fails_after_ctrl_c_is_tried_again_and_stops_no_other() {
    let steps = run_with(Vec::new()).await.0.step_names();
    let both_in_force = steps.iter().enumerate().filter(|(_, step)| **step == "verify").nth(1).unwrap().0;
    let interrupted = run_with(vec![(both_in_force, Mishap::CtrlC)]).await.0.step_names();
    let undos = interrupted.iter().enumerate().filter(|(_, step)| ["undo here", "recover"].contains(step));
    assert_eq!(undos.clone().count(), 4);
    for (position, _) in undos {
        for mishap in [Mishap::Error, Mishap::Panic] {
            let (fake, outcome) = run_with(vec![(both_in_force, Mishap::CtrlC), (position, mishap)]).await;
            assert_eq!(
                fake.state.lock().unwrap().left,
                BTreeSet::new(),
                "{mishap:?} at {position}: {outcome}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_has_not_lasted_is_a_doubt() {
    let steps = run_with(Vec::new()).await.0.step_names();
    let second_proof = steps.iter().rposition(|step| *step == "verify").unwrap();
    let (_, outcome) = run_with(vec![(second_proof, Mishap::Error)]).await;
    assert_eq!(
        outcome.judgement().summary,
        "A fault did not last: fake (just before its end, verify failed)."
    );
}

#[tokio::test(start_paused = true)]
async fn the_calm_begins_when_the_database_serves_again_unless_faults_overlap() {
    let shortest_wait = async |overlap: bool| {
        let fake = Fake::default();
        fake.state.lock().unwrap().recovery = 20 * SECOND;
        let plan = Plan::new("etcd", "counter").nemesis("partition").clients(2).rate(10).time(200 * SECOND);
        fake.run(&plan.set("overlap", json!(overlap)).unwrap()).await;
        let (healed, struck) = (fake.times_of("recover"), fake.times_of("strike a node"));
        healed.iter().zip(&struck[1..]).map(|(healed, next)| *next - *healed).min().unwrap()
    };
    // A calm lasts from 5 to 15 seconds.
    assert!(shortest_wait(false).await >= 25 * SECOND);
    assert!(shortest_wait(true).await <= 15 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn an_error_in_set_up_is_said_once() {
    let set_up = run_with(Vec::new()).await.0.step_names().iter().position(|step| *step == "set up").unwrap();
    let (_, outcome) = run_with(vec![(set_up, Mishap::Error)]).await;
    assert_eq!(outcome.to_string().matches("set up failed").count(), 1, "{outcome}");
    assert_eq!(outcome.judgement(), &Judgement::unknown("The test could not be set up."));
}

#[tokio::test(start_paused = true)]
async fn a_step_strikes_the_node_that_logs_its_line_at_once_whatever_else_is_in_force() {
    let plan = Plan::new("etcd", "counter").clients(2).rate(10).time(12 * SECOND);
    let plan = plan.step(SECOND, 4 * SECOND, "partition").step_on_log("is elected$", SECOND, "partition");
    let outcome = Fake::default().run(&plan.step_on_log("is elected$", 2 * SECOND, "partition")).await;
    assert!(outcome.passed(), "{outcome}");
    let millis = |time: Option<u64>| time.unwrap() / 1_000_000;
    let faults = outcome.history().faults();
    let triggered: Vec<_> = faults[1..]
        .iter()
        .map(|fault| (millis(fault.start_time), millis(fault.end_time), &*fault.detail))
        .collect();
    assert_eq!(
        triggered,
        [(2500, 3500, "n2, as n2 logged: n2 is elected"), (8500, 10_500, "n1, as n1 logged: n1 is elected")]
    );
    assert_eq!((millis(faults[0].start_time), millis(faults[0].end_time)), (1000, 5000));
}

#[tokio::test(start_paused = true)]
async fn a_line_that_never_appears_is_a_doubt() {
    let outcome = Fake::default().run(&plan().step_on_log("snapshot", SECOND, "partition")).await;
    assert_eq!(
        outcome.judgement().summary,
        "The run is in doubt: no server logged a line that matches `snapshot`, so `fake` never struck."
    );
}

/// Presses Ctrl-C, and then takes as long as the test lets it.
struct EndlessCheck(CancellationToken, Mutex<std::sync::mpsc::Receiver<()>>);

impl Checker for EndlessCheck {
    fn check(&self, _: &History, _: &Settings, _: &Budget) -> Result<Judgement, crate::history::Error> {
        self.0.cancel();
        self.1.lock().unwrap().recv().ok();
        Ok(Judgement::unknown("It came too late."))
    }
}

#[tokio::test(start_paused = true)]
async fn ctrl_c_stops_the_check() {
    let (mut fake, (_release, released)) = (Fake::default(), std::sync::mpsc::channel());
    let check = EndlessCheck(fake.controls.cancel.clone(), Mutex::new(released));
    fake.controls.models.add("counter", "", check);
    let outcome = fake.run(&plan()).await;
    assert_eq!(outcome.error(), Some("the run was interrupted"));
    assert!(outcome.judgement().summary.starts_with("The history has no verdict; try `chaos check "));
}
