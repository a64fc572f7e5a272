//! The nodes' logs around what went wrong, merged in time with the witness and the faults.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};
use rayon::prelude::*;

use super::excerpt::{self, ExcerptLine};
use super::page::{self, Tone};
use super::stamp::Stamp;
use super::{text, witness};
use crate::checker::Verdict;
use crate::history::{History, Note};
use crate::report::Standing;
use crate::report::argument::Argument;
use crate::store::{StoredTest, TestDir};

const MOST_FILES: usize = 100;
const LINES_OVER_ALL_FILES: usize = 500;
const MOST_LINES_OF_A_FILE: usize = 60;
const MOST_LANDMARKS: usize = 100;
/// The lines are chosen around so many of the anomaly and the crashes.
const MOST_TROUBLES: usize = 3;

struct LogFile<'a> {
    node: &'a str,
    path: PathBuf,
}

/// Something from the history, to be shown among the lines.
struct Landmark {
    time: u64,
    tone: Tone,
    text: String,
}

/// Empty for a test in which nothing went wrong. If nothing says when it did, the logs' ends are shown.
pub fn section(dir: &TestDir, test: &StoredTest, standing: Standing, history: &History) -> Markup {
    let landmarks = landmarks(standing, history);
    let troubles = landmarks.iter().filter(|landmark| landmark.tone == Tone::Bad).take(MOST_TROUBLES);
    let mut times: Vec<_> = troubles.map(|landmark| landmark.time).collect();
    let logs = find(dir, test);
    let is_clean =
        times.is_empty() && standing.error.is_none() && standing.verdict() != Some(Verdict::Unknown);
    if logs.is_empty() || is_clean {
        return html! {};
    }
    let cause = standing.anomalies().first().and_then(|anomaly| anomaly.suspects(history).iter().next());
    let begin_and_end = cause.into_iter().flat_map(|fault| [fault.start_time, fault.end_time]).flatten();
    let shown_at = times.first().copied();
    times.extend(begin_and_end.filter(|&time| Some(time) <= shown_at));

    let zero = test.started.parse::<Timestamp>().ok();
    let clock = |time: u64| zero?.checked_add(Duration::from_nanos(time)).ok();
    let mut moments: Vec<_> = times.into_iter().filter_map(clock).collect();
    let mut lines = read(&logs, &moments);
    if lines.is_empty() && !moments.is_empty() {
        moments.clear();
        lines = read(&logs, &moments);
    }

    let mut rows: Vec<_> = lines.iter().map(|(log, line)| (line.time, row(log, line, zero))).collect();
    let first = lines.iter().filter_map(|(_, line)| line.time).min();
    let is_near = |(time, _): &(Stamp, &Landmark)| match &moments[..] {
        [] => first.is_some_and(|first| *time >= first),
        moments => excerpt::nearest(*time, moments).is_some(),
    };
    let placed =
        landmarks.iter().filter_map(|landmark| Some((Stamp::exact(clock(landmark.time)?), landmark)));
    for (time, Landmark { tone, text, .. }) in placed.filter(is_near).take(MOST_LANDMARKS) {
        let row = html! {
            tr.event.(tone.class()) { td.number { (offset(Some(time), zero)) } td {} td { (text::clip(text, 200)) } }
        };
        rows.push((Some(time), row));
    }
    // Lines that have no time at all, such as those of a server that never started, come last.
    rows.sort_by_key(|(time, _)| (time.is_none(), time.map(|time| time.earliest)));

    let controls = html! {
        @for logs in logs.chunk_by(|a, b| a.node == b.node) {
            @let node = text::name(logs[0].node);
            button data-node=(node) aria-pressed="true" { (node) }
        }
    };
    let body = html! {
        .card.scroll #logs tabindex="0" { table { @for (_, row) in rows { (row) } } }
        p.caption {
            @if moments.is_empty() { "The last lines of each log." } @else { "The lines of each log that are nearest to what went wrong and to the fault before it, with warnings preferred." }
            @if lines.iter().flat_map(|(_, line)| line.time).any(|time| time.earliest < time.latest) {
                " A line stamped to the second has a span: its order among other rows in that span is not known."
            }
            " Times are by each node's own clock. The whole logs are in the nodes' folders, beside this report."
        }
    };
    html! { @if !lines.is_empty() { (page::section("Logs", controls, body)) } }
}

