//! Checks what each read holds: nothing that was not added, and nothing twice.

use std::collections::BTreeMap;

use super::elements::{Elements, Item};
use crate::checker::Anomaly;
use crate::checker::tally::object::{TallyOps, TallyRead, acknowledged, describe};
use crate::history::{Outcome, Value};

/// What a read holds that it rightly may.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub size: usize,
    /// The element whose add was called last, and the position of that call.
    pub newest: Option<(u64, usize)>,
}

/// The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FlawKind {
    Garbage,
    FailedAdd,
    Duplicate,
}

#[derive(Clone, Copy)]
enum SetFlaw<'h> {
    NoSet,
    NeverAdded(Value<'h>),
    NotYetAdded(usize),
    FailedAdd(usize),
    Twice(usize),
}

impl SetFlaw<'_> {
    fn kind(self) -> FlawKind {
        match self {
            Self::NoSet | Self::NeverAdded(_) | Self::NotYetAdded(_) => FlawKind::Garbage,
            Self::FailedAdd(_) => FlawKind::FailedAdd,
            Self::Twice(_) => FlawKind::Duplicate,
        }
    }
}

/// Also takes the reads as proofs of their elements: every read if the set is `linearizable`, or else the early ones.
pub fn inspect<'h>(
    set: &TallyOps<'h>,
    elements: &mut Elements<'h>,
    linearizable: bool,
) -> (Vec<Contents>, Vec<Anomaly>) {
    // The first instance of each kind, and how many there are.
    let mut found = BTreeMap::new();
    let mut all = Vec::with_capacity(set.reads.len());
    for read in &set.reads {
        let mut report = |flaw: SetFlaw<'h>| found.entry(flaw.kind()).or_insert((read, flaw, 0)).2 += 1;
        if read.value.items().is_none() && !read.value.is_null() {
            report(SetFlaw::NoSet);
        }
        let (ended, mut contents) = (acknowledged(read.op), Contents::default());
        elements.visit(read, |item| match item {
            Item::Unknown(value) => report(SetFlaw::NeverAdded(value)),
            Item::Repeated(number) => report(SetFlaw::Twice(number)),
            Item::Known(number, element) => match element.add {
                Some(add) if add.outcome() == Outcome::Fail => report(SetFlaw::FailedAdd(number)),
                Some(add) if add.index() > ended => report(SetFlaw::NotYetAdded(number)),
                add => {
                    contents.size += 1;
                    contents.newest = contents.newest.max(add.map(|add| (add.index(), number)));
                    if (linearizable || read.is_early) && ended < element.due {
                        element.prove(read.op);
                    }
                }
            },
        });
        all.push(contents);
    }
    let explained = |(read, flaw, count)| Anomaly { count, ..explain(set, elements, read, flaw) };
    (all, found.into_values().map(explained).collect())
}

fn explain<'h>(set: &TallyOps<'h>, elements: &Elements<'h>, read: &TallyRead<'h>, flaw: SetFlaw) -> Anomaly {
    let has = |number, objection| (elements[number].add, format!("has {}{objection}", elements.name(number)));
    let (add, objection) = match flaw {
        SetFlaw::NoSet => (None, format!("returned {}, which is not a set", read.value.brief())),
        SetFlaw::NeverAdded(value) => (None, format!("has {}, which nobody added", value.brief())),
        SetFlaw::NotYetAdded(number) => has(number, ", which nobody had added yet"),
        SetFlaw::FailedAdd(number) => has(number, ", though its add failed"),
        SetFlaw::Twice(number) => has(number, " twice"),
    };
    let name = match flaw.kind() {
        FlawKind::Garbage => "garbage-read",
        FlawKind::FailedAdd => "failed-add-present",
        FlawKind::Duplicate => "duplicate-elements",
    };
    set.anomaly(name, &format!("{} {objection}", describe(read.op)), read.op, add)
}
