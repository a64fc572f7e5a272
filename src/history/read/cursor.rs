//! The scanning that JSON and EDN share.

use std::borrow::Cow;

use bstr::ByteSlice;

use crate::history::tape::Tape;

/// The most characters of the input that an error quotes.
const MOST_QUOTED: usize = 24;
/// So many digits cannot overflow a `u64`. A number with one fewer fits in an `i64` too.
const MOST_DIGITS: usize = 19;

/// The most brackets that a value may have open at once.
const MAX_DEPTH: u32 = 100;

/// Why parsing stopped.
pub enum ParseStop {
    /// The text ended within a record.
    Short,
    /// Boxed, so that a result fits in registers.
    #[expect(clippy::box_collection)]
    Bad(Box<String>),
}

impl ParseStop {
    /// For a text that has no more to come.
    pub fn problem(self) -> String {
        match self {
            Self::Bad(problem) => *problem,
            Self::Short => "the line ends within its operation".to_owned(),
        }
    }
}

pub type Parse<T = ()> = Result<T, ParseStop>;

#[cold]
pub fn bad<T>(problem: impl Into<String>) -> Parse<T> {
    Err(ParseStop::Bad(Box::new(problem.into())))
}

/// The depth of the values within a value at `depth`.
#[inline]
pub fn deeper(depth: u32) -> Parse<u32> {
    if depth < MAX_DEPTH {
        Ok(depth + 1)
    } else {
        bad(format!("values nest past the limit of {MAX_DEPTH} levels"))
    }
}

pub struct Cursor<'t> {
    pub text: &'t [u8],
    pub at: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        Self { text, at: 0 }
    }

    #[inline(always)]
    pub fn peek(&self) -> Parse<u8> {
        self.text.get(self.at).copied().ok_or(ParseStop::Short)
    }

    #[inline(always)]
    pub fn rest(&self) -> &'t [u8] {
        &self.text[self.at..]
    }

    #[inline(always)]
    pub fn eat(&mut self, prefix: &[u8]) -> bool {
        let found = self.rest().starts_with(prefix);
        self.at += if found { prefix.len() } else { 0 };
        found
    }

    /// The longest run of bytes that `belongs`. Something must follow it, or it may not be whole.
    #[inline(always)]
    pub fn take(&mut self, belongs: impl Fn(u8) -> bool) -> Parse<&'t [u8]> {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| !belongs(byte)).ok_or(ParseStop::Short)?;
        self.at += length;
        Ok(&rest[..length])
    }

    #[cold]
    pub fn expected<T>(&self, what: &str) -> Parse<T> {
        let found: String =
            self.rest().chars().take_while(|char| !matches!(char, '\n' | '\r')).take(MOST_QUOTED).collect();
        match found.as_str() {
            "" => bad(format!("expected {what}, but the line ends")),
            _ => bad(format!(
                "expected {what}, but found `{}`",
                found.escape_debug().to_string().replace("\\\"", "\"")
            )),
        }
    }

    /// A plain integer of up to 18 digits, with no sign. Anything else is left for [`Cursor::number`].
    #[inline(always)]
    pub fn natural(&mut self) -> Option<u64> {
        let mut sum = 0u64;
        for (length, &byte) in self.rest().iter().take(MOST_DIGITS).enumerate() {
            if byte.is_ascii_digit() {
                sum = sum * 10 + u64::from(byte - b'0');
            } else if length == 0 || byte.is_ascii_alphabetic() || matches!(byte, b'.' | b'/') {
                return None;
            } else {
                self.at += length;
                return Some(sum);
            }
        }
        None
    }

    /// Any number, with Clojure's suffixes, ratios and hexadecimal.
    #[inline(always)]
    pub fn number(&mut self, tape: &mut Tape) -> Parse {
        match self.natural() {
            Some(natural) => tape.int(natural as i64),
            None => self.unusual_number(tape)?,
        }
        Ok(())
    }

    fn unusual_number(&mut self, tape: &mut Tape) -> Parse {
        let start = self.at;
        let token = self.take(|byte| byte.is_ascii_alphanumeric() || b"+-./".contains(&byte))?.to_str_lossy();
        let token = token.trim_end_matches(['N', 'M']);
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = token.strip_prefix(['+', '-']).unwrap_or(token);
        if let Ok(int) = token.parse() {
            tape.int(int);
        } else if digits(unsigned) {
            tape.big(token.trim_start_matches('+').as_bytes());
        } else if let Ok(float) = token.parse() {
            tape.float(float);
        } else if unsigned.starts_with("0x") || unsigned.split('/').all(digits) {
            tape.text(token.as_bytes());
        } else {
            self.at = start;
            return self.expected("a number");
        }
        Ok(())
    }

    /// The string whose opening quote is next.
    #[inline(always)]
    pub fn string(&mut self, multiline: bool) -> Parse<Cow<'t, [u8]>> {
        self.at += 1;
        let plain = self.take(|byte| (b' '..0x80).contains(&byte) && byte != b'"' && byte != b'\\')?;
        if self.eat(b"\"") {
            Ok(plain.into())
        } else {
            self.unusual_string(plain.to_vec(), multiline).map(Cow::Owned)
        }
    }

    fn unusual_string(&mut self, mut text: Vec<u8>, multiline: bool) -> Parse<Vec<u8>> {
        loop {
            text.extend_from_slice(self.take(|byte| !matches!(byte, b'"' | b'\\' | b'\n' | b'\r'))?);
            if self.eat(b"\"") {
                return utf8(&text).map(|()| text);
            } else if self.eat(b"\\") {
                text.extend(self.escape()?.encode_utf8(&mut [0; 4]).bytes());
            } else if multiline {
                self.eat(b"\r");
                self.eat(b"\n");
                text.push(b'\n');
            } else {
                return self.expected("a closing quote");
            }
        }
    }

    fn escape(&mut self) -> Parse<char> {
        let letter = self.peek()?;
        if letter == b'u' {
            let mut units = vec![self.code_unit()?];
            if (0xD800..0xDC00).contains(&units[0]) && self.rest().starts_with(b"\\u") {
                self.at += 1;
                units.push(self.code_unit()?);
            }
            return Ok(char::decode_utf16(units).flatten().next().unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        let Some(which) = br#""\/bfnrt"#.find_byte(letter) else {
            return self.expected("an escape such as \\n");
        };
        self.at += 1;
        Ok(b"\"\\/\x08\x0C\n\r\t"[which].into())
    }

    fn code_unit(&mut self) -> Parse<u16> {
        let digits = self.rest().get(1..5).ok_or(ParseStop::Short)?;
        let Ok(unit) = u16::from_str_radix(&digits.to_str_lossy(), 16) else {
            return self.expected("`u` and four hexadecimal digits");
        };
        self.at += 5;
        Ok(unit)
    }
}

#[inline]
pub fn utf8(text: &[u8]) -> Parse {
    if text.is_ascii() || text.is_utf8() { Ok(()) } else { bad("the text is not UTF-8; save it as UTF-8") }
}
