//! The statements on a workload's table, in each of their forms.
//!
//! A row is one key. `sk` is a copy of `id`, by which the row can be found through the secondary index.

use super::forms::Form;
use super::statement::Parameter::{self, List, Number};
use super::statement::Statement;
use crate::client::Dialect;

const COLUMNS: &str = "id BIGINT PRIMARY KEY, sk BIGINT, val BIGINT, items TEXT, version BIGINT DEFAULT 0";
/// With `val` in the index, a write of a number moves the row's entry, and a read can be answered by the
/// index alone. An append leaves it be: on PostgreSQL, to touch it would abort most serializable transactions.
pub const INDEXED: &str = "sk, val";
/// A range reaches so many keys to each side.
const REACH: i64 = 2;
/// A predicate picks one key in so many.
const MODULUS: i64 = 16;

/// The name of the secondary index of `table`.
pub fn index_of(table: &str) -> String {
    format!("{table}_by_sk")
}

/// What is done to a key, whatever it holds.
#[derive(Clone, Copy)]
pub enum Write {
    Set(i64),
    Append(i64),
}

impl Write {
    pub fn column(self) -> &'static str {
        match self {
            Self::Set(_) => "val",
            Self::Append(_) => "items",
        }
    }

    /// What the column holds afterwards, if it held `old`.
    pub fn over(self, old: &str) -> Parameter {
        match self {
            Self::Set(value) => Number(value),
            Self::Append(element) => List([crate::client::stored::list(old), vec![element]].concat()),
        }
    }
}

/// One key's row, which need not exist.
pub struct Row {
    pub table: String,
    pub key: i64,
    pub dialect: Dialect,
}

/// Makes `table` and its index, unless they are there.
pub fn create(table: &str, dialect: Dialect) -> Vec<String> {
    let (create, index) = (format!("CREATE TABLE IF NOT EXISTS {table}"), index_of(table));
    match dialect {
        Dialect::Mysql => vec![format!("{create} ({COLUMNS}, INDEX {index} ({INDEXED}))")],
        Dialect::Postgres => vec![
            format!("{create} ({COLUMNS})"),
            format!("CREATE INDEX IF NOT EXISTS {index} ON {table} ({INDEXED})"),
        ],
    }
}

/// One statement for all `tables`, so that it has one snapshot at every isolation level.
pub fn select_all(tables: &[String], columns: &str, form: Option<Form>) -> Statement {
    let condition = if form == Some(Form::Index) { " WHERE sk IS NOT NULL" } else { "" };
    let selects: Vec<_> =
        tables.iter().map(|table| format!("SELECT {columns} FROM {table}{condition}")).collect();
    Statement::new(selects.join(" UNION ALL "), [])
}

impl Row {
    /// Returns `id` and then `columns`, of this row and perhaps of others.
    pub fn select(&self, columns: &str, form: Option<Form>) -> Statement {
        let (condition, numbers) = self.condition(form);
        let template = format!("SELECT id, {columns} FROM {} WHERE {condition}", self.table);
        Statement::new(template, numbers.into_iter().map(Number))
    }

    /// Always by primary key: TiDB locks an absent row only when it is asked for in that way.
    pub fn select_for_update(&self, columns: &str) -> Statement {
        let mut select = self.select(columns, None);
        select.template += " FOR UPDATE";
        select
    }

    fn condition(&self, form: Option<Form>) -> (String, Vec<i64>) {
        let (key, below) = (self.key, |by| self.key.saturating_sub(by));
        match form {
            Some(Form::Index) => ("sk = ?".into(), vec![key]),
            Some(Form::Range) => ("id BETWEEN ? AND ?".into(), vec![below(REACH), below(-REACH)]),
            // The bounds keep it quick on a large table.
            Some(Form::Predicate) => (
                format!("id % {MODULUS} = ? AND sk > ? AND sk < ?"),
                vec![key % MODULUS, below(2 * MODULUS), below(-2 * MODULUS)],
            ),
            _ => ("id = ?".into(), vec![key]),
        }
    }

    pub fn insert(&self, column: &str, value: Parameter, version: i64) -> Statement {
        let template = format!("INSERT INTO {} (id, sk, {column}, version) VALUES (?, ?, ?, ?)", self.table);
        Statement::new(template, [Number(self.key), Number(self.key), value, Number(version)])
    }

    /// The row's first write.
    pub fn create(&self, write: Write) -> Statement {
        self.insert(write.column(), write.over(""), 0)
    }

    pub fn upsert(&self, write: Write) -> Statement {
        let mut upsert = self.create_or(write, &self.assignments(write));
        upsert.parameters.push(write.over(""));
        upsert
    }

    /// Leaves a row that is there as it is.
    pub fn initialize(&self, value: i64) -> Statement {
        self.create_or(Write::Set(value), &format!("val = {}.val", self.table))
    }

    fn create_or(&self, write: Write, assignments: &str) -> Statement {
        let mut insert = self.create(write);
        insert.template += &format!(" {} {assignments}", self.dialect.on_conflict());
        insert
    }

    /// They have one parameter. In an upsert, PostgreSQL wants the old row's columns by their table's name.
    fn assignments(&self, write: Write) -> String {
        let table = &self.table;
        match write {
            Write::Set(_) => format!("val = ?, version = {table}.version + 1"),
            Write::Append(_) => {
                format!("items = CONCAT({table}.items, ',', ?), version = {table}.version + 1")
            }
        }
    }

    /// Finds the row by its primary key, or by the index.
    pub fn update(&self, write: Write, by_index: bool) -> Statement {
        let column = if by_index { "sk" } else { "id" };
        let template = format!("UPDATE {} SET {} WHERE {column} = ?", self.table, self.assignments(write));
        Statement::new(template, [write.over(""), Number(self.key)])
    }

    pub fn compare_and_set(&self, old: i64, new: i64) -> Statement {
        let mut update = self.update(Write::Set(new), false);
        update.template += " AND val = ?";
        update.parameters.push(Number(old));
        update
    }

    pub fn add(&self, amount: i64) -> Statement {
        let template = format!("UPDATE {} SET val = val + ?, version = version + 1 WHERE id = ?", self.table);
        Statement::new(template, [amount, self.key].map(Number))
    }

    pub fn overwrite(&self, value: i64, version: i64) -> Statement {
        let template = format!("UPDATE {} SET val = ?, version = ? WHERE id = ?", self.table);
        Statement::new(template, [value, version, self.key].map(Number))
    }

    pub fn delete(&self) -> Statement {
        Statement::new(format!("DELETE FROM {} WHERE id = ?", self.table), [Number(self.key)])
    }
}
