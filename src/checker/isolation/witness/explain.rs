//! A cycle in words.

use super::cycles::{Cycle, Shape};
use super::links::{Facts, Link, Reason};
use super::sightings::how_seen;
use super::summary::summary;
use crate::checker::isolation::levels::{Class, Order};
use crate::checker::isolation::transactions::{Access, Datatype, NONE, StepId, Txn, Version};
use crate::checker::isolation::versions::{Proof, Successor};
use crate::checker::isolation::words::name;
use crate::checker::{Anomaly, Dependency, Picture};

/// Of a cycle with more links than this, only the first few are told.
const MAX_TOLD: usize = 30;
const TOLD_OF_MANY: usize = 8;

pub(super) struct Narrator<'a> {
    pub facts: Facts<'a>,
    /// The class that is being checked.
    pub class: Class,
}

/// Sentences in the making, and the transactions that they mention.
#[derive(Default)]
struct Story {
    steps: Vec<String>,
    cast: Vec<Txn>,
}

impl Narrator<'_> {
    pub fn cycle(&self, cycle: &Cycle, count: u64) -> Anomaly {
        let links = self.facts.links(cycle);
        let name = cycle.shape().name(cycle.rule().order, self.facts.phantom(&links).is_some());
        Anomaly { count, ..self.anomaly(&name, cycle.shape(), links) }
    }

    pub fn anomaly(&self, name: &str, shape: Shape, mut links: Vec<Link>) -> Anomaly {
        let (txns, length) = (self.facts.txns, links.len());
        let phantom = self.facts.phantom(&links);
        if length > MAX_TOLD {
            let (from, to) = (links[TOLD_OF_MANY].from, links[0].from);
            links.truncate(TOLD_OF_MANY);
            links.push(Link { from, to, reason: Reason::Untold(length - TOLD_OF_MANY) });
        }
        let mut story = Story { steps: Vec::new(), cast: links.iter().map(|link| link.from).collect() };
        let edges: Vec<Dependency> = links.iter().map(|&link| self.tell(link, &mut story)).collect();
        story.steps.push(format!("So T{} comes before itself, which is impossible.", edges[0].from));
        let (mut summary, ops) =
            (summary(shape, &edges, length), story.cast.iter().map(|&txn| txns.txn(txn)));
        if let Some(read) = phantom {
            summary +=
                &format!(" The row of {} is a phantom in {}'s select.", txns.key(read), txns.name(read));
        }
        Anomaly {
            steps: story.steps,
            ..Anomaly::new(txns.history, name, summary, ops, Picture::Cycle { edges })
        }
    }

    fn tell(&self, link: Link, story: &mut Story) -> Dependency {
        let txns = self.facts.txns;
        let (from, to) = (txns.txn(link.from), txns.txn(link.to));
        let (kind, step, fact) = match link.reason {
            Reason::Saw { write, read, updates: 0 } => {
                ("wr", Some(read), format!("{} read {} in {}", name(to), txns.written(write), txns.key(read)))
            }
            Reason::Saw { write, read, updates } => {
                let way = match updates {
                    1 => {
                        format!("{} wrote after reading", txns.name(self.facts.versions.seen[read as usize]))
                    }
                    _ => format!("{updates} updates, each reading the one before, made from"),
                };
                ("wr", Some(read), format!("{}, which {way} {}", txns.clause(read), txns.written(write)))
            }
            Reason::Missed { read, version, next, both_wrote } => {
                let fact = match (txns.datatype, next.proof) {
                    _ if txns.step(read).access == Access::Gap => {
                        format!("{}, which {} wrote", txns.clause(read), name(to))
                    }
                    (Datatype::List, _) | (_, Proof::Initial) => {
                        format!("{} read {} without {}", name(from), txns.key(read), txns.written(next.write))
                    }
                    _ => {
                        let proof = self.proof(version, next, story);
                        format!(
                            "{}, which is older than {}{proof}",
                            txns.clause(read),
                            txns.written(next.write)
                        )
                    }
                };
                match both_wrote {
                    None => ("rw", Some(read), fact),
                    Some(step) => (
                        "ww",
                        both_wrote,
                        format!("{fact}, and as both wrote {} they cannot overlap", txns.key(step)),
                    ),
                }
            }
            Reason::Replaced { write, next } => {
                let proof = self.proof(write, next, story);
                (
                    "ww",
                    Some(write),
                    format!("{} after {}{proof}", txns.clause(next.write), txns.written(write)),
                )
            }
            Reason::Process => (
                "process",
                None,
                format!("Process {} ran {} and later {}", from.process_name(), name(from), name(to)),
            ),
            Reason::Realtime => ("realtime", None, format!("{} ended before {} began", name(from), name(to))),
            Reason::Untold(count) => {
                ("path", None, format!("{count} more such dependencies lead on from {}", name(from)))
            }
        };
        let why = format!("{fact}, so {} comes before {}.", name(from), name(to));
        story.steps.push(why.clone());
        let key = step.map(|step| txns.keys[txns.step(step).key as usize].to_text());
        Dependency::new(from.index(), to.index(), kind, key, why)
    }

    /// Why `next` comes after `version`, in brackets. Whoever shows it joins the story.
    fn proof(&self, version: Version, next: Successor, story: &mut Story) -> String {
        let txns = self.facts.txns;
        let (old, new) = (txns.value(version), txns.value(next.write));
        let (reason, witnesses) = match next.proof {
            Proof::Initial | Proof::Supposed => return String::new(),
            Proof::Listed => {
                let read = self.read_with(next.write, &story.cast);
                (format!("{} read {old} before {new} in the list", txns.name(read)), vec![read])
            }
            Proof::Unread => {
                let read = self.read_with(version, &story.cast);
                (format!("{} read the list with {old} but not yet {new}", txns.name(read)), vec![read])
            }
            Proof::Overwritten => {
                (format!("{} read {old} before it wrote {new}", txns.name(next.write)), vec![version])
            }
            Proof::Alongside { read, other } => {
                let (reader, writer, key) = (txns.name(read), txns.name(version), txns.key(other));
                (
                    format!("{reader} saw {writer}'s write to {key}, and still read {new} here"),
                    vec![read, version],
                )
            }
            Proof::Visible(read) => {
                for link in how_seen(self.facts, version, read, self.class) {
                    story.cast.push(link.from);
                    self.tell(link, story);
                }
                (
                    format!(
                        "{} comes after {}, and still read {new} here",
                        txns.name(read),
                        txns.name(version)
                    ),
                    vec![read],
                )
            }
            Proof::Sequence { first, next, order } => {
                let then = match order {
                    Order::Process => "later in the same process",
                    _ => "after it had ended",
                };
                (format!("{}, and {then} {}", txns.clause(first), txns.clause(next)), vec![first, next])
            }
        };
        story.cast.extend(witnesses.into_iter().map(|step| txns.step(step).txn));
        format!(" ({reason})")
    }

    /// A read that has the element of `write`: one by the `cast` if possible, and otherwise the first.
    fn read_with(&self, write: StepId, cast: &[Txn]) -> StepId {
        let (txns, lists) = (self.facts.txns, &self.facts.versions.lists);
        let key = txns.step(write).key;
        let has_it = |&id: &StepId| {
            let (step, seen) = (txns.step(id), lists.places[id as usize]);
            step.key == key && !step.is_write() && (lists.places[write as usize]..NONE).contains(&seen)
        };
        let mut steps = cast.iter().flat_map(|&txn| txns.steps_of(txn)).chain(0..txns.steps.len() as StepId);
        steps.find(has_it).unwrap_or(lists.longest[key as usize])
    }
}
