//! The databases and faults that a plan brings with it, in files of their own or as `custom`.

use std::path::Path;

use anyhow::Result;

use super::mistake::{Flaw, Place};
use super::yaml::Yaml;
use crate::db::Description;
use crate::plan::Plan;
use crate::registry::Registry;
use crate::ssh::expand_home;

/// `registry` with all that `plan` describes. Its paths are relative to `folder` unless it has its own.
pub fn extend(registry: &Registry, plan: &Plan, folder: &Path) -> Result<Registry, Flaw> {
    let (mut registry, folder) = (registry.clone(), folder.join(plan.folder.clone().unwrap_or_default()));
    for (name, file) in &plan.databases {
        let flaw = |error: anyhow::Error| Flaw::new(Place::of("databases").key(name), format!("{error:#}"));
        let path = folder.join(expand_home(&file.0));
        let description = read(&path, &file.0).map_err(flaw)?;
        registry = registry.description(name, description, path.parent().map(Path::to_owned));
    }
    for name in plan.db["custom"]["faults"].as_object().into_iter().flat_map(|faults| faults.keys()) {
        registry.described_fault(name, "");
    }
    Ok(registry)
}

/// A mistake gets its line in that file, which messages call `shown`.
fn read(file: &Path, shown: &str) -> Result<Description> {
    let text = super::read(file, "`databases` takes the files of descriptions")?;
    let description = Yaml::parse(&text).and_then(|yaml| {
        serde_path_to_error::deserialize(&yaml.to_json())
            .map_err(|error| yaml.locate(Flaw::of_serde(Place::default(), &error)))
    });
    description.map_err(|mistake| anyhow::anyhow!("{shown}:{}: {}", mistake.line.max(1), mistake.message))
}
