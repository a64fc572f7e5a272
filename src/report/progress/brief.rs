//! The progress of a search, which makes too many runs to show each in full.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

use super::{Console, doing, tally};
use crate::report::complain;
use crate::runner::{Event, Phase, Sink};

/// Shows the run in hand as one line of status, unless all its events are asked for.
pub struct Brief {
    console: Console,
    status: ProgressBar,
}

impl Brief {
    pub fn new(console: &Console) -> Self {
        let mut brief = Self { console: console.clone(), status: ProgressBar::hidden() };
        if !brief.shows_all() {
            let look = ProgressStyle::with_template("  {spinner:.cyan} {prefix:.dim} {wide_msg}");
            let spinner = ProgressBar::new_spinner().with_style(look.expect("the template is fixed"));
            brief.status = spinner.with_finish(ProgressFinish::AndClear);
            brief.status.enable_steady_tick(Duration::from_millis(120));
        }
        brief
    }

    /// For the runner.
    pub fn sink(&self) -> Sink {
        if self.shows_all() {
            return self.console.sink();
        }
        let (line, phase) = (self.status.downgrade(), Mutex::new(Phase::SetUp));
        Arc::new(move |event| {
            let mut phase = phase.lock().unwrap();
            let message = match event {
                Event::Phase { phase: next } => {
                    *phase = next;
                    doing(next).to_owned()
                }
                Event::Progress { elapsed, total, counts } if *phase == Phase::Workload => {
                    format!("{elapsed:.0} of {total:.0} s, {}", tally(counts))
                }
                _ => return,
            };
            line.upgrade().inspect(|line| line.set_message(message));
        })
    }

    /// Says which run is in hand.
    pub fn set_prefix(&self, prefix: String) {
        self.status.set_prefix(prefix);
    }

    pub fn say(&self, text: &str) {
        self.status.suspend(|| self.console.say(text));
    }

    pub fn complain(&self, error: &anyhow::Error) {
        self.status.suspend(|| complain(error));
    }

    /// Prints an event of the search's own, with `--json` only.
    pub fn tell_scripts(&self, event: &Value) {
        self.console.tell_scripts(event);
    }

    /// Removes the line of status.
    pub fn finish(&self) {
        self.status.finish_and_clear();
    }

    fn shows_all(&self) -> bool {
        self.console.style.json || self.console.style.verbose
    }
}
