use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{CLIENT_TEXT, Db, Identity, Profile, strings};
use crate::checker::Consistency;
use crate::client::Client;
use crate::client::protocol::Protocol;
use crate::options::Count;
use crate::os::{Cluster, Node, on_each};
use crate::workload::Schema;

/// A cluster that is already running. chaos installs and wipes nothing, and uses only tables or keys of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Attach {
    /// How chaos talks to it.
    client: Protocol,
    /// The isolation that it promises. Default: what its client can tell, or else strict-serializable.
    consistency: Option<Consistency>,
    /// The port on which its servers talk to each other, on which a partition is proved too.
    peer_port: Option<Count<1, 65535>>,
}

#[async_trait]
impl Db for Attach {
    fn processes(&self) -> Vec<String> {
        Vec::new()
    }

    fn profile(&self) -> Profile {
        Profile {
            capabilities: self.client.capabilities(),
            ports: self.client.ports(),
            peer_port: self.peer_port.map(|port| port.0 as u16),
            private_options: strings(CLIENT_TEXT),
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
        // Not every server that speaks a protocol says what it is.
        let version = self.client.version(cluster, &cluster.nodes()[0]).await.unwrap_or_default();
        Ok(Identity::new(version, self.client.promise(cluster, self.consistency).await?))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        self.client.connect(cluster, node, schema).await
    }
}
