//! Making a plan in Rust. Each method sets the key of its name.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::nodes::HostOrName;
use super::{NemesisChoice, Nodes, Plan, ScriptStep, Trigger};
use crate::checker::{Crashes, Verdict};
use crate::options::{Count, Span, Text};
use crate::ssh::Host;

/// A choice of database, workload or fault is its name, or a map from its name to its options, as
/// `serde_json::json!` writes it. Mistakes are found when the plan is run.
impl Plan {
    /// A minute of `workload` on `db`, with no fault, on five nodes of the lab.
    pub fn new(db: impl Into<Value>, workload: impl Into<Value>) -> Self {
        Self { db: db.into(), workload: workload.into(), ..Self::default() }.lab(5)
    }

    /// Names the test, and its folder in the store.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(Text(name.to_owned())), ..self }
    }

    /// Runs it on so many nodes of this Linux machine; see [`in_lab`](crate::in_lab).
    pub fn lab(self, nodes: usize) -> Self {
        Self { nodes: Some(Nodes::Lab(Count(nodes))), ..self }
    }

    /// Runs it on these hosts, named as `ssh` takes them.
    pub fn ssh<'a>(self, hosts: impl IntoIterator<Item = &'a str>) -> Self {
        let hosts = hosts.into_iter().map(|host| HostOrName(Host::new(host))).collect();
        Self { nodes: Some(Nodes::Ssh(hosts)), ..self }
    }

    /// Runs it on the machines of the Vagrant project in `folder`.
    pub fn vagrant(self, folder: impl Into<PathBuf>) -> Self {
        Self { nodes: Some(Nodes::Vagrant(folder.into())), ..self }
    }

    /// Adds a fault to the random schedule.
    pub fn nemesis(mut self, fault: impl Into<Value>) -> Self {
        self.nemesis.0.push(NemesisChoice(fault.into()));
        self
    }

    /// Adds a step to the script: `fault` strikes `at` this time, and lasts for `length`.
    pub fn step(mut self, at: Duration, length: Duration, fault: impl Into<Value>) -> Self {
        let nemesis = NemesisChoice(fault.into());
        self.script.push(ScriptStep {
            at: Some(Span(at)),
            on: None,
            length: Span(length),
            nemesis,
            seed: None,
        });
        self
    }

    /// Adds a step to the script: `fault` strikes the first node to log a line that matches `pattern`.
    pub fn step_on_log(mut self, pattern: &str, length: Duration, fault: impl Into<Value>) -> Self {
        let (on, nemesis) = (Some(Trigger { log: Text(pattern.to_owned()) }), NemesisChoice(fault.into()));
        self.script.push(ScriptStep { at: None, on, length: Span(length), nemesis, seed: None });
        self
    }

    /// How long the clients run.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Span(time), ..self }
    }

    /// How many clients there are.
    pub fn clients(self, clients: usize) -> Self {
        Self { clients: Some(Count(clients)), ..self }
    }

    /// Limits the operations a second, over all clients.
    pub fn rate(self, rate: usize) -> Self {
        Self { rate: Some(Count(rate)), ..self }
    }

    /// After this long, an operation's outcome is unknown.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Span(timeout), ..self }
    }

    /// Decides the faults and the requests.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(Count(seed as usize)), ..self }
    }

    /// The verdict with which the test passes.
    pub fn expect(self, expect: Verdict) -> Self {
        Self { expect, ..self }
    }

    /// Whether a crash that no fault explains fails the test.
    pub fn crashes(self, crashes: Crashes) -> Self {
        Self { crashes, ..self }
    }

    /// Sets any key of a tests file, as in `plan.set("interval", "2s")?`.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Result<Self> {
        let mut keys = self.keys();
        keys[key] = value.into();
        serde_json::from_value(keys).with_context(|| format!("cannot set `{key}`"))
    }

    /// All its keys as a map, `folder` included.
    pub(crate) fn keys(&self) -> Value {
        let mut keys = serde_json::json!(self);
        keys["folder"] = self.folder.as_ref().map(|folder| folder.to_string_lossy()).into();
        keys
    }
}
