//! etcd: one member on every node.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use reqwest::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Db, Identity, Profile, Settings, all_nodes, released_package, strings};
use crate::client::etcd::{self, EtcdClient, Reads};
use crate::client::{Client, http};
use crate::options::{List, Text};
use crate::os::{Cluster, DATA, Daemon, Node, Package, on_each, sh};
use crate::workload::Schema;

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;

/// etcd 3.4 or later: the quick default.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Etcd {
    /// The release to download. Default: the nodes' own etcd, or else v3.5.21.
    version: Option<Text>,
    /// A URL, an archive or a folder that holds `etcd`.
    from: List<Text>,
    /// The checksum of the archive.
    sha256: List<Text>,
    /// Default: linearizable.
    reads: Reads,
    /// More flags for the server, without their dashes.
    settings: Settings,
}

impl Etcd {
    fn daemon(&self, cluster: &Cluster, node: &Node) -> Daemon {
        let url = |node: &Node, port| format!("http://{}:{port}", node.address());
        let members = all_nodes(cluster, |node| format!("{}={}", node.name(), url(node, PEER_PORT)));
        let flags = [
            format!("--name={}", node.name()),
            format!("--data-dir={DATA}/etcd"),
            format!("--listen-peer-urls=http://0.0.0.0:{PEER_PORT}"),
            format!("--listen-client-urls=http://0.0.0.0:{CLIENT_PORT}"),
            format!("--initial-advertise-peer-urls={}", url(node, PEER_PORT)),
            format!("--advertise-client-urls={}", url(node, CLIENT_PORT)),
            format!("--initial-cluster={members}"),
            format!("--initial-cluster-token={}", cluster.namespace()),
        ];
        let more = self.settings.iter().map(|(flag, value)| format!("--{flag}={value}"));
        let command = sh!("etcd"; flags.into_iter().chain(more));
        // 3.4 exits on arm64 without this. Elsewhere it is ignored.
        Daemon::new("etcd", format!("ETCD_UNSUPPORTED_ARCH=arm64 {command}"), Some(CLIENT_PORT))
    }
}

async fn status(node: &Node) -> Result<Value> {
    http::ask(node, CLIENT_PORT, Method::POST, "/v3/maintenance/status", Some(json!({}))).await
}

#[async_trait]
impl Db for Etcd {
    fn package(&self) -> Package {
        released_package(&["etcd"], (&self.from, &self.sha256), (&self.version, "v3.5.21"), |version| {
            let releases = "https://github.com/etcd-io/etcd/releases/download";
            vec![format!("{releases}/{version}/etcd-{version}-linux-{{arch}}.tar.gz")]
        })
    }

    fn processes(&self) -> Vec<String> {
        strings(["etcd"])
    }

    fn profile(&self) -> Profile {
        Profile {
            ports: vec![PEER_PORT, CLIENT_PORT],
            peer_port: Some(PEER_PORT),
            memory: 128,
            capabilities: EtcdClient::CAPABILITIES.into(),
            ..Profile::default()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        etcd::supports(schema)
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        on_each(cluster.nodes(), |node| node.start(self.daemon(cluster, node))).await.map(drop)
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        // A linearizable read waits until the node has caught up with a leader.
        let read =
            |node| http::ask(node, CLIENT_PORT, Method::POST, "/v3/kv/range", Some(json!({ "key": "AA==" })));
        on_each(cluster.nodes(), read).await.map(drop)
    }

    fn has_leaders(&self) -> bool {
        true
    }

    async fn leaders(&self, cluster: &Cluster, _: Option<&str>) -> Result<Vec<Node>> {
        let statuses = join_all(cluster.nodes().iter().map(status)).await;
        let leads = |status: &Value| {
            status["leader"].is_string() && status["leader"] == status["header"]["member_id"]
        };
        let nodes = cluster.nodes().iter().zip(statuses);
        let leaders: Vec<Node> = nodes
            .filter(|(_, status)| status.as_ref().is_ok_and(leads))
            .map(|(node, _)| node.clone())
            .collect();
        ensure!(!leaders.is_empty(), "no node leads");
        Ok(leaders)
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        let status = status(&cluster.nodes()[0]).await?;
        Ok(Identity::new(status["version"].as_str().unwrap_or_default(), self.reads.promise()))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        let host = node.client_address();
        Ok(Box::new(EtcdClient::new(host, CLIENT_PORT, cluster.namespace(), schema, self.reads)?))
    }
}
