//! The workers: each keeps one client, and makes one request at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::recorder::{Caller, Recorder};
use crate::client::{Failure, Request, Schema};
use crate::db::Db;
use crate::os::{Cluster, Node};
use crate::workload::{Driver, Ending, Operations, Seat, Turn, Workload};

/// After a lost connection, so that a dead node is not asked thousands of times a second.
const BACK_OFF: Duration = Duration::from_millis(200);
/// How long a first connection or a final request is tried for, beside its `timeout`.
const PATIENCE: Duration = Duration::from_secs(30);
/// A final read may take this long, and longer for each operation of the test, as it may return all that they wrote.
const FINAL_READ: Duration = Duration::from_secs(60);
const FINAL_READ_PER_OPERATION: Duration = Duration::from_micros(100);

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
    operations: Arc<dyn Operations>,
    seat: Seat,
    node: Node,
    /// One connection's number in the history. The next connection's is `seat.clients` higher.
    process: u64,
    rng: Rng,
    /// The final reads are made in the plainest way, which is the quickest.
    is_final: bool,
    driver: Option<Driver>,
}

/// Connects the workers ahead of the faults, which a client that is slow to start would miss.
/// One that cannot connect tries again with its first request, which records the error.
pub async fn open(shared: &Arc<Shared>, clients: usize, seed: u64) -> Result<Vec<Worker>> {
    let connect = async |mut worker: Worker| {
        worker.driver = worker.connect(worker.shared.timeout + PATIENCE).await.ok();
        worker
    };
    join(seat_workers(shared, clients, 0, seed)?.into_iter().map(connect).collect()).await
}

/// Runs the workers until `stop`, or until each is done or has made `requests`.
pub async fn run(workers: Vec<Worker>, requests: usize, stop: &CancellationToken) -> Result<Vec<Worker>> {
    let stop_waiting = stop.child_token();
    let work = |worker: Worker| worker.work(requests, stop.child_token(), stop_waiting.clone());
    join(workers.into_iter().map(work).collect()).await
}

/// Has a new client on each node make the workload's final requests, also on a node that had no worker.
pub async fn read_finally(workers: Vec<Worker>) -> Result<()> {
    let Some(last) = workers.iter().max_by_key(|worker| worker.process) else { return Ok(()) };
    let first_process = (last.process + 1).next_multiple_of(last.seat.clients as u64);
    let readers = seat_workers(&last.shared, last.seat.nodes, first_process, 0)?;
    // Their connections may have died unnoticed, and a server may not take many more.
    drop(workers);
    join(readers.into_iter().map(Worker::read_finally).collect()).await.map(drop)
}

/// Spreads so many workers over the nodes that serve clients. None is connected yet.
fn seat_workers(shared: &Arc<Shared>, clients: usize, first_process: u64, seed: u64) -> Result<Vec<Worker>> {
    let Shared { db, cluster, workload, .. } = &**shared;
    let nodes: Vec<&Node> = cluster.nodes().iter().filter(|node| db.serves_clients(cluster, node)).collect();
    ensure!(!nodes.is_empty(), "no node serves clients");
    let (operations, mut rng) = (workload.lock().unwrap().operations(), Rng::with_seed(seed));
    let worker = |index: usize| Worker {
        shared: shared.clone(),
        operations: operations.clone(),
        seat: Seat { index, clients, nodes: nodes.len() },
        node: nodes[index % nodes.len()].clone(),
        process: first_process + index as u64,
        rng: rng.fork(),
        is_final: false,
        driver: None,
    };
    Ok((0..clients).map(worker).collect())
}

async fn join<T: 'static>(mut tasks: JoinSet<T>) -> Result<Vec<T>> {
    let mut done = Vec::new();
    while let Some(task) = tasks.join_next().await {
        done.push(task.context("a client crashed")?);
    }
    Ok(done)
}

impl Worker {
    /// The first worker to make all its `requests` ends those that wait, which might never make theirs.
    async fn work(
        mut self,
        requests: usize,
        stop: CancellationToken,
        stop_waiting: CancellationToken,
    ) -> Self {
        for _ in 0..requests {
            if let Some(pace) = &self.shared.pace {
                stop.run_until_cancelled(sleep_until(pace.take_turn(&mut self.rng))).await;
            }
            if stop.is_cancelled() {
                return self;
            }
            let Some(request) = self.next_request(&stop_waiting).await else { return self };
            // A failure is in the history, and the work goes on.
            self.perform(&request, self.shared.timeout).await.ok();
            // A client that never waits must still let the others run.
            tokio::task::consume_budget().await;
        }
        stop_waiting.cancel();
        self
    }

