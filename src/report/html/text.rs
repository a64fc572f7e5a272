//! Numbers and users' text, as the pages show them.

use std::fmt::Display;

use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::Value;

use crate::report::argument::bare;

pub const LONGEST_SENTENCE: usize = 1500;

/// At most `limit` characters of `text`. Characters that are invisible or reorder their neighbours
/// become visible ones.
pub fn clip(text: &str, limit: usize) -> String {
    let mut characters = text.chars().map(|character| match character {
        '\n' | '\t' => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32).unwrap_or(character),
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ => character,
    });
    let mut clipped: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        clipped.push('…');
    }
    clipped
}

/// The name of a test, node, operation or fault.
pub fn name(text: &str) -> String {
    clip(text, 80)
}

/// A sentence of a checker, or an error, with what it puts between backticks set as code.
pub fn sentence(text: &str) -> Markup {
    let text = clip(text, LONGEST_SENTENCE);
    let parts: Vec<_> = text.split('`').collect();
    html! {
        @if parts.len() % 2 == 0 {
            (text)
        } @else {
            @for (place, part) in parts.iter().enumerate() {
                @if place % 2 == 1 { code.quoted { (part) } } @else { (part) }
            }
        }
    }
}

/// A setting, much as it is written in a tests file: `[partition, {kill: {targets: one}}]`.
pub fn setting(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(setting).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| format!("{key}: {}", setting(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        _ => bare(value),
    }
}

/// `1,234,567`.
pub fn count(number: impl Display) -> String {
    let mut digits = number.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// `1 test`, `1,200 tests`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A length of time, to three digits.
pub fn duration(seconds: f64) -> String {
    let (number, unit) = match seconds {
        0.9995.. => (seconds, "s"),
        0.0009995.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$} {unit}")
}

/// Nanoseconds as seconds.
pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// `2027-01-02 07:30:33 UTC`, from RFC 3339.
pub fn date(stamp: &str) -> String {
    stamp.parse::<Timestamp>().map_or_else(|_| name(stamp), |time| time.strftime("%F %T UTC").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_rounded() {
        assert_eq!(
            [0, 999, 1000, 123_456, 1_234_567].map(count),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
        assert_eq!(
            [0.000_012_34, 0.000_999_9, 0.012_34, 0.999_99, 123.4].map(duration),
            ["12.3 µs", "1.00 ms", "12.3 ms", "1.00 s", "123 s"]
        );
    }

    #[test]
    fn text_is_cut_between_characters_and_hides_nothing() {
        assert_eq!(clip("née\x1b[0m\u{202e}", 9), "née␛[0m\u{fffd}");
        assert_eq!(clip("ééé", 2), "éé…");
    }

    #[test]
    fn paired_backticks_mark_code() {
        assert_eq!(sentence("a `<b>` c").into_string(), r#"a <code class="quoted">&lt;b&gt;</code> c"#);
        assert_eq!(sentence("a ` b").into_string(), "a ` b");
    }
}
