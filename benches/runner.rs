//! How fast the runner drives a database in memory, with the history going to disk.
//!
//! `cargo bench --bench runner [WORKLOAD]` prints the table of docs/runner-speed.md. With
//! `BENCH_AS_CHAOS` set, it is the command line with the database `memory`.

#[path = "../tests/planted/memory.rs"]
mod memory;
#[path = "../tests/planted/store.rs"]
mod store;

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chaos::checker::Settings;
use chaos::{Promise, Registry, Request, Rng, Schema, Seat, Workload};
use memory::{Memory, NODES};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const AS_CHAOS: &str = "BENCH_AS_CHAOS";
const OPERATIONS: usize = 1_000_000;

/// Reads and increments, like `counter`, but at hand to be driven without the runner too.
#[derive(Deserialize, JsonSchema)]
struct Plain {}

impl Workload for Plain {
    fn schema(&self) -> Schema {
        Schema::Counter
    }

    fn check(&self, _: usize, _: Promise) -> Settings {
        Settings::new("counter")
    }

    fn next(&mut self, _: Seat, rng: &mut Rng) -> Request {
        if rng.bool() { Request::ReadCounter } else { Request::Increment(1) }
    }
}

/// A reading of the wall clock, and of the CPU time that a process has used.
struct Clocks(Instant, Duration);

/// Operations for each second of either clock.
struct Rates {
    wall: f64,
    cpu: f64,
}

impl Clocks {
    fn read(pid: u32) -> Self {
        let (mut system, pid) = (sysinfo::System::new().unwrap(), sysinfo::Pid::from_u32(pid));
        let only_cpu = sysinfo::ProcessRefreshKind::nothing().with_cpu();
        system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[pid]), false, only_cpu);
        Self(Instant::now(), Duration::from_millis(system.process(pid).unwrap().accumulated_cpu_time()))
    }

    fn rates_since(&self, start: &Self, operations: u64) -> Rates {
        let rate = |time: Duration| operations as f64 / time.as_secs_f64();
        Rates { wall: rate(self.0 - start.0), cpu: rate(self.1 - start.1) }
    }
}

/// Times the phase of `chaos run` in which the clients work.
fn recorded(workload: &str, clients: usize, db: &Value) -> Rates {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let each = OPERATIONS / clients;
    let test =
        json!({ "db": { "memory": db }, "workload": workload, "clients": clients, "ops-per-client": each });
    std::fs::write(folder.path().join("tests.yaml"), format!("nodes: {NODES}\ntests: [{test}]")).unwrap();
    let mut chaos = Command::new(std::env::current_exe().unwrap());
    chaos.args(["run", "--json", "--time", "10m"]).env(AS_CHAOS, "").current_dir(&folder);
    let mut chaos = chaos.stdout(Stdio::piped()).spawn().unwrap();
    let (mut clocks, mut operations) = (Vec::new(), 0);
    for line in BufReader::new(chaos.stdout.take().unwrap()).lines() {
        let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if event["phase"] == "workload" || event["phase"] == "recovery" {
            clocks.push(Clocks::read(chaos.id()));
        }
        if event["event"] == "test-finished" {
            assert_eq!(event["verdict"], "valid", "{}", event["summary"]);
            // The clients that only read a set rest, and so make fewer than their share.
            operations = ["ok", "fail", "info"].map(|outcome| event[outcome].as_u64().unwrap()).iter().sum();
        }
    }
    assert!(chaos.wait().unwrap().success());
    clocks[1].rates_since(&clocks[0], operations)
}

/// The same workload and clients in a bare loop: no recording, no time-outs.
fn unrecorded(clients: usize, db: &Value) -> Rates {
    let (db, workload) = (Memory::deserialize(db).unwrap(), Arc::new(Mutex::new(Plain {})));
    let work = |index| {
        let (mut client, workload) = (db.client(index % 5, &Schema::Counter), workload.clone());
        let (seat, mut rng) = (Seat { index, clients, nodes: 5 }, Rng::new());
        async move {
            for _ in 0..OPERATIONS / clients {
                let request = workload.lock().unwrap().next(seat, &mut rng);
                client.invoke(&request).await.unwrap();
                tokio::task::consume_budget().await;
            }
        }
    };
    let start = Clocks::read(std::process::id());
    let all = async { (0..clients).map(work).collect::<tokio::task::JoinSet<_>>().join_all().await };
    tokio::runtime::Runtime::new().unwrap().block_on(all);
    Clocks::read(std::process::id()).rates_since(&start, OPERATIONS as u64)
}

fn main() -> ExitCode {
    if std::env::var_os(AS_CHAOS).is_some() {
        return Registry::default().db::<Memory>("memory").workload::<Plain>("plain").main();
    }
    let only: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let workloads = ["register", "bank", "counter", "set", "list-append", "rw-register", "plain"];
    let cases = workloads.map(|workload| (workload, 10, true)).into_iter();
    let cases = cases.chain([("register", 1000, true), ("plain", 1000, true), ("plain", 1000, false)]);
    println!("| Workload | Clients | Latency | Ops a second | Ops a CPU second | Share | CPU share |");
    println!("|---|--:|---|--:|--:|--:|--:|");
    for (workload, clients, instant) in cases.filter(|case| only.iter().all(|word| case.0.contains(word))) {
        let (db, latency) = (json!({ "instant": instant }), if instant { "none" } else { "1 ms" });
        let Rates { wall, cpu } = recorded(workload, clients, &db);
        let share =
            |bare: Rates| format!("{:.0}% | {:.0}%", 100.0 * wall / bare.wall, 100.0 * cpu / bare.cpu);
        let share = if workload == "plain" { share(unrecorded(clients, &db)) } else { "|".to_owned() };
        println!("| {workload} | {clients} | {latency} | {wall:.0} | {cpu:.0} | {share} |");
    }
    ExitCode::SUCCESS
}
