//! Writes a history as Jepsen's EDN.

use std::io::{self, Write};

use super::batch::NEMESIS;
use super::fault::INITIAL;
use super::op::RecordMark;
use super::tape::{BIG, FLOAT, HEADER, SET};
use super::{History, Outcome, Value};

impl History {
    /// Writes one EDN map a line, as Elle and Knossos read them. Fields beside `value` are kept.
    pub fn write_edn(&self, mut out: impl Write) -> io::Result<()> {
        let mut line = Vec::new();
        let mut owners = vec![u32::MAX; self.records as usize];
        for op in self.ops() {
            for index in [Some(op.index()), op.return_index()].into_iter().flatten() {
                owners[index as usize] = op.id() as u32;
            }
        }
        let mut asides = self.asides.iter();
        for (index, &owner) in owners.iter().enumerate() {
            line.clear();
            if let Some(entry) = self.entries.get(owner as usize) {
                let (kind, mark) = match entry.outcome {
                    _ if entry.call.index as usize == index && !self.results_only => ("invoke", entry.call),
                    Outcome::Ok => ("ok", entry.result),
                    Outcome::Fail => ("fail", entry.result),
                    Outcome::Info => ("info", entry.result),
                };
                // Jepsen's checkers look for a transaction in its result, even if that is not `ok`.
                let bare = kind != "ok" && self.value_at(mark).is_null();
                let value = self.value_at(if bare { entry.call } else { mark });
                self.record(
                    &mut line,
                    mark,
                    kind,
                    entry.process,
                    self.functions.name(entry.f.into()),
                    value,
                )?;
            } else if let Some(aside) = asides.next() {
                self.record(
                    &mut line,
                    aside.mark,
                    "info",
                    aside.process,
                    &aside.f,
                    self.value_at(aside.mark),
                )?;
            }
            out.write_all(&line)?;
        }
        // Last, so that no other record changes its index.
        if let Some(initial) = self.initial().filter(|_| self.asides.iter().all(|aside| aside.f != INITIAL)) {
            let (index, initial) = (self.records, edn(Value::from_json(initial, &mut line)));
            writeln!(
                out,
                "{{:index {index}, :type :info, :process :{NEMESIS}, :f :{INITIAL}, :value {initial}}}"
            )?;
        }
        out.flush()
    }

    fn record(
        &self,
        out: &mut Vec<u8>,
        mark: RecordMark,
        kind: &str,
        process: u32,
        f: &str,
        value: Value,
    ) -> io::Result<()> {
        write!(out, "{{:index {}", { mark.index })?;
        if let Some(time) = mark.time() {
            write!(out, ", :time {time}")?;
        }
        write!(out, ", :type :{kind}")?;
        match self.process_name(process) {
            name if self.anonymous && name != NEMESIS => {}
            name if name.parse::<i64>().is_ok() => write!(out, ", :process {name}")?,
            name => {
                out.extend(b", :process ");
                keyword(out, &name);
            }
        }
        if !f.is_empty() {
            out.extend(b", :f ");
            keyword(out, f);
        }
        // Nulls in place of absent values would hide that the file lacks them.
        if self.has_values || !value.is_null() {
            out.extend(b", :value ");
            write_value(out, value, false);
        }
        for (name, value) in self.fields_at(mark).entries().into_iter().flatten() {
            out.extend(b", ");
            write_value(out, name, true);
            out.push(b' ');
            write_value(out, value, false);
        }
        out.write_all(b"}\n")
    }
}

pub(super) fn edn(value: Value) -> String {
    let mut out = Vec::new();
    write_value(&mut out, value, false);
    String::from_utf8_lossy(&out).into_owned()
}

/// JSON has no keywords. Jepsen expects them as the keys of maps, and first in `[:append k v]`.
fn write_value(out: &mut Vec<u8>, value: Value, as_keyword: bool) {
    if let Some(int) = value.as_i64() {
        out.extend(itoa::Buffer::new().format(int).bytes());
    } else if let Some(text) = value.as_str() {
        if as_keyword { keyword(out, text) } else { string(out, text) }
    } else if let Some(items) = value.items() {
        let step = value.tuple().is_some_and(|[f, _, _]| matches!(f.as_str(), Some("r" | "w" | "append")));
        let (open, close) = if value.tag() == SET { ("#{", b'}') } else { ("[", b']') };
        out.extend(open.bytes());
        for (position, item) in items.enumerate() {
            out.extend((position > 0).then_some(b' '));
            write_value(out, item, step && position == 0);
        }
        out.push(close);
    } else if let Some(entries) = value.entries() {
        out.push(b'{');
        for (position, (key, value)) in entries.enumerate() {
            out.extend(if position > 0 { ", " } else { "" }.bytes());
            write_value(out, key, true);
            out.push(b' ');
            write_value(out, value, false);
        }
        out.push(b'}');
    } else if value.tag() == BIG {
        out.extend(&value.0[HEADER..]);
    } else if value.is_null() {
        out.extend(b"nil");
    } else {
        let text = value.to_string();
        out.extend(if value.tag() == FLOAT && text == "null" { "##NaN" } else { &text }.bytes());
    }
}

fn keyword(out: &mut Vec<u8>, name: &str) {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.?!*+".contains(&byte);
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.bytes().all(plain) {
        out.push(b':');
        out.extend(name.bytes());
    } else {
        string(out, name);
    }
}

fn string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    for char in text.chars() {
        match char {
            '"' | '\\' => out.extend([b'\\', char as u8]),
            '\n' => out.extend(b"\\n"),
            _ if char.is_control() => out.extend(format!("\\u{:04x}", u32::from(char)).bytes()),
            _ => out.extend(char.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    out.push(b'"');
}
