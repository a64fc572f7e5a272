//! The three servers' flags and files: one set that 2.1 and 8.5 both accept, small and quick to fail over.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::db::all_nodes;
use crate::os::{CONF, Cluster, DATA, Daemon, Node, sh};

pub const PD_PORT: u16 = 2379;
const PD_PEER_PORT: u16 = 2380;
const TIKV_PORT: u16 = 20160;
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

impl Server {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pd => "pd",
            Self::Tikv => "tikv",
            Self::Tidb => "tidb",
        }
    }

    pub fn daemon(self, cluster: &Cluster, node: &Node) -> Daemon {
        let (name, address) = (self.name(), node.address());
        let pd = all_nodes(cluster, |node| format!("{}:{PD_PORT}", node.address()));
        let members =
            all_nodes(cluster, |node| format!("{}=http://{}:{PD_PEER_PORT}", node.name(), node.address()));
        let (port, flags) = match self {
            Self::Pd => (
                PD_PORT,
                vec![
                    format!("--name={}", node.name()),
                    format!("--client-urls=http://0.0.0.0:{PD_PORT}"),
                    format!("--advertise-client-urls=http://{address}:{PD_PORT}"),
                    format!("--peer-urls=http://0.0.0.0:{PD_PEER_PORT}"),
                    format!("--advertise-peer-urls=http://{address}:{PD_PEER_PORT}"),
                    format!("--initial-cluster={members}"),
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
        // TiKV takes locks in the temporary folder, and TiDB spills there.
        let command = sh!(format!("{name}-server"), format!("--config={CONF}/{name}.toml"); flags);
        let environment = format!("GODEBUG=madvdontneed=1 TMPDIR={DATA}");
        Daemon::new(name, format!("ulimit -n \"$(ulimit -Hn)\"; {environment} {command}"), Some(port))
    }

    /// Its TOML file, with the user's `settings` over ours.
    pub fn file(self, node: &Node, replicas: usize, settings: Option<&BTreeMap<String, Value>>) -> String {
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
            }),
            // 2.1 has a cache for each column family. In 8.5 their sum overrides `capacity`.
            Self::Tikv => json!({
                "memory-usage-limit": "1GB",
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
                "raftstore.pd-heartbeat-tick-interval": "5s",
                "raftstore.pd-store-heartbeat-tick-interval": "2s",
                "raftstore.hibernate-regions": false,
            }),
            Self::Tidb => json!({
                "split-table": true,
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

/// With `[section]` headers, because the parsers of 2.1 know no dotted keys. Later keys win.
fn toml<'a>(settings: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let mut sections: BTreeMap<String, BTreeMap<String, &Value>> = BTreeMap::new();
    let mut settings: Vec<(String, &Value)> = settings.map(|(key, value)| (key.clone(), value)).collect();
    settings.reverse();
    while let Some((key, value)) = settings.pop() {
        if let Value::Object(nested) = value {
            settings.extend(nested.iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
            continue;
        }
        let (section, name) = key.rsplit_once('.').unwrap_or(("", &key));
        sections.entry(section.to_owned()).or_default().insert(name.to_owned(), value);
    }
    let mut file = String::new();
    for (section, values) in sections {
        if !section.is_empty() {
            file += &format!("[{section}]\n");
        }
        // JSON's strings, numbers, booleans and lists are TOML's too.
        file.extend(values.iter().map(|(name, value)| format!("{name} = {value}\n")));
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_and_nested_keys_become_sections_and_the_last_wins() {
        let settings = json!({ "a.x": 1, "top": "say \"hi\"", "a.b.y": [1], "a": { "x": 2 } });
        let file = toml(settings.as_object().unwrap().iter());
        assert_eq!(file, "top = \"say \\\"hi\\\"\"\n[a]\nx = 2\n[a.b]\ny = [1]\n");
    }
}
