//! What chaos does on a node, over SSH alone: commands, daemons, files, and the lease.
//!
//! The commands call the shell functions in `shell/`.

mod archive;
mod bundle;
mod cluster;
mod daemon;
mod facts;
mod fetch;
mod install;
mod installation;
mod lease;
mod logs;
mod node;
mod standing_shell;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

pub use cluster::{Cluster, on_each};
pub use daemon::Daemon;
pub(crate) use daemon::{Death, ServerState};
pub use fetch::{is_url, public_url};
pub use install::Package;
pub use lease::Lease;
pub(crate) use logs::Logs;
pub use node::{Node, quote};
pub(crate) use standing_shell::StandingShell;

/// Everything that chaos keeps on a node is in this folder.
pub const ROOT: &str = "/opt/chaos";
/// Where a database keeps its data. Disk faults act here.
pub const DATA: &str = "/opt/chaos/data";
/// Where a database's configuration files go.
pub const CONF: &str = "/opt/chaos/conf";
/// Leads to the installation in use, if `from` has brought a whole one.
pub const PREFIX: &str = "/opt/chaos/prefix";
/// Every file in this folder is collected after a test.
pub const LOG: &str = "/opt/chaos/log";

const LIBRARY: &str = concat!(
    include_str!("shell/base.sh"),
    include_str!("shell/http.sh"),
    include_str!("shell/daemon.sh"),
    include_str!("shell/lease.sh"),
    include_str!("shell/firewall.sh"),
    include_str!("shell/traffic.sh"),
    include_str!("shell/clock.sh"),
    include_str!("shell/disk.sh"),
    include_str!("shell/corrupt.sh"),
    include_str!("shell/logs.sh"),
);

/// A shell command of which every word stays one word: `sh!("touch", path)`.
macro_rules! sh {
    ($($word:expr),+ $(; $rest:expr)?) => {{
        let words = [$($word.to_string()),+].into_iter();
        $(let words = words.chain($rest.into_iter().map(|word| word.to_string()));)?
        words.map(|word| $crate::os::quote(&word)).collect::<Vec<_>>().join(" ")
    }};
}
pub(crate) use sh;

/// What is being done, for whoever shows progress.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Activity {
    /// What a node is busy with.
    Status { node: String, status: String },
    /// A command has ended on a node.
    Command { node: String, script: String, seconds: f64 },
    /// How much of a download has arrived.
    Download { url: String, bytes: u64, total: Option<u64> },
    /// A file has been copied to a node.
    Upload { node: String, file: PathBuf, bytes: u64, seconds: f64 },
}

/// Hears every [`Activity`].
pub type Observer = Arc<dyn Fn(Activity) + Send + Sync>;

/// Makes ring the cryptography of every TLS connection, as it is that of SSH. The drivers take the process's default.
pub fn choose_tls_provider() {
    // It fails only if there is a default already.
    #[allow(deprecated, reason = "SSH needs ring anyway, and tests need no post-quantum secrecy")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// An HTTP client that sends each request once, whatever the answer.
pub fn http_client() -> reqwest::ClientBuilder {
    choose_tls_provider();
    reqwest::Client::builder().retry(reqwest::retry::never())
}
