//! The lines at the bottom of a terminal that are redrawn as a test goes.

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{doing, tally};
use crate::os::Activity;
use crate::report::verdict::printable;
use crate::runner::{Event, Phase};

const SPINNER: &str = "  {spinner:.cyan} {elapsed:>3.dim} {prefix:.bold} {wide_msg}";

pub struct Live {
    display: MultiProgress,
    /// By URL or role.
    lines: IndexMap<String, ProgressBar>,
    /// What each node is doing in set-up.
    statuses: IndexMap<String, String>,
    /// The last second's times and successes, for the current rate.
    recent: VecDeque<(f64, u64)>,
}

impl Live {
    pub fn new() -> Self {
        let display = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        Self { display, lines: IndexMap::new(), statuses: IndexMap::new(), recent: VecDeque::new() }
    }

    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.display.suspend(print)
    }

    /// `state` says which faults are in force, or that the database is recovering.
    pub fn update(&mut self, event: &Event, phase: Phase, state: &str) {
        match event {
            Event::TestStarted { .. } => self.statuses.clear(),
            Event::TestFinished { .. } => self.clear(),
            Event::Phase { phase } => {
                self.clear();
                if *phase != Phase::Workload {
                    self.line("phase", SPINNER).set_prefix(doing(*phase));
                }
            }
            Event::Activity(Activity::Status { node, status }) if phase == Phase::SetUp => {
                self.statuses.insert(node.clone(), status.clone());
                let statuses = printable(&self.describe_statuses()).into_owned();
                self.line("phase", SPINNER).set_message(statuses);
            }
            Event::Activity(Activity::Download { url, bytes, total }) => {
                let bar = self.line(url, "  {bar:30.cyan/dim} {bytes} of {total_bytes}, {bytes_per_sec}");
                bar.set_length(total.unwrap_or(*bytes));
                bar.set_position(*bytes);
            }
            Event::Progress { elapsed, total: time, counts } if phase == Phase::Workload => {
                let rate = self.rate(*elapsed, counts.ok);
                let bar = self.line("time", "  {bar:24.cyan/dim} {wide_msg}");
                bar.set_length((time * 10.0) as u64);
                bar.set_position((elapsed * 10.0) as u64);
                let left = humantime::format_duration(Duration::from_secs((time - elapsed).ceil() as u64));
                bar.set_message(format!("{left} left  {}  {rate:.0} ok/s", tally(*counts)));
                self.line("faults", "  {wide_msg}").set_message(state.to_owned());
            }
            _ => {}
        }
    }

    fn rate(&mut self, elapsed: f64, done: u64) -> f64 {
        self.recent.retain(|(then, _)| *then > elapsed - 1.1);
        let (then, done_then) = self.recent.front().copied().unwrap_or_default();
        self.recent.push_back((elapsed, done));
        (done - done_then) as f64 / (elapsed - then)
    }

    /// Each status once. It names its nodes only if others do something else.
    fn describe_statuses(&self) -> String {
        let mut nodes = IndexMap::<&str, Vec<&str>>::new();
        self.statuses.iter().for_each(|(node, status)| nodes.entry(status).or_default().push(node));
        let describe = |(status, those): (&&str, &Vec<&str>)| match nodes.len() {
            1 => status.to_string(),
            _ => format!("{status} ({})", those.join(" ")),
        };
        nodes.iter().map(describe).collect::<Vec<_>>().join("; ")
    }

    fn line(&mut self, key: &str, template: &str) -> &ProgressBar {
        self.lines.entry(key.to_owned()).or_insert_with(|| {
            let look = ProgressStyle::with_template(template)
                .expect("the templates are fixed")
                .progress_chars("━━─");
            let line = self.display.add(ProgressBar::no_length().with_style(look));
            line.enable_steady_tick(Duration::from_millis(120));
            line
        })
    }

    fn clear(&mut self) {
        self.recent.clear();
        for (_, line) in self.lines.drain(..) {
            line.finish_and_clear();
            self.display.remove(&line);
        }
    }
}
