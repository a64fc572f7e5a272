//! Shortens a cycle to the transactions that matter.
//!
//! A reader that saw a write through twenty later writes to the same key is twenty edges away from the
//! writer, but those say one thing: it saw the write.

use std::borrow::Cow;

use crate::checker::Dependency;

/// A chain of fewer edges is as easy to read whole.
const SHORTEST_CHAIN: usize = 3;

/// An edge of a cycle, or a chain of edges that say one thing.
pub struct Link<'a> {
    pub from: u64,
    pub kind: &'a str,
    pub key: Option<&'a str>,
    pub why: Cow<'a, str>,
    /// How many transactions the chain passes through.
    pub skipped: usize,
}

pub fn fold(edges: &[Dependency]) -> Vec<Link<'_>> {
    // A chain may run over the end of the list, so start where one begins.
    let before = |place: usize| &edges[(place + edges.len() - 1) % edges.len()];
    let start = (0..edges.len()).find(|&place| !continues(before(place), &edges[place])).unwrap_or(0);
    let mut cycle: Vec<_> = edges.iter().collect();
    cycle.rotate_left(start);

    let mut links = Vec::new();
    for mut chain in cycle.chunk_by(|a, b| continues(a, b)) {
        // A missed write is an argument of its own if the same key then leads on to a read, or back to the reader.
        if chain[0].kind == "rw" && (chain.len() == edges.len() || chain[chain.len() - 1].kind == "wr") {
            links.push(link(chain[0]));
            chain = &chain[1..];
        }
        if (SHORTEST_CHAIN..edges.len()).contains(&chain.len()) {
            links.push(joined(chain));
        } else {
            links.extend(chain.iter().copied().map(link));
        }
    }
    // With nothing to shorten, the checker's own order stands.
    if links.len() < edges.len() { links } else { edges.iter().map(link).collect() }
}

/// Whether `next` carries on what `edge` says.
fn continues(edge: &Dependency, next: &Dependency) -> bool {
    let kinds = (edge.kind.as_str(), next.kind.as_str());
    edge.key == next.key
        && matches!(
            kinds,
            ("rw" | "ww", "ww") | ("ww", "wr") | ("process", "process") | ("realtime", "realtime")
        )
}

fn link(edge: &Dependency) -> Link<'_> {
    Link { from: edge.from, kind: &edge.kind, key: edge.key.as_deref(), why: (&edge.why).into(), skipped: 0 }
}

fn joined<'a>(chain: &[&'a Dependency]) -> Link<'a> {
    let (last, skipped) = (chain[chain.len() - 1], chain.len() - 1);
    let (from, to, key) = (chain[0].from, last.to, last.key.as_deref().unwrap_or_default());
    let kind = if chain[0].kind == "rw" { "rw" } else { &last.kind };
    let fact = match kind {
        "rw" => format!(
            "T{from} read key {key} without the writes of {skipped} transactions, nor T{to}'s after them"
        ),
        "wr" => format!("T{to} read key {key} after T{from} and {skipped} later transactions had written it"),
        "ww" => {
            format!("T{to} wrote key {key} after T{from} and {skipped} later transactions had written it")
        }
        "process" => format!("One process ran T{from}, then {skipped} more transactions, and then T{to}"),
        _ => format!("T{from} ended before T{to} began"),
    };
    Link { from, kind, why: format!("{fact}, so T{from} comes before T{to}.").into(), skipped, ..link(last) }
}
