//! One planted bug at a time, through the real command line, runner and checkers.
//!
//! `cargo test --test planted [WORD]` runs the cases whose names have that word.

mod broker;
mod memory;
mod store;

use std::process::{Command, ExitCode};

use serde_json::Value;

/// With this in its environment, the test is `chaos` with the database `memory`.
const AS_CHAOS: &str = "PLANTED_AS_CHAOS";

const WORKLOADS: [&str; 9] = [
    "register",
    "bank",
    "list-append",
    "rw-register",
    "set",
    "counter",
    "long-fork",
    "sequential",
    "predicate",
];

/// What a workload must make of a database: a verdict, or an anomaly's name.
type Expected = &'static str;
const VALID: Expected = "valid";
const INVALID: Expected = "invalid";
/// It meets the bug only by chance.
const EITHER: Expected = "valid or invalid";

/// A name, the options of the database, and what is expected of each of `WORKLOADS`. Each bug is
/// judged by the weakest promise that forbids it, so that it is caught as what it is.
#[rustfmt::skip]
const CASES: [(&str, &str, [Expected; 9]); 12] = [
    ("no-bug", "", [VALID; 9]),
    ("time-outs", "unreliable: true", [VALID; 9]),
    ("snapshot-isolation", "bug: write-skew, promise: strong-snapshot-isolation", [VALID; 9]),
    ("stale-read", "bug: stale-read",
        ["stale-read", "stale-read", "G-single-realtime", "G-single-realtime", "stale-read", "counter-too-low", "G-single-realtime", "G-single-process", "G-single-realtime"]),
    ("lost-write", "bug: lost-write",
        [INVALID, INVALID, INVALID, INVALID, "lost-element", "counter-too-low", INVALID, INVALID, INVALID]),
    ("lost-write-among-time-outs", "bug: lost-write, unreliable: true",
        [INVALID, INVALID, INVALID, INVALID, "lost-element", "counter-too-low", INVALID, INVALID, INVALID]),
    ("lost-update", "bug: lost-update, promise: snapshot-isolation",
        [INVALID, "wrong-total", "lost-update", "lost-update", VALID, "counter-too-low", VALID, VALID, INVALID]),
    ("dirty-read", "bug: dirty-read, promise: read-committed",
        [INVALID, INVALID, "G1a", "G1a", "failed-add-present", INVALID, "G1a", "G1a", "G1a"]),
    ("write-skew", "bug: write-skew, promise: serializable",
        [VALID, VALID, "G2-item", "G2-item", VALID, VALID, VALID, VALID, "G2"]),
    ("long-fork", "bug: long-fork, promise: snapshot-isolation",
        [INVALID, INVALID, "G-nonadjacent", "G-nonadjacent", VALID, VALID, "G-nonadjacent", EITHER, "G-nonadjacent"]),
    ("applied-twice", "bug: applied-twice",
        [INVALID, INVALID, "duplicate-elements", INVALID, "duplicate-elements", "counter-too-high", VALID, VALID, INVALID]),
    ("false-failure", "bug: false-failure",
        [INVALID, INVALID, "G1a", "G1a", "failed-add-present", "counter-too-high", "G1a", "G1a", "G1a"]),
];

/// Runs one test to its end, and says how it differs from `expected`.
fn run(db: &str, workload: &str, clients: usize, expected: Expected) -> Result<(), String> {
    let is_unreliable = db.contains("unreliable");
    // Elsewhere, a time-out on a busy machine could excuse the bug.
    let (timeout, each) = (if is_unreliable { "100ms" } else { "5m" }, (2000 / clients).max(10));
    let folder = tempfile::tempdir().unwrap();
    let tests = format!(
        "nodes: {}\ndb: {{{db}}}\ntime: 10m\ntimeout: {timeout}\nclients: {clients}
ops-per-client: {each}\ntests: [{{name: it, workload: {workload}}}]",
        memory::NODES
    );
    std::fs::write(folder.path().join("tests.yaml"), tests).unwrap();
    let mut chaos = Command::new(std::env::current_exe().unwrap());
    let ran =
        chaos.arg("run").env(AS_CHAOS, "").env("HOME", folder.path()).current_dir(&folder).output().unwrap();

    let result = std::fs::read(folder.path().join("store/latest/it/result.json")).unwrap_or_default();
    let result: Value = serde_json::from_slice(&result).unwrap_or_default();
    let shows = |name| result["anomalies"].as_array().into_iter().flatten().any(|it| it["name"] == name);
    let count = |outcome| result[outcome].as_u64().unwrap_or(0) as usize;
    // The five clients that only read a set rest between reads, and end when the others have. So do all
    // that wait for a lock.
    let busy = match workload {
        "set" => clients - 5,
        lock if lock.contains("lock") => 1,
        _ => clients,
    };
    let is_complete = count("ok") + count("fail") + count("info") >= busy * each;
    let expected = match expected {
        EITHER if result["verdict"] == VALID => VALID,
        EITHER => INVALID,
        certain => certain,
    };
    let is_right = ran.status.code() == Some((expected != VALID).into())
        && (result["verdict"] == expected || shows(expected))
        && is_complete
        && (count("info") > 0) == is_unreliable;
    if is_right {
        return Ok(());
    }
    let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    Err(format!("expected {expected}; the run is in {}\n{output}", folder.keep().display()))
}

fn main() -> ExitCode {
    if std::env::var_os(AS_CHAOS).is_some() {
        return chaos::Registry::default()
            .db::<memory::Memory>("memory")
            .db::<broker::Broker>("broker")
            .main();
    }
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let crowds = [("1000-clients", "", 1000, [VALID; 9])];
    let (mut passed, mut failed) = (0, 0);
    let in_memory = CASES.map(|(case, db, all)| (case, db, 10, all)).into_iter().chain(crowds).map(
        |(case, db, clients, all)| {
            let test = |(workload, expected)| {
                (format!("{case}::{workload}"), format!("memory: {{{db}}}"), workload, clients, expected)
            };
            Vec::from_iter(WORKLOADS.into_iter().zip(all).map(test))
        },
    );
    let in_broker = broker::CASES.iter().map(|&(db, workload, expected)| {
        (format!("broker {{{db}}}::{workload}"), format!("broker: {{{db}}}"), workload, 10, expected)
    });
    for group in in_memory.chain([in_broker.collect()]) {
        // The clients mostly wait, so the workloads run side by side.
        std::thread::scope(|scope| {
            let tests = group.into_iter().filter_map(|(name, db, workload, clients, expected)| {
                let is_chosen = words.is_empty() || words.iter().any(|word| name.contains(word));
                is_chosen.then(|| (name, scope.spawn(move || run(&db, workload, clients, expected))))
            });
            for (name, test) in tests.collect::<Vec<_>>() {
                let ended = test.join().unwrap();
                *(if ended.is_ok() { &mut passed } else { &mut failed }) += 1;
                println!(
                    "test {name} ... {}",
                    ended.map_or_else(|why| format!("FAILED: {why}"), |()| "ok".to_owned())
                );
            }
        });
    }
    println!("\n{passed} passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0))
}
