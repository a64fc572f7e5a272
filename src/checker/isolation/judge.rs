//! Decides levels, each by the cheapest means, and remembers what one answer says of the others.

use super::effort::{Effort, GRAPH, Stop};
use super::evidence::Evidence;
use super::levels::{Class, Order, Rule};
use super::search::{Found, search};
use super::sources;
use super::transactions::{Datatype, Transactions, Txn};

/// A search that is only worth a try gets so much work for each step, and some to spare.
const TRIAL_PER_STEP: u64 = 400;
const TRIAL_SPARE: u64 = 1 << 20;
/// So many of the transactions that broke one level are tried against a weaker one, before the whole.
const MAX_RETRIED: usize = 200;
/// By how many records the commits may be out of real-time order, in each of the searches that assume so.
const SLACKS: [u64; 3] = [0, 300, 5000];

pub(super) struct Judge<'a> {
    pub evidence: &'a Evidence<'a>,
    effort: Effort<'a>,
    /// The strongest order that the history records.
    recorded: Order,
    kept: Vec<Rule>,
    /// Each with the transactions that the search blamed, if it was the search that found out.
    broken: Vec<(Rule, Vec<Txn>)>,
    given_up: Vec<Rule>,
}

/// Decides `rule` for a part of the history.
pub(super) fn excerpt_breaks(txns: &Transactions, rule: Rule, effort: &mut Effort) -> Result<bool, Stop> {
    effort.spend(16 * txns.size() + 500)?;
    let evidence = Evidence::new(txns, &[], rule.class);
    Ok(match rule.is_strong() {
        true => {
            evidence.flaws.break_rule(rule)
                || matches!(search(&evidence, rule, None, effort)?, Found::Nothing(_))
        }
        false => !sources::exist(&evidence, rule, effort)?,
    })
}

impl<'a> Judge<'a> {
    pub fn new(evidence: &'a Evidence<'a>, recorded: Order, effort: Effort<'a>) -> Self {
        Self { evidence, effort, recorded, kept: Vec::new(), broken: Vec::new(), given_up: Vec::new() }
    }

