//! `chaos export`: a history as Jepsen EDN.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Exit;
use super::check::{history_file, ignore_closed, name};
use crate::checker::Budget;
use crate::history::{History, Order};

/// Print a history as Jepsen EDN, for a second opinion from Elle or Knossos
#[derive(clap::Args)]
#[command(after_help = "Example:\n  chaos export store/latest/bank > history.edn")]
pub struct Args {
    /// A history in any format that `check` reads, the folder of a test, or - for standard input
    path: PathBuf,
    /// Which order counts, where that of the records and that of their times disagree
    #[arg(long, value_name = "ORDER")]
    order: Option<Order>,
}

pub fn main(args: Args) -> Result<Exit> {
    let file = history_file(&args.path)?;
    let history =
        History::read_ordered(&file, Budget::default().memory(), args.order).with_context(|| name(&file))?;
    for notice in history.notices() {
        let _ = writeln!(io::stderr(), "note: {notice}");
    }
    ignore_closed(history.write_edn(BufWriter::with_capacity(1 << 16, io::stdout().lock())))?;
    Ok(Exit::Valid)
}
