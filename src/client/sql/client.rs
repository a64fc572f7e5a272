//! The SQL client: its tables, and how its transactions begin and end.

use anyhow::Result;
use async_trait::async_trait;
use fastrand::Rng;

use super::connection::Connection;
use super::forms::Forms;
use super::table;
use crate::client::{Capability, Client, Dialect, Failure, Kv, Rows, Schema, Sql, Txn};
use crate::client::{Lock, MessageLog, Queue};

/// Keeps each key in a row, in tables that are named `NAMESPACE_0`, `NAMESPACE_1` and so on.
pub struct SqlClient {
    pub(super) connection: Connection,
    pub(super) forms: Forms,
    namespace: String,
    tables: i64,
    replica: Option<Box<Self>>,
}

impl SqlClient {
    pub const CAPABILITIES: [Capability; 6] = [
        Capability::Kv,
        Capability::Txn,
        Capability::Sql,
        Capability::Queue,
        Capability::Log,
        Capability::Lock,
    ];

    pub fn new(mut connection: Connection, namespace: &str, schema: &Schema) -> Self {
        // What has set the session up is no part of any operation.
        connection.take_statements();
        Self {
            connection,
            forms: Forms::default(),
            namespace: namespace.to_owned(),
            tables: schema.tables().max(1) as i64,
            replica: None,
        }
    }

    /// Sends the requests that only read to `replica`.
    pub fn reading_from(self, replica: Self) -> Self {
        Self { replica: Some(Box::new(replica)), ..self }
    }

    pub(super) fn tables(&self) -> Vec<String> {
        (0..self.tables).map(|key| self.table(key)).collect()
    }

    /// Ends the open transaction: commits it if its `work` succeeded, and otherwise rolls it back.
    pub(super) async fn finish<T>(&mut self, work: Result<T, Failure>) -> Result<T, Failure> {
        match work {
            Ok(result) => self.statement("COMMIT").await.map(|_| result),
            Err(failure) => self.settle(Err(failure)).await.map_err(Failure::before_commit),
        }
    }

    /// Rolls back if `work` was refused. Most errors leave a transaction open, and the next BEGIN would
    /// commit it. A refusal stands only if the server still serves: a Galera node that loses its peers may
    /// call that a deadlock.
    pub(super) async fn settle<T>(&mut self, work: Result<T, Failure>) -> Result<T, Failure> {
        match work {
            Err(Failure::Rejected(reason)) => Err(match self.connection.query("ROLLBACK").await {
                Ok(_) => Failure::Rejected(reason),
                Err(_) => Failure::Unknown(reason),
            }),
            other => other,
        }
    }

    async fn begin_with_statements(&mut self, statements: &[String]) -> Result<Vec<Rows>, Failure> {
        self.connection.query("BEGIN").await?;
        let mut results = Vec::new();
        for statement in statements {
            results.push(self.connection.query(statement).await?);
        }
        Ok(results)
    }
}

#[async_trait]
impl Client for SqlClient {
    async fn set_up(&mut self) -> Result<()> {
        for table in self.tables() {
            for statement in table::create(&table, self.dialect()) {
                self.connection.execute(&statement).await?;
            }
        }
        Ok(())
    }

    fn kv(&mut self) -> Result<&mut dyn Kv, Failure> {
        Ok(self)
    }

    fn txn(&mut self) -> Result<&mut dyn Txn, Failure> {
        Ok(self)
    }

    fn sql(&mut self) -> Result<&mut dyn Sql, Failure> {
        Ok(self)
    }

    fn queue(&mut self) -> Result<&mut dyn Queue, Failure> {
        Ok(self)
    }

    fn log(&mut self) -> Result<&mut dyn MessageLog, Failure> {
        Ok(self)
    }

    fn lock(&mut self) -> Result<&mut dyn Lock, Failure> {
        Ok(self)
    }

    fn reader(&mut self) -> Option<&mut dyn Client> {
        Some(self.replica.as_deref_mut()?)
    }

    fn vary(&mut self, mut rng: Rng) {
        if let Some(replica) = &mut self.replica {
            replica.vary(rng.fork());
        }
        self.forms = Forms::new(&self.connection.forms, rng);
    }

    fn take_statements(&mut self) -> Vec<String> {
        let mut statements = self.connection.take_statements();
        statements.extend(self.replica.iter_mut().flat_map(|replica| replica.take_statements()));
        statements
    }

    async fn tear_down(&mut self) -> Result<()> {
        self.connection.execute(&format!("DROP TABLE IF EXISTS {}", self.tables().join(", "))).await
    }
}

#[async_trait]
impl Sql for SqlClient {
    fn dialect(&self) -> Dialect {
        self.connection.dialect
    }

    fn table(&self, key: i64) -> String {
        format!("{}_{}", self.namespace, key.rem_euclid(self.tables))
    }

    async fn statement(&mut self, statement: &str) -> Result<Rows, Failure> {
        let rows = self.connection.query(statement).await;
        self.settle(rows).await
    }

    async fn transaction(&mut self, statements: &[String]) -> Result<Vec<Rows>, Failure> {
        let work = self.begin_with_statements(statements).await;
        self.finish(work).await
    }
}
