//! Each anomaly, as a picture and the steps of its argument.

use maud::{Markup, html};
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{Report, cycle, page, text, timeline};
use crate::checker::{Anomaly, OpView, Picture};

const MOST_ANOMALIES: usize = 16;
/// A witness has a few operations. This bounds the page if one does not.
const MOST_PARTS: usize = 32;
const LONG_LABEL: usize = 100;

/// The gravest anomaly is open. Its sentence is left out if it heads the page.
pub fn sections(anomalies: &[Anomaly], report: &Report) -> Markup {
    html! {
        @for (rank, anomaly) in anomalies.iter().take(MOST_ANOMALIES).enumerate() {
            section {
                details.anomaly open[rank == 0] {
                    summary.heading {
                        h2 { (text::name(&anomaly.name)) }
                        span.soft { (circumstances(anomaly)) }
                        @if anomaly.summary != report.standing.why() { p { (text::sentence(&anomaly.summary)) } }
                    }
                    (explanation(anomaly, report))
                }
            }
        }
        (page::omitted(anomalies.len(), MOST_ANOMALIES, "kind"))
    }
}

/// The operation at which an anomaly shows: its culprit, or the last of its cycle to be called.
pub fn focus(anomaly: &Anomaly) -> Option<&OpView> {
    let index = match &anomaly.picture {
        Picture::Timeline { culprit, .. } => *culprit,
        Picture::Cycle { edges } => edges.iter().map(|edge| edge.from).max()?,
        Picture::Cases { cases } => cases.iter().flat_map(|case| &case.edges).map(|edge| edge.from).max()?,
    };
    anomaly.operations.iter().find(|op| op.index == index)
}

/// `read 3`, `cas [1, 2]`, or `T12: r 3 [1], append 3 2`.
pub fn label(op: &OpView) -> String {
    if let Some(steps) = steps(op) {
        return format!("T{}: {}", op.index, steps.iter().map(cycle::step).collect::<Vec<_>>().join(", "));
    }
    match &op.value {
        Value::Null if op.outcome != "ok" || ["acquire", "release"].contains(&op.f.as_str()) => op.f.clone(),
        value => format!("{} {}", op.f, text::value(value)),
    }
}

/// `op` without what has no bearing on `anomaly`.
fn trimmed(op: &OpView, anomaly: &Anomaly, independent: bool) -> OpView {
    let others = anomaly.operations.iter().filter(|other| other.index != op.index);
    let keys: FxHashSet<_> = others.flat_map(steps).flatten().map(|step| &step[1]).collect();
    let is_shared = |step: &&Value| keys.contains(&step[1]);
    let value = match (steps(op), op.value.as_array().map(Vec::as_slice)) {
        // A final read of every key would bury the one that matters.
        (Some(steps), _) if label(op).len() > LONG_LABEL && steps.iter().any(|step| is_shared(&step)) => {
            let mut kept: Vec<_> = steps.iter().filter(is_shared).cloned().collect();
            kept.extend((kept.len() < steps.len()).then(|| "…".into()));
            kept.into()
        }
        // The sentence names the key, and the legal values have none either.
        (None, Some([_, value])) if independent => value.clone(),
        _ => op.value.clone(),
    };
    OpView { value, ..op.clone() }
}

/// Those of a transaction, which some histories give no name.
fn steps(op: &OpView) -> Option<&[Value]> {
    op.value.as_array().filter(|_| op.f == "txn" || op.f.is_empty()).map(Vec::as_slice)
}

fn circumstances(anomaly: &Anomaly) -> String {
    let mut parts = Vec::new();
    if anomaly.count > 1 {
        parts.push(format!("one of {} found", text::count(anomaly.count)));
    }
    if !anomaly.faults.is_empty() {
        parts.push(format!("during {}", text::clip(&anomaly.faults.join("; "), 300)));
    }
    parts.join(", ")
}

fn explanation(anomaly: &Anomaly, report: &Report) -> Markup {
    let faults = report.history.faults();
    let independent = report.settings.is_some_and(|settings| settings.independent);
    let label = |op: &OpView| label(&trimmed(op, anomaly, independent));
    let focus = focus(anomaly).map(|op| op.index);
    let shown = anomaly.operations.iter().enumerate();
    let shown = shown.filter(|(place, op)| *place < MOST_PARTS || Some(op.index) == focus);
    let shown: Vec<_> = shown.map(|(_, op)| op).collect();
    let mut steps: Vec<_> = anomaly.steps.iter().collect();
    let (picture, timing) = match &anomaly.picture {
        _ if shown.is_empty() => (None, None),
        Picture::Timeline { culprit, legal } => {
            (Some(timeline::draw(&shown, faults, label, Some(*culprit), legal)), None)
        }
        Picture::Cycle { edges } if edges.len() <= MOST_PARTS => {
            // The graph says these already.
            steps.retain(|step| !edges.iter().any(|edge| step.contains(edge.why.trim_end_matches('.'))));
            let timing = timeline::draw(&shown, faults, |op| format!("T{}", op.index), None, &[]);
            (Some(cycle::draw(edges, &anomaly.operations)), Some(timing))
        }
        Picture::Cycle { .. } | Picture::Cases { .. } => {
            (Some(timeline::draw(&shown, faults, label, None, &[])), None)
        }
    };
    html! {
        .card {
            (picture.unwrap_or_default())
            @if !steps.is_empty() {
                ol.steps { @for step in steps.iter().take(MOST_PARTS) { li { (text::sentence(step)) } } }
            }
            (timing.unwrap_or_default())
        }
        (page::omitted(anomaly.operations.len(), shown.len(), "operation"))
        (page::omitted(steps.len(), MOST_PARTS, "step"))
    }
}
