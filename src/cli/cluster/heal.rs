//! `chaos heal`.

use anyhow::Result;

use super::session::{Selection, with_runner};
use crate::cli::Exit;
use crate::registry::Registry;
use crate::report::progress::Style;

/// Undo and remove what a dead or kept run has left on the nodes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chaos heal tests.yaml")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    style: Style,
}

pub fn main(args: Args, registry: &Registry) -> Result<Exit> {
    let mut tests = args.selection.load(None, registry)?;
    // A lab leaves nothing.
    tests.retain(|test| test.needs_login() && !test.is_in_lab());
    tests.dedup_by_key(|test| test.place());
    with_runner(&tests, args.style, registry, async |runner, console| {
        for test in &tests {
            runner.heal(test).await?;
        }
        console.say("No fault, server or data of chaos is left on the nodes.");
        Ok(Exit::Valid)
    })
}
