//! A lock under a lease. Each grant has a token, and its holder writes that token to the value that the lock guards.
//!
//! A lease may run out under a holder, so two clients may well both think that they hold the lock. What must
//! not happen is that the older one acts on it after the newer one has: the guarded value must never go back.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::anomalies::{Anomalies, Testimony};
use super::follow::bytes_of;
use super::{Follower, Halt, Subject};
use crate::checker::Judgement;
use crate::checker::doubts::thin_pass;
use crate::checker::tally::describe;
use crate::history::{Error, Op, Outcome};

/// Tokens that must only rise, each with the operation that has it.
#[derive(Default)]
struct Ratchet<'h> {
    /// The highest that an operation has ended with.
    highest: Option<(i64, Op<'h>)>,
    /// The operations that have begun. Those below `highest` are forgotten.
    begun: BTreeMap<i64, Op<'h>>,
}

impl<'h> Ratchet<'h> {
    /// Whether `token` is new.
    fn raise(&mut self, token: i64, op: Op<'h>) -> bool {
        let rises = self.highest.is_none_or(|(highest, _)| token > highest);
        if rises {
            self.highest = Some((token, op));
            self.begun = self.begun.split_off(&token);
        }
        rises
    }

    fn above(&self, token: Option<i64>) -> Option<(i64, Op<'h>)> {
        self.highest.filter(|(highest, _)| Some(*highest) > token)
    }
}

pub struct LockFollower<'s, 'h> {
    subject: &'s Subject<'h>,
    grants: Ratchet<'h>,
    guarded: Ratchet<'h>,
    /// The open reads, by the token that they will return, if no write of it has begun.
    awaiting: FxHashMap<i64, Vec<usize>>,
    /// How many holders are known to have written.
    holders: u64,
    /// How many writes failed that came too late.
    fenced_off: u64,
    anomalies: Anomalies<'h>,
}

impl<'s, 'h> LockFollower<'s, 'h> {
    pub fn new(subject: &'s Subject<'h>) -> Self {
        let (grants, guarded, awaiting, holders, fenced_off) = Default::default();
        let anomalies = Anomalies::new(subject.history);
        Self { subject, grants, guarded, awaiting, holders, fenced_off, anomalies }
    }

    /// `None` if nothing had been written.
    fn token_read(&self, op: Op<'h>) -> Result<Option<i64>, Error> {
        if self.subject.result(op)?.is_null() { Ok(None) } else { token_of(self.subject, op).map(Some) }
    }

    fn begin_grant(&mut self, op: Op<'h>, token: i64) {
        if let Some((higher, earlier)) = self.grants.above(Some(token)) {
            self.anomalies.add("token-went-back", || {
                let (later, earlier_name) = (describe(op), describe(earlier));
                let summary =
                    format!("{later} got token {token}, after {earlier_name} had got token {higher}");
                Testimony::plain(summary, op, [earlier])
            });
        } else if let Some(other) = self.grants.begun.insert(token, op) {
            self.anomalies.add("duplicate-token", || {
                let summary = format!("{} and {} both got token {token}", describe(other), describe(op));
                Testimony::plain(summary, op, [other])
            });
        }
    }

    fn begin_write(&mut self, op: Op<'h>, token: i64) {
        match (op.outcome(), self.guarded.above(Some(token))) {
            (Outcome::Fail, newer) => return self.fenced_off += u64::from(newer.is_some()),
            (Outcome::Ok, Some(newer)) => {
                self.anomalies.add("stale-holder", || stale_holder(self.subject, (token, op), newer, None));
            }
            // It took effect if an open read returns it. A later read that does is a value that went back.
            (Outcome::Info, Some(newer)) => {
                if let Some(reads) = self.awaiting.remove(&token) {
                    let read = self.subject.history.op(reads[0]);
                    self.anomalies
                        .add("stale-holder", || stale_holder(self.subject, (token, op), newer, Some(read)));
                }
            }
            (_, None) => {}
        }
        self.guarded.begun.entry(token).or_insert(op);
        self.awaiting.remove(&token);
    }

    fn begin_read(&mut self, op: Op<'h>, token: Option<i64>) {
        match (self.guarded.above(token), token) {
            (Some(newer), _) if self.subject.is_linearizable() => {
                self.anomalies.add("value-went-back", || value_went_back(self.subject, (token, op), newer));
            }
            (None, Some(token)) if !self.guarded.begun.contains_key(&token) => {
                self.awaiting.entry(token).or_default().push(op.id());
            }
            _ => {}
        }
    }

    fn end_read(&mut self, op: Op<'h>, token: i64) {
        if self.awaiting.get(&token).is_some_and(|reads| reads.contains(&op.id())) {
            self.anomalies.add("garbage-read", || {
                let summary =
                    format!("{} returned token {token}, which no write can have put there", describe(op));
                Testimony::plain(summary, op, find(self.subject, "write", token, op))
            });
        } else {
            self.holders += u64::from(self.guarded.raise(token, op));
        }
    }
}

