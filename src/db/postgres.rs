//! PostgreSQL: the first node is the primary, and the others stream from it.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::sql::{self, SqlAccount};
use super::{CLIENT_TEXT, Db, Identity, Integrity, Operator, Profile, ServerSettings, strings};
use crate::checker::Consistency;
use crate::client::protocol::Protocol;
use crate::client::sql::{Connection, Isolation, SqlClient, SqlOptions};
use crate::client::{Client, Dialect, Promise, Request, Schema};
use crate::options::{List, Text};
use crate::os::{CONF, Cluster, DATA, Daemon, Node, Package, on_each, quote, sh};

const PORT: u16 = 5432;
const ACCOUNT: SqlAccount =
    SqlAccount { dialect: Dialect::Postgres, port: PORT, user: "chaos", database: "postgres" };
/// Anyone who reaches the port may log in, so the account is no superuser.
const CREATE_PRIMARY: &str = "initdb -D pg -U postgres -A trust
    as_nobody postgres --single -D pg -c exit_on_error=on postgres <<'END'
CREATE ROLE chaos LOGIN REPLICATION; ALTER DATABASE postgres OWNER TO chaos
DO $$ BEGIN IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'amcheck') THEN \
    CREATE EXTENSION amcheck; GRANT EXECUTE ON FUNCTION bt_index_check(regclass, boolean) TO chaos; \
END IF; END $$
END";

/// PostgreSQL 11 or later, at serializable: a primary on the first node, and streaming standbys. No failover.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Postgres {
    /// URLs, archives or folders that hold a whole installation, such as a conda prefix. Default: the nodes' own.
    from: List<Text>,
    /// The checksum of each archive.
    sha256: List<Text>,
    #[serde(flatten)]
    sql: SqlOptions,
    /// Where requests that only read go. Default: primary.
    reads: ReadsFrom,
    /// More lines for postgresql.conf.
    settings: ServerSettings,
    /// Another client, or options for its own.
    client: Option<Protocol>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum ReadsFrom {
    #[default]
    Primary,
    /// To the client's own node, which may be behind.
    Standby,
}

