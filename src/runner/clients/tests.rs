//! The workers, on a database whose answers each test scripts. Time is simulated.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use serde_json::Value;

use super::*;
use crate::client::{Client, Response};
use crate::os::Observer;
use crate::runner::Sink;
use crate::ssh::{Endpoint, Host};
use crate::workload::Counter;

const TIMEOUT: Duration = Duration::from_secs(5);

/// From a request to how long it takes, and how it ends.
type Script = Arc<dyn Fn(&Request) -> (Duration, Result<Response, Failure>) + Send + Sync>;

#[derive(Clone)]
struct Scripted {
    script: Script,
    connections: Arc<AtomicU64>,
    /// Which connection it is, as a client.
    number: u64,
}

#[async_trait]
impl Db for Scripted {
    fn processes(&self) -> Vec<String> {
        Vec::new()
    }

    async fn set_up(&self, _: &Cluster) -> Result<()> {
        Ok(())
    }

    async fn ready(&self, _: &Cluster) -> Result<()> {
        Ok(())
    }

    async fn connect(&self, _: &Cluster, _: &Node, _: &Schema) -> Result<Box<dyn Client>> {
        Ok(Box::new(Self { number: self.connections.fetch_add(1, Ordering::Relaxed), ..self.clone() }))
    }
}

#[async_trait]
impl Client for Scripted {
    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        let (time, result) = (self.script)(request);
        sleep(time).await;
        result
    }

    fn take_statements(&mut self) -> Vec<String> {
        vec![format!("on connection {}", self.number)]
    }
}

/// Has so many `clients` of a counter on three nodes make 20 requests each. Returns the results of those,
/// and the results and notes of the final reads.
async fn record(
    clients: usize,
    script: impl Fn(&Request) -> (Duration, Result<Response, Failure>) + Send + Sync + 'static,
) -> (Vec<Value>, Vec<Value>) {
    let endpoint = |name| Endpoint::resolve(&Host::new(name), Some("/dev/null".as_ref())).unwrap();
    let history = tempfile::NamedTempFile::new().unwrap();
    let recorder = Arc::new(Recorder::create(history.path(), Arc::new(drop) as Sink).unwrap());
    let shared = Arc::new(Shared {
        db: Arc::new(Scripted { script: Arc::new(script), connections: Arc::default(), number: 0 }),
        cluster: Cluster::without_login(
            ["n1", "n2", "n3"].map(endpoint).into(),
            &(Arc::new(drop) as Observer),
        ),
        workload: Mutex::new(Box::new(Counter::default())),
        schema: Schema::Counter,
        recorder: recorder.clone(),
        timeout: TIMEOUT,
        pace: None,
    });
    let workers = run(open(&shared, clients, 1).await.unwrap(), 20, &CancellationToken::new()).await;
    read_finally(workers.unwrap()).await.unwrap();
    recorder.flush().unwrap();

    let text = std::fs::read_to_string(history.path()).unwrap();
    let records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut results: Vec<_> = records.filter(|record| record["type"] != "invoke").collect();
    let finals = results.split_off(20 * clients);
    (results, finals)
}

fn answer(request: &Request) -> Result<Response, Failure> {
    Ok(if request.is_read() { Response::Number(Some(0)) } else { Response::Done })
}

/// The values of `field` in the records with this `type`.
fn fields<'a>(records: &'a [Value], r#type: &str, field: &str) -> BTreeSet<&'a str> {
    records.iter().filter(|it| it["type"] == r#type).filter_map(|it| it[field].as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn every_node_gets_a_final_read_even_with_one_client() {
    let (results, finals) = record(1, |request| (Duration::ZERO, answer(request))).await;
    assert_eq!(fields(&results, "ok", "node"), ["n1"].into());
    assert_eq!(fields(&finals, "ok", "node"), ["n1", "n2", "n3"].into());
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_answered_with_done_is_no_read_of_null() {
    let (results, _) = record(1, |_| (Duration::ZERO, Ok(Response::Done))).await;
    assert_eq!(fields(&results, "ok", "f"), ["add"].into());
    let error = "the client must answer `read` with what it read, but gave nothing";
    assert_eq!(fields(&results, "info", "error"), [error].into());
}

#[tokio::test(start_paused = true)]
async fn a_process_is_one_connection() {
    let script = |request: &Request| match request {
        Request::Increment(1) => (Duration::ZERO, Err(Failure::Aborted("no quorum".into()))),
        Request::Increment(2) => (Duration::ZERO, Err(Failure::Unknown("reset".into()))),
        Request::Increment(3) => (2 * TIMEOUT, answer(request)),
        _ => (Duration::ZERO, answer(request)),
    };
    let (results, finals) = record(4, script).await;
    assert_eq!(fields(&results, "fail", "error"), ["no quorum"].into());
    assert_eq!(fields(&results, "info", "error"), ["reset", "timed out"].into());

    // What the client sent is recorded however the operation ends.
    let pair =
        |record: &Value| (record["process"].as_u64().unwrap(), record["sql"][0].as_str().unwrap().to_owned());
    let pairs: BTreeSet<_> = results.iter().chain(&finals).map(pair).collect();
    let (processes, connections): (BTreeSet<_>, BTreeSet<_>) = pairs.iter().cloned().unzip();
    assert_eq!((processes.len(), connections.len()), (pairs.len(), pairs.len()));
}

#[tokio::test(start_paused = true)]
async fn a_final_read_may_take_longer_than_an_operation() {
    let (results, finals) = record(1, |request| (10 * TIMEOUT, answer(request))).await;
    assert_eq!(fields(&results, "ok", "node"), [].into());
    assert_eq!(fields(&finals, "ok", "node"), ["n1", "n2", "n3"].into());
}

#[tokio::test(start_paused = true)]
async fn a_final_read_that_never_succeeds_shows_its_error() {
    for (time, error) in [(Duration::ZERO, "no such table"), (Duration::MAX, "timed out")] {
        let (_, finals) = record(1, move |_| (time, Err(Failure::rejected("no such table")))).await;
        let doubts = finals.iter().filter_map(|record| record["value"]["detail"].as_str());
        let expected =
            ["n1", "n2", "n3"].map(|node| format!("a final read on {node} never succeeded: {error}"));
        assert_eq!(doubts.map(str::to_owned).collect::<BTreeSet<_>>(), expected.into());
    }
}
