//! The client of a database that is described in a tests file.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

use super::etcd::{self, EtcdClient, Reads};
use super::exec::{self, Broken, ExecClient, Program};
use super::sql::{Connection, Dialect, Isolation, Login, Session, SqlClient};
use super::{Client, Failure};
use crate::checker::Consistency;
use crate::options::{Count, List, Text};
use crate::os::{Cluster, Node};
use crate::workload::{Promise, Request, Schema};

/// A bare name, or a map from one name to its options.
pub struct Protocol(Kind);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Mysql(Sql),
    Postgres(Sql),
    Etcd(Etcd),
    /// A program and its arguments, run in the folder of the tests file. It answers a line of JSON with one.
    Exec(exec::Command),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a map of options")]
struct Sql {
    /// One for all nodes, or one for each. Default: 3306 or 5432.
    port: Ports,
    /// Default: root or postgres.
    user: Option<Text>,
    /// The environment variable that holds the password.
    password_env: Option<String>,
    /// It must exist. Default: test or postgres.
    database: Option<Text>,
    /// Default: the server's.
    isolation: Option<Isolation>,
    /// Whether reads in a transaction are FOR UPDATE. Default: only a transfer's.
    locking_reads: Option<bool>,
    /// SQL to run on each new connection.
    session: List<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map of options")]
struct Etcd {
    /// One for all nodes, or one for each. Default: 2379.
    port: Ports,
    /// Default: linearizable.
    reads: Reads,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Ports(List<Count<1, 65535>>);

impl<'de> Deserialize<'de> for Protocol {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, options) = match Value::deserialize(deserializer)? {
            Value::String(name) => (name, Value::Null),
            Value::Object(choice) if choice.len() == 1 => choice.into_iter().next().expect("there is one"),
            _ => {
                return Err(D::Error::custom(
                    "write mysql, postgres, etcd or exec, with its options below it",
                ));
            }
        };
        let options = if options.is_null() && name != "exec" { json!({}) } else { options };
        serde_path_to_error::deserialize(json!({ name: options })).map(Self).map_err(D::Error::custom)
    }
}

impl JsonSchema for Protocol {
    fn schema_name() -> Cow<'static, str> {
        "Protocol".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({ "anyOf": [{ "enum": ["mysql", "postgres", "etcd"] }, Kind::json_schema(generator)] })
    }
}

impl Ports {
    fn of(&self, cluster: &Cluster, node: &Node, default: u16) -> Result<u16> {
        Ok(match &self.0.0[..] {
            [] => default,
            [only] => only.0 as u16,
            each if each.len() == cluster.nodes().len() => each[node.index()].0 as u16,
            _ => bail!("`port` takes one port, or one for each of the {} nodes", cluster.nodes().len()),
        })
    }
}

impl Sql {
    /// The error does not quote the name, in case the password itself was written there.
    fn password(&self) -> Result<Option<String>> {
        let read = |name: &String| {
            crate::secrets::from_env(name).ok().context("the variable that `password-env` names is not set")
        };
        self.password_env.as_ref().map(read).transpose()
    }

    async fn open(&self, dialect: Dialect, cluster: &Cluster, node: &Node) -> Result<Connection> {
        let (port, user, database) = match dialect {
            Dialect::Mysql => (3306, "root", "test"),
            Dialect::Postgres => (5432, "postgres", "postgres"),
        };
        let user = self.user.as_ref().map_or(user, |user| &user.0);
        let database = self.database.as_ref().map_or(database, |database| &database.0);
        let login =
            Login::new(dialect, node.client_address(), self.port.of(cluster, node, port)?, user, database);
        let login = Login { password: self.password()?, ..login };
        let statements = &self.session.0;
        let session = Session { isolation: self.isolation, locking_reads: self.locking_reads, statements };
        Connection::open(&login).await?.configured(session).await
    }

