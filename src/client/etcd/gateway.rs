//! etcd's JSON gateway: connecting, logging in, and one call.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::client::tls::{self, Tls};
use crate::client::{Failure, http};

pub struct Gateway {
    http: reqwest::Client,
    /// With no path.
    url: String,
    token: Option<String>,
}

impl Gateway {
    pub fn plain(host: &str, port: u16) -> Result<Self> {
        Ok(Self { http: http::builder().build()?, url: http::url(host, port, ""), token: None })
    }

    pub async fn secure(host: &str, port: u16, tls: &Tls) -> Result<Self> {
        let http = http::builder()
            .tls_backend_preconfigured(tls.credentials.config.clone())
            .resolve_to_addrs(&tls.server_name, &tls::addresses(host, port).await?);
        let url = http::url(&tls.server_name, port, "").replacen("http", "https", 1);
        Ok(Self { http: http.build()?, url, token: None })
    }

    /// Once the token has expired, a call fails, and so the client is replaced by one that logs in again.
    pub async fn log_in(&mut self, user: &str, password: &str) -> Result<()> {
        let answer = self.call("/v3/auth/authenticate", &json!({ "name": user, "password": password })).await;
        let answer =
            answer.map_err(Failure::into_error).with_context(|| format!("cannot log in as {user}"))?;
        self.token = Some(answer["token"].as_str().context("etcd gave no token")?.to_owned());
        Ok(())
    }

    /// Any user may ask this, while newer releases keep their status for root.
    pub async fn version(&self) -> Result<String> {
        let answer: Value = self.http.get(format!("{}/version", self.url)).send().await?.json().await?;
        Ok(answer["etcdserver"].as_str().unwrap_or_default().to_owned())
    }

    pub async fn call(&self, path: &str, request: &Value) -> Result<Value, Failure> {
        let mut request = self.http.post(format!("{}{path}", self.url)).json(request);
        if let Some(token) = &self.token {
            request = request.header("Authorization", token);
        }
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => Failure::from(error.without_url()).before_commit(),
            false => Failure::from(error.without_url()),
        })?;
        let (status, bytes) = (response.status(), response.bytes().await?);
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() && !answer["header"].is_null() {
            return Ok(answer);
        }
        // Even a time-out or a change of leader leaves a proposal that may yet be committed.
        Err(Failure::Unknown(match answer["message"].as_str().or(answer["error"].as_str()) {
            Some(message) => message.to_owned(),
            None => format!(
                "HTTP {status}: {}",
                String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default()
            ),
        }))
    }
}
