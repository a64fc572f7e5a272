//! `chaos check`: judge histories that already exist.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use serde::Serialize;

use super::{Exit, complain};
use crate::checker::{Consistency, Expectation, Judgement, Limits, Models, Settings, Status};
use crate::history::{self, Counts, History, Order};
use crate::report::verdict::{printable, render};
use crate::store::{TestDir, Versioned};

const EXAMPLES: &str = "\
Examples:
  chaos check store/latest                               every test of the newest run
  chaos check history.edn --model cas-register           a Jepsen history
  chaos check store/g-counter/latest --model counter --consistency eventual    a Maelstrom folder
  chaos check *.jsonl.gz --model cas-register --independent
  chaos check history.edn --model list-append --consistency snapshot-isolation
  chaos check - --model bank --initial '{\"0\":100,\"1\":0}' --json < history.jsonl

Exit codes: 0 valid, 1 invalid or a server crashed, 2 unknown, 254 bad arguments or input.";

/// Check history files, or stored tests with their own settings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A history (JSON, EDN or a Jepsen log, gzipped or not), a stored test or run, the folder of a
    /// Jepsen or Maelstrom test, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: ModelOptions,
    /// Print one JSON object a line, one for each history
    #[arg(long)]
    json: bool,
}

// How to judge a history. Each option overrides what a stored test says.
#[derive(clap::Args)]
pub(super) struct ModelOptions {
    /// cas-register, kv, mutex, bank, bank-total, set, counter, list-append, rw-register, predicate, queue,
    /// log, watch or lock
    #[arg(long, value_name = "MODEL")]
    model: Option<String>,
    /// The isolation level of transactions [default: strict-serializable]; or eventual or linearizable, for a
    /// set [default: eventual] or a counter, queue, log or lock [default: linearizable]
    #[arg(long, value_name = "LEVEL")]
    consistency: Option<Consistency>,
    /// The state before the first operation
    #[arg(long, value_name = "JSON", allow_negative_numbers = true, value_parser = parse_json)]
    initial: Option<serde_json::Value>,
    /// Values are [key, value], and each key is checked apart
    #[arg(long)]
    independent: bool,
    /// A bank's balances may be negative
    #[arg(long)]
    allow_overdraft: bool,
    /// Which order counts, where that of the records and that of their times disagree
    #[arg(long, value_name = "ORDER")]
    pub(super) order: Option<Order>,
    /// Settle for `unknown` after checking one history for this long [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Settle for `unknown` rather than use more, as in 2GB [default: half of what is free]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

fn parse_json(text: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(text)
}

/// A history with its verdict.
pub(super) struct Judged {
    /// Empty if it did not fit in the memory limit; the verdict is then `unknown`.
    pub history: History,
    pub settings: Settings,
    pub judgement: Judgement,
    pub status: Status,
}

impl ModelOptions {
    /// Whether any option asks for a verdict.
    pub(super) fn asks_for_verdict(&self) -> bool {
        let Self { model, consistency, initial, independent, allow_overdraft, .. } = self;
        model.is_some() || consistency.is_some() || initial.is_some() || *independent || *allow_overdraft
    }

    /// Loads and judges a history file, `-`, or the folder of one test.
    pub(super) fn judge(&self, path: &Path, models: &Models) -> Result<Judged> {
        let file = history_file(path)?;
        let stored = stored_test(&file).map(|test| test.read_test()).transpose()?;
        let crashes = stored.as_ref().map(|test| test.crashes).unwrap_or_default();
        let settings = self.settings(stored.map(|test| test.check));
        models.get(&settings.model)?;
        let limits = Limits { timeout: self.timeout, memory: self.memory };
        let read = History::read_ordered(&file, limits.budget().memory(), self.order);
        let (history, judgement) =
            models.check_read(read, &settings, &limits.budget()).with_context(|| name(&file))?;
        // This command answers whether the history is valid, whatever verdict its test has expected.
        let status = Expectation { crashes, ..Expectation::default() }.status(&judgement, false);
        Ok(Judged { history, settings, judgement, status })
    }

    fn settings(&self, stored: Option<Settings>) -> Settings {
        let mut settings = match (stored, &self.model) {
            (Some(stored), Some(model)) if stored.model != *model => {
                Settings { model: model.clone(), consistency: None, ..stored }
            }
            (Some(stored), _) => stored,
            (None, model) => Settings::new(model.as_deref().unwrap_or_default()),
        };
        settings.consistency = self.consistency.or(settings.consistency);
        settings.initial = self.initial.clone().or(settings.initial);
        settings.independent |= self.independent;
        settings.allow_overdraft |= self.allow_overdraft;
        settings
    }
}

/// The stored test whose history `file` is, if it is one.
pub(super) fn stored_test(file: &Path) -> Option<TestDir> {
    let test = TestDir(file.parent()?.to_owned());
    (test.history() == file && test.0.join("test.json").is_file()).then_some(test)
}

/// `path` itself, or the history of the one test in that folder.
pub(super) fn history_file(path: &Path) -> Result<PathBuf> {
    let mut files = history_files(path)?;
    ensure!(files.len() == 1, "{} holds {} tests; name one of its folders", path.display(), files.len());
    Ok(files.remove(0))
}

fn history_files(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if let Some(file) = history::history_in(path) {
        return Ok(vec![file]);
    }
    Ok(TestDir::find(path)?.iter().map(TestDir::history).collect())
}

/// What messages call `file`.
pub(super) fn name(file: &Path) -> String {
    if file == Path::new("-") { "standard input".to_owned() } else { file.display().to_string() }
}

/// A reader that has gone away, as `head` does, is no error.
pub(super) fn ignore_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// One line of `--json`.
#[derive(Serialize)]
struct Line<'a> {
    path: &'a str,
    model: &'a str,
    #[serde(flatten)]
    judgement: &'a Judgement,
    #[serde(flatten)]
    counts: Counts,
}

pub fn main(args: Args, models: &Models) -> Result<Exit> {
    let mut exit = Exit::Valid;
    let mut files = Vec::new();
    for path in &args.paths {
        match history_files(path) {
            Ok(found) => files.extend(found),
            Err(error) => {
                complain(&error);
                exit = Exit::BadInput;
            }
        }
    }
    for file in &files {
        let Judged { history, settings, judgement, status } = match args.options.judge(file, models) {
            Ok(judged) => judged,
            Err(error) => {
                complain(&error);
                exit = exit.max(Exit::BadInput);
                continue;
            }
        };
        exit = exit.max(status.into());
        let text = if args.json {
            let path = &file.to_string_lossy();
            let line = Line { path, model: &settings.model, judgement: &judgement, counts: history.counts() };
            serde_json::to_string(&Versioned::new(line))? + "\n"
        } else if files.len() > 1 || args.paths != files {
            format!("{}: {}", printable(&name(file)), render(&judgement))
        } else {
            render(&judgement)
        };
        ignore_closed(io::stdout().write_all(text.as_bytes()))?;
    }
    Ok(exit)
}
