//! A lock as a row: `val` is the last token, and `version` the millisecond at which its lease ends.
//!
//! The time is chaos's own, which all clients share. Fencing does not depend on it, nor on the isolation
//! level: it only needs two updates of one row to conflict.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;

use super::SqlClient;
use crate::client::stored::number;
use crate::client::{Failure, Lock, Rows, Sql};

const LOCK: i64 = -1;
const GUARDED: i64 = 0;

impl SqlClient {
    /// The columns `val` and `version`, if the row is there.
    async fn row(&mut self, id: i64) -> Result<Option<[i64; 2]>, Failure> {
        let select = format!("SELECT val, version FROM {} WHERE id = {id}", self.table(id));
        let rows = self.statement(&select).await.map_err(Failure::before_commit)?.rows;
        Ok(rows.first().map(|row| [number(&row[0]), number(&row[1])]))
    }

    fn update_lock(&self, token: i64, assignments: &str) -> String {
        format!("UPDATE {} SET {assignments} WHERE id = {LOCK} AND val = {token}", self.table(LOCK))
    }
}

fn require_match(update: &Rows) -> Result<(), Failure> {
    if update.matched > 0 { Ok(()) } else { Err(Failure::rejected("another has taken the lock")) }
}

#[async_trait]
impl Lock for SqlClient {
    async fn acquire(&mut self, lease: Duration) -> Result<i64, Failure> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        let (table, until) = (self.table(LOCK), (now + lease).as_millis());
        let (token, take) = match self.row(LOCK).await? {
            Some([_, ends]) if ends > now.as_millis() as i64 => {
                return Err(Failure::rejected("the lock is held"));
            }
            Some([last, _]) => {
                (last + 1, self.update_lock(last, &format!("val = {}, version = {until}", last + 1)))
            }
            None => (1, format!("INSERT INTO {table} (id, val, version) VALUES ({LOCK}, 1, {until})")),
        };
        require_match(&self.statement(&take).await?).map(|()| token)
    }

    async fn release(&mut self, token: i64) -> Result<(), Failure> {
        require_match(&self.statement(&self.update_lock(token, "version = 0")).await?)
    }

    async fn write_guarded(&mut self, token: i64, fenced: bool) -> Result<(), Failure> {
        let (table, on_conflict) = (self.table(GUARDED), self.dialect().on_conflict());
        let write =
            |source: &str| format!("INSERT INTO {table} (id, val) {source} {on_conflict} val = {token}");
        if !fenced {
            return self.statement(&write(&format!("VALUES ({GUARDED}, {token})"))).await.map(drop);
        }
        let held = format!("SELECT id AS lock_id FROM {table} WHERE id = {LOCK} AND val = {token}");
        let statements = [
            // Some databases see no conflict with an update that changes nothing.
            self.update_lock(token, "version = version + 1"),
            write(&format!("SELECT {GUARDED}, {token} FROM ({held}) held")),
        ];
        require_match(&self.transaction(&statements).await?[0])
    }

    async fn read_guarded(&mut self) -> Result<Option<i64>, Failure> {
        Ok(self.row(GUARDED).await?.map(|[token, _]| token))
    }
}
