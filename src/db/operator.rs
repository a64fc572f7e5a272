//! What an operator does with a database that is running.

use anyhow::{Result, ensure};
use async_trait::async_trait;

use crate::nemesis::Membership;
use crate::os::{Cluster, Node};

/// What an operator does with a running database. Every method is optional.
#[async_trait]
pub trait Operator: Send + Sync {
    /// The version that runs on one node, or nothing if it cannot be told. It proves an `upgrade`.
    async fn version(&self, _cluster: &Cluster, _node: &Node) -> Result<String> {
        Ok(String::new())
    }

    /// Does what is needed beyond restarting the servers, whenever the last fault has ended.
    async fn recover(&self, _cluster: &Cluster) -> Result<()> {
        Ok(())
    }

    /// Runs the database's own check of its data, after the final reads. An error means that the
    /// check could not be made, and it is tried again.
    async fn check_integrity(&self, _cluster: &Cluster) -> Result<Integrity> {
        Ok(Integrity::Unchecked)
    }

    /// How a node leaves and joins, if it can.
    fn membership(&self) -> Option<&dyn Membership> {
        None
    }
}

/// For a database that needs no operator.
impl Operator for () {}

/// What a database's own check of its data has found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Integrity {
    /// It has no such check.
    Unchecked,
    /// It found nothing wrong.
    Intact,
    /// Its copies or indexes disagree, as the text says. This is an anomaly.
    Damaged(String),
}

impl Integrity {
    pub(super) fn damaged(node: &Node, report: &str) -> Self {
        Self::Damaged(format!("{}: {}", node.name(), report.chars().take(1000).collect::<String>()))
    }

    /// Compares the nodes' copies, of which each is a node's name, how far it has come, and a digest.
    /// Copies that have not come equally far prove nothing.
    pub(super) fn of_copies(copies: &[(&str, String, String)]) -> Result<Self> {
        let Some((first, position, digest)) = copies.first() else { return Ok(Self::Unchecked) };
        for (node, other, _) in copies {
            ensure!(other == position, "{first} is at {position}, but {node} at {other}");
        }
        Ok(match copies.iter().find(|(_, _, other)| other != digest) {
            Some((node, _, other)) => Self::Damaged(format!("{first} has {digest}, but {node} has {other}")),
            None => Self::Intact,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_copies_that_have_come_equally_far_can_disagree() {
        let compare = |position: &str, digest: &str| {
            Integrity::of_copies(&[("n1", "7".into(), "a".into()), ("n2", position.into(), digest.into())])
        };
        assert_eq!(compare("7", "a").unwrap(), Integrity::Intact);
        assert_eq!(compare("7", "b").unwrap(), Integrity::Damaged("n1 has a, but n2 has b".into()));
        assert_eq!(compare("6", "b").unwrap_err().to_string(), "n1 is at 7, but n2 at 6");
    }
}
