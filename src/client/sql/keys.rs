//! Reads and writes of keys, alone and in transactions, each in a form that is drawn.
//!
//! Every form has the effect of the plainest, or fails. So a checker need not know which was used.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;

use super::client::SqlClient;
use super::forms::Form;
use super::statement::{Parameter, Statement};
use super::table::{self, Row, Write};
use crate::client::stored::{GARBAGE, list, number};
use crate::client::{Change, Entries, Entry, Failure, Kv, MicroOp, Rows, Sql, Txn};

const READS: [Form; 3] = [Form::Index, Form::Range, Form::Predicate];
const WRITES: [Form; 2] = [Form::UpdateInsert, Form::DeleteInsert];
/// Of a row that the transaction has read.
const REWRITES: [Form; 2] = [Form::InPlace, Form::DeleteInsert];

/// One statement in so many is prepared.
const PREPARED: u8 = 4;
/// One write in so many has a savepoint.
const SAVEPOINT: u8 = 8;
/// One step in so many is followed by a pause, which may hold locks and so must be rare.
const PAUSE: u8 = 32;
const LONGEST_PAUSE_IN_MILLIS: u64 = 5;

/// A write in a transaction.
#[derive(Clone, Copy)]
enum Edit {
    Blind(Write),
    /// Of a key that was read as `old`, and is to hold this value.
    Informed {
        old: Option<Entry>,
        value: i64,
    },
}

impl SqlClient {
    fn row_of(&self, key: i64) -> Row {
        Row { table: self.table(key), key, dialect: self.dialect() }
    }

    async fn send(&mut self, statement: Statement) -> Result<Rows, Failure> {
        match self.forms.one_in(PREPARED, Form::Prepared) {
            true => self.connection.query_prepared(&statement).await,
            false => self.connection.query(&statement.to_string()).await,
        }
    }

    /// Sends a write that commits by itself, and says whether it found a row.
    async fn send_alone(&mut self, statement: Statement) -> Result<bool, Failure> {
        let rows = self.send(statement).await;
        Ok(self.settle(rows).await?.matched > 0)
    }

    async fn read(&mut self, select: Statement) -> Result<Vec<Vec<String>>, Failure> {
        Ok(self.send(select).await.map_err(Failure::before_commit)?.rows)
    }

    /// The columns of `row`, if it is there.
    async fn read_row(
        &mut self,
        row: &Row,
        columns: &str,
        lock: bool,
    ) -> Result<Option<Vec<String>>, Failure> {
        let select =
            if lock { row.select_for_update(columns) } else { row.select(columns, self.forms.draw(&READS)) };
        let found = self.read(select).await?.into_iter().filter(|found| number(&found[0]) == row.key);
        Ok(found.map(|mut found| found.split_off(1)).reduce(doubled))
    }

    async fn read_all(&mut self, columns: &str) -> Result<Vec<Vec<String>>, Failure> {
        let select = table::select_all(&self.tables(), columns, self.forms.draw(&[Form::Index]));
        self.read(select).await
    }

    /// If another client creates the row between two of these statements, the INSERT is refused.
    async fn write(&mut self, row: &Row, write: Write, form: Option<Form>) -> Result<(), Failure> {
        let last = match form {
            Some(Form::UpdateInsert) => {
                let update = row.update(write, self.forms.one_in(2, Form::Index));
                if self.send(update).await?.matched > 0 {
                    return Ok(());
                }
                row.create(write)
            }
            // The new row is made from the old one, so the read must lock it whatever the test's options say.
            Some(Form::DeleteInsert) => {
                match self.read_row(row, &format!("{}, version", write.column()), true).await? {
                    Some(old) => {
                        self.send(row.delete()).await?;
                        row.insert(write.column(), write.over(&old[0]), number(&old[1]) + 1)
                    }
                    None => row.create(write),
                }
            }
            _ => row.upsert(write),
        };
        self.send(last).await.map(drop)
    }

    /// The version is computed from the read, like the value, so that a lost update shows in both.
    async fn rewrite(&mut self, row: &Row, old: Entry, value: i64) -> Result<(), Failure> {
        let Entry { version, .. } = Entry::after(Some(&old), value);
        let last = match (self.forms.draw(&REWRITES), value.checked_sub(old.value)) {
            (Some(Form::InPlace), Some(difference)) => row.add(difference),
            (Some(Form::DeleteInsert), _) => {
                self.send(row.delete()).await?;
                row.insert("val", Parameter::Number(value), version)
            }
            _ => row.overwrite(value, version),
        };
        self.send(last).await.map(drop)
    }

    async fn edit(&mut self, row: &Row, edit: Edit) -> Result<(), Failure> {
        match edit {
            Edit::Blind(write) => {
                let form = self.forms.draw(&WRITES);
                self.write(row, write, form).await
            }
            Edit::Informed { old: Some(old), value } => self.rewrite(row, old, value).await,
            Edit::Informed { old: None, value } => self.send(row.create(Write::Set(value))).await.map(drop),
        }
    }

