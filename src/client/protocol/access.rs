//! The options that say how a server is reached and logged in to, whatever its protocol.

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Count, List};
use crate::os::{Cluster, Node};

/// One port for all nodes, or one for each. Empty, it is the protocol's default.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Ports(List<Count<1, 65535>>);

impl Ports {
    pub fn one(port: u16) -> Self {
        Self(List(vec![Count(port.into())]))
    }

    pub fn or(&self, default: &Self) -> Self {
        if self.0.0.is_empty() { default } else { self }.clone()
    }

    pub fn all(&self, default: u16) -> Vec<u16> {
        self.or(&Self::one(default)).0.0.iter().map(|port| port.0 as u16).collect()
    }

    pub fn of(&self, cluster: &Cluster, node: &Node, default: u16) -> Result<u16> {
        Ok(match &self.all(default)[..] {
            [only] => *only,
            each if each.len() == cluster.nodes().len() => each[node.index()],
            _ => bail!("`port` takes one port, or one for each of the {} nodes", cluster.nodes().len()),
        })
    }
}

/// From the variable that `password-env` names. The error does not quote the name, in case the password
/// itself was written there.
pub fn password(variable: Option<&str>) -> Result<Option<String>> {
    let read = |name| {
        crate::secrets::from_env(name).ok().context("the variable that `password-env` names is not set")
    };
    variable.map(read).transpose()
}
