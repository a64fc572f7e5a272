//! MariaDB with Galera replication: every node takes writes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::select_ok;
use schemars::JsonSchema;
use serde::Deserialize;

use super::sql::{self, SqlAccount};
use super::{CLIENT_TEXT, Db, Identity, Integrity, Operator, Profile, ServerSettings, all_nodes, strings};
use crate::checker::Consistency;
use crate::client::protocol::Protocol;
use crate::client::sql::{Connection, SqlOptions};
use crate::client::{Client, Dialect, Promise, Schema};
use crate::options::{List, Text};
use crate::os::{CONF, Cluster, DATA, Daemon, Node, PREFIX, Package, on_each};

const PORT: u16 = 3306;
const ACCOUNT: SqlAccount =
    SqlAccount { dialect: Dialect::Mysql, port: PORT, user: "chaos", database: "chaos" };
/// Where Galera notes which cluster it belongs to and, after a clean stop, how far it had come.
const STATE: &str = "$ROOT/data/db/grastate.dat";
/// The members of its last quorum. A server removes this file when it shuts down in good order.
const VIEW: &str = "$ROOT/data/db/gvwstate.dat";
/// Longer than the 15 s after which Galera gives up on a silent peer.
const QUORUM_PATIENCE: Duration = Duration::from_secs(30);

/// MariaDB with Galera, at repeatable-read, with innodb_snapshot_isolation=ON and wsrep_sync_wait=1.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Galera {
    /// URLs, archives or folders that hold a whole installation, such as a conda prefix. Default: the nodes' own.
    from: List<Text>,
    /// The checksum of each archive.
    sha256: List<Text>,
    #[serde(flatten)]
    sql: SqlOptions,
    /// More lines for my.cnf, over chaos's own.
    settings: ServerSettings,
    /// Another client, or options for its own.
    client: Option<Protocol>,
}

impl Galera {
    fn client(&self) -> Protocol {
        ACCOUNT.client(&self.sql, self.client.as_ref(), &sql::variables(&self.settings))
    }

    /// `places` are the lines that say where its files are.
    fn configuration(&self, cluster: &Cluster, node: &Node, places: &str) -> String {
        let level = self.sql.isolation.filter(|_| !sql::is_configurable(&self.client()));
        let level = level
            .map(|level| format!("transaction_isolation={}\n", level.to_string().to_uppercase()))
            .unwrap_or_default();
        let (members, name, address) =
            (all_nodes(cluster, |node| node.address().to_owned()), node.name(), node.address());
        let theirs: String =
            self.settings.iter().map(|(name, value)| format!("{name}={:?}\n", value.0)).collect();
        format!(
            "[mariadbd]
datadir={DATA}/db
tmpdir={DATA}
socket={DATA}/mariadb.sock
skip_name_resolve
log_warnings=1
max_connections=1100
binlog_format=ROW
innodb_autoinc_lock_mode=2
innodb_buffer_pool_size=32M
innodb_log_file_size=16M
loose_innodb_snapshot_isolation=ON
wsrep_on=ON
wsrep_sync_wait=1
wsrep_retry_autocommit=0
{places}
wsrep_provider_options=gcache.size=16M
wsrep_cluster_address=gcomm://{members}
wsrep_node_name={name}
wsrep_node_address={address}
wsrep_sst_method=rsync
{level}{theirs}"
        )
    }

    async fn open(&self, cluster: &Cluster, node: &Node) -> Result<Connection> {
        ACCOUNT.session(&self.client(), cluster, node).await
    }

    async fn promise(&self, cluster: &Cluster) -> Result<Promise> {
        let mut connection = self.open(cluster, &cluster.nodes()[0]).await?;
        let level = connection.value("SELECT @@tx_isolation").await?;
        let checks_snapshots = connection.value("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'").await?;
        let waits: u8 = connection.value("SELECT @@wsrep_sync_wait").await?.unwrap_or_default().parse()?;
        let snapshot = match waits & 1 {
            0 => Consistency::SnapshotIsolation,
            _ => Consistency::StrongSnapshotIsolation,
        };
        Ok(match (level.as_deref(), checks_snapshots.as_deref()) {
            (Some("READ-UNCOMMITTED"), _) => Consistency::ReadUncommitted.into(),
            (Some("READ-COMMITTED"), _) if waits & 1 == 1 => Promise::FRESH_READ_COMMITTED,
            (Some("READ-COMMITTED"), _) => Consistency::ReadCommitted.into(),
            (_, Some("ON")) => snapshot.into(),
            // A write then acts on the newest row, whatever a plain read saw.
            _ => Promise { transactions: Consistency::ReadCommitted, read_or_write_only: snapshot },
        })
    }
}

