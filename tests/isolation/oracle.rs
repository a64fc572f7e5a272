//! Serializability and snapshot isolation by their operational definitions: try every schedule.
//! It knows nothing of dependencies or cycles.

use chaos::checker::Consistency::{self, *};
use chaos::history::Outcome;
use rustc_hash::FxHashSet;

use crate::simulation::{Run, Step, Store, Txn};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Phase {
    Waiting,
    Running(Store),
    Committed,
}

struct Search<'a> {
    run: &'a Run,
    level: Consistency,
    phases: Vec<Phase>,
    tried: FxHashSet<(Vec<Phase>, Store)>,
}

pub fn satisfies(run: &Run, level: Consistency) -> bool {
    Search { run, level, phases: vec![Phase::Waiting; run.txns.len()], tried: FxHashSet::default() }
        .completes(&Store::default())
}

impl Search<'_> {
    /// A transaction that timed out may commit, or stay waiting.
    fn completes(&mut self, store: &Store) -> bool {
        let phases = || self.run.txns.iter().zip(&self.phases);
        if phases().all(|(txn, phase)| txn.outcome != Outcome::Ok || *phase == Phase::Committed)
            && !phases().any(|(_, phase)| matches!(phase, Phase::Running(_)))
        {
            return true;
        }
        self.tried.insert((self.phases.clone(), store.clone()))
            && (0..self.phases.len()).any(|id| {
                let Some((phase, store)) = self.advance(id, store) else { return false };
                let before = std::mem::replace(&mut self.phases[id], phase);
                let completes = self.completes(&store);
                self.phases[id] = before;
                completes
            })
    }

    fn advance(&self, id: usize, store: &Store) -> Option<(Phase, Store)> {
        let txn = &self.run.txns[id];
        let commit = || {
            let mut store = store.clone();
            txn.writes().for_each(|(key, value)| store[key].push(value));
            (Phase::Committed, store)
        };
        match &self.phases[id] {
            Phase::Waiting if self.may_begin(txn, store) => {
                let serial = matches!(
                    self.level,
                    RepeatableRead | Serializable | StrongSessionSerializable | StrictSerializable
                );
                // Nothing is gained by staying open unless a transaction both reads and writes.
                let atomic = serial
                    || txn.outcome == Outcome::Info
                    || [0, txn.steps.len()].contains(&txn.writes().count());
                Some(if atomic { commit() } else { (Phase::Running(store.clone()), store.clone()) })
            }
            // The first committer wins.
            Phase::Running(snapshot) => txn.writes().all(|(key, _)| snapshot[key] == store[key]).then(commit),
            _ => None,
        }
    }

    fn may_begin(&self, txn: &Txn, store: &Store) -> bool {
        let awaits = |other: &Txn| {
            let ended = other.outcome == Outcome::Ok && other.end < txn.call;
            match self.level {
                StrongSnapshotIsolation | StrictSerializable => ended,
                StrongSessionSnapshotIsolation | StrongSessionSerializable => {
                    ended && other.process == txn.process
                }
                _ => false,
            }
        };
        let mut others = self.run.txns.iter().zip(&self.phases);
        others.all(|(other, phase)| *phase == Phase::Committed || !awaits(other))
            && match txn.outcome {
                Outcome::Ok => self.reads_match(txn, store.clone()),
                Outcome::Info => true,
                Outcome::Fail => false,
            }
    }

    fn reads_match(&self, txn: &Txn, mut view: Store) -> bool {
        let mut own = Store::default();
        let allows_phantom = |at| self.level == RepeatableRead && txn.select_at(at).is_some();
        txn.steps.iter().enumerate().all(|(at, step)| match step {
            Step::Read(key, list) if list.is_empty() && own[*key].is_empty() && allows_phantom(at) => true,
            Step::Read(key, list) if self.run.lists => *list == view[*key],
            Step::Read(key, list) => list.last() == view[*key].last(),
            Step::Write(key, value) => {
                view[*key].push(*value);
                own[*key].push(*value);
                true
            }
        })
    }
}
