//! Races chaos against `porcupine-rs`, a port of Porcupine.
//!
//! `cargo bench --bench porcupine` runs each checker in a process of its own on simulated histories.
//! `cargo bench --bench porcupine -- MODEL FILE...` times the checks alone on histories of yours.
//! The peer gets chaos's reader, and no failed operations or timed-out reads.

#[path = "../tests/support/simulate.rs"]
#[expect(dead_code, reason = "it also simulates other models")]
mod simulate;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use chaos::checker::{Budget, Models, Settings, Verdict};
use chaos::history::{History, Op, Outcome, Value};
use porcupine_rs::{CheckResult, Model, Operation};
use simulate::{ACCOUNTS, BALANCE, Simulation, Workload};

/// The peer takes about a gigabyte a second on a history that it cannot decide.
const PATIENCE: Duration = Duration::from_secs(5);

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => race(),
        ["--child", checker, model, file] => {
            let history = History::read(Path::new(file)).unwrap();
            let verdict =
                if *checker == "chaos" { chaos(model, &history) } else { porcupine(model, &history) }.0;
            let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
            let peak =
                status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
            println!("{verdict} {}", peak.unwrap_or("0"));
        }
        [model, files @ ..] => compare_checks(model, files),
    }
}

fn race() {
    let register = |values, keys| Workload::Register { values, keys };
    let bank = |versions| Workload::Bank { amounts: 5, versions };
    let stale = |simulation| Simulation { stale_read: true, ..simulation };
    let rows = [
        ("cas-register", "5 clients", Simulation::new(register(5, 0), 100_000, 5, 0.0)),
        ("cas-register", "20 clients, 1% time-outs", Simulation::new(register(5, 0), 100_000, 20, 0.01)),
        (
            "cas-register",
            "unique, 5% time-outs, stale",
            stale(Simulation::new(register(0, 0), 100_000, 5, 0.05)),
        ),
        ("bank", "5 clients", Simulation::new(bank(false), 100_000, 5, 0.0)),
        ("bank", "5% time-outs", Simulation::new(bank(false), 100_000, 5, 0.05)),
        ("bank", "versions, 50 clients, 5%, stale", stale(Simulation::new(bank(true), 100_000, 50, 0.05))),
        ("kv", "10 keys, 10 clients", Simulation::new(Workload::Kv { keys: 10 }, 100_000, 10, 0.0)),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    println!("{:46}{:>28}{:>28}{:>9}{:>9}", "100,000 operations", "chaos", "porcupine-rs", "speed", "memory");
    for (model, shape, simulation) in rows {
        std::fs::write(&file, simulation.run()).unwrap();
        let [ours, theirs] = [("chaos", 5), ("porcupine", 1)].map(|(checker, runs)| {
            (0..runs).map(|_| run_child(checker, model, file.path())).min_by_key(|run| run.0).unwrap()
        });
        assert_eq!(ours.1, if simulation.stale_read { "invalid" } else { "valid" }, "{simulation:?}");
        assert!(theirs.1 == ours.1 || theirs.1 == "unknown", "{simulation:?}");
        let show = |(time, verdict, peak): &(Duration, String, f64)| {
            format!("{verdict} {:6.3} s {peak:5.0} MB", time.as_secs_f64())
        };
        let (speed, memory) = (theirs.0.div_duration_f64(ours.0), theirs.2 / ours.2);
        println!("{model:14}{shape:32}{:>28}{:>28}{speed:8.1}x{memory:8.1}x", show(&ours), show(&theirs));
    }
}

/// The time, the verdict and the peak megabytes.
fn run_child(checker: &str, model: &str, file: &Path) -> (Duration, String, f64) {
    let mut child = Command::new(std::env::current_exe().unwrap());
    let (output, time) = timed(|| child.args(["--child", checker, model]).arg(file).output().unwrap());
    let output = String::from_utf8(output.stdout).unwrap();
    let (verdict, kilobytes) = output.trim().split_once(' ').unwrap_or(("unknown", "0"));
    (time, verdict.to_owned(), kilobytes.parse::<f64>().unwrap() / 1000.0)
}

fn compare_checks(model: &str, files: &[&str]) {
    let (mut totals, mut ratios) = ([Duration::ZERO; 2], Vec::new());
    for file in files {
        let history = History::read(Path::new(file)).unwrap();
        let [ours, theirs] = [chaos, porcupine]
            .map(|check| (0..5).map(|_| check(model, &history)).min_by_key(|run| run.1).unwrap());
        println!("{file}: chaos {} in {:.1?}, porcupine-rs {} in {:.1?}", ours.0, ours.1, theirs.0, theirs.1);
        totals = [totals[0] + ours.1, totals[1] + theirs.1];
        ratios.push(theirs.1.div_duration_f64(ours.1));
    }
    ratios.sort_by(f64::total_cmp);
    let (least, median) = (ratios[0], ratios[ratios.len() / 2]);
    println!(
        "in all: chaos {:.1?}, porcupine-rs {:.1?}; least ratio {least:.1}x, median {median:.1}x",
        totals[0], totals[1]
    );
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn chaos(model: &str, history: &History) -> (Verdict, Duration) {
    let initial = (model == "bank").then(|| vec![BALANCE; ACCOUNTS].into());
    let (models, settings) = (Models::default(), Settings { initial, ..Settings::new(model) });
    timed(|| models.check(history, &settings, &Budget::default()).unwrap().verdict)
}

fn porcupine(model: &str, history: &History) -> (Verdict, Duration) {
    fn check<M: Model>(history: &History, parse: impl Fn(Op) -> M::Op) -> (Verdict, Duration) {
        let matters = |op: &Op| {
            op.outcome() == Outcome::Ok || op.outcome() == Outcome::Info && !matches!(op.f(), "read" | "get")
        };
        let operation = |op: Op| Operation::<M> {
            client_id: None,
            call_time: op.index() as i64,
            return_time: op
                .return_index()
                .filter(|_| op.outcome() == Outcome::Ok)
                .unwrap_or(history.records()) as i64,
            op: parse(op),
            metadata: None,
        };
        let operations: Vec<_> = history.ops().filter(matters).map(operation).collect();
        timed(|| match porcupine_rs::check_operations_timeout(&operations, PATIENCE) {
            CheckResult::Ok => Verdict::Valid,
            CheckResult::Illegal => Verdict::Invalid,
            CheckResult::Unknown => Verdict::Unknown,
        })
    }
    let int = |value: Value| value.as_i64().unwrap();
    match model {
        "cas-register" => check::<Register>(history, |op| match (op.f(), op.call_value().tuple()) {
            ("read", _) => Register::Read(op.value().as_i64()),
            (_, Some([old, new])) => Register::Cas(old.as_i64(), int(new), op.outcome() == Outcome::Ok),
            _ => Register::Write(int(op.call_value())),
        }),
        "bank" => check::<Bank>(history, |op| match op.f() {
            "read" => Bank::Read(op.value().entries().unwrap().map(|(_, balance)| int(balance)).collect()),
            _ => Bank::Transfer(["from", "to", "amount"].map(|name| int(op.value().get(name).unwrap()))),
        }),
        "kv" => check::<Kv>(history, |op| Kv {
            key: op.key().unwrap().to_text(),
            f: op.f().to_owned(),
            text: op.value().to_text(),
        }),
        _ => panic!("the models are cas-register, bank and kv"),
    }
}

#[derive(Clone, Debug)]
enum Register {
    Read(Option<i64>),
    Write(i64),
    /// The last field says whether it is known to have succeeded.
    Cas(Option<i64>, i64, bool),
}

impl Model for Register {
    type State = Option<i64>;
    type Op = Self;
    type Metadata = ();

    fn init() -> Option<i64> {
        None
    }

    fn step(&state: &Option<i64>, op: &Self) -> (bool, Option<i64>) {
        match *op {
            Self::Read(seen) => (seen == state, state),
            Self::Write(new) => (true, Some(new)),
            Self::Cas(old, new, _) if old == state => (true, Some(new)),
            Self::Cas(_, _, succeeded) => (!succeeded, state),
        }
    }
}

#[derive(Clone, Debug)]
enum Bank {
    Read(Vec<i64>),
    Transfer([i64; 3]),
}

impl Model for Bank {
    type State = [i64; ACCOUNTS];
    type Op = Self;
    type Metadata = ();

    fn init() -> Self::State {
        [BALANCE; ACCOUNTS]
    }

    fn step(&(mut state): &Self::State, op: &Self) -> (bool, Self::State) {
        match *op {
            Self::Read(ref seen) => (*seen == state, state),
            Self::Transfer([from, to, amount]) => {
                state[from as usize] -= amount;
                state[to as usize] += amount;
                (true, state)
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Kv {
    key: String,
    f: String,
    text: String,
}

impl Model for Kv {
    type State = String;
    type Op = Self;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        history
            .iter()
            .for_each(|operation| by_key.entry(&operation.op.key).or_default().push(operation.clone()));
        by_key.into_values().collect()
    }

    fn init() -> String {
        String::new()
    }

    fn step(state: &String, op: &Self) -> (bool, String) {
        match op.f.as_str() {
            "get" => (*state == op.text, state.clone()),
            "put" => (true, op.text.clone()),
            _ => (true, format!("{state}{}", op.text)),
        }
    }
}
