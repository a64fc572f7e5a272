//! Names to databases, workloads, nemeses and models.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::checker::{Checker, Model, Models};
use crate::db::{self, Db, Described, Description};
use crate::nemesis::{self, DescribedFault, DescribedFaultOptions, Nemesis};
pub(crate) use crate::options::OptionsError;
use crate::options::{error_at, with_known_keys};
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
#[derive(Clone)]
pub struct Registry {
    pub(crate) dbs: Entries<dyn Db>,
    pub(crate) workloads: Entries<dyn Workload>,
    pub(crate) nemeses: Entries<dyn Nemesis>,
    pub(crate) models: Models,
}

pub(crate) type Entries<T> = IndexMap<String, Entry<T>>;

/// Makes a part from its options.
pub(crate) type Build<T> = Arc<dyn Fn(&Value) -> Result<Box<T>, OptionsError> + Send + Sync>;

pub(crate) struct Entry<T: ?Sized> {
    pub build: Build<T>,
    pub schema: Arc<dyn Fn(&mut SchemaGenerator) -> Schema + Send + Sync>,
}

impl<T: ?Sized> Clone for Entry<T> {
    fn clone(&self) -> Self {
        Self { build: self.build.clone(), schema: self.schema.clone() }
    }
}

impl Registry {
    /// Adds a choice for `db:`.
    pub fn db<T: Db + DeserializeOwned + JsonSchema + 'static>(mut self, name: &str) -> Self {
        let build = |options: &Value| Ok(Box::new(parse::<T>(options)?) as _);
        self.dbs.insert(name.to_owned(), Entry { build: Arc::new(build), schema: Arc::new(T::json_schema) });
        self
    }

    /// Adds a description as a choice for `db:`, and its faults for `nemesis:`. `here` is the folder of its file.
    pub(crate) fn description(mut self, name: &str, description: Description, here: Option<PathBuf>) -> Self {
        for (name, fault) in description.faults() {
            self.described_fault(&name, fault.about());
        }
        let description = Arc::new(description);
        let shown = description.clone();
        let build =
            move |options: &Value| Ok(Box::new(Described::named(&description, here.clone(), options)?) as _);
        let schema = move |generator: &mut SchemaGenerator| shown.options_schema(generator);
        self.dbs.insert(name.to_owned(), Entry { build: Arc::new(build), schema: Arc::new(schema) });
        self
    }

    /// Adds a choice for `nemesis:` that each description defines for itself. It hides a built-in one of that name.
    pub(crate) fn described_fault(&mut self, name: &str, about: &str) {
        let (own_name, about) = (name.to_owned(), about.to_owned());
        let build = move |options: &Value| Ok(Box::new(DescribedFault::new(&own_name, parse(options)?)) as _);
        let schema = move |generator: &mut SchemaGenerator| {
            let mut schema = DescribedFaultOptions::json_schema(generator);
            schema.insert("description".to_owned(), about.as_str().into());
            schema
        };
        self.nemeses.insert(name.to_owned(), Entry { build: Arc::new(build), schema: Arc::new(schema) });
    }

    /// Adds one of the descriptions in `databases/`.
    fn embedded(self, name: &str, yaml: &str) -> Self {
        let keys: Value = serde_saphyr::from_str(yaml).expect("the tests read every embedded description");
        self.description(name, parse(&keys).expect("the tests read every embedded description"), None)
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

fn parse<T: DeserializeOwned + JsonSchema>(options: &Value) -> Result<T, OptionsError> {
    serde_path_to_error::deserialize(options).or_else(|error| match options.as_object() {
        // A bare name has an empty map of options, which serde does not take for a unit struct.
        Some(map) if map.is_empty() => T::deserialize(Value::Null).map_err(|_| error),
        Some(map) if error.path().iter().len() == 0 => Err(locate::<T>(map, &error).unwrap_or(error)),
        _ => Err(error),
    })
}

/// serde tells neither the key of a mistake in options that it has flattened, nor which keys there are.
fn locate<T: DeserializeOwned + JsonSchema>(
    options: &Map<String, Value>,
    error: &OptionsError,
) -> Option<OptionsError> {
    let message = error.inner().to_string();
    let has_it_alone = |(key, value): &(&String, &Value)| {
        T::deserialize(json!({ *key: value })).is_err_and(|alone| alone.to_string() == message)
    };
    let (key, _) = options.iter().find(has_it_alone).filter(|_| !message.starts_with("missing field"))?;
    Some(error_at(&[key], with_known_keys::<T>(message)))
}

impl Default for Registry {
    fn default() -> Self {
        let (dbs, workloads, nemeses, models) = Default::default();
        Self { dbs, workloads, nemeses, models }
            .workload::<workload::Bank>("bank")
            .workload::<workload::Register>("register")
            .workload::<workload::ListAppend>("list-append")
            .workload::<workload::RwRegister>("rw-register")
            .workload::<workload::Predicate>("predicate")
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
            .nemesis::<nemesis::Shell>("shell")
            .nemesis::<nemesis::Member>("member")
            .nemesis::<nemesis::Upgrade>("upgrade")
            .nemesis::<db::LeaderTransfer>("leader-transfer")
            .nemesis::<db::ShuffleLeader>("shuffle-leader")
            .nemesis::<db::ShuffleRegion>("shuffle-region")
            .nemesis::<db::RandomMerge>("random-merge")
            .db::<db::Tidb>("tidb")
            .embedded("etcd", include_str!("../databases/etcd.yaml"))
            .db::<db::Galera>("galera")
            .db::<db::Postgres>("postgres")
            .db::<db::Described>("custom")
            .db::<db::Attach>("attach")
    }
}
