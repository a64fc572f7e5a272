//! A compare-and-set register, and a mutex, which is a register of two values.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::engine::{Guidance, OpClass, Role, Rules, Supply, UNLIMITED};
use super::part::{KeyVerdict, ObjectKind, Part};
use super::witness::{Describe, decide};
use crate::history::{Error, Outcome, Value};

pub struct CasRegister;
pub struct Mutex;

const READ_OF_NIL: &str = "Knossos lets a read of nil match any value, but chaos takes it to mean that the \
                           register was empty. If this client reports nil when it has learned nothing, \
                           record such a read as `fail`.";

/// A value's number. A small integer is its own, so that millions of unique ones need no table.
type Code = u32;
const FIRST_LISTED: Code = 1 << 31;
const ANY: Code = Code::MAX;

/// A write needs `ANY`, and a read leaves what it needs.
#[derive(PartialEq, Eq, Hash)]
struct RegisterOp {
    needs: Code,
    leaves: Code,
}

struct RegisterRules<F> {
    initial: Code,
    /// See [`Describe`].
    was: &'static str,
    show: F,
}

impl ObjectKind for CasRegister {
    fn check(&self, part: &Part) -> Result<KeyVerdict, Error> {
        let mut buffer = Vec::new();
        let mut listed = IndexSet::<Value, FxBuildHasher>::default();
        let mut code = |value| match Value::as_i64(value).and_then(|int| Code::try_from(int).ok()) {
            Some(small @ ..FIRST_LISTED) => small,
            _ => FIRST_LISTED + listed.insert_full(value).0 as Code,
        };
        let initial = code(
            part.settings.initial.as_ref().map_or(Value::NULL, |json| Value::from_json(json, &mut buffer)),
        );
        let timeline = part.timeline(|op| {
            let (needs, leaves) = match op.f() {
                "read"
                    if !part.settings.independent
                        && op.call_value().tuple().is_some_and(|[_, value]| value.is_null()) =>
                {
                    return Err(op.reject("its call looks like [key, null]; if so, add --independent"));
                }
                "read" if op.outcome() != Outcome::Ok => return Ok(None),
                "read" => [code(part.result(op)?); 2].into(),
                "write" => (ANY, code(part.argument(op))),
                "cas" => match part.argument(op).tuple() {
                    Some([old, new]) => (code(old), code(new)),
                    None => return Err(op.reject("the value of a `cas` is [old, new]")),
                },
                _ => return Err(op.reject("cas-register has `read`, `write` and `cas`")),
            };
            Ok((needs != leaves || op.outcome() == Outcome::Ok).then_some(RegisterOp { needs, leaves }))
        })?;
        let show = |code: Code| match code.checked_sub(FIRST_LISTED) {
            Some(place) => listed[place as usize].to_string(),
            None => code.to_string(),
        };
        let mut finding = decide(part, &RegisterRules { initial, was: "the register was", show }, &timeline);
        if let KeyVerdict::Invalid(anomalies) = &mut finding
            && part.is_foreign()
            && let Some(shown) = anomalies[0].first_shown_by()
            && let Ok(place) = timeline.steps.binary_search_by_key(&shown.index, |step| step.call.into())
        {
            let culprit = &timeline.steps[place];
            let (op, needed) = (part.op(culprit.id), show(culprit.op.needs));
            let is_first = timeline.returned(timeline.position(culprit.call)).next().is_none();
            if op.f() == "read" && part.result(op)?.is_null() {
                anomalies[0].steps.push(READ_OF_NIL.to_owned());
            } else if is_first && part.settings.initial.is_none() {
                let hint = format!("If the register starts as {needed}, say so with --initial.");
                anomalies[0].steps.push(hint);
            }
        }
        Ok(finding)
    }
}

