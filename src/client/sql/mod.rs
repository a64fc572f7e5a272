//! The capabilities in SQL, once for TiDB, MariaDB and PostgreSQL.

mod client;
mod connection;
mod forms;
mod isolation;
mod keys;
mod lock;
mod login;
mod messages;
mod mysql;
mod options;
mod postgres;
mod statement;
mod table;
#[cfg(test)]
mod tests;

pub use client::SqlClient;
pub use connection::Connection;
pub use isolation::Isolation;
pub use login::Login;
pub use options::SqlOptions;
pub use table::{INDEXED, index_of};

pub use super::Dialect;
