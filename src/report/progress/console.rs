//! The user's end of a run.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Progress, Style};
use crate::runner::{Event, Sink};
use crate::store::Versioned;

/// Standard output, shared by all who have something to show. If nobody can read it any more, the run is stopped.
#[derive(Clone)]
pub struct Console {
    pub(super) style: Style,
    progress: Arc<Mutex<Progress>>,
    cancel: CancellationToken,
    is_closed: Arc<AtomicBool>,
    /// The run has its exit code, which a signal no longer changes.
    is_over: Arc<AtomicBool>,
}

impl Console {
    pub fn new(style: Style, cancel: CancellationToken) -> Self {
        let progress = Arc::new(Mutex::new(Progress::new(style)));
        Self { style, progress, cancel, is_closed: Arc::default(), is_over: Arc::default() }
    }

    /// Shows every event that it is given.
    pub fn sink(&self) -> Sink {
        let console = self.clone();
        Arc::new(move |event| console.show(&event))
    }

    /// Prints for people. With `--json` it prints nothing.
    pub fn say(&self, text: &str) {
        self.stop_if_closed(self.progress.lock().unwrap().say(text));
    }

    /// Prints for people and scripts alike.
    pub fn notice(&self, text: &str) {
        self.show(&Event::Notice { text: text.to_owned() });
    }

    /// Prints an event that belongs to no test, with `--json` only.
    pub(super) fn tell_scripts(&self, event: &Value) {
        if self.style.json {
            self.stop_if_closed(writeln!(io::stdout(), "{}", json!(Versioned::new(event))));
        }
    }

    /// Waits, once the run is over, for the user to end the process.
    pub async fn wait_for_ctrl_c(&self, prompt: &str) {
        self.is_over.store(true, Ordering::Relaxed);
        self.notice(prompt);
        self.cancel.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn was_interrupted(&self) -> bool {
        self.cancel.is_cancelled() && !self.is_over.load(Ordering::Relaxed)
    }

    fn show(&self, event: &Event) {
        self.stop_if_closed(self.progress.lock().unwrap().show(event));
    }

    fn stop_if_closed(&self, written: io::Result<()>) {
        if written.is_err() && !self.cancel.is_cancelled() {
            self.is_closed.store(true, Ordering::Relaxed);
            self.cancel.cancel();
        }
    }
}
