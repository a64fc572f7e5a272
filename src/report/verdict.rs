//! A judgement as terminal text.

use std::borrow::Cow;

use console::{StyledObject, style};

use crate::checker::{Anomaly, Judgement, OpView, Picture, Verdict};
use crate::history::seconds;

/// The verdict with its witnesses and notes, in lines that each end in a newline. It is coloured if
/// standard output is a terminal.
pub fn render(judgement: &Judgement) -> String {
    let mut lines = vec![format!("{}: {}", coloured(judgement.verdict), printable(&judgement.summary))];
    for (position, anomaly) in judgement.anomalies.iter().enumerate() {
        lines.push(String::new());
        let times = if anomaly.count > 1 { format!(" ({} found)", anomaly.count) } else { String::new() };
        lines.push(format!("  {}{times}", style(printable(&anomaly.name)).red().bold()));
        let summary = (position > 0 || anomaly.summary != judgement.summary).then_some(&anomaly.summary);
        lines
            .extend(summary.into_iter().chain(&anomaly.steps).map(|step| format!("    {}", printable(step))));
        lines.extend(table(anomaly));
        lines.extend(anomaly.circumstances().map(|(fault, in_force)| {
            labelled(if in_force { "    fault in force" } else { "    last fault" }, fault)
        }));
    }
    if !judgement.satisfies.is_empty() {
        let levels: Vec<_> = judgement.satisfies.iter().map(|level| serde_json::json!(level)).collect();
        let levels: Vec<_> = levels.iter().filter_map(|level| level.as_str()).collect();
        lines.push(labelled("  satisfies", &levels.join(", ")));
    }
    lines.extend(judgement.crashes.iter().map(|crash| labelled("  crash", crash)));
    lines.extend(judgement.notes.iter().map(|note| labelled("  note", note)));
    lines.join("\n") + "\n"
}

/// The verdict's name, in its colour.
pub(crate) fn coloured(verdict: Verdict) -> StyledObject<Verdict> {
    match verdict {
        Verdict::Valid => style(verdict).green().bold(),
        Verdict::Invalid => style(verdict).red().bold(),
        Verdict::Unknown => style(verdict).yellow().bold(),
    }
}

/// Foreign text as one line that cannot command the terminal: control characters, and the marks that
/// reorder text, are spelled out as escapes.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char =
        |char: char| char.is_control() || matches!(char, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let mut safe = String::new();
    for char in text.chars() {
        if unsafe_char(char) { safe.extend(char.escape_default()) } else { safe.push(char) }
    }
    safe.into()
}

/// Foreign text of several lines, safe for the terminal.
pub(crate) fn indented(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n    ")
}

fn labelled(label: &str, text: &str) -> String {
    format!("{}: {}", style(label).dim(), indented(text))
}

/// The operations of a witness, in aligned columns.
fn table(anomaly: &Anomaly) -> Vec<String> {
    let rows: Vec<_> = anomaly.operations.iter().map(cells).collect();
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
    let widths: Vec<usize> = (0..COLUMNS).filter_map(width).collect();
    let line = |(op, row): (&OpView, &[String; COLUMNS])| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let text = cells.map(|(cell, width)| format!("{cell:width$}")).collect::<Vec<_>>().join("  ");
        match anomaly.picture {
            Picture::Timeline { culprit, .. } if culprit == op.index => {
                format!("    {}", style(format!("> {}", text.trim_end())).red())
            }
            _ => format!("      {}", text.trim_end()),
        }
    };
    anomaly.operations.iter().zip(&rows).map(line).collect()
}

const COLUMNS: usize = 6;

fn cells(op: &OpView) -> [String; COLUMNS] {
    let span = match (op.call_time.map(seconds), op.return_time.map(seconds)) {
        (Some(call), Some(result)) => format!("{call} to {result}"),
        (Some(call), None) => format!("from {call}"),
        (None, _) => op.return_index.map(|index| format!("to #{index}")).unwrap_or_default(),
    };
    let action = format!("{} {}", op.f, op.value);
    [
        format!("#{}", op.index),
        span,
        format!("process {}", op.process),
        op.node.clone().unwrap_or_default(),
        op.outcome.clone(),
        console::truncate_str(&printable(action.trim_start()), 200, "...").into_owned(),
    ]
    .map(|cell| printable(&cell).into_owned())
}
