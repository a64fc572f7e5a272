//! The `ddl` fault: changes to the schema of the workload's tables, while the clients use them.
//!
//! An index that was built wrongly shows only if it is read or checked. So the fault replaces the table's
//! secondary index, and its undo replaces it again: reads always go through one that was built under load,
//! and the last is there for the database's own check.

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, Nemesis, Targets, persist};
use crate::client::sql::{INDEXED, index_of};
use crate::client::{Capability, Dialect, Failure, Sql};
use crate::os::Node;

/// Adds a column to one of the workload's tables and replaces its index, and then changes both back. SQL only.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ddl {}

#[async_trait]
impl Nemesis for Ddl {
    /// The node that is sent the statements.
    fn targets(&self) -> Targets {
        Targets::One
    }

    fn capabilities(&self) -> &[Capability] {
        &[Capability::Sql]
    }

    fn needs_login(&self) -> bool {
        false
    }

    fn describe(&self, fault: &Fault) -> String {
        format!("a new column and index, through {}", fault.targets[0].name())
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        on_table(fault, Step::Change).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        on_table(fault, Step::Prove).await
    }

    async fn verify_again(&self, fault: &Fault) -> Result<()> {
        // Other faults may keep every node from answering, or lose the change with the power.
        if fault.overlaps { Ok(()) } else { self.verify(fault).await.map(drop) }
    }

    /// It leaves no undo on the nodes. Should chaos die, the tables are of no more use anyway.
    async fn recover(&self, fault: &Fault) -> Result<()> {
        on_table(fault, Step::ChangeBack).await.map(drop)
    }
}

#[derive(Clone, Copy)]
enum Step {
    Change,
    Prove,
    ChangeBack,
}

/// Takes `step` through the target, or through another node if that one fails. It is tried again for a
/// while, as a client may have made it the victim of a deadlock.
async fn on_table(fault: &Fault, step: Step) -> Result<String> {
    let through = async |node: &Node| {
        let mut client = fault.deployment.connect(node).await?;
        let sql = client.sql().map_err(Failure::into_error)?;
        let name = sql.table(fault.rng().i64(0..i64::MAX));
        Table { sql, name }.take(step, fault.id).await
    };
    let through_any = async || {
        let mut taken = through(&fault.targets[0]).await;
        for node in fault.cluster.peers(&fault.targets[0]) {
            if let Err(first) = taken {
                taken = through(node).await.map_err(|_| first);
            }
        }
        taken
    };
    persist(through_any).await
}

/// Each change first looks whether it has been made, so a step can be repeated from wherever it stopped.
struct Table<'a> {
    sql: &'a mut dyn Sql,
    name: String,
}

impl Table<'_> {
    /// Returns what the step has achieved.
    async fn take(&mut self, step: Step, id: u32) -> Result<String> {
        let (table, column) = (self.name.clone(), format!("extra_{id}"));
        let (usual_index, new_index) = (index_of(&table), format!("{table}_by_{column}"));
        match step {
            Step::Change => {
                if !self.has_column(&column).await? {
                    self.run(format!("ALTER TABLE {table} ADD COLUMN {column} BIGINT DEFAULT 7")).await?;
                }
                // Every write changes `version`, and so must maintain the index while it is being built.
                self.add_index(&new_index, &format!("sk, version, {column}")).await?;
                self.drop_index(&usual_index).await?;
            }
            Step::Prove => {
                ensure!(self.has_column(&column).await?, "{table} has no column {column}");
                ensure!(self.has_index(&new_index).await?, "{table} has no index on {column}");
            }
            Step::ChangeBack => {
                self.add_index(&usual_index, INDEXED).await?;
                self.drop_index(&new_index).await?;
                if self.has_column(&column).await? {
                    self.run(format!("ALTER TABLE {table} DROP COLUMN {column}")).await?;
                }
            }
        }
        Ok(format!("{table} has the column {column}, and an index on it"))
    }

    /// Every cell of the answer.
    async fn run(&mut self, statement: String) -> Result<Vec<String>> {
        let answer = self.sql.statement(&statement).await;
        Ok(answer.map_err(|failure| anyhow!("`{statement}` failed: {}", failure.into_error()))?.rows.concat())
    }

    async fn has_column(&mut self, column: &str) -> Result<bool> {
        let table = &self.name;
        let list = match self.sql.dialect() {
            Dialect::Mysql => format!("SHOW COLUMNS FROM {table}"),
            Dialect::Postgres => {
                format!("SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass")
            }
        };
        Ok(self.run(list).await?.iter().any(|cell| cell == column))
    }

    async fn has_index(&mut self, index: &str) -> Result<bool> {
        let table = &self.name;
        let list = match self.sql.dialect() {
            Dialect::Mysql => format!("SHOW INDEX FROM {table}"),
            Dialect::Postgres => format!(
                "SELECT relname FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid \
                 WHERE indrelid = '{table}'::regclass AND indisvalid"
            ),
        };
        Ok(self.run(list).await?.iter().any(|cell| cell == index))
    }

    async fn add_index(&mut self, index: &str, columns: &str) -> Result<()> {
        if self.has_index(index).await? {
            return Ok(());
        }
        let online = match self.sql.dialect() {
            Dialect::Mysql => "",
            // A build that failed has left an invalid index of this name.
            Dialect::Postgres => self.drop_index(index).await.map(|()| "CONCURRENTLY ")?,
        };
        self.run(format!("CREATE INDEX {online}{index} ON {} ({columns})", self.name)).await.map(drop)
    }

    async fn drop_index(&mut self, index: &str) -> Result<()> {
        let statement = match self.sql.dialect() {
            Dialect::Mysql if !self.has_index(index).await? => return Ok(()),
            Dialect::Mysql => format!("DROP INDEX {index} ON {}", self.name),
            Dialect::Postgres => format!("DROP INDEX CONCURRENTLY IF EXISTS {index}"),
        };
        self.run(statement).await.map(drop)
    }
}
