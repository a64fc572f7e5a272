//! The tables of operations and of errors.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use maud::{Markup, html};
use rustc_hash::FxHashMap;

use super::activity::{Call, ClientActivity};
use super::{page, text};
use crate::history::Outcome;

pub const OUTCOMES: [Outcome; 3] = [Outcome::Ok, Outcome::Fail, Outcome::Info];
const QUANTILES: [(&str, f64); 4] = [("Median", 0.5), ("95%", 0.95), ("99%", 0.99), ("Slowest", 1.0)];
const MOST_ERRORS: usize = 50;

/// An outcome, after the sign that it has in the chart.
pub fn mark(outcome: Outcome) -> Markup {
    html! { span.mark.(outcome) { (outcome) } }
}

pub fn section(activity: &ClientActivity) -> Markup {
    let mut rows = vec![([0_u64; 3], Vec::new()); activity.operations.len()];
    for call in &activity.calls {
        let (counts, latencies) = &mut rows[usize::from(call.operation)];
        counts[call.outcome as usize] += 1;
        latencies.extend((call.outcome == Outcome::Ok).then_some(call.latency()));
    }
    let body = html! {
        .card {
            table {
                tr {
                    th { "Operation" }
                    @for outcome in OUTCOMES { th.number { (mark(outcome)) } }
                    @for (name, _) in QUANTILES { th.number { (name) } }
                }
                @for (operation, (counts, latencies)) in rows.iter_mut().enumerate() {
                    tr {
                        td { (activity.operation_name(operation)) }
                        @for count in counts { td.number { (text::count(count)) } }
                        @for (_, share) in QUANTILES {
                            td.number { (quantile(latencies, share).map_or("–".into(), |length| activity.axis.length(length))) }
                        }
                    }
                }
            }
        }
        p.caption { "ok happened, fail certainly did not, and info may have. The latencies are those of ok." }
    };
    page::section("Operations", html! {}, body)
}

/// By nearest rank.
fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let rank = ((values.len() as f64 * share).ceil() as usize).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// Errors with one outcome whose messages differ only in their numbers.
struct Group {
    example: String,
    first: Call,
    count: usize,
    /// Bits, by places in the activity.
    operations: u64,
    nodes: u64,
}

pub fn errors(activity: &ClientActivity) -> Markup {
    let groups = groups(activity);
    let bits = |set: u64| (0..64).filter(move |bit| set >> bit & 1 == 1);
    let body = html! {
        .card.scroll {
            table {
                tr {
                    th.number { "Count" } th { "Outcome" } th { "Error" } th { "Operations" }
                    th { @if groups.iter().any(|group| group.nodes != 0) { "Nodes" } } th.number { "First" }
                }
                @for group in groups.iter().take(MOST_ERRORS) {
                    @let operations: BTreeSet<_> = bits(group.operations).map(|bit| activity.operation_name(bit)).collect();
                    tr {
                        td.number { (text::count(group.count)) }
                        td.tight { (mark(group.first.outcome)) }
                        td.wide { code { (text::clip(&group.example, 400)) } }
                        td { (Vec::from_iter(operations).join(", ")) }
                        td { @for node in bits(group.nodes) { (text::name(activity.nodes[node])) " " } }
                        td.number { (activity.axis.moment(group.first.start)) }
                    }
                }
            }
        }
        p.caption { "Messages that differ only in their numbers count as one, and the first is shown." }
        (page::omitted(groups.len(), MOST_ERRORS, "rarer error"))
    };
    html! { @if !groups.is_empty() { (page::section("Errors", html! {}, body)) } }
}

/// The most frequent first.
fn groups(activity: &ClientActivity) -> Vec<Group> {
    let mut groups = IndexMap::new();
    let mut seen = FxHashMap::default();
    let failed = activity.history.ops().zip(&activity.calls).filter(|(_, call)| call.outcome != Outcome::Ok);
    for (op, &call) in failed {
        let Some(error) = op.field("error") else { continue };
        let place = *seen.entry((call.outcome, error)).or_insert_with(|| {
            let example = error.to_text();
            let entry = groups.entry((call.outcome, shape(&example)));
            let place = entry.index();
            entry.or_insert(Group { example, first: call, count: 0, operations: 0, nodes: 0 });
            place
        });
        let group = &mut groups[place];
        group.count += 1;
        group.operations |= 1 << call.operation;
        group.nodes |= call.node.map_or(0, |node| 1 << node);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    groups
}

/// A message without the words that hold a digit: addresses, ids, keys and times.
fn shape(message: &str) -> String {
    let words = message.split(|character: char| !character.is_alphanumeric());
    let words = words.filter(|word| !word.bytes().any(|byte| byte.is_ascii_digit()));
    let shape: String = words.collect();
    // A bare code, such as 40001, is all that tells one error from another.
    if shape.is_empty() { message.to_owned() } else { shape }
}
