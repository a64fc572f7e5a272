//! What a node must see of the folders that it otherwise has to itself.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::os::ROOT;

/// `node.sh` covers each of these with an empty file system.
const COVERED: [&str; 4] = ["/opt", "/tmp", "/var/tmp", "/dev/shm"];
const SYSTEM_PATH: [&str; 5] = ["/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// The controller's `PATH`, and then the folders that every node needs.
fn program_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let ours = std::env::split_paths(&path).filter_map(|folder| std::path::absolute(folder).ok());
    // sshd's configuration has no way to write a line break, nor `PATH` a colon.
    let ours = ours.filter(|folder| !folder.to_string_lossy().contains(['\n', ':']));
    let all: indexmap::IndexSet<PathBuf> = ours.chain(SYSTEM_PATH.map(PathBuf::from)).collect();
    all.into_iter().collect()
}

/// The `PATH` of a node.
pub fn node_path() -> OsString {
    std::env::join_paths(program_folders()).expect("no folder has a colon")
}

/// The entries of the covered folders that hold the programs on the `PATH`, or `tests_folder`.
/// An entry is shared whole, since `/opt/pg/bin/postgres` needs `/opt/pg/lib` as well.
pub fn shared_entries(tests_folder: PathBuf) -> BTreeSet<PathBuf> {
    let mut wanted = Vec::new();
    for folder in program_folders().iter().chain([&tests_folder]) {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let needed = entries.filter(|entry| {
            entry.file_type().is_ok_and(|kind| kind.is_symlink() || is_covered(folder) && kind.is_file())
        });
        wanted.extend(needed.map(|entry| entry.path()).chain([folder.clone()]));
    }
    let link_targets: Vec<PathBuf> = wanted.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let entries = wanted.iter().chain(&link_targets).filter_map(|path| covered_entry(path));
    entries.filter(|entry| entry != Path::new(ROOT)).collect()
}

/// `/opt/pg` for `/opt/pg/bin`.
fn covered_entry(path: &Path) -> Option<PathBuf> {
    let is_entry = |entry: &&Path| entry.file_name().is_some() && entry.parent().is_some_and(is_covered);
    path.ancestors().find(is_entry).map(Path::to_owned)
}

fn is_covered(folder: &Path) -> bool {
    COVERED.iter().any(|covered| folder == Path::new(covered))
}
