//! A run as it happens: live on a terminal, as plain lines elsewhere, or as JSON.

mod brief;
mod console;
mod live;
mod summary;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

use ::console::style;

pub use self::console::Console;
pub use brief::Brief;
pub use summary::summary;

use super::verdict::{indented, printable, render};
use crate::checker::{Judgement, Verdict};
use crate::history::{Counts, Note};
use crate::os::Activity;
use crate::runner::{Event, Phase};
use crate::secrets;
use crate::store::{TestResult, Versioned};
use live::Live;

/// A shorter recovery, in seconds, is not worth a line.
const NOTABLE_RECOVERY: f64 = 1.0;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Style {
    /// Print events as JSON, one a line
    #[arg(long)]
    pub json: bool,
    /// Show each remote command and its time
    #[arg(short, long)]
    pub verbose: bool,
}

struct Progress {
    style: Style,
    live: Option<Live>,
    phase: Phase,
    in_force: BTreeMap<u32, String>,
    is_recovering: bool,
    /// When counts were last printed, in seconds of the workload, and how many successes they had.
    last_counted: (f64, u64),
    /// The successes a second since the counts before those.
    rate: f64,
    last_line: String,
}

impl Progress {
    pub fn new(style: Style) -> Self {
        let is_live = !style.json
            && io::stdout().is_terminal()
            && !std::env::var("TERM").is_ok_and(|term| term == "dumb");
        let (in_force, last_line) = Default::default();
        Self {
            style,
            live: is_live.then(Live::new),
            phase: Phase::SetUp,
            in_force,
            is_recovering: false,
            last_counted: (0.0, 0),
            rate: 0.0,
            last_line,
        }
    }

