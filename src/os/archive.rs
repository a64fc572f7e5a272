//! Takes programs out of a tar archive, wherever in it they are, and the installation around them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::bundle;

/// Puts `programs` side by side in the folder `into`, with the files that they are links to. Returns
/// the folder in the archive that is their installation, if there is one.
pub fn extract(archive: &Path, programs: &[String], into: &Path) -> io::Result<Option<PathBuf>> {
    let (ranks, origins, folders) = Default::default();
    let mut extraction = Extraction { wanted: programs.to_vec(), into, ranks, origins, folders };
    let mut wanted_before = 0;
    // What a link leads to may have come before it.
    while wanted_before < extraction.wanted.len() {
        wanted_before = extraction.wanted.len();
        extraction.scan(&mut File::open(archive)?, true)?;
    }
    let mut origins = programs.iter().filter_map(|name| extraction.origins.get(name));
    let is_folder = |path: &Path| extraction.folders.contains(path);
    Ok(origins.find_map(|program| bundle::installation_of(program, is_folder)).map(Path::to_owned))
}

/// Makes `into` of the archive's `folder`.
pub fn extract_folder(archive: &Path, folder: &Path, into: &Path) -> anyhow::Result<()> {
    let scratch = tempfile::tempdir_in(into.parent().unwrap_or(into))?;
    let all = scratch.path().join("all");
    fs::create_dir(&all)?;
    for entry in open(File::open(archive)?)?.entries()? {
        let mut entry = entry?;
        // Folders are made as they are needed, so that none is too read-only to fill or to remove.
        if !entry.header().entry_type().is_dir() {
            entry.unpack_in(&all)?;
        }
    }
    let top = all.canonicalize()?.join(folder);
    anyhow::ensure!(top.canonicalize()? == top, "{} is a link", folder.display());
    fs::rename(top, into)?;
    // A link that leads out of it would put a file of this machine on the nodes.
    let into = into.canonicalize()?;
    for (path, _) in bundle::list(&into)?.iter().filter(|(_, metadata)| metadata.is_symlink()) {
        if !path.canonicalize().is_ok_and(|target| target.starts_with(&into)) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn open<'a>(archive: impl Read + 'a) -> io::Result<tar::Archive<Box<dyn Read + 'a>>> {
    let mut archive = BufReader::new(archive);
    let is_gzipped = archive.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(tar::Archive::new(if is_gzipped { Box::new(MultiGzDecoder::new(archive)) } else { Box::new(archive) }))
}

struct Extraction<'a> {
    wanted: Vec<String>,
    into: &'a Path,
    /// Of each file taken, whether it was executable, in a `bin`, and no link. Start scripts and
    /// shell completions often have the name of their program.
    ranks: HashMap<String, [bool; 3]>,
    /// Where each file taken was, unless in an archive inside the archive.
    origins: HashMap<String, PathBuf>,
    /// Every folder that holds something.
    folders: HashSet<PathBuf>,
}

