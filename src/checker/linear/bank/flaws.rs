use indexmap::IndexMap;

use crate::checker::linear::part::Part;
use crate::checker::linear::witness::phrases::Named;
use crate::checker::{Anomaly, Picture};
use crate::history::Op;

/// What is wrong with one read, whatever the order of the operations.
pub struct Flaw<'h> {
    pub read: Named<'h>,
    /// The rest of a sentence that starts with the read.
    pub clause: String,
    pub steps: Vec<String>,
    /// The other operations to show.
    pub others: Vec<Op<'h>>,
}

impl<'h> Flaw<'h> {
    pub fn new(read: impl Into<Named<'h>>, clause: String) -> Self {
        Self { read: read.into(), clause, steps: Vec::new(), others: Vec::new() }
    }
}

/// For each kind of flaw, the first read to return with it, and the number of such reads.
#[derive(Default)]
pub struct Flaws<'h>(IndexMap<&'static str, (Flaw<'h>, u64)>);

impl<'h> Flaws<'h> {
    #[cold]
    pub fn add(&mut self, name: &'static str, read: Op<'h>, describe: impl Fn() -> Flaw<'h>) {
        let (first, count) = self.0.entry(name).or_insert_with(|| (describe(), 0));
        if read.return_index() < first.read.op.return_index() {
            *first = describe();
        }
        *count += 1;
    }

    pub fn into_anomalies(self, part: &Part<'h>) -> Vec<Anomaly> {
        let anomalies = self.0.into_iter().map(|(name, (Flaw { read, clause, steps, others }, count))| {
            let picture = Picture::Timeline { culprit: read.op.index(), legal: Vec::new() };
            let is_earlier = |op: &Op| {
                op.f() == "read"
                    && op.outcome() == read.op.outcome()
                    && op.return_index() < Some(read.op.index())
            };
            let before = others.is_empty().then(|| part.ops().rfind(is_earlier)).flatten();
            let shown = others.into_iter().chain(before).chain([read.op]);
            let summary = format!("{}, {clause}.", read.deed());
            Anomaly { count, steps, ..Anomaly::new(part.history, name, summary, shown, picture) }
        });
        let mut anomalies: Vec<_> = anomalies.collect();
        anomalies.sort_by_key(Anomaly::shows_at);
        anomalies
    }
}