    /// All the effort that the budget leaves.
    pub fn effort(&self) -> Effort<'a> {
        self.effort.holding(if self.evidence.has_graph() { self.evidence.txns.bytes(GRAPH) / 2 } else { 0 })
    }

    /// An effort in proportion to the history.
    pub fn trial(&self) -> Effort<'a> {
        self.effort().limited_to(self.trial_work())
    }

    fn trial_work(&self) -> u64 {
        TRIAL_PER_STEP * self.evidence.txns.size() as u64 + TRIAL_SPARE
    }

    /// Whether `rule` is known to be kept, by the answers so far.
    pub fn has_proved(&self, rule: Rule) -> bool {
        self.kept.iter().any(|kept| kept.includes(rule))
    }

    /// The transactions that a search blamed for breaking `rule`, the likeliest first.
    pub fn suspects(&self, rule: Rule) -> &[Txn] {
        let found =
            self.broken.iter().find(|(broken, suspects)| rule.includes(*broken) && !suspects.is_empty());
        found.map_or(&[], |(_, suspects)| suspects)
    }

    /// Whether the history keeps `rule`. Unless it is `thorough`, searches get only a trial.
    pub fn keeps(&mut self, rule: Rule, thorough: bool) -> Result<bool, Stop> {
        if let Some(known) = self.known(rule) {
            return Ok(known);
        }
        let keeps = self.decide(rule, thorough)?;
        if keeps {
            self.kept.push(rule)
        } else {
            self.broken.push((rule, Vec::new()))
        }
        Ok(keeps)
    }

    fn known(&self, rule: Rule) -> Option<bool> {
        let evidence = self.evidence;
        if self.has_proved(rule) {
            return Some(true);
        }
        let has_cycle = || evidence.graph(&self.effort).is_ok_and(|graph| graph.knots(rule).is_some());
        let is_broken = evidence.flaws.break_rule(rule)
            || self.broken.iter().any(|(broken, _)| rule.includes(*broken))
            || rule.is_strong() && evidence.has_graph() && has_cycle();
        is_broken.then_some(false)
    }

    fn decide(&mut self, rule: Rule, thorough: bool) -> Result<bool, Stop> {
        let evidence = self.evidence;
        let effort = |judge: &Self| if thorough { judge.effort() } else { judge.trial() };
        if rule.class == Class::Uncommitted && evidence.txns.datatype == Datatype::Register {
            // Registers do not show the order of writes, so any order will do.
            return Ok(true);
        }
        if rule.class == Class::Uncommitted && evidence.txns.has_repeats() {
            return sources::exist(&Evidence::new(evidence.txns, &[], rule.class), rule, &mut effort(self));
        }
        // Vector clocks grow with the number of processes, so for causality too the search is worth a trial.
        if rule.class < Class::Causal && evidence.versions.open.is_empty() {
            return Ok(!evidence.breaks(rule, &mut effort(self))?);
        }
        // A stronger level leaves the search fewer choices, and most histories keep one.
        for stronger in self.stronger_than(rule) {
            let is_settled = self.known(stronger).is_some()
                || self.given_up.contains(&stronger)
                || self.breaks_again(stronger)
                || stronger.order == Order::None && self.keeps_near_real_time(stronger);
            if !is_settled {
                match self.search(stronger, self.trial()) {
                    Err(Stop::Replay) => return Err(Stop::Replay),
                    Err(_) => self.given_up.push(stronger),
                    Ok(_) => {}
                }
            }
            if let Some(known) = self.known(rule) {
                return Ok(known);
            }
        }
        match rule.is_strong() {
            false => sources::exist(evidence, rule, &mut effort(self)),
            true if evidence.breaks(rule, &mut self.effort.clone()).is_ok_and(|breaks| breaks) => Ok(false),
            true if thorough => self.insist(rule),
            true => Err(Stop::Allowance),
        }
    }

    /// The strong rules that differ from `rule` at most by a stricter order, the strictest first.
    fn stronger_than(&self, rule: Rule) -> Vec<Rule> {
        let orders =
            Order::ALL.into_iter().rev().filter(|order| (rule.order..=self.recorded).contains(order));
        orders.map(|order| Rule { class: rule.class.max(Class::Snapshot), order }).collect()
    }

    /// Nothing tells which of `rule` and the stronger ones is the easiest to decide, so they take ever longer turns.
    fn insist(&mut self, rule: Rule) -> Result<bool, Stop> {
        let (mut open, mut work) = (self.stronger_than(rule), self.trial_work());
        loop {
            open.retain(|&stronger| self.known(stronger).is_none());
            work = if open.len() == 1 { u64::MAX } else { work.saturating_mul(4) };
            for &stronger in &open {
                match self.search(stronger, self.effort().limited_to(work)) {
                    Ok(_) | Err(Stop::Allowance) => {}
                    Err(stop) => return Err(stop),
                }
                if let Some(known) = self.known(rule) {
                    return Ok(known);
                }
            }
        }
    }

    fn search(&mut self, rule: Rule, mut effort: Effort) -> Result<bool, Stop> {
        match search(self.evidence, rule, None, &mut effort)? {
            Found::Order => self.kept.push(rule),
            Found::Nothing(suspects) => self.broken.push((rule, suspects)),
        }
        Ok(self.has_proved(rule))
    }

    /// With no order of calls to hold it, a search can stray far before it meets a dead end. But a store whose
    /// reads are stale mostly still commits in real time, or nearly, so those orders are tried first.
    fn keeps_near_real_time(&mut self, rule: Rule) -> bool {
        let records = self.evidence.txns.history.records();
        let keeps = SLACKS.into_iter().filter(|&slack| slack < records).any(|slack| {
            let mut effort = self.effort().limited_to(self.trial_work() / SLACKS.len() as u64);
            matches!(search(self.evidence, rule, Some(slack), &mut effort), Ok(Found::Order))
        });
        self.kept.extend(keeps.then_some(rule));
        keeps
    }

    /// Whether the transactions that were last blamed break `rule` too.
    fn breaks_again(&mut self, rule: Rule) -> bool {
        let Some((_, suspects)) = self.broken.iter().rfind(|(_, suspects)| !suspects.is_empty()) else {
            return false;
        };
        let suspects = suspects[..suspects.len().min(MAX_RETRIED)].to_vec();
        let mut chosen = suspects.clone();
        chosen.sort_unstable();
        let excerpt = self.evidence.txns.excerpt(&chosen, |_| true);
        let breaks =
            excerpt_breaks(&excerpt, rule, &mut self.effort().limited_to(TRIAL_SPARE)).is_ok_and(|it| it);
        self.broken.extend(breaks.then_some((rule, suspects)));
        breaks
    }
}
