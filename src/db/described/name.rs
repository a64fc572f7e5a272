use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::Text;

/// The name of a program, a file or a process. It becomes the name of a file on every node, beside
/// chaos's own, which start with a dot.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "Text")]
#[schemars(description = "")]
pub struct Name(String);

impl TryFrom<Text> for Name {
    type Error = String;

    fn try_from(Text(name): Text) -> Result<Self, String> {
        let is_plain = name.chars().all(|char| char.is_ascii_alphanumeric() || "._+-".contains(char));
        if is_plain && (1..=100).contains(&name.len()) && !name.starts_with(['.', '-']) {
            return Ok(Self(name));
        }
        Err(format!(
            "`{name}` cannot be a name, which is up to 100 letters, digits and ._+- with no folder, and no dot or dash first"
        ))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
