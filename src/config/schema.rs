//! The JSON Schema of a tests file, from the same types that read it.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::plan::Plan;
use crate::registry::{Entries, Registry};

/// Each choice's own schema, with nothing left as a reference.
pub fn options<T: ?Sized>(entries: &Entries<T>) -> impl Iterator<Item = (&String, Value)> {
    entries.iter().map(|(name, entry)| (name, (entry.schema)(&mut generator()).to_value()))
}

fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator()
}

/// A bare name, or a map from one name to its options.
fn choice<T: ?Sized>(entries: &Entries<T>) -> Value {
    let bare = options(entries).filter(|(_, schema)| schema["required"].is_null());
    let bare = bare.map(|(name, schema)| json!({ "const": name, "description": schema["description"] }));
    let properties: Value = options(entries).map(|(name, schema)| (name.clone(), schema)).collect();
    let map = json!({
        "type": "object", "properties": properties, "additionalProperties": false, "minProperties": 1, "maxProperties": 1,
    });
    json!({ "anyOf": bare.chain([map]).collect::<Value>() })
}

pub fn schema(registry: &Registry) -> Value {
    let mut test = Plan::json_schema(&mut generator()).to_value();
    test["description"] = "A test.".into();
    let mut file = test.clone();
    file["properties"]["tests"] =
        json!({ "type": "array", "items": { "$ref": "#/$defs/test" }, "minItems": 1 });
    file["required"] = json!(["tests"]);
    file["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    file["title"] = "A chaos tests file".into();
    file["$defs"] = json!({
        "test": test,
        "db": choice(&registry.dbs),
        "workload": choice(&registry.workloads),
        "nemesis": choice(&registry.nemeses),
    });
    file
}
