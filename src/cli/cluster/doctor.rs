//! `chaos doctor`.

use anyhow::Result;
use console::style;

use super::session::{Selection, with_runner};
use crate::cli::Exit;
use crate::config::offer;
use crate::os::Cluster;
use crate::registry::Registry;
use crate::report::progress::{Console, Style};
use crate::report::verdict::indented;
use crate::runner::{Diagnosis, Doctor, Interrupted, Runner, Test, examine_fault};

/// Say what would stop a run, and the remedy, without changing any node
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chaos doctor tests.yaml\n\nExit codes: 0 all is well, 1 a test would not run, 254 a mistake in the file."
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Show each remote command and its time
    #[arg(short, long)]
    verbose: bool,
}

pub fn main(args: Args, registry: &Registry) -> Result<Exit> {
    let tests = args.selection.load(None, registry)?;
    with_runner(&tests, Style { json: false, verbose: args.verbose }, registry, async |runner, console| {
        let cancel = runner.controls.cancel.clone();
        let problems = cancel
            .run_until_cancelled(examine(&tests, registry, runner, console))
            .await
            .ok_or(Interrupted)?;
        if problems > 0 {
            console.say(&format!(
                "\n{}",
                style(format!("Problems that would stop a run: {problems}.")).red().bold()
            ));
            return Ok(Exit::Invalid);
        }
        console.say(&format!("\n{}", style("Nothing would stop a run.").green().bold()));
        Ok(Exit::Valid)
    })
}

/// Returns the number of problems.
async fn examine(tests: &[Test], registry: &Registry, runner: &mut Runner, console: &Console) -> usize {
    let mut problems = 0;
    for tests in tests.chunk_by(|a, b| a.place() == b.place()) {
        let cluster = match runner.cluster(&tests[0]).await {
            Ok(cluster) => cluster,
            Err(error) => {
                console.say(&format!(
                    "{} login\n    {}",
                    style("FAIL").red().bold(),
                    indented(&format!("{error:#}"))
                ));
                problems += 1;
                continue;
            }
        };
        for node in cluster.nodes() {
            let how = match (tests[0].needs_login(), node.facts().sudo) {
                (false, _) => "no login needed".to_owned(),
                (true, sudo) => {
                    format!("login as {}{}", node.endpoint(), if sudo { " with sudo" } else { "" })
                }
            };
            console.say(&format!(
                "{}   {}",
                style("ok").green(),
                indented(&format!("{} at {}: {how}", node.name(), node.address()))
            ));
        }
        let mut doctor = Doctor::default();
        for test in tests {
            for finding in doctor.examine(test, &cluster).await {
                problems += usize::from(!finding.problems.is_empty());
                console.say(&describe(&finding));
            }
        }
        if tests[0].needs_login() {
            show_other_faults(tests, &cluster, registry, console).await;
        }
    }
    problems
}

fn describe(Diagnosis { subject, is_fault, problems }: &Diagnosis) -> String {
    let subject = if *is_fault { format!("fault {subject}") } else { subject.clone() };
    match problems.is_empty() {
        true => format!("{}   {subject}", style("ok").green()),
        false => format!("{} {subject}\n    {}", style("FAIL").red().bold(), indented(&problems.join("\n"))),
    }
}

/// Those that the tests do not use, with their default options.
async fn show_other_faults(tests: &[Test], cluster: &Cluster, registry: &Registry, console: &Console) {
    let mut possible = Vec::new();
    for (name, entry) in &registry.nemeses {
        let is_used = tests.iter().flat_map(|test| &test.nemeses).any(|nemesis| nemesis.name == *name);
        let Ok(mut nemesis) = (entry.build)(&serde_json::json!({})) else { continue };
        let suits_none = tests.iter().all(|test| nemesis.adapt(&offer(&test.db)).is_err());
        if is_used
            || suits_none
            || nemesis.needs().db.is_some_and(|db| tests.iter().all(|test| test.db.name != db))
        {
            continue;
        }
        match examine_fault(name, &*nemesis, cluster).await.problems.first() {
            None => possible.push(name.as_str()),
            Some(reason) => console.say(
                &style(format!("-    unused fault {name} would not work: {}", indented(reason)))
                    .dim()
                    .to_string(),
            ),
        }
    }
    console.say(
        &style(format!("-    unused faults that would work: {}", possible.join(", "))).dim().to_string(),
    );
}
