//! `index.html`: the tests of a run, failures first, with the repeats of each together.

use std::path::Path;

use anyhow::Result;
use maud::{Markup, html};

use super::page::{self, Tone};
use super::text;
use crate::checker::Status;
use crate::report::repeats::{self, Repeats};
use crate::report::{Entry, Standing};

const MOST_REMARKS: usize = 3;

/// Writes `index.html` in the folder of a run, with a link to each test's report.
pub fn write_index(run_folder: &Path, entries: &[Entry]) -> Result<()> {
    let groups = repeats::group(entries);
    let standings = || groups.iter().map(|group| group.gravest().standing());
    let tests = text::counted(groups.len(), "test");
    let failed = standings().filter(|standing| standing.status() != Status::Passed).count();
    let headline = match (failed, standings().filter(|standing| standing.is_weak_pass()).count()) {
        (0, 0) => format!("{tests} passed"),
        (0, weak) => format!("{tests} passed, {weak} weakly"),
        _ => format!("{failed} of {tests} did not pass"),
    };
    let body = html! {
        header {
            nav { "chaos / " b { "run" } time { (text::date(&entries[0].test.started)) } }
            h1 { (Tone::of(groups[0].gravest().standing()).badge(&headline)) }
        }
        section.card {
            table.tests {
                tr { th { "Test" } th { "Verdict" } th { "Why" } th.number { "Operations" } th.number { "Took" } }
                @for group in &groups { (row(group)) }
            }
        }
    };
    page::write(&run_folder.join("index.html"), &headline, body)
}

/// The gravest run speaks for the test, and the figures are those of all its runs.
fn row(group: &Repeats) -> Markup {
    let (gravest, standing) = (group.gravest(), group.gravest().standing());
    let results: Vec<_> = group.runs.iter().flat_map(|run| &run.result).collect();
    let [ok, fail, info] = [0, 1, 2].map(|outcome| {
        text::count(results.iter().map(|result| [result.ok, result.fail, result.info][outcome]).sum::<u64>())
    });
    html! {
        tr {
            td {
                a href=[link(gravest)] { (text::name(group.name)) }
                small { (text::name(&gravest.test.database)) }
            }
            td {
                (Tone::of(standing).badge(standing.word()))
                @if let Some(qualifier) = standing.qualifier() { small.tight { (qualifier) } }
                @if let Some(share) = group.share() { small.tight { (share) " runs" } }
            }
            td.wide {
                @for name in group.anomalies() { code.anomaly-name { (text::name(name)) } " " }
                (reasons(standing))
                @if group.runs.len() > 1 { (rounds(group)) }
            }
            @if results.is_empty() {
                td colspan="2" {}
            } @else {
                td.number { (ok) " ok" small { (fail) " fail, " (info) " info" } }
                td.number { (text::duration(results.iter().map(|result| result.seconds).sum())) }
            }
        }
    }
}

fn reasons(standing: Standing) -> Markup {
    let crashes = standing.crashes().iter().filter(|crash| *crash != standing.why());
    html! {
        p { (text::sentence(standing.why())) }
        @if let Some(error) = standing.error.filter(|_| standing.status() != Status::Broke) {
            p.bad { "The run broke: " (text::clip(error, 200)) }
        }
        @for crash in crashes.take(MOST_REMARKS) { p.bad { "Crash: " (text::clip(crash, 200)) } }
        @if let Some(evidence) = standing.evidence() { small { (text::sentence(evidence)) } }
        @for weakness in standing.weaknesses().iter().take(MOST_REMARKS) {
            p.doubt { "Weak: " (text::sentence(weakness)) }
        }
    }
}

/// A link to each run of a repeated test.
fn rounds(group: &Repeats) -> Markup {
    html! {
        p.rounds {
            @for run in &group.runs {
                @let standing = run.standing();
                @let label = format!("{}: {}", run.test.round.unwrap_or_default(), standing.word());
                a href=[link(run)] title=(text::clip(standing.why(), 200)) { (Tone::of(standing).badge(&label)) }
            }
        }
    }
}

/// A relative URL, in which the folder's name cannot pass for a scheme, a query or a fragment.
fn link(entry: &Entry) -> Option<String> {
    let folder = entry.dir.0.file_name().filter(|_| entry.dir.report().is_file())?;
    let escape = |&byte: &u8| match byte {
        b'-' | b'_' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    Some(folder.as_encoded_bytes().iter().map(escape).collect::<String>() + "/report.html")
}
