//! TLS for the built-in clients. The server's certificate and name are always verified.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, DnsName, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::os::{Cluster, Node};

/// `true` for a server that this machine's own authorities vouch for, or a map of files.
#[derive(Clone, Default, JsonSchema)]
#[schemars(with = "Written", inline)]
pub struct TlsOption(Option<TlsFiles>);

/// The forms that the option takes, for its schema.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "serde's untagged enums hide what is wrong, so it is parsed by hand")]
enum Written {
    Switch(bool),
    Files(TlsFiles),
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "true, or a map with `ca`")]
struct TlsFiles {
    /// A PEM file of the authorities to trust. Default: this machine's.
    ca: Option<PathBuf>,
    /// A PEM file of the client's certificate, and any chain.
    cert: Option<PathBuf>,
    /// A PEM file of that certificate's private key.
    key: Option<PathBuf>,
    /// The name that every server's certificate must have. Default: its host's.
    server_name: Option<String>,
    /// The files are read once, not for each connection.
    #[serde(skip)]
    loaded: Arc<OnceLock<Arc<Credentials>>>,
}

/// Whom a client trusts, and who it is.
pub struct Credentials {
    pub authorities: Vec<CertificateDer<'static>>,
    /// The files of the certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub config: ClientConfig,
}

/// TLS to one server.
#[derive(Clone)]
pub struct Tls {
    pub credentials: Arc<Credentials>,
    /// What its certificate must name: a DNS name, or else the address that is connected to.
    pub server_name: String,
}

impl<'de> Deserialize<'de> for TlsOption {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let files: TlsFiles = match Value::deserialize(deserializer)? {
            Value::Bool(is_on) => return Ok(Self(is_on.then(TlsFiles::default))),
            files => serde_path_to_error::deserialize(files).map_err(D::Error::custom)?,
        };
        if files.cert.is_some() != files.key.is_some() {
            return Err(D::Error::custom("a client certificate needs both `cert` and `key`"));
        }
        if files.server_name.as_deref().is_some_and(|name| !is_dns_name(name)) {
            return Err(D::Error::custom("`server-name` takes a DNS name, such as db.example.com"));
        }
        Ok(Self(Some(files)))
    }
}

impl TlsOption {
    /// `None` if TLS is off.
    pub fn to(&self, cluster: &Cluster, node: &Node) -> Result<Option<Tls>> {
        let Some(files) = &self.0 else { return Ok(None) };
        let credentials = match files.loaded.get() {
            Some(credentials) => credentials.clone(),
            None => {
                let credentials = Arc::new(files.load(cluster.folder())?);
                files.loaded.get_or_init(|| credentials).clone()
            }
        };
        let server_name = files.server_name.as_deref().unwrap_or_else(|| host_name(node)).to_owned();
        Ok(Some(Tls { credentials, server_name }))
    }
}

impl TlsFiles {
    fn load(&self, folder: &Path) -> Result<Credentials> {
        let authorities = match &self.ca {
            Some(file) => certificates("ca", &folder.join(file))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        let authorities: Vec<_> =
            authorities.into_iter().filter(|it| roots.add(it.clone()).is_ok()).collect();
        ensure!(!roots.is_empty(), "there is no authority to trust; give `tls` a `ca` with its certificate");

        crate::os::choose_tls_provider();
        #[allow(deprecated, reason = "the default provider is the one that was just chosen")]
        let config = ClientConfig::builder().with_root_certificates(roots);
        let identity = self.cert.as_ref().zip(self.key.as_ref());
        let identity = identity.map(|(cert, key)| (folder.join(cert), folder.join(key)));
        let config = match &identity {
            Some((cert, key)) => config
                .with_client_auth_cert(certificates("cert", cert)?, private_key(key)?)
                .context("the `key` of `tls` does not go with its `cert`")?,
            None => config.with_no_client_auth(),
        };
        Ok(Credentials { authorities, identity, config })
    }
}

fn read(option: &str, file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}, the `{option}` of `tls`", file.display()))
}

fn certificates(option: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(option, file)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => bail!("{}, the `{option}` of `tls`, must hold certificates in PEM", file.display()),
    }
}

/// The parser's own error is left out, since it may quote the key.
fn private_key(file: &Path) -> Result<PrivateKeyDer<'static>> {
    let problem = || format!("{}, the `key` of `tls`, must hold an unencrypted key in PEM", file.display());
    PrivateKeyDer::from_pem_slice(&read("key", file)?).ok().with_context(problem)
}

fn is_dns_name(name: &str) -> bool {
    DnsName::try_from(name).is_ok()
}

/// The name that the user knows `node` by. Once chaos has logged in, it connects to an IP address instead.
fn host_name(node: &Node) -> &str {
    let (given, host) = (&node.endpoint().given, &node.endpoint().hostname);
    let name = given.client_address.as_ref().or(given.address.as_ref()).unwrap_or(host);
    if is_dns_name(name) { name } else { node.client_address() }
}

/// For a driver that takes the name to verify as its host, and so must be told where to connect.
pub async fn addresses(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, port)).await.with_context(|| format!("cannot find {host}"))?.collect())
}
