//! `queue`, `log`, `watch` and `lock`: checkers that take the records in order, and forget what is settled.
//!
//! They need no search, because their values tell which operation saw which. Each is a [`Follower`].

mod anomalies;
mod follow;
mod lock;
mod log;
mod queue;
#[cfg(test)]
mod tests;

use super::{Budget, Checker, Judgement, Models, Settings, keys};
use crate::history::{Error, History};
use follow::{Follower, Halt, Subject};

pub(super) fn register(models: &mut Models) {
    let queue = "enqueue, dequeue and drain: no message is lost, invented, doubled or out of order";
    let log = "append, and poll from a position: all readers see the same messages, and skip none";
    let watch = "write, and watch from a revision: every watcher sees every change once, and in order";
    let lock = "acquire, write and release: nobody writes under a lock after its next holder has";
    models
        .add("queue", queue, queue::QueueChecker)
        .add("log", log, Streamed(|subject| log::judge(subject, &log::LOG, log::WINDOW)))
        .add("watch", watch, Streamed(|subject| log::judge(subject, &log::WATCH, log::WINDOW)))
        .add("lock", lock, Streamed(|subject| subject.follow(lock::LockFollower::new(subject))));
}

/// Judges the operations on one key.
type JudgeSubject = fn(&Subject) -> Result<Judgement, Halt>;

struct Streamed(JudgeSubject);

impl Checker for Streamed {
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        by_key(history, settings, budget, |subject| self.0(subject).or_else(Halt::into_judgement))
    }
}

fn by_key(
    history: &History,
    settings: &Settings,
    budget: &Budget,
    judge: impl Fn(&Subject) -> Result<Judgement, Error>,
) -> Result<Judgement, Error> {
    settings.refuse_isolation_level()?;
    if settings.initial.as_ref().is_some_and(|initial| !initial.is_null()) {
        return Err(Error::Settings(format!("a {} starts empty; remove --initial", settings.model)));
    }
    keys::judge_each(history, settings, budget, 0, |ids| judge(&Subject::new(history, ids, settings, budget)))
}
