use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Db, Identity, Profile, strings};
use crate::checker::Consistency;
use crate::client::Client;
use crate::client::protocol::Protocol;
use crate::os::{Cluster, Node, on_each};
use crate::workload::Schema;

/// A cluster that is already running. chaos installs and wipes nothing, and uses only tables or keys of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// How chaos talks to it.
    client: Protocol,
    /// The isolation that it promises. Default: what its client can tell, or else strict-serializable.
    consistency: Option<Consistency>,
}

#[async_trait]
impl Db for Attach {
    fn processes(&self) -> Vec<String> {
        Vec::new()
    }

    fn profile(&self) -> Profile {
        Profile {
            capabilities: self.client.capabilities(),
            private_options: strings(["client.exec"]),
            ..Profile::attached()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        self.client.supports(schema)
    }

    /// Nothing is starting, so a refusal is final. To repeat a wrong password could lock its account.
    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        self.ready(cluster).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        let greet = async |node: &Node| {
            let answer =
                tokio::time::timeout(Duration::from_secs(15), self.client.greet(cluster, node)).await;
            let answer = answer.ok().context("no answer").flatten();
            answer.with_context(|| format!("{} at {}", node.name(), node.client_address()))
        };
        on_each(cluster.nodes(), greet).await.map(drop)
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        Ok(Identity::new("", self.client.promise(cluster, self.consistency).await?))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        self.client.connect(cluster, node, schema).await
    }
}
