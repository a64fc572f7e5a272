//! The variables of a session, of which each release has only some.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::client::sql::Connection;
use crate::db::sql::has_code;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TxnMode {
    Optimistic,
    Pessimistic,
}

pub async fn set_mode(connection: &mut Connection, mode: TxnMode) -> Result<()> {
    // Releases without this variable are always optimistic.
    match (variable(connection, "tidb_txn_mode").await?, mode) {
        (Some(_), TxnMode::Optimistic) => connection.execute("SET tidb_txn_mode = 'optimistic'").await,
        (Some(_), TxnMode::Pessimistic) => connection.execute("SET tidb_txn_mode = 'pessimistic'").await,
        (None, TxnMode::Optimistic) => Ok(()),
        (None, TxnMode::Pessimistic) => bail!("this TiDB has no pessimistic mode; remove `mode`"),
    }
}

pub async fn set_auto_retry(connection: &mut Connection, wanted: bool) -> Result<()> {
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

pub async fn is_off(connection: &mut Connection, name: &str) -> Result<bool> {
    Ok(matches!(variable(connection, name).await?.as_deref(), Some("0" | "OFF")))
}

/// `None` if this release has no such variable.
pub async fn variable(connection: &mut Connection, name: &str) -> Result<Option<String>> {
    match connection.value(&format!("SELECT @@{name}")).await {
        Err(error) if has_code(&error, &["1193"]) => Ok(None),
        value => value,
    }
}

/// Makes this session's mode, retries and isolation those of every new session.
pub async fn make_default(connection: &mut Connection) -> Result<()> {
    for name in ["tidb_txn_mode", "tidb_disable_txn_auto_retry", "tidb_retry_limit", "tx_isolation"] {
        if let Some(value) = variable(connection, name).await? {
            let value = if value.parse::<i64>().is_ok() { value } else { format!("'{value}'") };
            connection.execute(&format!("SET GLOBAL {name} = {value}")).await?;
        }
    }
    // So long does each TiDB keep its copy of the global variables.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    Ok(())
}
