//! The one installer of every database.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::bundle::{self, Bundle};
use super::installation::{Installation, Parcel};
use super::{Cluster, Node, Observer, ROOT, fetch, on_each, quote, sh};
use crate::options::{List, Text};
use crate::ssh::expand_home;

/// The programs that a database needs on every node, and where they come from.
/// Once installed, they are on the `PATH` of every command.
#[derive(Clone, Debug, Default)]
pub struct Package {
    /// The names of the executables.
    pub programs: Vec<String>,
    /// URLs, archives and folders to upload them from. `{arch}` stands for `amd64` or `arm64`.
    /// An installation, such as a conda prefix, is uploaded whole. The programs that are in none
    /// of these must be the nodes' own.
    pub from: Vec<String>,
    /// The checksum of each of `from`, or none.
    pub sha256: Vec<String>,
    /// Stands in for an empty `from` when a node has no copies of its own.
    pub fallback: Vec<String>,
    /// The URLs of any release, in which `{version}` stands for its number, such as `3.5.21`.
    pub releases: Vec<String>,
    /// Where a node may have them besides its `PATH`, as shell patterns.
    pub folders: Vec<String>,
    /// What to do when a node lacks them, such as `apt-get install postgresql`.
    pub remedy: String,
}

impl Package {
    /// The same programs from elsewhere: out of `from`, or else those of the release `version`.
    /// With neither, it keeps its sources, or else is the release that it would fall back on, if
    /// there are checksums to hold that to.
    pub(crate) fn taken_from(&self, from: &List<Text>, version: Option<&Text>, sha256: &List<Text>) -> Self {
        let [from, sha256]: [Vec<_>; 2] =
            [from, sha256].map(|list| list.0.iter().map(Text::to_string).collect());
        let from = match version {
            _ if !from.is_empty() => from,
            Some(version) => self.release(&version.0),
            None if sha256.is_empty() => return self.clone(),
            None if self.from.is_empty() => self.fallback.clone(),
            None => self.from.clone(),
        };
        Self { from, sha256, ..self.clone() }
    }

    /// The URLs of one release. A `v` before its number is optional.
    pub(crate) fn release(&self, version: &str) -> Vec<String> {
        self.releases.iter().map(|url| url.replace("{version}", version.trim_start_matches('v'))).collect()
    }

    /// Finds the mistakes that need no node and no network to be found.
    pub(crate) fn validate(&self, folder: &Path) -> Result<()> {
        ensure!(
            self.sha256.is_empty() || self.sha256.len() == self.from.len(),
            "`sha256` needs one checksum for each of the {} sources, in their order",
            self.from.len()
        );
        for sum in &self.sha256 {
            ensure!(
                sum.len() == 64 && hex::decode(sum).is_ok(),
                "`sha256` must be 64 hex digits, not `{sum}`"
            );
        }
        for source in self.from.iter().filter(|source| !fetch::is_url(source) && !source.contains("{arch}")) {
            let path = folder.join(expand_home(source));
            ensure!(
                path.exists(),
                "there is no {}; `from` takes a URL, an archive or a folder",
                path.display()
            );
            ensure!(path.is_file() || self.sha256.is_empty(), "a folder has no checksum; remove `sha256`");
        }
        Ok(())
    }

    /// A script that prints those of `programs` that a node has no copy of.
    fn lacking(&self, programs: &[String]) -> String {
        let check = |name: &String| format!("{} >/dev/null || echo {}\n", self.find(name), quote(name));
        programs.iter().map(check).collect()
    }

    fn find(&self, program: &str) -> String {
        sh!("find_program", program; &self.folders)
    }

    /// Fails unless `node` has its own copies of all the programs that are not `uploaded`.
    async fn has_the_rest(&self, node: &Node, uploaded: &[&str]) -> Result<Vec<String>> {
        let mut rest = self.programs.clone();
        rest.retain(|name| !uploaded.contains(&name.as_str()));
        let lacking = node.run(&self.lacking(&rest)).await?.replace('\n', ", ");
        ensure!(
            lacking.is_empty(),
            "{}: it has no {lacking}{}; {}",
            node.name(),
            if uploaded.is_empty() { "" } else { ", and neither has `from`" },
            if self.remedy.is_empty() { "install that there, or set `from`" } else { &self.remedy }
        );
        Ok(rest)
    }

    /// What must be uploaded to `node`: nothing, if it is to use its own copies.
    async fn sources_for(&self, node: &Node) -> Result<&[String]> {
        let falls_back = self.from.is_empty()
            && !self.fallback.is_empty()
            && !node.run(&self.lacking(&self.programs)).await?.is_empty();
        Ok(if falls_back { &self.fallback } else { &self.from })
    }

