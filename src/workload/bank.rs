use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Ending, Promise, Request, Schema, Seat, Suspects, Tables, Transfer, Workload};
use crate::checker::Settings;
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
            suspects: Suspects::default(),
        }
    }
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

    fn next(&mut self, client: Seat, rng: &mut Rng) -> Request {
        if self.suspects.must_read(client) || rng.bool() {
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
