//! No acknowledged element is lost, and none is invented. Stale reads are only counted.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Object, acknowledged, describe};
use crate::checker::doubts::thin_pass;
use crate::checker::{Anomaly, Judgement, Picture};
use crate::history::{Error, History, Note, Op, Outcome, Value};

const NEVER: u64 = u64::MAX;
/// How many lost elements a witness lists.
const MAX_LISTED: usize = 10;

/// The gravest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    Lost,
    Garbage,
    FailedAdd,
    Duplicate,
}

#[derive(Default)]
struct Element<'h> {
    /// The first add that did not fail, or else the first. `None` if it was there from the start.
    add: Option<Op<'h>>,
    /// The first operation to end that acknowledged it or read it.
    proof: Option<Op<'h>>,
    /// The last read in which it was met.
    met: Option<usize>,
    /// How many final reads have it, of those that must.
    kept: usize,
    /// The element that came after it in the last read.
    follower: Option<usize>,
}

impl Element<'_> {
    /// Reads that are called after this position must have it.
    fn due(&self) -> u64 {
        self.proof.map_or(if self.add.is_some() { NEVER } else { 0 }, acknowledged)
    }
}

/// In the order of their adds.
type Elements<'h> = IndexMap<Value<'h>, Element<'h>, FxBuildHasher>;

/// Reads list the elements in much the same order, so to try the follower of the `last` one that was
/// found saves most of the cache misses of a hash table.
fn find<'e, 'h>(
    elements: &'e mut Elements<'h>,
    value: Value<'h>,
    last: &mut usize,
) -> Option<&'e mut Element<'h>> {
    let guess = elements.get_index(*last)?.1.follower.unwrap_or(*last + 1);
    let is_right = elements.get_index(guess).is_some_and(|(known, _)| *known == value);
    let at = if is_right { guess } else { elements.get_index_of(&value)? };
    elements[std::mem::replace(last, at)].follower = Some(at);
    Some(&mut elements[at])
}

struct Audit<'h> {
    history: &'h History,
    elements: Elements<'h>,
    found: BTreeMap<Flaw, Anomaly>,
}

pub(super) fn judge<'h>(
    history: &'h History,
    set: &Object<'h>,
    initial: Value<'h>,
) -> Result<Judgement, Error> {
    let mut audit = Audit::new(history, set, initial)?;
    let healed = history.notes().iter().rfind(|at| at.note == Note::FinalReads).map(|at| at.index);
    let finals = final_reads(set, healed);
    for &(read, value) in &set.reads {
        // An add that timed out may land between two final reads, so those do not bind each other.
        audit.inspect(read, value, healed.is_none_or(|healed| read.index() < healed));
    }
    let stale = audit.count_incomplete(set, &finals);
    audit.find_lost(&finals);

    let last_read = finals.last().map_or(0, |(read, _)| read.index());
    let covered = audit.elements.values().filter(|element| element.due() <= last_read).count();
    let late =
        audit.elements.values().filter(|element| (last_read + 1..NEVER).contains(&element.due())).count();
    let pass = Judgement::valid(format!(
        "Elements known to be added: {covered}; none is lost, and none is invented."
    ));
    let mut judgement = if !audit.found.is_empty() {
        Judgement::invalid(audit.found.into_values().collect())
    } else if finals.is_empty() {
        Judgement::unknown("No final read succeeded, so lost elements could go unseen.")
    } else if covered == 0 {
        thin_pass(history, pass, "No add was acknowledged before the last read, so none could be found lost.")
    } else {
        pass
    };
    if stale > 0 {
        let reads = set.reads.len();
        judgement
            .notes
            .push(format!("Stale reads, which lack an element added before they began: {stale} of {reads}."));
    }
    if late > 0 && !finals.is_empty() {
        judgement
            .notes
            .push(format!("Elements added too late for the last read, and so not checked: {late}."));
    }
    Ok(judgement)
}

/// The last read on each node after `healed` or, if the history has no such note, the last of all.
fn final_reads<'h>(set: &Object<'h>, healed: Option<u64>) -> Vec<(Op<'h>, Value<'h>)> {
    let Some(healed) = healed else { return set.reads.last().copied().into_iter().collect() };
    let after = set.reads.iter().filter(|(read, _)| read.index() > healed);
    let last: FxHashMap<_, _> = after.map(|&it| (it.0.node().ok_or(it.0.process()), it)).collect();
    let mut finals: Vec<_> = last.into_values().collect();
    finals.sort_by_key(|(read, _)| read.index());
    finals
}

impl<'h> Audit<'h> {
    fn new(history: &'h History, set: &Object<'h>, initial: Value<'h>) -> Result<Self, Error> {
        if initial.items().is_none() && !initial.is_null() {
            return Err(Error::Settings("--initial of a set is a list of its elements".to_owned()));
        }
        let mut elements = Elements::with_capacity_and_hasher(set.adds.len(), FxBuildHasher);
        for &(add, value) in &set.adds {
            let element = elements.entry(value).or_default();
            if element.add.is_none_or(|first| first.outcome() == Outcome::Fail) {
                element.add = Some(add);
            }
            if acknowledged(add) < element.due() {
                element.proof = Some(add);
            }
        }
        elements.extend(initial.items().unwrap_or_default().map(|value| (value, Element::default())));
        Ok(Self { history, elements, found: BTreeMap::new() })
    }

