//! What is known of a database before it runs, and what it says of itself once it does.

use std::collections::BTreeMap;

use crate::client::Capability;
use crate::nemesis::Shell;
use crate::template::Variables;
use crate::workload::Promise;

/// What chaos must know of a database before it touches a node.
///
/// ```
/// let mut profile = chaos::Profile::default();
/// profile.ports = vec![6379];
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// Whether it is already running, and belongs to somebody else. chaos then installs and wipes
    /// nothing, logs in to the nodes only for faults, and removes its tables afterwards.
    pub attached: bool,
    /// What its clients offer. A workload that needs more is refused before the run. Left empty, they
    /// are taken to accept any request as data, in [`Client::invoke`](crate::Client::invoke).
    pub capabilities: Vec<Capability>,
    /// The TCP ports that its servers listen on. Unless it is `attached`, they must be free.
    pub ports: Vec<u16>,
    /// The port on which its servers talk to each other. A partition is proved on this port.
    pub peer_port: Option<u16>,
    /// The memory that its servers use on one node under load, in MiB.
    pub memory: u64,
    /// The disk that its programs and data take on one node, in MiB.
    pub disk: u64,
    /// The options that hold free text, which may be secret, by their dotted paths. Their values
    /// are never stored or shown.
    pub private_options: Vec<String>,
    /// What its templates see, and so those of a `shell` fault.
    pub(crate) variables: Variables,
    /// The faults that its description names.
    pub(crate) faults: BTreeMap<String, Shell>,
}

impl Profile {
    /// That of a database which is already running.
    pub fn attached() -> Self {
        Self { attached: true, ..Self::default() }
    }
}

/// What a running database says of itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Identity {
    /// The version that really runs, or nothing if it cannot tell.
    pub version: String,
    /// What it claims in the mode being run. The default is strict serializability.
    pub promise: Promise,
}

impl Identity {
    /// `promise` may be a single [`Consistency`](crate::checker::Consistency).
    pub fn new(version: impl Into<String>, promise: impl Into<Promise>) -> Self {
        Self { version: version.into(), promise: promise.into() }
    }
}
