//! Tells the format from the content, and hands each chunk to its parser.

use super::edn::Edn;
use super::json::Json;
use super::record::{self, Parsed};
use super::{go_chaos, log};
use crate::history::batch::Batch;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Edn,
    Log,
    GoChaos,
}

/// What parsing a chunk gives, beside its records.
#[derive(Default)]
pub struct Chunk {
    pub parsed: Parsed,
    pub edges: log::Edges,
}

impl Format {
    /// The format of the input that starts with `text`; `None` if it takes more input to tell.
    pub fn of(text: &[u8], last: bool) -> Option<Self> {
        Self::by_first_marks(text, last).or(last.then_some(Self::Edn))
    }

    fn by_first_marks(text: &[u8], last: bool) -> Option<Self> {
        let mut marks = text.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
        let first = marks.next()?;
        let (at, mark) = if matches!(first.1, b'[' | b'(') { marks.next()? } else { first };
        Some(match mark {
            b'{' if *marks.next()?.1 == b'"' => {
                if go_chaos::starts(&text[at..]).or(last.then_some(false))? {
                    Self::GoChaos
                } else {
                    Self::Json
                }
            }
            b'{' | b';' | b'#' | b']' | b')' => Self::Edn,
            _ => Self::Log,
        })
    }

    pub fn parse(self, text: &[u8], last: bool, batch: &mut Batch) -> Chunk {
        batch.clear();
        let mut edges = log::Edges::default();
        let parsed = match self {
            Self::Json => record::parse_all::<Json>(text, last, batch, record::parse::<Json>),
            Self::Edn => record::parse_all::<Edn>(text, last, batch, record::parse::<Edn>),
            Self::GoChaos => record::parse_all::<Json>(text, last, batch, go_chaos::parse),
            Self::Log => log::parse_all(text, last, batch, &mut edges),
        };
        Chunk { parsed, edges }
    }
}
