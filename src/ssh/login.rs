//! Connecting, and offering keys from the agent and from files.

use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use russh::client::{self, AuthResult, Config, Handle};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, HashAlg, PrivateKeyWithHashAlg, PublicKey};
use tokio::sync::Semaphore;

use super::{Endpoint, HostKeyCheck};

type Connection = Handle<HostKeyCheck>;

/// All nodes may be behind one jump host, whose sshd turns away logins at random from ten at once.
static THROUGH_A_PROXY: Semaphore = Semaphore::const_new(6);

pub async fn log_in(endpoint: &Endpoint) -> Result<Connection> {
    let connected = connect(endpoint).await.map_err(|error| explain_hang_up(error, endpoint));
    let mut connection = connected.with_context(|| format!("cannot connect to {endpoint} over SSH"))?;
    let mut tried = Vec::new();
    if offer_agent_keys(&mut connection, endpoint, &mut tried).await
        || offer_key_files(&mut connection, endpoint, &mut tried).await
    {
        return Ok(connection);
    }
    bail!(
        "cannot log in to {endpoint}. Tried: {}. Set the host's `user` and `key`, or add its key to the SSH agent",
        if tried.is_empty() { "no key".to_owned() } else { tried.join(", ") }
    )
}

fn explain_hang_up(error: anyhow::Error, endpoint: &Endpoint) -> anyhow::Error {
    let has_hung_up = match error.downcast_ref() {
        Some(russh::Error::IO(error)) => matches!(error.kind(), ConnectionReset | BrokenPipe),
        other => matches!(other, Some(russh::Error::Disconnect)),
    };
    match &endpoint.proxy_command {
        _ if !has_hung_up => error,
        Some(proxy) => anyhow!("its proxy ended, which must work without asking anything: {proxy}"),
        None => anyhow!(
            "it hung up. sshd does so past its MaxStartups, and for a while after failed logins (PerSourcePenalties)"
        ),
    }
}

async fn connect(endpoint: &Endpoint) -> Result<Connection> {
    let check = HostKeyCheck::new(endpoint).await?;
    let mut config = Config::default();
    config.nodelay = true;
    config.keepalive_interval = Some(Duration::from_secs(5));
    config.keepalive_max = 3;
    check.prefer_recorded(config.preferred.key.to_mut());
    // AES-GCM has hardware support nearly everywhere, which large uploads feel.
    config.preferred.cipher.to_mut().sort_by_key(|cipher| *cipher != russh::cipher::AES_256_GCM);
    let config = Arc::new(config);

    let Some(proxy) = &endpoint.proxy_command else {
        return client::connect(config, (endpoint.hostname.as_str(), endpoint.port), check).await;
    };
    let _turn = THROUGH_A_PROXY.acquire().await?;
    // In its own process group, so that Ctrl-C leaves us a way to heal the node.
    let mut proxy = tokio::process::Command::new("sh")
        .args(["-c", proxy])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (from, to) = proxy.stdout.take().zip(proxy.stdin.take()).context("the proxy has no pipes")?;
    client::connect_stream(config, tokio::io::join(from, to), check).await
}

async fn offer_agent_keys(connection: &mut Connection, endpoint: &Endpoint, tried: &mut Vec<String>) -> bool {
    let Some(socket) = &endpoint.agent else { return false };
    let Ok(mut agent) = AgentClient::connect_uds(socket).await else {
        tried.push(format!("the agent at {} (no answer)", socket.display()));
        return false;
    };
    let named: Vec<PublicKey> = endpoint.keys.iter().filter_map(|file| public_half(file)).collect();
    let is_named = |key: &PublicKey| named.iter().any(|named| named.key_data() == key.key_data());
    let mut offers = Vec::new();
    for identity in agent.request_identities().await.unwrap_or_default() {
        if let AgentIdentity::PublicKey { key, comment } = identity
            && (is_named(&key) || !endpoint.keys_only)
        {
            offers.push((key, comment));
        }
    }
    // sshd hangs up after six wrong keys.
    offers.sort_by_key(|(key, _)| !is_named(key));
    for (key, comment) in offers {
        if connection.is_closed() {
            break;
        }
        let hash = signature_hash(connection, &key).await;
        let answer = connection.authenticate_publickey_with(&endpoint.user, key, hash, &mut agent).await;
        let Some(outcome) = refusal(answer) else { return true };
        tried.push(format!("the agent's key `{comment}` ({outcome})"));
    }
    false
}

async fn offer_key_files(connection: &mut Connection, endpoint: &Endpoint, tried: &mut Vec<String>) -> bool {
    let none_exists = !endpoint.keys.iter().any(|file| file.exists());
    for file in endpoint.keys.iter().filter(|file| none_exists || file.exists()) {
        let outcome = match keys::load_secret_key(file, None) {
            Err(_) if none_exists => "no such file".to_owned(),
            Err(keys::Error::KeyIsEncrypted) => "has a passphrase; use ssh-add".to_owned(),
            Err(error) => error.to_string(),
            Ok(_) if connection.is_closed() => "not offered".to_owned(),
            Ok(key) => {
                let hash = signature_hash(connection, key.public_key()).await;
                let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
                let answer = connection.authenticate_publickey(&endpoint.user, key).await;
                let Some(outcome) = refusal(answer) else { return true };
                outcome
            }
        };
        tried.push(format!("{} ({outcome})", file.display()));
    }
    false
}

/// Why an offer did not end the login, unless it did.
fn refusal(answer: Result<AuthResult, impl Into<anyhow::Error>>) -> Option<String> {
    Some(match answer.map_err(Into::into) {
        Ok(AuthResult::Success) => return None,
        Ok(AuthResult::Failure { partial_success: true, .. }) => "accepted, but not enough".to_owned(),
        Ok(AuthResult::Failure { remaining_methods, .. }) if !remaining_methods.is_empty() => {
            "refused".to_owned()
        }
        // What russh makes of a lost connection.
        Ok(_) => "sshd hung up, as it does after MaxAuthTries keys".to_owned(),
        Err(error) => error.to_string(),
    })
}

/// Left alone, RSA signs with SHA-1, which current servers refuse.
async fn signature_hash(connection: &Connection, key: &PublicKey) -> Option<HashAlg> {
    if !key.algorithm().is_rsa() {
        return None;
    }
    connection.best_supported_rsa_hash().await.ok().flatten().unwrap_or(Some(HashAlg::Sha256))
}

/// `file` may be the public key itself, or have it beside it. OpenSSH's own format shows it even
/// under a passphrase.
fn public_half(file: &Path) -> Option<PublicKey> {
    let private = std::fs::read(file).ok().and_then(|bytes| keys::PrivateKey::from_openssh(bytes).ok());
    let public = || {
        [file.to_owned(), file.with_added_extension("pub")]
            .iter()
            .find_map(|file| PublicKey::read_openssh_file(file).ok())
    };
    private.map(|key| key.public_key().clone()).or_else(public)
}
