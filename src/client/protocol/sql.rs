//! The options of `client: mysql` and `client: postgres`.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{Ports, password};
use crate::checker::Consistency;
use crate::client::sql::{Connection, Dialect, Isolation, Login, SqlOptions};
use crate::client::tls::TlsOption;
use crate::options::Text;
use crate::os::{Cluster, Node};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a map of options")]
pub struct SqlServer {
    /// One for all nodes, or one for each. Default: 3306 or 5432.
    pub port: Ports,
    /// Default: root or postgres.
    user: Option<Text>,
    /// The environment variable that holds the password.
    password_env: Option<String>,
    /// It must exist. Default: test or postgres.
    database: Option<Text>,
    /// Connects with TLS. Default: false.
    pub tls: TlsOption,
    #[serde(flatten)]
    options: SqlOptions,
}

/// The usual port, user and database.
pub fn defaults(dialect: Dialect) -> (u16, &'static str, &'static str) {
    match dialect {
        Dialect::Mysql => (3306, "root", "test"),
        Dialect::Postgres => (5432, "postgres", "postgres"),
    }
}

impl SqlServer {
    pub fn new(port: u16, user: &str, database: &str, options: &SqlOptions) -> Self {
        let [user, database] = [user, database].map(|name| Some(Text(name.to_owned())));
        Self { port: Ports::one(port), user, database, options: options.clone(), ..Self::default() }
    }

    pub fn or(&self, defaults: &Self) -> Self {
        Self {
            port: self.port.or(&defaults.port),
            user: self.user.clone().or_else(|| defaults.user.clone()),
            database: self.database.clone().or_else(|| defaults.database.clone()),
            options: self.options.or(&defaults.options),
            ..self.clone()
        }
    }

    pub fn password(&self) -> Result<Option<String>> {
        password(self.password_env.as_deref())
    }

    pub async fn open(&self, dialect: Dialect, cluster: &Cluster, node: &Node) -> Result<Connection> {
        let (port, user, database) = defaults(dialect);
        let user = self.user.as_ref().map_or(user, |user| &user.0);
        let database = self.database.as_ref().map_or(database, |database| &database.0);
        let login =
            Login::new(dialect, node.client_address(), self.port.of(cluster, node, port)?, user, database);
        let login = Login { password: self.password()?, tls: self.tls.to(cluster, node)?, ..login };
        Connection::open(&login).await?.configure(&self.options).await
    }

    pub async fn version(&self, dialect: Dialect, cluster: &Cluster, node: &Node) -> Result<String> {
        let ask = match dialect {
            Dialect::Mysql => "SELECT VERSION()",
            Dialect::Postgres => "SHOW server_version",
        };
        Ok(self.open(dialect, cluster, node).await?.value(ask).await?.unwrap_or_default())
    }

    /// What every server that speaks `dialect` means by the name of the session's level.
    pub async fn level(&self, dialect: Dialect, cluster: &Cluster) -> Result<Consistency> {
        let level = async { self.open(dialect, cluster, &cluster.nodes()[0]).await?.isolation().await };
        let level = level.await.context("the server does not tell its isolation level; set `consistency`")?;
        Ok(match (level, dialect) {
            (Isolation::Serializable, _) => Consistency::Serializable,
            (Isolation::RepeatableRead, Dialect::Postgres) => Consistency::SnapshotIsolation,
            (Isolation::RepeatableRead | Isolation::ReadCommitted, _) => Consistency::ReadCommitted,
            (Isolation::ReadUncommitted, _) => Consistency::ReadUncommitted,
        })
    }
}
