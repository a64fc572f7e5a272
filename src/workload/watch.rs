//! The `watch` workload.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::cursors::Cursors;
use super::{Ending, Mix, Operations, Seat, Weighted, Workload};
use crate::checker::Settings;
use crate::client::{Capability, Client, Failure, Promise, Request, Response, Schema, Watched};

/// Few, so that a compaction has old versions to remove, and most deletes find their key.
const KEYS: i64 = 8;
/// A final watcher that is behind gives up when it has been told nothing for so long.
const SILENCE: Duration = Duration::from_secs(20);
const WATCHED: &str = r#"a list of [revision, [key, value]], or {"compacted": revision}"#;

/// Writes and deletes keys, and checks that every watcher sees every change once, and in order.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WatchWorkload {
    /// The weights of the operations. Default: {read: 1, write: 3, delete: 1}.
    mix: Mix<Self>,
    #[serde(skip)]
    written: i64,
    #[serde(skip)]
    cursors: Cursors,
    /// When each watcher last got any further.
    #[serde(skip)]
    advanced: HashMap<usize, Instant>,
}

impl Weighted for WatchWorkload {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("write", 3), ("delete", 1)];
}

impl WatchWorkload {
    fn write(&mut self, key: i64) -> Request {
        self.written += 1;
        Request::other("write", json!([key, self.written]))
    }
}

impl Workload for WatchWorkload {
    fn schema(&self) -> Schema {
        Schema::Other("watch".to_owned())
    }

    fn check(&self, _: usize, _: Promise) -> Settings {
        Settings { final_reads: true, ..Settings::new("watch") }
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(WatchOperations)
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        match self.mix.draw(client, rng) {
            "read" => Request::query("watch", self.cursors.draw(client, rng)),
            "delete" => Request::other("write", json!([rng.i64(0..KEYS), null])),
            _ => self.write(rng.i64(0..KEYS)),
        }
    }

    fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        let Ending::Ok(Response::Other(answer)) = ending else { return };
        let Some(from) = request.value().ok().filter(|_| request.is_read()) else {
            return self.cursors.acknowledge(answer[0].as_i64().unwrap_or(0));
        };
        let seen = answer.as_array().into_iter().flatten().filter_map(|change| change[0].as_i64());
        let gone = answer["compacted"].as_i64().map(|first_left| first_left.saturating_sub(1));
        if self.cursors.advance(client, from, seen.chain(gone)) {
            self.advanced.insert(client.index, Instant::now());
        }
    }

    /// A watcher that has dropped the last changes shows it only when one more arrives.
    fn final_requests(&mut self, reader: Seat) -> Vec<Request> {
        self.cursors.take_over(reader);
        self.advanced.remove(&reader.index);
        vec![self.write(0)]
    }

    fn further_final_request(&mut self, reader: Seat) -> Option<Request> {
        let is_patient = self.advanced.entry(reader.index).or_insert_with(Instant::now).elapsed() < SILENCE;
        (self.cursors.is_behind(reader) && is_patient)
            .then(|| Request::query("watch", self.cursors.of(reader)))
    }
}

struct WatchOperations;

#[async_trait]
impl Operations for WatchOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Watch]
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        if request.is_read() {
            return Ok(Response::Other(json!(client.change_feed()?.watch(request.value()?).await?)));
        }
        let (key, value) = request.value()?;
        Ok(Response::Number(Some(client.change_feed()?.change(key, value).await?)))
    }

    fn interpret(&self, request: &Request, response: Response) -> Result<Response, Failure> {
        Ok(Response::Other(match request.f() {
            "write" => json!((response.value::<i64>(request, "the change's revision")?, request)),
            _ => json!(response.value::<Watched>(request, WATCHED)?),
        }))
    }
}
