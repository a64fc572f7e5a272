//! The `client:` of a database in a tests file: which protocol, and its options.

mod access;
mod etcd;
mod sql;

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

use super::etcd::EtcdClient;
use super::exec::{self, Broken, ExecClient, Program};
use super::sql::{Connection, SqlClient, SqlOptions};
use super::{Capability, Client, Dialect, Failure, Promise, Schema};
use crate::checker::Consistency;
use crate::options::with_known_keys;
use crate::os::{Cluster, Node};
use crate::template::Variables;
use etcd::EtcdServer;
use sql::SqlServer;

/// A bare name, or a map from one name to its options.
#[derive(Clone)]
pub struct Protocol(Kind);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Mysql(SqlServer),
    Postgres(SqlServer),
    Etcd(EtcdServer),
    /// A program and its arguments, as a template. It runs in the folder of the tests file, and answers a line of JSON with one.
    Exec(exec::Command),
}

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
        serde_path_to_error::deserialize(json!({ name: options }))
            .map(Self)
            .map_err(|error| D::Error::custom(with_known_keys::<SqlServer>(error.to_string())))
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

impl Protocol {
    /// The client that a built-in SQL database has unless the test names another.
    pub fn sql(dialect: Dialect, port: u16, user: &str, database: &str, options: &SqlOptions) -> Self {
        let server = SqlServer::new(port, user, database, options);
        Self(match dialect {
            Dialect::Mysql => Kind::Mysql(server),
            Dialect::Postgres => Kind::Postgres(server),
        })
    }

    /// Takes the options that were left out from the database's `native` client, if that has the same protocol.
    pub fn or(&self, native: &Self) -> Self {
        Self(match (&self.0, &native.0) {
            (Kind::Mysql(server), Kind::Mysql(defaults)) => Kind::Mysql(server.or(defaults)),
            (Kind::Postgres(server), Kind::Postgres(defaults)) => Kind::Postgres(server.or(defaults)),
            (Kind::Etcd(server), Kind::Etcd(defaults)) => Kind::Etcd(server.or(defaults)),
            (other, _) => other.clone(),
        })
    }

    /// Gives the template of `exec` the database's settings and options.
    pub fn with_variables(&self, variables: &Variables) -> Self {
        match &self.0 {
            Kind::Exec(command) => Self(Kind::Exec(command.with_variables(variables))),
            _ => self.clone(),
        }
    }

    /// One port for all nodes, or one for each. Those of `exec` are not known.
    pub fn ports(&self) -> Vec<u16> {
        match &self.0 {
            Kind::Mysql(server) => server.port.all(sql::defaults(Dialect::Mysql).0),
            Kind::Postgres(server) => server.port.all(sql::defaults(Dialect::Postgres).0),
            Kind::Etcd(server) => server.port.all(etcd::PORT),
            Kind::Exec(_) => Vec::new(),
        }
    }

    pub fn capabilities(&self) -> Vec<Capability> {
        match &self.0 {
            Kind::Mysql(_) | Kind::Postgres(_) => SqlClient::CAPABILITIES.into(),
            Kind::Etcd(_) => EtcdClient::CAPABILITIES.into(),
            Kind::Exec(_) => vec![Capability::Requests],
        }
    }

    /// Says what is wrong with its options, or why it cannot hold `schema`.
    pub fn supports(&self, schema: &Schema) -> Result<()> {
        match &self.0 {
            Kind::Mysql(server) | Kind::Postgres(server) => server.password().map(drop),
            Kind::Etcd(server) => server.account().and(super::etcd::supports(schema)),
            Kind::Exec(command) => {
                ensure!(schema.tables() == 1, "`exec` has no tables; remove `tables`");
                command.rehearse()
            }
        }
    }

    pub async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>> {
        let sql = |connection| Box::new(SqlClient::new(connection, cluster.namespace(), schema));
        Ok(match &self.0 {
            Kind::Mysql(server) => sql(server.open(Dialect::Mysql, cluster, node).await?),
            Kind::Postgres(server) => sql(server.open(Dialect::Postgres, cluster, node).await?),
            Kind::Etcd(server) => {
                let (gateway, reads) = (server.open(cluster, node).await?, server.reads.unwrap_or_default());
                Box::new(EtcdClient::through(gateway, cluster.namespace(), reads))
            }
            Kind::Exec(command) => {
                Box::new(ExecClient::new(Program::open(command, cluster, node).await?, schema))
            }
        })
    }

    /// A connection as the clients have it, if the protocol is one of SQL.
    pub async fn open_sql(&self, cluster: &Cluster, node: &Node) -> Result<Option<Connection>> {
        match &self.0 {
            Kind::Mysql(server) => server.open(Dialect::Mysql, cluster, node).await.map(Some),
            Kind::Postgres(server) => server.open(Dialect::Postgres, cluster, node).await.map(Some),
            Kind::Etcd(_) | Kind::Exec(_) => Ok(None),
        }
    }

    /// Sees whether `node` lets a client in, and changes nothing.
    pub async fn greet(&self, cluster: &Cluster, node: &Node) -> Result<()> {
        let mut client = self.connect(cluster, node, &Schema::Registers { tables: 1 }).await?;
        // HTTP connects only when it has something to ask.
        if let Kind::Etcd(_) = self.0 {
            async { client.kv()?.get(0).await }.await.map_err(Failure::into_error)?;
        }
        Ok(())
    }

    /// Spares the user a wait for a client that will never work, such as one whose certificate is
    /// missing, or a program with a syntax error.
    pub async fn refuse_broken(&self, cluster: &Cluster) -> Result<()> {
        let command = match &self.0 {
            Kind::Mysql(SqlServer { tls, .. })
            | Kind::Postgres(SqlServer { tls, .. })
            | Kind::Etcd(EtcdServer { tls, .. }) => return tls.to(cluster, &cluster.nodes()[0]).map(drop),
            Kind::Exec(command) => command,
        };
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

    /// The version that the server on `node` reports. `exec` cannot tell, and gives nothing.
    pub async fn version(&self, cluster: &Cluster, node: &Node) -> Result<String> {
        match &self.0 {
            Kind::Mysql(server) => server.version(Dialect::Mysql, cluster, node).await,
            Kind::Postgres(server) => server.version(Dialect::Postgres, cluster, node).await,
            Kind::Etcd(server) => server.open(cluster, node).await?.version().await,
            Kind::Exec(_) => Ok(String::new()),
        }
    }

    /// What the user has `stated`, or else what the protocol tells.
    pub async fn promise(&self, cluster: &Cluster, stated: Option<Consistency>) -> Result<Promise> {
        Ok(match (stated, &self.0) {
            (Some(level), _) => level.into(),
            (None, Kind::Mysql(server)) => server.level(Dialect::Mysql, cluster).await?.into(),
            (None, Kind::Postgres(server)) => server.level(Dialect::Postgres, cluster).await?.into(),
            (None, Kind::Etcd(server)) => server.reads.unwrap_or_default().promise(),
            (None, Kind::Exec(_)) => Promise::default(),
        })
    }
}
