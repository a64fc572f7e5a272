//! The `nodes` of a test.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::lab;
use crate::options::{Count, Text};
use crate::ssh::Host;

/// Where a test runs.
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
