//! A new host key is recorded, and a changed one is refused.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use ring::hmac;
use russh::keys::known_hosts::learn_known_hosts_path;
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate, parse_public_key_base64};

use super::Endpoint;

const DEFAULT_PORT: u16 = 22;

pub struct HostKeyCheck {
    endpoint: Endpoint,
    recorded: Vec<(PathBuf, PublicKey)>,
    revoked: Vec<(PathBuf, PublicKey)>,
}

impl HostKeyCheck {
    pub async fn new(endpoint: &Endpoint) -> Result<Self> {
        let (name, mut recorded, mut revoked) = (recorded_as(endpoint), Vec::new(), Vec::new());
        for file in endpoint.known_hosts.iter().chain(&endpoint.system_known_hosts) {
            let unreadable = || format!("cannot read the keys of {name} in {}", file.display());
            for line in lines_about(&name, file).await.with_context(unreadable)?.lines() {
                let (keys, key) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                    ["@revoked", _, _, key, ..] => (&mut revoked, key),
                    [hosts, _, key, ..] if !hosts.starts_with(['@', '#']) => (&mut recorded, key),
                    _ => continue,
                };
                keys.extend(parse_public_key_base64(key).map(|key| (file.clone(), key)));
            }
        }
        Ok(Self { endpoint: endpoint.clone(), recorded, revoked })
    }

    /// Puts the kinds on record first, so that a host with several keys shows one that we know.
    pub fn prefer_recorded(&self, algorithms: &mut [Algorithm]) {
        let same_kind = |a: &Algorithm, b: Algorithm| *a == b || (a.clone().is_rsa() && b.is_rsa());
        algorithms.sort_by_key(|a| !self.recorded.iter().any(|(_, key)| same_kind(a, key.algorithm())));
    }
}

impl russh::client::Handler for HostKeyCheck {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else { return Ok(false) };
        let is_offered = |(_, known): &&(PathBuf, PublicKey)| known.key_data() == key.key_data();
        if let Some((file, _)) = self.revoked.iter().find(is_offered) {
            bail!("its host key is revoked in {}", file.display());
        }
        if self.recorded.iter().any(|known| is_offered(&known)) {
            return Ok(true);
        }
        let name = recorded_as(&self.endpoint);
        if let Some((file, _)) = self.recorded.first() {
            let remedy = shlex::try_join(["ssh-keygen", "-R", &name, "-f", &file.to_string_lossy()])?;
            bail!(
                "its host key has changed, to {}. If the machine was rebuilt, forget the old key: {remedy}",
                key.fingerprint(Default::default())
            );
        }
        ensure!(
            !self.endpoint.refuse_new_key,
            "its host key is new and StrictHostKeyChecking is on; add the key to known_hosts"
        );
        let Some(file) = self.endpoint.known_hosts.first() else { return Ok(true) };
        let name = if self.endpoint.hash_known_hosts { hashed(&name) } else { name };
        // Nodes log in side by side, and a line takes several writes.
        static ONE_WRITER: Mutex<()> = Mutex::new(());
        let _writing = ONE_WRITER.lock();
        learn_known_hosts_path(&name, DEFAULT_PORT, key, file)
            .with_context(|| format!("cannot record its host key in {}", file.display()))?;
        Ok(true)
    }
}

/// The host's name in a `known_hosts` file.
fn recorded_as(Endpoint { host_key_alias, hostname, port, .. }: &Endpoint) -> String {
    match host_key_alias {
        Some(alias) => alias.clone(),
        None if *port == DEFAULT_PORT => hostname.clone(),
        None => format!("[{hostname}]:{port}"),
    }
}

/// As under `HashKnownHosts`, which keeps the file from telling where its owner logs in.
fn hashed(name: &str) -> String {
    let salt: [u8; 20] = std::array::from_fn(|_| fastrand::u8(..));
    let hash = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash))
}

/// Asked of OpenSSH, because russh's reader knows no patterns, markers or tabs.
async fn lines_about(name: &str, file: &Path) -> Result<String> {
    if !file.is_file() {
        return Ok(String::new());
    }
    let mut search = tokio::process::Command::new("ssh-keygen");
    let found =
        search.args(["-F", name, "-f"]).arg(file).output().await.context("cannot run `ssh-keygen`")?;
    // 1 is for none.
    ensure!(matches!(found.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&found.stderr).trim());
    Ok(String::from_utf8_lossy(&found.stdout).into_owned())
}
