//! Each capability as statements. Only integers and chaos's own table names are ever put into one.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;

use super::connection::Connection;
use crate::client::stored::{GARBAGE, list, number};
use crate::client::{Capability, Change, Client, Dialect, Entries, Entry, Failure};
use crate::client::{Kv, MicroOp, Rows, Schema, Sql, Txn};
use crate::client::{Lock, MessageLog, Queue};

const COLUMNS: &str = "id BIGINT PRIMARY KEY, val BIGINT, items TEXT, version BIGINT DEFAULT 0";

/// Keeps each key in a row, in tables that are named `NAMESPACE_0`, `NAMESPACE_1` and so on.
pub struct SqlClient {
    connection: Connection,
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

    pub fn new(connection: Connection, namespace: &str, schema: &Schema) -> Self {
        Self {
            connection,
            namespace: namespace.to_owned(),
            tables: schema.tables().max(1) as i64,
            replica: None,
        }
    }

    /// Sends the requests that only read to `replica`.
    pub fn reading_from(self, replica: Self) -> Self {
        Self { replica: Some(Box::new(replica)), ..self }
    }

    fn tables(&self) -> Vec<String> {
        (0..self.tables).map(|key| self.table(key)).collect()
    }

    fn insertion(&self, key: i64, column: &str, value: &str) -> String {
        format!("INSERT INTO {} (id, {column}) VALUES ({key}, {value})", self.table(key))
    }

