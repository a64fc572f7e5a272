//! The three servers' flags and files: one set that 2.1 and 8.5 both accept, small and quick to fail over.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::db::all_nodes;
use crate::os::{CONF, Cluster, DATA, Daemon, Node, sh};

pub const PD_PORT: u16 = 2379;
const PD_PEER_PORT: u16 = 2380;
pub const TIKV_PORT: u16 = 20160;
const TIKV_STATUS_PORT: u16 = 20180;
pub const SQL_PORT: u16 = 4000;
const TIDB_STATUS_PORT: u16 = 10080;
pub const PORTS: [u16; 6] = [PD_PEER_PORT, PD_PORT, TIKV_PORT, TIKV_STATUS_PORT, SQL_PORT, TIDB_STATUS_PORT];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Server {
    Pd,
    Tikv,
    Tidb,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Pd => "pd",
            Self::Tikv => "tikv",
            Self::Tidb => "tidb",
        })
    }
}

impl Server {
    pub fn daemon(self, cluster: &Cluster, node: &Node) -> Daemon {
        let url = |node: &Node| format!("{}=http://{}:{PD_PEER_PORT}", node.name(), node.address());
        self.daemon_with(cluster, node, format!("--initial-cluster={}", all_nodes(cluster, url)))
    }

    /// For a node with no data, in a cluster that runs.
    pub fn joining(self, cluster: &Cluster, node: &Node) -> Daemon {
        let urls: Vec<_> =
            cluster.peers(node).map(|peer| format!("http://{}:{PD_PORT}", peer.address())).collect();
        self.daemon_with(cluster, node, format!("--join={}", urls.join(",")))
    }

    /// `peers` is the flag by which PD finds the others.
    fn daemon_with(self, cluster: &Cluster, node: &Node, peers: String) -> Daemon {
        let (name, address) = (self.to_string(), node.address());
        let pd = all_nodes(cluster, |node| format!("{}:{PD_PORT}", node.address()));
        let (port, flags) = match self {
            Self::Pd => (
                PD_PORT,
                vec![
                    format!("--name={}", node.name()),
                    format!("--client-urls=http://0.0.0.0:{PD_PORT}"),
                    format!("--advertise-client-urls=http://{address}:{PD_PORT}"),
                    format!("--peer-urls=http://0.0.0.0:{PD_PEER_PORT}"),
                    format!("--advertise-peer-urls=http://{address}:{PD_PEER_PORT}"),
                    peers,
                    format!("--data-dir={DATA}/pd"),
                ],
            ),
            Self::Tikv => (
                TIKV_PORT,
                vec![
                    format!("--addr=0.0.0.0:{TIKV_PORT}"),
                    format!("--advertise-addr={address}:{TIKV_PORT}"),
                    format!("--status-addr=0.0.0.0:{TIKV_STATUS_PORT}"),
                    format!("--pd={pd}"),
                    format!("--data-dir={DATA}/tikv"),
                ],
            ),
            Self::Tidb => (
                SQL_PORT,
                vec![
                    format!("-P={SQL_PORT}"),
                    format!("--status={TIDB_STATUS_PORT}"),
                    "--host=0.0.0.0".to_owned(),
                    format!("--advertise-address={address}"),
                    // Without this, each would quietly be a database of its own.
                    "--store=tikv".to_owned(),
                    format!("--path={pd}"),
                    format!("--log-slow-query={DATA}/tidb-slow.log"),
                ],
            ),
        };
        let command = sh!(format!("{name}-server"), format!("--config={CONF}/{name}.toml"); flags);
        let memory = match self {
            // Huge pages, which Debian turns on for all, round every heap up to 2 MiB steps.
            Self::Pd | Self::Tidb => "GODEBUG=madvdontneed=1,disablethp=1",
            Self::Tikv => "MALLOC_CONF=thp:never",
        };
        // TiKV takes locks in the temporary folder, and TiDB spills there.
        let environment = format!("{memory} TMPDIR={DATA}");
        Daemon::new(&name, format!("ulimit -n \"$(ulimit -Hn)\"; {environment} {command}"), Some(port))
    }