    /// What every server that speaks `dialect` means by the name of the session's level.
    async fn level(&self, dialect: Dialect, cluster: &Cluster) -> Result<Consistency> {
        let ask = match dialect {
            Dialect::Mysql => {
                "SHOW VARIABLES WHERE Variable_name IN ('tx_isolation', 'transaction_isolation')"
            }
            Dialect::Postgres => "SHOW transaction_isolation",
        };
        let name = async { self.open(dialect, cluster, &cluster.nodes()[0]).await?.value(ask).await }.await;
        let unknown = "the server does not tell its isolation level; set `consistency`";
        let name = name.context(unknown)?.context(unknown)?;
        Ok(match (name.to_lowercase().replace('-', " ").as_str(), dialect) {
            ("serializable", _) => Consistency::Serializable,
            ("repeatable read", Dialect::Postgres) => Consistency::SnapshotIsolation,
            ("repeatable read" | "read committed", _) => Consistency::ReadCommitted,
            ("read uncommitted", _) => Consistency::ReadUncommitted,
            _ => bail!("chaos does not know the isolation level `{name}`; set `consistency`"),
        })
    }
}

impl Protocol {
    pub fn supports(&self, schema: &Schema) -> Result<()> {
        match &self.0 {
            Kind::Mysql(sql) | Kind::Postgres(sql) => sql.password().and(super::refuse_unknown(schema)),
            Kind::Etcd(_) => etcd::supports(schema),
            Kind::Exec(_) => {
                ensure!(schema.tables() == 1, "`exec` has no tables; remove `tables`");
                Ok(())
            }
        }
    }

    pub async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        let sql = |connection| Box::new(SqlClient::new(connection, cluster.namespace(), schema));
        Ok(match &self.0 {
            Kind::Mysql(options) => sql(options.open(Dialect::Mysql, cluster, node).await?),
            Kind::Postgres(options) => sql(options.open(Dialect::Postgres, cluster, node).await?),
            Kind::Etcd(Etcd { port, reads }) => {
                let (host, port) = (node.client_address(), port.of(cluster, node, 2379)?);
                Box::new(EtcdClient::new(host, port, cluster.namespace(), schema, *reads)?)
            }
            Kind::Exec(command) => {
                Box::new(ExecClient::new(Program::open(command, cluster, node).await?, schema))
            }
        })
    }

    /// Sees whether `node` lets a client in, and changes nothing.
    pub async fn greet(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let mut client = self.connect(cluster, node, &Schema::Registers { tables: 1 }).await?;
        // HTTP connects only when it has something to ask.
        if let Kind::Etcd(_) = self.0 {
            client.invoke(&Request::Read { key: None }).await.map_err(Failure::into_error)?;
        }
        Ok(())
    }

    /// Spares the user a wait for a program that will never work, as one with a syntax error.
    pub async fn refuse_broken(&self, cluster: &Cluster) -> Result<()> {
        let Kind::Exec(command) = &self.0 else { return Ok(()) };
        let mut tries = 0;
        loop {
            let open = async || Ok(Program::open(command, cluster, &cluster.nodes()[0]).await);
            tries += 1;
            match cluster.wait_for("the client's answer to `open`", open).await {
                Err(error) if error.is::<Broken>() && tries == 5 => return Err(error),
                // It may have crashed only because the database was not quite up.
                Err(error) if error.is::<Broken>() => tokio::time::sleep(Duration::from_secs(1)).await,
                _ => return Ok(()),
            }
        }
    }

    /// What the user has `stated`, or else what the protocol tells.
    pub async fn promise(&self, cluster: &Cluster, stated: Option<Consistency>) -> Result<Promise> {
        Ok(match (stated, &self.0) {
            (Some(level), _) => level.into(),
            (None, Kind::Mysql(sql)) => sql.level(Dialect::Mysql, cluster).await?.into(),
            (None, Kind::Postgres(sql)) => sql.level(Dialect::Postgres, cluster).await?.into(),
            (None, Kind::Etcd(etcd)) => etcd.reads.promise(),
            (None, Kind::Exec(_)) => Promise::default(),
        })
    }
}
