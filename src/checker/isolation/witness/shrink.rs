//! Cuts a history that breaks a level down to a few transactions and keys that still do.

use rustc_hash::FxHashSet;

use crate::checker::isolation::effort::{Effort, Stop};
use crate::checker::isolation::evidence::Evidence;
use crate::checker::isolation::judge::excerpt_breaks;
use crate::checker::isolation::levels::Rule;
use crate::checker::isolation::transactions::{NONE, Transactions, Txn};

/// An excerpt that breaks `rule`, as small as `effort` allows. `suspects` has the likeliest first.
pub(super) fn shrink<'a>(
    evidence: &Evidence<'a>,
    suspects: &[Txn],
    rule: Rule,
    effort: &mut Effort,
) -> Option<Transactions<'a>> {
    let txns = evidence.txns;
    let mut breaks = |chosen: &[Txn]| excerpt_breaks(&txns.excerpt(chosen, |_| true), rule, effort);
    let sizes = std::iter::successors(Some(16), |size| (*size < suspects.len()).then_some(size * 4));
    let likely = sizes.map(|size| sorted(suspects.iter().copied().take(size)));
    let mut tries = likely
        .flat_map(|chosen| [chosen.clone(), with_context(evidence, &chosen)])
        .chain([Vec::from_iter(0..txns.count())]);
    let mut chosen = loop {
        let chosen = tries.next()?;
        if breaks(&chosen).ok()? {
            break chosen;
        }
    };
    pare(&mut chosen, breaks);
    let mut keys = sorted(chosen.iter().flat_map(|&txn| txns.steps_of(txn)).map(|step| txns.step(step).key));
    let excerpt = |keys: &[u32]| txns.excerpt(&chosen, |key| keys.binary_search(&key).is_ok());
    pare(&mut keys, |keys| excerpt_breaks(&excerpt(keys), rule, effort));
    Some(excerpt(&keys))
}

fn sorted(numbers: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// Adds what an excerpt needs in order to keep the steps of `chosen`: all writers of a repeated value,
/// and the read that gives the order of a list.
fn with_context(evidence: &Evidence, chosen: &[Txn]) -> Vec<Txn> {
    let txns = evidence.txns;
    let steps = chosen.iter().flat_map(|&txn| txns.steps_of(txn)).map(|step| txns.step(step));
    let longest =
        steps.clone().filter_map(|step| evidence.versions.lists.longest.get(step.key as usize).copied());
    let repeated: FxHashSet<_> =
        steps.filter(|step| txns.repeats(step.key)).map(|step| (step.key, step.value)).collect();
    let writes = repeated.into_iter().flat_map(|(key, value)| txns.writes_of(key, value));
    let context = longest.filter(|&read| read != NONE).chain(writes).map(|step| txns.step(step).txn);
    sorted(context.chain(chosen.iter().copied()))
}

/// Drops ever smaller runs of `items` while the rest `breaks` the rule. It drops late ones first, so
/// that what remains is where the anomaly first shows.
fn pare(items: &mut Vec<u32>, mut breaks: impl FnMut(&[u32]) -> Result<bool, Stop>) {
    let mut run = items.len();
    while run > 1 {
        run = run.min(items.len()).div_ceil(2);
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(run);
            let rest = [&items[..start], &items[end..]].concat();
            match breaks(&rest) {
                Ok(true) => *items = rest,
                Ok(false) => {}
                Err(_) => return,
            }
            end = start;
        }
    }
}
