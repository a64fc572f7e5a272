//! The passwords and tokens that this process knows, so that nothing it prints or stores holds them.
//!
//! They are masked by value, because a server may repeat one anywhere: in a log, an error or a version.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;
use std::sync::RwLock;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use bstr::io::BufReadExt;

/// What stands in a secret's place.
pub const MASK: &str = "(hidden)";

/// The longest first, so that no secret is left half masked by another that it contains.
static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// From now on, [`mask`] hides `secret`.
pub fn remember(secret: &str) {
    let mut known = KNOWN.write().unwrap();
    if !secret.is_empty() && !known.iter().any(|other| other == secret) {
        known.push(secret.to_owned());
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Reads a secret from an environment variable, and remembers it.
pub fn from_env(name: &str) -> Result<String> {
    // The error does not quote the name, in case the secret itself was written there.
    let secret = std::env::var(name).ok().context("the environment variable is not set")?;
    remember(&secret);
    Ok(secret)
}

/// `text` without any known secret.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for secret in KNOWN.read().unwrap().iter() {
        if text.contains(secret) {
            text = text.replace(secret, MASK).into();
        }
    }
    text
}

/// Masks every file in `folder`, a line at a time.
pub fn mask_files(folder: &Path) -> Result<()> {
    let known = KNOWN.read().unwrap().clone();
    if known.is_empty() || !folder.exists() {
        return Ok(());
    }
    let mask_all = || -> io::Result<()> {
        for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
            let mut masked = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
            BufReader::new(File::open(entry.path())?).for_byte_line_with_terminator(|line| {
                let hide = |line: Vec<u8>, secret: &String| line.replace(secret, MASK);
                masked.write_all(&known.iter().fold(line.to_owned(), hide)).map(|()| true)
            })?;
            let permissions = entry.metadata()?.permissions();
            masked.into_inner()?.persist(entry.path())?.set_permissions(permissions)?;
        }
        Ok(())
    };
    mask_all().with_context(|| format!("cannot mask the secrets in {}", folder.display()))
}
