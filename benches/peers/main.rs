//! Races chaos against `porcupine-rs` and `adya`.
//!
//! `cargo bench --bench peers` runs each checker in a process of its own on simulated histories.
//! `cargo bench --bench peers -- MODEL FILE...` times the checks of linearizability alone, on histories of yours.

mod adya;
mod porcupine;
#[path = "../../tests/support/simulate.rs"]
#[expect(dead_code, reason = "it also simulates other models")]
mod simulate;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use chaos::checker::{Budget, Models, Settings, Verdict};
use chaos::history::History;
use simulate::{ACCOUNTS, BALANCE, Simulation, Workload};

fn main() {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => race(),
        ["--child", checker, model, file] => {
            let history = || History::read(Path::new(file)).unwrap();
            let verdict = match *checker {
                "chaos" => chaos(model, &history()).0,
                "adya" => adya::check(model, Path::new(file)),
                _ => porcupine::check(model, &history()).0,
            };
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
        (
            "list-append",
            "10 clients, 1% time-outs",
            Simulation::new(Workload::Txn { lists: true }, 100_000, 10, 0.01),
        ),
        (
            "rw-register",
            "10 clients, 1% time-outs",
            Simulation::new(Workload::Txn { lists: false }, 100_000, 10, 0.01),
        ),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    println!(
        "{:46}{:>28}{:>28}{:>9}{:>9}",
        "100,000 operations", "chaos", "porcupine-rs, or adya", "speed", "memory"
    );
    for (model, shape, simulation) in rows {
        std::fs::write(&file, simulation.run()).unwrap();
        let peer = if matches!(simulation.workload, Workload::Txn { .. }) { "adya" } else { "porcupine" };
        let [ours, theirs] = [("chaos", 5), (peer, 1)].map(|(checker, runs)| {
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
        let [ours, theirs] = [chaos, porcupine::check]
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
