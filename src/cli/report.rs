//! `chaos report`: draw a stored run, a stored test, or any history.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Exit;
use super::check::{self, Judged, ModelOptions};
use crate::checker::{Budget, Expectation, Judgement, Models};
use crate::history::{History, history_in};
use crate::report::html::Report;
use crate::report::verdict::printable;
use crate::report::{self, Entry, Standing};
use crate::store::TestDir;

const EXAMPLES: &str = "\
Examples:
  chaos report store/latest                        each test of the newest run, index.html and junit.xml
  chaos report store/latest/bank                   one test, even if its run was killed
  chaos report history.edn --model cas-register    a Jepsen history, to history.edn.html
  chaos report history.edn --output latency.html   with no model: the charts, but no verdict
  chaos report store/latest/append --consistency serializable --output stricter.html

It prints the path of the page to open.
Exit codes: 0 drawn, whatever the verdict; 254 bad arguments or input.";

/// Draw a stored run, a stored test or a history as an HTML page
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A stored run or test, a Jepsen or Maelstrom test's folder, a history (JSON, EDN or a Jepsen log, gzipped or not), or - for standard input
    path: PathBuf,
    /// Where to write the page [default: report.html in a test's folder, or PATH.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: Option<ModelOptions>,
}

impl Args {
    /// The options, unless they only say how to read the history.
    fn judging(&self) -> Option<&ModelOptions> {
        self.options.as_ref().filter(|options| options.asks_for_verdict())
    }

    fn read(&self, file: &Path) -> Result<History> {
        let order = self.options.as_ref().and_then(|options| options.order);
        History::read_ordered(file, u64::MAX, order).with_context(|| check::name(file))
    }
}

pub fn main(args: Args, models: &Models) -> Result<Exit> {
    let args = Args { path: history_in(&args.path).unwrap_or(args.path), ..args };
    let page = match check::stored_test(&args.path)
        .or_else(|| check::stored_test(&TestDir(args.path.clone()).history()))
    {
        Some(dir) => {
            let has_index = args.output.is_none() && dir.0.join("../index.html").is_file();
            draw_test(&mut Entry::read(dir)?, has_index, &args, models)?
        }
        None if args.path.is_dir() => draw_run(&args, models)?,
        None => draw_history(&args, models)?,
    };
    check::ignore_closed(writeln!(io::stdout(), "{}", printable(&page.to_string_lossy())))?;
    Ok(Exit::Valid)
}

fn draw_run(args: &Args, models: &Models) -> Result<PathBuf> {
    let mut entries = Entry::read_all(&args.path)?;
    ensure!(
        args.output.is_none() && args.options.is_none(),
        "{} is a whole run, and the options are for one test; name its folder, such as {}",
        args.path.display(),
        entries[0].dir.0.display()
    );
    // One damaged history does not cost the other tests their pages.
    let drawn: Vec<_> = entries.iter_mut().map(|entry| draw_test(entry, true, args, models)).collect();
    report::write_overview(&args.path, &entries)?;
    drawn.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(args.path.join("index.html"))
}

/// A test that was killed before its verdict gets one here, which `entry` keeps for the index.
fn draw_test(entry: &mut Entry, has_index: bool, args: &Args, models: &Models) -> Result<PathBuf> {
    ensure!(
        args.options.is_none() || args.output.is_some(),
        "a test's own report shows the verdict that it had; to judge it otherwise, add --output FILE"
    );
    let file = entry.dir.history();
    let page = destination(args, &file, entry.dir.report())?;
    let (history, judgement) = if let Some(options) = &args.options {
        let Judged { history, settings, judgement, .. } = options.judge(&file, models)?;
        entry.test.check = settings;
        (history, Some(judgement))
    } else if !file.exists() {
        // The test broke while it was being set up.
        (History::default(), None)
    } else {
        let history = args.read(&file)?;
        let unjudged = entry.result.is_none() && !history.is_empty();
        let judgement = unjudged.then(|| models.check(&history, &entry.test.check, &Budget::default()));
        let unknown = |error| Judgement::unknown(format!("It cannot be checked: {error:#}."));
        (history, judgement.map(|judgement| judgement.unwrap_or_else(unknown)))
    };
    entry.later_judgement = judgement;
    Report { has_index, ..Report::of_test(entry, &history) }.write(&page)?;
    Ok(page)
}

fn draw_history(args: &Args, models: &Models) -> Result<PathBuf> {
    let file = &args.path;
    let beside =
        if file == Path::new("-") { "report.html".into() } else { file.with_added_extension("html") };
    let page = destination(args, file, beside)?;
    let (history, judged) = match args.judging() {
        Some(options) => {
            let Judged { history, settings, judgement, .. } = options.judge(file, models)?;
            (history, Some((settings, judgement)))
        }
        None => (args.read(file)?, None),
    };
    let (settings, judgement) = judged.unzip();
    let report = Report {
        name: &check::name(file.file_name().map_or(file, Path::new)),
        history: &history,
        standing: Standing {
            judgement: judgement.as_ref(),
            expectation: Expectation::default(),
            error: None,
        },
        settings: settings.as_ref(),
        stored: None,
        has_index: false,
    };
    report.write(&page)?;
    Ok(page)
}

/// Where the page goes, which is never over the history.
fn destination(args: &Args, history: &Path, default: PathBuf) -> Result<PathBuf> {
    let page = args.output.clone().unwrap_or(default);
    let same =
        page.canonicalize().is_ok_and(|page| history.canonicalize().is_ok_and(|history| page == history));
    ensure!(!same, "{} is the history itself; give --output another name", page.display());
    Ok(page)
}
