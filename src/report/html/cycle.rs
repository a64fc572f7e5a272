//! A cycle of transactions as a graph, with the reason beside each edge.

use maud::{Markup, html};

use super::text;
use crate::report::argument::{Argument, Link};

pub fn draw(links: &[Link], argument: &Argument) -> Markup {
    html! {
        .cycle {
            .back style={"grid-row:1/" (2 * links.len() + 1)} {}
            @for (place, link) in links.iter().enumerate() {
                @let before = &links[(place + links.len() - 1) % links.len()];
                @let row = format!("grid-row:{}", 2 * place + 2);
                .txn style={"grid-row:" (2 * place + 1)} { (transaction(link.from, [before.key, link.key], argument)) }
                .edge.last[place + 1 == links.len()] style=(row) {
                    span.label title=(meaning(link.kind)) {
                        b { (text::name(link.kind)) }
                        @if let Some(key) = link.key { " · key " (text::clip(key, 24)) }
                        @if link.skipped > 0 { " · via " (link.skipped) " more" }
                    }
                }
                p.because style=(row) { (text::sentence(&link.why)) }
            }
        }
    }
}

/// Those steps stand out that touch the `keys` of the edges in and out.
fn transaction(index: u64, keys: [Option<&str>; 2], argument: &Argument) -> Markup {
    let op = argument.operations.iter().find(|op| op.index == index);
    html! {
        p {
            b { "T" (index) }
            @if let Some(op) = op {
                span.soft {
                    "process " (text::name(&op.process))
                    @if let Some(node) = &op.node { " on " (text::name(node)) }
                    @if op.outcome != "ok" { ", " (text::name(&op.outcome)) }
                }
            }
        }
        @if let Some(op) = op {
            div {
                @for step in argument.values.steps(op, |key| keys.contains(&Some(key))) {
                    code.involved[step.is_involved] { (text::clip(&step.text, 240)) }
                }
            }
        }
    }
}

fn meaning(kind: &str) -> &'static str {
    match kind {
        "ww" => "write-write: the second overwrote what the first wrote",
        "wr" => "write-read: the second read what the first wrote",
        "rw" => "read-write: the first did not see what the second wrote",
        "process" => "one client ran the first, and then the second",
        "realtime" => "the first finished before the second began",
        _ => "the first must come before the second",
    }
}
