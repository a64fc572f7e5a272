//! The PostgreSQL protocol.

use std::collections::HashMap;
use std::pin::pin;

use anyhow::Result;
use futures::TryStreamExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error, NoTls, Row, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::login::Login;
use super::statement::{Parameter, Statement};
use crate::client::stored::text_of;
use crate::client::{Failure, Rows, tls};

pub struct Wire {
    client: Client,
    /// By their templates.
    prepared: HashMap<String, tokio_postgres::Statement>,
    /// Owns the socket, which must close with us even if the server is silent.
    _io: AbortOnDropHandle<Result<(), Error>>,
}

impl Wire {
    pub async fn open(login: &Login) -> Result<Self> {
        let mut config = Config::new();
        config.port(login.port).user(&login.user).dbname(&login.database);
        if let Some(password) = &login.password {
            config.password(password);
        }
        let wire = match &login.tls {
            None => config.host(&login.host).connect(NoTls).await.map(Self::start),
            Some(tls) => {
                for address in tls::addresses(&login.host, login.port).await? {
                    config.host(&tls.server_name).hostaddr(address.ip());
                }
                // By default it would go on in plain text if the server offered no TLS.
                config.ssl_mode(SslMode::Require);
                config.connect(MakeRustlsConnect::new(tls.credentials.config.clone())).await.map(Self::start)
            }
        };
        wire.map_err(|error| sort(error).into_error())
    }

    fn start((client, io): (Client, impl Future<Output = Result<(), Error>> + Send + 'static)) -> Self {
        Self { client, prepared: HashMap::new(), _io: AbortOnDropHandle::new(tokio::spawn(io)) }
    }

    pub async fn query(&mut self, statement: &str) -> Result<Rows, Failure> {
        let mut result = Rows::default();
        for message in self.client.simple_query(statement).await.map_err(sort)? {
            match message {
                SimpleQueryMessage::Row(row) => {
                    result.rows.push(
                        (0..row.len()).map(|column| row.get(column).unwrap_or_default().into()).collect(),
                    );
                }
                SimpleQueryMessage::CommandComplete(matched) => result.matched = matched,
                _ => {}
            }
        }
        Ok(result)
    }

    pub async fn query_prepared(&mut self, statement: &Statement) -> Result<Rows, Failure> {
        let (values, types): (Vec<_>, Vec<_>) = statement.parameters.iter().map(typed).unzip();
        if !self.prepared.contains_key(&statement.template) {
            let prepared = self.client.prepare_typed(&statement.numbered(), &types).await.map_err(sort)?;
            self.prepared.insert(statement.template.clone(), prepared);
        }
        let answer = self.client.query_raw(&self.prepared[&statement.template], values).await;
        let (mut answer, mut rows) = (pin!(answer.map_err(sort)?), Vec::new());
        // To the very end: the error of a commit comes after the rows and their count.
        while let Some(row) = answer.try_next().await.map_err(sort)? {
            rows.push((0..row.len()).map(|column| text(&row, column)).collect::<Result<_, _>>()?);
        }
        Ok(Rows { rows, matched: answer.rows_affected().unwrap_or_default() })
    }
}

fn typed(parameter: &Parameter) -> (Box<dyn ToSql + Send + Sync>, Type) {
    match parameter {
        Parameter::Number(number) => (Box::new(*number), Type::INT8),
        Parameter::List(list) => (Box::new(text_of(list)), Type::TEXT),
    }
}

fn text(row: &Row, column: usize) -> Result<String, Error> {
    let text = match *row.columns()[column].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.map(|number| number.to_string()),
        _ => row.try_get(column)?,
    };
    Ok(text.unwrap_or_default())
}

fn sort(error: Error) -> Failure {
    match error.as_db_error() {
        Some(reply) => sort_reply(reply.code().code(), reply.message()),
        None => error.into(),
    }
}

fn sort_reply(code: &str, message: &str) -> Failure {
    let text = format!("error {code}: {message}");
    match code {
        // Serialization failure, deadlock, duplicate key, read-only server, lock not available.
        "40001" | "40P01" | "23505" | "25006" | "55P03" => Failure::Rejected(text),
        _ => Failure::Unknown(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_that_rule_out_a_commit_are_definite() {
        assert!(matches!(sort_reply("40001", ""), Failure::Rejected(_)));
        // Completion unknown, resolution unknown, disk full, cancelled, shut down, crashed.
        for code in ["40003", "08007", "53100", "57014", "57P01", "57P02"] {
            assert!(matches!(sort_reply(code, ""), Failure::Unknown(_)), "{code}");
        }
    }
}
