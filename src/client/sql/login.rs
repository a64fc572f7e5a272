//! Where and as whom to connect.

use crate::client::Dialect;
use crate::client::tls::Tls;

pub struct Login {
    pub dialect: Dialect,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub tls: Option<Tls>,
}

impl Login {
    /// With no password and no TLS.
    pub fn new(dialect: Dialect, host: &str, port: u16, user: &str, database: &str) -> Self {
        let (host, user, database) = (host.into(), user.into(), database.into());
        Self { dialect, host, port, user, password: None, database, tls: None }
    }
}
