//! A lock as a key under a lease. Its token is the revision at which the key was made.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{EtcdClient, Pairs};
use crate::client::{Failure, Kv, Lock};

const LOCK: i64 = -1;
const GUARDED: i64 = 0;

impl EtcdClient {
    async fn if_held(&self, token: i64, step: Value) -> Result<(), Failure> {
        let done = self.attempt(vec![self.written_at(LOCK, token)], vec![step]).await?;
        done.map(drop).ok_or_else(|| Failure::rejected("the lease has ended"))
    }
}

#[async_trait]
impl Lock for EtcdClient {
    async fn acquire(&mut self, lease: Duration) -> Result<i64, Failure> {
        let held = || Failure::rejected("the lock is held");
        // Or each client that waits would make a lease for each try.
        if self.get(LOCK).await?.is_some() {
            return Err(held());
        }
        let seconds = json!({ "TTL": lease.as_secs_f64().ceil() as i64 });
        let granted = self.gateway.call("/v3/lease/grant", &seconds).await.map_err(Failure::before_commit)?;
        let mut put = self.put_step(LOCK, 0);
        put["request_put"]["lease"] = granted["ID"].clone();
        let steps = [vec![put], self.get_steps(&[LOCK].into())].concat();
        let taken = self.attempt(vec![self.unchanged(LOCK, &Pairs::new())], steps).await?.ok_or_else(held)?;
        Ok(taken.get(&LOCK).ok_or_else(|| Failure::Unknown("etcd gave no revision".to_owned()))?.revision)
    }

    async fn release(&mut self, token: i64) -> Result<(), Failure> {
        self.if_held(token, self.delete_step(LOCK)).await
    }

    async fn write_guarded(&mut self, token: i64, fenced: bool) -> Result<(), Failure> {
        if fenced {
            self.if_held(token, self.put_step(GUARDED, token)).await
        } else {
            self.put(GUARDED, token).await
        }
    }

    async fn read_guarded(&mut self) -> Result<Option<i64>, Failure> {
        self.get(GUARDED).await
    }
}
