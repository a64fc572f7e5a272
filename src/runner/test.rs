//! A plan with its parts made: the database, the workload and the faults that it names.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use crate::db::{Db, Profile};
use crate::nemesis::Nemesis;
use crate::os::Package;
use crate::plan::{Nodes, Plan};
use crate::store::Source;
use crate::workload::Workload;

/// A plan that has been validated, and is ready to run.
pub struct Test {
    pub name: String,
    /// The name before a matrix added to it.
    pub family: String,
    /// What the plan's paths are relative to.
    pub folder: PathBuf,
    /// `None` if the plan was made in Rust.
    pub source: Option<Source>,
    pub plan: Plan,
    pub db: Named<Arc<dyn Db>>,
    /// Each run of the test needs a fresh one.
    pub new_workload: Box<dyn Fn() -> Box<dyn Workload> + Send + Sync>,
    /// In the order of [`Plan::nemesis_choices`].
    pub nemeses: Vec<Named<Box<dyn Nemesis>>>,
}

pub struct Named<T> {
    pub name: String,
    pub it: T,
}

impl Test {
    /// Its name in one of its repeats.
    pub fn name_in(&self, round: Option<u32>) -> String {
        round.map_or(self.name.clone(), |round| format!("{}.{round}", self.name))
    }

    pub fn clients(&self, nodes: usize) -> usize {
        self.plan.clients.map_or_else(|| (self.new_workload)().clients(nodes), |clients| clients.0)
    }

    /// Whether chaos starts the servers, and so may wipe their data.
    pub fn owns_db(&self) -> bool {
        !self.db.it.profile().attached
    }

    /// The programs that its faults bring, and then the database's.
    pub fn packages(&self) -> Vec<Package> {
        let of_faults = self.nemeses.iter().filter_map(|nemesis| nemesis.it.package().cloned());
        of_faults.chain([self.db.it.package()]).collect()
    }

    pub fn needs_login(&self) -> bool {
        self.owns_db() || self.nemeses.iter().any(|nemesis| nemesis.it.needs_login())
    }

    pub fn is_in_lab(&self) -> bool {
        matches!(self.plan.nodes, Some(Nodes::Lab(_)))
    }

    /// The same for tests that share their machines. A Vagrant project or an SSH key is relative to the folder.
    pub fn place(&self) -> String {
        let folder = Some(&self.folder).filter(|_| !self.is_in_lab());
        format!("{:?} {folder:?} {}", self.plan.nodes, self.needs_login())
    }

    /// The plan as it may be stored and shown. What is told for a secret in it is masked from now on.
    pub fn public_plan(&self) -> Value {
        let mut keys = serde_json::json!(Plan { name: None, ..self.plan.clone() });
        // The commands of a fault of one's own are free text, as those of a described database are.
        let private_options = ["inject", "verify", "undo"].map(str::to_owned).into();
        let others = Profile { private_options, ..Profile::default() };
        let hide = |choice: &mut Value, profile: &Profile| {
            for (_, options) in choice.as_object_mut().into_iter().flatten() {
                *options = profile.public_options(options);
            }
        };
        hide(&mut keys["db"], &self.db.it.profile());
        hide(&mut keys["workload"], &others);
        keys["nemesis"].as_array_mut().into_iter().flatten().for_each(|choice| hide(choice, &others));
        keys["script"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|step| hide(&mut step["nemesis"], &others));
        keys
    }
}
