//! Every built-in workload in SQL, once for TiDB, MariaDB and PostgreSQL.
//!
//! Only integers and chaos's own table names are ever put into a statement.

mod connection;
mod mysql;
mod postgres;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

pub use connection::{Connection, Dialect, Isolation, Login, Session};

use super::{Client, Failure, GARBAGE, list, number};
use crate::workload::{Account, MicroOp, Request, Response, Schema, Transfer};

pub struct SqlClient {
    connection: Connection,
    namespace: String,
    schema: Schema,
}

impl SqlClient {
    pub fn new(connection: Connection, namespace: &str, schema: &Schema) -> Self {
        Self { connection, namespace: namespace.to_owned(), schema: schema.clone() }
    }

    fn table(&self, key: i64) -> String {
        format!("{}_{}", self.namespace, key % self.schema.tables() as i64)
    }

    fn tables(&self) -> Vec<String> {
        (0..self.schema.tables() as i64).map(|key| self.table(key)).collect()
    }

    fn upsert(&self, key: i64, value: &str, update: &str) -> String {
        let (table, on_conflict) = (self.table(key), self.connection.dialect.on_conflict());
        format!("INSERT INTO {table} (id, val) VALUES ({key}, {value}) {on_conflict} val = {update}")
    }

    /// The columns of row `key`, if it is there.
    async fn row(&mut self, columns: &str, key: i64, lock: bool) -> Result<Option<Vec<String>>, Failure> {
        let lock = if lock { " FOR UPDATE" } else { "" };
        let select = format!("SELECT {columns} FROM {} WHERE id = {key}{lock}", self.table(key));
        Ok(self.read(&select).await?.into_iter().reduce(doubled))
    }

    async fn read(&mut self, select: &str) -> Result<Vec<Vec<String>>, Failure> {
        Ok(self.connection.query(select).await.map_err(Failure::before_commit)?.rows)
    }

    /// One statement that commits by itself, and must match a row or else fails as `unmatched`.
    async fn update(&mut self, statement: &str, unmatched: Failure) -> Result<Response, Failure> {
        if self.commit(statement).await? > 0 { Ok(Response::Done) } else { Err(unmatched) }
    }

    /// Does the work of a transaction, which has not been committed when this returns.
    async fn prepare(&mut self, request: &Request) -> Result<Response, Failure> {
        self.connection.query("BEGIN").await?;
        match request {
            Request::Transfer(transfer) => self.transfer(transfer).await,
            Request::Txn(steps) => self.play(steps).await,
            _ => Err(Failure::unsupported(request)),
        }
    }

    async fn transaction(&mut self, request: &Request) -> Result<Response, Failure> {
        match self.prepare(request).await {
            Ok(response) => self.commit("COMMIT").await.map(|_| response),
            Err(failure) => Err(self.roll_back(failure).await.before_commit()),
        }
    }

    /// Runs a statement that commits, and says how many rows it matched.
    async fn commit(&mut self, statement: &str) -> Result<u64, Failure> {
        match self.connection.query(statement).await {
            Ok(rows) => Ok(rows.matched),
            Err(failure) => Err(self.roll_back(failure).await),
        }
    }

    /// Most errors leave a transaction open, and the next BEGIN would commit it. A refusal stands only if
    /// the server still serves: a Galera node that loses its peers may call that a deadlock.
    async fn roll_back(&mut self, failure: Failure) -> Failure {
        match failure {
            Failure::Rejected(reason) if self.connection.query("ROLLBACK").await.is_err() => {
                Failure::Unknown(reason)
            }
            failure => failure,
        }
    }

    async fn transfer(&mut self, transfer: &Transfer) -> Result<Response, Failure> {
        // In order, so that transfers cannot deadlock.
        let mut before = BTreeMap::new();
        for key in [transfer.from.min(transfer.to), transfer.from.max(transfer.to)] {
            let row =
                self.row("id, val, version", key, self.connection.locking_reads.unwrap_or(true)).await?;
            let row = row.ok_or_else(|| Failure::Rejected("an account is missing".to_owned()))?;
            before.insert(key, account(&row).1);
        }
        let after =
            transfer.apply(before[&transfer.from], before[&transfer.to]).ok_or_else(Failure::overdraft)?;
        for (key, Account { balance, version }) in &after {
            let update = format!(
                "UPDATE {} SET val = {balance}, version = {version} WHERE id = {key}",
                self.table(*key)
            );
            self.connection.query(&update).await?;
        }
        Ok(Response::Transferred(after))
    }

