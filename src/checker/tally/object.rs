//! The operations on one set or counter, and which of its reads are final.

use rustc_hash::FxHashSet;

use crate::checker::{Anomaly, Consistency, Judgement, Picture, Settings, doubts, keys};
use crate::history::{Error, History, Note, Op, Outcome, Value};

/// The position of something that is not known to have happened.
pub const NEVER: u64 = u64::MAX;

/// Operations with their values, in the order of their calls.
pub struct TallyOps<'h> {
    pub history: &'h History,
    pub adds: Vec<(Op<'h>, Value<'h>)>,
    /// Only those that are `ok`.
    pub reads: Vec<TallyRead<'h>>,
    /// Final reads that did not succeed, and that no other on the same node makes up for.
    missed: Vec<Op<'h>>,
}

#[derive(Clone, Copy)]
pub struct TallyRead<'h> {
    pub op: Op<'h>,
    pub value: Value<'h>,
    /// It must be fresh at every level.
    pub is_final: bool,
    /// It is from before the final reads, so what it saw must be in them even if consistency is eventual. Final
    /// reads do not bind each other, since an add that timed out may be reaching the nodes between them.
    pub is_early: bool,
}

/// Where an operation went: its node or, if the history does not say, its process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ReadSite<'h> {
    Node(&'h str),
    Process(u32),
}

impl<'h> ReadSite<'h> {
    pub fn of(op: Op<'h>) -> Self {
        op.node().map_or(Self::Process(op.process()), Self::Node)
    }
}

impl<'h> TallyOps<'h> {
    pub fn new(
        history: &'h History,
        ops: impl Iterator<Item = Op<'h>>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let (mut adds, mut reads, mut missed) = (Vec::new(), Vec::new(), Vec::new());
        for op in ops {
            match op.f() {
                // The second is Maelstrom's word.
                "add" | "broadcast" => adds.push((op, keys::argument(op, settings.independent))),
                "read" if op.outcome() == Outcome::Ok => {
                    let value = keys::result(op, settings.independent)?;
                    reads.push(TallyRead { op, value, is_final: false, is_early: true });
                }
                "read" => missed.push(op),
                _ => return Err(op.reject(format!("{} has `add` and `read`", settings.model))),
            }
        }
        let mut object = Self { history, adds, reads, missed };
        object.choose_finals(settings);
        Ok(object)
    }

    fn choose_finals(&mut self, settings: &Settings) {
        let notes = self.history.notes();
        let is_marked = |op: Op| op.field("final?").and_then(Value::as_bool) == Some(true);
        let mut sites = FxHashSet::default();
        if let Some(healed) = notes.iter().rfind(|at| at.note == Note::FinalReads) {
            for read in self.reads.iter_mut().rev().take_while(|read| read.op.index() > healed.index) {
                (read.is_final, read.is_early) = (sites.insert(ReadSite::of(read.op)), false);
            }
            self.missed.retain(|op| op.index() > healed.index);
        } else {
            for read in self.reads.iter_mut().filter(|read| is_marked(read.op)) {
                (read.is_final, read.is_early) = (true, false);
                sites.insert(ReadSite::of(read.op));
            }
            let last_reads_failed = self.last_reads_failed(settings);
            self.missed.retain(|&op| is_marked(op));
            // A run of chaos that has no note of its final reads was stopped before them.
            let is_run = settings.final_reads || doubts::is_run(self.history);
            if let Some(last) = self.reads.last_mut().filter(|_| !is_run && sites.is_empty()) {
                last.is_final = self.missed.is_empty() && !last_reads_failed;
            }
        }
        self.missed.retain(|&op| !sites.contains(&ReadSite::of(op)));
    }

    /// Whether reads were called after the last add and none succeeded, in a history that is said to be
    /// eventually consistent. Those were its final reads, and an earlier one may rightly be stale.
    fn last_reads_failed(&self, settings: &Settings) -> bool {
        let last_add = self.adds.last().map(|(add, _)| add.id());
        settings.consistency == Some(Consistency::Eventual)
            && self.reads.last().map(|read| read.op.id()) < last_add
            && self.missed.last().map(|read| read.id()) > last_add
    }

    pub fn finals(&self) -> impl Iterator<Item = &TallyRead<'h>> {
        self.reads.iter().filter(|read| read.is_final)
    }

    /// Holds a pass to its final reads, without which `lost` things could go unseen.
    pub fn pass_if_read(&self, mut pass: Judgement, lost: &str) -> Judgement {
        if self.finals().next().is_none() {
            return Judgement::unknown(format!("No final read succeeded, so lost {lost} could go unseen."));
        }
        if let Some(node) = self.missed.iter().find_map(|op| op.node()) {
            return Judgement::unknown(format!(
                "No final read on {node} succeeded, so {lost} lost there could go unseen."
            ));
        }
        // With no node named, a later process may have been the same client, trying again.
        if !self.missed.is_empty() {
            pass.notes.push(format!("Final reads that did not succeed: {}.", self.missed.len()));
        }
        pass
    }

    /// An anomaly that `culprit` is the first to show.
    pub fn anomaly(
        &self,
        name: &str,
        summary: &str,
        culprit: Op<'h>,
        others: impl IntoIterator<Item = Op<'h>>,
    ) -> Anomaly {
        let picture = Picture::Timeline { culprit: culprit.index(), legal: Vec::new() };
        Anomaly::new(self.history, name, sentence(summary), others.into_iter().chain([culprit]), picture)
    }
}

/// When an operation is known to have taken effect by: the position of its `ok`, or else [`NEVER`].
pub fn acknowledged(op: Op) -> u64 {
    op.return_index().filter(|_| op.outcome() == Outcome::Ok).unwrap_or(NEVER)
}

/// What sentences call an operation: `the read on n3 (#12)`.
pub fn describe(op: Op) -> String {
    match op.node() {
        Some(node) => format!("the {} on {node} (#{})", op.f(), op.index()),
        None => format!("the {} by process {} (#{})", op.f(), op.process_name(), op.index()),
    }
}

/// `clause` with a capital letter and a full stop.
pub fn sentence(clause: &str) -> String {
    let (first, rest) = clause.split_at(clause.ceil_char_boundary(1));
    format!("{}{rest}.", first.to_uppercase())
}
