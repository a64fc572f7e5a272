//! The wall-clock stamps at the start of databases' log lines.

use std::sync::LazyLock;

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use regex::bytes::Regex;

/// A stamp lies within this many bytes of the start of its line.
const REACH: usize = 128;

/// A date, a time of day, and perhaps a fraction of a second and an offset from UTC.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (\d{4}-\d\d-\d\d | \d{4}/\d\d/\d\d | \d\d\ [A-Z][a-z]{2}\ \d{4}) [\ T]
        [\ \d]\d:\d\d:\d\d (\.\d{1,9})? \d* (\ *[+-][01]\d(:?\d\d)?)?";
    Regex::new(pattern).expect("the pattern is valid")
});

/// When a line was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub earliest: Timestamp,
    /// The end of the second, if the stamp has no fraction. Otherwise the same as `earliest`.
    pub latest: Timestamp,
}

impl Stamp {
    pub fn exact(time: Timestamp) -> Self {
        Self { earliest: time, latest: time }
    }

    /// A line was written after the one above it, which narrows down a stamp in whole seconds.
    pub fn below(self, above: Self) -> Self {
        let is_same_second = (self.earliest..self.latest).contains(&above.earliest);
        if is_same_second { Self { earliest: above.earliest, ..self } } else { self }
    }
}

/// The first stamp in `line`: a date as `2027-01-02`, `2027/01/02` or `02 Jan 2027`, then a time of day,
/// which is UTC unless an offset follows.
pub fn find(line: &[u8]) -> Option<Stamp> {
    let text = STAMP.find(&line[..line.len().min(REACH)])?.as_bytes();
    let date_format = match text[4] {
        b'-' => "%Y-%m-%d",
        b'/' => "%Y/%m/%d",
        _ => "%d %b %Y",
    };
    let (date, length) = BrokenDownTime::parse_prefix(date_format, text).ok()?;
    let rest = text[length + 1..].trim_ascii_start();
    let (time, zone) =
        rest.split_at(rest.iter().position(|byte| b" +-".contains(byte)).unwrap_or(rest.len()));
    let time = BrokenDownTime::parse_prefix("%H:%M:%S%.f", time).ok()?.0;
    let zone = zone.trim_ascii_start();
    let offset = match zone.len() {
        0 => Offset::UTC,
        5 => BrokenDownTime::parse("%z", zone).ok()?.offset()?,
        _ => BrokenDownTime::parse("%:::z", zone).ok()?.offset()?,
    };
    let earliest = offset.to_timestamp(date.to_date().ok()?.to_datetime(time.to_time().ok()?)).ok()?;
    let doubt = SignedDuration::from_secs(time.subsec_nanosecond().is_none().into());
    Some(Stamp { earliest, latest: earliest.checked_add(doubt).ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_databases_stamp() {
        for (line, seconds) in [
            ("2027-01-02 07:30:33.123456 I | etcdserver: at 09:09:09", "33.123456"),
            ("raft2027/01/02 07:30:33 INFO: became leader", "33"),
            (r#"{"level":"warn","ts":"2027-01-02T07:30:33.123Z","msg":"slow"}"#, "33.123"),
            (r#"{"level":"warn","ts":"2027-01-02T02:00:33.123-0530"}"#, "33.123"),
            ("2027/01/02 07:30:33.123 server.go:12: [info] up", "33.123"),
            ("[2027/01/02 07:30:33.123 +00:00] [INFO] [raft.rs:1]", "33.123"),
            ("[2027/01/02 15:30:33.123 +08:00] [INFO] [raft.rs:1]", "33.123"),
            ("2027-01-02  7:30:33 0 [Note] WSREP: synced", "33"),
            ("2027-01-02 07:30:33.123 UTC [7] LOG:  ready", "33.123"),
            ("2027-01-02 08:30:33.123 +01 [7] LOG:  ready", "33.123"),
            ("1:M 02 Jan 2027 07:30:33.123 - Accepted", "33.123"),
        ] {
            let at = |seconds| format!("2027-01-02T07:30:{seconds}Z").parse().unwrap();
            let latest = at(if seconds == "33" { "34" } else { seconds });
            assert_eq!(find(line.as_bytes()), Some(Stamp { earliest: at(seconds), latest }), "{line}");
        }
    }

    #[test]
    fn other_lines_have_none() {
        for line in
            ["", ":", "\tmain.go:12 +0x1d", "at 07:30:33", "2027-13-02 07:30:33", "2027-01-02 07:30:3"]
        {
            assert_eq!(find(line.as_bytes()), None, "{line}");
        }
    }
}