    /// Says which programs `node` would lack, as far as can be told without downloading or unpacking.
    pub(crate) async fn examine(&self, node: &Node, folder: &Path) -> Result<()> {
        let sources = self.sources_for(node).await?;
        if !sources.iter().all(|source| folder.join(expand_home(source)).is_dir()) {
            return Ok(());
        }
        let bundles = self.fetch(sources, &node.facts().machine, folder, &node.0.observer).await?;
        let programs = bundles.iter().flat_map(|bundle| &bundle.programs);
        let uploaded: Vec<_> = programs.filter_map(|path| path.file_name()?.to_str()).collect();
        self.has_the_rest(node, &uploaded).await.map(drop)
    }

    /// Downloads what nodes that are copies of this machine will need.
    pub(crate) async fn prefetch(&self, folder: &Path, observer: &Observer) -> Result<()> {
        let script = format!("{}\n{}", super::LIBRARY, self.lacking(&self.programs));
        let lacking = tokio::process::Command::new("sh").args(["-c", &script]).output().await?.stdout;
        let sources = if self.from.is_empty() && !lacking.is_empty() { &self.fallback } else { &self.from };
        if sources.iter().any(|source| fetch::is_url(source)) {
            self.fetch(sources, std::env::consts::ARCH, folder, observer).await?;
        }
        Ok(())
    }

    /// Puts the programs on every node, and to use.
    pub(crate) async fn install(&self, cluster: &Cluster) -> Result<()> {
        let installation = self.upload(cluster).await?;
        on_each(cluster.nodes(), |node| installation.activate(node)).await.map(drop)
    }

    /// Puts the programs on every node, beside those in use.
    pub(crate) async fn upload(&self, cluster: &Cluster) -> Result<Installation> {
        let sources = on_each(cluster.nodes(), |node| self.sources_for(node)).await?;
        // If one node lacks its own, all get the same.
        let sources = sources.into_iter().find(|sources| !sources.is_empty()).unwrap_or_default();
        let mut by_machine = HashMap::<_, Vec<Parcel>>::new();
        for node in cluster.nodes() {
            let machine = &node.facts().machine;
            if !by_machine.contains_key(machine) {
                let bundles = self.fetch(sources, machine, cluster.folder(), &node.0.observer).await?;
                let pack = move || bundles.into_iter().map(Parcel::of).collect::<Result<_>>();
                by_machine.insert(machine, tokio::task::spawn_blocking(pack).await??);
            }
        }
        let upload = async |node: &Node| {
            let parcels = &by_machine[&node.facts().machine];
            let uploaded: Vec<_> = parcels.iter().flat_map(Parcel::programs).collect();
            let own = self.has_the_rest(node, &uploaded).await?;
            for parcel in parcels {
                parcel.upload(node).await?;
            }
            let link = |name| format!("ln -s \"$({})\" {ROOT}/bin/{}\n", self.find(name), quote(name));
            let links = own.iter().map(String::as_str).map(link);
            Ok(parcels.iter().map(Parcel::activation).chain(links).collect())
        };
        Ok(Installation { scripts: on_each(cluster.nodes(), upload).await? })
    }

    async fn fetch(
        &self,
        sources: &[String],
        machine: &str,
        folder: &Path,
        observer: &Observer,
    ) -> Result<Vec<Bundle>> {
        let arch = if machine == "aarch64" { "arm64" } else { "amd64" };
        let mut places = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let (source, sha256) = (source.replace("{arch}", arch), self.sha256.get(index).cloned());
            let path = match fetch::is_url(&source) {
                true => fetch::download(&source, sha256.as_deref(), observer).await?,
                false => folder.join(expand_home(&source)),
            };
            places.push((path, sha256));
        }
        let (programs, folder) = (self.programs.clone(), folder.to_owned());
        tokio::task::spawn_blocking(move || locate(&programs, &places, &folder)).await?
    }
}

/// Looks for the programs in `places`: folders, archives, or the programs themselves.
fn locate(programs: &[String], places: &[(PathBuf, Option<String>)], folder: &Path) -> Result<Vec<Bundle>> {
    let mut unpacked = Vec::new();
    for (place, sha256) in places {
        if !place.is_dir() {
            let checksum = fetch::verify(place, &place.to_string_lossy(), sha256.as_deref())?;
            if !programs.iter().any(|name| place.ends_with(name)) {
                unpacked.extend(fetch::unpack(place, &checksum, programs)?);
                continue;
            }
        }
        unpacked.push(place.clone());
    }
    let bundles = bundle::gather(programs, &unpacked, folder);
    // Or a wrong path would quietly test the nodes' own version.
    ensure!(
        places.is_empty() || !bundles.is_empty(),
        "there is no {} in {}; `from` must hold the programs at its top or in `bin`",
        programs.join(" or "),
        places.iter().map(|(place, _)| place.to_string_lossy()).collect::<Vec<_>>().join(" or ")
    );
    Ok(bundles)
}
