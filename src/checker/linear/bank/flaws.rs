use indexmap::IndexMap;

use crate::checker::linear::part::Part;
use crate::checker::linear::witness::phrases::NamedOp;
use crate::checker::{Anomaly, Picture};
use crate::history::Op;

/// What is wrong with one read, whatever the order of the operations.
pub struct ReadFlaw<'h> {
    pub read: NamedOp<'h>,
    /// The rest of a sentence that starts with the read.
    pub clause: String,
    pub steps: Vec<String>,
    /// The other operations to show.
    pub others: Vec<Op<'h>>,
}

impl<'h> ReadFlaw<'h> {
    pub fn new(read: impl Into<NamedOp<'h>>, clause: String) -> Self {
        Self { read: read.into(), clause, steps: Vec::new(), others: Vec::new() }
    }
}

/// For each kind of flaw, the first read to return with it, and the number of such reads.
#[derive(Default)]
pub struct ReadFlaws<'h>(IndexMap<&'static str, (ReadFlaw<'h>, u64)>);

impl<'h> ReadFlaws<'h> {
    #[cold]
    pub fn add(&mut self, name: &'static str, read: Op<'h>, describe: impl Fn() -> ReadFlaw<'h>) {
        let (first, count) = self.0.entry(name).or_insert_with(|| (describe(), 0));
        if read.return_index() < first.read.op.return_index() {
            *first = describe();
        }
        *count += 1;
    }

    pub fn into_anomalies(self, part: &Part<'h>) -> Vec<Anomaly> {
        let anomalies =
            self.0.into_iter().map(|(name, (ReadFlaw { read, clause, steps, others }, count))| {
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
