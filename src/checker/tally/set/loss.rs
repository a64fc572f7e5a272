//! Finds the elements that a final read lacks, and the read at which their loss first shows.

use rustc_hash::FxHashMap;

use super::elements::{Elements, Item};
use crate::checker::Anomaly;
use crate::checker::tally::object::{ReadSite, TallyOps, TallyRead, describe, sentence};

/// How many lost elements a witness lists.
const MAX_LISTED: usize = 10;

/// An element, and the first of an unbroken series of reads that lack it.
struct Loss<'s, 'h> {
    number: usize,
    first: &'s TallyRead<'h>,
    /// Where those reads went, if other nodes still have the element.
    site: Option<ReadSite<'h>>,
}

/// Marks the lost elements, and explains the one that went missing first.
pub fn find<'h>(set: &TallyOps<'h>, elements: &mut Elements<'h>) -> Option<Anomaly> {
    let lost = lost_elements(set, elements);
    if lost.is_empty() {
        return None;
    }
    lost.iter().for_each(|&number| elements.mark_lost(number));
    let loss = first_loss(set, elements, &lost).expect("a final read lacks each lost element");
    Some(Anomaly { count: lost.len() as u64, ..explain(set, elements, &lost, &loss) })
}

/// It counts the reads that keep each element, since to list what each read lacks could take quadratic time.
fn lost_elements<'h>(set: &TallyOps<'h>, elements: &mut Elements<'h>) -> Vec<usize> {
    let mut kept = vec![0; elements.iter().len()];
    for read in set.finals() {
        elements.visit(read, |item| {
            if let Item::Known(number, element) = item {
                kept[number] += usize::from(element.due <= read.op.index());
            }
        });
    }
    let calls: Vec<u64> = set.finals().map(|read| read.op.index()).collect();
    let bound = |number: usize| calls.len() - calls.partition_point(|&call| call < elements[number].due);
    (0..kept.len()).filter(|&number| kept[number] < bound(number)).collect()
}

/// A read that lacks an element is merely stale if a later one has it. For an element that no final read has, any
/// later read counts. For one that only some nodes lost, those on the same node do.
fn first_loss<'s, 'h>(
    set: &'s TallyOps<'h>,
    elements: &mut Elements<'h>,
    lost: &[usize],
) -> Option<Loss<'s, 'h>> {
    let mut lost = lost.to_vec();
    lost.sort_by_key(|&number| elements[number].due);
    let before = elements.visits;
    set.reads.iter().skip_while(|read| !read.is_final).for_each(|read| elements.visit(read, |_| ()));
    let (somewhere, everywhere): (Vec<_>, Vec<_>) =
        lost.iter().partition(|&&number| elements[number].met > before);

    let mut losses = Vec::from_iter(trace_back(elements, &everywhere, set.reads.iter(), None));
    let mut trails = FxHashMap::<ReadSite, Vec<&TallyRead>>::default();
    for read in &set.reads {
        let site = ReadSite::of(read.op);
        let trail = trails.entry(site).or_default();
        trail.push(read);
        if read.is_final {
            losses.extend(trace_back(elements, &somewhere, trail.drain(..), Some(site)));
        }
    }
    losses.into_iter().min_by_key(|loss| loss.first.op.index())
}

/// Goes back from the last of `reads` for as long as they all lack one of `lost`, which are sorted by their dues.
fn trace_back<'s, 'h>(
    elements: &mut Elements<'h>,
    mut lost: &[usize],
    reads: impl DoubleEndedIterator<Item = &'s TallyRead<'h>>,
    site: Option<ReadSite<'h>>,
) -> Option<Loss<'s, 'h>> {
    let before = elements.visits;
    let steps = reads.rev().map_while(|read| {
        elements.visit(read, |_| ());
        lost = &lost[lost.iter().position(|&number| elements[number].met <= before)?..];
        (elements[lost[0]].due <= read.op.index()).then_some(Loss { number: lost[0], first: read, site })
    });
    steps.last()
}

fn explain<'h>(
    set: &TallyOps<'h>,
    elements: &mut Elements<'h>,
    lost: &[usize],
    loss: &Loss<'_, 'h>,
) -> Anomaly {
    let &Loss { number, first, site } = loss;
    let is_there = |read: &&TallyRead<'h>| site.is_none_or(|site| site == ReadSite::of(read.op));
    let (earlier, later) = set.reads.split_at(set.reads.partition_point(|read| read.op.id() < first.op.id()));
    let last_seen = earlier.iter().rev().filter(is_there).find(|read| elements.is_in(number, read));
    let final_read = later.iter().filter(is_there).find(|read| read.is_final).unwrap_or(first).op;
    let (name, element) = (elements.name(number), &elements[number]);
    let last_seen =
        last_seen.map(|read| read.op).filter(|op| element.proof().is_none_or(|it| it.id() != op.id()));

    let (known, culprit) = (element.why_known(), describe(first.op));
    let place = match site {
        None => String::new(),
        Some(ReadSite::Node(node)) => format!(" on {node}"),
        Some(ReadSite::Process(_)) => format!(" by process {}", first.op.process_name()),
    };
    let for_good = if first.is_final {
        "it is a final read".to_owned()
    } else {
        format!("so does every later read{place}, up to the final one (#{})", final_read.index())
    };
    let mut steps = vec![format!("element {name} was in the set: {known}")];
    steps.extend(last_seen.map(|op| format!("the last to have it was {}", describe(op))));
    steps.push(format!("then {culprit} lacks it, and {for_good}"));
    steps
        .extend(site.map(|_| "another read has it in the end, so the copies never came to agree".to_owned()));
    if lost.len() > 1 {
        let listed: Vec<String> = lost.iter().take(MAX_LISTED).map(|&number| elements.name(number)).collect();
        let more = if lost.len() > MAX_LISTED { ", ..." } else { "" };
        steps.push(format!("in all, {} elements were lost: {}{more}", lost.len(), listed.join(", ")));
    }
    let summary = format!("element {name} was lost: {known}, but {culprit} lacks it, and {for_good}");
    let others = element.proof().into_iter().chain(last_seen).chain([final_read]);
    let steps = steps.iter().map(|step| sentence(step)).collect();
    Anomaly { steps, ..set.anomaly("lost-element", &summary, first.op, others) }
}
