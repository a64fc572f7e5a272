//! How a log and a watch differ: in their names, and in whether a reader may be behind.

use crate::checker::stream::anomalies::StrayNames;

pub struct Words {
    pub model: &'static str,
    /// The function that reads.
    pub poll: &'static str,
    /// Whether a poll that returns nothing may simply be early, whatever the consistency.
    pub may_lag: bool,
    pub noun: &'static str,
    pub position: &'static str,
    pub reader: &'static str,
    // The names of anomalies.
    pub lost: &'static str,
    pub skipped: &'static str,
    pub divergent: &'static str,
    pub went_back: &'static str,
    pub strays: StrayNames,
}

pub static LOG: Words = Words {
    model: "log",
    poll: "poll",
    may_lag: false,
    noun: "message",
    position: "position",
    reader: "reader",
    lost: "lost-message",
    skipped: "skipped-message",
    divergent: "readers-disagree",
    went_back: "poll-went-back",
    strays: StrayNames {
        noun: "message",
        send: "append",
        doubled: "duplicate-message",
        failed: "failed-append-present",
    },
};

pub static WATCH: Words = Words {
    model: "watch",
    poll: "watch",
    may_lag: true,
    noun: "change",
    position: "revision",
    reader: "watcher",
    // Few watchers come by again, so a change that none of them shows later is no more lost than any other.
    lost: "missed-change",
    skipped: "missed-change",
    divergent: "watchers-disagree",
    went_back: "watch-went-back",
    strays: StrayNames {
        noun: "change",
        send: "write",
        doubled: "duplicate-change",
        failed: "failed-write-present",
    },
};

impl Words {
    pub fn shape_of_append(&self) -> String {
        let Self { noun, position, strays, .. } = self;
        format!("`{}` is called with a {noun}, and returns [{position}, {noun}]", strays.send)
    }

    pub fn shape_of_poll(&self) -> String {
        let Self { poll, noun, position, .. } = self;
        format!("`{poll}` is called with a {position}, and returns a list of [{position}, {noun}]")
    }
}
