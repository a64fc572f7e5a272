//! The data of the chart, which `assets/plot.js` paints. Its types mirror those declared there.

use maud::{Markup, PreEscaped, html};
use serde::Serialize;

use super::activity::ClientActivity;
use super::faults::{self, Impact};
use super::operations::{self, OUTCOMES};
use super::{page, points, text};
use crate::checker::Anomaly;
use crate::history::{Note, Op, Outcome};

const MOST_BINS: f64 = 4000.0;
const MOST_POINTS: usize = 30_000;
const MOST_BYTES_OF_POINTS: usize = 3_000_000;
const MOST_FLAGS: usize = 100;
/// So many operations on each side of an anomaly are all drawn.
const NEIGHBOURS: usize = 500;

#[derive(Serialize)]
struct Data {
    timed: bool,
    start: f64,
    end: f64,
    /// The width of the bins in which results are counted.
    bin: f64,
    operations: Vec<String>,
    /// By operation, outcome and bin.
    counts: Vec<[Vec<u32>; 3]>,
    points: Vec<ChartPoint>,
    lanes: Vec<Lane>,
    faults: Vec<ChartSpan>,
    flags: Vec<Flag>,
}

/// Time, latency, operation, outcome, the lines of its tooltip, and how many operations it stands for.
#[derive(Serialize)]
struct ChartPoint(f64, f32, u8, u8, String, u32);

/// A node, and how its clients fared in each bin.
#[derive(Default, Serialize)]
struct Lane {
    name: String,
    ok: Vec<u32>,
    /// 1 if an operation was open that did not succeed.
    failing: Vec<u8>,
}

#[derive(Serialize)]
struct ChartSpan {
    name: String,
    state: String,
    detail: String,
    lanes: Vec<usize>,
    start: f64,
    end: f64,
    recovered: Option<f64>,
}

#[derive(Serialize)]
struct Flag {
    time: f64,
    label: String,
    lane: Option<usize>,
    grave: bool,
}

pub fn section(activity: &ClientActivity, impacts: &[Impact], anomalies: &[Anomaly]) -> Markup {
    let data = data(activity, impacts, anomalies);
    let (drawn, all) = (data.points.len(), activity.calls.len());
    let around = anomalies.first().and_then(Anomaly::first_shown_by).and_then(|op| activity.axis.of_view(op));
    let controls = html! {
        button #reset hidden { "Reset zoom" }
        @if let Some((from, to)) = around { button data-from=(from) data-to=(to) { "Zoom to the anomaly" } }
        @if data.operations.len() > 1 {
            @for (place, name) in data.operations.iter().enumerate() {
                button data-operation=(place) aria-pressed="true" { (name) }
            }
        }
        @for outcome in OUTCOMES { button data-outcome=(outcome) aria-pressed="true" { (operations::mark(outcome)) } }
    };
    let body = html! {
        .card #chart {
            canvas tabindex="0" role="img" aria-label="Results, latency and faults over time. The tables below give the figures." {
                "The chart needs JavaScript."
            }
            #cursor hidden {}
            #tip hidden {}
        }
        p.caption {
            "Drag to zoom, double-click to go back, hover for details. After a click on the chart, "
            kbd { "+" } " and " kbd { "-" } " zoom, " kbd { "←" } " and " kbd { "→" } " move, and " kbd { "Esc" } " goes back."
            @if !impacts.is_empty() { " Faults are shaded, and the line after one runs until the database recovered." }
            @if data.lanes.iter().any(|lane| !lane.ok.is_empty()) {
                " The strip under a node is thin and blue while its clients succeed, and thick and amber when none does."
            }
            @if drawn < all {
                " Of " (text::count(all)) " latencies, " (text::count(drawn)) " are drawn: where they crowd, a larger mark stands for many."
            }
            @if !data.timed { " This history has no times, so the axis counts its records." }
        }
        script #data type="application/json" { (PreEscaped(embed(&data))) }
    };
    page::section("Over time", controls, body)
}

/// JSON in which nothing can end a `script` element or open a comment.
fn embed(data: &impl Serialize) -> String {
    serde_json::to_string(data).expect("plain data serializes").replace('<', "\\u003c")
}

