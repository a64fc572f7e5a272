//! The operations of a workload that defines none: it borrows those of the built-in workloads.

use async_trait::async_trait;

use super::{Operations, bank, counter, register, set, txn};
use crate::client::{Capability, Client, Failure, Request, Response, Schema};

pub struct Standard(pub Schema);

#[async_trait]
impl Operations for Standard {
    fn needs(&self) -> &[Capability] {
        match self.0 {
            Schema::Other(_) => &[Capability::Requests],
            Schema::Set | Schema::Counter => &[Capability::Kv],
            _ => &[Capability::Kv, Capability::Txn],
        }
    }

    async fn set_up(&self, client: &mut dyn Client) -> Result<(), Failure> {
        match self.0 {
            Schema::Bank { accounts, balance, .. } => bank::open_accounts(client, accounts, balance).await,
            Schema::Counter => counter::CounterOperations.set_up(client).await,
            _ => Ok(()),
        }
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        match request {
            Request::Read { .. } | Request::Write { .. } | Request::Cas { .. } => {
                register::RegisterOperations.perform(client, request).await
            }
            Request::ReadAccounts => bank::read_accounts(client).await,
            Request::Transfer(transfer) => bank::transfer(client, transfer).await,
            Request::Txn(_) => txn::TxnOperations.perform(client, request).await,
            Request::Insert(_) | Request::ReadSet => set::SetOperations.perform(client, request).await,
            Request::Increment(_) | Request::ReadCounter => {
                counter::CounterOperations.perform(client, request).await
            }
            Request::Other { .. } | Request::Query { .. } => client.invoke(request).await,
        }
    }
}
