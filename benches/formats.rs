//! Times every model through every format, from the command and from the library.
//!
//! `cargo bench --bench formats [OPERATIONS...]` prints the figures of docs/histories.md.

#[path = "../tests/support/formats.rs"]
mod formats;
#[path = "../tests/support/simulate.rs"]
mod simulate;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use chaos::checker::{Budget, Models, Settings, Verdict};
use chaos::history::{Builder, History};
use formats::FORMATS;
use serde_json::Value;

fn main() {
    let sizes: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    for ops in if sizes.is_empty() { vec![1000, 1_000_000] } else { sizes } {
        println!("\n{ops} operations, in milliseconds, as command / library\n");
        println!(
            "| Model | {} | `Builder` |\n|---|{}",
            FORMATS.join(" | "),
            "--:|".repeat(FORMATS.len() + 1)
        );
        for simulation in formats::simulations(ops) {
            let (lines, settings) = (simulation.run(), simulation.settings());
            if settings.model == "bank" {
                row(&lines, &Settings { model: "bank-total".to_owned(), ..settings.clone() });
            }
            row(&lines, &settings);
        }
    }
}

fn row(lines: &str, settings: &Settings) {
    let file = tempfile::NamedTempFile::new().unwrap();
    print!("| `{}` |", settings.model);
    for format in FORMATS {
        if let Some(bytes) = formats::write(format, lines) {
            std::fs::write(&file, bytes).unwrap();
            let from_library = best(|| check(&History::read(file.path()).unwrap(), settings));
            print!(" {} / {from_library}", best(|| command(file.path(), settings)));
        }
        print!(" |");
    }
    let records: Vec<_> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    println!(" {} |", best(|| check(&build(&records), settings)));
}

/// The milliseconds of the fastest of five runs.
fn best(work: impl Fn()) -> String {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    let milliseconds = (0..5).map(time).min().unwrap().as_secs_f64() * 1000.0;
    format!("{milliseconds:.0$}", usize::from(milliseconds < 10.0))
}

fn command(file: &Path, settings: &Settings) {
    let mut chaos = Command::new(env!("CARGO_BIN_EXE_chaos"));
    chaos.arg("check").arg(file).args(["--model", &settings.model]).stdout(Stdio::null());
    chaos.args(settings.initial.iter().map(|initial| format!("--initial={initial}")));
    assert!(chaos.status().unwrap().success());
}

fn check(history: &History, settings: &Settings) {
    assert_eq!(
        Models::default().check(history, settings, &Budget::default()).unwrap().verdict,
        Verdict::Valid
    );
}

#[derive(serde::Deserialize)]
struct Line<'a> {
    process: u32,
    r#type: &'a str,
    f: &'a str,
    value: Value,
}

fn build(records: &[Line]) -> History {
    let mut history = Builder::new();
    for Line { process, r#type, f, value } in records {
        match *r#type {
            "invoke" => history.call(*process, f, value),
            "ok" => history.ok(*process, value),
            "fail" => history.fail(*process),
            _ => history.info(*process),
        };
    }
    history.finish().unwrap()
}
