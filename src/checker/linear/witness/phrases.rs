//! How sentences name an operation.

use crate::history::{Op, seconds};

/// An operation, with its value as a sentence should show it.
pub struct NamedOp<'h> {
    pub op: Op<'h>,
    pub value: String,
}

impl<'h> From<Op<'h>> for NamedOp<'h> {
    fn from(op: Op<'h>) -> Self {
        // Some clients record a write's value only with its call.
        let is_echo_missing = op.value().is_null() && !matches!(op.f(), "read" | "get");
        Self { op, value: if is_echo_missing { op.call_value() } else { op.value() }.brief() }
    }
}

impl NamedOp<'_> {
    /// ``n5 read 1 (#40) at 12.400 s`` or ``n5 completed `cas [1,2]` (#40)``, to start a sentence.
    pub fn deed(&self) -> String {
        let op = self.op;
        let who = op.node().map_or_else(|| format!("Process {}", op.process_name()), str::to_owned);
        let what = match op.f() {
            "read" | "get" => format!("read {}", self.value),
            _ => format!("completed {}", self.code()),
        };
        format!("{who} {what} (#{}){}", op.index(), at(op.return_time()))
    }

    /// `` `write 2` on n1 (#31)``.
    pub fn mention(&self) -> String {
        let op = self.op;
        let who = op
            .node()
            .map_or_else(|| format!("by process {}", op.process_name()), |node| format!("on {node}"));
        format!("{} {who} (#{})", self.code(), op.index())
    }

    /// `` `write 2` on n1 (#31) had already finished at 11.930 s``.
    pub fn already_finished(&self) -> String {
        format!("{} had already finished{}", self.mention(), at(self.op.return_time()))
    }

    fn code(&self) -> String {
        match (self.op.f(), self.value.as_str()) {
            (f, "null") if f != "read" => format!("`{f}`"),
            (f, value) => format!("`{}`", format!("{f} {value}").trim_start()),
        }
    }
}

/// ` at 11.930 s`, or nothing in a history with no times.
pub fn at(time: Option<u64>) -> String {
    time.map(|time| format!(" at {}", seconds(time))).unwrap_or_default()
}

/// `1 write` or `2 writes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
