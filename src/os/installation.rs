//! Programs on the nodes. Each version has a folder of its own, and `bin` leads to the one in use.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::bundle::Bundle;
use super::node::TRANSFER_DEADLINE;
use super::{Activity, Node, PREFIX, ROOT, quote};

/// How many versions of a program stay on a node, so that tests can go from one to another
/// without an upload.
const VERSIONS_KEPT: usize = 4;

/// A [`Package`](super::Package) that is on every node, beside whatever other versions they have.
#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    /// For each node, the script that puts it to use.
    pub(super) scripts: Vec<String>,
}

impl Installation {
    /// From now on, the commands and servers that start on `node` run these programs.
    pub async fn activate(&self, node: &Node) -> Result<()> {
        let clear = format!("lock; find {ROOT}/bin -mindepth 1 -delete; rm -f {PREFIX}");
        node.run(&format!("{clear}\n{}", self.scripts[node.index()])).await.map(drop)
    }
}

/// A bundle that is ready to be sent.
pub(super) struct Parcel {
    bundle: Bundle,
    file: PathBuf,
    checksum: String,
}

impl Parcel {
    pub fn of(bundle: Bundle) -> Result<Self> {
        let (file, checksum) = bundle.pack()?;
        Ok(Self { bundle, file, checksum })
    }

    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.bundle.programs.iter().map(|program| name_of(program))
    }

    /// Where all its versions are.
    fn shelf(&self) -> String {
        format!("{ROOT}/installed/{}", name_of(&self.bundle.programs[0]))
    }

    fn folder(&self) -> String {
        format!("{}/{}", self.shelf(), &self.checksum[..16])
    }

    /// Unless the node has it already.
    pub async fn upload(&self, node: &Node) -> Result<()> {
        let (shelf, folder, name) =
            (quote(&self.shelf()), quote(&self.folder()), name_of(&self.bundle.programs[0]));
        if node.run(&format!("[ ! -d {folder} ] || {{ touch {folder}; echo present; }}")).await? == "present"
        {
            return Ok(());
        }
        node.set_status(format!("uploading {name}"));
        let file = tokio::fs::File::open(&self.file).await?;
        let (bytes, started) = (file.metadata().await?.len(), Instant::now());
        let unpack = match self.bundle.is_installation {
            true => "need tar tar; tar -xf - --no-same-owner".to_owned(),
            false => format!("cat >{}", quote(name)),
        };
        let script = format!(
            "mkdir -p {shelf}; cd {shelf}; rm -rf .partial; ls -t | tail -n +{VERSIONS_KEPT} | xargs rm -rf
             mkdir .partial; cd .partial; {unpack}"
        );
        let file = tokio::io::BufReader::with_capacity(1 << 20, file);
        let sent = node.stream(&script, file, &mut tokio::io::sink(), TRANSFER_DEADLINE).await;
        sent.with_context(|| format!("cannot upload {name}"))?;
        // It gets its name only now, so that an upload that was cut short is done again.
        node.run(&format!("touch {shelf}/.partial; mv {shelf}/.partial {folder}")).await?;
        let (file, seconds) = (self.bundle.path.clone(), started.elapsed().as_secs_f64());
        (node.0.observer)(Activity::Upload { node: node.name().to_owned(), file, bytes, seconds });
        Ok(())
    }

    /// The script that puts its programs into `bin`.
    pub fn activation(&self) -> String {
        let mut script = String::new();
        for program in &self.bundle.programs {
            let real = quote(&format!("{}/{}", self.folder(), program.display()));
            let entry = quote(&format!("{ROOT}/bin/{}", name_of(program)));
            script += &format!("chmod 755 {real}\n");
            // A start script finds its installation by the path that it was called by, which a
            // link would change. But a jar, say, must stay the file that it is.
            script += &match self.bundle.is_installation && program.extension().is_none_or(|it| it == "sh") {
                true => format!(
                    "printf '#!/bin/sh\\nexec %s \"$@\"\\n' {} >{entry}; chmod 755 {entry}\n",
                    quote(&real)
                ),
                false => format!("ln -s {real} {entry}\n"),
            };
        }
        if self.bundle.is_installation {
            script += &format!("[ -e {PREFIX} ] || ln -s {} {PREFIX}\n", quote(&self.folder()));
        }
        script
    }
}

fn name_of(program: &Path) -> &str {
    program.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