    /// Its TOML file, with the user's `settings` over ours.
    pub fn file(
        self,
        node: &Node,
        replicas: usize,
        settings: Option<&BTreeMap<String, Value>>,
    ) -> Result<String> {
        let ours = match self {
            Self::Pd => json!({
                "lease": 2,
                "tick-interval": "100ms",
                "election-interval": "1s",
                "replication.max-replicas": replicas,
                "schedule.split-merge-interval": "5s",
                // Merging by size would put all tables back into one region.
                "schedule.max-merge-region-size": 0,
                "schedule.max-store-down-time": "100h",
                "dashboard.enable-telemetry": false,
                "pd-server.dashboard-address": "none",
            }),
            // 2.1 has a cache for each column family. In 8.5 their sum overrides `capacity`.
            Self::Tikv => json!({
                // This is no cap: near it, TiKV only evicts Raft's entries. The caps are below.
                "memory-usage-limit": "1GB",
                // By default each of some hundred threads has an arena that no other can reuse.
                "memory.enable-thread-exclusive-arena": false,
                "memory.enable-heap-profiling": false,
                "rocksdb.defaultcf.write-buffer-size": "16MB",
                "rocksdb.writecf.write-buffer-size": "16MB",
                "rocksdb.lockcf.write-buffer-size": "8MB",
                "rocksdb.raftcf.write-buffer-size": "8MB",
                "rocksdb.max-total-wal-size": "128MB",
                "raftdb.defaultcf.write-buffer-size": "16MB",
                "raft-engine.memory-limit": "64MB",
                "raft-engine.target-file-size": "16MB",
                "raft-engine.purge-threshold": "256MB",
                // Both are allocated at the start, by default for 100 times the load of a test.
                "storage.scheduler-concurrency": 16384,
                "storage.txn-status-cache-capacity": 512_000,
                "server.end-point-memory-quota": "128MB",
                "server.advertise-status-addr": format!("{}:{TIKV_STATUS_PORT}", node.address()),
                "storage.reserve-space": "0MB",
                "storage.reserve-raft-space": "0MB",
                "storage.block-cache.capacity": "256MB",
                "rocksdb.max-open-files": 1024,
                "rocksdb.defaultcf.block-cache-size": "128MB",
                "rocksdb.writecf.block-cache-size": "64MB",
                "rocksdb.lockcf.block-cache-size": "32MB",
                "raftdb.max-open-files": 256,
                "raftdb.defaultcf.block-cache-size": "32MB",
                "raftstore.raft-base-tick-interval": "200ms",
                "raftstore.raft-heartbeat-ticks": 2,
                "raftstore.raft-election-timeout-ticks": 10,
                "raftstore.raft-store-max-leader-lease": "1s",
                // PD makes no replica until it has heard from the first region.
                "raftstore.pd-heartbeat-tick-interval": "1s",
                "raftstore.pd-store-heartbeat-tick-interval": "2s",
                "raftstore.hibernate-regions": false,
            }),
            Self::Tidb => json!({
                "split-table": true,
                // As in later releases. With the latches of 2.1, commits that contend for a key can hang for good.
                "txn-local-latches.enabled": false,
                // A CREATE TABLE waits two leases for a server that has missed it.
                "lease": "5s",
                // Or 8.5 puts these two into /tmp, whatever TMPDIR says.
                "socket": "",
                "temp-dir": format!("{DATA}/tidb"),
            }),
        };
        let ours = ours.as_object().into_iter().flatten();
        toml(ours.chain(settings.into_iter().flatten()))
    }
}

/// Of dotted and nested keys, of which the later win.
pub fn toml<'a>(settings: impl Iterator<Item = (&'a String, &'a Value)>) -> Result<String> {
    let mut tree = json!({});
    settings.for_each(|(key, value)| merge(&mut tree, key, value));
    let file = toml::to_string(&tree).ok().context("TOML has no null; give each of `settings` a value")?;
    Ok(file.replace("\n\n[", "\n["))
}

fn merge(tree: &mut Value, dotted_key: &str, value: &Value) {
    let place = dotted_key.split('.').fold(tree, |table, key| {
        if !table.is_object() {
            *table = json!({});
        }
        &mut table[key]
    });
    match value.as_object().filter(|nested| !nested.is_empty()) {
        Some(nested) => nested.iter().for_each(|(key, value)| merge(place, key, value)),
        None => *place = value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With `[section]` headers, because the parsers of 2.1 know no dotted keys.
    #[test]
    fn dotted_and_nested_keys_become_sections_and_the_last_wins() {
        let settings = json!({ "a.x": 1, "top": "a b", "a.b.y": [1], "a": { "x": 2, "odd key": true } });
        let file = toml(settings.as_object().unwrap().iter()).unwrap();
        assert_eq!(file, "top = \"a b\"\n[a]\nx = 2\n\"odd key\" = true\n[a.b]\ny = [1]\n");
        assert!(toml(json!({ "a": null }).as_object().unwrap().iter()).is_err());
    }
}
