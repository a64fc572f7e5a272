//! The MySQL protocol, for TiDB and MariaDB.

use anyhow::Result;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, Error, OptsBuilder, Row, SslOpts, Value};

use super::login::Login;
use super::statement::{Parameter, Statement};
use crate::client::stored::text_of;
use crate::client::tls::Tls;
use crate::client::{Failure, Rows};

/// The words must match too, since others use these numbers: in OceanBase, 8002 is a shutdown.
const TIDB_CONFLICTS: [(u16, &str); 8] = [
    (8002, "can not retry select for update"),
    (8005, "Write conflict"),
    (8022, "safe to retry"),
    (8028, "Information schema is changed"),
    (9007, "Write conflict"),
    // 2.1 has no codes for a conflict in the first phase of a commit, on a latch before that, or with DDL.
    (1105, "Information schema is changed"),
    (1105, "WriteConflict"),
    (1105, "[try again later]: startTS "),
];

pub struct Wire(Conn);

impl Wire {
    pub async fn open(login: &Login) -> Result<Self> {
        let options = OptsBuilder::default()
            .ip_or_hostname(&login.host)
            .tcp_port(login.port)
            .user(Some(&login.user))
            .pass(login.password.as_ref())
            .db_name(Some(&login.database).filter(|name| !name.is_empty()))
            .ssl_opts(login.tls.as_ref().map(ssl_options))
            // Or it may switch to a local server's socket, and miss every fault.
            .prefer_socket(false)
            // Or it asks the server for these two, and a Galera node without a quorum cannot say.
            .max_allowed_packet(Some(64 << 20))
            .wait_timeout(Some(8 * 3600))
            // Or an update from x to x looks as if it had matched nothing.
            .client_found_rows(true);
        Ok(Self(Conn::new(options).await.map_err(|error| sort(error).into_error())?))
    }

    pub async fn query(&mut self, statement: &str) -> Result<Rows, Failure> {
        let rows = self.0.query(statement).await.map_err(sort)?;
        Ok(self.answer(rows))
    }

    pub async fn query_prepared(&mut self, statement: &Statement) -> Result<Rows, Failure> {
        let value = |parameter: &Parameter| match parameter {
            Parameter::Number(number) => Value::Int(*number),
            Parameter::List(list) => text_of(list).into(),
        };
        let parameters: Vec<Value> = statement.parameters.iter().map(value).collect();
        let rows = self.0.exec(statement.template.as_str(), parameters).await.map_err(sort)?;
        Ok(self.answer(rows))
    }

    fn answer(&self, rows: Vec<Row>) -> Rows {
        let text = |value| match value {
            Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Value::NULL => String::new(),
            number => number.as_sql(true),
        };
        let rows = rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect();
        Rows { rows, matched: self.0.affected_rows() }
    }
}

/// With these, the driver refuses a server that offers no TLS.
fn ssl_options(Tls { credentials, server_name }: &Tls) -> SslOpts {
    let identity =
        credentials.identity.clone().map(|(cert, key)| ClientIdentity::new(cert.into(), key.into()));
    SslOpts::default()
        .with_disable_built_in_roots(true)
        .with_root_certs(credentials.authorities.iter().map(|it| it.to_vec().into()).collect())
        .with_client_identity(identity)
        // Despite its name, this only says which name is verified.
        .with_danger_tls_hostname_override(Some(server_name.clone()))
}

fn sort(error: Error) -> Failure {
    match error {
        Error::Server(error) => sort_reply(error.code, &error.message),
        // Each layer of these repeats the one below.
        other => Failure::Unknown(anyhow::Error::from(other).root_cause().to_string()),
    }
}

fn sort_reply(code: u16, message: &str) -> Failure {
    let is_definite = match code {
        // Changed since read, duplicate key, lock wait, deadlock, NOWAIT.
        1020 | 1062 | 1205 | 1213 | 3572 => true,
        _ => TIDB_CONFLICTS.iter().any(|(known, words)| code == *known && message.contains(words)),
    };
    let text = match code {
        8003 | 8133 | 8138..=8141 | 8223 => {
            format!("error {code}, a possible bug in the database: {message}")
        }
        _ => format!("error {code}: {message}"),
    };
    match code {
        // Galera without a quorum turns a statement away unread, even a ROLLBACK.
        1047 => Failure::Aborted(text),
        _ if is_definite && !message.contains("undetermined") => Failure::Rejected(text),
        _ => Failure::Unknown(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_that_rule_out_a_commit_are_definite() {
        let is_definite = |code, message| matches!(sort_reply(code, message), Failure::Rejected(_));
        assert!(is_definite(9007, "Write conflict"));
        assert!(is_definite(1213, "Deadlock found"));
        assert!(is_definite(1105, "[try again later]: WriteConflict: startTS=1"));
        assert!(is_definite(1105, "[try again later]: startTS 1 is stale"));
        assert!(is_definite(1105, "Information schema is changed."));
        assert!(!is_definite(1105, "something else [try again later]"));
        assert!(is_definite(8002, "[7] can not retry select for update statement"));
        assert!(!is_definite(8002, "Server is stopping"));
        assert!(!is_definite(9007, "Write conflict: execution result undetermined"));
        for code in [1053, 1180, 1317, 8027, 8141, 9001, 9002, 9005, 9010] {
            assert!(matches!(sort_reply(code, "[try again later]"), Failure::Unknown(_)), "{code}");
        }
    }

    #[test]
    fn a_node_without_a_quorum_loses_the_connection() {
        assert!(matches!(sort_reply(1047, "WSREP has not yet prepared node"), Failure::Aborted(_)));
    }
}
