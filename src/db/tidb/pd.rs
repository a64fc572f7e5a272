//! PD's HTTP API, in the paths that 2.1 and 8.5 share.

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::select_ok;
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::config::PD_PORT;
use crate::client::http;
use crate::os::{Cluster, Node};

#[derive(Deserialize)]
struct PdMember {
    name: String,
    #[serde(default)]
    health: bool,
}

#[derive(Deserialize)]
pub struct Store {
    pub id: u64,
    address: String,
    pub state_name: String,
}

#[derive(Deserialize)]
pub struct Region {
    pub id: u64,
    #[serde(default)]
    pub peers: Vec<Peer>,
    #[serde(default)]
    pub leader: Option<Peer>,
    /// In hex, and empty for the first region.
    #[serde(default)]
    start_key: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Peer {
    store_id: u64,
    is_learner: bool,
}

/// The first answer from any PD, since a follower passes the question on to the leader.
pub async fn get<T: DeserializeOwned>(cluster: &Cluster, path: &str) -> Result<T> {
    let asks = cluster.nodes().iter().map(|node| Box::pin(http::ask(node, PD_PORT, Method::GET, path, None)));
    let (answer, _) = select_ok(asks).await?;
    serde_json::from_value(answer).with_context(|| format!("PD's answer to {path} has an unknown shape"))
}

/// Tells the leader, once.
pub async fn tell(cluster: &Cluster, method: Method, path: &str, body: Option<Value>) -> Result<()> {
    http::ask(&leader(cluster).await?, PD_PORT, method, path, body).await.map(drop)
}

pub async fn leader(cluster: &Cluster) -> Result<Node> {
    let PdMember { name, .. } = get(cluster, "/pd/api/v1/leader").await?;
    cluster.nodes().iter().find(|node| node.name() == name).cloned().context("PD has no leader")
}

pub async fn member_names(cluster: &Cluster) -> Result<Vec<String>> {
    // Asked of the leader, since a member that is cut off answers this from its own list.
    let path = "/pd/api/v1/members";
    let answer = http::ask(&leader(cluster).await?, PD_PORT, Method::GET, path, None).await?;
    let names = answer["members"].as_array().context("PD lists no members")?.iter();
    Ok(names.filter_map(|member| Some(member["name"].as_str()?.to_owned())).collect())
}

pub async fn all_healthy(cluster: &Cluster) -> Result<()> {
    are_healthy(cluster, cluster.nodes()).await
}

pub async fn are_healthy(cluster: &Cluster, nodes: &[Node]) -> Result<()> {
    let members: Vec<PdMember> = get(cluster, "/pd/health").await?;
    for node in nodes {
        let is_healthy = members.iter().any(|member| member.name == node.name() && member.health);
        ensure!(is_healthy, "the PD on {} is not healthy", node.name());
    }
    leader(cluster).await.map(drop)
}

/// Each node's store, if it has joined.
async fn stores(cluster: &Cluster) -> Result<Vec<(&Node, Option<Store>)>> {
    let answer: Value = get(cluster, "/pd/api/v1/stores").await?;
    let all = || {
        answer["stores"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|entry| Store::deserialize(&entry["store"]))
            .filter(|store| store.state_name != "Tombstone")
    };
    let of = |node: &Node| all().find(|store| store.address.split(':').next() == Some(node.address()));
    Ok(cluster.nodes().iter().map(|node| (node, of(node))).collect())
}

pub async fn store_on(cluster: &Cluster, node: &Node) -> Result<Option<Store>> {
    Ok(stores(cluster).await?.swap_remove(node.index()).1)
}

pub async fn all_stores_up(cluster: &Cluster) -> Result<()> {
    for (node, store) in stores(cluster).await? {
        let state = store.map_or("not there".to_owned(), |store| store.state_name);
        ensure!(state == "Up", "the TiKV on {} is {state}", node.name());
    }
    Ok(())
}

pub async fn regions(cluster: &Cluster) -> Result<Vec<Region>> {
    let answer: Value = get(cluster, "/pd/api/v1/regions").await?;
    Vec::deserialize(&answer["regions"]).map_err(|_| anyhow!("PD knows no region"))
}

/// A new cluster starts with one copy of each region, whatever PD's own status says.
pub async fn fully_replicated(cluster: &Cluster, replicas: usize) -> Result<()> {
    let regions = regions(cluster).await?;
    let is_short = |region: &&Region| region.peers.iter().filter(|peer| !peer.is_learner).count() < replicas;
    let short = regions.iter().filter(is_short).count();
    ensure!(!regions.is_empty(), "PD knows no region");
    ensure!(short == 0, "{short} of {} regions have fewer than {replicas} replicas", regions.len());
    Ok(())
}

/// Tables follow each other in the order of their creation, so the last is the workload's.
fn end_of_newest_table(regions: Vec<Region>) -> Option<Region> {
    // TiDB 8 keeps some tables of its own from here on, and its PD splits off keyspaces after those.
    const RESERVED: &str = "748000FF";
    let ordinary = regions.into_iter().filter(|region| region.start_key.as_str() < RESERVED);
    ordinary.max_by(|a, b| a.start_key.cmp(&b.start_key))
}

pub async fn leader_of_newest_table(cluster: &Cluster) -> Result<Node> {
    let last = end_of_newest_table(regions(cluster).await?);
    let leader = last.and_then(|region| region.leader).unwrap_or_default().store_id;
    let mut stores = stores(cluster).await?.into_iter();
    let (node, _) = stores
        .find(|(_, store)| store.as_ref().is_some_and(|store| store.id == leader))
        .context("the region has no leader")?;
    Ok(node.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_newest_table_is_not_in_the_last_region_of_8_5() {
        let regions = json!([
            { "id": 1, "start_key": "", "leader": { "role_name": "" } },
            { "id": 2, "start_key": "7200000100000000FB" },
            { "id": 4, "start_key": "7480000000000000FF7000000000000000F8" },
            { "id": 3, "start_key": "7480000000000000FF6E00000000000000F8" },
            { "id": 5, "start_key": "748000FFFFFFFFFFFFF800000000000000F8" },
            { "id": 6, "start_key": "7800000100000000FB" },
        ]);
        assert_eq!(end_of_newest_table(Vec::deserialize(regions).unwrap()).unwrap().id, 4);
    }
}
