//! The weak levels when a value is written twice: a search for the write that each read saw.

use super::effort::{Effort, Stop};
use super::evidence::{Evidence, breaks_if};
use super::levels::Rule;
use super::versions::Supposition;

/// Whether some choice of sources keeps a weak `rule`.
///
/// A choice only adds dependencies, so once the first few choices break the rule, no later one mends it.
/// The search tries the likeliest source for every read at once, and bisects for the first bad choice.
pub(super) fn exist(evidence: &Evidence, rule: Rule, effort: &mut Effort) -> Result<bool, Stop> {
    let (txns, open) = (evidence.txns, &evidence.versions.open);
    if evidence.breaks(rule, effort)? {
        return Ok(false);
    }
    if open.is_empty() {
        return Ok(true);
    }
    let options = |at: usize, effort: &mut Effort| {
        let writes = evidence.candidates(open[at]);
        effort.spend(writes.len())?;
        Ok::<_, Stop>(Vec::from_iter(writes.into_iter().map(|write| Supposition::Source(open[at], write))))
    };
    let likeliest =
        (0..open.len()).map(|at| Ok(options(at, effort)?[0])).collect::<Result<Vec<_>, Stop>>()?;
    let mut chosen = likeliest.clone();
    // So many of the first choices are known to go together.
    let mut sound = 0;
    while breaks_if(txns, &chosen, rule, effort)? {
        let mut at =
            least(sound + 1, open.len(), |count| breaks_if(txns, &chosen[..count], rule, effort))? - 1;
        loop {
            let options = options(at, effort)?;
            if let Some(&next) = options.iter().skip_while(|&&option| option != chosen[at]).nth(1) {
                chosen[at] = next;
                break;
            }
            // This read has no source left. Go back to the choice that took its last one away.
            let rules_out_all = |count| {
                for &option in &options {
                    if !breaks_if(txns, &[&chosen[..count], &[option]].concat(), rule, effort)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            };
            let Some(culprit) = least(0, at, rules_out_all)?.checked_sub(1) else { return Ok(false) };
            at = culprit;
        }
        chosen[at + 1..].copy_from_slice(&likeliest[at + 1..]);
        sound = at;
    }
    Ok(true)
}

/// The least number from `low` for which `holds`, or else `high`.
fn least(
    mut low: usize,
    mut high: usize,
    mut holds: impl FnMut(usize) -> Result<bool, Stop>,
) -> Result<usize, Stop> {
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(high)
}
