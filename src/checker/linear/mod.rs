//! Linearizability: the models, the engine that they share, and their witnesses.
//!
//! [`judge`](mod@judge) splits a history into a [`part`] for each key. A model ([`register`](mod@register), [`kv`], [`bank`]
//! or a user's [`model`]) parses the part, the [`engine`] searches for an order, and [`witness`] explains
//! why there is none.

mod bank;
mod engine;
mod judge;
mod kv;
mod model;
mod part;
mod register;
#[cfg(test)]
mod tests;
mod witness;

pub use model::Model;

use super::{Budget, Checker, Judgement, Models, Settings};
use crate::history::{Error, History};
use engine::SearchPace;
use judge::judge;
use part::ObjectKind;

pub(super) fn register(models: &mut Models) {
    add_built_ins(models, SearchPace::default());
}

fn add_built_ins(models: &mut Models, pace: SearchPace) {
    let registers = "read, write and cas [old, new] on a register that starts as null";
    let strings = "get, put and append on strings, by key";
    let totals = "every read of a bank has the same total and no negative balance";
    models
        .add("cas-register", registers, ByKey(register::CasRegister, pace))
        .add("kv", strings, ByKey(kv::KvObject, pace))
        .add("mutex", "acquire and release of a lock", ByKey(register::Mutex, pace))
        .add(
            "bank",
            "reads and transfers are linearizable, and keep the total",
            ByKey(bank::BankObject, pace),
        )
        .add("bank-total", totals, ByKey(bank::BankTotal, pace));
}

/// The checker of a user's model.
pub(super) fn checker(model: impl Model) -> impl Checker {
    ByKey(model::UserModel(model), SearchPace::default())
}

/// Checks each key as an object of its own.
struct ByKey<O>(O, SearchPace);

impl<O: ObjectKind> Checker for ByKey<O> {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        judge(&self.0, history, settings, budget, self.1)
    }
}
