//! What an operator does with a database that is running.

use anyhow::Result;
use async_trait::async_trait;

use crate::os::Cluster;

/// What an operator does with a running database. Every method is optional.
#[async_trait]
pub trait Operator: Send + Sync {
    /// Does what is needed beyond restarting the servers, whenever the last fault has ended.
    async fn recover(&self, _cluster: &Cluster) -> Result<()> {
        Ok(())
    }

    /// Runs the database's own check of its data, after the final reads. An error means that the
    /// check could not be made.
    async fn check_integrity(&self, _cluster: &Cluster) -> Result<Integrity> {
        Ok(Integrity::Unchecked)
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
    /// It found nothing wrong. The text says what was checked.
    Intact(String),
    /// Its copies or indexes disagree, as the text says. This is an anomaly.
    Damaged(String),
}
