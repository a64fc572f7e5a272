//! One SQL connection, in either protocol.

use anyhow::{Context, Result};

use super::login::Login;
use super::options::{Session, SqlOptions};
use super::{mysql, postgres};
use crate::client::{Dialect, Failure, Rows};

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

    /// Sets it up as a client of the workload has it.
    pub async fn configure(mut self, options: &SqlOptions) -> Result<Self> {
        for statement in options.statements(self.dialect) {
            self.execute(&statement).await?;
        }
        Ok(Self { locking_reads: options.locking_reads, ..self })
    }

    pub async fn configured(self, session: Session<'_>) -> Result<Self> {
        let Session { isolation, locking_reads, statements } = session;
        let session = crate::options::List(statements.to_vec());
        self.configure(&SqlOptions { isolation, locking_reads, session }).await
    }

    /// An error is `Rejected` only if that would hold for a COMMIT too.
    pub async fn query(&mut self, statement: &str) -> Result<Rows, Failure> {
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
        Ok(self.rows(statement).await?.into_iter().next().and_then(|mut row| row.pop()))
    }

    /// Each row's columns, as text.
    pub async fn rows(&mut self, statement: &str) -> Result<Vec<Vec<String>>> {
        let result = self.query(statement).await.map_err(Failure::into_error);
        Ok(result.with_context(|| format!("`{}` failed", crate::secrets::mask(statement)))?.rows)
    }
}
