//! What each fault did to the clients, and how long the database took to recover from it.

use maud::{Markup, html};

use super::activity::{Call, ClientActivity};
use super::{page, text};
use crate::checker::Anomaly;
use crate::history::{FaultSpan, Outcome};

const MOST_FAULTS: usize = 1000;

/// A fault on the axis, with its consequences.
pub struct Impact<'h> {
    pub fault: &'h FaultSpan,
    pub start: f64,
    pub end: f64,
    /// Of the operations called while it lasted, how many succeeded, and how many there were.
    served: (usize, usize),
    /// When an operation called after its end first succeeded, on any node.
    first_success: Option<f64>,
    /// When that had happened on every node whose clients ever succeeded.
    pub recovered: Option<f64>,
    /// Whether another fault was in force at some time from its end until it `recovered`.
    disturbed: bool,
}

/// Operations in the order of their calls: each call, with the earliest result from there on.
struct Calls(Vec<(f64, f64)>);

impl Calls {
    fn new(mut spans: Vec<(f64, f64)>) -> Self {
        spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut earliest = f64::INFINITY;
        for (_, end) in spans.iter_mut().rev() {
            earliest = earliest.min(*end);
            *end = earliest;
        }
        Self(spans)
    }

    fn called_before(&self, time: f64) -> usize {
        self.0.partition_point(|span| span.0 < time)
    }

    fn first_after(&self, time: f64) -> Option<f64> {
        self.0.get(self.called_before(time)).map(|span| span.1)
    }
}

pub fn impacts<'h>(activity: &ClientActivity<'h>) -> Vec<Impact<'h>> {
    let placed =
        activity.history.faults().iter().filter_map(|fault| Some((fault, activity.axis.of_fault(fault)?)));
    let placed: Vec<_> = placed.take(MOST_FAULTS).collect();
    if placed.is_empty() {
        return Vec::new();
    }
    let mut by_node = vec![Vec::new(); activity.nodes.len() + 1];
    let mut others = Vec::new();
    for &Call { start, end, node, outcome, .. } in &activity.calls {
        match outcome {
            Outcome::Ok => by_node[node.map_or(activity.nodes.len(), usize::from)].push((start, end)),
            _ => others.push((start, end)),
        }
    }
    let by_node: Vec<_> = by_node.into_iter().filter(|spans| !spans.is_empty()).map(Calls::new).collect();
    let others = Calls::new(others);
    let impact = |&(fault, (start, end)): &(&'h FaultSpan, (f64, f64))| {
        let during = |calls: &Calls| calls.called_before(end) - calls.called_before(start);
        let ok = by_node.iter().map(during).sum();
        let firsts: Vec<_> =
            by_node.iter().map(|node| node.first_after(end).filter(|_| fault.end_index.is_some())).collect();
        let recovered = firsts.iter().copied().reduce(|a, b| Some(a?.max(b?))).flatten();
        Impact {
            fault,
            start,
            end,
            served: (ok, ok + during(&others)),
            first_success: firsts.into_iter().flatten().reduce(f64::min),
            recovered,
            disturbed: recovered
                .is_some_and(|by| placed.iter().any(|(_, other)| other.0 < by && other.1 > end)),
        }
    };
    placed.iter().map(impact).collect()
}

/// What a node is while the named fault lasts.
pub fn state(fault: &str) -> &str {
    match fault {
        "partition" => "cut off",
        "kill" => "dead",
        "stop" => "stopped",
        "pause" => "paused",
        "power-loss" => "power lost",
        other => other,
    }
}

/// The faults that may have caused the gravest of `anomalies` are marked.
pub fn section(activity: &ClientActivity, impacts: &[Impact], anomalies: &[Anomaly]) -> Markup {
    let gravest = anomalies.first().map(|anomaly| (anomaly, anomaly.suspects(activity.history)));
    let remark = |fault: &FaultSpan| {
        let (anomaly, suspects) = gravest.as_ref()?;
        let when = if suspects.just_ended == Some(fault) { "the last before" } else { "in force at" };
        suspects
            .iter()
            .any(|suspect| suspect == fault)
            .then(|| format!("{when} the {}", text::name(&anomaly.name)))
    };
    let by_node = activity.calls.iter().any(|call| call.node.is_some());
    let body = html! {
        .card.scroll {
            table {
                tr {
                    th { "Fault" } th { "Where" } th.number { "Began" } th.number { "Lasted" }
                    th.number { "Ok meanwhile" } th.number { "First success" }
                    @if by_node { th.number { "Recovered" } }
                }
                @for impact in impacts { (row(activity, impact, by_node, remark(impact.fault))) }
            }
        }
        p.caption {
            "First success: from the end of the fault until a new operation succeeded."
            @if by_node { " Recovered: until one had on every node." }
            @if by_node && impacts.iter().any(|impact| impact.disturbed) { " * Another fault was in force meanwhile." }
        }
        (page::omitted(activity.history.faults().len(), impacts.len(), "fault"))
    };
    html! { @if !impacts.is_empty() { (page::section("Faults", html! {}, body)) } }
}

fn row(activity: &ClientActivity, impact: &Impact, by_node: bool, remark: Option<String>) -> Markup {
    let &Impact { fault, start, end, served: (ok, all), .. } = impact;
    let axis = activity.axis;
    let after = |time: Option<f64>| time.map_or("not seen".to_owned(), |time| axis.length(time - end));
    let place = if fault.detail.is_empty() { &fault.nodes.join(" ") } else { &fault.detail };
    html! {
        tr {
            td.tight {
                button data-from=(start) data-to=(impact.recovered.unwrap_or(end)) title="Zoom the chart to this fault" {
                    (text::name(&fault.name))
                }
            }
            td {
                (text::clip(place, 120))
                @if fault.held == Some(false) { " " b.doubt { "did not take hold" } }
                @if let Some(remark) = remark { " " b.bad { (remark) } }
            }
            td.number { (axis.moment(start)) }
            td.number {
                @if fault.end_index.is_some() {
                    button data-from=(end) data-to=(impact.recovered.unwrap_or(end)) title="Zoom the chart to its end" {
                        (axis.length(end - start))
                    }
                } @else {
                    "to the end"
                }
            }
            td.number { (text::count(ok)) span.soft { " of " (text::count(all)) } }
            td.number { (after(impact.first_success)) }
            @if by_node { td.number { @if impact.disturbed { "* " } (after(impact.recovered)) } }
        }
    }
}