    /// Under a savepoint, the edit may be undone and made again. If the undoing fails, it shows twice.
    async fn edit_in_transaction(&mut self, row: &Row, edit: Edit) -> Result<(), Failure> {
        if !self.forms.one_in(SAVEPOINT, Form::Savepoint) {
            return self.edit(row, edit).await;
        }
        self.connection.query("SAVEPOINT step").await?;
        self.edit(row, edit).await?;
        if self.forms.rng.bool() {
            self.connection.query("ROLLBACK TO SAVEPOINT step").await?;
            self.edit(row, edit).await?;
        }
        self.connection.query("RELEASE SAVEPOINT step").await.map(drop)
    }

    async fn perhaps_pause(&mut self) {
        if self.forms.one_in(PAUSE, Form::Pause) {
            let length = Duration::from_millis(self.forms.rng.u64(1..=LONGEST_PAUSE_IN_MILLIS));
            self.connection.pause(length).await;
        }
    }

    async fn begin_with_steps(&mut self, steps: &[MicroOp]) -> Result<Vec<MicroOp>, Failure> {
        self.connection.query("BEGIN").await?;
        let (mut steps, lock) = (steps.to_vec(), self.connection.locking_reads.unwrap_or(false));
        for step in &mut steps {
            let row = &self.row_of(step.key());
            match step {
                MicroOp::Read(_, value) => {
                    *value = self.read_row(row, "val", lock).await?.map(|found| number(&found[0]));
                }
                MicroOp::ReadList(_, elements) => {
                    let found = self.read_row(row, "items", lock).await?;
                    *elements = Some(found.map(|found| list(&found[0])).unwrap_or_default());
                }
                MicroOp::Write(_, value) => {
                    self.edit_in_transaction(row, Edit::Blind(Write::Set(*value))).await?
                }
                MicroOp::Append(_, element) => {
                    self.edit_in_transaction(row, Edit::Blind(Write::Append(*element))).await?
                }
            }
            self.perhaps_pause().await;
        }
        Ok(steps)
    }

    async fn begin_with_change(&mut self, keys: &[i64], change: &Change<'_>) -> Result<Entries, Failure> {
        self.connection.query("BEGIN").await?;
        let (mut before, lock) = (Entries::new(), self.connection.locking_reads.unwrap_or(true));
        // In order, so that two such transactions cannot deadlock.
        for key in BTreeSet::from_iter(keys.iter().copied()) {
            let found = self.read_row(&self.row_of(key), "val, version", lock).await?;
            before.extend(found.map(|found| (key, entry(&found))));
            self.perhaps_pause().await;
        }
        let mut after = Entries::new();
        for (key, value) in change(&before)? {
            let old = before.get(&key).copied();
            self.edit_in_transaction(&self.row_of(key), Edit::Informed { old, value }).await?;
            after.insert(key, Entry::after(old.as_ref(), value));
            self.perhaps_pause().await;
        }
        Ok(after)
    }
}

/// From the columns `val, version`.
fn entry(columns: &[String]) -> Entry {
    Entry { value: number(&columns[0]), version: number(&columns[1]) }
}

/// Stands for two rows with one primary key. To pick either would hide that from the checker.
fn doubled(columns: Vec<String>, _: Vec<String>) -> Vec<String> {
    vec![GARBAGE.to_string(); columns.len()]
}

#[async_trait]
impl Kv for SqlClient {
    async fn get(&mut self, key: i64) -> Result<Option<i64>, Failure> {
        Ok(self.read_row(&self.row_of(key), "val", false).await?.map(|found| number(&found[0])))
    }

    async fn put(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        let (row, write, form) = (&self.row_of(key), Write::Set(value), self.forms.draw(&WRITES));
        // Of the other forms' statements, only the last changes anything.
        if form != Some(Form::DeleteInsert) {
            let work = self.write(row, write, form).await;
            return self.settle(work).await;
        }
        let work = async {
            self.connection.query("BEGIN").await?;
            self.write(row, write, form).await
        };
        let work = work.await;
        self.finish(work).await
    }

    async fn insert(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        self.send_alone(self.row_of(key).create(Write::Set(value))).await.map(drop)
    }

    async fn initialize(&mut self, key: i64, value: i64) -> Result<(), Failure> {
        self.send_alone(self.row_of(key).initialize(value)).await.map(drop)
    }

    async fn compare_and_set(&mut self, key: i64, old: i64, new: i64) -> Result<bool, Failure> {
        self.send_alone(self.row_of(key).compare_and_set(old, new)).await
    }

    async fn add(&mut self, key: i64, amount: i64) -> Result<(), Failure> {
        let is_there = self.send_alone(self.row_of(key).add(amount)).await?;
        if is_there { Ok(()) } else { Err(Failure::rejected("the key is missing")) }
    }

    async fn keys(&mut self) -> Result<Vec<i64>, Failure> {
        Ok(self.read_all("id").await?.iter().map(|found| number(&found[0])).collect())
    }

    async fn scan(&mut self) -> Result<Entries, Failure> {
        let mut all = Entries::new();
        for found in self.read_all("id, val, version").await? {
            all.entry(number(&found[0]))
                .and_modify(|doubled| doubled.value = GARBAGE)
                .or_insert(entry(&found[1..]));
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