impl<'h> Follower<'h> for LockFollower<'_, 'h> {
    fn call(&mut self, op: Op<'h>) -> Result<(), Halt> {
        match (op.f(), op.outcome()) {
            ("acquire", Outcome::Ok) => self.begin_grant(op, token_of(self.subject, op)?),
            ("write", _) => self.begin_write(op, token_of(self.subject, op)?),
            ("read", Outcome::Ok) => self.begin_read(op, self.token_read(op)?),
            ("acquire" | "read" | "release", _) => {}
            _ => return Err(op.reject("lock has `acquire`, `write`, `release` and `read`").into()),
        }
        Ok(())
    }

    fn acknowledge(&mut self, op: Op<'h>) -> Result<(), Halt> {
        match op.f() {
            "acquire" => drop(self.grants.raise(token_of(self.subject, op)?, op)),
            "write" => self.holders += u64::from(self.guarded.raise(token_of(self.subject, op)?, op)),
            "read" => self.token_read(op)?.into_iter().for_each(|token| self.end_read(op, token)),
            _ => {}
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        bytes_of::<(i64, Op)>(self.grants.begun.len() + self.guarded.begun.len() + 2 * self.awaiting.len())
    }

    fn finish(self) -> Result<Judgement, Halt> {
        let mut pass = Judgement::valid(format!(
            "Holders that wrote: {}; none did so after a later one, and the tokens only rose.",
            self.holders
        ));
        if self.fenced_off > 0 {
            pass.notes.push(format!("Writes that came too late, and were refused: {}.", self.fenced_off));
        }
        if self.holders < 2 {
            pass = thin_pass(
                self.subject.history,
                pass,
                "Fewer than two holders wrote, so none could be too late.",
            );
        }
        Ok(self.anomalies.conclude(&["stale-holder"], pass))
    }
}

fn token_of<'h>(subject: &Subject<'h>, op: Op<'h>) -> Result<i64, Error> {
    let token = if op.f() == "write" { subject.argument(op) } else { subject.result(op)? };
    token.as_i64().ok_or_else(|| op.reject("a lock's token is an integer; `--model mutex` needs none"))
}

/// The last `f` with this token that began before `before` ended, for a witness.
fn find<'h>(subject: &Subject<'h>, f: &str, token: i64, before: Op) -> Option<Op<'h>> {
    let has_token = |op: &Op<'h>| op.f() == f && token_of(subject, *op).ok() == Some(token);
    let earlier = subject.ops().take_while(|op| Some(op.index()) < before.return_index());
    earlier.filter(|op| op.outcome() == Outcome::Ok || f == "write").filter(has_token).last()
}

fn shown_by((token, op): (i64, Op)) -> String {
    format!("{} {} token {token}", describe(op), if op.f() == "read" { "saw" } else { "wrote" })
}

/// `proof` is a read that saw the stale write, if that timed out.
fn stale_holder<'h>(
    subject: &Subject<'h>,
    stale: (i64, Op<'h>),
    newer: (i64, Op<'h>),
    proof: Option<Op<'h>>,
) -> Testimony<'h> {
    let grants =
        [stale, newer].map(|(token, op)| find(subject, "acquire", token, op).map(|grant| (token, grant)));
    let granted = |(token, grant)| format!("{} got the lock, with token {token}", describe(grant));
    let effect = proof.map_or("it succeeded".to_owned(), |read| format!("{} saw it", describe(read)));
    let steps = grants.into_iter().flatten().map(granted).chain([
        shown_by(newer),
        format!("only then did {} begin, with the old token {}, and {effect}", describe(stale.1), stale.0),
    ]);
    let summary = format!("the lock did not exclude: {}, after {}", shown_by(stale), shown_by(newer));
    let others = grants.into_iter().flatten().map(|(_, grant)| grant).chain([newer.1]).chain(proof);
    Testimony::plain(summary, stale.1, others).because(steps)
}

fn value_went_back<'h>(
    subject: &Subject<'h>,
    read: (Option<i64>, Op<'h>),
    newer: (i64, Op<'h>),
) -> Testimony<'h> {
    let (token, read) = read;
    let old_write = token.and_then(|token| find(subject, "write", token, read));
    let seen = token.map_or("nothing".to_owned(), |token| format!("token {token}"));
    let cause = match old_write {
        Some(write) => format!("either {} took effect too late, or", describe(write)),
        None => "so".to_owned(),
    };
    let steps = [
        shown_by(newer),
        format!("then {} began, and saw {seen}", describe(read)),
        format!("{cause} the newer write was lost, or the read was stale"),
    ];
    let summary =
        format!("the guarded value went back: {} saw {seen}, after {}", describe(read), shown_by(newer));
    Testimony::plain(summary, read, old_write.into_iter().chain([newer.1])).because(steps)
}
