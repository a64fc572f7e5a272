//! The `bank` workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::suspects::Suspects;
use super::{Ending, Mix, Operations, Seat, Tables, Weighted, Workload};
use crate::checker::Settings;
use crate::client::{
    Account, Capability, Client, Entries, Failure, Promise, Request, Response, Schema, Transfer,
};
use crate::options::Count;

/// Transfers between accounts, and reads of all balances, checked for linearizability.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Bank {
    /// How many accounts there are.
    accounts: Count<2, 100>,
    /// What each account starts with.
    balance: Count<1, 1_000_000_000>,
    /// The most that one transfer moves.
    max_amount: Count<1, 1_000_000_000>,
    /// Spread the accounts over so many tables, so that TiDB's transactions span regions.
    tables: Tables,
    /// Check only that each read has the right total, which is all that stale snapshots promise.
    total_only: bool,
    /// The weights of the operations. Default: {read: 1, transfer: 1}.
    mix: Mix<Self>,
    #[serde(skip)]
    suspects: Suspects,
}

impl Default for Bank {
    fn default() -> Self {
        let (accounts, balance, max_amount) = (Count(5), Count(1000), Count(25));
        Self {
            accounts,
            balance,
            max_amount,
            tables: Count(1),
            total_only: false,
            mix: Mix::default(),
            suspects: Suspects::default(),
        }
    }
}

impl Weighted for Bank {
    const WEIGHTS: &'static [(&'static str, usize)] = &[("read", 1), ("transfer", 1)];
}

impl Workload for Bank {
    fn schema(&self) -> Schema {
        Schema::Bank { accounts: self.accounts.0, balance: self.balance.0 as i64, tables: self.tables.0 }
    }

    fn check(&self, _: usize, _: Promise) -> Settings {
        let initial = (0..self.accounts.0).map(|account| (account.to_string(), self.balance.0)).collect();
        let model = if self.total_only { "bank-total" } else { "bank" };
        Settings { initial: Some(initial), final_reads: true, ..Settings::new(model) }
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(BankOperations { accounts: self.accounts.0, balance: self.balance.0 as i64 })
    }

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        if self.suspects.must_read(client) || self.mix.draw(client, rng) == "read" {
            return Request::ReadAccounts;
        }
        let accounts = self.accounts.0 as i64;
        let from = rng.i64(0..accounts);
        let to = (from + rng.i64(1..accounts)) % accounts;
        Request::Transfer(Transfer { from, to, amount: rng.i64(1..=self.max_amount.0 as i64) })
    }

    fn observe(&mut self, client: Seat, request: &Request, ending: Ending) {
        self.suspects.observe(client, request, ending);
    }

    fn final_requests(&mut self, _: Seat) -> Vec<Request> {
        vec![Request::ReadAccounts]
    }
}

/// Each account is a key, which holds its balance.
struct BankOperations {
    accounts: usize,
    balance: i64,
}

#[async_trait]
impl Operations for BankOperations {
    fn needs(&self) -> &[Capability] {
        &[Capability::Kv, Capability::Txn]
    }

    async fn set_up(&self, client: &mut dyn Client) -> Result<(), Failure> {
        open_accounts(client, self.accounts, self.balance).await
    }

    async fn perform(&self, client: &mut dyn Client, request: &Request) -> Result<Response, Failure> {
        match request {
            Request::ReadAccounts => read_accounts(client).await,
            Request::Transfer(order) => transfer(client, order).await,
            _ => Err(Failure::unsupported(request)),
        }
    }
}

pub(super) async fn open_accounts(
    client: &mut dyn Client,
    accounts: usize,
    balance: i64,
) -> Result<(), Failure> {
    for account in 0..accounts as i64 {
        client.kv()?.initialize(account, balance).await?;
    }
    Ok(())
}

pub(super) async fn read_accounts(client: &mut dyn Client) -> Result<Response, Failure> {
    Ok(Response::Accounts(as_accounts(&client.kv()?.scan().await?)))
}

pub(super) async fn transfer(client: &mut dyn Client, transfer: &Transfer) -> Result<Response, Failure> {
    let pay = |before: &Entries| {
        let before = as_accounts(before);
        let account = |id| before.get(id).copied().ok_or_else(|| Failure::rejected("an account is missing"));
        let after = transfer.apply(account(&transfer.from)?, account(&transfer.to)?);
        let after = after.ok_or_else(|| Failure::rejected("insufficient funds"))?;
        Ok(after.into_iter().map(|(id, account)| (id, account.balance)).collect())
    };
    let after = client.txn()?.modify(&[transfer.from, transfer.to], &pay).await?;
    Ok(Response::Transferred(as_accounts(&after)))
}

fn as_accounts(entries: &Entries) -> BTreeMap<i64, Account> {
    entries
        .iter()
        .map(|(id, entry)| (*id, Account { balance: entry.value, version: entry.version }))
        .collect()
}
