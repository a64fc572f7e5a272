//! What a database offers to the faults that depend on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::{Fault, Shell};
use crate::os::Package;
use crate::template::Variables;

/// What a fault can learn of the database before the run.
#[non_exhaustive]
pub struct Offer {
    /// What the tests file calls the database.
    pub name: String,
    /// Its programs.
    pub package: Package,
    /// If a node can leave it and come back, the least number of nodes that this takes.
    pub least_members: Option<usize>,
    pub(crate) variables: Variables,
    pub(crate) faults: BTreeMap<String, Shell>,
}

/// How far each injection of a fault has come, so that `recover` can go on from there however
/// `invoke` has ended.
pub(super) struct Checkpoints<T>(Mutex<HashMap<(String, u32), T>>);

impl<T> Default for Checkpoints<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Checkpoints<T> {
    fn key(fault: &Fault) -> (String, u32) {
        (fault.cluster.namespace().to_owned(), fault.id)
    }

    pub fn get(&self, fault: &Fault) -> Option<T> {
        self.0.lock().unwrap().get(&Self::key(fault)).cloned()
    }

    pub fn set(&self, fault: &Fault, stage: T) {
        self.0.lock().unwrap().insert(Self::key(fault), stage);
    }

    pub fn clear(&self, fault: &Fault) {
        self.0.lock().unwrap().remove(&Self::key(fault));
    }
}
