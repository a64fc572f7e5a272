//! One SQL connection, and the little in which the dialects differ.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{mysql, postgres};
use crate::client::Failure;
use crate::options::Text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Mysql,
    Postgres,
}

impl Dialect {
    pub(super) fn on_conflict(self) -> &'static str {
        match self {
            Self::Mysql => "ON DUPLICATE KEY UPDATE",
            Self::Postgres => "ON CONFLICT (id) DO UPDATE SET",
        }
    }

    fn set_isolation(self, level: Isolation) -> String {
        let level = match level {
            Isolation::ReadUncommitted => "READ UNCOMMITTED",
            Isolation::ReadCommitted => "READ COMMITTED",
            Isolation::RepeatableRead => "REPEATABLE READ",
            Isolation::Serializable => "SERIALIZABLE",
        };
        match self {
            Self::Mysql => format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}"),
            Self::Postgres => format!("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {level}"),
        }
    }
}

/// A level as SQL names it, which says little about what it gives.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// Where and as whom to connect.
pub struct Login {
    pub dialect: Dialect,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
}

impl Login {
    /// With no password.
    pub fn new(dialect: Dialect, host: &str, port: u16, user: &str, database: &str) -> Self {
        Self {
            dialect,
            host: host.into(),
            port,
            user: user.into(),
            password: None,
            database: database.into(),
        }
    }
}

/// How a connection is set up and used.
pub struct Session<'a> {
    pub isolation: Option<Isolation>,
    /// Whether reads in a transaction are `FOR UPDATE`. Left open, only a transfer's are.
    pub locking_reads: Option<bool>,
    /// Run on each new connection, after the isolation level is set.
    pub statements: &'a [Text],
}

/// What a statement returned, all as text. NULL is empty.
#[derive(Default)]
pub struct Rows {
    pub rows: Vec<Vec<String>>,
    /// How many rows a write matched, whether or not it changed them.
    pub matched: u64,
}

pub struct Connection {
    wire: Wire,
    pub(super) dialect: Dialect,
    pub(super) locking_reads: Option<bool>,
}

enum Wire {
    Mysql(mysql::Wire),
    Postgres(postgres::Wire),
}

impl Connection {
    pub async fn open(login: &Login) -> Result<Self> {
        let wire = match login.dialect {
            Dialect::Mysql => Wire::Mysql(mysql::Wire::open(login).await?),
            Dialect::Postgres => Wire::Postgres(postgres::Wire::open(login).await?),
        };
        Ok(Self { wire, dialect: login.dialect, locking_reads: None })
    }

    pub async fn configured(mut self, session: Session<'_>) -> Result<Self> {
        // On a server whose default is otherwise, a single write would be acknowledged and never committed.
        if self.dialect == Dialect::Mysql {
            self.execute("SET autocommit = 1").await?;
        }
        let isolation = session.isolation.map(|level| self.dialect.set_isolation(level));
        for statement in isolation.iter().chain(session.statements.iter().map(|text| &text.0)) {
            self.execute(statement).await?;
        }
        Ok(Self { locking_reads: session.locking_reads, ..self })
    }

    /// An error is `Rejected` only if that would hold for a COMMIT too.
    pub(super) async fn query(&mut self, statement: &str) -> Result<Rows, Failure> {
        match &mut self.wire {
            Wire::Mysql(wire) => wire.query(statement).await,
            Wire::Postgres(wire) => wire.query(statement).await,
        }
    }

    /// For set-up and probes, where an error is just an error.
    pub async fn execute(&mut self, statement: &str) -> Result<()> {
        self.value(statement).await.map(drop)
    }

    /// The last column of the first row, which suits both `SELECT x` and `SHOW ... LIKE`.
    pub async fn value(&mut self, statement: &str) -> Result<Option<String>> {
        let result = self.query(statement).await.map_err(Failure::into_error);
        let rows = result.with_context(|| format!("`{statement}` failed"))?.rows;
        Ok(rows.into_iter().next().and_then(|mut row| row.pop()))
    }
}
