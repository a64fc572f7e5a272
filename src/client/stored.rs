//! Numbers and lists, from the text that a database returns.

/// Stands in the history for a value that no client wrote, so that the checker sees it.
pub const GARBAGE: i64 = i64::MIN >> 16;

pub fn number(text: &str) -> i64 {
    text.parse().unwrap_or(GARBAGE)
}

/// Lists are stored as `1,2,3`.
pub fn list(text: &str) -> Vec<i64> {
    text.split_terminator(',').map(number).collect()
}

pub fn text_of(list: &[i64]) -> String {
    list.iter().map(i64::to_string).collect::<Vec<_>>().join(",")
}