    async fn next_request(&mut self, stop_waiting: &CancellationToken) -> Option<Request> {
        loop {
            let wait = {
                let mut workload = self.shared.workload.lock().unwrap();
                match workload.turn(self.seat) {
                    Turn::Go => return Some(workload.next(self.seat, &mut self.rng)),
                    Turn::Wait(wait) => wait,
                    Turn::Done => return None,
                }
            };
            stop_waiting.run_until_cancelled(sleep(wait)).await?;
        }
    }

    async fn read_finally(mut self) {
        self.is_final = true;
        let requests = self.shared.workload.lock().unwrap().final_requests(self.seat);
        let allowance = FINAL_READ_PER_OPERATION.mul_f64(self.shared.recorder.counts().ok as f64);
        let (shared, seat) = (self.shared.clone(), self.seat);
        let further = std::iter::from_fn(move || shared.workload.lock().unwrap().further_final_request(seat));
        for request in requests.into_iter().chain(further) {
            if let Err(failure) = self.persist(&request, FINAL_READ + allowance).await {
                let (node, error) = (self.node.name(), failure.into_error());
                return self
                    .shared
                    .recorder
                    .doubt(format!("a final read on {node} never succeeded: {error}"));
            }
        }
    }

    /// Repeats a request until it succeeds, or returns its last failure.
    ///
    /// A try that times out may have been lost, or may just be long. So the first has the test's `timeout`,
    /// and each time-out makes the next longer, up to `longest`.
    async fn persist(&mut self, request: &Request, longest: Duration) -> Result<(), Failure> {
        let (deadline, mut limit) = (Instant::now() + PATIENCE, self.shared.timeout);
        loop {
            let started = Instant::now();
            let Err(failure) = self.perform(request, limit).await else { return Ok(()) };
            if started.elapsed() >= limit && limit < longest {
                limit = longest.min(limit * 4);
            } else if Instant::now() > deadline {
                return Err(failure);
            }
            sleep(BACK_OFF).await;
        }
    }

    /// Records one operation, which may take up to `limit`.
    async fn perform(&mut self, request: &Request, limit: Duration) -> Result<(), Failure> {
        let driver = match self.driver.take() {
            Some(driver) => Ok(driver),
            None => self.connect(limit).await,
        };
        let Shared { db, cluster, recorder, workload, .. } = &*self.shared;
        let node = db.destination(cluster, &self.node, request).name();
        let caller = Caller { process: self.process, node, home: self.node.index() };
        recorder.call(caller, request);
        let result = match driver {
            Ok(driver) => {
                let answer = timeout(limit, self.driver.insert(driver).perform(request)).await;
                answer.unwrap_or_else(|_| Err(Failure::Unknown("timed out".to_owned())))
            }
            Err(error) => Err(Failure::Aborted(format!("cannot connect: {error:#}"))),
        };
        let statements = self.driver.as_mut().map(Driver::take_statements).unwrap_or_default();
        recorder.result(caller, request, &result, &statements);
        let ending = match &result {
            Ok(response) => Ending::Ok(response),
            Err(Failure::Unknown(_)) => Ending::Info,
            Err(_) => Ending::Fail,
        };
        workload.lock().unwrap().observe(self.seat, request, ending);

        if let Err(Failure::Aborted(_) | Failure::Unknown(_)) = result {
            // A process is one connection. The old one may still act, and behind a load balancer the new
            // one may reach another server, which owes the old session nothing.
            if self.driver.take().is_some() {
                self.process += self.seat.clients as u64;
            }
            sleep(BACK_OFF).await;
        }
        result.map(drop)
    }

    async fn connect(&mut self, limit: Duration) -> Result<Driver> {
        let Shared { db, cluster, schema, .. } = &*self.shared;
        let client =
            timeout(limit, db.connect(cluster, &self.node, schema)).await.ok().context("timed out")??;
        let mut driver = Driver::new(self.operations.clone(), client);
        if !self.is_final {
            driver.vary(self.rng.fork());
        }
        Ok(driver)
    }
}

#[cfg(test)]
mod tests;
