//! Witnesses for the weak levels: a read does not reflect a transaction that it had to.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::cycles::{Shape, clearest};
use super::explain::Narrator;
use super::links::{Facts, Link, Reason};
use crate::checker::Anomaly;
use crate::checker::isolation::dependencies;
use crate::checker::isolation::evidence::Evidence;
use crate::checker::isolation::groups::Groups;
use crate::checker::isolation::levels::{Class, Rule};
use crate::checker::isolation::timeline::sessions;
use crate::checker::isolation::transactions::{StepId, Txn};
use crate::checker::isolation::versions::{Proof, Successor};
use crate::checker::isolation::visibility::Sighting;

/// The name of the anomaly, and how a summary ends.
pub(super) fn names(class: Class) -> (&'static str, &'static str) {
    match class {
        Class::Causal => ("causality-violation", "it saw an effect without its cause"),
        _ => ("fractured-read", "it saw only part of a transaction"),
    }
}

/// The first of some reads that each lack a write.
pub(super) fn missed(evidence: &Evidence, sightings: &[Sighting], class: Class) -> Option<Anomaly> {
    let (txns, versions) = (evidence.txns, &evidence.versions);
    let &Sighting { read, write } = sightings.iter().min_by_key(|it| txns.op(it.read).return_index())?;
    let facts = Facts { txns, versions, successors: &Groups::new(0, std::iter::empty()) };
    let mut links = how_seen(facts, write, read, class);
    let (version, next) = (versions.seen[read as usize], Successor { write, proof: Proof::Initial });
    let reason = Reason::Missed { read, version, next, both_wrote: None };
    links.push(Link { from: txns.step(read).txn, to: txns.step(write).txn, reason });
    let anomaly = Narrator { facts, class }.anomaly(names(class).0, Shape::GSingle, links);
    Some(Anomaly { count: sightings.len() as u64, ..anomaly })
}

/// A cycle among writes that each come before the version that a read returned.
pub(super) fn unorderable(evidence: &Evidence, sightings: &[Sighting], rule: Rule) -> Option<Anomaly> {
    let (txns, versions) = (evidence.txns, &evidence.versions);
    let successor =
        |it: &Sighting| Successor { write: versions.seen[it.read as usize], proof: Proof::Visible(it.read) };
    let successors = &Groups::new(txns.versions(), sightings.iter().map(|it| (it.write, successor(it))));
    let facts = Facts { txns, versions, successors };
    let graph = dependencies::graph(txns, versions, successors);
    let cycles = clearest(&graph, rule, |cycle| cycle.hops.len(), |_| false);
    let (cycle, count) = cycles.iter().min_by_key(|(cycle, _)| cycle.hops.len())?;
    let sightings = facts.links(cycle).into_iter().filter_map(|link| match link.reason {
        Reason::Replaced { write, next: Successor { proof: Proof::Visible(read), .. } } => {
            Some((read, write))
        }
        _ => None,
    });
    let ((read, write), (name, moral)) = (sightings.max()?, names(rule.class));
    let summary = format!(
        "{}, though it comes after {}, which replaced that: {moral}.",
        txns.clause(read),
        txns.name(write)
    );
    Some(Anomaly {
        name: name.to_owned(),
        summary,
        ..Narrator { facts, class: rule.class }.cycle(cycle, *count)
    })
}

/// The shortest way by which the transaction of `read` came to know that of `write`.
pub(super) fn how_seen(facts: Facts, write: StepId, read: StepId, class: Class) -> Vec<Link> {
    let Facts { txns, versions, .. } = facts;
    let (writer, reader) = (txns.step(write).txn, txns.step(read).txn);
    let sessions = (class == Class::Causal).then(|| sessions(txns).map(|(before, txn)| (txn, before)));
    let previous: FxHashMap<Txn, Txn> = sessions.into_iter().flatten().collect();
    // For each transaction that was reached, its link toward the reader.
    let mut onward: FxHashMap<Txn, Link> = FxHashMap::default();
    let mut queue = VecDeque::from([reader]);
    while let Some(to) = queue.pop_front().filter(|_| !onward.contains_key(&writer)) {
        let saw = txns.steps_of(to).flat_map(|read| {
            let link = move |write| Link {
                from: txns.step(write).txn,
                to,
                reason: Reason::Saw { write, read, updates: 0 },
            };
            versions.shown_by(txns, read).map(link)
        });
        for link in saw.chain(previous.get(&to).map(|&from| Link { from, to, reason: Reason::Process })) {
            onward.entry(link.from).or_insert_with(|| {
                queue.push_back(link.from);
                link
            });
        }
    }
    let mut links: Vec<Link> =
        std::iter::successors(onward.get(&writer), |link| onward.get(&link.to)).copied().collect();
    links.dedup_by(|next, link| {
        let same_session = matches!((link.reason, next.reason), (Reason::Process, Reason::Process));
        if same_session {
            link.to = next.to;
        }
        same_session
    });
    links
}