    /// Counts `flaw`, and tells its first instance as "the set was read, but `objection`".
    fn report(&mut self, flaw: Flaw, read: Op<'h>, add: Option<Op<'h>>, objection: impl FnOnce() -> String) {
        let name = match flaw {
            Flaw::Lost => "lost-element",
            Flaw::Garbage => "garbage-read",
            Flaw::FailedAdd => "failed-add-present",
            Flaw::Duplicate => "duplicate-elements",
        };
        self.found.entry(flaw).and_modify(|anomaly| anomaly.count += 1).or_insert_with(|| {
            let picture = Picture::Timeline { culprit: read.index(), legal: Vec::new() };
            let summary = format!("T{} {}.", &describe(read)[1..], objection());
            Anomaly::new(self.history, name, summary, add.into_iter().chain([read]), picture)
        });
    }

    /// Checks what a read holds. If it `binds`, later reads must hold that too.
    fn inspect(&mut self, read: Op<'h>, value: Value<'h>, binds: bool) {
        if value.items().is_none() && !value.is_null() {
            self.report(Flaw::Garbage, read, None, || {
                format!("returned {}, which is not a set", value.brief())
            });
        }
        let (ended, mut last) = (acknowledged(read), 0);
        for value in value.items().unwrap_or_default() {
            let Some(element) = find(&mut self.elements, value, &mut last) else {
                self.report(Flaw::Garbage, read, None, || {
                    format!("has {}, which nobody added", value.brief())
                });
                continue;
            };
            let add = element.add;
            let (flaw, objection) = if element.met.replace(read.id()) == Some(read.id()) {
                (Flaw::Duplicate, " twice")
            } else if add.is_some_and(|add| add.outcome() == Outcome::Fail) {
                (Flaw::FailedAdd, ", though its add failed")
            } else if add.is_some_and(|add| add.index() > ended) {
                (Flaw::Garbage, ", which nobody had added yet")
            } else {
                if binds && ended < element.due() {
                    element.proof = Some(read);
                }
                continue;
            };
            self.report(flaw, read, add, || format!("has {}{objection}", value.brief()));
        }
    }

    /// Counts the reads, other than `finals`, that lack an element, and notes what `finals` keep.
    /// It compares sizes, since to list what each read lacks would take quadratic time.
    fn count_incomplete(&mut self, set: &Object<'h>, finals: &[(Op, Value)]) -> usize {
        self.elements.values_mut().for_each(|element| element.met = None);
        let mut dues: Vec<u64> = self.elements.values().map(Element::due).collect();
        dues.sort_unstable();
        let mut stale = 0;
        for &(read, value) in &set.reads {
            let is_final = finals.binary_search_by_key(&read.id(), |(read, _)| read.id()).is_ok();
            let (mut present, mut last) = (0, 0);
            for value in value.items().unwrap_or_default() {
                if let Some(element) = find(&mut self.elements, value, &mut last)
                    && element.met.replace(read.id()) != Some(read.id())
                    && element.due() <= read.index()
                {
                    present += 1;
                    element.kept += usize::from(is_final);
                }
            }
            stale += usize::from(!is_final && present < dues.partition_point(|&due| due <= read.index()));
        }
        stale
    }

    fn find_lost(&mut self, finals: &[(Op<'h>, Value<'h>)]) {
        let bound =
            |element: &Element| &finals[finals.partition_point(|(read, _)| read.index() < element.due())..];
        let lost: Vec<_> =
            self.elements.iter().filter(|(_, element)| element.kept < bound(element).len()).collect();
        let Some(&(&value, element)) = lost.first() else { return };
        let lacks = |(_, items): &&(Op, Value)| items.items().unwrap_or_default().all(|item| item != value);
        let &(read, _) = bound(element).iter().find(lacks).expect("some final read lacks it");
        let (name, count, proof) = (value.brief(), lost.len() as u64, element.proof);
        let known = match proof {
            None => "it was there from the start".to_owned(),
            Some(op) if op.f() == "add" => format!("{} was acknowledged", describe(op)),
            Some(op) => format!("{} had it", describe(op)),
        };
        let listed: Vec<String> = lost.iter().take(MAX_LISTED).map(|(value, _)| value.brief()).collect();
        let more = if lost.len() > MAX_LISTED { ", ..." } else { "" };
        let steps = vec![
            format!("{name} was in the set: {known}."),
            format!(
                "Final reads that began after that: {}; those that have {name}: {}.",
                bound(element).len(),
                element.kept
            ),
            format!("Elements that a final read lacks: {count} ({}{more}).", listed.join(", ")),
        ];
        self.report(Flaw::Lost, read, proof, || {
            format!("lacks {name}, though {known} and this read is final")
        });
        self.found.entry(Flaw::Lost).and_modify(|anomaly| (anomaly.count, anomaly.steps) = (count, steps));
    }
}
