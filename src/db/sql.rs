//! What the built-in SQL databases share: how chaos logs in, and what `client:` changes of that.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::client::protocol::Protocol;
use crate::client::sql::{Connection, Login, SqlOptions};
use crate::client::{Capability, Dialect, Schema};
use crate::os::{Cluster, Node};
use crate::template::Variables;

/// The account that a database's set-up makes for chaos.
pub struct SqlAccount {
    pub dialect: Dialect,
    pub port: u16,
    pub user: &'static str,
    pub database: &'static str,
}

impl SqlAccount {
    /// For probes, with none of the test's options.
    pub async fn open(&self, node: &Node) -> Result<Connection> {
        let login = Login::new(self.dialect, node.client_address(), self.port, self.user, self.database);
        Connection::open(&login).await.with_context(|| node.name().to_owned())
    }

    /// The test's `chosen` client, or else the database's own.
    pub fn client(&self, options: &SqlOptions, chosen: Option<&Protocol>, variables: &Variables) -> Protocol {
        let own = Protocol::sql(self.dialect, self.port, self.user, self.database, options);
        chosen.map_or_else(|| own.clone(), |chosen| chosen.or(&own).with_variables(variables))
    }

    /// A connection as the clients have it. If they do not speak SQL, it has the server's defaults.
    pub async fn session(&self, client: &Protocol, cluster: &Cluster, node: &Node) -> Result<Connection> {
        match client.open_sql(cluster, node).await.with_context(|| node.name().to_owned())? {
            Some(connection) => Ok(connection),
            None => self.open(node).await,
        }
    }
}

/// Whether chaos opens the client's connections. If not, a test's options must become the server's defaults.
pub fn is_configurable(client: &Protocol) -> bool {
    client.capabilities().contains(&Capability::Sql)
}

pub fn supports(client: &Protocol, options: &SqlOptions, schema: &Schema) -> Result<()> {
    ensure!(
        is_configurable(client) || options.session.0.is_empty(),
        "this `client` opens its own connections, so `session` would do nothing; run those statements in the client"
    );
    client.supports(schema)
}

/// What the templates of `exec` and of a `shell` fault see.
pub fn variables<T: Serialize>(settings: &BTreeMap<impl ToString, T>) -> Variables {
    let settings = settings.iter().map(|(name, value)| (name.to_string(), serde_json::json!(value)));
    Variables { settings: settings.collect(), ..Variables::default() }
}

/// The workload's tables, on a server that speaks MySQL's dialect.
pub async fn tables(connection: &mut Connection, cluster: &Cluster) -> Result<Vec<String>> {
    Ok(connection.rows(&format!("SHOW TABLES LIKE '{}%'", cluster.namespace())).await?.concat())
}

/// Whether the server has answered with one of these error codes.
pub fn has_code(error: &anyhow::Error, codes: &[&str]) -> bool {
    let text = error.root_cause().to_string();
    codes.iter().any(|code| text.starts_with(&format!("error {code}")))
}
