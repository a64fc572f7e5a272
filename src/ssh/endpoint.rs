//! Where and as whom to log in, from a tests file and `~/.ssh/config`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::{HostConfig, expand_home};

/// The long form of an SSH host. What it leaves out comes from `~/.ssh/config`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Host {
    /// What you would give to `ssh`.
    pub host: String,
    /// What chaos calls the node. Default: the host.
    pub name: Option<String>,
    /// Who to log in as.
    pub user: Option<String>,
    /// The port of its SSH server.
    pub port: Option<u16>,
    /// The file of a private key.
    pub key: Option<PathBuf>,
    /// The IPv4 address at which the other nodes reach this one.
    pub address: Option<String>,
    /// The address at which chaos's clients reach it. Default: `address`.
    pub client_address: Option<String>,
    /// Whether to run commands through sudo. Default: unless the user is root.
    pub sudo: Option<bool>,
}

impl Host {
    /// One that leaves everything else to `~/.ssh/config`.
    pub fn new(host: &str) -> Self {
        Self { host: host.to_owned(), ..Self::default() }
    }

    /// What the tests file, the history and the report call it.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.host)
    }
}

/// A host with all its SSH settings resolved.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub given: Host,
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub(super) keys: Vec<PathBuf>,
    /// Of the agent's keys, offer only those in `keys`.
    pub(super) keys_only: bool,
    pub(super) agent: Option<PathBuf>,
    /// New keys are recorded in the first.
    pub(super) known_hosts: Vec<PathBuf>,
    pub(super) system_known_hosts: Vec<PathBuf>,
    pub(super) host_key_alias: Option<String>,
    pub(super) refuse_new_key: bool,
    pub(super) hash_known_hosts: bool,
    pub(super) proxy_command: Option<String>,
    /// SSH goes over a management network, and the cluster's is another.
    pub has_management_network: bool,
}

impl Endpoint {
    /// Follows the file named by `CHAOS_SSH_CONFIG`, or else those that `ssh` does.
    pub fn of_host(host: &Host, folder: &Path) -> Result<Self> {
        let config = std::env::var_os("CHAOS_SSH_CONFIG").map(PathBuf::from);
        let mut endpoint = Self::resolve(host, config.as_deref())?;
        if let Some(key) = &host.key {
            endpoint.keys = vec![folder.join(expand_home(key))];
            endpoint.keys_only = true;
        }
        Ok(endpoint)
    }

    /// What a person would type to log in.
    pub fn login_command(&self) -> String {
        let mut words = vec!["ssh".to_owned(), "-p".to_owned(), self.port.to_string()];
        for key in self.keys.iter().filter(|key| self.keys_only && key.exists()) {
            words.extend(["-i".to_owned(), key.display().to_string()]);
        }
        words.extend(
            self.proxy_command.iter().map(|proxy| format!("-oProxyCommand={}", proxy.replace('%', "%%"))),
        );
        words.push(format!("{}@{}", self.user, self.hostname));
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// The settings of `host` in the file `config`, or else in those that `ssh` reads.
    pub fn resolve(host: &Host, config: Option<&Path>) -> Result<Self> {
        let config = HostConfig::read(host, config)?;
        Ok(Self {
            given: host.clone(),
            hostname: config.required("hostname")?.to_owned(),
            port: config.required("port")?.parse()?,
            user: config.required("user")?.to_owned(),
            keys: config.key_files()?,
            keys_only: config.get("identitiesonly") == Some("yes"),
            agent: config.agent_socket(),
            known_hosts: config.known_hosts("userknownhostsfile"),
            system_known_hosts: config.known_hosts("globalknownhostsfile"),
            host_key_alias: config.get("hostkeyalias").map(str::to_owned),
            hash_known_hosts: config.get("hashknownhosts") == Some("yes"),
            refuse_new_key: config.get("stricthostkeychecking") == Some("true"),
            proxy_command: config.proxy_command()?,
            has_management_network: false,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}:{}", self.user, self.hostname, self.port)
    }
}
