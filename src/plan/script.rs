//! The steps of a `script`: faults at fixed times, or when a line appears in a log.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Seed;
use crate::options::{Span, Text};

/// A nemesis's name, or a map from its name to its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("$ref" = "#/$defs/nemesis"))]
pub struct NemesisChoice(pub Value);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptStep {
    /// When the fault begins, from the start of the workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Span>,
    /// In place of `at`: what the fault waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<Trigger>,
    /// How long it lasts.
    #[serde(rename = "for")]
    pub length: Span,
    pub nemesis: NemesisChoice,
    /// Decides whatever its options leave open. Default: drawn from the test's seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// A regular expression. The fault strikes once, on the first node whose server logs a line that matches.
    pub log: Text,
}

impl NemesisChoice {
    /// Whether `targets` is written, and not left to its default.
    pub fn has_targets(&self) -> bool {
        self.0.as_object().into_iter().flatten().any(|(_, options)| options.get("targets").is_some())
    }
}

impl Trigger {
    pub fn pattern(&self) -> Result<Regex, regex::Error> {
        Regex::new(&self.log.0)
    }
}
