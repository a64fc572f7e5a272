//! Tells the operations in a Jepsen log from all else that is there.
//!
//! Jepsen has written these layouts, and `history.txt` has the operation alone:
//!
//! ```text
//! 2026-01-05 09:00:01,000{GMT}  INFO  [jepsen worker 0] jepsen.util: 0  :ok  :write  4
//! INFO  [jepsen worker 0] jepsen.util: 0  :ok  :write  4
//! INFO [2026-01-05 09:00:01,000] jepsen worker 0 - jepsen.util 0  :ok  :write  4
//! INFO  jepsen.util - 0  :ok  :write  4
//! ```

use std::sync::LazyLock;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use crate::history::batch::RecordKind;

/// The loggers of operations. The second took over from the first.
static LOGGERS: LazyLock<[Finder; 2]> = LazyLock::new(|| ["jepsen.util", "jepsen.print"].map(Finder::new));

#[derive(Clone, Copy)]
pub enum LogLine<'t> {
    Blank,
    /// Whatever is meant as an operation, even a malformed one, less the logger's prefix.
    Operation(&'t [u8]),
    /// The message with which Jepsen begins each test.
    TestStart,
    /// The first line of any other message.
    Message,
    /// Anything else, which is in place only as a later line of a message or an error.
    Text,
}

impl<'t> LogLine<'t> {
    #[inline]
    pub fn of(line: &'t [u8]) -> Self {
        // The two plainest layouts are worth a short cut.
        let bare = line.strip_prefix(b"INFO  jepsen.util - ").unwrap_or(line);
        let digits = bare.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if digits > 0 && bare[digits..].starts_with(b"\t:") {
            return Self::Operation(bare);
        }
        let text = line.trim_ascii_start();
        if text.is_empty() {
            Self::Blank
        } else if starts_as_operation(text, text.len() < line.len()) {
            Self::Operation(text)
        } else if let Some(message) = message_of_operations_logger(text) {
            if is_meant_as_operation(message) { Self::Operation(message) } else { Self::Message }
        } else if has_level(text) && !holds_an_operation(text) {
            if text.contains_str("jepsen.core") && text.contains_str(" Running test") {
                Self::TestStart
            } else {
                Self::Message
            }
        } else if text.contains(&b'\t') && text.split_str("\t").any(is_type) {
            Self::Operation(text)
        } else {
            Self::Text
        }
    }
}

/// Whether there is a type between tabs and then a keyword. Nothing but an operation is written so.
pub fn holds_an_operation(text: &[u8]) -> bool {
    let fields = || text.split(|&byte| byte == b'\t').skip(1);
    fields().zip(fields().skip(1)).any(|(kind, f)| is_type(kind) && is_keyword(f))
}

/// Clojure's printed data is `indented`, and can have a line that starts `:type :ok` or `3 :n1`.
fn starts_as_operation(text: &[u8], indented: bool) -> bool {
    let [process, kind, f] = first_words(text);
    let is_process = is_number(process) || process == b":nemesis";
    if is_type(kind) && is_keyword(f) {
        return is_process || is_keyword(process) && !indented;
    }
    let lost_its_colons = RecordKind::named(kind).is_some() && !f.is_empty();
    is_process && !indented && (is_keyword(kind) || is_keyword(f) || lost_its_colons)
}

/// The logger of operations also has a few sentences to say.
fn is_meant_as_operation(message: &[u8]) -> bool {
    let [first, second, _] = first_words(message);
    is_number(first) || first == b":nemesis" || is_type(first) || is_type(second) || message.contains(&b'\t')
}

/// A logger's name is a word of its own, unlike that in a stack trace, and is not within another's message.
fn message_of_operations_logger(line: &[u8]) -> Option<&[u8]> {
    let (start, logger) = LOGGERS.iter().find_map(|logger| Some((logger.find(line)?, logger.needle())))?;
    let (before, after) = (&line[..start], &line[start + logger.len()..]);
    let after = after.strip_prefix(b":").unwrap_or(after);
    let is_word = [before.last(), after.first()].into_iter().flatten().all(u8::is_ascii_whitespace);
    if !is_word || before.windows(2).any(|pair| pair == b": ") {
        return None;
    }
    let message = match after.trim_ascii_start() {
        [b'-', blank, message @ ..] if blank.is_ascii_whitespace() => message.trim_ascii_start(),
        message => message,
    };
    // Some forks of Jepsen put the time first, as `[ 1350999542 ]`.
    let timed = message.strip_prefix(b"[ ").and_then(|rest| rest.split_once_str(" ] "));
    Some(timed.filter(|(time, _)| is_number(time)).map_or(message, |(_, rest)| rest))
}

/// A level among the first words, with a time before it, or a thread or a dash after it.
fn has_level(line: &[u8]) -> bool {
    let level = |word: &[u8]| matches!(word, b"TRACE" | b"DEBUG" | b"INFO" | b"WARN" | b"ERROR" | b"FATAL");
    first_words(line).into_iter().any(level)
        && (line[0].is_ascii_digit() || line.contains_str("] ") || line.contains_str(" - "))
}

/// Empty where there are fewer.
fn first_words(text: &[u8]) -> [&[u8]; 3] {
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    std::array::from_fn(|_| words.next().unwrap_or_default())
}

/// The empty word counts, so that an operation that was lost whole is still missed.
fn is_number(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_digit)
}

fn is_keyword(word: &[u8]) -> bool {
    matches!(word, [b':', letter, ..] if letter.is_ascii_alphabetic())
}

fn is_type(word: &[u8]) -> bool {
    word.strip_prefix(b":").and_then(RecordKind::named).is_some()
}
