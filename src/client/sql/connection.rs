//! One SQL connection, in either protocol.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::forms::Form;
use super::isolation::Isolation;
use super::login::Login;
use super::options::SqlOptions;
use super::statement::Statement;
use super::{mysql, postgres};
use crate::client::{Dialect, Failure, Rows};

pub struct Connection {
    wire: Wire,
    pub(super) dialect: Dialect,
    pub locking_reads: Option<bool>,
    /// Those that its client may draw.
    pub(super) forms: Vec<Form>,
    /// What has been sent and not yet taken, or `None` if that is not recorded.
    statements: Option<Vec<String>>,
}

enum Wire {
    Mysql(mysql::Wire),
    Postgres(Box<postgres::Wire>),
}

impl Connection {
    pub async fn open(login: &Login) -> Result<Self> {
        let wire = match login.dialect {
            Dialect::Mysql => Wire::Mysql(mysql::Wire::open(login).await?),
            Dialect::Postgres => Wire::Postgres(Box::new(postgres::Wire::open(login).await?)),
        };
        Ok(Self { wire, dialect: login.dialect, locking_reads: None, forms: Vec::new(), statements: None })
    }

    /// Sets it up as a client of the workload has it.
    pub async fn configure(mut self, options: &SqlOptions) -> Result<Self> {
        let wanted = options.forms.as_ref().map_or(&Form::ALL[..], |forms| &forms.0);
        let has_savepoints = wanted.contains(&Form::Savepoint) && self.has_savepoints().await;
        for statement in options.statements(self.dialect) {
            self.execute(&statement).await?;
        }
        // A server that does not tell its level is taken to have the weakest.
        let level = self.isolation().await.unwrap_or(Isolation::ReadUncommitted);
        for &form in wanted {
            let objection = match form.objection(self.dialect, level) {
                None if form == Form::Savepoint && !has_savepoints => "the server refuses a SAVEPOINT".into(),
                None => {
                    self.forms.push(form);
                    continue;
                }
                Some(why) => format!("at {level}, {why}"),
            };
            if options.forms.is_some() {
                bail!("{objection}; remove `{form}` from `forms`");
            }
        }
        let statements = (!wanted.is_empty()).then(Vec::new);
        Ok(Self { locking_reads: options.locking_reads, statements, ..self })
    }

    /// TiDB has none before 6.2.
    async fn has_savepoints(&mut self) -> bool {
        match self.dialect {
            // A BEGIN would wait for the peers of a Galera node.
            Dialect::Mysql => self.query("SAVEPOINT step").await.is_ok(),
            Dialect::Postgres => {
                let saved = self.query("BEGIN; SAVEPOINT step").await;
                self.query("ROLLBACK").await.and(saved).is_ok()
            }
        }
    }

    /// The level of the session, as the server names it.
    pub async fn isolation(&mut self) -> Result<Isolation> {
        let name = match self.dialect {
            Dialect::Postgres => self.value("SHOW transaction_isolation").await?,
            // MySQL 8 has only the second name, and MariaDB 10 only the first.
            Dialect::Mysql => match self.value("SELECT @@tx_isolation").await {
                Ok(name) => name,
                Err(_) => self.value("SELECT @@transaction_isolation").await?,
            },
        };
        let name = name.unwrap_or_default();
        Isolation::named(&name).with_context(|| format!("chaos does not know the level `{name}`"))
    }

    /// An error is `Rejected` only if that would hold for a COMMIT too.
    pub async fn query(&mut self, statement: &str) -> Result<Rows, Failure> {
        self.record(|| statement.to_owned());
        match &mut self.wire {
            Wire::Mysql(wire) => wire.query(statement).await,
            Wire::Postgres(wire) => wire.query(statement).await,
        }
    }

    /// Like [`query`](Self::query). The server parses each template once, and is then sent only the parameters.
    pub(super) async fn query_prepared(&mut self, statement: &Statement) -> Result<Rows, Failure> {
        self.record(|| format!("{statement} /* prepared */"));
        match &mut self.wire {
            Wire::Mysql(wire) => wire.query_prepared(statement).await,
            Wire::Postgres(wire) => wire.query_prepared(statement).await,
        }
    }

    pub(super) async fn pause(&mut self, length: Duration) {
        self.record(|| format!("/* a pause of {} ms */", length.as_millis()));
        tokio::time::sleep(length).await;
    }

    fn record(&mut self, statement: impl FnOnce() -> String) {
        if let Some(statements) = &mut self.statements {
            statements.push(statement());
        }
    }

    /// What has been sent since the last call.
    pub(super) fn take_statements(&mut self) -> Vec<String> {
        self.statements.as_mut().map(std::mem::take).unwrap_or_default()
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
