//! Cuts a long value down to the part in which it differs from another.

/// A value of up to this many characters is shown whole.
const SHORT: usize = 80;
/// The characters to keep before and after the first difference.
const BEFORE: usize = 20;
const AFTER: usize = 40;
/// The most entries to keep of a map.
const MOST_ENTRIES: usize = 6;

pub fn is_long(text: &str) -> bool {
    text.chars().nth(SHORT).is_some()
}

/// `text` if it is short, and otherwise the part of it that differs from `other`.
pub fn excerpt(text: &str, other: &str) -> String {
    if !is_long(text) {
        return text.to_owned();
    }
    differing_entries(text, other).unwrap_or_else(|| around_first_difference(text, other))
}

/// `{"3":5,...}`, from the `kept` entries of a map.
pub fn some_entries(kept: impl Iterator<Item = impl AsRef<str>>) -> String {
    let kept: String = kept.take(MOST_ENTRIES).map(|entry| format!("{},", entry.as_ref())).collect();
    format!("{{{kept}...}}")
}

/// `None` unless both are flat maps with the same keys, and differ in entries that are short.
fn differing_entries(text: &str, other: &str) -> Option<String> {
    fn entries(map: &str) -> Option<Vec<(&str, &str)>> {
        let entries = map.strip_prefix('{')?.strip_suffix('}')?.split(',');
        entries
            .map(|entry| Some((entry.split_once(':')?.0, entry)).filter(|_| !entry.contains('{')))
            .collect()
    }
    let (ours, theirs) = (entries(text)?, entries(other)?);
    let same_keys = ours.iter().map(|(key, _)| key).eq(theirs.iter().map(|(key, _)| key));
    let differing = ours.iter().zip(&theirs).filter(|(a, b)| a != b).map(|((_, entry), _)| *entry);
    (same_keys && ours != theirs && !differing.clone().any(is_long)).then(|| some_entries(differing))
}

fn around_first_difference(text: &str, other: &str) -> String {
    let length = text.chars().count();
    let same = text.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    let (start, end) = (same.saturating_sub(BEFORE), length.min(same + AFTER));
    let kept: String = text.chars().take(end).skip(start).collect();
    format!("{}{kept}{}", if start > 0 { "..." } else { "" }, if end < length { "..." } else { "" })
}
