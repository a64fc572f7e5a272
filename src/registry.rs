//! Names to databases, workloads, nemeses and models.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::checker::{Checker, Model, Models};
use crate::db::{self, Db};
use crate::nemesis::{self, Nemesis};
use crate::workload::{self, Workload};

/// Everything that a tests file can name. The default has the built-in ones.
///
/// A type's fields are its options, read by serde, and its doc comments are what `chaos list` and
/// `chaos schema` say of it. A name that is taken is replaced.
///
/// ```no_run
/// use chaos::checker::Settings;
/// use chaos::{Promise, Registry, Request, Rng, Schema, Seat, Workload};
///
/// /// Reads a counter nine times for each time that it adds to it.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct MostlyReads {}
///
/// impl Workload for MostlyReads {
///     fn schema(&self) -> Schema {
///         Schema::Counter
///     }
///
///     fn check(&self, _: usize, _: Promise) -> Settings {
///         Settings::new("counter")
///     }
///
///     fn next(&mut self, _: Seat, rng: &mut Rng) -> Request {
///         if rng.u8(..10) == 0 { Request::Increment(1) } else { Request::ReadCounter }
///     }
/// }
///
/// fn main() -> std::process::ExitCode {
///     Registry::default().workload::<MostlyReads>("mostly-reads").main()
/// }
/// ```
#[must_use]
pub struct Registry {
    pub(crate) dbs: Entries<dyn Db>,
    pub(crate) workloads: Entries<dyn Workload>,
    pub(crate) nemeses: Entries<dyn Nemesis>,
    pub(crate) models: Models,
}

pub(crate) type Entries<T> = IndexMap<String, Entry<T>>;
pub(crate) type OptionsError = serde_path_to_error::Error<serde_json::Error>;

/// Makes a part from its options.
pub(crate) type Build<T> = Arc<dyn Fn(&Value) -> Result<Box<T>, OptionsError> + Send + Sync>;

pub(crate) struct Entry<T: ?Sized> {
    pub build: Build<T>,
    pub schema: Arc<dyn Fn(&mut SchemaGenerator) -> Schema + Send + Sync>,
}

impl Registry {
    /// Adds a choice for `db:`.
    pub fn db<T: Db + DeserializeOwned + JsonSchema + 'static>(mut self, name: &str) -> Self {
        let build = |options: &Value| Ok(Box::new(parse::<T>(options)?) as _);
        self.dbs.insert(name.to_owned(), Entry { build: Arc::new(build), schema: Arc::new(T::json_schema) });
        self
    }

    /// Adds a choice for `workload:`.
    pub fn workload<T: Workload + DeserializeOwned + JsonSchema + 'static>(mut self, name: &str) -> Self {
        let build = |options: &Value| Ok(Box::new(parse::<T>(options)?) as _);
        self.workloads
            .insert(name.to_owned(), Entry { build: Arc::new(build), schema: Arc::new(T::json_schema) });
        self
    }

    /// Adds a choice for `nemesis:`.
    pub fn nemesis<T: Nemesis + DeserializeOwned + JsonSchema + 'static>(mut self, name: &str) -> Self {
        let build = |options: &Value| Ok(Box::new(parse::<T>(options)?) as _);
        self.nemeses
            .insert(name.to_owned(), Entry { build: Arc::new(build), schema: Arc::new(T::json_schema) });
        self
    }

    /// Adds a model, for `--model` and [`Workload::check`], that is checked for linearizability.
    pub fn model(mut self, name: &str, description: &str, model: impl Model) -> Self {
        self.models.add_model(name, description, model);
        self
    }

    /// Like [`model`](Self::model), for a property other than linearizability.
    pub fn checker(mut self, name: &str, description: &str, checker: impl Checker + 'static) -> Self {
        self.models.add(name, description, checker);
        self
    }
}

fn parse<T: DeserializeOwned>(options: &Value) -> Result<T, OptionsError> {
    serde_path_to_error::deserialize(options).or_else(|error| match options.as_object() {
        // A bare name has an empty map of options, which serde does not take for a unit struct.
        Some(map) if map.is_empty() => T::deserialize(Value::Null).map_err(|_| error),
        _ => Err(error),
    })
}

impl Default for Registry {
    fn default() -> Self {
        let (dbs, workloads, nemeses, models) = Default::default();
        Self { dbs, workloads, nemeses, models }
            .db::<db::Tidb>("tidb")
            .db::<db::Etcd>("etcd")
            .db::<db::Galera>("galera")
            .db::<db::Postgres>("postgres")
            .db::<db::Custom>("custom")
            .db::<db::Attach>("attach")
            .workload::<workload::Bank>("bank")
            .workload::<workload::Register>("register")
            .workload::<workload::ListAppend>("list-append")
            .workload::<workload::RwRegister>("rw-register")
            .workload::<workload::Set>("set")
            .workload::<workload::Counter>("counter")
            .workload::<workload::LongFork>("long-fork")
            .workload::<workload::Sequential>("sequential")
            .workload::<workload::QueueWorkload>("queue")
            .workload::<workload::LogWorkload>("log")
            .workload::<workload::WatchWorkload>("watch")
            .workload::<workload::LockWorkload>("lock")
            .nemesis::<nemesis::Partition>("partition")
            .nemesis::<nemesis::Kill>("kill")
            .nemesis::<nemesis::GracefulStop>("stop")
            .nemesis::<nemesis::Pause>("pause")
            .nemesis::<nemesis::PacketLoss>("packet-loss")
            .nemesis::<nemesis::PacketDelay>("packet-delay")
            .nemesis::<nemesis::Bandwidth>("bandwidth")
            .nemesis::<nemesis::Clock>("clock")
            .nemesis::<nemesis::PowerLoss>("power-loss")
            .nemesis::<nemesis::DiskFull>("disk-full")
            .nemesis::<nemesis::SlowDisk>("slow-disk")
            .nemesis::<nemesis::CorruptFile>("corrupt-file")
            .nemesis::<nemesis::Ddl>("ddl")
            .nemesis::<db::LeaderTransfer>("leader-transfer")
            .nemesis::<db::ShuffleLeader>("shuffle-leader")
            .nemesis::<db::ShuffleRegion>("shuffle-region")
            .nemesis::<db::RandomMerge>("random-merge")
    }
}
