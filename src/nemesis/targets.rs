//! The `targets` option of every fault.

use anyhow::{Result, ensure};
use fastrand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::options::Text;
use crate::os::Node;

/// Which nodes a fault strikes. All but a list are chosen anew each time.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Targets {
    /// Any one.
    One,
    /// The largest minority: two of five.
    Minority,
    /// The smallest majority: three of five.
    Majority,
    /// Every node.
    All,
    /// Any number, from one to all.
    Random,
    /// Asked of the database just before the fault.
    Leader,
    /// One node that does not lead, asked of the database just before the fault.
    Follower,
    /// These nodes, by name.
    #[serde(skip_deserializing)]
    Named(Vec<String>),
}

impl<'de> Deserialize<'de> for Targets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let targets = match Value::deserialize(deserializer)? {
            Value::Array(names) if names.is_empty() => {
                return Err(D::Error::custom("the list names no node"));
            }
            names @ Value::Array(_) => Vec::<Text>::deserialize(names)
                .map(|names| Self::Named(names.into_iter().map(|name| name.0).collect())),
            other => Self::deserialize(other),
        };
        targets.map_err(|error| D::Error::custom(format!("{error}, or a list of nodes such as [n1]")))
    }
}

impl JsonSchema for Targets {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Targets".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [
            { "enum": ["one", "minority", "majority", "all", "random", "leader", "follower"] },
            { "type": "array", "items": { "type": "string" } },
        ] })
    }
}

impl Targets {
    /// Fails if it names a node that is not among `nodes`.
    pub(crate) fn check_names(&self, nodes: &[String]) -> Result<()> {
        let Self::Named(names) = self else { return Ok(()) };
        for name in names {
            ensure!(nodes.contains(name), "`targets` names {name}, but the nodes are {}", nodes.join(", "));
        }
        Ok(())
    }

    /// Draws from `nodes`, and keeps their order. Only the database knows who leads, so for `Leader`
    /// and `Follower` the caller must first narrow `nodes` down.
    pub(crate) fn choose(&self, nodes: &[Node], rng: &mut Rng) -> Result<Vec<Node>> {
        self.check_names(&Node::names(nodes))?;
        let mut chosen = nodes.to_vec();
        if let Self::Named(names) = self {
            chosen.retain(|node| names.iter().any(|name| name == node.name()));
            return Ok(chosen);
        }
        rng.shuffle(&mut chosen);
        chosen.truncate(self.count(nodes.len(), rng));
        chosen.sort_by_key(Node::index);
        Ok(chosen)
    }

    fn count(&self, nodes: usize, rng: &mut Rng) -> usize {
        match self {
            Self::One | Self::Leader | Self::Follower => 1,
            Self::Minority => ((nodes - 1) / 2).max(1),
            Self::Majority => nodes / 2 + 1,
            Self::All => nodes,
            Self::Random => rng.usize(1..=nodes),
            Self::Named(names) => names.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minorities_and_majorities_are_strict() {
        let counts =
            |targets: Targets| [3, 4, 5, 6].map(|nodes| targets.count(nodes, &mut Rng::with_seed(1)));
        assert_eq!(counts(Targets::Minority), [1, 1, 2, 2]);
        assert_eq!(counts(Targets::Majority), [2, 3, 3, 4]);
    }
}
