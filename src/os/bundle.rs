//! What `from` holds: single programs, or whole installations whose programs need the files around them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::fetch;

/// Where programs are, below the top of an installation.
const PROGRAM_FOLDERS: [&str; 4] = ["", "bin", "sbin", "scripts"];
/// A program with one of these beside it needs what is in them.
const LIBRARY_FOLDERS: [&str; 5] = ["lib", "lib64", "libs", "libexec", "share"];
const MAX_BYTES: u64 = 8 << 30;
const MAX_FILES: usize = 200_000;

/// A file or a folder on this machine, which goes to a node as a whole.
#[derive(Debug)]
pub struct Bundle {
    pub path: PathBuf,
    /// Whether it is a folder, and not one program.
    pub is_installation: bool,
    /// The programs that are taken from it, by their paths within it.
    pub programs: Vec<PathBuf>,
}

/// The top of the installation that `program` belongs to, if it belongs to one.
pub fn installation_of(program: &Path, exists: impl Fn(&Path) -> bool) -> Option<&Path> {
    let folder = program.parent()?;
    let is_in_bin = PROGRAM_FOLDERS[1..].iter().any(|name| folder.ends_with(name));
    let top = if is_in_bin { folder.parent()? } else { folder };
    let has_libraries = LIBRARY_FOLDERS.iter().any(|name| exists(&top.join(name)));
    // A checkout builds into `bin` too, and its sources are of no use on a node.
    (has_libraries || is_in_bin && !exists(&top.join(".git"))).then_some(top)
}

/// Takes each program from the first of `places` that has it, and leaves out those that none has.
/// A place is a folder or a program. The folder of the tests file is never uploaded whole.
pub fn gather(programs: &[String], places: &[PathBuf], tests_folder: &Path) -> Vec<Bundle> {
    let holds_tests = |place: &Path| match (place.canonicalize(), tests_folder.canonicalize()) {
        (Ok(place), Ok(tests_folder)) => tests_folder.starts_with(place),
        _ => false,
    };
    let mut bundles: Vec<Bundle> = Vec::new();
    for name in programs {
        let Some((place, file)) = places.iter().find_map(|place| Some((place, find(name, place)?))) else {
            continue;
        };
        let top = installation_of(&file, Path::exists).filter(|top| top == place && !holds_tests(top));
        let Some(top) = top else {
            bundles.push(Bundle { path: file, is_installation: false, programs: vec![name.into()] });
            continue;
        };
        let within = file.strip_prefix(top).expect("it was found there").to_owned();
        match bundles.iter_mut().find(|bundle| bundle.path == top) {
            Some(bundle) => bundle.programs.push(within),
            None => bundles.push(Bundle { path: top.into(), is_installation: true, programs: vec![within] }),
        }
    }
    bundles
}

fn find(name: &str, place: &Path) -> Option<PathBuf> {
    let within = PROGRAM_FOLDERS.iter().map(|folder| place.join(folder).join(name));
    within.chain([place.to_owned()]).find(|file| file.ends_with(name) && file.is_file())
}

impl Bundle {
    /// The file to send, and a checksum that changes with it. An installation is sent as a tar
    /// archive, which is made once and kept in the cache.
    pub fn pack(&self) -> Result<(PathBuf, String)> {
        if !self.is_installation {
            return Ok((self.path.clone(), fetch::sha256(&self.path)?));
        }
        let unreadable = || format!("cannot read the installation {}", self.path.display());
        let top = self.path.canonicalize().with_context(unreadable)?;
        let files = list(&top).with_context(unreadable)?;
        let stamp = |(path, it): &(PathBuf, fs::Metadata)| {
            format!("{path:?} {} {} {} {}\n", it.mode(), it.len(), it.ctime(), it.ctime_nsec())
        };
        let checksum = fetch::sha256_of_text(&files.iter().map(stamp).collect::<String>());
        let pack = |file: &File| write_archive(&top, &files, file).with_context(unreadable);
        Ok((fetch::latest_archive(&top, &checksum, pack)?, checksum))
    }
}

/// All that is below `top`, each folder before its contents. Hidden files at the top, such as
/// `.git` and `.env`, are the user's own.
pub fn list(top: &Path) -> Result<Vec<(PathBuf, fs::Metadata)>> {
    let (mut found, mut folders, mut bytes) = (Vec::new(), vec![top.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
            if folder == top && path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.') {
                continue;
            }
            bytes += metadata.len();
            ensure!(
                bytes <= MAX_BYTES && found.len() < MAX_FILES,
                "it is past the limit of 8 GiB and {MAX_FILES} files; to take only the programs, name its `bin` folder"
            );
            if metadata.is_dir() {
                folders.push(path.clone());
            }
            found.push((path, metadata));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

/// Every file in it can be read by anybody, since servers may run as nobody.
fn write_archive(top: &Path, files: &[(PathBuf, fs::Metadata)], into: &File) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::new(into));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    for (path, metadata) in files {
        let name = path.strip_prefix(top).expect("it was found there");
        let target = metadata.is_symlink().then(|| path.canonicalize().ok()).flatten();
        if let Some(target) = target.as_ref().and_then(|target| target.strip_prefix(top).ok()) {
            // The installation will be somewhere else, so the link is made relative.
            let up: PathBuf = name.components().skip(1).map(|_| "..").collect();
            let mut header = tar::Header::new_gnu();
            header.set_metadata_in_mode(metadata, tar::HeaderMode::Deterministic);
            archive.append_link(&mut header, name, Path::new(".").join(up).join(target))?;
        } else if metadata.is_dir() || path.is_file() {
            // In place of a link to a file outside goes that file.
            archive.append_path_with_name(path, name)?;
        }
    }
    archive.into_inner()?.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is uploaded for the program `db` out of `from`, once `files` have been made.
    fn uploaded(files: &str, from: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        for file in files.split(' ').chain(["tests/tests.yaml"]).map(|file| folder.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, "")).unwrap();
        }
        let bundles = gather(&["db".into()], &[folder.path().join(from)], &folder.path().join("tests"));
        bundles.iter().map(|it| it.path.strip_prefix(&folder).unwrap().to_str().unwrap()).collect()
    }

    #[test]
    fn an_installation_goes_whole_and_a_folder_of_other_things_does_not() {
        assert_eq!(uploaded("a/bin/db a/etc/db.conf", "a"), "a");
        assert_eq!(uploaded("a/db a/lib/db.jar", "a"), "a");
        assert_eq!(uploaded("a/db a/notes.txt", "a"), "a/db");
        assert_eq!(uploaded("a/bin/db a/lib/db.so", "a/bin"), "a/bin/db");
        assert_eq!(uploaded("a/bin/db a/lib/db.so", "a/bin/db"), "a/bin/db");
        assert_eq!(uploaded("a/bin/db a/.git/HEAD", "a"), "a/bin/db");
        assert_eq!(uploaded("tests/bin/db tests/lib/client.py", "tests"), "tests/bin/db");
        assert_eq!(uploaded("a/other", "a"), "");
    }
}
