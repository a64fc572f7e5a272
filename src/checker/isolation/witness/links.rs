//! The steps of a cycle, each with its reason, and as few as will tell it.

use super::cycles::{Cycle, Hop, Shape};
use crate::checker::isolation::dependencies::ww_kind;
use crate::checker::isolation::graph::Kind;
use crate::checker::isolation::transactions::{Access, Datatype, NONE, StepId, Transactions, Txn, Version};
use crate::checker::isolation::versions::{Proof, Successor, Successors, Versions};

/// That one transaction comes before another.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub from: Txn,
    pub to: Txn,
    pub reason: Reason,
}

#[derive(Clone, Copy)]
pub(super) enum Reason {
    /// The read shows the write, through so many `updates` that each read the one before.
    Saw {
        write: StepId,
        read: StepId,
        updates: usize,
    },
    /// The read saw a version that is older than `next`. If `both_wrote` a key, the link is a `ww`.
    Missed {
        read: StepId,
        version: Version,
        next: Successor,
        both_wrote: Option<StepId>,
    },
    Replaced {
        write: StepId,
        next: Successor,
    },
    Process,
    Realtime,
    /// Stands for so many links that are not told.
    Untold(usize),
}

/// What links are derived from.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub txns: &'a Transactions<'a>,
    pub versions: &'a Versions,
    pub successors: &'a Successors,
}

impl Facts<'_> {
    /// The links of `cycle`, from its earliest transaction. A transaction that only passes one key on is left out.
    pub fn links(self, cycle: &Cycle) -> Vec<Link> {
        let link = |&hop: &Hop| Link {
            from: hop.from,
            to: hop.to,
            reason: self.reason(hop).expect("each edge was made from these versions"),
        };
        let mut all: Vec<Link> = cycle.hops.iter().map(link).collect();
        let first =
            (0..all.len()).find(|&at| self.join(all[(at + all.len() - 1) % all.len()], all[at]).is_none());
        all.rotate_left(first.unwrap_or(0));

        let is_rw = |link: Link| matches!(link.reason, Reason::Missed { both_wrote: None, .. });
        let mut links: Vec<Link> = Vec::new();
        for (at, &link) in all.iter().enumerate() {
            // Two `rw` in a row would be another anomaly than the one that is named.
            let keeps_shape = |joined: &Link| !is_rw(*joined) || !is_rw(all[(at + 1) % all.len()]);
            let joined = links.last().and_then(|&last| self.join(last, link));
            match joined.filter(|joined| keeps_shape(joined) || cycle.shape() == Shape::G2Item) {
                Some(joined) => *links.last_mut().expect("it was joined to the last") = joined,
                None => links.push(link),
            }
        }
        let first = (0..links.len()).min_by_key(|&at| links[at].from).unwrap_or(0);
        links.rotate_left(first);
        links
    }

    /// The first gap of a select that one of `links` says was filled.
    pub fn phantom(self, links: &[Link]) -> Option<StepId> {
        links.iter().find_map(|link| match link.reason {
            Reason::Missed { read, .. } if self.txns.step(read).access == Access::Gap => Some(read),
            _ => None,
        })
    }

    /// One link in place of two on the same key, if the history shows it just as plainly.
    fn join(self, first: Link, second: Link) -> Option<Link> {
        let txns = self.txns;
        let place = |step: StepId| self.versions.lists.places[step as usize];
        let same_key = |a, b| txns.step(a).key == txns.step(b).key;
        let is_listed = |next: Successor| matches!(next.proof, Proof::Listed | Proof::Unread);
        let reason = match (first.reason, second.reason) {
            (Reason::Saw { write, read: between, updates }, Reason::Saw { write: update, read, .. })
                if txns.datatype == Datatype::Register && same_key(between, update) =>
            {
                Reason::Saw { write, read, updates: updates + 1 }
            }
            (Reason::Missed { read, version, both_wrote: None, .. }, Reason::Replaced { next, .. })
                if is_listed(next) && same_key(read, next.write) && place(read) < place(next.write) =>
            {
                Reason::Missed { read, version, next, both_wrote: None }
            }
            (Reason::Replaced { write, next: between }, Reason::Replaced { next, .. })
                if is_listed(between)
                    && is_listed(next)
                    && same_key(write, next.write)
                    && place(write) < place(next.write) =>
            {
                Reason::Replaced { write, next }
            }
            (Reason::Replaced { write, next }, Reason::Saw { read, .. })
                if is_listed(next) && same_key(write, read) && place(write) <= place(read) =>
            {
                Reason::Saw { write, read, updates: 0 }
            }
            _ => return None,
        };
        (first.from != second.to).then_some(Link { from: first.from, to: second.to, reason })
    }

    /// Edges carry no reasons, to stay small, so those of the few that are told are derived again.
    fn reason(self, hop: Hop) -> Option<Reason> {
        match hop.kind {
            Kind::Wr => {
                (self.reads(hop.to).find(|(_, version)| self.txns.steps_of(hop.from).contains(version)))
                    .map(|(read, write)| Reason::Saw { write, read, updates: 0 })
            }
            Kind::Rw => self.missed(hop),
            Kind::Ww | Kind::CleanWw | Kind::IsolatedWw => self.replaced(hop).or_else(|| self.missed(hop)),
            Kind::Process => Some(Reason::Process),
            Kind::Realtime | Kind::Relay => Some(Reason::Realtime),
        }
    }

    /// The reads of a transaction that saw a version.
    fn reads(self, txn: Txn) -> impl Iterator<Item = (StepId, Version)> {
        let seen = self.txns.steps_of(txn).map(move |read| (read, self.versions.seen[read as usize]));
        seen.filter(|&(_, version)| version != NONE)
    }

    /// The successors of `version` that can account for `hop`.
    fn later(self, version: Version, hop: Hop) -> impl Iterator<Item = Successor> {
        let successors = self.successors.of(version).iter().copied();
        successors
            .filter(move |next| self.txns.step(next.write).txn == hop.to && next.proof.order() <= hop.order)
    }

    fn missed(self, hop: Hop) -> Option<Reason> {
        self.reads(hop.from).find_map(|(read, version)| {
            self.later(version, hop).find_map(|next| {
                let both_wrote =
                    if hop.kind == Kind::Rw { None } else { Some(self.txns.conflict(read, next.write)?) };
                Some(Reason::Missed { read, version, next, both_wrote })
            })
        })
    }

    fn replaced(self, hop: Hop) -> Option<Reason> {
        self.txns.steps_of(hop.from).find_map(|write| {
            let next =
                self.later(write, hop).find(|&next| ww_kind(self.txns, write, next) == Some(hop.kind))?;
            Some(Reason::Replaced { write, next })
        })
    }
}
