//! TiDB 2.1 to 8.5: pd-server, tikv-server and tidb-server on every node.

mod config;
mod faults;
mod pd;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

pub use faults::{LeaderTransfer, RandomMerge, ShuffleLeader, ShuffleRegion};

use super::{Db, Identity, Profile, released_package, strings};
use crate::checker::Consistency;
use crate::client::Client;
use crate::client::sql::{Connection, Dialect, Isolation, Login, Session, SqlClient};
use crate::options::{Count, List, Text};
use crate::os::{CONF, Cluster, Node, Package, on_each};
use crate::workload::{Promise, Schema};
use config::{SQL_PORT, Server};

/// TiDB 2.1 to 8.5, with pd, tikv and tidb on every node.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tidb {
    /// The release to download. Default: the nodes' own servers, or else v8.5.1.
    version: Option<Text>,
    /// URLs, archives or folders that hold pd-server, tikv-server and tidb-server.
    from: List<Text>,
    /// The checksum of each archive; with `version`, those of pd, tikv and tidb.
    sha256: List<Text>,
    /// Default: the server's, which is pessimistic since 3.0.8.
    mode: Option<Mode>,
    /// Default: repeatable-read, which in TiDB is snapshot isolation.
    isolation: Option<Isolation>,
    /// Whether reads in a transaction are FOR UPDATE. Default: only a transfer's.
    locking_reads: Option<bool>,
    /// Replay optimistic transactions that conflict, as 2.1 does by default and 8 cannot. It breaks snapshot isolation.
    auto_retry: bool,
    /// SQL to run on each new connection.
    session: List<Text>,
    /// Copies of each region. Default: 3, or as many as there are nodes.
    replicas: Option<Count<1, 9>>,
    /// More lines for the servers' TOML files, by server and dotted key: `tikv: {raftstore.sync-log: false}`.
    settings: BTreeMap<Server, BTreeMap<String, serde_json::Value>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Optimistic,
    Pessimistic,
}

impl Tidb {
    fn replicas(&self, cluster: &Cluster) -> usize {
        self.replicas.map_or(3, |replicas| replicas.0).min(cluster.nodes().len())
    }

    async fn start(&self, cluster: &Cluster, server: Server) -> Result<()> {
        let start = async |node: &Node| {
            let file = server.file(node, self.replicas(cluster), self.settings.get(&server));
            node.write(&format!("{CONF}/{}.toml", server.name()), &file).await?;
            node.start(server.daemon(cluster, node)).await
        };
        on_each(cluster.nodes(), start).await.map(drop)
    }

    /// A connection as the clients have it.
    async fn open(&self, node: &Node) -> Result<Connection> {
        let mut connection = open_plain(node).await?;
        if let Some(mode) = self.mode {
            set_mode(&mut connection, mode).await?;
        }
        set_auto_retry(&mut connection, self.auto_retry).await?;
        let statements = &self.session.0;
        let session = Session { isolation: self.isolation, locking_reads: self.locking_reads, statements };
        connection.configured(session).await
    }

    async fn promise(&self, cluster: &Cluster) -> Result<Promise> {
        // Asked of a connection, because the server's defaults and `session` have their say too.
        let mut connection = self.open(&cluster.nodes()[0]).await?;
        let is_pessimistic =
            variable(&mut connection, "tidb_txn_mode").await?.as_deref() == Some("pessimistic");
        let is_read_committed =
            variable(&mut connection, "tx_isolation").await?.as_deref() == Some("READ-COMMITTED");
        let snapshot = match is_off(&mut connection, "tidb_guarantee_linearizability").await? {
            true => Consistency::SnapshotIsolation,
            false => Consistency::StrongSnapshotIsolation,
        };
        Ok(if is_read_committed {
            Consistency::ReadCommitted.into()
        } else if is_pessimistic && self.locking_reads != Some(true) {
            // A write then acts on the newest row, whatever a plain read saw: lost updates are allowed.
            Promise { transactions: Consistency::ReadCommitted, read_or_write_only: snapshot }
        } else {
            snapshot.into()
        })
    }
}

async fn open_plain(node: &Node) -> Result<Connection> {
    Connection::open(&Login::new(Dialect::Mysql, node.client_address(), SQL_PORT, "root", "test")).await
}

async fn set_mode(connection: &mut Connection, mode: Mode) -> Result<()> {
    // Releases without this variable are always optimistic.
    match (variable(connection, "tidb_txn_mode").await?, mode) {
        (Some(_), Mode::Optimistic) => connection.execute("SET tidb_txn_mode = 'optimistic'").await,
        (Some(_), Mode::Pessimistic) => connection.execute("SET tidb_txn_mode = 'pessimistic'").await,
        (None, Mode::Optimistic) => Ok(()),
        (None, Mode::Pessimistic) => bail!("this TiDB has no pessimistic mode; remove `mode`"),
    }
}

