//! The command line: one file a command.

mod check;
#[cfg(feature = "cluster")]
mod cluster;
mod exit;
mod export;
mod report;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::checker::Models;
use crate::report::complain;
use exit::Exit;

/// The commands that need nothing but a history.
#[derive(Parser)]
#[command(name = "chaos", version, about)]
enum Offline {
    Check(check::Args),
    Report(report::Args),
    Export(export::Args),
}

impl Offline {
    fn run(self, models: &Models) -> Result<Exit> {
        match self {
            Self::Check(args) => check::main(args, models),
            Self::Report(args) => report::main(args, models),
            Self::Export(args) => export::main(args),
        }
    }
}

/// The `chaos` binary.
pub fn main() -> ExitCode {
    #[cfg(feature = "cluster")]
    return crate::Registry::default().main();
    #[cfg(not(feature = "cluster"))]
    return main_with(|command: Offline| command.run(&Models::default()));
}

fn main_with<C: Parser>(run: impl FnOnce(C) -> Result<Exit>) -> ExitCode {
    let exit = match C::try_parse() {
        Ok(command) => run(command).unwrap_or_else(|error| {
            complain(&error);
            Exit::BadInput
        }),
        Err(usage) => {
            usage.print().ok();
            if usage.use_stderr() { Exit::BadInput } else { Exit::Valid }
        }
    };
    ExitCode::from(exit.code())
}