impl Extraction<'_> {
    fn scan(&mut self, archive: &mut dyn Read, descend: bool) -> io::Result<()> {
        for entry in open(archive)?.entries()? {
            let mut entry = entry?;
            let path: PathBuf =
                entry.path()?.components().filter(|it| matches!(it, Component::Normal(_))).collect();
            let name = file_name(&path);
            if descend {
                self.folders.extend(path.ancestors().skip(1).map(Path::to_owned));
            }
            // TiDB's bundle is an archive of archives. macOS's tar keeps a file's attributes in `._NAME`.
            let is_archive = name.ends_with(".tar.gz") && !name.starts_with("._");
            if self.wanted.contains(&name) {
                self.take(entry, name, descend.then_some(path))?;
            } else if descend && is_archive && entry.header().entry_type().is_file() {
                self.scan(&mut entry, false)?;
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        mut entry: tar::Entry<impl Read>,
        name: String,
        origin: Option<PathBuf>,
    ) -> io::Result<()> {
        let target = match entry.header().entry_type() {
            EntryType::Regular | EntryType::GNUSparse => None,
            EntryType::Symlink | EntryType::Link => entry.link_name()?.map(|target| file_name(&target)),
            _ => return Ok(()),
        };
        let is_in_bin = entry.path()?.parent().is_some_and(|folder| file_name(folder).ends_with("bin"));
        let rank = [entry.header().mode()? & 0o111 != 0, is_in_bin, target.is_none()];
        let leads_nowhere = target.as_ref().is_some_and(|target| target.is_empty() || *target == name);
        if leads_nowhere || self.ranks.get(&name) >= Some(&rank) {
            return Ok(());
        }
        let file = self.into.join(&name);
        self.origins.remove(&name);
        self.origins.extend(origin.map(|origin| (name.clone(), origin)));
        self.ranks.insert(name, rank);
        fs::remove_file(&file).ok();
        // A link keeps only its target's name, and so cannot lead out of the folder.
        let Some(target) = target else { return entry.unpack(file).map(drop) };
        std::os::unix::fs::symlink(&target, file)?;
        if !self.wanted.contains(&target) {
            self.wanted.push(target);
        }
        Ok(())
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `programs` hold, out of the archive that the real tar makes of `members` after `script`.
    fn extracted<const N: usize>(script: &str, members: &str, programs: [&str; N]) -> [Option<String>; N] {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("mkdir bin etc lib out; {script}; tar cf all.tar {members}");
        let mut sh = std::process::Command::new("sh");
        assert!(sh.args(["-ec", &script]).current_dir(&folder).status().unwrap().success());
        let out = folder.path().join("out");
        extract(&folder.path().join("all.tar"), &programs.map(str::to_owned), &out).unwrap();
        programs.map(|name| fs::read_to_string(out.join(name)).ok().map(|text| text.trim().to_owned()))
    }

    #[test]
    fn a_program_wins_over_its_namesakes() {
        let files = "for folder in bin etc lib; do echo $folder >$folder/db; done; chmod +x bin/db etc/db";
        for members in ["bin etc lib", "lib etc bin"] {
            assert_eq!(extracted(files, members, ["db"]), [Some("bin".to_owned())]);
        }
        let files = "ln -s lib db; echo real >lib/db; chmod +x lib/db; ln -s .. bin/db";
        assert_eq!(extracted(files, "db bin lib", ["db"]), [Some("real".to_owned())]);
    }

    #[test]
    fn links_are_followed_within_the_archive_only() {
        let files = "echo real >lib/db-1; ln lib/db-1 bin/hard; ln -s ../lib/db-1 bin/db; ln -s db bin/soft
                     ln -s /etc/passwd bin/away; ln -s round bin/round";
        let real = || Some("real".to_owned());
        assert_eq!(
            extracted(files, "lib bin", ["hard", "soft", "away", "round"]),
            [real(), real(), None, None]
        );
    }

    #[test]
    fn an_installation_is_unpacked_whole_without_its_links_to_this_machine() {
        let folder = tempfile::tempdir().unwrap();
        let script =
            "mkdir -p db-1/bin db-1/lib out; echo program >db-1/bin/db; echo library >db-1/lib/db.so.1
                      ln -s db.so.1 db-1/lib/db.so; echo private >outside; ln -s $PWD/outside db-1/lib/away
                      tar czf all.tgz ./db-1";
        let mut sh = std::process::Command::new("sh");
        assert!(sh.args(["-ec", script]).current_dir(&folder).status().unwrap().success());
        let [archive, out, whole] = ["all.tgz", "out", "whole"].map(|name| folder.path().join(name));
        let top = extract(&archive, &["db".into()], &out).unwrap().unwrap();
        assert_eq!(top, Path::new("db-1"));
        extract_folder(&archive, &top, &whole).unwrap();
        assert_eq!(fs::read_to_string(whole.join("lib/db.so")).unwrap(), "library\n");
        assert!(!whole.join("lib/away").exists());
    }

    #[test]
    fn a_bundle_made_on_a_mac_is_read() {
        let files = "echo real >bin/db; tar czf db.tar.gz bin; echo attributes >._db.tar.gz";
        assert_eq!(extracted(files, "._db.tar.gz db.tar.gz", ["db"]), [Some("real".to_owned())]);
    }
}