fn find<'a>(dir: &TestDir, test: &'a StoredTest) -> Vec<LogFile<'a>> {
    let of_node = |node: &'a String| {
        // A node that was never reached has no folder.
        let paths = fs::read_dir(dir.logs(node)).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<_> =
            paths.filter(|path| path.extension() == Some("log".as_ref()) && path.is_file()).collect();
        paths.sort();
        paths.into_iter().map(|path| LogFile { node, path })
    };
    test.nodes.iter().flat_map(of_node).take(MOST_FILES).collect()
}

/// A log that cannot be read costs the report only its own lines.
fn read<'a>(logs: &'a [LogFile<'a>], moments: &[Timestamp]) -> Vec<(&'a LogFile<'a>, ExcerptLine)> {
    let limit = (LINES_OVER_ALL_FILES / logs.len()).min(MOST_LINES_OF_A_FILE);
    let pick = |log: &LogFile| {
        excerpt::pick(BufReader::with_capacity(1 << 16, File::open(&log.path)?), moments, limit)
    };
    let complain = |error: io::Error| {
        vec![ExcerptLine {
            number: 0,
            time: None,
            severe: true,
            text: format!("cannot read this log: {error}"),
        }]
    };
    let lines = |log| pick(log).unwrap_or_else(complain).into_iter().map(move |line| (log, line));
    logs.par_iter().flat_map_iter(lines).collect()
}

fn row(log: &LogFile, line: &ExcerptLine, zero: Option<Timestamp>) -> Markup {
    let (node, file) =
        (text::name(log.node), text::name(&log.path.file_stem().unwrap_or_default().to_string_lossy()));
    html! {
        tr.severe[line.severe] data-node=(node) {
            td.number { (offset(line.time, zero)) }
            td.tight title={(node) "/" (file) ".log, line " (line.number)} { b { (node) } " " (file) }
            td { (line.text) }
        }
    }
}

/// A stamp on the history's clock: `6.900 s`, or `6.2–7.2 s` if it is in whole seconds.
fn offset(time: Option<Stamp>, zero: Option<Timestamp>) -> String {
    let Some((time, zero)) = time.zip(zero) else { return String::new() };
    let [earliest, latest] = [time.earliest, time.latest].map(|time| time.duration_since(zero).as_secs_f64());
    // A dash is hard to read beside a minus sign.
    let to = if earliest < 0.0 { " to " } else { "–" };
    if earliest < latest { format!("{earliest:.1}{to}{latest:.1} s") } else { format!("{earliest:.3} s") }
}

/// The gravest first.
fn landmarks(standing: Standing, history: &History) -> Vec<Landmark> {
    let mut landmarks = Vec::new();
    let mut add =
        |time: Option<u64>, tone, text| landmarks.extend(time.map(|time| Landmark { time, tone, text }));
    if let Some(anomaly) = standing.anomalies().first()
        && let Some(op) = anomaly.first_shown_by()
    {
        let node = op.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let label = witness::label(op, &Argument::of(anomaly));
        add(op.last_seen().1, Tone::Bad, format!("{}{node}: {label}", anomaly.name));
    }
    for at in history.notes() {
        if let Note::Crash { node, process, detail } = &at.note {
            add(at.time, Tone::Bad, format!("{process} crashed on {node}: {detail}"));
        }
    }
    for fault in history.faults() {
        add(fault.start_time, Tone::Plain, format!("{} begins: {}", fault.name, fault.detail));
        add(fault.end_time, Tone::Plain, format!("{} ends: {}", fault.name, fault.detail));
    }
    landmarks
}
