//! A test, and what follows from its settings alone.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::Settings;
use crate::db::Db;
use crate::nemesis::{Nemesis, Step, random_schedule};
use crate::os;
use crate::workload::Workload;

/// A test that has been validated, and is ready to run.
pub struct Test {
    pub name: String,
    /// The name before a matrix added to it.
    pub family: String,
    /// The folder of its tests file.
    pub folder: PathBuf,
    pub settings: Settings,
    pub db: Named<Arc<dyn Db>>,
    /// Each run of the test needs a fresh one.
    pub new_workload: Box<dyn Fn() -> Box<dyn Workload> + Send + Sync>,
    /// Those of `nemesis`, and then one for each step of `script`.
    pub nemeses: Vec<Named<Box<dyn Nemesis>>>,
}

pub struct Named<T> {
    pub name: String,
    pub it: T,
}

impl Test {
    /// The random and the scripted faults, by their starts. Fault `id` is step `id - 1`.
    pub fn schedule(&self, seed: u64) -> Vec<Step> {
        let Settings { nemesis, time, interval, overlap, script, .. } = &self.settings;
        let mut steps = random_schedule(nemesis.0.len(), time.0, interval.0, *overlap, seed);
        let mut rng = fastrand::Rng::with_seed(!seed);
        for (nemesis, step) in (nemesis.0.len()..).zip(script) {
            let seed = step.seed.map_or(rng.u32(..).into(), |seed| seed.0 as u64);
            steps.push(Step { at: step.at.0, length: step.length.0, nemesis, seed });
        }
        steps.sort_by_key(|step| step.at);
        steps
    }

    pub fn clients(&self, cluster: &os::Cluster) -> usize {
        self.settings.clients.map_or(cluster.nodes().len(), |clients| clients.0)
    }

    /// Whether chaos starts the servers, and so may wipe their data.
    pub fn owns_db(&self) -> bool {
        !self.db.it.profile().attached
    }

    pub fn needs_login(&self) -> bool {
        self.owns_db() || !self.nemeses.is_empty()
    }

    /// The settings as they may be stored and shown.
    pub fn public_settings(&self) -> Value {
        let mut settings = serde_json::json!(Settings { name: None, ..self.settings.clone() });
        hide_secrets(&mut settings);
        settings
    }
}

fn hide_secrets(value: &mut Value) {
    match value {
        Value::String(url) if os::is_url(url) && url.contains(['@', '?']) => *url = os::public_url(url),
        Value::Array(items) => items.iter_mut().for_each(hide_secrets),
        Value::Object(fields) => {
            for (key, value) in fields {
                let is_secret = ["password", "passwd", "secret", "token"]
                    .iter()
                    .any(|word| key.to_lowercase().ends_with(word));
                if is_secret { *value = "(hidden)".into() } else { hide_secrets(value) }
            }
        }
        _ => {}
    }
}