/// Prints the lines of my.cnf that say where MariaDB and Galera's library are: in the installation
/// that was uploaded, or else among the node's own.
fn find_places() -> String {
    format!(
        "[ ! -e {PREFIX}/bin/mariadbd -a ! -e {PREFIX}/sbin/mariadbd ] || echo basedir={PREFIX}
         for folder in {PREFIX}/lib* {PREFIX}/lib*/galera* /usr/lib*/galera*; do
           [ ! -e $folder/libgalera_smm.so ] || {{ echo wsrep_provider=$folder/libgalera_smm.so; exit; }}
         done"
    )
}

/// Whether `node` is in a working quorum, and has applied all that was written before now.
async fn is_synced(node: &Node) -> Result<()> {
    let mut connection = ACCOUNT.open(node).await?;
    let state = connection.value("SHOW STATUS LIKE 'wsrep_local_state_comment'").await?.unwrap_or_default();
    ensure!(state == "Synced", "{} is {state}", node.name());
    // It says so for seconds after losing its peers, but this needs their answer.
    connection.execute("SET wsrep_sync_wait = 1").await?;
    connection.execute("BEGIN").await.context(node.name().to_owned())
}

async fn any_synced(cluster: &Cluster) -> Result<()> {
    select_ok(cluster.nodes().iter().map(|node| Box::pin(is_synced(node)))).await.map(drop)
}

fn server() -> String {
    format!("as_nobody mariadbd --defaults-file={CONF}/my.cnf")
}

/// Prints `uuid:number` of the last write that the stopped server holds.
fn position() -> String {
    format!("{} --wsrep-recover 2>&1 | sed -n 's/.*Recovered position: *//p'", server())
}

/// The number in a position, which may be followed by a GTID.
fn last_write(position: &str) -> Option<i64> {
    position.split([':', ',']).nth(1)?.parse().ok()
}

/// It founds a new cluster if, and only the first time that, it finds the file `founder`.
/// After a crash it must be told its position, or it would forget all that it holds.
fn daemon() -> Daemon {
    let (position, server) = (position(), server());
    let command = format!(
        "set --; ! rm {CONF}/founder 2>/dev/null || set -- --wsrep-new-cluster
         ! grep -qs '^seqno: *-1' {STATE} || at=$({position}) || exit
         {server} \"$@\" ${{at:+--wsrep-start-position=$at}}"
    );
    Daemon::new("mariadb", command, Some(PORT))
}

/// Whether the nodes have a quorum, or soon form one by themselves.
async fn regains_quorum(cluster: &Cluster) -> Result<bool> {
    let remembers = format!("[ ! -e {VIEW} ] || echo yes");
    let memories = on_each(cluster.nodes(), |node| node.run(&remembers)).await?;
    Ok(!memories.concat().is_empty()
        && cluster.wait_at_most(QUORUM_PATIENCE, "a quorum", || any_synced(cluster)).await.is_ok())
}

/// Of the stopped servers, the one that holds the most. They all forget their last quorum.
async fn newest(cluster: &Cluster) -> Result<&Node> {
    // A node that was being sent a copy of the data has a zero UUID, and may hold only part of it.
    let script = format!("rm -f {VIEW}; grep -q '^uuid: *00000000-' {STATE} || {}", position());
    let positions = on_each(cluster.nodes(), |node| node.run(&script)).await?;
    let candidates = positions.iter().zip(cluster.nodes());
    let candidates = candidates.filter_map(|(position, node)| Some((last_write(position)?, node)));
    Ok(candidates.max_by_key(|(last, _)| *last).context("no node can tell which writes it holds")?.1)
}

/// Starts a new cluster with the data of `founder`. The others join one by one: a second newcomer
/// can break the quorum while the first is being sent its copy, and the sender never gets over that.
async fn found(cluster: &Cluster, founder: &Node) -> Result<()> {
    let appoint = format!("[ ! -e {STATE} ] || sed -i '/^safe_to_bootstrap/s/0/1/' {STATE}");
    founder.run(&format!("{appoint}; touch {CONF}/founder")).await?;
    for node in std::iter::once(founder).chain(cluster.peers(founder)) {
        node.start(daemon()).await?;
        cluster.wait_for(&format!("{} to join", node.name()), || is_synced(node)).await;
    }
    Ok(())
}

