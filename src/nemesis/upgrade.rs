//! A rolling upgrade.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::offer::Checkpoints;
use super::{Fault, Needs, Nemesis, Offer, Targets, names, persist};
use crate::options::{List, Text};
use crate::os::{Node, Package, is_url, on_each, public_url};

/// How long a server has to be back, before the next goes down all the same, while other faults may
/// be what keeps it.
const PATIENCE_AMONG_FAULTS: Duration = Duration::from_secs(10);

/// Restarts servers one by one on another version, on which they stay.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upgrade {
    /// A release such as v3.5.21, or a URL, an archive or a folder; or a map of `version`, `from` and `sha256`.
    #[serde(deserialize_with = "destination")]
    #[schemars(with = "Value")]
    to: Destination,
    /// Default: all.
    targets: Option<Targets>,
    #[serde(skip)]
    package: Package,
    /// The server that it has stopped, and not yet started.
    #[serde(skip)]
    stopped: Checkpoints<(Node, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Destination {
    version: Option<Text>,
    from: List<Text>,
    sha256: List<Text>,
}

fn destination<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Destination, D::Error> {
    let is_version = |text: &str| {
        text.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
            && !text.contains('/')
            && !text.contains(".t")
    };
    let to = match Value::deserialize(deserializer)? {
        map @ Value::Object(_) => map,
        to if to.is_number() || to.as_str().is_some_and(is_version) => json!({ "version": to }),
        from => json!({ "from": from }),
    };
    Destination::deserialize(to).map_err(D::Error::custom)
}

impl Upgrade {
    async fn restart(&self, fault: &Fault) -> Result<()> {
        if let Some((node, process)) = self.stopped.get(fault) {
            self.stopped.clear(fault);
            node.restart(Some(&process)).await?;
        }
        Ok(())
    }

    /// As an operator would, it waits for a healthy cluster before it goes on.
    async fn settle(&self, fault: &Fault, node: &Node, process: &str) {
        let is_back = async || {
            ensure!(node.still_starting().await.is_empty(), "it has not started");
            fault.deployment.ready().await
        };
        let what = format!("the new {process} on {}", node.name());
        match fault.overlaps {
            true => drop(fault.cluster.wait_at_most(PATIENCE_AMONG_FAULTS, &what, is_back).await),
            false => fault.cluster.wait_for(&what, is_back).await,
        }
    }
}

#[async_trait]
impl Nemesis for Upgrade {
    fn targets(&self) -> Targets {
        self.targets.clone().unwrap_or(Targets::All)
    }

    fn needs(&self) -> Needs {
        Needs { servers: true, ..Needs::default() }
    }

    fn adapt(&mut self, db: &Offer) -> Result<()> {
        let Destination { version, from, sha256 } = &self.to;
        ensure!(!db.package.programs.is_empty(), "{} names no `programs` that could be replaced", db.name);
        self.package = Package { from: Vec::new(), fallback: Vec::new(), ..db.package.clone() };
        self.package = self.package.taken_from(from, version.as_ref(), sha256);
        ensure!(
            !self.package.from.is_empty(),
            "{} has no releases to download; give `to` a URL, an archive or a folder",
            db.name
        );
        Ok(())
    }

    fn package(&self) -> Option<&Package> {
        Some(&self.package)
    }

    fn describe(&self, fault: &Fault) -> String {
        let source = &self.package.from[0];
        let source = if is_url(source) { public_url(source) } else { source.clone() };
        format!(
            "{} to {}",
            names(&fault.targets),
            self.to.version.as_ref().map_or(&source, |version| &version.0)
        )
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let installation = self.package.upload(&fault.cluster).await?;
        // One kind of server after another, in the order in which they start.
        for process in fault.deployment.processes() {
            for node in &fault.targets {
                if node.has_server(Some(&process)).await {
                    self.stopped.set(fault, (node.clone(), process.clone()));
                    node.stop(Some(&process)).await?;
                    installation.activate(node).await?;
                    self.restart(fault).await?;
                    self.settle(fault, node, &process).await;
                }
            }
        }
        Ok(())
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let version = async |node: &Node| {
            ensure!(
                node.still_starting().await.is_empty(),
                "the new servers on {} have not started",
                node.name()
            );
            fault.deployment.version_on(node).await
        };
        let versions: Vec<String> = if fault.overlaps {
            // A server that another fault keeps down will start on the new programs.
            let ask = |node| timeout(PATIENCE_AMONG_FAULTS, version(node));
            join_all(fault.targets.iter().map(ask))
                .await
                .into_iter()
                .filter_map(|answer| answer.ok()?.ok())
                .collect()
        } else {
            persist(|| on_each(&fault.targets, version)).await?
        };
        ensure!(!versions.is_empty(), "none of the restarted servers answers");
        let mut proof =
            format!("nodes restarted on the new programs: {} of {}", versions.len(), fault.targets.len());
        // What a user calls programs of their own says nothing of what they report.
        let wanted = self.to.version.as_ref().filter(|_| self.to.from.0.is_empty());
        for version in versions.iter().filter(|it| !it.is_empty()).collect::<IndexSet<_>>() {
            if let Some(Text(wanted)) = wanted {
                ensure!(
                    version.contains(wanted.trim_start_matches('v')),
                    "a node runs {version}, not {wanted}"
                );
            }
            proof += &format!("; they run {version}");
        }
        Ok(proof)
    }

    async fn recover(&self, fault: &Fault) -> Result<()> {
        self.restart(fault).await
    }
}
