//! `chaos init`.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cli::Exit;

const EXAMPLES: &str = "\
Examples:
  chaos init etcd && chaos run tests.yaml
  chaos init tidb --vagrant && (cd vagrant && vagrant up) && chaos run tests.yaml";

/// Write a first tests.yaml into this folder; nothing is overwritten
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(default_value = "etcd", value_parser = ["etcd", "tidb", "galera", "postgres"])]
    db: String,
    /// Also write a Vagrant project into vagrant/, and run on its machines
    #[arg(long)]
    vagrant: bool,
}

pub fn main(args: Args) -> Result<Exit> {
    let nodes = if args.vagrant { "{ vagrant: vagrant }" } else { "{ lab: 5 }" };
    let tests = include_str!("init.yaml").replace("NODES", nodes).replace("DATABASE", &args.db);
    let mut files = vec![(Path::new("tests.yaml"), tests.as_str())];
    if args.vagrant {
        files.push((Path::new("vagrant/Vagrantfile"), include_str!("../../../vagrant/Vagrantfile")));
        files.push((Path::new("vagrant/build-box"), include_str!("../../../vagrant/build-box")));
    }
    let (existing, new): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(path, _)| path.symlink_metadata().is_ok());
    ensure!(!new.is_empty(), "{} is there already; move it, or use another folder", existing[0].0.display());

    let mut said: String =
        existing.iter().map(|(path, _)| format!("Left {} as it is.\n", path.display())).collect();
    for (path, contents) in new {
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
            fs::File::create_new(path)?.write_all(contents.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        said += &format!("Wrote {}.\n", path.display());
    }
    let first = if args.vagrant { "(cd vagrant && vagrant up) && " } else { "" };
    super::print(&format!("{said}Next: {first}chaos run tests.yaml\n"))
}
