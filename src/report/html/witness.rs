//! Each anomaly, as a picture and the steps of its argument.

use maud::{Markup, html};
use serde_json::Value;

use super::{Report, cycle, page, text, timeline};
use crate::checker::{Anomaly, OpView, Picture};
use crate::report::argument::{Argument, Transcript, is_transaction};

const MOST_ANOMALIES: usize = 16;
/// A witness has a few steps, cases and edges. This bounds the page if one does not.
const MOST_PARTS: usize = 32;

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

/// `read 3`, `cas [1, 2]`, or `T12: r 3 [1], append 3 2`.
pub fn label(op: &OpView, argument: &Argument) -> String {
    let action = argument.values.action(op);
    if is_transaction(op) { format!("T{}: {action}", op.index) } else { action }
}

fn circumstances(anomaly: &Anomaly) -> String {
    let fault = |(fault, in_force)| {
        format!("{} {}", if in_force { "during" } else { "after" }, text::clip(fault, 200))
    };
    let mut parts: Vec<_> = anomaly.circumstances().take(MOST_PARTS).map(fault).collect();
    parts.extend((anomaly.count > 1).then(|| format!("one of {} found", text::count(anomaly.count))));
    parts.join("; ")
}

/// `anomaly` with `[key, value]` as `value`. Its sentence names the key, and its legal values have none either.
fn without_keys(anomaly: &Anomaly) -> Anomaly {
    let mut anomaly = anomaly.clone();
    for op in anomaly.operations.iter_mut().filter(|op| !is_transaction(op)) {
        if let Some([_, value]) = op.value.as_array().map(Vec::as_slice) {
            op.value = value.clone();
        }
    }
    anomaly
}

fn explanation(anomaly: &Anomaly, report: &Report) -> Markup {
    let independent = report.settings.is_some_and(|settings| settings.independent);
    let anomaly = if independent { &without_keys(anomaly) } else { anomaly };
    let (argument, faults) = (Argument::of(anomaly), report.history.faults());
    let Argument { opening, cycles, closing, operations, values } = &argument;
    let body = match &anomaly.picture {
        _ if operations.is_empty() => steps(&anomaly.steps),
        Picture::Timeline { culprit, legal } => {
            let abridged = |text: &String| {
                serde_json::from_str::<Value>(text).map_or_else(|_| text.clone(), |json| values.value(&json))
            };
            let legal: Vec<_> = legal.iter().map(abridged).collect();
            html! {
                (timeline::draw(operations, faults, |op| label(op, &argument), Some(*culprit), &legal))
                (steps(opening))
            }
        }
        Picture::Cycle { .. } | Picture::Cases { .. } => html! {
            (steps(opening))
            @for (place, cycle) in cycles.iter().take(MOST_PARTS).enumerate() {
                figure {
                    @if let Some(assumption) = cycle.assumption {
                        figcaption {
                            span.soft { "Case " (place + 1) " of " (cycles.len()) } " "
                            b { "If " (text::sentence(assumption)) }
                        }
                    }
                    @if cycle.links.len() <= MOST_PARTS {
                        (cycle::draw(&cycle.links, &argument))
                    } @else {
                        (steps(&cycle.links.iter().map(|link| &link.why).collect::<Vec<_>>()))
                    }
                }
            }
            (steps(closing))
            (timeline::draw(operations, faults, |op| format!("T{}", op.index), None, &[]))
        },
    };
    html! {
        .card { (body) (sql(&argument.transcripts())) }
        (page::omitted(cycles.len(), MOST_PARTS, "case"))
        (page::omitted(anomaly.operations.len(), operations.len(), "operation"))
    }
}

fn sql(transcripts: &[Transcript]) -> Markup {
    html! {
        @if !transcripts.is_empty() {
            dl.sql {
                @for it in transcripts { dt { (it.name) } dd { pre { (it.statements.join("\n")) } } }
            }
        }
    }
}

fn steps(steps: &[impl AsRef<str>]) -> Markup {
    html! {
        @if !steps.is_empty() {
            ol.steps { @for step in steps.iter().take(MOST_PARTS) { li { (text::sentence(step.as_ref())) } } }
        }
        (page::omitted(steps.len(), MOST_PARTS, "step"))
    }
}
