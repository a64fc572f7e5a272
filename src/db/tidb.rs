//! TiDB 2.1 to 8.5: pd-server, tikv-server and tidb-server on every node.

mod config;
mod faults;
mod members;
mod pd;
mod session;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

pub use faults::{LeaderTransfer, RandomMerge, ShuffleLeader, ShuffleRegion};

use super::sql::{self, SqlAccount};
use super::{CLIENT_TEXT, Db, Identity, Integrity, Operator, Profile, strings};
use crate::checker::Consistency;
use crate::client::protocol::Protocol;
use crate::client::sql::{Connection, Isolation, SqlClient, SqlOptions};
use crate::client::{Client, Dialect, Promise, Schema};
use crate::nemesis::Membership;
use crate::options::{Count, List, Text};
use crate::os::{CONF, Cluster, Node, Package, on_each};
use config::{SQL_PORT, Server};
use session::{TxnMode, is_off, variable};

const ACCOUNT: SqlAccount =
    SqlAccount { dialect: Dialect::Mysql, port: SQL_PORT, user: "root", database: "test" };
const DEFAULT_VERSION: &str = "v8.5.1";

/// TiDB 2.1 to 8.5, with pd, tikv and tidb on every node. Its repeatable-read, the default, is snapshot isolation.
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
    mode: Option<TxnMode>,
    #[serde(flatten)]
    sql: SqlOptions,
    /// Replay optimistic transactions that conflict, as 2.1 does by default and 8 cannot. It breaks snapshot isolation.
    auto_retry: bool,
    /// Copies of each region. Default: 3, or as many as there are nodes.
    replicas: Option<Count<1, 9>>,
    /// More lines for the servers' TOML files, by server and dotted key: `tikv: {raftstore.sync-log: false}`.
    settings: BTreeMap<Server, BTreeMap<String, serde_json::Value>>,
    /// Another client, or options for its own.
    client: Option<Protocol>,
}

impl Tidb {
    fn wanted_replicas(&self) -> usize {
        self.replicas.map_or(3, |replicas| replicas.0)
    }

    fn replicas(&self, cluster: &Cluster) -> usize {
        self.wanted_replicas().min(cluster.nodes().len())
    }

    /// The memory and the disk that a node needs, in MiB. Servers of an unknown version may be as small as 2.1's.
    fn size(&self) -> (u64, u64) {
        let version = self.version.as_ref().map(|version| version.0.trim_start_matches('v'));
        let is_small = version.map_or(!self.from.0.is_empty(), |version| version.starts_with("2."));
        if is_small { (768, 1024) } else { (2400, 2048) }
    }

    async fn start(&self, cluster: &Cluster, server: Server, nodes: &[Node]) -> Result<()> {
        let start = async |node: &Node| {
            let file = server.file(node, self.replicas(cluster), self.settings.get(&server))?;
            node.write(&format!("{CONF}/{server}.toml"), &file).await?;
            node.start(server.daemon(cluster, node)).await
        };
        on_each(nodes, start).await.map(drop)
    }

    /// It leaves `session` to [`open`](Self::open).
    fn client(&self) -> Protocol {
        let options = SqlOptions { session: List::default(), ..self.sql.clone() };
        ACCOUNT.client(&options, self.client.as_ref(), &sql::variables(&self.settings))
    }

    /// A connection as the clients have it.
    async fn open(&self, cluster: &Cluster, node: &Node) -> Result<Connection> {
        let mut connection = ACCOUNT.session(&self.client(), cluster, node).await?;
        if let Some(mode) = self.mode {
            session::set_mode(&mut connection, mode).await?;
        }
        session::set_auto_retry(&mut connection, self.auto_retry).await?;
        // They come last, so that they can change the above.
        for statement in &self.sql.session.0 {
            connection.execute(&statement.0).await?;
        }
        Ok(connection)
    }

    async fn promise(&self, cluster: &Cluster) -> Result<Promise> {
        // Asked of a connection, because the server's defaults and `session` have their say too.
        let mut connection = self.open(cluster, &cluster.nodes()[0]).await?;
        let locks_reads = connection.locking_reads.or(self.sql.locking_reads) == Some(true);
        let is_pessimistic =
            variable(&mut connection, "tidb_txn_mode").await?.as_deref() == Some("pessimistic");
        let is_read_committed =
            variable(&mut connection, "tx_isolation").await?.as_deref() == Some("READ-COMMITTED");
        let snapshot = match is_off(&mut connection, "tidb_guarantee_linearizability").await? {
            true => Consistency::SnapshotIsolation,
            false => Consistency::StrongSnapshotIsolation,
        };
        Ok(if is_read_committed && snapshot == Consistency::StrongSnapshotIsolation {
            Promise::FRESH_READ_COMMITTED
        } else if is_read_committed {
            Consistency::ReadCommitted.into()
        } else if is_pessimistic && !locks_reads {
            // A write then acts on the newest row, whatever a plain read saw: lost updates are allowed.
            Promise { transactions: Consistency::ReadCommitted, read_or_write_only: snapshot }
        } else {
            snapshot.into()
        })
    }
}

#[async_trait]
impl Db for Tidb {
    fn package(&self) -> Package {
        let url =
            |name| format!("https://tiup-mirrors.pingcap.com/{name}-v{{version}}-linux-{{arch}}.tar.gz");
        let mut own = Package {
            programs: strings(["pd-server", "tikv-server", "tidb-server"]),
            releases: self.processes().into_iter().map(url).collect(),
            ..Package::default()
        };
        own.fallback = own.release(DEFAULT_VERSION);
        own.taken_from(&self.from, self.version.as_ref(), &self.sha256)
    }

