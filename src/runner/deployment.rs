//! A fault's handle on the database.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::Test;
use crate::client::Client;
use crate::db::{Db, Profile};
use crate::nemesis::{Deployment, Membership};
use crate::os::{Cluster, Node};
use crate::workload::Schema;

/// One database on one cluster.
pub struct Deployed {
    name: String,
    db: Arc<dyn Db>,
    cluster: Cluster,
    schema: Schema,
}

impl Deployed {
    pub fn new(test: &Test, cluster: &Cluster) -> Self {
        let (name, db, schema) = (test.db.name.clone(), test.db.it.clone(), (test.new_workload)().schema());
        Self { name, db, cluster: cluster.clone(), schema }
    }
}

#[async_trait]
impl Deployment for Deployed {
    fn name(&self) -> &str {
        &self.name
    }

    fn ports(&self) -> Vec<u16> {
        let Profile { peer_port, ports, .. } = self.db.profile();
        peer_port.into_iter().chain(ports.into_iter().filter(|port| Some(*port) != peer_port)).collect()
    }

    async fn version(&self) -> Result<String> {
        Ok(self.db.identify(&self.cluster).await?.version)
    }

    async fn version_on(&self, node: &Node) -> Result<String> {
        self.db.operator().version(&self.cluster, node).await
    }

    fn processes(&self) -> Vec<String> {
        self.db.processes()
    }

    fn membership(&self) -> Option<&dyn Membership> {
        self.db.operator().membership()
    }

    async fn leaders(&self, process: Option<&str>) -> Result<Vec<Node>> {
        self.db.leaders(&self.cluster, process).await
    }

    async fn ready(&self) -> Result<()> {
        self.db.ready(&self.cluster).await
    }

    async fn connect(&self, node: &Node) -> Result<Box<dyn Client>> {
        self.db.connect(&self.cluster, node, &self.schema).await
    }
}
