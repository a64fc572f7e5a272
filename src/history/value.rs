use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tape::*;

/// A view of a value in a history, free to copy.
///
/// A keyword is a string, so `:x` equals `"x"`. The order within a set or a map does not matter to
/// equality. A map's key that spells an integer is that integer. It displays as JSON.
#[derive(Clone, Copy)]
pub struct Value<'h>(pub(super) &'h [u8]);

impl<'h> Value<'h> {
    /// JSON's `null`, and EDN's `nil`.
    pub const NULL: Self = Self(&[NULL]);

    /// The value with which `tape` starts, and the rest.
    #[inline]
    pub(super) fn first(tape: &'h [u8]) -> (Self, &'h [u8]) {
        let size = match tape[0] {
            ..=TRUE => 1,
            INT16 => 3,
            INT32 => 5,
            INT64 | FLOAT => 9,
            SHORT_TEXT => 2 + usize::from(tape[1]),
            _ => HEADER + u32::from_le_bytes(Self(tape).payload()) as usize,
        };
        let (value, rest) = tape.split_at(size);
        (Self(value), rest)
    }

    /// Views `json`, with `buffer` as its storage.
    pub(crate) fn from_json(json: &serde_json::Value, buffer: &'h mut Vec<u8>) -> Self {
        let mut tape = Tape::default();
        tape.json(json);
        *buffer = tape.0;
        Self(buffer)
    }

    /// Whether it is [`Value::NULL`].
    #[inline]
    pub fn is_null(self) -> bool {
        self.tag() == NULL
    }

    /// `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        matches!(self.tag(), FALSE | TRUE).then(|| self.tag() == TRUE)
    }

    /// An integer that fits in 64 bits. `1.0` is one.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match self.tag() {
            small @ ..NULL => Some(small.into()),
            INT16 => Some(i16::from_le_bytes(self.payload()).into()),
            INT32 => Some(i32::from_le_bytes(self.payload()).into()),
            INT64 => Some(i64::from_le_bytes(self.payload())),
            _ => None,
        }
    }

    /// A string or a keyword.
    #[inline]
    pub fn as_str(self) -> Option<&'h str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// The same as [`Value::as_str`], and faster to compare.
    #[inline]
    pub fn as_bytes(self) -> Option<&'h [u8]> {
        match self.tag() {
            SHORT_TEXT => Some(&self.0[2..]),
            TEXT => Some(&self.0[HEADER..]),
            _ => None,
        }
    }

    /// The items of a list, a vector or a set.
    #[inline]
    pub fn items(self) -> Option<Items<'h>> {
        matches!(self.tag(), LIST | SET).then(|| self.content())
    }

    /// Whether it is an EDN set, whose items have no order.
    pub(crate) fn is_set(self) -> bool {
        self.tag() == SET
    }

    /// The items of a list of exactly `N`.
    #[inline]
    pub fn tuple<const N: usize>(self) -> Option<[Self; N]> {
        let mut items = self.items()?;
        let mut tuple = [Self::NULL; N];
        for item in &mut tuple {
            *item = items.next()?;
        }
        items.0.is_empty().then_some(tuple)
    }

    /// The keys and values of a map.
    #[inline]
    pub fn entries(self) -> Option<impl Iterator<Item = (Self, Self)> + Clone> {
        let mut items = (self.tag() == MAP).then(|| self.content())?;
        Some(std::iter::from_fn(move || Some((items.next()?, items.next()?))))
    }

    /// What a map holds under a string or a keyword.
    #[inline]
    pub fn get(self, name: &str) -> Option<Self> {
        self.entries()?.find(|(key, _)| key.as_bytes() == Some(name.as_bytes())).map(|(_, value)| value)
    }

    /// A copy as JSON, in which a set is an array and the keys of a map are strings.
    pub fn to_json(self) -> serde_json::Value {
        serde_json::to_value(self).expect("every key serializes as a string")
    }

    /// The value as a type of yours.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T, serde_json::Error> {
        serde_json::from_value(self.to_json())
    }

    /// A string without its quotes, and anything else as JSON.
    pub fn to_text(self) -> String {
        self.as_str().map_or_else(|| self.to_string(), str::to_owned)
    }

    /// JSON that is short enough for a sentence: a long value loses its middle.
    pub fn brief(self) -> String {
        const END: usize = 60;
        let text = self.to_string();
        if text.len() <= 3 * END {
            return text;
        }
        let (head, tail) = (text.floor_char_boundary(END), text.ceil_char_boundary(text.len() - END));
        format!("{}...{}", &text[..head], &text[tail..])
    }

    #[inline]
    pub(super) fn tag(self) -> u8 {
        self.0[0]
    }

    #[inline]
    fn content(self) -> Items<'h> {
        Items(&self.0[HEADER..])
    }

    #[inline]
    fn payload<const N: usize>(self) -> [u8; N] {
        self.0[1..=N].try_into().expect("the range has N bytes")
    }

    /// The slow part of `==`, for two values with one tag. It is apart so that the rest can be inlined.
    #[inline(never)]
    fn has_content_of(self, other: Self) -> bool {
        match self.tag() {
            LIST => self.content().eq(other.content()),
            SET | MAP => self.members() == other.members(),
            _ => false,
        }
    }

    /// Likewise, the slow part of hashing.
    #[inline(never)]
    fn hash_content<H: Hasher>(self, state: &mut H) {
        match self.tag() {
            LIST => {
                state.write_u8(LIST);
                let length = self.content().inspect(|item| item.hash(state)).count();
                state.write_usize(length);
            }
            SET | MAP => state.write_u64(
                self.content().fold(0, |sum: u64, item| sum.wrapping_add(FxBuildHasher.hash_one(item))),
            ),
            _ => state.write(self.0),
        }
    }

    /// The members of a set or a map, each a key with its value, in an order that equal ones share.
    fn members(self) -> Vec<(Self, Self)> {
        let mut members: Vec<_> = match self.entries() {
            Some(entries) => entries.collect(),
            None => self.content().map(|item| (item, Self::NULL)).collect(),
        };
        members.sort_by_cached_key(|(key, _)| FxBuildHasher.hash_one(key));
        members
    }
}

