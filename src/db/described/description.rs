//! The keys of a description.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::name::Name;
use super::options::{DeclaredOption, WithOptions};
use super::process::Process;
use crate::checker::Consistency;
use crate::client::exec;
use crate::client::protocol::Protocol;
use crate::db::strings;
use crate::nemesis::Shell;
use crate::options::{Count, List, Text};
use crate::os::{Package, is_url};
use crate::template::{Condition, Template};

/// Your own database, described here. Commands and files are Jinja templates.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a map with `processes` and `client`")]
pub struct Description {
    /// What `chaos list` says of it.
    pub(super) about: Option<Text>,
    /// What a test may choose, for `{{ options.NAME }}`.
    #[serde(default)]
    pub(super) options: BTreeMap<Name, DeclaredOption>,
    /// Values of your own, for `{{ settings.NAME }}`.
    #[serde(default)]
    pub(super) settings: BTreeMap<String, Value>,
    /// Lets a test add settings of any name, and says what they are.
    pub(super) more_settings: Option<Text>,
    /// The programs that every node needs.
    #[serde(default)]
    pub(super) programs: List<Name>,
    /// URLs, archives or folders to upload them from. Default: the nodes' own.
    #[serde(default)]
    from: List<Text>,
    /// The checksum of each archive.
    #[serde(default)]
    sha256: List<Text>,
    /// Where its versions are downloaded from.
    pub(super) release: Option<Release>,
    /// Where a node may have the programs besides its PATH, as shell patterns.
    #[serde(default)]
    folders: List<Text>,
    /// The packages to install on a node that lacks the programs.
    #[serde(default)]
    packages: List<Name>,
    /// The memory that its servers use on one node, in MiB.
    pub(super) memory: Option<Count<0, 100_000_000>>,
    /// The disk that its programs and data take on one node, in MiB.
    pub(super) disk: Option<Count<0, 100_000_000>>,
    /// Groups of nodes, each picked by an expression such as `node.index < 3`.
    #[serde(default)]
    pub(super) roles: BTreeMap<Name, Condition>,
    /// Configuration files, by name, written into `{{ conf }}`.
    #[serde(default)]
    pub(super) files: BTreeMap<Name, Template>,
    /// The servers. Each starts on all its nodes before the next.
    pub(super) processes: Vec<Process>,
    /// The port on which the servers talk to each other. Default: that of the first process.
    pub(super) peer_port: Option<Count<1, 65535>>,
    /// A command run once, on the first node, when all servers have started.
    pub(super) init: Option<Template>,
    /// A command that succeeds on every node once the cluster is healthy.
    pub(super) ready: Option<Template>,
    /// A command that succeeds on the nodes that lead, for `targets: leader`.
    pub(super) leader: Option<Template>,
    /// A command that prints the version that runs. Default: what the client can tell.
    pub(super) version: Option<Template>,
    /// A command run on each node in turn, whenever the last fault has ended.
    pub(super) recover: Option<Template>,
    /// How it checks its own data, after the final reads.
    pub(super) integrity: Option<IntegrityCommands>,
    /// How a node leaves and joins, for the `member` fault.
    pub(super) member: Option<MemberCommands>,
    /// Faults of its own, by the names that `nemesis` calls them.
    #[serde(default)]
    pub(super) faults: BTreeMap<Name, Shell>,
    /// Paths of files to collect, beside the servers' output and all that is in `{{ log }}`.
    #[serde(default)]
    pub(super) logs: List<Template>,
    /// How chaos talks to it.
    pub(super) client: WithOptions<Protocol>,
    /// Which nodes clients talk to. Default: those with a process on the client's port, or else all.
    pub(super) serves_clients: Option<Condition>,
    /// The isolation that it promises. Default: what its client can tell, or else strict-serializable.
    pub(super) consistency: Option<WithOptions<Option<Consistency>>>,
    /// What it promises if each transaction only reads or only writes. Default: `consistency`.
    pub(super) read_or_write_consistency: Option<WithOptions<Option<Consistency>>>,
}

