//! The table at the end of a run: a row for each test with all its repeats, failures first.

use std::path::Path;

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};

use crate::checker::{Status, Verdict};
use crate::report::Entry;
use crate::report::repeats::{self, Repeats};
use crate::report::verdict::{coloured, printable};
use crate::store::TestResult;

pub fn summary(run: &Path) -> Result<String> {
    let entries = Entry::read_all(run)?;
    let heading =
        ["test", "verdict", "ok", "fail", "info", "time", ""].map(|title| style(title).dim().to_string());
    let table: Vec<_> = [heading].into_iter().chain(repeats::group(&entries).iter().map(cells)).collect();
    let width = |column: usize| table.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..table[0].len()).map(width).collect();
    let mut text = String::new();
    for row in &table {
        let cell = |column: usize| {
            let alignment = if (2..6).contains(&column) { Alignment::Right } else { Alignment::Left };
            pad_str(&row[column], widths[column], alignment, None)
        };
        text += &format!("\n{}", (0..row.len()).map(cell).collect::<Vec<_>>().join("  ").trim_end());
    }
    let index = run.join("index.html");
    Ok(format!(
        "{text}\n\n{} {}",
        style("Reports, histories and logs:").dim(),
        printable(&index.to_string_lossy())
    ))
}

fn cells(test: &Repeats) -> [String; 7] {
    let results = || test.runs.iter().filter_map(|run| run.result.as_ref());
    let sum = |count: fn(&TestResult) -> u64| results().map(count).sum::<u64>().to_string();
    let verdict = coloured(test.gravest().standing().verdict().unwrap_or(Verdict::Unknown));
    [
        printable(test.name).into_owned(),
        test.share().map_or(verdict.to_string(), |share| format!("{verdict} {share}")),
        sum(|result| result.ok),
        sum(|result| result.fail),
        sum(|result| result.info),
        format!("{:.0} s", results().map(|result| result.seconds).sum::<f64>()),
        remarks(test).join(", "),
    ]
}

fn remarks(test: &Repeats) -> Vec<String> {
    let standing = test.gravest().standing();
    let (status, expected) = (standing.status(), standing.expectation.verdict);
    let anomalies = test.anomalies().into_iter().map(|name| style(printable(name).into_owned()));
    let mut remarks: Vec<_> = anomalies.collect();
    if standing.error.is_some() {
        remarks.push(style("the run broke".to_owned()).red().bold());
    } else if standing.verdict() != Some(expected) {
        remarks.push(style(format!("expected {expected}")).red());
    } else if expected != Verdict::Valid {
        remarks.push(style("as expected".to_owned()).green());
    }
    if test.runs.iter().any(|run| !run.standing().crashes().is_empty()) {
        remarks.push(style("a server crashed".to_owned()).red().bold());
    }
    if let Some(weakness) = standing.weaknesses().first().filter(|_| status == Status::Passed) {
        remarks.push(style(format!("weak: {}", printable(weakness))).yellow());
    }
    remarks.iter().map(ToString::to_string).collect()
}