async fn set_auto_retry(connection: &mut Connection, wanted: bool) -> Result<()> {
    const DISABLE: &str = "tidb_disable_txn_auto_retry";
    let (disable, limit) = if wanted { (0, 10) } else { (1, 0) };
    if variable(connection, DISABLE).await?.is_some() {
        connection.execute(&format!("SET {DISABLE} = {disable}, tidb_retry_limit = {limit}")).await?;
    }
    // TiDB 8 takes the statement, warns, and changes nothing.
    ensure!(
        !wanted || is_off(connection, DISABLE).await?,
        "this TiDB cannot replay transactions; remove `auto-retry`"
    );
    Ok(())
}

async fn is_off(connection: &mut Connection, name: &str) -> Result<bool> {
    Ok(matches!(variable(connection, name).await?.as_deref(), Some("0" | "OFF")))
}

/// `None` if this release has no such variable.
async fn variable(connection: &mut Connection, name: &str) -> Result<Option<String>> {
    match connection.value(&format!("SELECT @@{name}")).await {
        Err(error) if format!("{error:#}").contains("error 1193") => Ok(None),
        value => value,
    }
}

#[async_trait]
impl Db for Tidb {
    fn package(&self) -> Package {
        let programs = ["pd-server", "tikv-server", "tidb-server"];
        released_package(&programs, (&self.from, &self.sha256), (&self.version, "v8.5.1"), |version| {
            let url =
                |name| format!("https://tiup-mirrors.pingcap.com/{name}-{version}-linux-{{arch}}.tar.gz");
            self.processes().into_iter().map(url).collect()
        })
    }

    fn processes(&self) -> Vec<String> {
        strings([Server::Pd, Server::Tikv, Server::Tidb].map(Server::name))
    }

    fn profile(&self) -> Profile {
        Profile {
            ports: config::PORTS.to_vec(),
            peer_port: Some(config::PORTS[0]),
            memory: 1800,
            capabilities: SqlClient::CAPABILITIES.into(),
            ..Profile::default()
        }
    }

    fn supports(&self, _: &Schema) -> Result<()> {
        ensure!(
            !matches!(self.isolation, Some(Isolation::Serializable | Isolation::ReadUncommitted)),
            "TiDB's `isolation` is repeatable-read or read-committed"
        );
        Ok(())
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        // A first fsync behind a fresh upload can stall for long enough to lose an election.
        on_each(cluster.nodes(), |node| node.run("sync -f $ROOT")).await?;
        self.start(cluster, Server::Pd).await?;
        cluster.wait_for("PD to elect a leader", || pd::all_healthy(cluster)).await;
        self.start(cluster, Server::Tikv).await?;
        cluster.wait_for("every TiKV to join", || pd::all_stores_up(cluster)).await;
        // The regions that TiDB makes are then split from one that has its replicas, and need no copying.
        cluster
            .wait_for("the first region's replicas", || pd::fully_replicated(cluster, self.replicas(cluster)))
            .await;
        self.start(cluster, Server::Tidb).await?;
        let create = async || {
            let mut connection = open_plain(&cluster.nodes()[0]).await?;
            connection
                .execute("CREATE TABLE IF NOT EXISTS chaos_ready (id INT PRIMARY KEY, val BIGINT)")
                .await
        };
        cluster.wait_for("TiDB to take SQL", create).await;
        // A mistake in the options would otherwise be retried until the time is up.
        self.open(&cluster.nodes()[0]).await.map(drop)
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        pd::all_healthy(cluster).await?;
        pd::all_stores_up(cluster).await?;
        pd::fully_replicated(cluster, self.replicas(cluster)).await?;
        let write = async |node: &Node| {
            let write = format!("REPLACE INTO chaos_ready VALUES ({}, {})", node.index(), fastrand::u32(..));
            let written = async { open_plain(node).await?.execute(&write).await };
            written.await.map_err(|error| error.context(node.name().to_owned()))
        };
        on_each(cluster.nodes(), write).await.map(drop)
    }

    fn has_leaders(&self) -> bool {
        true
    }

    async fn leaders(&self, cluster: &Cluster, process: Option<&str>) -> Result<Vec<Node>> {
        Ok(vec![match process {
            Some("tikv") => pd::leader_of_newest_table(cluster).await?,
            _ => pd::leader(cluster).await?,
        }])
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        let version = open_plain(&cluster.nodes()[0]).await?.value("SELECT VERSION()").await?;
        Ok(Identity::new(version.unwrap_or_default(), self.promise(cluster).await?))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        Ok(Box::new(SqlClient::new(self.open(node).await?, cluster.namespace(), schema)))
    }
}
