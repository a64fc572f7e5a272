//! The options of `client: etcd`.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{Ports, password};
use crate::client::etcd::{Gateway, Reads};
use crate::client::tls::TlsOption;
use crate::options::Text;
use crate::os::{Cluster, Node};

pub const PORT: u16 = 2379;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a map of options")]
pub struct EtcdServer {
    /// One for all nodes, or one for each. Default: 2379.
    pub port: Ports,
    /// The user to log in as, where etcd has authentication on. Default: none.
    user: Option<Text>,
    /// The environment variable that holds that user's password.
    password_env: Option<String>,
    /// Connects with TLS. Default: false.
    pub tls: TlsOption,
    /// Default: linearizable.
    pub reads: Option<Reads>,
}

impl EtcdServer {
    pub fn or(&self, defaults: &Self) -> Self {
        Self { port: self.port.or(&defaults.port), reads: self.reads.or(defaults.reads), ..self.clone() }
    }

    /// The user and the password.
    pub fn account(&self) -> Result<Option<(&Text, String)>> {
        ensure!(
            self.user.is_some() == self.password_env.is_some(),
            "etcd's login needs both `user` and `password-env`"
        );
        Ok(self.user.as_ref().zip(password(self.password_env.as_deref())?))
    }

    pub async fn open(&self, cluster: &Cluster, node: &Node) -> Result<Gateway> {
        let (host, port) = (node.client_address(), self.port.of(cluster, node, PORT)?);
        let mut gateway = match self.tls.to(cluster, node)? {
            Some(tls) => Gateway::secure(host, port, &tls).await?,
            None => Gateway::plain(host, port)?,
        };
        if let Some((user, password)) = self.account()? {
            gateway.log_in(&user.0, &password).await?;
        }
        Ok(gateway)
    }
}
