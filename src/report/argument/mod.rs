//! The argument of an anomaly, cut down to what it uses. The terminal and the report both tell it from here.

mod cycles;
mod statements;
mod values;

use rustc_hash::FxHashSet;

use crate::checker::{Anomaly, OpView, Picture};
pub use cycles::Link;
pub use statements::Transcript;
pub use values::{Values, bare, is_transaction};

/// A witness has a few operations. This bounds what is shown if one does not.
const MOST_OPERATIONS: usize = 32;

pub struct Argument<'a> {
    /// The steps that come before the cycles, or all of them if there is no cycle.
    pub opening: Vec<&'a str>,
    /// One, or one for each case.
    pub cycles: Vec<Cycle<'a>>,
    /// The other steps that the cycles do not tell.
    pub closing: Vec<&'a str>,
    /// Those that the argument uses, in the order of their calls.
    pub operations: Vec<&'a OpView>,
    pub values: Values<'a>,
}

pub struct Cycle<'a> {
    /// What must hold for this cycle to exist, if it is one case of several.
    pub assumption: Option<&'a str>,
    pub links: Vec<Link<'a>>,
}

impl<'a> Argument<'a> {
    pub fn of(anomaly: &'a Anomaly) -> Self {
        let cycle = |assumption, edges| Cycle { assumption, links: cycles::fold(edges) };
        let cycles = match &anomaly.picture {
            Picture::Timeline { .. } => Vec::new(),
            Picture::Cycle { edges } => vec![cycle(None, edges)],
            Picture::Cases { cases } => {
                cases.iter().map(|case| cycle(Some(case.assumption.as_str()), &case.edges)).collect()
            }
        };
        let (opening, closing) = around(anomaly, &cycles);

        let links = || cycles.iter().flat_map(|cycle| &cycle.links);
        let sentences = (links().map(|link| &*link.why))
            .chain(cycles.iter().filter_map(|cycle| cycle.assumption))
            .chain(opening.iter().chain(&closing).copied());
        let mut used: FxHashSet<u64> = sentences.clone().flat_map(operations_named).collect();
        used.extend(links().map(|link| link.from));
        let is_folded = links().any(|link| link.skipped > 0);
        let mut operations: Vec<_> =
            anomaly.operations.iter().filter(|op| !is_folded || used.contains(&op.index)).collect();
        let first_shown_by = anomaly.first_shown_by().map(|op| op.index);
        operations.sort_by_key(|op| (Some(op.index) != first_shown_by, !used.contains(&op.index)));
        operations.truncate(MOST_OPERATIONS);
        operations.sort_by_key(|op| op.index);

        let keys = links().filter_map(|link| link.key);
        let values = Values::new(&operations, &anomaly.picture, sentences.chain([&*anomaly.summary]), keys);
        Self { opening, cycles, closing, operations, values }
    }

    /// The SQL of each operation that has any.
    pub fn transcripts(&self) -> Vec<Transcript<'a>> {
        self.operations.iter().copied().filter_map(Transcript::of).collect()
    }
}

/// The steps that `cycles` do not tell: those before the first step that they do, and the rest.
fn around<'a>(anomaly: &'a Anomaly, cycles: &[Cycle]) -> (Vec<&'a str>, Vec<&'a str>) {
    let reasons = anomaly.picture.edges().map(|edge| edge.why.trim_end_matches('.'));
    let told: FxHashSet<_> = reasons.chain(cycles.iter().filter_map(|cycle| cycle.assumption)).collect();
    // Most steps are a reason word for word, so a long cycle needs no search for each.
    let is_told = |step: &&str| {
        told.contains(step.trim_end_matches('.')) || told.iter().any(|part| step.contains(part))
    };
    let steps = anomaly.steps.iter().map(String::as_str);
    let opening: Vec<_> = steps.clone().take_while(|step| !is_told(step)).collect();
    let closing: indexmap::IndexSet<_> = steps.skip(opening.len()).filter(|step| !is_told(step)).collect();
    (opening, closing.into_iter().collect())
}

/// The indexes that a sentence gives as `T12` or `#12`.
fn operations_named(sentence: &str) -> impl Iterator<Item = u64> {
    let words = sentence.split(|char: char| !char.is_alphanumeric() && char != '#');
    words.filter_map(|word| word.strip_prefix(['T', '#'])?.parse().ok())
}
