//! `chaos run`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::session::{Selection, refuse, with_runner};
use crate::checker::Limits;
use crate::cli::{Exit, complain};
use crate::lab;
use crate::options::Span;
use crate::os::{ROOT, sh};
use crate::registry::Registry;
use crate::report::progress::{Console, Style, summary};
use crate::runner::{Runner, Test};
use crate::suite::Suite;

const EXAMPLES: &str = "\
Examples:
  chaos run tests.yaml                           on the nodes that the file names
  chaos run tests.yaml --lab --time 20s          on this Linux machine, briefly
  chaos run tests.yaml --only bank --seed 7      the same faults again
  chaos run tests.yaml --repeat 10 --fail-fast --keep
  chaos run tests.yaml --shard 2/4 --json        the second of four CI machines";

/// Run the tests of a file: install the database, inject faults, check the history
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How long the clients of each test run, whatever the file says
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// Decides the faults [default: a new one]
    #[arg(long, value_name = "N", env = "CHAOS_SEED")]
    seed: Option<u64>,
    /// Where runs are kept
    #[arg(long, value_name = "DIR", default_value = "store")]
    store: PathBuf,
    /// Run each test so many times, with a new seed each time
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Stop at the first test that does not go as expected
    #[arg(long)]
    fail_fast: bool,
    /// Run only the I-th of every N tests
    #[arg(long, value_name = "I/N", value_parser = parse_shard, default_value = "1/1")]
    shard: (usize, usize),
    /// Stop at the first test that does not go as expected, and leave its database running
    #[arg(long)]
    keep: bool,
    /// Settle for `unknown` after checking a test's history for this long [default: 5m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Settle for `unknown` rather than use more for the check, as in 2GB [default: half of what is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    #[command(flatten)]
    style: Style,
}

fn parse_shard(text: &str) -> Result<(usize, usize)> {
    let numbers = text.split_once('/').and_then(|(shard, of)| shard.parse().ok().zip(of.parse().ok()));
    numbers.filter(|(shard, of)| (1..=*of).contains(shard)).context("write it like 2/4, from 1/N to N/N")
}

pub fn main(args: Args, registry: &Registry) -> Result<Exit> {
    let (shard, shards) = args.shard;
    let tests: Vec<Test> =
        args.selection.load(args.time, registry)?.into_iter().skip(shard - 1).step_by(shards).collect();
    with_runner(&tests, args.style, registry, async |runner, console| {
        if tests.is_empty() {
            console.say("This shard has no test.");
            return Ok(Exit::Valid);
        }
        if let Some(refusal) = refuse(&tests, runner).await? {
            return Ok(refusal);
        }
        runner.controls.keep = args.keep;
        runner.controls.limits = Limits { timeout: args.timeout.map(|span| span.0), memory: args.memory };
        let Args { ref store, seed, repeat, fail_fast, .. } = args;
        let command = &|test: &Test, seed| args.repeating(test, seed);
        let ended = Suite { tests: &tests, store, seed, repeat, fail_fast, command }.run(runner).await?;
        ended.errors.iter().for_each(complain);
        console.say(&summary(&ended.folder)?);
        if let Some((test, _)) = ended.last.filter(|(test, outcome)| outcome.is_kept && test.owns_db()) {
            say_how_to_reach(test, &args.selection.file, runner, console).await?;
        }
        Ok(ended.status.into())
    })
}

async fn say_how_to_reach(test: &Test, file: &Path, runner: &mut Runner, console: &Console) -> Result<()> {
    console.notice(&format!("{} is still running, under {ROOT}. To log in:", test.db.name));
    for node in runner.cluster(test).await?.nodes() {
        let command =
            if test.is_in_lab() { lab::login_command(node.name()) } else { node.endpoint().login_command() };
        console.notice(&format!("  {command}"));
    }
    match test.is_in_lab() {
        true => {
            console.wait_for_ctrl_c("The lab ends with this process: press Ctrl-C when you are done.").await
        }
        false => console.notice(&format!("To remove it: {}", sh!("chaos", "heal", file.display()))),
    }
    Ok(())
}

impl Args {
    /// The command that runs one test again, with the same faults.
    fn repeating(&self, test: &Test, seed: u64) -> String {
        let program = std::env::args().next().map(PathBuf::from).unwrap_or_default();
        let lab = self.selection.lab.then(|| "--lab".to_owned());
        let time = self.time.into_iter().flat_map(|time| ["--time".to_owned(), time.to_string()]);
        let program = program.file_name().unwrap_or_default().display();
        sh!(program, "run", self.selection.file.display(), "--only", test.name, "--seed", seed; lab.into_iter().chain(time))
    }
}
