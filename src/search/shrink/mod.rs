//! Cuts a failed test down. `case` reads it from the store, `descent` chooses smaller outlines of its plan,
//! `runs` tries them on the nodes, and `output` writes the best as a tests file.

mod case;
mod descent;
mod outline;
mod output;
mod runs;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

pub use case::Case;
pub use descent::Bar;
pub use output::choose_output;

use crate::checker::Status;
use crate::report::progress::Brief;
use crate::report::verdict::printable;
use crate::runner::Runner;
use crate::store;
use descent::{Found, Stop};
use runs::Runs;

pub struct Shrink<'a> {
    pub case: &'a Case<'a>,
    pub bar: Bar,
    pub budget: Duration,
    /// The tests file to write.
    pub output: &'a Path,
    /// Where a run of the result is kept.
    pub store: &'a Path,
}

impl Shrink<'_> {
    /// It has passed if it wrote a test that meets the bar.
    pub async fn run(&self, runner: &mut Runner, display: &Brief) -> Result<Status> {
        let Self { case, output, .. } = *self;
        let (name, whole) = (&case.stored.name, case.describe(&case.start.outline));
        display.say(&printable(&format!("Shrinking the {} of {name}: {whole}", case.anomaly)));
        let (folder, deadline) = (store::create_run(self.store)?, Instant::now() + self.budget);
        let (overhead, log) = (case.overhead, Default::default());
        let mut runs = Runs { case, runner, display, output, folder, deadline, overhead, log };
        let found = descent::descend(&case.start, self.bar, &mut runs).await;
        let (count, shown) = (runs.log.runs, runs.finish(&found.outline));
        let written = output::write(case, &found, output, shown.as_ref(), display);

        let Found { outline, tally, reproduces, stop } = &found;
        display.tell_scripts(&json!({
            "event": "shrunk", "anomaly": case.anomaly, "reproduces": reproduces,
            "file": (tally.hits > 0 && written.is_ok()).then(|| output.to_string_lossy()),
            "faults": outline.strikes.len(), "seconds": outline.time.as_secs_f64(), "clients": outline.clients,
            "hits": tally.hits, "tries": tally.runs, "runs": count,
        }));
        written.map(|()| match stop {
            Some(Stop::Broke) => Status::Broke,
            _ if *reproduces => Status::Passed,
            _ => Status::Undecided,
        })
    }
}
