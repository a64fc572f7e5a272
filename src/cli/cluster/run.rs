//! `chaos run`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::session::{Console, Selection, is_in_lab, with_runner};
use crate::cli::{Exit, complain};
use crate::lab;
use crate::options::Span;
use crate::os::{ROOT, sh};
use crate::registry::Registry;
use crate::report::progress::{Row, Style, summary};
use crate::runner::{Attempt, Doctor, Event, Interrupted, Runner, Test};
use crate::store::{self, TestDir};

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
        if let Some(refusal) = refusal(&tests, runner).await? {
            return Ok(refusal);
        }
        runner.keep = args.keep;
        run_all(&args, &tests, runner, console).await
    })
}

/// Makes the checks of `chaos doctor`, for all tests before any is run.
pub async fn refusal(tests: &[Test], runner: &mut Runner<'_>) -> Result<Option<Exit>> {
    let cancel = runner.cancel.clone();
    let examine = async {
        let (mut doctor, mut refusal) = (Doctor::default(), None);
        for test in tests {
            let findings = doctor.examine(test, &runner.cluster(test).await?).await;
            for finding in findings.iter().filter(|finding| !finding.problems.is_empty()) {
                let (cause, exit) = match finding.is_fault {
                    true => (format!("these nodes cannot have `{}`", finding.subject), Exit::BadInput),
                    false => (format!("the nodes' {}", finding.subject), Exit::Broke),
                };
                complain(&anyhow!("{} cannot run: {cause}:\n{}", test.name, finding.problems.join("\n")));
                refusal = refusal.max(Some(exit));
            }
        }
        Ok(refusal)
    };
    cancel.run_until_cancelled(examine).await.ok_or(Interrupted)?
}

async fn run_all(args: &Args, tests: &[Test], runner: &mut Runner<'_>, console: &Console) -> Result<Exit> {
    if tests.is_empty() {
        console.say("This shard has no test.");
        return Ok(Exit::Valid);
    }
    let run = store::create_run(&args.store)?;
    let fresh_seed = fastrand::u32(..).into();
    let (mut rows, mut exit, mut kept) = (Vec::new(), Exit::Valid, None);
    let rounds = (0..args.repeat.get()).flat_map(|round| tests.iter().map(move |test| (round, test)));
    for (round, test) in rounds {
        let written_seed = test.settings.seed.map(|seed| seed.0 as u64);
        let seed = args.seed.or(written_seed).unwrap_or(fresh_seed).wrapping_add(round.into());
        let round = (args.repeat.get() > 1).then_some(round + 1);
        let name = round.map_or_else(|| test.name.clone(), |round| format!("{}.{round}", test.name));
        let dir = TestDir(run.join(&name));
        let attempt = Attempt {
            test,
            name: name.clone(),
            round,
            seed,
            command: args.repeating(test, seed),
            dir: dir.clone(),
        };
        let outcome = runner.run(attempt).await?;
        let row = Row { name, expect: test.settings.expect, result: outcome.result };
        exit = exit.max(
            dir.read_test()?.expectation().status(&row.result.judgement, row.result.error.is_some()).into(),
        );
        rows.push(row);
        // After every test, so that a run that is killed has them too.
        if let Err(error) = crate::report::add_test(&run, &dir, &outcome.history) {
            complain(&error);
            exit = exit.max(Exit::Broke);
        }
        kept = outcome.is_kept.then_some(test);
        if runner.cancel.is_cancelled() || kept.is_some() || (args.fail_fast && exit != Exit::Valid) {
            break;
        }
    }
    console.say(&summary(&rows, &run));
    if let Some(test) = kept.filter(|test| test.owns_db()) {
        say_how_to_reach(test, &args.selection.file, runner, console).await?;
    }
    Ok(exit)
}

async fn say_how_to_reach(
    test: &Test,
    file: &Path,
    runner: &mut Runner<'_>,
    console: &Console,
) -> Result<()> {
    let notice = |text| console.show(&Event::Notice { text });
    notice(format!("{} is still running, under {ROOT}. To log in:", test.db.name));
    for node in runner.cluster(test).await?.nodes() {
        let command =
            if is_in_lab(test) { lab::login_command(node.name()) } else { node.endpoint().login_command() };
        notice(format!("  {command}"));
    }
    if !is_in_lab(test) {
        notice(format!("To remove it: {}", sh!("chaos", "heal", file.display())));
        return Ok(());
    }
    console.wait_for_ctrl_c().await;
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
