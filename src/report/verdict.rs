//! A judgement as terminal text.

use std::borrow::Cow;

use console::{StyledObject, style};

use super::argument::{Argument, Transcript, is_transaction};
use crate::checker::{Anomaly, Judgement, OpView, Picture, Verdict};
use crate::history::seconds;

/// The verdict with its witness and notes, in lines that each end in a newline. Only the first anomaly is
/// explained. It is coloured if standard output is a terminal.
pub fn render(judgement: &Judgement) -> String {
    let mut lines = vec![format!("{}: {}", coloured(judgement.verdict), printable(&judgement.summary))];
    lines.extend(judgement.evidence.iter().map(|evidence| labelled("  evidence", evidence)));
    let weak =
        |weakness: &String| format!("  {}: {}", style("weak pass").yellow().bold(), indented(weakness));
    lines.extend(judgement.weaknesses.iter().map(weak));
    if let [first, others @ ..] = &judgement.anomalies[..] {
        lines.extend([String::new(), format!("  {}", title(first))]);
        lines.extend(
            (first.summary != judgement.summary).then(|| format!("    {}", printable(&first.summary))),
        );
        lines.extend(witness(first));
        if !others.is_empty() {
            lines.push(format!(
                "\n  {}",
                style("Also found, and explained in the report and by --json:").dim()
            ));
        }
        lines.extend(
            others.iter().map(|other| format!("    {}: {}", title(other), printable(&other.summary))),
        );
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

fn title(anomaly: &Anomaly) -> String {
    let times = if anomaly.count > 1 { format!(" ({} found)", anomaly.count) } else { String::new() };
    format!("{}{times}", style(printable(&anomaly.name)).red().bold())
}

/// The likely faults, the argument and its operations.
fn witness(anomaly: &Anomaly) -> Vec<String> {
    let fault =
        |(fault, in_force)| labelled(if in_force { "    fault in force" } else { "    last fault" }, fault);
    let step = |step: &str| format!("    {}", printable(step));
    let argument = Argument::of(anomaly);
    let mut lines: Vec<_> = anomaly.circumstances().map(fault).collect();
    lines.extend(argument.opening.iter().copied().map(step));
    for cycle in &argument.cycles {
        lines.extend(cycle.assumption.map(|assumption| step(&format!("If {assumption}:"))));
        let indent = if cycle.assumption.is_some() { "  " } else { "" };
        lines.extend(cycle.links.iter().map(|link| step(&format!("{indent}{}", link.why))));
    }
    lines.extend(argument.closing.iter().copied().map(step));
    lines.extend(table(&argument, &anomaly.picture));
    lines.extend(sql(&argument.transcripts()));
    lines
}

/// The statements of the first few operations, each under its operation's name.
fn sql(transcripts: &[Transcript]) -> Vec<String> {
    const MOST: usize = 6;
    let width = transcripts.iter().map(|it| it.name.len()).max().unwrap_or_default();
    let mut lines =
        Vec::from_iter((!transcripts.is_empty()).then(|| format!("    {}:", style("as SQL").dim())));
    for Transcript { name, statements } in transcripts.iter().take(MOST) {
        let names = std::iter::once(name.as_str()).chain(std::iter::repeat(""));
        lines.extend(
            names.zip(statements).map(|(name, it)| format!("      {name:width$}  {}", printable(it))),
        );
    }
    if transcripts.len() > MOST {
        lines.push(format!("      {}", style("The report and --json have that of the others.").dim()));
    }
    lines
}

/// The operations of a witness, in aligned columns.
fn table(argument: &Argument, picture: &Picture) -> Vec<String> {
    let rows: Vec<_> = argument.operations.iter().map(|op| cells(op, &argument.values.action(op))).collect();
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
    let widths: Vec<usize> = (0..COLUMNS).filter_map(width).collect();
    let line = |(op, row): (&OpView, &[String; COLUMNS])| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let text = cells.map(|(cell, width)| format!("{cell:width$}")).collect::<Vec<_>>().join("  ");
        match *picture {
            Picture::Timeline { culprit, .. } if culprit == op.index => {
                format!("    {}", style(format!("> {}", text.trim_end())).red())
            }
            _ => format!("      {}", text.trim_end()),
        }
    };
    argument.operations.iter().copied().zip(&rows).map(line).collect()
}

const COLUMNS: usize = 6;
/// Lists, maps and transactions are abridged already, so this is for long strings.
const LONGEST_ACTION: usize = 400;

fn cells(op: &OpView, action: &str) -> [String; COLUMNS] {
    let span = match (op.call_time.map(seconds), op.return_time.map(seconds)) {
        (Some(call), Some(result)) => format!("{call} to {result}"),
        (Some(call), None) => format!("from {call}"),
        (None, _) => op.return_index.map(|index| format!("to #{index}")).unwrap_or_default(),
    };
    [
        format!("{}{}", if is_transaction(op) { 'T' } else { '#' }, op.index),
        span,
        format!("process {}", op.process),
        op.node.clone().unwrap_or_default(),
        op.outcome.clone(),
        console::truncate_str(&printable(action), LONGEST_ACTION, "...").into_owned(),
    ]
    .map(|cell| printable(&cell).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checker::{Case, Dependency};
    use crate::history::Builder;

    fn plain(judgement: &Judgement) -> String {
        console::strip_ansi_codes(&render(judgement)).into_owned()
    }

    #[test]
    fn a_pass_gives_its_evidence_and_its_weaknesses() {
        let mut pass = Judgement::valid("Fine.");
        (pass.evidence, pass.weaknesses) = (Some("9 succeeded.".into()), vec!["Add clients.".into()]);
        assert_eq!(plain(&pass), "valid: Fine.\n  evidence: 9 succeeded.\n  weak pass: Add clients.\n");
    }

    #[test]
    fn each_case_is_told_under_its_assumption() {
        let mut history = Builder::new();
        for (process, step) in [(0, [("w", "x", 1)]), (1, [("w", "x", 2)])] {
            history.call(process, "txn", step).ok(process, step);
        }
        let history = history.finish().unwrap();
        let case = |a, b| {
            let edges = [(a, b, "ww"), (b, a, "rw")];
            let edge =
                |(from, to, kind)| Dependency::new(from, to, kind, None, format!("T{from} {kind} T{to}."));
            Case::new(format!("T{a} wrote first"), edges.map(edge).into())
        };
        let picture = Picture::Cases { cases: vec![case(0, 2), case(2, 0)] };
        let mut anomaly = Anomaly::new(&history, "G2-item", "No order.", history.ops(), picture);
        anomaly.steps = ["If T0 wrote first: T0 ww T2.", "Neither can be."].map(String::from).into();
        let expected = "invalid: No order.

  G2-item
    If T0 wrote first:
      T0 ww T2.
      T2 rw T0.
    If T2 wrote first:
      T2 ww T0.
      T0 rw T2.
    Neither can be.
      T0  to #1  process 0  ok  w x 1
      T2  to #3  process 1  ok  w x 2
";
        assert_eq!(plain(&Judgement::invalid(vec![anomaly])), expected);
    }
}
