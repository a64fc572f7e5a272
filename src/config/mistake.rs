//! What is wrong with a test, and where: by its keys in a plan, and by its line in a file.

use serde_path_to_error::Segment;

use crate::registry::OptionsError;

/// A mistake in a tests file.
pub struct Mistake {
    pub line: u64,
    pub message: String,
}

impl Mistake {
    pub fn new(line: u64, message: impl ToString) -> Self {
        Self { line, message: message.to_string() }
    }
}

/// A mistake in a plan.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Flaw {
    pub place: Place,
    pub message: String,
}

impl Flaw {
    pub fn new(place: Place, message: impl ToString) -> Self {
        Self { place, message: message.to_string() }
    }

    /// One that serde has found in the keys at `owner`, in the words of a tests file.
    pub fn of_serde(mut owner: Place, error: &OptionsError) -> Self {
        let message = (error.inner().to_string())
            .replace("unknown field", "unknown key")
            .replace("unknown variant", "unknown value")
            .replace("missing field", "missing key")
            .replace("there are no fields", "it has no options");
        owner.0.extend(error.path().iter().cloned());
        let keys: String = owner.0.iter().map(|segment| format!(".{segment}").replace(".[", "[")).collect();
        match keys.trim_start_matches('.') {
            "" => Self::new(owner, message),
            keys => Self::new(owner, format!("{keys}: {message}")),
        }
    }

    /// The same mistake, for whoever has handed over the part at `place`.
    pub fn under(mut self, place: &Place) -> Self {
        self.place.0.splice(0..0, place.0.iter().cloned());
        self
    }
}

/// The keys and positions that lead from the top of a plan to one of its values.
#[derive(Clone, Debug, Default)]
pub struct Place(pub Vec<Segment>);

impl Place {
    pub fn of(key: &str) -> Self {
        Self::default().key(key)
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Segment::Map { key: key.to_owned() });
        self
    }

    pub fn item(mut self, index: usize) -> Self {
        self.0.push(Segment::Seq { index });
        self
    }
}
