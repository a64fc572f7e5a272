//! The operations of a witness as bars, a row for each client.
//!
//! The axis is the order of calls and results, not their times: order is the evidence, and a bar of a
//! millisecond must stay legible beside a time-out of a minute. The browser's grid sizes each step.

use indexmap::IndexSet;
use maud::{Markup, html};

use super::{faults, text};
use crate::checker::OpView;
use crate::history::FaultSpan;

const MOST_LEGAL: usize = 12;
const LONGEST_LABEL: usize = 400;
/// With more events, only the ends and the culprit get a time, so that the picture fits the page.
const MOST_TICKS: usize = 10;

/// Draws `operations` with the given labels. `culprit` stands out, above the `legal` results.
pub fn draw(
    operations: &[&OpView],
    faults: &[FaultSpan],
    label: impl Fn(&OpView) -> String,
    culprit: Option<u64>,
    legal: &[String],
) -> Markup {
    let clients: IndexSet<_> = operations.iter().map(|op| (&op.process, &op.node)).collect();
    let mut events: Vec<_> = operations.iter().map(|op| (op.index, op.call_time)).collect();
    events.extend(operations.iter().filter_map(|op| Some((end(op)?, op.return_time))));
    events.sort();
    // Grid line 1 is left of the clients' names, and the last is beyond every event.
    let line = |position: u64| 2 + events.partition_point(|event| event.0 < position);
    let columns = |op: &OpView| {
        let first = line(op.index);
        format!("grid-column:{first}/{}", line(end(op).unwrap_or(u64::MAX)).max(first + 1))
    };
    let all_rows = format!("grid-row:1/{}", clients.len() + 1);
    let blamed = operations.iter().find(|op| Some(op.index) == culprit);
    let labelled = |step: usize| {
        let position = events[step].0;
        events.len() <= MOST_TICKS
            || [0, events.len() - 1].contains(&step)
            || blamed.is_some_and(|op| op.index == position || op.return_index == Some(position))
    };
    let open_ended = operations.iter().any(|op| end(op).is_none());
    let template = format!(
        "grid-template-columns:max-content repeat({},minmax(min-content,auto)) {}",
        events.len().max(2) - 1,
        if open_ended { "minmax(min-content,auto)" } else { "min-content" },
    );
    html! {
        figure {
            .timeline style=(template) {
                @for (row, (process, node)) in clients.iter().enumerate() {
                    .client style={"grid-row:" (row + 1)} {
                        @if let Some(node) = node { b { (text::name(node)) } " " }
                        span.soft { "process " (text::name(process)) }
                        @let own = operations.iter().filter(|op| op.process == **process && op.node == **node);
                        @let states: IndexSet<_> = own.flat_map(|op| states(op, faults)).collect();
                        @for state in states.iter().take(3) { mark { (text::name(state)) } }
                    }
                }
                .scale style={"grid-row:" (clients.len() + 1)} { "not to scale" }
                @for (step, tick) in ticks(&events).iter().enumerate() {
                    @let tick = if labelled(step) { tick } else { "" };
                    .rule style={(all_rows) ";grid-column:" (step + 2)} {}
                    .tick style={"grid-row:" (clients.len() + 1) ";grid-column:" (step + 2)} { (tick) }
                }
                @for op in operations {
                    @let guilty = Some(op.index) == culprit;
                    @let row = 1 + clients.get_index_of(&(&op.process, &op.node)).unwrap_or_default();
                    @if guilty { .window style={(all_rows) ";" (columns(op))} {} }
                    .slot style={"grid-row:" (row) ";" (columns(op))} {
                        (bar(op, &label(op), guilty))
                        @if guilty && !legal.is_empty() { (alternatives(legal)) }
                    }
                }
            }
        }
    }
}

/// An operation that timed out may take effect at any later time, so its bar has no end.
fn end(op: &OpView) -> Option<u64> {
    op.return_index.filter(|_| op.outcome != "info")
}

/// What the faults had done to the node of `op` while it ran.
fn states<'a>(op: &OpView, faults: &'a [FaultSpan]) -> impl Iterator<Item = &'a str> {
    let hit = move |fault: &&FaultSpan| {
        fault.held != Some(false)
            && op.node.as_ref().is_some_and(|node| fault.nodes.contains(node))
            && fault.start_index < op.return_index.unwrap_or(op.index)
            && fault.end_index.is_none_or(|end| end > op.index)
    };
    faults.iter().filter(hit).map(|fault| faults::state(&fault.name))
}

fn bar(op: &OpView, label: &str, guilty: bool) -> Markup {
    let (class, remark) = match op.outcome.as_str() {
        "ok" => ("ok", if guilty { "✕ impossible" } else { "" }),
        "fail" => ("fail", "failed"),
        _ => ("info", "may have happened"),
    };
    html! {
        .bar.(class).culprit[guilty] {
            code style={"min-width:" (label.chars().count().min(if guilty { 32 } else { 20 })) "ch"} { (keep_pairs(&text::clip(label, LONGEST_LABEL))) }
            small { (remark) @if !label.starts_with(&format!("T{}", op.index)) { span { " #" (op.index) } } }
        }
    }
}

/// A line never breaks between a key and its value.
fn keep_pairs(text: &str) -> String {
    text.replace(": ", ":\u{a0}")
}

fn alternatives(legal: &[String]) -> Markup {
    html! {
        .legal {
            span.soft { "Legal here:" }
            @for value in legal.iter().take(MOST_LEGAL) {
                code { (keep_pairs(&text::clip(value, LONGEST_LABEL))) }
            }
            @if legal.len() > MOST_LEGAL { span.soft { "and " (legal.len() - MOST_LEGAL) " more" } }
        }
    }
}

/// The events' times, with the digits that tell them apart, or else their positions.
fn ticks(events: &[(u64, Option<u64>)]) -> Vec<String> {
    let times: Option<Vec<_>> = events.iter().map(|event| event.1).collect();
    let Some(times) = times.filter(|times| times.len() == 1 || times.first() != times.last()) else {
        return events.iter().map(|(position, _)| format!("#{position}")).collect();
    };
    let gaps = times.windows(2).map(|pair| pair[0].abs_diff(pair[1]));
    let decimals = gaps.filter(|&gap| gap > 0).min().map_or(3, |gap| 9 - gap.ilog10().clamp(3, 6) as usize);
    times.iter().map(|&time| format!("{:.decimals$} s", text::seconds(time))).collect()
}
