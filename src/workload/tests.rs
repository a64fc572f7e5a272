//! What the built-in workloads ask, with no database.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::checker::Consistency;
use crate::client::MicroOp;

/// Each built-in workload with `options`, beside the name of its kind of write.
fn all(options: impl Fn(&str) -> Value) -> Vec<Box<dyn Workload>> {
    fn one<W: Workload + serde::de::DeserializeOwned + 'static>(options: Value) -> Box<dyn Workload> {
        Box::new(W::deserialize(options).unwrap())
    }
    vec![
        one::<Register>(options("write")),
        one::<Bank>(options("transfer")),
        one::<Set>(options("add")),
        one::<Counter>(options("add")),
        one::<ListAppend>(options("write")),
        one::<RwRegister>(options("write")),
        one::<LongFork>(options("write")),
        one::<Sequential>(options("write")),
    ]
}

/// How many of 400 requests of the client write.
fn writes(workload: &mut dyn Workload, client: Seat) -> usize {
    let mut rng = Rng::with_seed(1);
    (0..400).filter(|_| !workload.next(client, &mut rng).is_read()).count()
}

fn seats(clients: usize, nodes: usize) -> impl Iterator<Item = Seat> {
    (0..clients).map(move |index| Seat { index, clients, nodes })
}

#[test]
fn by_default_each_node_has_a_writer_and_a_client_that_only_reads() {
    for nodes in [1, 3, 5, 12] {
        for mut workload in all(|_| json!({})) {
            let (writers, readers): (Vec<_>, Vec<_>) =
                seats(workload.clients(nodes), nodes).partition(|seat| writes(&mut *workload, *seat) > 0);
            let covered =
                |seats: &[Seat]| seats.iter().map(|it| it.index % nodes).collect::<BTreeSet<_>>().len();
            assert_eq!((covered(&writers), covered(&readers), readers.len()), (nodes, nodes, nodes));
            assert!(writers.len() >= 5);
        }
    }
}

#[test]
fn a_few_clients_all_write() {
    for (clients, nodes) in [(1, 1), (2, 1), (1, 5), (5, 5), (9, 5)] {
        for mut workload in all(|_| json!({})) {
            assert!(seats(clients, nodes).all(|seat| writes(&mut *workload, seat) > 0));
        }
    }
}

#[test]
fn the_mix_weights_every_workload() {
    let seat = Seat { index: 0, clients: 1, nodes: 1 };
    let share = |read: usize, write: usize| {
        all(|kind| json!({ "mix": { "read": read, kind: write } }))
            .into_iter()
            .map(|mut it| writes(&mut *it, seat))
    };
    for (few, many) in share(200, 1).zip(share(1, 200)) {
        // `long-fork` and `sequential` read back each write, so half of their requests are reads at the least.
        assert!(few < 20 && many > 190, "{few} and {many} of 400");
    }
    let last = Seat { index: 9, clients: 10, nodes: 1 };
    assert!(all(|_| json!({ "mix": { "read": 0 } })).into_iter().all(|mut it| writes(&mut *it, last) > 0));
}

#[test]
fn a_wrong_mix_is_refused() {
    let error = |mix| serde_json::from_value::<Bank>(json!({ "mix": mix })).err().unwrap().to_string();
    assert_eq!(error(json!({ "write": 1 })), "there is no operation `write`; choose from read, transfer");
    assert!(error(json!({ "transfer": 0 })).starts_with("nothing would be written"));
    assert!(error(json!({ "read": -1 })).contains("from 0 to 1000000"));
}

#[test]
fn every_register_is_written_and_read_on_every_node() {
    let (mut register, mut rng) = (Register::default(), Rng::with_seed(1));
    let (mut written, mut watched) = (BTreeSet::new(), BTreeSet::new());
    for seat in seats(50, 25) {
        for request in std::iter::repeat_with(|| register.next(seat, &mut rng)).take(100) {
            written.extend(request.key().filter(|_| !request.is_read()));
            watched.extend(request.key().filter(|_| seat.only_reads()).map(|key| (key, seat.index % 25)));
        }
    }
    assert_eq!((written.len(), watched.len()), (5, 5 * 25));
}

#[test]
fn a_set_and_a_counter_are_held_to_the_promise() {
    use Consistency::*;
    for (options, promise, held_to) in [
        (json!({}), StrictSerializable, Linearizable),
        (json!({}), StrongSnapshotIsolation, Linearizable),
        (json!({}), Linearizable, Linearizable),
        (json!({}), Serializable, Eventual),
        (json!({}), Eventual, Eventual),
        (json!({ "consistency": "linearizable" }), Serializable, Linearizable),
        (json!({ "consistency": "eventual" }), StrictSerializable, Eventual),
    ] {
        let set = serde_json::from_value::<Set>(options.clone()).unwrap().check(1, promise.into());
        let counter = serde_json::from_value::<Counter>(options).unwrap().check(1, promise.into());
        assert_eq!([set.consistency, counter.consistency], [Some(held_to); 2]);
    }
}

#[test]
fn a_database_is_told_what_it_lacks() {
    let refusal =
        |workload: &dyn Workload, offered| require(workload, offered).err().map(|it| it.to_string());
    assert_eq!(refusal(&Register::default(), &[Capability::Kv]), None);
    assert_eq!(refusal(&Bank::default(), &[Capability::Requests]), None);
    let refusal = refusal(&Bank::default(), &[Capability::Kv]).unwrap();
    assert!(refusal.contains("lacks the capability `txn`") && refusal.contains("offers `kv`"), "{refusal}");
}

/// Answers everything with its own name, by `invoke`.
struct Named(i64, Option<Box<Named>>);

#[async_trait]
impl Client for Named {
    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        Ok(if let Request::Txn(_) = request { Response::Done } else { Response::Number(Some(self.0)) })
    }

    fn reader(&mut self) -> Option<&mut dyn Client> {
        Some(self.1.as_deref_mut()?)
    }
}

#[tokio::test]
async fn a_client_without_the_capabilities_gets_the_requests_as_data() {
    let client = Named(1, Some(Box::new(Named(2, None))));
    let mut driver = Driver::new(Counter::default().operations(), Box::new(client));
    assert_eq!(driver.perform(&Request::Increment(5)).await, Ok(Response::Number(Some(1))));
    assert_eq!(driver.perform(&Request::ReadCounter).await, Ok(Response::Number(Some(2))));
    let unanswered = driver.perform(&Request::Txn(vec![MicroOp::Read(0, None)])).await;
    assert!(matches!(unanswered, Err(Failure::Unknown(_))), "{unanswered:?}");
}

/// Has only the methods that a workload must have.
struct Bare(Schema);

impl Workload for Bare {
    fn schema(&self) -> Schema {
        self.0.clone()
    }

    fn check(&self, _: usize, _: Promise) -> Settings {
        Settings::new("counter")
    }

    fn next(&mut self, _: Seat, _: &mut Rng) -> Request {
        Request::ReadCounter
    }
}

#[test]
fn a_workload_without_operations_borrows_the_built_in_ones_or_needs_a_client_of_its_own() {
    let (built_in, own) = (Bare(Schema::Counter), Bare(Schema::Other("tickets".into())));
    assert!(require(&built_in, &[Capability::Kv]).is_ok() && require(&own, &[]).is_ok());
    let refusal = require(&own, &[Capability::Kv]).unwrap_err().to_string();
    assert!(refusal.contains("give the workload `operations`"), "{refusal}");
}
