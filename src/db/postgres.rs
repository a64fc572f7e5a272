//! PostgreSQL: the first node is the primary, and the others stream from it.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Db, Identity, Profile, Settings, strings};
use crate::checker::Consistency;
use crate::client::Client;
use crate::client::sql::{Connection, Dialect, Isolation, Login, Session, SqlClient};
use crate::options::{List, Text};
use crate::os::{CONF, Cluster, DATA, Daemon, Node, Package, on_each, quote, sh};
use crate::workload::{Promise, Request, Schema};

const PORT: u16 = 5432;
/// Anyone who reaches the port may log in, so the account is no superuser.
const CREATE_PRIMARY: &str = "initdb -D pg -U postgres -A trust
    echo 'CREATE ROLE chaos LOGIN REPLICATION; ALTER DATABASE postgres OWNER TO chaos' |
        as_nobody postgres --single -D pg -c exit_on_error=on postgres";

/// The nodes' own PostgreSQL: a primary on the first node, and streaming standbys. No failover.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Postgres {
    /// Default: serializable.
    isolation: Option<Isolation>,
    /// Whether reads in a transaction are FOR UPDATE. Default: only a transfer's.
    locking_reads: Option<bool>,
    /// Where requests that only read go. Default: primary.
    reads: Reads,
    /// SQL to run on each new connection.
    session: List<Text>,
    /// More lines for postgresql.conf.
    settings: Settings,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Reads {
    #[default]
    Primary,
    /// To the client's own node, which may be behind.
    Standby,
}

impl Postgres {
    async fn start(&self, node: &Node, create: &str) -> Result<()> {
        let ours = [
            ("listen_addresses", "*"),
            ("unix_socket_directories", ""),
            ("max_connections", "1100"),
            ("max_wal_senders", "250"),
            ("shared_buffers", "32MB"),
            // Or a killed server leaves files in /dev/shm.
            ("dynamic_shared_memory_type", "mmap"),
            ("wal_keep_size", "512MB"),
            ("wal_retrieve_retry_interval", "500ms"),
            ("wal_receiver_timeout", "5s"),
            ("deadlock_timeout", "50ms"),
            ("log_min_error_statement", "fatal"),
        ];
        let theirs = self.settings.iter().map(|(name, value)| (name.as_str(), value.0.as_str()));
        let line = |(name, value): (&str, &str)| {
            format!("{name} = '{}'\n", value.replace('\\', "\\\\").replace('\'', "''"))
        };
        node.write(
            &format!("{CONF}/postgresql.conf"),
            &ours.into_iter().chain(theirs).map(line).collect::<String>(),
        )
        .await?;
        node.write(
            &format!("{CONF}/pg_hba.conf"),
            "host all chaos all trust\nhost replication chaos all trust\n",
        )
        .await?;
        // The shared memory is kept off the data's disk, as it is by default: PostgreSQL 15 dies of a
        // segmentation fault when there is no room for it.
        node.run(&format!(
            "cd {DATA}; mkdir {CONF}/memory; give_to_nobody . {CONF}/memory
             as_nobody {create}
             rm -r pg/pg_dynshmem; ln -s {CONF}/memory pg/pg_dynshmem; sync pg"
        ))
        .await?;
        let files =
            [format!("--config-file={CONF}/postgresql.conf"), format!("--hba-file={CONF}/pg_hba.conf")];
        let command = sh!("as_nobody", "postgres", "-D", format!("{DATA}/pg"); files);
        node.start(Daemon { stop_signal: "INT".to_owned(), ..Daemon::new("postgres", command, Some(PORT)) })
            .await
    }

    async fn open(&self, node: &Node) -> Result<Connection> {
        let isolation = match self.isolation.unwrap_or(Isolation::Serializable) {
            // A standby cannot take part in serializable transactions.
            Isolation::Serializable if node.index() > 0 => Isolation::RepeatableRead,
            level => level,
        };
        let statements = &self.session.0;
        let session = Session { isolation: Some(isolation), locking_reads: self.locking_reads, statements };
        open_plain(node).await?.configured(session).await
    }