    fn on_conflict(&self) -> &'static str {
        match self.dialect() {
            Dialect::Mysql => "ON DUPLICATE KEY UPDATE",
            Dialect::Postgres => "ON CONFLICT (id) DO UPDATE SET",
        }
    }

    /// Sets `column` to `first` in a new row, and to `next` in one that is there.
    fn upsert(&self, key: i64, column: &str, first: &str, next: &str) -> String {
        let (insert, table) = (self.insertion(key, column, first), self.table(key));
        format!("{insert} {} {column} = {next}, version = {table}.version + 1", self.on_conflict())
    }

    fn write(&self, key: i64, value: i64) -> String {
        self.upsert(key, "val", &value.to_string(), &value.to_string())
    }

    fn update(&self, key: i64, value: &str) -> String {
        format!("UPDATE {} SET val = {value}, version = version + 1 WHERE id = {key}", self.table(key))
    }

    async fn read(&mut self, select: &str) -> Result<Vec<Vec<String>>, Failure> {
        Ok(self.connection.query(select).await.map_err(Failure::before_commit)?.rows)
    }

    /// The columns of row `key`, if it is there.
    async fn read_row(
        &mut self,
        columns: &str,
        key: i64,
        lock: bool,
    ) -> Result<Option<Vec<String>>, Failure> {
        let lock = if lock { " FOR UPDATE" } else { "" };
        let select = format!("SELECT {columns} FROM {} WHERE id = {key}{lock}", self.table(key));
        Ok(self.read(&select).await?.into_iter().reduce(doubled))
    }

    /// One statement for all tables, so that it has one snapshot at every isolation level.
    async fn read_all(&mut self, columns: &str) -> Result<Vec<Vec<String>>, Failure> {
        let select = |table: &String| format!("SELECT {columns} FROM {table}");
        self.read(&self.tables().iter().map(select).collect::<Vec<_>>().join(" UNION ALL ")).await
    }

    /// Ends the open transaction: commits it if its `work` succeeded, and otherwise rolls it back.
    async fn finish<T>(&mut self, work: Result<T, Failure>) -> Result<T, Failure> {
        match work {
            Ok(result) => self.statement("COMMIT").await.map(|_| result),
            Err(failure) => Err(self.roll_back(failure).await.before_commit()),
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

    async fn begin_with_steps(&mut self, steps: &[MicroOp]) -> Result<Vec<MicroOp>, Failure> {
        self.connection.query("BEGIN").await?;
        let (mut steps, lock) = (steps.to_vec(), self.connection.locking_reads.unwrap_or(false));
        for step in &mut steps {
            match step {
                MicroOp::Read(key, value) => {
                    *value = self.read_row("val", *key, lock).await?.map(|row| number(&row[0]));
                }
                MicroOp::ReadList(key, elements) => {
                    let row = self.read_row("items", *key, lock).await?;
                    *elements = Some(row.map(|row| list(&row[0])).unwrap_or_default());
                }
                MicroOp::Write(key, value) => {
                    self.connection.query(&self.write(*key, *value)).await?;
                }
                MicroOp::Append(key, element) => {
                    let longer = format!("CONCAT({}.items, ',{element}')", self.table(*key));
                    self.connection
                        .query(&self.upsert(*key, "items", &format!("'{element}'"), &longer))
                        .await?;
                }
            }
        }
        Ok(steps)
    }

    async fn begin_with_change(&mut self, keys: &[i64], change: &Change<'_>) -> Result<Entries, Failure> {
        self.connection.query("BEGIN").await?;
        let (mut before, lock) = (Entries::new(), self.connection.locking_reads.unwrap_or(true));
        // In order, so that two such transactions cannot deadlock.
        for key in BTreeSet::from_iter(keys.iter().copied()) {
            before.extend(self.read_row("val, version", key, lock).await?.map(|row| (key, entry(&row))));
        }
        let mut after = Entries::new();
        for (key, value) in change(&before)? {
            // The version is computed from the read, like the value, so that a lost update shows in both.
            let Entry { version, .. } = *after.entry(key).or_insert(Entry::after(before.get(&key), value));
            let write = match before.contains_key(&key) {
                true => format!(
                    "UPDATE {} SET val = {value}, version = {version} WHERE id = {key}",
                    self.table(key)
                ),
                false => self.insertion(key, "val", &value.to_string()),
            };
            self.connection.query(&write).await?;
        }
        Ok(after)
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

/// From the columns `val, version`.
fn entry(row: &[String]) -> Entry {
    Entry { value: number(&row[0]), version: number(&row[1]) }
}

/// Stands for two rows with one primary key. To pick either would hide that from the checker.
fn doubled(row: Vec<String>, _: Vec<String>) -> Vec<String> {
    vec![GARBAGE.to_string(); row.len()]
}

#[async_trait]
impl Client for SqlClient {
    async fn set_up(&mut self) -> Result<()> {
        for table in self.tables() {
            self.connection.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({COLUMNS})")).await?;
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

    async fn tear_down(&mut self) -> Result<()> {
        self.connection.execute(&format!("DROP TABLE IF EXISTS {}", self.tables().join(", "))).await
    }
}

#[async_trait]
impl Kv for SqlClient {
    async fn get(&mut self, key: i64) -> Result<Option<i64>, Failure> {
        Ok(self.read_row("val", key, false).await?.map(|row| number(&row[0])))
    }

    async fn put(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        self.statement(&self.write(key, value)).await.map(drop)
    }

    async fn insert(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        self.statement(&self.insertion(key, "val", &value.to_string())).await.map(drop)
    }

    async fn initialize(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        let insert = self.insertion(key, "val", &value.to_string());
        self.statement(&format!("{insert} {} val = {}.val", self.on_conflict(), self.table(key)))
            .await
            .map(drop)
    }

    async fn compare_and_set(&mut self, key: i64, old: i64, new: i64) -> Result<bool, Failure> {
        let update = format!("{} AND val = {old}", self.update(key, &new.to_string()));
        Ok(self.statement(&update).await?.matched > 0)
    }

    async fn add(&mut self, key: i64, amount: i64) -> Result<(), Failure> {
        let updated = self.statement(&self.update(key, &format!("val + {amount}"))).await?;
        if updated.matched > 0 { Ok(()) } else { Err(Failure::rejected("the key is missing")) }
    }

    async fn keys(&mut self) -> Result<Vec<i64>, Failure> {
        Ok(self.read_all("id").await?.iter().map(|row| number(&row[0])).collect())
    }

    async fn scan(&mut self) -> Result<Entries, Failure> {
        let mut all = Entries::new();
        for row in self.read_all("id, val, version").await? {
            all.entry(number(&row[0]))
                .and_modify(|doubled| doubled.value = GARBAGE)
                .or_insert(entry(&row[1..]));
        }
        Ok(all)
    }
}

#[async_trait]
impl Txn for SqlClient {
    async fn execute(&mut self, steps: &[MicroOp]) -> Result<Vec<MicroOp>, Failure> {
        let work = self.begin_with_steps(steps).await;
        self.finish(work).await
    }

    async fn modify(&mut self, keys: &[i64], change: &Change<'_>) -> Result<Entries, Failure> {
        let work = self.begin_with_change(keys, change).await;
        self.finish(work).await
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
        match self.connection.query(statement).await {
            Ok(rows) => Ok(rows),
            Err(failure) => Err(self.roll_back(failure).await),
        }
    }

    async fn transaction(&mut self, statements: &[String]) -> Result<Vec<Rows>, Failure> {
        let work = self.begin_with_statements(statements).await;
        self.finish(work).await
    }
}
