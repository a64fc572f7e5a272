//! The options that a test gives to a description that it names.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use anyhow::{Result, anyhow, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::Description;
use super::name::Name;
use crate::client::protocol::Protocol;
use crate::options::{List, OptionsError, Text, error_at};
use crate::template::{Scope, Template, Variables};

/// The options that descriptions have without declaring them.
const COMMON: [&str; 5] = ["version", "from", "sha256", "settings", "client"];

/// An option that a description declares. It takes one of its `values`, or else a value of the same
/// kind as its default.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DeclaredOption {
    /// What `chaos list` says of it.
    about: Option<Text>,
    /// All that it can be.
    #[serde(default)]
    values: Vec<Value>,
    /// What it is unless a test says otherwise.
    #[serde(default)]
    pub default: Value,
}

impl DeclaredOption {
    pub fn validate(&self, name: &Name) -> Result<()> {
        ensure!(!COMMON.contains(&&*name.to_string()), "every database has it already; choose another name");
        ensure!(
            self.default.is_null() || self.refusal(&self.default).is_none(),
            "its default is none of its `values`"
        );
        Ok(())
    }

    pub fn is_free_text(&self) -> bool {
        self.values.is_empty()
    }

    fn refusal(&self, value: &Value) -> Option<String> {
        if self.values.is_empty() {
            return refusal_of_kind(&self.default, value);
        }
        let known = one_of(self.values.iter().map(word));
        (!self.values.contains(value)).then(|| format!("unknown value `{}`, expected {known}", word(value)))
    }

    fn schema(&self) -> Value {
        let mut schema = match &self.default {
            _ if !self.values.is_empty() => json!({ "enum": self.values }),
            Value::Bool(_) => json!({ "type": "boolean" }),
            Value::Number(_) => json!({ "type": "number" }),
            Value::Array(_) => json!({ "type": "array" }),
            Value::Object(_) => json!({ "type": "object" }),
            _ => json!({ "type": ["string", "number", "boolean"] }),
        };
        if let Some(about) = &self.about {
            schema["description"] = json!(about);
        }
        if !self.default.is_null() {
            schema["default"] = self.default.clone();
        }
        schema
    }
}

fn refusal_of_kind(default: &Value, value: &Value) -> Option<String> {
    let (fits, kind) = match default {
        Value::Bool(_) => (value.is_boolean(), "true or false"),
        Value::Number(_) => (value.is_number(), "a number"),
        Value::Array(_) => (value.is_array(), "a list"),
        Value::Object(_) => (value.is_object(), "a map"),
        _ => return Text::deserialize(value).err().map(|error| error.to_string()),
    };
    (!fits).then(|| format!("expected {kind}"))
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn one_of(words: impl Iterator<Item = String>) -> String {
    match &words.map(|word| format!("`{word}`")).collect::<Vec<_>>()[..] {
        [] => "none".to_owned(),
        [first, second] => format!("{first} or {second}"),
        words => format!("one of {}", words.join(", ")),
    }
}

/// What a test has chosen.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GivenOptions {
    pub version: Option<Text>,
    pub from: List<Text>,
    pub sha256: List<Text>,
    pub settings: BTreeMap<String, Value>,
    pub client: Option<Protocol>,
    #[serde(skip)]
    pub declared: BTreeMap<String, Value>,
}