/// The keys that hold free text, of those that a test which is `custom` has.
pub(super) const FREE_TEXT: [&str; 20] = [
    "about",
    "options",
    "settings",
    "more-settings",
    "release",
    "roles",
    "files",
    "processes",
    "init",
    "ready",
    "leader",
    "version",
    "recover",
    "integrity",
    "member",
    "faults",
    "logs",
    "serves-clients",
    "folders",
    "packages",
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Release {
    /// The version to download if a node lacks the programs.
    pub default: Option<Text>,
    /// `{version}` stands for a number such as 1.2.3, and `{arch}` for amd64 or arm64.
    urls: List<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IntegrityCommands {
    /// A command, run on every node, that prints what is damaged, or nothing.
    pub check: Option<Template>,
    /// A command, run on every node, that prints how far the node has come, and on further lines what all
    /// nodes that have come so far must agree on.
    pub digest: Option<Template>,
}

/// Each runs on one of the other nodes, and is about `{{ target }}`, whose servers are down.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MemberCommands {
    /// Takes it out of the cluster.
    pub remove: Template,
    /// Succeeds only if the cluster has let it go. Its data is then removed.
    pub verify: Template,
    /// Announces its return. Its templates see what this prints as `{{ joining }}`.
    pub add: Template,
}

impl Description {
    /// Its own faults.
    pub fn faults(&self) -> impl Iterator<Item = (String, &Shell)> {
        self.faults.iter().map(|(name, fault)| (name.to_string(), fault))
    }

    /// Paths in it are relative to the folder `here`, if it has a file of its own.
    pub(super) fn package(&self, here: Option<&Path>) -> Package {
        let locate = |Text(source): &Text| match here {
            Some(here) if !is_url(source) && !source.starts_with('~') => {
                here.join(source).to_string_lossy().into()
            }
            _ => source.clone(),
        };
        let packages =
            if self.packages.0.is_empty() { "it".into() } else { strings(&self.packages.0).join(" and ") };
        let package = Package {
            programs: strings(&self.programs.0),
            from: self.from.0.iter().map(locate).collect(),
            sha256: strings(&self.sha256.0),
            releases: strings(self.release.iter().flat_map(|release| &release.urls.0)),
            folders: strings(&self.folders.0),
            remedy: format!("install {packages} there, or set `from`"),
            ..Package::default()
        };
        let default = self.release.as_ref().and_then(|release| release.default.as_ref());
        Package {
            fallback: default.map(|version| package.release(&version.0)).unwrap_or_default(),
            ..package
        }
    }

    /// Every template but those of its faults and its client, with its place.
    pub(super) fn templates(&self) -> Vec<(String, &Template)> {
        let (integrity, member) = (self.integrity.as_ref(), self.member.as_ref());
        let commands = [
            ("init", self.init.as_ref()),
            ("ready", self.ready.as_ref()),
            ("leader", self.leader.as_ref()),
            ("version", self.version.as_ref()),
            ("recover", self.recover.as_ref()),
            ("serves-clients", self.serves_clients.as_ref().map(|condition| &condition.0)),
            ("integrity.check", integrity.and_then(|it| it.check.as_ref())),
            ("integrity.digest", integrity.and_then(|it| it.digest.as_ref())),
            ("member.remove", member.map(|it| &it.remove)),
            ("member.verify", member.map(|it| &it.verify)),
            ("member.add", member.map(|it| &it.add)),
        ];
        let commands = commands.into_iter().filter_map(|(key, it)| Some((format!("`{key}`"), it?)));
        let roles = self.roles.iter().map(|(name, condition)| (format!("the role {name}"), &condition.0));
        let files = self.files.iter().map(|(name, template)| (format!("the file {name}"), template));
        let logs = self.logs.0.iter().map(|template| ("`logs`".to_owned(), template));
        let processes = self.processes.iter().flat_map(Process::templates);
        roles.chain(commands).chain(files).chain(logs).chain(processes).collect()
    }

    /// Finds the mistakes that lie between its keys.
    pub(super) fn validate(&self) -> Result<()> {
        ensure!(!self.processes.is_empty(), "`processes` is empty; for a running cluster, use `attach`");
        let mut names = HashSet::new();
        for Process { name, role, .. } in &self.processes {
            ensure!(
                format!("{name}.log") != exec::LOG,
                "`{name}` is reserved; give the process another name"
            );
            ensure!(names.insert(name), "two processes are called `{name}`; give each its own name");
            if let Some(role) = role {
                ensure!(self.roles.contains_key(role), "{name} has the role `{role}`; add that to `roles`");
            }
        }
        ensure!(
            self.from.0.is_empty() && self.release.is_none() || !self.programs.0.is_empty(),
            "nothing would be taken from `from` or `release`; name the files in `programs`"
        );
        ensure!(
            self.release.iter().flat_map(|release| &release.urls.0).all(|url| url.0.contains("{version}")),
            "each of the `urls` of `release` needs {{version}} in it, or every version would be the same"
        );
        ensure!(
            self.integrity.as_ref().is_none_or(|it| it.check.is_some() || it.digest.is_some()),
            "`integrity` needs a `check` or a `digest`"
        );
        self.options
            .iter()
            .try_for_each(|(name, it)| it.validate(name).with_context(|| format!("the option {name}")))
    }
}