impl Postgres {
    async fn start(&self, node: &Node, create: &str) -> Result<()> {
        // It prints `postgres (PostgreSQL) 12.3`.
        let major: u32 = node.run("postgres --version | grep -o '[0-9]*' | head -n 1").await?.parse()?;
        let level = self.isolation(node.index()).to_string().replace('-', " ");
        let level =
            (!sql::is_configurable(&self.client(0))).then_some(("default_transaction_isolation", &*level));
        let ours = [
            ("listen_addresses", "*"),
            ("unix_socket_directories", ""),
            ("max_connections", "1100"),
            ("max_wal_senders", "250"),
            ("shared_buffers", "32MB"),
            // Or a killed server leaves files in /dev/shm.
            ("dynamic_shared_memory_type", "mmap"),
            if major < 13 { ("wal_keep_segments", "32") } else { ("wal_keep_size", "512MB") },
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
            &ours.into_iter().chain(level).chain(theirs).map(line).collect::<String>(),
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

    /// Of the node with this index.
    fn isolation(&self, node: usize) -> Isolation {
        match self.sql.isolation.unwrap_or(Isolation::Serializable) {
            // A standby cannot take part in serializable transactions.
            Isolation::Serializable if node > 0 => Isolation::RepeatableRead,
            level => level,
        }
    }

    /// Of the node with this index.
    fn client(&self, node: usize) -> Protocol {
        let options = SqlOptions { isolation: Some(self.isolation(node)), ..self.sql.clone() };
        ACCOUNT.client(&options, self.client.as_ref(), &sql::variables(&self.settings))
    }

    async fn open(&self, cluster: &Cluster, node: &Node) -> Result<Connection> {
        ACCOUNT.session(&self.client(node.index()), cluster, node).await
    }

    async fn promise(&self, cluster: &Cluster) -> Result<Promise> {
        let level = self.open(cluster, primary(cluster)).await?.value("SHOW transaction_isolation").await?;
        Ok(match (level.as_deref(), self.reads) {
            // A standby shows commits in the order of the log, and the primary in another: a long fork.
            (_, ReadsFrom::Standby) => Consistency::ReadCommitted.into(),
            (Some("serializable"), _) => Consistency::StrictSerializable.into(),
            (Some("repeatable read"), _) => Consistency::StrongSnapshotIsolation.into(),
            _ => Promise::FRESH_READ_COMMITTED,
        })
    }
}

fn primary(cluster: &Cluster) -> &Node {
    &cluster.nodes()[0]
}

#[async_trait]
impl Db for Postgres {
    fn package(&self) -> Package {
        let own = Package {
            programs: strings(["postgres", "initdb", "pg_basebackup"]),
            folders: strings(["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"]),
            remedy: "install postgresql there, or set `from`".to_owned(),
            ..Package::default()
        };
        own.taken_from(&self.from, None, &self.sha256)
    }

    fn processes(&self) -> Vec<String> {
        strings(["postgres"])
    }

    fn profile(&self) -> Profile {
        Profile {
            ports: vec![PORT],
            peer_port: Some(PORT),
            memory: 128,
            disk: 128,
            capabilities: self.client(0).capabilities(),
            private_options: strings(CLIENT_TEXT),
            variables: sql::variables(&self.settings),
            ..Profile::default()
        }
    }

    fn supports(&self, schema: &Schema) -> Result<()> {
        let locks_on_standby = self.reads == ReadsFrom::Standby && self.sql.locking_reads == Some(true);
        ensure!(!locks_on_standby, "a standby cannot lock; remove `locking-reads` or `reads`");
        ensure!(
            self.reads == ReadsFrom::Primary || sql::is_configurable(&self.client(0)),
            "this `client` is given the primary, and may pick a standby itself; remove `reads`"
        );
        sql::supports(&self.client(0), &self.sql, schema)
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        self.start(primary(cluster), CREATE_PRIMARY).await?;
        cluster.wait_for("the primary", || ACCOUNT.open(primary(cluster))).await;
        self.open(cluster, primary(cluster)).await?;
        let copy =
            format!("pg_basebackup -D pg -R -c fast -U chaos -h {}", quote(primary(cluster).address()));
        on_each(&cluster.nodes()[1..], |node| self.start(node, &copy)).await?;
        self.client(0).refuse_broken(cluster).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        let mut connection = ACCOUNT.open(primary(cluster)).await?;
        // This write flushes all before it, so that a power loss cannot take the tables themselves.
        connection.execute("SET synchronous_commit = local").await?;
        connection.execute("COMMENT ON DATABASE postgres IS 'under test'").await?;
        let written = connection.value("SELECT pg_current_wal_flush_lsn() - '0/0'").await?;
        let written: u64 = written.unwrap_or_default().parse()?;
        let has_caught_up = async |node: &Node| {
            let replayed = ACCOUNT.open(node).await?.value("SELECT pg_last_wal_replay_lsn() - '0/0'").await?;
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
        Ok(Identity::new(self.version(cluster, primary(cluster)).await?, self.promise(cluster).await?))
    }

    fn operator(&self) -> &dyn Operator {
        self
    }

    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        if self.reads == ReadsFrom::Primary {
            return self.client(0).connect(cluster, primary(cluster), schema).await;
        }
        let client = async |node| {
            anyhow::Ok(SqlClient::new(self.open(cluster, node).await?, cluster.namespace(), schema))
        };
        let writes = client(primary(cluster)).await?;
        Ok(Box::new(if node == primary(cluster) { writes } else { writes.reading_from(client(node).await?) }))
    }

    fn destination<'a>(&self, cluster: &'a Cluster, node: &'a Node, request: &Request) -> &'a Node {
        if self.reads == ReadsFrom::Standby && request.is_read() { node } else { primary(cluster) }
    }
}

#[async_trait]
impl Operator for Postgres {
    async fn version(&self, _: &Cluster, node: &Node) -> Result<String> {
        Ok(ACCOUNT.open(node).await?.value("SHOW server_version").await?.unwrap_or_default())
    }

    /// On every node, amcheck sees whether each index is in order and has every row of its table.
    async fn check_integrity(&self, cluster: &Cluster) -> Result<Integrity> {
        let has_amcheck = "SELECT 1 FROM pg_extension WHERE extname = 'amcheck'";
        if ACCOUNT.open(primary(cluster)).await?.value(has_amcheck).await?.is_none() {
            return Ok(Integrity::Unchecked);
        }
        let check = format!(
            "SELECT bt_index_check(indexrelid, true) FROM pg_index JOIN pg_class ON pg_class.oid = indrelid \
             WHERE indisvalid AND indisready AND relname LIKE '{}%'",
            cluster.namespace()
        );
        for node in cluster.nodes() {
            match ACCOUNT.open(node).await?.execute(&check).await {
                // The codes of corrupt data and of a corrupt index.
                Err(error) if sql::has_code(&error, &["XX001", "XX002"]) => {
                    return Ok(Integrity::damaged(node, &error.root_cause().to_string()));
                }
                checked => checked?,
            }
        }
        Ok(Integrity::Intact)
    }
}
