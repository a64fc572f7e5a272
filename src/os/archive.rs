//! Takes programs out of a tar archive, wherever in it they are.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

/// Puts `programs` side by side in the folder `into`, with the files that they are links to.
pub fn extract(archive: &Path, programs: &[String], into: &Path) -> io::Result<()> {
    let mut extraction = Extraction { wanted: programs.to_vec(), into, ranks: HashMap::new() };
    loop {
        let wanted_before = extraction.wanted.len();
        extraction.scan(&mut File::open(archive)?, true)?;
        // What a link leads to may have come before it.
        if extraction.wanted.len() == wanted_before {
            return Ok(());
        }
    }
}

struct Extraction<'a> {
    wanted: Vec<String>,
    into: &'a Path,
    /// Of each file taken, whether it was executable, in a `bin`, and no link. Start scripts and
    /// shell completions often have the name of their program.
    ranks: HashMap<String, [bool; 3]>,
}

impl Extraction<'_> {
    fn scan(&mut self, archive: &mut dyn Read, descend: bool) -> io::Result<()> {
        let mut archive = BufReader::new(archive);
        let is_gzipped = archive.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let archive: Box<dyn Read> =
            if is_gzipped { Box::new(MultiGzDecoder::new(archive)) } else { Box::new(archive) };
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry?;
            let name = file_name(&entry.path()?);
            // TiDB's bundle is an archive of archives. macOS's tar keeps a file's attributes in `._NAME`.
            let is_archive = name.ends_with(".tar.gz") && !name.starts_with("._");
            if self.wanted.contains(&name) {
                self.take(entry, name)?;
            } else if descend && is_archive && entry.header().entry_type().is_file() {
                self.scan(&mut entry, false)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, mut entry: tar::Entry<impl Read>, name: String) -> io::Result<()> {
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
    fn a_bundle_made_on_a_mac_is_read() {
        let files = "echo real >bin/db; tar czf db.tar.gz bin; echo attributes >._db.tar.gz";
        assert_eq!(extracted(files, "._db.tar.gz db.tar.gz", ["db"]), [Some("real".to_owned())]);
    }
}
