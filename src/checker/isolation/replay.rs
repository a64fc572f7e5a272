//! The proof of a pass: run the transactions in the order that was found, and compare every read.
//! It knows nothing of the search, so a bug there cannot pass a bad history.

use rustc_hash::FxHashMap;

use super::levels::{Class, Order, Rule};
use super::transactions::{Datatype, Transactions, Txn};
use crate::history::{Outcome, Value};

/// What happens next in a schedule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// The transaction takes its snapshot, and does all its reads there.
    Begin(Txn),
    /// Its writes take effect.
    Commit(Txn),
}

/// Whether `schedule` is a run that `rule` allows, of every `ok` transaction and of none that failed,
/// in which each read returns what it did in the history.
pub(super) fn confirms(txns: &Transactions, rule: Rule, schedule: impl Iterator<Item = Action>) -> bool {
    // For each key, all that was written to it, and when that last changed.
    let mut store: Vec<(Vec<Value>, u32)> = vec![(Vec::new(), 0); txns.keys.len()];
    let mut began = vec![0; txns.count() as usize];
    let mut committed = vec![false; txns.count() as usize];
    // The latest call of a transaction that has begun: in each process, or in all.
    let mut latest_calls: FxHashMap<u32, u64> = FxHashMap::default();
    for (now, action) in (1..).zip(schedule) {
        let (Action::Begin(txn) | Action::Commit(txn)) = action;
        let (op, began) = (txns.txn(txn), &mut began[txn as usize]);
        let steps = txns.steps_of(txn).map(|id| (id, txns.step(id)));
        let writes = steps.clone().map(|(_, step)| step).filter(|step| step.is_write());
        let latest_call =
            latest_calls.entry(if rule.order == Order::Process { op.process() } else { 0 }).or_default();
        if action == Action::Begin(txn) {
            if std::mem::replace(began, now) != 0 || op.outcome() == Outcome::Fail {
                return false;
            }
            *latest_call = op.index().max(*latest_call);
            for (id, step) in steps {
                let values = &mut store[step.key as usize].0;
                match txns.datatype {
                    _ if step.is_write() => values.push(step.value),
                    Datatype::List if txns.elements(id).eq(values.iter().copied()) => {}
                    Datatype::Register if step.value == values.last().copied().unwrap_or(Value::NULL) => {}
                    _ => return false,
                }
            }
            for step in writes {
                store[step.key as usize].0.pop();
            }
            continue;
        }
        let overlaps = match rule.class {
            Class::Serial => *began != now - 1,
            _ => writes.clone().any(|step| store[step.key as usize].1 > *began),
        };
        let is_overtaken =
            op.outcome() == Outcome::Ok && op.return_index().is_some_and(|end| end < *latest_call);
        let is_repeated = std::mem::replace(&mut committed[txn as usize], true);
        if *began == 0 || is_repeated || overlaps || is_overtaken && rule.order != Order::None {
            return false;
        }
        for step in writes {
            store[step.key as usize].0.push(step.value);
            store[step.key as usize].1 = now;
        }
    }
    txns.ops().all(|(txn, op)| committed[txn as usize] || op.outcome() != Outcome::Ok)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Action::{Begin, Commit};
    use super::*;
    use crate::checker::Budget;
    use crate::checker::Consistency::{self, *};
    use crate::checker::isolation::effort::Effort;
    use crate::checker::isolation::grammar::Grammar;
    use crate::history::Builder;

    #[test]
    fn only_a_legal_schedule_is_confirmed() {
        let mut history = Builder::new();
        let (write, update) = (json!([["w", "x", 1]]), json!([["r", "y", null], ["w", "x", 2]]));
        history.call(0, "txn", &write).ok(0, &write).call(1, "txn", &update).ok(1, &update);
        history.call(1, "txn", json!([["w", "y", 3]])).ok(1, json!([["w", "y", 3]]));
        history.call(2, "txn", json!([["w", "z", 4]])).fail(2);
        let (history, budget) = (history.finish().unwrap(), Budget::default());
        let txns = Grammar::RwRegister.parse(&history, Effort::new(&budget)).unwrap().unwrap();
        let replays = |level: Consistency, schedule: &[Action]| {
            confirms(&txns, Rule::of(level).unwrap(), schedule.iter().copied())
        };
        let serial = |order: &[Txn]| Vec::from_iter(order.iter().flat_map(|&txn| [Begin(txn), Commit(txn)]));

        assert!(replays(StrictSerializable, &serial(&[0, 1, 2])));
        assert!(replays(StrongSessionSerializable, &serial(&[1, 0, 2])));
        assert!(!replays(StrictSerializable, &serial(&[1, 0, 2])));
        for wrong in [&[0, 2, 1][..], &[0, 1], &[0, 1, 2, 3], &[0, 1, 2, 0]] {
            assert!(!replays(Serializable, &serial(wrong)), "{wrong:?}");
        }
        let nested = [Begin(0), Commit(0), Begin(1), Begin(2), Commit(2), Commit(1)];
        assert!(replays(SnapshotIsolation, &nested));
        assert!(!replays(StrongSessionSnapshotIsolation, &nested) && !replays(Serializable, &nested));
        assert!(!replays(
            SnapshotIsolation,
            &[Begin(1), Begin(0), Commit(0), Commit(1), Begin(2), Commit(2)]
        ));
    }
}