/// The items of a list or a set.
#[derive(Clone, Default)]
pub struct Items<'h>(&'h [u8]);

impl<'h> Iterator for Items<'h> {
    type Item = Value<'h>;

    #[inline]
    fn next(&mut self) -> Option<Value<'h>> {
        if self.0.is_empty() {
            return None;
        }
        let (item, rest) = Value::first(self.0);
        self.0 = rest;
        Some(item)
    }
}

impl PartialEq for Value<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.tag() == other.tag()
            && match self.tag() {
                ..=TRUE => true,
                INT16 => self.payload::<2>() == other.payload(),
                INT32 => self.payload::<4>() == other.payload(),
                _ => self.0 == other.0 || self.has_content_of(*other),
            }
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.as_i64() {
            Some(int) => state.write_i64(int),
            None => self.hash_content(state),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if let Some(int) = self.as_i64() {
            return to.serialize_i64(int);
        }
        if let Some(text) = self.as_str() {
            return to.serialize_str(text);
        }
        if let Some(entries) = self.entries() {
            // A key within a key is not quoted again, or each level would double the text.
            let name = |key: Self| if key.tag() < LIST { key.to_text() } else { super::export::edn(key) };
            return to.collect_map(entries.map(|(key, value)| (name(key), value)));
        }
        match self.tag() {
            FALSE | TRUE => to.serialize_bool(self.tag() == TRUE),
            FLOAT => to.serialize_f64(f64::from_le_bytes(self.payload())),
            BIG => {
                let digits = String::from_utf8_lossy(&self.0[HEADER..]);
                match digits.parse() {
                    Ok(int) => to.serialize_u64(int),
                    Err(_) => to.serialize_str(&digits),
                }
            }
            LIST | SET => to.collect_seq(self.content()),
            _ => to.serialize_unit(),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
