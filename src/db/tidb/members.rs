//! How a node leaves a TiDB cluster and joins it again. Its TiDB has no state, and simply follows.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use reqwest::Method;
use serde_json::json;

use super::config::Server;
use super::{Tidb, pd};
use crate::nemesis::Membership;
use crate::os::{Cluster, Node};

#[async_trait]
impl Membership for Tidb {
    /// PD lets a store go only when its replicas have somewhere else to be.
    fn least_nodes(&self) -> usize {
        self.wanted_replicas() + 1
    }

    async fn remove(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        if pd::member_names(cluster).await?.iter().any(|name| name == node.name()) {
            pd::tell(cluster, Method::DELETE, &format!("/pd/api/v1/members/name/{}", node.name()), None)
                .await?;
        }
        if let Some(store) = pd::store_on(cluster, node).await?.filter(|store| store.state_name != "Offline")
        {
            // Since 4.0, PD moves only 15 replicas a minute by default. Before, it has no such limit to set.
            pd::tell(cluster, Method::POST, "/pd/api/v1/stores/limit", Some(json!({ "rate": 6000 })))
                .await
                .ok();
            pd::tell(cluster, Method::DELETE, &format!("/pd/api/v1/store/{}", store.id), None).await?;
        }
        Ok(())
    }

    async fn has_left(&self, cluster: &Cluster, node: &Node) -> Result<String> {
        let members = pd::member_names(cluster).await?;
        ensure!(members.iter().all(|name| name != node.name()), "its PD is still a member");
        // A store is listed until all its replicas have been made anew elsewhere.
        ensure!(pd::store_on(cluster, node).await?.is_none(), "PD still counts on its TiKV");
        Ok(format!("PD members left: {}", members.len()))
    }

    async fn add(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        node.start(Server::Pd.joining(cluster, node)).await?;
        cluster.wait_for("PD to join", || pd::are_healthy(cluster, std::slice::from_ref(node))).await;
        node.start(Server::Tikv.daemon(cluster, node)).await?;
        node.start(Server::Tidb.daemon(cluster, node)).await
    }
}
