//! Wire protocols, and which of their errors are definite.

pub(crate) mod etcd;
pub(crate) mod exec;
pub(crate) mod http;
pub(crate) mod protocol;
pub(crate) mod sql;

use anyhow::{Result, bail};
use async_trait::async_trait;

use crate::workload::{Request, Response, Schema};

/// One connection, to one node. It must never retry a request.
#[async_trait]
pub trait Client: Send {
    /// Creates what the workload needs. One client does this, before any request, and if it fails
    /// another tries again.
    async fn set_up(&mut self) -> Result<()> {
        Ok(())
    }

    /// A request that outlasts the test's `timeout` is dropped with its client, and recorded as `info`.
    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure>;

    /// Removes what `set_up` created, from a database that chaos will not wipe.
    async fn tear_down(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Why a request has no response. Any other error turns into `Unknown`, which is always safe to say.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// It certainly had no effect, and the connection is as good as before: `fail`.
    Rejected(String),
    /// It certainly had no effect, provided that the connection is now dropped: `fail`.
    Aborted(String),
    /// It may take effect, at any later time: `info`. The connection is dropped.
    Unknown(String),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Unknown(format!("{:#}", error.into()))
    }
}

impl Failure {
    pub(crate) fn message(&self) -> &str {
        let (Self::Rejected(message) | Self::Aborted(message) | Self::Unknown(message)) = self;
        message
    }

    /// For a request that had not yet asked for any change to last.
    pub(crate) fn before_commit(self) -> Self {
        match self {
            Self::Unknown(message) => Self::Aborted(message),
            definite => definite,
        }
    }

    pub(crate) fn into_error(self) -> anyhow::Error {
        anyhow::anyhow!("{}", self.message())
    }

    fn mismatch() -> Self {
        Self::Rejected("the register holds another value".to_owned())
    }

    fn overdraft() -> Self {
        Self::Rejected("insufficient funds".to_owned())
    }

    fn unsupported(request: &Request) -> Self {
        Self::Rejected(format!("this client has no `{}`", request.f()))
    }
}

/// Stands in the history for a value that no client wrote, so that the checker sees it.
const GARBAGE: i64 = i64::MIN >> 16;

/// A number as the database returned it.
fn number(text: &str) -> i64 {
    text.parse().unwrap_or(GARBAGE)
}

/// Lists are stored as `1,2,3`.
fn list(text: &str) -> Vec<i64> {
    text.split_terminator(',').map(number).collect()
}

/// The built-in clients know the built-in workloads only.
pub(crate) fn refuse_unknown(schema: &Schema) -> Result<()> {
    if let Schema::Other(name) = schema {
        bail!("its client does not know `{name}`");
    }
    Ok(())
}