impl Description {
    /// The JSON Schema of the options that a test can give it.
    pub fn options_schema(&self, generator: &mut SchemaGenerator) -> Schema {
        let (text, texts) = (Text::json_schema(generator), List::<Text>::json_schema(generator));
        let described = |schema: &Schema, about: &str| {
            let mut schema = schema.clone().to_value();
            schema["description"] = about.into();
            schema
        };
        let mut options = Map::new();
        if let Some(release) = &self.release {
            let default = release.default.as_ref().map(|it| format!(", or else {it}")).unwrap_or_default();
            let about = format!("The release to download. Default: the nodes' own programs{default}.");
            options.insert("version".into(), described(&text, &about));
        }
        if let Some(program) = self.programs.0.first() {
            let about = format!("URLs, archives or folders that hold `{program}`, or a whole installation.");
            options.insert("from".into(), described(&texts, &about));
            options.insert("sha256".into(), described(&texts, "The checksum of each archive."));
        }
        options.extend(self.options.iter().map(|(name, option)| (name.to_string(), option.schema())));
        if self.more_settings.is_some() || !self.settings.is_empty() {
            let names = format!("Values for {}.", Vec::from_iter(self.settings.keys().cloned()).join(", "));
            let about = self.more_settings.as_ref().map_or(&names, |about| &about.0);
            options.insert("settings".into(), described(&json_schema!({ "type": "object" }), about));
        }
        let client = generator.subschema_for::<Protocol>();
        options.insert("client".into(), described(&client, "Another client, or options for its own."));
        let about = self.about.clone().unwrap_or_default();
        json_schema!({ "description": about, "type": "object", "properties": options, "additionalProperties": false })
    }

    pub(super) fn read_options(&self, options: &Value) -> Result<GivenOptions, OptionsError> {
        let mut chosen: GivenOptions = serde_path_to_error::deserialize(options)?;
        let schema = self.options_schema(&mut SchemaGenerator::default()).to_value();
        let known = schema["properties"].as_object().expect("it was made so");
        for (key, value) in options.as_object().into_iter().flatten() {
            if !known.contains_key(key) {
                let known = one_of(known.keys().cloned());
                return Err(error_at(&[key], format!("unknown key `{key}`, expected {known}")));
            }
            if let Some((_, option)) = self.options.iter().find(|(name, _)| name.to_string() == *key) {
                option.refusal(value).map_or(Ok(()), |why| Err(error_at(&[key], why)))?;
                chosen.declared.insert(key.clone(), value.clone());
            }
        }
        for (key, value) in &chosen.settings {
            let refusal = match self.settings.get(key) {
                Some(default) if default.is_array() || default.is_object() => refusal_of_kind(default, value),
                None if self.more_settings.is_none() => {
                    Some(format!("unknown key `{key}`, expected {}", one_of(self.settings.keys().cloned())))
                }
                _ => refusal_of_kind(&Value::Null, value),
            };
            refusal.map_or(Ok(()), |why| Err(error_at(&["settings", key], why)))?;
        }
        Ok(chosen)
    }
}

/// A part of a description whose values may be templates over `options` and `settings`.
pub(super) struct WithOptions<T>(Value, PhantomData<fn() -> T>);

impl<T: DeserializeOwned> WithOptions<T> {
    pub fn settle(&self, variables: &Variables) -> Result<T> {
        let scope = Scope::without_nodes(variables);
        let mut settled = self.0.clone();
        for value in templates_in(&mut settled) {
            *value = Template::deserialize(&*value)?.value(&scope)?;
        }
        T::deserialize(settled).map_err(|error| anyhow!("{error}"))
    }
}

/// But for `exec`, which sees its node too, and so is filled in later.
fn templates_in(value: &mut Value) -> Vec<&mut Value> {
    if value.as_str().is_some_and(|text| text.contains("{{") || text.contains("{%")) {
        return vec![value];
    }
    match value {
        Value::Array(items) => items.iter_mut().flat_map(templates_in).collect(),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(key, _)| *key != "exec").flat_map(|(_, it)| templates_in(it)).collect()
        }
        _ => Vec::new(),
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for WithOptions<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut value = Value::deserialize(deserializer)?;
        // What can be found now is found with its line.
        let checked = match &templates_in(&mut value)[..] {
            [] => None,
            templates => Some(templates.iter().try_for_each(|it| Template::deserialize(&**it).map(drop))),
        };
        checked.unwrap_or_else(|| T::deserialize(&value).map(drop)).map_err(D::Error::custom)?;
        Ok(Self(value, PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for WithOptions<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
