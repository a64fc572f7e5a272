//! The passwords and tokens that this process knows, so that nothing it prints or stores holds them.
//!
//! They are masked by value, because a server may repeat one anywhere: in a log, an error or a version.

use std::borrow::Cow;
use std::sync::RwLock;

use anyhow::{Context, Result};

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
