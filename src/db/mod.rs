//! One database each: how it is installed, started and probed.

mod attach;
mod described;
mod galera;
mod operator;
mod postgres;
mod private;
mod profile;
mod sql;
mod tidb;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use async_trait::async_trait;

pub(crate) use attach::Attach;
pub(crate) use described::{Described, Description};
pub(crate) use galera::Galera;
pub use operator::{Integrity, Operator};
pub(crate) use postgres::Postgres;
pub use profile::{Identity, Profile};
pub(crate) use tidb::{LeaderTransfer, RandomMerge, ShuffleLeader, ShuffleRegion, Tidb};

use crate::client::Client;
use crate::options::Text;
use crate::os::{Cluster, Node, Package};
use crate::workload::{Request, Schema};

/// A database. Its fields are its options in a tests file.
///
/// chaos does the rest for every database alike: it installs the [`Package`], supervises, kills,
/// stops and restarts each [`Daemon`](crate::Daemon), collects the logs, and wipes the data.
#[async_trait]
pub trait Db: Send + Sync {
    /// The programs that every node needs.
    fn package(&self) -> Package {
        Package::default()
    }

    /// The names of the servers that `set_up` starts.
    fn processes(&self) -> Vec<String>;

    /// Its ports, its size, and whether it is already running, as one that starts no server is by default.
    fn profile(&self) -> Profile {
        Profile { attached: self.processes().is_empty(), ..Profile::default() }
    }

    /// Says why it cannot run a workload, or what else is wrong with its options, before any node is touched.
    fn supports(&self, _schema: &Schema) -> Result<()> {
        Ok(())
    }

    /// Writes its configuration and starts its servers with [`Node::start`], on empty nodes.
    async fn set_up(&self, cluster: &Cluster) -> Result<()>;

    /// Looks once whether the whole cluster is healthy. Asked until it is: before the workload, and
    /// before the final reads.
    async fn ready(&self, cluster: &Cluster) -> Result<()>;

    /// Whether it implements [`leaders`](Self::leaders). If not, `targets: leader` is refused before the run.
    fn has_leaders(&self) -> bool {
        false
    }

    /// The nodes that lead now, for `targets: leader`. `process` is the server that the fault strikes.
    async fn leaders(&self, _cluster: &Cluster, _process: Option<&str>) -> Result<Vec<Node>> {
        bail!("this database does not say who leads")
    }

    /// Asks it for its version, and for what it promises in the mode being run.
    async fn identify(&self, _cluster: &Cluster) -> Result<Identity> {
        Ok(Identity::default())
    }

    /// How it is recovered after faults, checks its own data, and changes its members.
    fn operator(&self) -> &dyn Operator {
        &()
    }

    /// Whether clients can talk to `node`. Each node that serves them gets some, and a final read.
    fn serves_clients(&self, _cluster: &Cluster, _node: &Node) -> bool {
        true
    }

    /// Opens a client that talks to `node`.
    async fn connect(&self, cluster: &Cluster, node: &Node, schema: &Schema) -> Result<Box<dyn Client>>;

    /// The node that the client of `node` sends `request` to, which the history names.
    fn destination<'a>(&self, _cluster: &'a Cluster, node: &'a Node, _request: &Request) -> &'a Node {
        node
    }
}

/// A database's own settings, by name.
type ServerSettings = BTreeMap<String, Text>;

/// The options of `client` that are free text.
const CLIENT_TEXT: [&str; 3] = ["client.exec", "client.mysql.session", "client.postgres.session"];

fn strings<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Every node, as `each` writes it, with commas between.
fn all_nodes(cluster: &Cluster, each: impl Fn(&Node) -> String) -> String {
    cluster.nodes().iter().map(each).collect::<Vec<_>>().join(",")
}