    async fn promise(&self, cluster: &Cluster) -> Result<Promise> {
        let level = self.open(primary(cluster)).await?.value("SHOW transaction_isolation").await?;
        Ok(match (level.as_deref(), self.reads) {
            (Some("serializable"), Reads::Primary) => Consistency::StrictSerializable,
            (Some("repeatable read"), Reads::Primary) => Consistency::StrongSnapshotIsolation,
            // A standby shows commits in the order of the log, and the primary in another: a long fork.
            _ => Consistency::ReadCommitted,
        }
        .into())
    }
}

async fn open_plain(node: &Node) -> Result<Connection> {
    let login = Login::new(Dialect::Postgres, node.client_address(), PORT, "chaos", "postgres");
    Connection::open(&login).await.map_err(|error| error.context(node.name().to_owned()))
}

fn primary(cluster: &Cluster) -> &Node {
    &cluster.nodes()[0]
}

#[async_trait]
impl Db for Postgres {
    fn package(&self) -> Package {
        Package {
            programs: strings(["postgres", "initdb", "pg_basebackup"]),
            folders: strings(["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"]),
            remedy: "install postgresql there".to_owned(),
            ..Package::default()
        }
    }

    fn processes(&self) -> Vec<String> {
        strings(["postgres"])
    }

    fn profile(&self) -> Profile {
        Profile {
            ports: vec![PORT],
            peer_port: Some(PORT),
            memory: 256,
            capabilities: SqlClient::CAPABILITIES.into(),
            ..Profile::default()
        }
    }

    fn supports(&self, _: &Schema) -> Result<()> {
        let locks_on_standby = self.reads == Reads::Standby && self.locking_reads == Some(true);
        ensure!(!locks_on_standby, "a standby cannot lock; remove `locking-reads` or `reads`");
        Ok(())
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        self.start(primary(cluster), CREATE_PRIMARY).await?;
        cluster.wait_for("the primary", || open_plain(primary(cluster))).await;
        self.open(primary(cluster)).await?;
        let copy =
            format!("pg_basebackup -D pg -R -c fast -U chaos -h {}", quote(primary(cluster).address()));
        on_each(&cluster.nodes()[1..], |node| self.start(node, &copy)).await.map(drop)
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        let mut connection = open_plain(primary(cluster)).await?;
        // This write flushes all before it, so that a power loss cannot take the tables themselves.
        connection.execute("SET synchronous_commit = local").await?;
        connection.execute("COMMENT ON DATABASE postgres IS 'under test'").await?;
        let written = connection.value("SELECT pg_current_wal_flush_lsn() - '0/0'").await?;
        let written: u64 = written.unwrap_or_default().parse()?;
        let has_caught_up = async |node: &Node| {
            let replayed = open_plain(node).await?.value("SELECT pg_last_wal_replay_lsn() - '0/0'").await?;
            let replayed: u64 = replayed.unwrap_or_default().parse()?;
            ensure!(replayed >= written, "{} is behind the primary", node.name());
            Ok(())
        };
        let standbys = &cluster.nodes()[1..];
        cluster.wait_for("the standbys", || on_each(standbys, has_caught_up)).await;
        Ok(())
    }

    fn has_leaders(&self) -> bool {
        true
    }

    async fn leaders(&self, cluster: &Cluster, _: Option<&str>) -> Result<Vec<Node>> {
        Ok(vec![primary(cluster).clone()])
    }

    async fn identify(&self, cluster: &Cluster) -> Result<Identity> {
        let version = open_plain(primary(cluster)).await?.value("SHOW server_version").await?;
        Ok(Identity::new(version.unwrap_or_default(), self.promise(cluster).await?))
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        let client =
            async |node| anyhow::Ok(SqlClient::new(self.open(node).await?, cluster.namespace(), schema));
        let writes = client(primary(cluster)).await?;
        Ok(match self.reads {
            Reads::Standby if node != primary(cluster) => Box::new(writes.reading_from(client(node).await?)),
            _ => Box::new(writes),
        })
    }

    fn destination<'a>(&self, cluster: &'a Cluster, node: &'a Node, request: &Request) -> &'a Node {
        if self.reads == Reads::Standby && request.is_read() { node } else { primary(cluster) }
    }
}
