//! `chaos shrink`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::session::{refuse, with_runner};
use crate::cli::Exit;
use crate::options::Span;
use crate::registry::Registry;
use crate::report::progress::{Brief, Style};
use crate::search::shrink::{Bar, Case, Shrink, choose_output};

const EXAMPLES: &str = "\
Examples:
  chaos shrink store/latest                          the one invalid test of the last run
  chaos shrink store/latest/bank --budget 1h --output bug.yaml
  chaos shrink store/latest/bank --tries 20 --hits 2 an anomaly that few runs show
  chaos shrink store/latest/append --anomaly G-single

Exit codes: 0 a test that reproduces the anomaly was written, 2 none did so often enough,
130 interrupted, 254 bad arguments or input, 255 the runs broke.";

/// Cut a failed test down to the faults, time and clients that its anomaly needs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A stored test that is invalid, or a run with one such test
    path: PathBuf,
    /// The tests file to write, which must not exist [default: shrunk.yaml, beside the test's own]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Start no run that would end later than this
    #[arg(long, value_name = "DURATION", default_value = "20m")]
    budget: Span,
    /// The most runs that a smaller test gets
    #[arg(long, value_name = "N", default_value = "5", value_parser = clap::value_parser!(u32).range(1..=1000))]
    tries: u32,
    /// How many of those must show the anomaly [default: more than half]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    hits: Option<u32>,
    /// The anomaly to keep, if the test shows several [default: the first listed]
    #[arg(long, value_name = "NAME")]
    anomaly: Option<String>,
    /// Where to keep a run of the result [default: shrink, in the test's folder]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    style: Style,
}

pub fn main(args: Args, registry: &Registry) -> Result<Exit> {
    let bar = Bar { tries: args.tries, hits: args.hits.unwrap_or(args.tries / 2 + 1) };
    ensure!(bar.hits <= bar.tries, "--hits is {}, which is more than --tries; raise that", bar.hits);
    let case = &Case::read(&args.path, args.anomaly.as_deref(), registry)?;
    let output = &choose_output(args.output, &case.test.folder)?;
    let store = &args.store.unwrap_or(case.dir.0.join("shrink"));
    let tests = std::slice::from_ref(&case.test);

    with_runner(tests, args.style, registry, async |runner, console| {
        let display = Brief::new(console);
        runner.sink = display.sink();
        if let Some(refusal) = refuse(tests, runner).await? {
            return Ok(refusal);
        }
        Shrink { case, bar, budget: args.budget.0, output, store }.run(runner, &display).await.map(Exit::from)
    })
}
