//! Where a workload meets a client.

use std::sync::Arc;

use anyhow::{Result, bail};
use fastrand::Rng;

use super::{Operations, Workload};
use crate::client::{Capability, Client, Failure, Request, Response};

/// Refuses a workload that cannot run on a database whose clients offer only `offered`.
/// One that names no capability takes requests as data.
pub fn require(workload: &dyn Workload, offered: &[Capability]) -> Result<()> {
    let operations = workload.operations();
    let lacking: Vec<_> = operations.needs().iter().copied().filter(|it| !offered.contains(it)).collect();
    if lacking.is_empty() || offered.is_empty() || offered.contains(&Capability::Requests) {
        return Ok(());
    }
    let names = |all: &[Capability]| all.iter().map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ");
    let remedy = match lacking[..] {
        [Capability::Requests] => "give the workload `operations` over those",
        _ => "choose another workload",
    };
    bail!(
        "its client lacks the capability {}, which the workload needs, and offers {}; {remedy}, or use an `exec` client",
        names(&lacking),
        names(offered)
    )
}

/// One client, with the way in which the workload's requests reach it.
pub struct Driver {
    client: Box<dyn Client>,
    /// `None` if the client is sent the requests as data.
    operations: Option<Arc<dyn Operations>>,
    interpreter: Arc<dyn Operations>,
}

impl Driver {
    pub fn new(operations: Arc<dyn Operations>, mut client: Box<dyn Client>) -> Self {
        let has_all = operations.needs().iter().all(|capability| match capability {
            Capability::Kv => client.kv().is_ok(),
            Capability::Txn => client.txn().is_ok(),
            Capability::Sql => client.sql().is_ok(),
            Capability::Queue => client.queue().is_ok(),
            Capability::Log => client.log().is_ok(),
            Capability::Lock => client.lock().is_ok(),
            Capability::Watch => client.change_feed().is_ok(),
            Capability::Requests => false,
        });
        Self { client, interpreter: operations.clone(), operations: has_all.then_some(operations) }
    }

    /// Lets the client draw among its forms, unless the workload writes rows itself: one that left out
    /// `sk` would be missed by a read through the index.
    pub fn vary(&mut self, rng: Rng) {
        if !self.operations.as_ref().is_some_and(|it| it.needs().contains(&Capability::Sql)) {
            self.client.vary(rng);
        }
    }

    pub fn take_statements(&mut self) -> Vec<String> {
        self.client.take_statements()
    }

    /// Creates the tables, and the workload's first data.
    pub async fn set_up(&mut self) -> Result<()> {
        self.client.set_up().await?;
        match &self.operations {
            Some(operations) => operations.set_up(&mut *self.client).await.map_err(Failure::into_error),
            None => Ok(()),
        }
    }

    pub async fn perform(&mut self, request: &Request) -> Result<Response, Failure> {
        let client = match self.client.reader() {
            Some(reader) if request.is_read() => reader,
            _ => &mut *self.client,
        };
        let response = match &self.operations {
            Some(operations) => operations.perform(client, request).await,
            None => client.invoke(request).await,
        };
        self.interpreter.interpret(request, response?)?.checked_for(request)
    }
}