    fn processes(&self) -> Vec<String> {
        strings([Server::Pd, Server::Tikv, Server::Tidb])
    }

    fn profile(&self) -> Profile {
        let (memory, disk) = self.size();
        Profile {
            ports: config::PORTS.to_vec(),
            peer_port: Some(config::TIKV_PORT),
            memory,
            disk,
            capabilities: self.client().capabilities(),
            private_options: strings(CLIENT_TEXT),
            variables: sql::variables(&self.settings),
            ..Profile::default()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        ensure!(
            !matches!(self.sql.isolation, Some(Isolation::Serializable | Isolation::ReadUncommitted)),
            "TiDB's `isolation` is repeatable-read or read-committed"
        );
        self.settings.values().try_for_each(|settings| config::toml(settings.iter()).map(drop))?;
        sql::supports(&self.client(), &self.sql, schema)
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        let (nodes, first) = (cluster.nodes(), &cluster.nodes()[0]);
        // A first fsync behind a fresh upload can stall for long enough to lose an election.
        on_each(nodes, |node| node.run("sync -f $ROOT")).await?;
        self.start(cluster, Server::Pd, nodes).await?;
        cluster.wait_for("PD to elect a leader", || pd::all_healthy(cluster)).await;
        self.start(cluster, Server::Tikv, nodes).await?;
        cluster.wait_for("every TiKV to join", || pd::all_stores_up(cluster)).await;
        // The regions that TiDB makes are then split from one that has its replicas, and need no copying.
        cluster
            .wait_for("the first region's replicas", || pd::fully_replicated(cluster, self.replicas(cluster)))
            .await;
        // Started together, all would make the system tables, conflict, and back off.
        self.start(cluster, Server::Tidb, &nodes[..1]).await?;
        let create = async || {
            let create = "CREATE TABLE IF NOT EXISTS chaos_ready (id INT PRIMARY KEY, val BIGINT)";
            ACCOUNT.open(first).await?.execute(create).await
        };
        cluster.wait_for("the first TiDB to make its system tables", create).await;
        self.start(cluster, Server::Tidb, &nodes[1..]).await?;

        // A mistake in the options would otherwise be retried until the time is up.
        let mut connection = self.open(cluster, first).await?;
        // By default each TiDB lets its heap grow towards 80% of the node's memory before it collects.
        if variable(&mut connection, "tidb_server_memory_limit").await?.is_some() {
            connection.execute("SET GLOBAL tidb_server_memory_limit = '768MB'").await?;
        }
        if !sql::is_configurable(&self.client()) {
            if let Some(level) = self.sql.isolation {
                connection
                    .execute(&format!("SET tx_isolation = '{}'", level.to_string().to_uppercase()))
                    .await?;
            }
            session::make_default(&mut connection).await?;
        }
        self.client().refuse_broken(cluster).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        pd::all_healthy(cluster).await?;
        pd::all_stores_up(cluster).await?;
        pd::fully_replicated(cluster, self.replicas(cluster)).await?;
        let write = async |node: &Node| {
            let write = format!("REPLACE INTO chaos_ready VALUES ({}, {})", node.index(), fastrand::u32(..));
            ACCOUNT.open(node).await?.execute(&write).await.with_context(|| node.name().to_owned())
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
        Ok(Identity::new(self.version(cluster, &cluster.nodes()[0]).await?, self.promise(cluster).await?))
    }

    fn operator(&self) -> &dyn Operator {
        self
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        if !sql::is_configurable(&self.client()) {
            return self.client().connect(cluster, node, schema).await;
        }
        Ok(Box::new(SqlClient::new(self.open(cluster, node).await?, cluster.namespace(), schema)))
    }
}

#[async_trait]
impl Operator for Tidb {
    async fn version(&self, _: &Cluster, node: &Node) -> Result<String> {
        Ok(ACCOUNT.open(node).await?.value("SELECT VERSION()").await?.unwrap_or_default())
    }

    /// Sees whether each table's rows and indexes agree.
    async fn check_integrity(&self, cluster: &Cluster) -> Result<Integrity> {
        let node = &cluster.nodes()[0];
        let mut connection = ACCOUNT.open(node).await?;
        for table in sql::tables(&mut connection, cluster).await? {
            match connection.execute(&format!("ADMIN CHECK TABLE {table}")).await {
                Err(error) if is_mismatch(&error) => {
                    return Ok(Integrity::damaged(node, &format!("{error:#}")));
                }
                // A syntax error: these servers have no such statement.
                Err(error) if sql::has_code(&error, &["1064"]) => return Ok(Integrity::Unchecked),
                checked => checked?,
            }
        }
        Ok(Integrity::Intact)
    }

    fn membership(&self) -> Option<&dyn Membership> {
        // With fewer, a region loses its quorum along with the node, and wiping that would lose data.
        (self.wanted_replicas() >= 3).then_some(self)
    }
}

/// 2.1 gives the code 8003 for any failure of the check, even a timeout, so there only the text can tell.
fn is_mismatch(error: &anyhow::Error) -> bool {
    let text = error.root_cause().to_string();
    sql::has_code(error, &["8133", "8134", "8223"])
        || ["!= record", "!= index", "isn't equal"].iter().any(|words| text.contains(words))
}
