//! The capabilities in SQL, once for TiDB, MariaDB and PostgreSQL.

mod client;
mod connection;
mod lock;
mod login;
mod messages;
mod mysql;
mod options;
mod postgres;
#[cfg(test)]
mod tests;

pub use client::SqlClient;
pub use connection::Connection;
pub use login::Login;
pub use options::{Isolation, Session, SqlOptions};

pub use super::Dialect;
