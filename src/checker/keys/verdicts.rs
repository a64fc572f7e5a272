//! Joins the judgements of the keys into one.

use indexmap::IndexMap;

use super::split::Key;
use crate::checker::{Anomaly, Judgement, Verdict};

/// What the keys have shown so far. Its size does not grow with their number.
#[derive(Default)]
pub struct Verdicts {
    /// For each kind of anomaly, the instance that shows first, with the count of all.
    anomalies: IndexMap<String, Anomaly>,
    /// Why the first undecided key is so.
    doubt: Option<String>,
    /// The notes of the first key that has any, and how many keys have.
    notes: Vec<String>,
    noted: usize,
    valid: usize,
    invalid: usize,
    undecided: usize,
}

impl Verdicts {
    pub fn add(&mut self, key: &Key, judgement: Judgement) {
        let about = |text: &str| key.preface() + text;
        match judgement.verdict {
            Verdict::Valid => self.valid += 1,
            Verdict::Invalid => self.invalid += 1,
            Verdict::Unknown => {
                self.undecided += 1;
                self.doubt.get_or_insert_with(|| about(&judgement.summary));
            }
        }
        self.noted += usize::from(!judgement.notes.is_empty());
        if self.notes.is_empty() {
            self.notes.extend(judgement.notes.iter().map(|note| about(note)));
        }
        for mut anomaly in judgement.anomalies {
            anomaly.summary = about(&anomaly.summary);
            let Some(first) = self.anomalies.get_mut(&anomaly.name) else {
                self.anomalies.insert(anomaly.name.clone(), anomaly);
                continue;
            };
            if anomaly.shows_at() < first.shows_at() {
                std::mem::swap(first, &mut anomaly);
            }
            first.count += anomaly.count;
        }
    }

    pub fn has_anomaly(&self) -> bool {
        self.invalid > 0
    }

    /// The gravest verdict of any key. `pass` is its summary if every key is valid. The anomalies of
    /// several keys are put in the order in which they show.
    pub fn join(self, pass: String) -> Judgement {
        let Self { anomalies, doubt, mut notes, noted, valid, invalid, undecided } = self;
        let mut anomalies: Vec<_> = anomalies.into_values().collect();
        let has_keys = valid + invalid + undecided > 1;
        if has_keys {
            anomalies.sort_by_key(Anomaly::shows_at);
        }
        if noted > 1 {
            notes.push(format!("Other keys with such notes: {}.", noted - 1));
        }
        if has_keys && invalid + undecided > 0 {
            notes.push(format!("Keys: {valid} valid, {invalid} invalid, {undecided} undecided."));
        }
        let judgement = match doubt {
            _ if invalid > 0 => Judgement::invalid(anomalies),
            Some(doubt) => Judgement::unknown(doubt),
            None => Judgement::valid(pass),
        };
        Judgement { notes, ..judgement }
    }
}
