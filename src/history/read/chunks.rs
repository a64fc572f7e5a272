//! Cuts the input into pieces that most likely start between two records.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use memchr::{memmem, memrchr};

/// Small enough to stay in a core's cache from the read to the parse.
const SIZE: usize = 256 << 10;
/// How many bytes at the end of a chunk are searched for a record that opens a line.
const NEAR_THE_END: usize = 4096;

pub struct Chunks<'r> {
    reader: Box<dyn Read + Send + 'r>,
    /// What was read past the last cut.
    ahead: Vec<u8>,
    /// The number of the next chunk, until the input ends.
    turn: Option<usize>,
    pub cut_short: bool,
}

impl<'r> Chunks<'r> {
    pub fn new(mut reader: impl Read + Send + 'r) -> io::Result<Self> {
        let mut magic = Vec::new();
        reader.by_ref().take(7).read_to_end(&mut magic)?;
        let refuse = |why| Err(io::Error::new(ErrorKind::InvalidData, why));
        let gzipped = match &*magic {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => return refuse("the text is UTF-16; save it as UTF-8"),
            b"JEPSEN\0" => {
                return refuse(
                    "this is Jepsen's binary file of a test; use the history.edn in the same folder",
                );
            }
            magic => magic.starts_with(&[0x1F, 0x8B]),
        };
        let reader = io::Cursor::new(magic).chain(reader);
        let reader: Box<dyn Read + Send> =
            if gzipped { Box::new(MultiGzDecoder::new(reader)) } else { Box::new(reader) };
        Ok(Self { reader, ahead: Vec::new(), turn: Some(0), cut_short: false })
    }

    /// Puts the next chunk in `text`. Returns its number, and whether it is the last.
    pub fn next(&mut self, text: &mut Vec<u8>) -> Option<(usize, io::Result<bool>)> {
        let turn = self.turn.take()?;
        let last = self.fill(text);
        if turn == 0 && text.starts_with("\u{FEFF}".as_bytes()) {
            text.drain(..3);
        }
        match last {
            Ok(false) => {
                self.turn = Some(turn + 1);
                let cut = cut(text);
                self.ahead.extend(text.drain(cut..));
            }
            // A crash can leave zeros where the end of a file should be.
            _ => text.truncate(text.iter().rposition(|&byte| byte != 0).map_or(0, |end| end + 1)),
        }
        Some((turn, last))
    }

    fn fill(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let mut filled = self.ahead.len();
        text.resize(filled + SIZE, 0);
        text[..filled].copy_from_slice(&self.ahead);
        self.ahead.clear();
        while filled < text.len() {
            match self.reader.read(&mut text[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.cut_short = true;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        let last = filled < text.len();
        text.truncate(filled);
        Ok(last)
    }
}

/// Before the last record that opens a line, or else the last line, or else the last record of a line.
fn cut(text: &[u8]) -> usize {
    let from = text.len().saturating_sub(SIZE / 2);
    let tail = &text[from..];
    let near = tail.len().saturating_sub(NEAR_THE_END);
    let starts = ["\n{", "\n {", "\n  {"];
    let record =
        starts.iter().find_map(|start| memmem::rfind(&tail[near..], start.as_bytes())).map(|at| near + at);
    let between = || ["},{", "}, {", "} {"].iter().find_map(|gap| memmem::rfind(tail, gap.as_bytes()));
    record
        .or_else(|| memrchr(b'\n', tail.trim_ascii_end()))
        .or_else(between)
        .map_or(text.len(), |at| from + at + 1)
}
