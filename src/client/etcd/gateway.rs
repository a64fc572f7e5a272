//! etcd's JSON gateway: connecting, logging in, one call, and a stream.

use std::sync::OnceLock;

use anyhow::{Context, Result};
use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::client::tls::{self, Tls};
use crate::client::{Failure, http};

pub struct Gateway {
    http: reqwest::Client,
    /// With no path.
    url: String,
    token: Option<String>,
    /// The id of the member that gave the first answer.
    member: OnceLock<Value>,
}

impl Gateway {
    pub fn plain(host: &str, port: u16) -> Result<Self> {
        Ok(Self {
            http: http::builder().build()?,
            url: http::url(host, port, ""),
            token: None,
            member: OnceLock::new(),
        })
    }

    pub async fn secure(host: &str, port: u16, tls: &Tls) -> Result<Self> {
        let http = http::builder()
            .tls_backend_preconfigured(tls.credentials.config.clone())
            .resolve_to_addrs(&tls.server_name, &tls::addresses(host, port).await?);
        let url = http::url(&tls.server_name, port, "").replacen("http", "https", 1);
        Ok(Self { http: http.build()?, url, token: None, member: OnceLock::new() })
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

    async fn post(&self, path: &str, request: &Value) -> Result<reqwest::Response, Failure> {
        let mut request = self.http.post(format!("{}{path}", self.url)).json(request);
        if let Some(token) = &self.token {
            request = request.header("Authorization", token);
        }
        request.send().await.map_err(|error| match error.is_connect() {
            true => Failure::from(error.without_url()).before_commit(),
            false => Failure::from(error.without_url()),
        })
    }

    pub async fn call(&self, path: &str, request: &Value) -> Result<Value, Failure> {
        let response = self.post(path, request).await?;
        let (status, bytes) = (response.status(), response.bytes().await?);
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() && !answer["header"].is_null() {
            return self.check_member(&answer["header"]["member_id"]).map(|()| answer);
        }
        // Even a time-out or a change of leader leaves a proposal that may yet be committed.
        Err(Failure::Unknown(complaint(status, &bytes)))
    }

    /// HTTP reconnects without saying so, and behind a load balancer it may then reach another member,
    /// which owes this session nothing. The failure makes the client go on as a new process.
    fn check_member(&self, member: &Value) -> Result<(), Failure> {
        match self.member.get_or_init(|| member.clone()) == member {
            true => Ok(()),
            false => Err(Failure::Unknown("another member answered than before".to_owned())),
        }
    }

    /// A call that is answered again and again.
    pub async fn stream(&self, path: &str, request: &Value) -> Result<Answers, Failure> {
        let response = self.post(path, request).await?;
        if !response.status().is_success() {
            return Err(Failure::Unknown(complaint(response.status(), &response.bytes().await?)));
        }
        Ok(Answers { response, unread: Vec::new() })
    }
}

/// The reason in an answer that is an error.
fn complaint(status: StatusCode, bytes: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(bytes).unwrap_or_default();
    match [&answer["message"], &answer["error"], &answer["error"]["message"]]
        .into_iter()
        .find_map(Value::as_str)
    {
        Some(message) => message.to_owned(),
        None => {
            format!("HTTP {status}: {}", String::from_utf8_lossy(bytes).lines().next().unwrap_or_default())
        }
    }
}

/// The answers of a stream, which are a line each.
pub struct Answers {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Answers {
    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Value> {
        let end = loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                break end;
            }
            let chunk = self.response.chunk().await.map_err(reqwest::Error::without_url)?;
            self.unread.extend(chunk.context("etcd ended the stream")?);
        };
        let line: Vec<u8> = self.unread.drain(..=end).collect();
        let mut answer: Value = serde_json::from_slice(&line).unwrap_or_default();
        let result = answer.get_mut("result").with_context(|| complaint(self.response.status(), &line))?;
        Ok(result.take())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_session_ends_when_a_load_balancer_moves_it_to_another_member() {
        let balancer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = Gateway::plain("127.0.0.1", balancer.local_addr().unwrap().port()).unwrap();
        let mut outcomes = Vec::new();
        for member in [1, 1, 2] {
            let serve = async {
                let mut stream = balancer.accept().await.unwrap().0;
                while stream.read_u8().await.unwrap() != b'}' {}
                let answer = json!({ "header": { "member_id": member } });
                stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{answer}").as_bytes()).await.unwrap();
            };
            let request = json!({});
            outcomes.push(tokio::join!(gateway.call("/", &request), serve).0.map(drop));
        }
        let moved = Failure::Unknown("another member answered than before".to_owned());
        assert_eq!(outcomes, [Ok(()), Ok(()), Err(moved)]);
    }
}