fn data(activity: &ClientActivity, impacts: &[Impact], anomalies: &[Anomaly]) -> Data {
    let axis = activity.axis;
    let least = ((axis.end - axis.start) / MOST_BINS).max(if axis.timed { 1e-6 } else { 1.0 });
    let power = 10_f64.powf(least.log10().floor());
    let bin = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|step| step * power)
        .find(|&bin| bin >= least)
        .unwrap_or(10.0 * power);
    let bin_of = |time: f64| ((time - axis.start) / bin) as usize;
    let bins = bin_of(axis.end) + 1;

    let mut counts = vec![OUTCOMES.map(|_| vec![0; bins]); activity.operations.len()];
    let empty_lane = |name: &str| Lane { name: text::name(name), ..Lane::default() };
    let mut lanes: Vec<_> = activity.nodes.iter().map(|node| empty_lane(node)).collect();
    for call in &activity.calls {
        let bin = bin_of(call.end);
        counts[usize::from(call.operation)][call.outcome as usize][bin] += 1;
        if let Some(Lane { ok, failing, .. }) = call.node.map(|node| &mut lanes[usize::from(node)]) {
            ok.resize(bins, 0);
            failing.resize(bins, 0);
            match call.outcome {
                Outcome::Ok => ok[bin] += 1,
                _ => failing[bin_of(call.start)..=bin].fill(1),
            }
        }
    }
    let faults: Vec<_> = impacts.iter().map(|impact| span(activity, impact)).collect();
    if faults.iter().any(|fault| fault.lanes == [lanes.len()]) {
        lanes.push(empty_lane("cluster"));
    }
    Data {
        timed: axis.timed,
        start: axis.start,
        end: axis.end,
        bin,
        operations: (0..counts.len()).map(|operation| activity.operation_name(operation)).collect(),
        counts,
        points: latencies(activity, anomalies),
        lanes,
        faults,
        flags: flags(activity, anomalies),
    }
}

/// A fault that names no node goes in a lane after the nodes'.
fn span(activity: &ClientActivity, impact: &Impact) -> ChartSpan {
    let &Impact { fault, start, end, recovered, .. } = impact;
    let lanes: Vec<_> = (0..activity.nodes.len())
        .filter(|&lane| fault.nodes.iter().any(|node| node == activity.nodes[lane]))
        .collect();
    let state =
        if fault.held == Some(false) { &format!("{}?", fault.name) } else { faults::state(&fault.name) };
    ChartSpan {
        name: text::name(&fault.name),
        state: text::name(state),
        detail: text::name(&fault.detail),
        lanes: if lanes.is_empty() { vec![activity.nodes.len()] } else { lanes },
        start,
        end,
        recovered,
    }
}

fn latencies(activity: &ClientActivity, anomalies: &[Anomaly]) -> Vec<ChartPoint> {
    let focus = anomalies
        .first()
        .and_then(Anomaly::first_shown_by)
        .and_then(|op| activity.history.called_at(op.index));
    let kept = focus.map_or(0..0, |op| op.id().saturating_sub(NEIGHBOURS)..op.id() + NEIGHBOURS);
    // A latency of nothing has no place on a logarithmic scale.
    let least = if activity.axis.timed { 1e-6 } else { 1.0 };
    let point = |points::Chosen { id, weight }| {
        let call = activity.calls[id];
        let latency = call.latency().max(least) as f32;
        ChartPoint(
            call.start,
            latency,
            call.operation,
            call.outcome as u8,
            tooltip(activity.history.op(id)),
            weight,
        )
    };
    let mut limit = MOST_POINTS;
    loop {
        let points: Vec<_> = points::choose(activity, limit, kept.clone()).into_iter().map(point).collect();
        if limit == 0 || embed(&points).len() <= MOST_BYTES_OF_POINTS {
            return points;
        }
        limit = points.len().min(limit) / 2;
    }
}

fn tooltip(op: Op) -> String {
    let node = op.node().map(|node| format!(" on {}", text::name(node))).unwrap_or_default();
    let error = op.error().or_else(|| op.return_index().is_none().then(|| "no result".to_owned()));
    let error = error.map(|error| format!("\n{}", text::clip(&error, 100))).unwrap_or_default();
    let (call, process) = (text::clip(&op.to_string(), 80), text::clip(&op.process_name(), 24));
    format!("{call}\n#{}, process {process}{node}{error}", op.index())
}

fn flags(activity: &ClientActivity, anomalies: &[Anomaly]) -> Vec<Flag> {
    let axis = activity.axis;
    let anomalies = anomalies.iter().filter_map(|anomaly| {
        let (index, time) = anomaly.first_shown_by()?.last_seen();
        let time = axis.place(Some(index), time)?;
        Some(Flag { time, label: text::name(&anomaly.name), lane: None, grave: true })
    });
    let notes = activity.history.notes().iter().filter_map(|at| {
        let time = axis.place(Some(at.index), at.time)?;
        match &at.note {
            Note::Crash { node, process, .. } => {
                let label = text::name(&format!("{process} crashed on {node}"));
                Some(Flag { time, label, lane: activity.lane(node), grave: true })
            }
            Note::FinalReads => Some(Flag { time, label: "final reads".into(), lane: None, grave: false }),
            _ => None,
        }
    });
    anomalies.chain(notes).take(MOST_FLAGS).collect()
}
