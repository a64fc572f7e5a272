//! HTTP to a node: sent once, and never through a proxy or on to another node.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::{ClientBuilder, Method, redirect};
use serde_json::Value;

use crate::os::{Node, http_client};

pub fn builder() -> ClientBuilder {
    let builder = http_client().no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
    builder.connect_timeout(Duration::from_secs(3))
}

pub fn url(host: &str, port: u16, path: &str) -> String {
    match host.contains(':') {
        true => format!("http://[{host}]:{port}{path}"),
        false => format!("http://{host}:{port}{path}"),
    }
}

/// For probes and commands. The answer is taken as JSON, or else as null.
pub async fn ask(node: &Node, port: u16, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
    let ask = async {
        let request = builder().build()?.request(method, url(node.client_address(), port, path));
        let request = if let Some(body) = &body { request.json(body) } else { request };
        let response = request.timeout(Duration::from_secs(5)).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{status}: {}", text.trim());
        anyhow::Ok(serde_json::from_str(&text).unwrap_or_default())
    };
    ask.await.map_err(|error| anyhow!("{}:{port}{path}: {}", node.name(), error.root_cause()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_address_makes_a_url() {
        for host in ["n1", "127.0.0.1", "::1"] {
            assert_eq!(reqwest::Url::parse(&url(host, 2379, "/a")).unwrap().port(), Some(2379));
        }
    }
}
