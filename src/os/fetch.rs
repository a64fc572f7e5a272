//! Downloads and unpacks programs, into the controller's cache.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{self, SHA256};

use super::{Activity, Observer, archive, http_client};

pub fn is_url(source: &str) -> bool {
    source.starts_with("http://") || source.starts_with("https://")
}

/// A URL without its password and query, which may be secrets.
pub fn public_url(url: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(url) else { return "a malformed URL".to_owned() };
    url.set_password(None).and(url.set_username("")).ok();
    url.set_query(None);
    url.into()
}

fn cache() -> Result<PathBuf> {
    let own = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = own.unwrap_or_else(|| crate::ssh::expand_home("~/.cache")).join("chaos");
    let remedy = || format!("cannot make the cache {}; set XDG_CACHE_HOME", folder.display());
    fs::create_dir_all(&folder).with_context(remedy)?;
    Ok(folder)
}

fn cache_entry(kind: &str, key: &str) -> Result<PathBuf> {
    Ok(cache()?.join(format!("{kind}-{}", &sha256_of_text(key)[..24])))
}

pub fn sha256_of_text(text: &str) -> String {
    hex::encode(digest::digest(&SHA256, text.as_bytes()))
}

pub fn sha256(file: &Path) -> Result<String> {
    let hash = || -> io::Result<String> {
        let (mut file, mut hash, mut buffer) =
            (File::open(file)?, digest::Context::new(&SHA256), vec![0; 1 << 18]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(hex::encode(hash.finish())),
                length => hash.update(&buffer[..length]),
            }
        }
    };
    hash().with_context(|| format!("cannot read {}", file.display()))
}

/// Returns the file's checksum, which must be `expected` if that is given.
pub fn verify(file: &Path, shown_as: &str, expected: Option<&str>) -> Result<String> {
    let actual = sha256(file)?;
    if let Some(expected) = expected.filter(|expected| !expected.eq_ignore_ascii_case(&actual)) {
        bail!("{shown_as} has the SHA-256 checksum {actual}, not {expected}; check `from` and `sha256`");
    }
    Ok(actual)
}

/// Only a whole download with the right checksum enters the cache.
pub async fn download(url: &str, sha256: Option<&str>, observer: &Observer) -> Result<PathBuf> {
    let shown = public_url(url);
    let folder = cache_entry("download", &format!("{url} {sha256:?}"))?;
    let cached = folder.join(shown.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("file"));
    if cached.exists() {
        return Ok(cached);
    }
    fs::create_dir_all(&folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
    let transfer = async {
        let patience = Duration::from_secs(30);
        // A referer would show the query, which may be a secret, to wherever a redirect leads.
        let client = http_client().referer(false).connect_timeout(patience).read_timeout(patience).build()?;
        let response = client.get(url).send().await.and_then(|response| response.error_for_status());
        let mut response = response.map_err(reqwest::Error::without_url)?;
        let (mut bytes, total) = (0, response.content_length());
        observer(Activity::Download { url: shown.clone(), bytes, total });
        while let Some(chunk) = response.chunk().await.context("the transfer was cut off")? {
            partial.write_all(&chunk)?;
            bytes += chunk.len() as u64;
            observer(Activity::Download { url: shown.clone(), bytes, total });
        }
        anyhow::Ok(())
    };
    transfer.await.with_context(|| format!("cannot download {shown} (`from` also takes a local copy)"))?;
    verify(partial.path(), &shown, sha256)?;
    partial.persist(&cached)?;
    Ok(cached)
}

/// Unpacks a tar archive into the cache. Returns the folder of the installation that it holds, if
/// any, and then one with the `programs` that are anywhere in it.
pub fn unpack(archive: &Path, checksum: &str, programs: &[String]) -> Result<[PathBuf; 2]> {
    let folder = cache_entry("unpacked", &format!("{checksum} {programs:?}"))?;
    let parts = |folder: &Path| ["installation", "programs"].map(|part| folder.join(part));
    if !folder.exists() {
        let partial = tempfile::tempdir_in(cache()?)?;
        let [installation, loose] = parts(partial.path());
        let unpack = || {
            fs::create_dir(&loose)?;
            let top = archive::extract(archive, programs, &loose)?;
            top.map_or(Ok(()), |top| archive::extract_folder(archive, &top, &installation))
        };
        unpack().with_context(|| {
            format!("cannot unpack {}, which must be a .tar or .tar.gz", archive.display())
        })?;
        // Another run may have been quicker.
        let renamed = fs::rename(partial.path(), &folder);
        ensure!(folder.exists(), "cannot write {}: {renamed:?}", folder.display());
    }
    Ok(parts(&folder))
}

/// The archive of `folder` as it is at `checksum`, which `pack` writes if the cache lacks it. It
/// replaces those of the folder's earlier states.
pub fn latest_archive(folder: &Path, checksum: &str, pack: impl Fn(&File) -> Result<()>) -> Result<PathBuf> {
    let shelf = cache_entry("packed", &folder.to_string_lossy())?;
    let archive = shelf.join(format!("{checksum}.tar"));
    if !archive.exists() {
        let partial = tempfile::NamedTempFile::new_in(cache()?)?;
        pack(partial.as_file())?;
        fs::create_dir_all(&shelf)?;
        for earlier in fs::read_dir(&shelf)?.flatten().filter(|entry| entry.path() != archive) {
            fs::remove_file(earlier.path()).ok();
        }
        partial.persist(&archive)?;
    }
    Ok(archive)
}