    pub fn show(&mut self, event: &Event) -> io::Result<()> {
        let event = &masked(event.clone());
        let is_worth_a_line = self.follow(event);
        let state = match self.faults() {
            faults if !faults.is_empty() => style(faults).magenta().bold(),
            _ if self.is_recovering => style("recovering".to_owned()).yellow(),
            _ => style("no fault".to_owned()).dim(),
        };
        if let Some(live) = &mut self.live {
            live.update(event, self.phase, &state.to_string());
        }
        if !is_worth_a_line {
            return Ok(());
        } else if self.style.json {
            return writeln!(io::stdout(), "{}", serde_json::json!(Versioned::new(event)));
        }
        match self.line(event) {
            // Nodes often say the same.
            Some(line) if line != self.last_line => {
                self.say(&line)?;
                self.last_line = line;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Prints for people, above the live display. Scripts get nothing but events.
    pub fn say(&self, text: &str) -> io::Result<()> {
        let print = || writeln!(io::stdout(), "{text}");
        match &self.live {
            _ if self.style.json => Ok(()),
            Some(live) => live.suspend(print),
            None => print(),
        }
    }

    /// Keeps track of the run, and thins out the events that come in floods.
    fn follow(&mut self, event: &Event) -> bool {
        match event {
            Event::TestStarted { .. } => {
                (self.in_force, self.is_recovering, self.last_counted) = Default::default()
            }
            Event::Phase { phase } => self.phase = *phase,
            Event::Note { note: Note::Inject { id, fault, detail, .. }, .. } => {
                self.in_force.insert(*id, printable(&format!("{fault}: {detail}")).into_owned());
            }
            Event::Note { note: Note::Heal { id }, .. } => drop(self.in_force.remove(id)),
            Event::Recovering { .. } => self.is_recovering = true,
            Event::Serving { .. } => self.is_recovering = false,
            Event::Progress { elapsed, counts, .. } => {
                let (period, (then, ok_then)) = (if self.style.json { 1.0 } else { 5.0 }, self.last_counted);
                if self.live.is_some() || self.phase != Phase::Workload || *elapsed < then.floor() + period {
                    return false;
                }
                self.rate = (counts.ok - ok_then) as f64 / (elapsed - then);
                self.last_counted = (*elapsed, counts.ok);
            }
            Event::Activity(Activity::Command { .. }) => return self.style.verbose,
            Event::Activity(Activity::Status { .. }) => {
                return self.live.is_none() && self.phase == Phase::SetUp;
            }
            Event::Activity(Activity::Download { bytes, total, .. }) => {
                return *bytes == 0 || Some(*bytes) == *total;
            }
            _ => {}
        }
        true
    }

    fn faults(&self) -> String {
        self.in_force.values().cloned().collect::<Vec<_>>().join(", ")
    }

    fn line(&self, event: &Event) -> Option<String> {
        Some(match event {
            Event::TestStarted { name, seed, .. } => {
                format!("\n{} {}", style(printable(name)).bold(), style(format!("(seed {seed})")).dim())
            }
            Event::Phase { phase } if self.live.is_none() => format!("  {}", doing(*phase)),
            Event::Phase { .. } => return None,
            Event::Ready { database, after } => {
                format!("  {} is ready after {after:.1} s", style(printable(database)).bold())
            }
            Event::Progress { elapsed, counts, .. } => {
                let state = if self.is_recovering { ", recovering" } else { "" };
                timed(*elapsed, format!("{}, {:.0} ok/s{state}", tally(*counts), self.rate))
            }
            Event::Serving { elapsed, after } if *after >= NOTABLE_RECOVERY => timed(
                *elapsed,
                style(format!("serving again, after recovering for {after:.1} s")).green().to_string(),
            ),
            Event::Recovering { .. } | Event::Serving { .. } => return None,
            Event::Note { elapsed, note } => timed(*elapsed, self.describe(note)?),
            Event::Notice { text } => format!("  {}", style(printable(text)).yellow()),
            Event::TestFinished { result, .. } => conclusion(result),
            Event::Activity(activity) => {
                format!("    {}", style(printable(&describe_activity(activity))).dim())
            }
        })
    }

    fn describe(&self, note: &Note) -> Option<String> {
        let alarm =
            |label: &'static str, text: &str| format!("{} {}", style(label).red().bold(), indented(text));
        Some(match note {
            Note::Inject { id, .. } => style(&self.in_force[id]).magenta().to_string(),
            Note::Verify { held: true, detail, .. } if self.style.verbose => {
                style(printable(detail)).dim().to_string()
            }
            Note::Verify { held: false, detail, .. } => alarm("the fault did not take hold:", detail),
            Note::Heal { .. } if self.in_force.is_empty() => style("healed").green().to_string(),
            Note::Heal { .. } => format!("{}, but for {}", style("healed").green(), self.faults()),
            Note::Crash { node, process, detail } => {
                alarm("crash:", &format!("{process} on {node} {detail}"))
            }
            Note::Corruption { detail } => alarm("corruption:", detail),
            // A doubt at the clean-up is why the run broke, which its conclusion is about to say.
            Note::Doubt { .. } if self.phase == Phase::CleanUp => return None,
            Note::Doubt { detail } => style(printable(detail.lines().next()?)).yellow().to_string(),
            Note::Verify { .. } | Note::FinalReads | Note::RunStarted | Note::RunFinished => return None,
        })
    }
}

/// Notes and results are masked where they are stored. These events are not stored.
fn masked(mut event: Event) -> Event {
    if let Event::Notice { text }
    | Event::Activity(Activity::Status { status: text, .. } | Activity::Command { script: text, .. }) =
        &mut event
    {
        *text = secrets::mask(text).into_owned();
    }
    event
}

/// How a test ended. If it broke before it had found anything, its verdict would only say that again.
pub fn conclusion(TestResult { judgement, error, .. }: &TestResult) -> String {
    let Some(error) = error else { return render(judgement).trim_end().to_owned() };
    let cause = error.lines().next().unwrap_or_default().trim_end_matches('.');
    let mut rest = judgement.clone();
    rest.notes.retain(|note| !note.contains(cause));
    if judgement.verdict == Verdict::Unknown && judgement.summary.contains(cause) {
        rest = Judgement { summary: "The run did not finish.".to_owned(), ..rest };
    }
    format!("{} {}\n{}", style("broke:").red().bold(), indented(error), render(&rest).trim_end())
}

fn describe_activity(activity: &Activity) -> String {
    let size = |bytes: &u64| bytesize::ByteSize(*bytes);
    match activity {
        Activity::Status { status, .. } => status.clone(),
        Activity::Command { node, script, seconds } => {
            format!(
                "{node} {:>5.0} ms $ {}",
                seconds * 1e3,
                script.split_whitespace().collect::<Vec<_>>().join(" ")
            )
        }
        Activity::Download { url, bytes: 0, .. } => format!("downloading {url}"),
        Activity::Download { bytes, .. } => format!("downloaded {}", size(bytes)),
        Activity::Upload { node, file, bytes, seconds } => {
            format!(
                "uploaded {} to {node}: {} in {seconds:.2} s",
                file.file_name().unwrap_or_default().display(),
                size(bytes)
            )
        }
    }
}

fn doing(phase: Phase) -> &'static str {
    match phase {
        Phase::SetUp => "setting up",
        Phase::Workload => "running",
        Phase::Recovery => "waiting for recovery",
        Phase::FinalReads => "final reads",
        Phase::CleanUp => "healing and collecting logs",
        Phase::Check => "checking",
    }
}

fn timed(elapsed: f64, text: String) -> String {
    format!("  {} {text}", style(format!("{elapsed:>6.1} s")).dim())
}

fn tally(counts: Counts) -> String {
    format!(
        "{} ok, {} fail, {} info",
        style(counts.ok).green(),
        style(counts.fail).yellow(),
        style(counts.info).cyan()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_counts_only_the_latest_successes() {
        let mut progress = Progress { live: None, phase: Phase::Workload, ..Progress::new(Style::default()) };
        let mut line_at = |elapsed, ok, fail| {
            let event = Event::Progress { elapsed, total: 60.0, counts: Counts { ok, fail, info: 0 } };
            progress.follow(&event);
            progress.line(&event).unwrap()
        };
        assert!(line_at(5.0, 500, 0).ends_with(", 100 ok/s"));
        assert!(line_at(10.0, 500, 9000).ends_with(", 0 ok/s"));
    }
}
