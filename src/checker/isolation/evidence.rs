//! What a history shows with no search: its flaws, and the cycles among its known dependencies.

use std::cell::OnceCell;

use super::direct::Flaws;
use super::effort::{Effort, GRAPH, Stop};
use super::graph::Graph;
use super::levels::{Class, Rule};
use super::transactions::{Datatype, StepId, Transactions};
use super::versions::{Slot, Successors, Supposition, Versions};
use super::visibility::{self, Breach};
use super::{dependencies, lists, registers};

pub(super) struct Evidence<'a> {
    pub txns: &'a Transactions<'a>,
    pub flaws: Flaws<'a>,
    pub versions: Versions,
    supposed: &'a [Supposition],
    class: Class,
    successors: OnceCell<Successors>,
    graph: OnceCell<Graph>,
}

impl<'a> Evidence<'a> {
    /// `class` matters only if an element is appended twice: at the lowest, a read may show the one that failed.
    pub fn new(txns: &'a Transactions<'a>, supposed: &'a [Supposition], class: Class) -> Self {
        let mut flaws = Flaws::new(txns);
        let versions = match txns.datatype {
            Datatype::List => lists::versions(txns, supposed, class, &mut flaws),
            Datatype::Register => registers::versions(txns, supposed, &mut flaws),
        };
        flaws.audit(&versions);
        Self { txns, flaws, versions, supposed, class, successors: OnceCell::new(), graph: OnceCell::new() }
    }

    pub fn successors(&self) -> &Successors {
        self.successors.get_or_init(|| match self.txns.datatype {
            Datatype::List => lists::successors(self.txns, &self.versions, self.supposed),
            Datatype::Register => registers::successors(self.txns, &self.versions, self.supposed),
        })
    }

    /// The successors, if they are read off lists and so hold at every level.
    pub fn appends(&self) -> Option<&Successors> {
        (self.txns.datatype == Datatype::List).then(|| self.successors())
    }

    /// The graph is dear, so it is built only when a pass has become doubtful.
    pub fn graph(&self, effort: &Effort) -> Result<&Graph, Stop> {
        effort.fits(self.txns.bytes(GRAPH))?;
        Ok(self.graph.get_or_init(|| dependencies::graph(self.txns, &self.versions, self.successors())))
    }

    pub fn has_graph(&self) -> bool {
        self.graph.get().is_some()
    }

    /// How a weak `rule` is broken. The history must have no flaw that it forbids.
    pub fn breach(&self, rule: Rule, effort: &mut Effort) -> Result<Option<Breach>, Stop> {
        visibility::breach(self.txns, &self.versions, self.appends(), rule, effort)
    }

    /// `false` is a proof only once nothing is open: for a weak rule the sources of values, and for a
    /// strong one also the order of writes.
    pub fn breaks(&self, rule: Rule, effort: &mut Effort) -> Result<bool, Stop> {
        Ok(self.flaws.break_rule(rule)
            || match rule.is_strong() {
                true => self.graph(effort)?.knots(rule).is_some(),
                false => self.breach(rule, effort)?.is_some(),
            })
    }

    /// The writes that could account for an open slot, the likeliest first.
    pub fn candidates(&self, Slot { read, at }: Slot) -> Vec<StepId> {
        let txns = self.txns;
        if txns.datatype == Datatype::Register {
            let mut writes: Vec<StepId> = registers::candidates(txns, read).collect();
            let earlier = writes.partition_point(|&write| write < read);
            writes[..earlier].reverse();
            return writes;
        }
        let element = txns.elements(read).nth(at as usize).expect("a slot is an element of its read");
        let mut writes = lists::candidates(txns, txns.step(read).key, element, self.class);
        writes.rotate_left(txns.elements(read).take(at as usize).filter(|&other| other == element).count());
        writes
    }
}

/// Whether the history breaks `rule` in the case that is `supposed`, as far as shows with no search.
pub(super) fn breaks_if(
    txns: &Transactions,
    supposed: &[Supposition],
    rule: Rule,
    effort: &mut Effort,
) -> Result<bool, Stop> {
    // Gathering the evidence takes several passes, and has a fixed cost even for a few transactions.
    effort.spend(16 * txns.size() + 500)?;
    Evidence::new(txns, supposed, rule.class).breaks(rule, effort)
}
