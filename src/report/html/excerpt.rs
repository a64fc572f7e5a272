//! Picks the few lines that matter out of a log, in one pass and in little memory.

use std::collections::BinaryHeap;
use std::io::{self, BufRead};
use std::time::Duration;

use bstr::ByteSlice;
use bstr::io::BufReadExt;
use jiff::Timestamp;

use super::stamp::{self, Stamp};
use super::text;

/// How far from a moment of interest a line may be.
pub const REACH: Duration = Duration::from_secs(15);
/// A warning is kept before an ordinary line unless it is this many times as far away.
const WEIGHT_OF_SEVERE: u32 = 8;
const LONGEST_LINE: usize = 400;
const SEVERE: [&str; 13] = [
    "WARN",
    "ERROR",
    "FATAL",
    "PANIC",
    "panic",
    "[warn",
    "[Warn",
    "[error",
    "[fatal",
    "\"warn\"",
    "\"error\"",
    "\"fatal\"",
    " # ",
];

/// The least is kept first.
type Rank = (Duration, usize);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ExcerptLine {
    /// From 1.
    pub number: usize,
    /// Its stamp, or that of the last line that had one.
    pub time: Option<Stamp>,
    pub severe: bool,
    pub text: String,
}

/// At most `limit` lines, in order: those nearest to the `moments`, or the last ones if there are none.
///
/// The moments share the lines evenly, so that a flood around one does not crowd out the others.
pub fn pick(mut log: impl BufRead, moments: &[Timestamp], limit: usize) -> io::Result<Vec<ExcerptLine>> {
    let mut by_moment: Vec<_> =
        (0..moments.len().max(1)).map(|_| BinaryHeap::<(Rank, ExcerptLine)>::new()).collect();
    let (mut number, mut stamped, mut time) = (0, 0, None);
    log.for_byte_line(|line| {
        number += 1;
        if let Some(stamp) = stamp::find(line) {
            time = Some(time.map_or(stamp, |above| stamp.below(above)));
            stamped = number;
        }
        let (moment, rank) = match time.and_then(|time| Some((time, nearest(time, moments)?))) {
            _ if line.trim_ascii().is_empty() => return Ok(true),
            _ if moments.is_empty() => (0, (Duration::ZERO, usize::MAX - number)),
            Some((time, (distance, moment))) => {
                // Of lines with one stamp, the last is the nearest to a later moment.
                let tie = if moments[moment] > time.earliest { usize::MAX - stamped } else { stamped };
                (moment, (if is_severe(line) { distance / WEIGHT_OF_SEVERE } else { distance }, tie))
            }
            None => return Ok(true),
        };
        let kept = &mut by_moment[moment];
        if kept.len() < limit || kept.peek().is_some_and(|(worst, _)| rank < *worst) {
            let start = line[..line.len().min(4 * LONGEST_LINE + 1)].to_str_lossy().into_owned();
            kept.push((rank, ExcerptLine { number, time, severe: false, text: start }));
            if kept.len() > limit {
                kept.pop();
            }
        }
        Ok(true)
    })?;
    let mut ranked: Vec<_> =
        by_moment.into_iter().flat_map(|kept| kept.into_sorted_vec().into_iter().enumerate()).collect();
    ranked.sort();
    let finish = |(_, (_, line)): (usize, (Rank, ExcerptLine))| ExcerptLine {
        severe: is_severe(line.text.as_bytes()),
        text: text::clip(&console::strip_ansi_codes(&line.text), LONGEST_LINE),
        ..line
    };
    let mut lines: Vec<_> = ranked.into_iter().take(limit).map(finish).collect();
    lines.sort();
    Ok(lines)
}

/// The distance to the nearest of `moments` and its place among them, if it is within reach.
pub fn nearest(time: Stamp, moments: &[Timestamp]) -> Option<(Duration, usize)> {
    let distance =
        |&moment: &Timestamp| moment.duration_since(moment.clamp(time.earliest, time.latest)).unsigned_abs();
    moments.iter().map(distance).zip(0..).min().filter(|(distance, _)| *distance <= REACH)
}

fn is_severe(line: &[u8]) -> bool {
    let head = &line[..line.len().min(72)];
    let etcd = head.get(26..30).is_some_and(|level| matches!(level, b" W |" | b" E |" | b" C |"));
    etcd || SEVERE.iter().any(|word| {
        head.windows(word.len()).any(|part| part[0] == word.as_bytes()[0] && part == word.as_bytes())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\
2027-01-02 07:30:00.000000 E | long before
2027-01-02 07:30:26.000000 W | a warning
2027-01-02 07:30:28.000000 I | nearer, but ordinary
2027-01-02 07:30:30.500000 I | nearest\r
raft2027/01/02 07:30:30 INFO: in the same second

\tpart of the line before
2027-01-02 07:31:00.000000 I | \x1b[31mlong after\x1b[0m";

    fn numbers(moments: &[&str], limit: usize) -> Vec<usize> {
        let moments: Vec<_> = moments.iter().map(|moment| moment.parse().unwrap()).collect();
        pick(LOG.as_bytes(), &moments, limit).unwrap().iter().map(|line| line.number).collect()
    }

    #[test]
    fn keeps_near_lines_and_prefers_warnings() {
        assert_eq!(numbers(&["2027-01-02T07:30:30.5Z"], 100), [2, 3, 4, 5, 7]);
        assert_eq!(numbers(&["2027-01-02T07:30:30.5Z"], 4), [2, 4, 5, 7]);
        assert_eq!(numbers(&["2027-01-02T07:30:00Z", "2027-01-02T07:31:00Z"], 100), [1, 8]);
        assert_eq!(numbers(&["2027-01-02T07:30:30.6Z"], 2), [5, 7]);
    }

    #[test]
    fn without_a_moment_keeps_the_end() {
        let lines = pick(LOG.as_bytes(), &[], 3).unwrap();
        assert_eq!(lines[0].time.map(|time| time.earliest), "2027-01-02T07:30:30.5Z".parse().ok());
        assert_eq!(lines[2].text, "2027-01-02 07:31:00.000000 I | long after");
        assert_eq!(numbers(&[], 3), [5, 7, 8]);
    }
}
