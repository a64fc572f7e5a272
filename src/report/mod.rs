//! What users see: the terminal, HTML and JUnit. Nothing here can change a verdict.

mod argument;
pub mod html;
mod junit;
#[cfg(feature = "cluster")]
pub mod progress;
pub mod repeats;
mod standing;
pub mod verdict;

use std::path::Path;

use anyhow::Result;

pub use standing::{Entry, Standing};

/// Writes `index.html` and `junit.xml` over the tests of a run, of which there is at least one.
pub fn write_overview(run_folder: &Path, entries: &[Entry]) -> Result<()> {
    html::write_index(run_folder, entries)?;
    junit::write(run_folder, entries)
}

/// Writes the report of a test that has just ended, and brings the overview of its run up to date.
#[cfg(feature = "cluster")]
pub fn add_test(
    run_folder: &Path,
    dir: &crate::store::TestDir,
    history: &crate::history::History,
) -> Result<()> {
    let entry = Entry::read(dir.clone())?;
    html::Report { has_index: true, ..html::Report::of_test(&entry, history) }.write(&dir.report())?;
    write_overview(run_folder, &Entry::read_all(run_folder)?)
}

/// Prints an error that belongs to no test. If standard error is closed too, the exit code is all that is left.
pub fn complain(error: &anyhow::Error) {
    use std::io::Write;

    let text = format!("{error:#}");
    #[cfg(feature = "cluster")]
    let text = crate::secrets::mask(&text);
    let label = console::style("error:").red().bold().for_stderr();
    writeln!(std::io::stderr(), "{label} {}", verdict::indented(&text)).ok();
}
