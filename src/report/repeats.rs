//! The tests of a run with their repeats together, for the terminal's table and for the index.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::Entry;
use crate::checker::Status;

/// Every run of one test. A test that was not repeated has one.
pub struct Repeats<'a> {
    /// The test's name, without the number of a round.
    pub name: &'a str,
    /// The gravest first, and otherwise in the order run. Never empty.
    pub runs: Vec<&'a Entry>,
}

/// Puts the repeats of each test together. Failures come first, then weak passes, and then the rest in
/// the order run.
pub fn group(entries: &[Entry]) -> Vec<Repeats<'_>> {
    let mut by_name = IndexMap::<_, Vec<_>>::new();
    for entry in entries {
        let (name, round) = (&entry.test.name, entry.test.round);
        let unnumbered = round.and_then(|round| name.strip_suffix(&format!(".{round}")));
        by_name.entry(unnumbered.unwrap_or(name)).or_default().push(entry);
    }
    let mut groups: Vec<_> = by_name.into_iter().map(|(name, runs)| Repeats { name, runs }).collect();
    for group in &mut groups {
        group.runs.sort_by_key(|run| Reverse(gravity(run)));
    }
    groups.sort_by_key(|group| Reverse(gravity(group.gravest())));
    groups
}

fn gravity(run: &Entry) -> (Status, bool) {
    (run.standing().status(), run.standing().is_weak_pass())
}

impl<'a> Repeats<'a> {
    /// The run that speaks for all.
    pub fn gravest(&self) -> &'a Entry {
        self.runs[0]
    }

    /// How many runs ended as the gravest did, as in `2 of 3`. `None` for a single run.
    pub fn share(&self) -> Option<String> {
        let alike = self.runs.iter().filter(|run| gravity(run) == gravity(self.gravest())).count();
        (self.runs.len() > 1).then(|| format!("{alike} of {}", self.runs.len()))
    }

    /// The name of each kind of anomaly that any run showed, those of the gravest run first.
    pub fn anomalies(&self) -> Vec<&'a str> {
        let anomalies = self.runs.iter().flat_map(|run| run.standing().anomalies());
        let names: indexmap::IndexSet<_> = anomalies.map(|anomaly| anomaly.name.as_str()).collect();
        names.into_iter().collect()
    }
}
