//! A cycle in one sentence, by its well-known name if it has one.

use super::cycles::Shape;
use crate::checker::Dependency;

/// A summary names no more transactions than this.
const MAX_NAMED: usize = 6;

/// One sentence for a cycle through `count` transactions, of which `edges` may tell only some.
pub(super) fn summary(shape: Shape, edges: &[Dependency], count: usize) -> String {
    let mut names: Vec<String> = edges.iter().take(MAX_NAMED).map(|edge| format!("T{}", edge.from)).collect();
    let last = match count - names.len() {
        0 => names.pop().unwrap_or_default(),
        more => format!("{more} more"),
    };
    let all = format!("{} and {last}", names.join(", "));

    // Well-known cycles, told from their first `rw` edge.
    let mut edges: Vec<&Dependency> = edges.iter().collect();
    let missed = edges.iter().position(|edge| edge.kind == "rw").unwrap_or(0);
    edges.rotate_left(missed);
    let kinds: Vec<&str> = edges.iter().map(|edge| edge.kind.as_str()).collect();
    let (reader, writer) = (edges[0].from, edges[0].to);
    let key = |at: usize| format!("key {}", edges[at].key.as_deref().unwrap_or_default());
    let missed = format!("T{reader} missed T{writer}'s write to {}", key(0));
    match (kinds.as_slice(), shape) {
        (["rw", "realtime"], _) => {
            format!("{missed}, though T{writer} ended before T{reader} began: a stale read.")
        }
        (["rw", "process"], _) => {
            format!("{missed}, though the same process had run T{writer}: a stale read.")
        }
        (["rw", "wr", "realtime" | "process"], _) => {
            format!(
                "{missed}, though T{} had seen T{writer} before T{reader} began: a stale read.",
                edges[1].to
            )
        }
        (["rw", "wr"], _) if key(0) == key(1) => format!("{missed}, yet also saw it: a non-repeatable read."),
        (["rw", "wr"], _) => format!("{missed}, yet saw its write to {}: read skew.", key(1)),
        (["rw", "ww"], _) if key(0) == key(1) => format!("{missed}, yet wrote on top of it: a lost update."),
        (["rw", "ww"], _) => format!("{missed}, yet wrote on top of its write to {}.", key(1)),
        (["rw", "rw"], _) => format!("{missed}, and T{writer} missed T{reader}'s to {}: write skew.", key(1)),
        (["rw", "wr", "rw", "wr"], _) if key(0) != key(2) => {
            let (other_reader, other_writer) = (edges[2].from, edges[2].to);
            format!(
                "T{reader} saw T{other_writer} but not T{writer}, while T{other_reader} saw T{writer} but not \
                 T{other_writer}: a long fork."
            )
        }
        (_, Shape::G0) => format!("The writes of {all} took effect in contradictory orders."),
        (_, Shape::G1c) => format!("{all} depend on one another in a circle."),
        (_, Shape::GSingle) if kinds[0] == "rw" => {
            format!("{missed}, though it comes after T{writer}: {all} form a cycle.")
        }
        (_, Shape::GSingle) => format!("No order of the writes of {all} explains what was read."),
        (_, Shape::GNonadjacent) => format!("{all} disagree on which of their writes came first."),
        (_, Shape::G2Item) => format!("{all} missed one another's writes, so no serial order has them all."),
    }
}
