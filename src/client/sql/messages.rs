//! A queue and a log, as rows at rising positions.
//!
//! A sequence would not do, since its numbers can commit out of order. So each append takes its position from
//! one row, which it holds until it commits.

use async_trait::async_trait;

use super::SqlClient;
use crate::client::stored::number;
use crate::client::{Failure, MessageLog, Queue, Sql};

/// The row that holds the last position. Those of messages begin at 1.
const TAIL: i64 = -1;
/// A dequeue that loses a message to another goes on to the next, so many times.
const CANDIDATES: usize = 8;

#[async_trait]
impl MessageLog for SqlClient {
    async fn append(&mut self, message: i64) -> Result<i64, Failure> {
        let table = self.table(TAIL);
        let statements = [
            format!(
                "INSERT INTO {table} (id, val) VALUES ({TAIL}, 1) {} val = {table}.val + 1",
                self.dialect().on_conflict()
            ),
            format!("INSERT INTO {table} (id, val) SELECT val, {message} FROM {table} WHERE id = {TAIL}"),
            format!("SELECT val FROM {table} WHERE id = {TAIL}"),
        ];
        match self.transaction(&statements).await?[2].rows.as_slice() {
            [tail] => Ok(number(&tail[0])),
            rows => Err(Failure::Unknown(format!("the last position is in {} rows", rows.len()))),
        }
    }

    async fn poll(&mut self, from: i64, most: usize) -> Result<Vec<(i64, i64)>, Failure> {
        let (table, from) = (self.table(TAIL), from.max(0));
        let select = format!("SELECT id, val FROM {table} WHERE id >= {from} ORDER BY id LIMIT {most}");
        let rows = self.statement(&select).await.map_err(Failure::before_commit)?.rows;
        Ok(rows.iter().map(|row| (number(&row[0]), number(&row[1]))).collect())
    }
}

#[async_trait]
impl Queue for SqlClient {
    async fn enqueue(&mut self, message: i64) -> Result<(), Failure> {
        self.append(message).await.map(drop)
    }

    /// A row that is still there when those before it have gone is the front, as new rows only come after it.
    async fn dequeue(&mut self) -> Result<Option<i64>, Failure> {
        let front = self.poll(0, CANDIDATES).await?;
        for &(position, message) in &front {
            let delete = format!("DELETE FROM {} WHERE id = {position}", self.table(TAIL));
            if self.statement(&delete).await?.matched > 0 {
                return Ok(Some(message));
            }
        }
        if front.is_empty() { Ok(None) } else { Err(Failure::rejected("others took the messages first")) }
    }
}
