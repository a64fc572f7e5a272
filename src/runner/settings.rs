//! The keys of a test, as in a tests file. Their doc comments are the schema's descriptions.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::checker::{Crashes, Verdict};
use crate::lab;
use crate::options::{Count, List, Size, Span, Text};
use crate::ssh::Host;

type Seed = Count<0, { usize::MAX }>;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Names the test's folder, and selects it for --only. Default: its workload and faults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Text>,
    /// Where the test runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Nodes>,
    /// The database.
    #[schemars(extend("$ref" = "#/$defs/db"))]
    #[serde(skip_serializing_if = "Value::is_null")]
    pub db: Value,
    /// What the clients ask.
    #[schemars(extend("$ref" = "#/$defs/workload"))]
    #[serde(skip_serializing_if = "Value::is_null")]
    pub workload: Value,
    /// The faults of the random schedule.
    pub nemesis: List<NemesisChoice>,
    /// The mean length of a fault, and of the calm after it.
    pub interval: Span,
    /// Give each nemesis a schedule of its own, so that their faults overlap.
    pub overlap: bool,
    /// Faults at fixed times, beside the random ones.
    pub script: Vec<ScriptStep>,
    /// How long the clients run.
    pub time: Span,
    /// Spread over the nodes in turn. Default: one for each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<Count<1, 10_000>>,
    /// Operations a second over all clients. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Count<1, 10_000_000>>,
    /// Ends the test early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ops_per_client: Option<Count<1, 1_000_000_000>>,
    /// After this long, an operation's outcome is unknown.
    pub timeout: Span,
    /// `invalid` documents a known anomaly.
    pub expect: Verdict,
    /// Whether a server's crash that no fault explains fails the test.
    pub crashes: Crashes,
    /// Decides the faults. Default: a new one for each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
    /// How long the database has to start, and to recover after the last fault.
    pub ready_timeout: Span,
    /// A node that hears nothing from chaos for this long undoes its faults.
    pub lease: Span,
    /// The size of the data's own file system, under power-loss and disk-full.
    pub disk_size: Size,
    /// What the test's paths are relative to. Default: the folder of this file.
    #[serde(skip_serializing)]
    pub folder: Option<PathBuf>,
    /// Runs every combination of these lists. A key may be a path, such as `db.tidb.mode`.
    #[serde(skip_serializing)]
    pub matrix: std::collections::BTreeMap<String, Vec<Value>>,
}

impl Settings {
    /// As written, in the order of [`Test::nemeses`](super::Test::nemeses).
    pub fn nemesis_choices(&self) -> impl Iterator<Item = &Value> {
        let scripted = self.script.iter().map(|step| &step.nemesis);
        self.nemesis.0.iter().chain(scripted).map(|choice| &choice.0)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            nodes: None,
            db: Value::Null,
            workload: Value::Null,
            nemesis: List::default(),
            interval: Span::seconds(10),
            overlap: false,
            script: Vec::new(),
            time: Span::seconds(60),
            clients: None,
            rate: None,
            ops_per_client: None,
            timeout: Span::seconds(5),
            expect: Verdict::Valid,
            crashes: Crashes::Fail,
            seed: None,
            ready_timeout: Span::seconds(180),
            lease: Span::seconds(15),
            disk_size: Size(2 << 30),
            folder: None,
            matrix: Default::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Nodes {
    /// The folder of a Vagrant project whose machines are up.
    Vagrant(PathBuf),
    /// So many nodes on this Linux machine.
    Lab(Count<1, { lab::MAX_NODES }>),
    /// Hosts as `ssh` takes them, or in the long form.
    Ssh(Vec<HostOrName>),
}

impl Nodes {
    /// `None` if Vagrant must be asked.
    pub fn names(&self) -> Option<Vec<String>> {
        match self {
            Self::Vagrant(_) => None,
            Self::Lab(count) => Some((0..count.0).map(lab::name).collect()),
            Self::Ssh(hosts) => Some(hosts.iter().map(|host| host.0.name().to_owned()).collect()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostOrName(pub Host);

impl<'de> Deserialize<'de> for HostOrName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let host = match Value::deserialize(deserializer)? {
            long @ Value::Object(_) => Host::deserialize(long),
            short => Text::deserialize(short).map(|name| Host::new(&name.0)),
        };
        host.map(Self).map_err(D::Error::custom)
    }
}

impl JsonSchema for HostOrName {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "HostOrName".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<Host>()] })
    }
}

/// A nemesis's name, or a map from its name to its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("$ref" = "#/$defs/nemesis"))]
pub struct NemesisChoice(pub Value);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptStep {
    /// When the fault begins, from the start of the workload.
    pub at: Span,
    /// How long it lasts.
    #[serde(rename = "for")]
    pub length: Span,
    pub nemesis: NemesisChoice,
    /// Decides whatever its options leave open. Default: drawn from the test's seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
}
