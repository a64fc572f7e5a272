//! The workers: each keeps one client, and makes one request at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::recorder::{Caller, Recorder};
use crate::client::{Client, Failure};
use crate::db::Db;
use crate::os::{Cluster, Node};
use crate::workload::{Ending, Request, Schema, Seat, Workload};

/// After a lost connection, so that a dead node is not asked thousands of times a second.
const BACK_OFF: Duration = Duration::from_millis(200);
/// How long a first connection or a final request is tried for, beside its `timeout`.
const PATIENCE: Duration = Duration::from_secs(30);

/// What all workers share.
pub struct Shared {
    pub db: Arc<dyn Db>,
    pub cluster: Cluster,
    pub workload: Mutex<Box<dyn Workload>>,
    pub schema: Schema,
    pub recorder: Arc<Recorder>,
    pub timeout: Duration,
    pub pace: Option<Pace>,
}

/// Spaces requests at random, at a mean rate. A stall is not made up for with a burst.
pub struct Pace {
    mean_gap: Duration,
    next: Mutex<Instant>,
}

impl Pace {
    pub fn new(rate: usize) -> Self {
        Self { mean_gap: Duration::from_secs(1).div_f64(rate as f64), next: Mutex::new(Instant::now()) }
    }

    fn take_turn(&self, rng: &mut Rng) -> Instant {
        // Timers are late, on a busy machine by tens of milliseconds, which must not lower the rate.
        let earliest = Instant::now() - Duration::from_millis(100);
        let mut next = self.next.lock().unwrap();
        let turn = earliest.max(*next);
        *next = turn + self.mean_gap.mul_f64(-(1.0 - rng.f64()).ln());
        turn
    }
}

pub struct Worker {
    shared: Arc<Shared>,
    seat: Seat,
    node: Node,
    process: u64,
    rng: Rng,
    client: Option<Box<dyn Client>>,
}

/// Connects the workers ahead of the faults, which a client that is slow to start would miss.
/// One that cannot connect tries again with its first request, which records the error.
pub async fn open(shared: &Arc<Shared>, clients: usize, seed: u64) -> Result<Vec<Worker>> {
    let (nodes, mut rng) = (shared.cluster.nodes(), Rng::with_seed(seed));
    let open = |index: usize| {
        let (seat, node) = (Seat { index, clients, nodes: nodes.len() }, nodes[index % nodes.len()].clone());
        let (shared, rng) = (shared.clone(), rng.fork());
        async move {
            let client = connect(&shared, &node, shared.timeout + PATIENCE).await.ok();
            Worker { shared, seat, node, process: index as u64, rng, client }
        }
    };
    join((0..clients).map(open).collect()).await
}

/// Runs the workers until `stop`, or until each has made `requests`.
pub async fn run(workers: Vec<Worker>, requests: usize, stop: &CancellationToken) -> Result<Vec<Worker>> {
    join(workers.into_iter().map(|worker| worker.work(requests, stop.child_token())).collect()).await
}

/// Has one worker on each node make the workload's final requests.
pub async fn read_finally(mut workers: Vec<Worker>) -> Result<()> {
    workers.retain(|worker| worker.seat.index < worker.seat.nodes);
    let readers = workers.len();
    join(workers.into_iter().map(|worker| worker.read_finally(readers)).collect()).await.map(drop)
}

async fn join<T: 'static>(mut tasks: JoinSet<T>) -> Result<Vec<T>> {
    let mut done = Vec::new();
    while let Some(task) = tasks.join_next().await {
        done.push(task.context("a client crashed")?);
    }
    Ok(done)
}

impl Worker {
    async fn work(mut self, requests: usize, stop: CancellationToken) -> Self {
        for _ in 0..requests {
            if let Some(pace) = &self.shared.pace {
                stop.run_until_cancelled(sleep_until(pace.take_turn(&mut self.rng))).await;
            }
            if stop.is_cancelled() {
                break;
            }
            let request = self.shared.workload.lock().unwrap().next(self.seat, &mut self.rng);
            self.perform(&request).await;
            // A client that never waits must still let the others run.
            tokio::task::consume_budget().await;
        }
        self
    }

    async fn read_finally(mut self, readers: usize) {
        let requests =
            self.shared.workload.lock().unwrap().final_requests(Seat { clients: readers, ..self.seat });
        // The old connection may have died unnoticed.
        self.client = None;
        for request in requests {
            let deadline = Instant::now() + PATIENCE;
            while !self.perform(&request).await {
                if Instant::now() > deadline {
                    return self
                        .shared
                        .recorder
                        .doubt(format!("a final read on {} never succeeded", self.node.name()));
                }
                sleep(BACK_OFF).await;
            }
        }
    }

    /// Records one operation, and says whether it succeeded.
    async fn perform(&mut self, request: &Request) -> bool {
        let Shared { db, cluster, recorder, workload, timeout: patience, .. } = &*self.shared;
        let client = match self.client.take() {
            Some(client) => Ok(client),
            None => connect(&self.shared, &self.node, *patience).await,
        };
        let node = db.destination(cluster, &self.node, request).name();
        let caller = Caller { process: self.process, node };
        recorder.call(caller, request);
        let result = match client {
            Ok(client) => {
                let answer = timeout(*patience, self.client.insert(client).invoke(request)).await;
                answer.unwrap_or_else(|_| Err(Failure::Unknown("timed out".to_owned())))
            }
            Err(error) => Err(Failure::Aborted(format!("cannot connect: {error:#}"))),
        };
        recorder.result(caller, request, &result);
        let ending = match &result {
            Ok(response) => Ending::Ok(response),
            Err(Failure::Unknown(_)) => Ending::Info,
            Err(_) => Ending::Fail,
        };
        workload.lock().unwrap().observe(self.seat, request, ending);

        if let Err(failure @ (Failure::Aborted(_) | Failure::Unknown(_))) = &result {
            self.client = None;
            // The old process may act at any later time, so it is never heard from again.
            if let Failure::Unknown(_) = failure {
                self.process += self.seat.clients as u64;
            }
            sleep(BACK_OFF).await;
        }
        result.is_ok()
    }
}

async fn connect(shared: &Shared, node: &Node, patience: Duration) -> Result<Box<dyn Client>> {
    let client = timeout(patience, shared.db.connect(&shared.cluster, node, &shared.schema)).await;
    client.ok().context("timed out")?
}
