//! The ways in which an operation can end without an answer.

use super::Request;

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
    /// A [`Rejected`](Self::Rejected) with this reason.
    pub fn rejected(reason: impl Into<String>) -> Self {
        Self::Rejected(reason.into())
    }

    /// The refusal of a request that the caller does not know.
    pub fn unsupported(request: &Request) -> Self {
        Self::Rejected(format!("this client has no `{}`", request.f()))
    }

    /// The reason, as the history gives it.
    pub fn message(&self) -> &str {
        let (Self::Rejected(message) | Self::Aborted(message) | Self::Unknown(message)) = self;
        message
    }

    /// Makes it definite, for a request that had not yet asked for any change to last.
    pub fn before_commit(self) -> Self {
        match self {
            Self::Unknown(message) => Self::Aborted(message),
            definite => definite,
        }
    }

    /// An ordinary error with every known secret masked, for work that is no part of the history.
    pub fn into_error(self) -> anyhow::Error {
        anyhow::anyhow!("{}", crate::secrets::mask(self.message()))
    }
}
