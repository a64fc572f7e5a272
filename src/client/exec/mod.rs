//! A client that is a program in any language: one line of JSON in, one out.

mod answer;
mod command;
mod log;
mod program;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

pub use command::Command;
pub use log::LOG;
pub use program::{Broken, Program};

use super::{Client, Failure, Request, Response, Schema};

pub struct ExecClient {
    program: Program,
    schema: Value,
    statements: Vec<String>,
}

impl ExecClient {
    pub fn new(program: Program, schema: &Schema) -> Self {
        let schema = match schema {
            Schema::Registers { .. } => json!({ "kind": "registers" }),
            Schema::Lists { .. } => json!({ "kind": "lists" }),
            Schema::Bank { accounts, balance, .. } => {
                json!({ "kind": "bank", "accounts": accounts, "balance": balance })
            }
            Schema::Set => json!({ "kind": "set" }),
            Schema::Counter => json!({ "kind": "counter" }),
            Schema::Other(kind) => json!({ "kind": kind }),
        };
        Self { program, schema, statements: Vec::new() }
    }
}

#[async_trait]
impl Client for ExecClient {
    async fn set_up(&mut self) -> Result<()> {
        self.program.demand("set-up", Value::Null, &self.schema).await
    }

    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        let mut answer = self.program.ask(request.f(), request.key(), json!(request), &self.schema).await?;
        self.statements = std::mem::take(&mut answer.sql);
        answer.response(request)
    }

    fn take_statements(&mut self) -> Vec<String> {
        std::mem::take(&mut self.statements)
    }

    async fn tear_down(&mut self) -> Result<()> {
        self.program.demand("tear-down", Value::Null, &self.schema).await
    }
}