#[async_trait]
impl Db for Galera {
    fn package(&self) -> Package {
        let own = Package {
            programs: strings(["mariadbd", "mariadb-install-db", "rsync", "lsof"]),
            remedy: "install mariadb-server, galera-4, rsync and lsof there, or set `from`".to_owned(),
            ..Package::default()
        };
        own.taken_from(&self.from, None, &self.sha256)
    }

    fn processes(&self) -> Vec<String> {
        strings(["mariadb"])
    }

    fn profile(&self) -> Profile {
        Profile {
            ports: vec![4567, 4568, 4444, PORT],
            peer_port: Some(4567),
            memory: 256,
            disk: 128,
            capabilities: self.client().capabilities(),
            private_options: strings(CLIENT_TEXT),
            variables: sql::variables(&self.settings),
            ..Profile::default()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        sql::supports(&self.client(), &self.sql, schema)
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        let configure = async |node: &Node| {
            let places = node.run(&find_places()).await?;
            ensure!(
                places.contains("wsrep_provider") || self.settings.contains_key("wsrep_provider"),
                "{}: it has no libgalera_smm.so; install galera-4 there, or name the file in the setting `wsrep_provider`",
                node.name()
            );
            node.write(&format!("{CONF}/my.cnf"), &self.configuration(cluster, node, &places)).await?;
            node.run(&format!("give_to_nobody {DATA}; as_nobody mkdir {DATA}/db")).await
        };
        on_each(cluster.nodes(), configure).await?;
        let first = &cluster.nodes()[0];
        let account =
            "FLUSH PRIVILEGES;\nCREATE DATABASE chaos;\nCREATE USER chaos;\nGRANT ALL ON chaos.* TO chaos;\n";
        first.write(&format!("{CONF}/account.sql"), account).await?;
        let install = format!("--defaults-file={CONF}/my.cnf --skip-test-db --extra-file={CONF}/account.sql");
        first.run(&format!("as_nobody mariadb-install-db {install} --wsrep-on=OFF >&2")).await?;
        found(cluster, first).await?;
        // A mistake in `session` would otherwise be retried until the time is up.
        self.open(cluster, first).await?;
        self.client().refuse_broken(cluster).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        on_each(cluster.nodes(), is_synced).await.map(drop)
    }

    fn operator(&self) -> &dyn Operator {
        self
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        Ok(Identity::new(self.version(cluster, &cluster.nodes()[0]).await?, self.promise(cluster).await?))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        self.client().connect(cluster, node, schema).await
    }
}

#[async_trait]
impl Operator for Galera {
    async fn version(&self, _: &Cluster, node: &Node) -> Result<String> {
        Ok(ACCOUNT.open(node).await?.value("SELECT VERSION()").await?.unwrap_or_default())
    }

    /// Each node checks its indexes, and all must hold the same rows.
    async fn check_integrity(&self, cluster: &Cluster) -> Result<Integrity> {
        let mut copies = Vec::new();
        for node in cluster.nodes() {
            is_synced(node).await?;
            let (mut connection, mut checksums) = (ACCOUNT.open(node).await?, Vec::new());
            for table in sql::tables(&mut connection, cluster).await? {
                // Each row is the table, the operation, the kind of message, and its text.
                let report = connection.rows(&format!("CHECK TABLE {table}")).await?;
                if report.iter().any(|row| row.last().is_some_and(|text| text == "Corrupt")) {
                    return Ok(Integrity::damaged(node, &report.concat().join(" ")));
                }
                let checksum =
                    connection.value(&format!("CHECKSUM TABLE {table}")).await?.unwrap_or_default();
                checksums.push(format!("the checksum {checksum} of {table}"));
            }
            let last = connection.value("SHOW STATUS LIKE 'wsrep_last_committed'").await?.unwrap_or_default();
            copies.push((node.name(), format!("write {last}"), checksums.join(", ")));
        }
        Integrity::of_copies(&copies)
    }

    /// Once no quorum is left, Galera waits for an operator.
    async fn recover(&self, cluster: &Cluster) -> Result<()> {
        if regains_quorum(cluster).await? {
            return Ok(());
        }
        on_each(cluster.nodes(), |node| node.kill(None)).await?;
        found(cluster, newest(cluster).await?).await
    }
}
