//! `chaos lab`.

use std::ffi::OsString;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::Exit;
use crate::lab::{self, Lab};

const EXAMPLES: &str = "\
Inside, tests with `nodes: {ssh: [n1, n2, ...]}` use these nodes, and so does `ssh -F \"$CHAOS_SSH_CONFIG\" n1`.

Examples:
  chaos lab                       a shell
  chaos lab --nodes 3 ./try.sh";

/// Run a shell or a command beside nodes on this Linux machine, which end with it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How many
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u8).range(1..=lab::MAX_NODES as i64))]
    nodes: u8,
    /// [default: $SHELL]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> Result<Exit> {
    if !lab::is_entered() {
        lab::probe()?;
        lab::enter()?;
    }
    let shell = std::env::var_os("SHELL").unwrap_or("sh".into());
    let (program, arguments) = args.command.split_first().unwrap_or((&shell, &[]));
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut nodes = Lab::default();
        nodes.endpoints(args.nodes.into(), ".".as_ref()).await?;
        // Ctrl-C is for the command, which may need the nodes to clean up.
        let _heard = signal(SignalKind::interrupt())?;
        let mut command = tokio::process::Command::new(program);
        let status = command.args(arguments).env("CHAOS_SSH_CONFIG", lab::ssh_config()).status().await;
        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        std::process::exit(status.code().unwrap_or(Exit::Broke.code().into()))
    })
}