    async fn play(&mut self, steps: &[MicroOp]) -> Result<Response, Failure> {
        let (mut steps, lock) = (steps.to_vec(), self.connection.locking_reads.unwrap_or(false));
        for step in &mut steps {
            match step {
                MicroOp::Read(key, value) => {
                    *value = self.row("val", *key, lock).await?.map(|row| number(&row[0]))
                }
                MicroOp::ReadList(key, elements) => {
                    *elements =
                        Some(self.row("val", *key, lock).await?.map(|row| list(&row[0])).unwrap_or_default());
                }
                MicroOp::Write(key, value) => {
                    self.connection.query(&self.upsert(*key, &value.to_string(), &value.to_string())).await?;
                }
                MicroOp::Append(key, element) => {
                    let longer = format!("CONCAT({}.val, ',{element}')", self.table(*key));
                    self.connection.query(&self.upsert(*key, &format!("'{element}'"), &longer)).await?;
                }
            }
        }
        Ok(Response::Txn(steps))
    }
}

fn account(row: &[String]) -> (i64, Account) {
    (number(&row[0]), Account { balance: number(&row[1]), version: number(&row[2]) })
}

fn accounts(rows: &[Vec<String>]) -> BTreeMap<i64, Account> {
    let mut all = BTreeMap::<i64, Account>::new();
    for (id, account) in rows.iter().map(|row| account(row)) {
        all.entry(id).and_modify(|doubled| doubled.balance = GARBAGE).or_insert(account);
    }
    all
}

/// Stands for two rows with one primary key. To pick either would hide that from the checker.
fn doubled(row: Vec<String>, _: Vec<String>) -> Vec<String> {
    vec![GARBAGE.to_string(); row.len()]
}

#[async_trait]
impl Client for SqlClient {
    async fn set_up(&mut self) -> Result<()> {
        let (kind, rows, value) = match self.schema {
            Schema::Lists { .. } => ("TEXT", 0, 0),
            Schema::Bank { accounts, balance, .. } => ("BIGINT", accounts as i64, balance),
            Schema::Counter => ("BIGINT", 1, 0),
            _ => ("BIGINT", 0, 0),
        };
        let columns = format!("id BIGINT PRIMARY KEY, val {kind}, version BIGINT DEFAULT 0");
        let creates =
            self.tables().into_iter().map(|table| format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"));
        // A row that is there is left alone, in case an earlier try arrives late.
        let inserts =
            (0..rows).map(|key| self.upsert(key, &value.to_string(), &format!("{}.val", self.table(key))));
        for statement in creates.chain(inserts).collect::<Vec<_>>() {
            self.connection.execute(&statement).await?;
        }
        Ok(())
    }

    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        let (key, table) = (request.key().unwrap_or_default(), self.table(request.key().unwrap_or_default()));
        match request {
            Request::Read { .. } | Request::ReadCounter => {
                Ok(Response::Number(self.row("val", key, false).await?.map(|row| number(&row[0]))))
            }
            Request::Write { value, .. } => {
                let upsert = self.upsert(key, &value.to_string(), &value.to_string());
                self.commit(&upsert).await.map(|_| Response::Done)
            }
            Request::Cas { old, new, .. } => {
                let update = format!("UPDATE {table} SET val = {new} WHERE id = {key} AND val = {old}");
                self.update(&update, Failure::mismatch()).await
            }
            Request::ReadAccounts => {
                // One statement, so that it has one snapshot at every isolation level.
                let select = |table: &String| format!("SELECT id, val, version FROM {table}");
                let select = self.tables().iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
                Ok(Response::Accounts(accounts(&self.read(&select).await?)))
            }
            Request::Insert(element) => {
                let insert = format!("INSERT INTO {table} (id) VALUES ({element})");
                self.commit(&insert).await.map(|_| Response::Done)
            }
            Request::ReadSet => {
                let rows = self.read(&format!("SELECT id FROM {table}")).await?;
                Ok(Response::Numbers(rows.iter().map(|row| number(&row[0])).collect()))
            }
            Request::Increment(amount) => {
                let update = format!("UPDATE {table} SET val = val + {amount} WHERE id = 0");
                self.update(&update, Failure::Rejected("the counter is missing".to_owned())).await
            }
            Request::Transfer(_) | Request::Txn(_) | Request::Other { .. } => self.transaction(request).await,
        }
    }

    async fn tear_down(&mut self) -> Result<()> {
        self.connection.execute(&format!("DROP TABLE IF EXISTS {}", self.tables().join(", "))).await
    }
}