impl ObjectKind for Mutex {
    fn check(&self, part: &Part) -> Result<KeyVerdict, Error> {
        let held = part.settings.initial.as_ref().map_or(Some(false), serde_json::Value::as_bool);
        let held =
            held.ok_or_else(|| Error::Settings("for a mutex, --initial is true (held) or false".to_owned()))?;
        let timeline = part.timeline(|op| match op.f() {
            "acquire" => Ok(Some(RegisterOp { needs: 0, leaves: 1 })),
            "release" => Ok(Some(RegisterOp { needs: 1, leaves: 0 })),
            _ => Err(op.reject("mutex has `acquire` and `release`")),
        })?;
        let show = |code| if code == 0 { "free" } else { "held" }.to_owned();
        Ok(decide(part, &RegisterRules { initial: held.into(), was: "the lock was", show }, &timeline))
    }
}

impl<F: Fn(Code) -> String> Describe for RegisterRules<F> {
    fn was(&self) -> &'static str {
        self.was
    }

    fn show(&self, state: &Code, _culprit: &RegisterOp) -> Option<String> {
        Some((self.show)(*state))
    }

    fn expects(&self, op: &RegisterOp) -> Option<Code> {
        (op.needs != ANY).then_some(op.needs)
    }
}

/// One link of a chain that is being traced back from the value that it must leave.
struct ChainLink {
    needs: Code,
    class: OpClass,
    /// The link that follows it.
    next: usize,
    cost: usize,
}

impl<F: Fn(Code) -> String> Rules for RegisterRules<F> {
    type State = Code;
    type Op = RegisterOp;

    fn initial(&self) -> Code {
        self.initial
    }

    #[inline]
    fn step(&self, state: &Code, op: &RegisterOp) -> Option<Code> {
        (op.needs == *state || op.needs == ANY).then_some(op.leaves)
    }

    #[inline]
    fn role(&self, op: &RegisterOp) -> Role {
        match op.needs {
            ANY => Role::Overwrite,
            needs if needs == op.leaves => Role::Read,
            _ => Role::Conditional,
        }
    }

    fn leaves(&self, op: &RegisterOp) -> Option<Code> {
        Some(op.leaves)
    }

    fn guidance(&self) -> Guidance {
        Guidance::Complete
    }

    fn tags(&self, op: &RegisterOp) -> impl IntoIterator<Item = u64> {
        [op.leaves.into()]
    }

    /// Every path without a loop to the value that `goal` needs, from `state` or from a write.
    fn guide(
        &self,
        state: Option<&Code>,
        goal: &RegisterOp,
        supply: &Supply<RegisterOp>,
        offer: &mut impl FnMut(&[OpClass]),
    ) {
        if supply.tagged(goal.needs.into()).next().is_none() {
            return;
        }
        let mut links = vec![ChainLink { needs: goal.needs, class: 0, next: 0, cost: 0 }];
        // A value from which a path costs nothing needs no second path.
        let mut free = FxHashSet::default();
        let mut at = 0;
        while let Some(&ChainLink { needs: value, cost, .. }) = links.get(at) {
            for class in supply.tagged(value.into()) {
                if !supply.work(1) {
                    return;
                }
                let (needs, left) = (supply.op(class).needs, supply.left(class));
                let cost = cost + usize::from(left != UNLIMITED);
                let onward = std::iter::successors(Some(at), |&link| Some(links[link].next))
                    .take_while(|&link| link != 0);
                let loops = || needs == goal.needs || onward.clone().any(|link| links[link].needs == needs);
                if left == 0 || free.contains(&needs) || loops() || !supply.affords(cost) {
                    continue;
                }
                if needs == ANY || Some(&needs) == state {
                    offer(
                        &[class].into_iter().chain(onward.map(|link| links[link].class)).collect::<Vec<_>>(),
                    );
                }
                free.extend((cost == 0).then_some(needs));
                if needs != ANY {
                    links.push(ChainLink { needs, class, next: at, cost });
                }
            }
            at += 1;
        }
    }
}
