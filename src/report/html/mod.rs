//! `report.html` and the index of a run. Each is one file that works offline.
//!
//! All text is laid out here, where `maud` escapes it. Only the chart is painted in the browser.

mod activity;
mod chart;
mod cycle;
mod excerpt;
mod faults;
mod header;
mod index;
mod logs;
mod operations;
mod page;
mod points;
mod stamp;
mod text;
mod timeline;
mod witness;

use std::path::Path;

use anyhow::Result;
use maud::html;

use super::{Entry, Standing};
use crate::checker::Settings;
use crate::history::History;
use crate::store::{StoredTest, TestDir};
use activity::ClientActivity;
pub use index::write_index;

/// Writes `report.html` in a test's folder, from its `test.json`, its `result.json` and its nodes' logs.
#[cfg(feature = "cluster")]
pub fn write_test(dir: &TestDir, history: &History) -> Result<()> {
    Report::of_test(&Entry::read(dir.clone())?, history).write(&dir.report())
}

/// All that one report shows.
pub(crate) struct Report<'a> {
    pub name: &'a str,
    pub history: &'a History,
    pub standing: Standing<'a>,
    /// How the history was judged, if it was.
    pub settings: Option<&'a Settings>,
    /// `None` for a history from elsewhere.
    pub stored: Option<(&'a TestDir, &'a StoredTest)>,
    /// Whether the page can link to an `index.html` in the folder above it.
    pub has_index: bool,
}

impl<'a> Report<'a> {
    pub fn of_test(entry: &'a Entry, history: &'a History) -> Self {
        let Entry { dir, test, .. } = entry;
        Self {
            name: &test.name,
            history,
            standing: entry.standing(),
            settings: Some(&test.check),
            stored: Some((dir, test)),
            has_index: false,
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let Self { history, standing, stored, .. } = *self;
        let activity = ClientActivity::new(history, stored.map_or(&[], |(_, test)| &test.nodes));
        let impacts = faults::impacts(&activity);
        let anomalies = standing.anomalies();
        let body = html! {
            (header::draw(self, activity.axis))
            main {
                (witness::sections(anomalies, self))
                @if !history.is_empty() { (chart::section(&activity, &impacts, anomalies)) }
                (faults::section(&activity, &impacts, anomalies))
                @if let Some((dir, test)) = stored { (logs::section(dir, test, standing, history)) }
                @if !history.is_empty() { (operations::section(&activity)) }
                (operations::errors(&activity))
            }
        };
        page::write(path, &format!("{}: {}", standing.word(), text::name(self.name)), body)
    }
}
