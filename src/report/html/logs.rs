//! The nodes' logs around what went wrong, merged in time with the witness and the faults.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use maud::{Markup, html};
use rayon::prelude::*;

use super::excerpt::{self, Line};
use super::page::{self, Tone};
use super::{text, witness};
use crate::history::{History, Note};
use crate::report::Standing;
use crate::store::{StoredTest, TestDir};

const MOST_FILES: usize = 100;
const LINES_OVER_ALL_FILES: usize = 500;
const MOST_LINES_OF_A_FILE: usize = 60;
const MOST_EVENTS: usize = 100;

struct Log<'a> {
    node: &'a str,
    path: PathBuf,
}

/// Something from the history, to be shown among the lines.
struct Event {
    time: u64,
    tone: Tone,
    text: String,
}

/// Empty for a test in which nothing went wrong. If nothing says when it did, the logs' ends are shown.
pub fn section(dir: &TestDir, test: &StoredTest, standing: Standing, history: &History) -> Markup {
    let events = events(standing, history);
    let grave: Vec<_> =
        events.iter().filter(|event| event.tone == Tone::Bad).map(|event| event.time).collect();
    let logs = find(dir, test);
    if logs.is_empty()
        || grave.is_empty()
            && standing.error.is_none()
            && standing.verdict() != Some(crate::checker::Verdict::Unknown)
    {
        return html! {};
    }
    let zero = humantime::parse_rfc3339_weak(&test.started).ok();
    let clock = |time: u64| Some(zero? + Duration::from_nanos(time));
    let mut moments: Vec<_> = grave.iter().take(3).filter_map(|&time| clock(time)).collect();
    let mut lines = read(&logs, &moments);
    if lines.is_empty() && !moments.is_empty() {
        moments.clear();
        lines = read(&logs, &moments);
    }

    let mut rows: Vec<_> = lines.iter().map(|(log, line)| (line.time, row(log, line, zero))).collect();
    let first = lines.iter().filter_map(|(_, line)| line.time).min();
    let near = |event: &&Event| match &moments[..] {
        [] => first.is_some() && clock(event.time) >= first,
        moments => excerpt::distance(clock(event.time), moments).is_some(),
    };
    for event in events.iter().filter(near).take(MOST_EVENTS) {
        let time = clock(event.time);
        let row = html! {
            tr.event.(event.tone.class()) { td.number { (offset(time, zero)) } td {} td { (text::clip(&event.text, 200)) } }
        };
        rows.push((time, row));
    }
    // Lines that have no time at all, such as those of a server that never started, come last.
    rows.sort_by_key(|(time, _)| (time.is_none(), *time));

    let controls = html! {
        @for logs in logs.chunk_by(|a, b| a.node == b.node) {
            @let node = text::name(logs[0].node);
            button data-node=(node) aria-pressed="true" { (node) }
        }
    };
    let body = html! {
        .card.scroll #logs tabindex="0" { table { @for (_, row) in rows { (row) } } }
        p.caption {
            @if moments.is_empty() { "The last lines of each log." } @else { "The nearest lines of each log, with warnings preferred." }
            " Times are by each node's own clock. The whole logs are in the nodes' folders, beside this report."
        }
    };
    html! { @if !lines.is_empty() { (page::section("Logs", controls, body)) } }
}

fn find<'a>(dir: &TestDir, test: &'a StoredTest) -> Vec<Log<'a>> {
    let of_node = |node: &'a String| {
        // A node that was never reached has no folder.
        let paths = fs::read_dir(dir.logs(node)).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<_> =
            paths.filter(|path| path.extension() == Some("log".as_ref()) && path.is_file()).collect();
        paths.sort();
        paths.into_iter().map(|path| Log { node, path })
    };
    test.nodes.iter().flat_map(of_node).take(MOST_FILES).collect()
}

/// A log that cannot be read costs the report only its own lines.
fn read<'a>(logs: &'a [Log<'a>], moments: &[SystemTime]) -> Vec<(&'a Log<'a>, Line)> {
    let limit = (LINES_OVER_ALL_FILES / logs.len()).min(MOST_LINES_OF_A_FILE);
    let pick =
        |log: &Log| excerpt::pick(BufReader::with_capacity(1 << 16, File::open(&log.path)?), moments, limit);
    let complain = |error: io::Error| {
        vec![Line { number: 0, time: None, severe: true, text: format!("cannot read this log: {error}") }]
    };
    let lines = |log| pick(log).unwrap_or_else(complain).into_iter().map(move |line| (log, line));
    logs.par_iter().flat_map_iter(lines).collect()
}

fn row(log: &Log, line: &Line, zero: Option<SystemTime>) -> Markup {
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

/// A wall-clock time on the history's clock.
fn offset(time: Option<SystemTime>, zero: Option<SystemTime>) -> String {
    let Some((time, zero)) = time.zip(zero) else { return String::new() };
    let seconds = time
        .duration_since(zero)
        .map_or_else(|early| -early.duration().as_secs_f64(), |since| since.as_secs_f64());
    format!("{seconds:.3} s")
}

/// The gravest first.
fn events(standing: Standing, history: &History) -> Vec<Event> {
    let mut events = Vec::new();
    let mut add = |time: Option<u64>, tone, text| events.extend(time.map(|time| Event { time, tone, text }));
    if let Some(anomaly) = standing.judgement.and_then(|judgement| judgement.anomalies.first())
        && let Some(op) = witness::focus(anomaly)
    {
        let node = op.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        add(
            op.return_time.or(op.call_time),
            Tone::Bad,
            format!("{}{node}: {}", anomaly.name, witness::label(op)),
        );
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
    events
}
