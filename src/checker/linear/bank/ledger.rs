//! Parses a bank's operations.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::flaws::{ReadFlaw, ReadFlaws};
use crate::checker::linear::engine::Timeline;
use crate::checker::linear::part::Part;
use crate::checker::linear::witness::excerpt::{is_long, some_entries};
use crate::checker::linear::witness::phrases::NamedOp;
use crate::history::{Error, Op, Outcome, Value};

/// Keeps sums far from overflow.
const MAX_AMOUNT: i64 = 1 << 48;
const TRANSFER: &str = "the value of a `transfer` has `from`, `to` and an `amount` from 0 to 2^48";
const READ: &str = "a `read` returns a map or a list of balances, each an integer up to 2^48";
const BEFORE: &str = "`before` has a balance for both accounts of the transfer, each an integer up to 2^48";
/// The most accounts to list in a sentence.
const MOST_LISTED: usize = 4;

/// Accounts are numbered from 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BankTransfer {
    pub from: u32,
    pub to: u32,
    pub amount: i64,
}

impl BankTransfer {
    #[inline]
    pub fn accounts(self) -> [usize; 2] {
        [self.from as usize, self.to as usize]
    }
}

#[derive(PartialEq, Eq, Hash)]
pub enum BankOp {
    /// The number of its row in the ledger.
    Read(u32),
    /// With the number of its report in the ledger, or [`NO_REPORT`].
    Transfer(BankTransfer, u32),
}

const NO_REPORT: u32 = u32::MAX;

/// The accounts, and the balances that the operations reported.
pub struct Ledger {
    pub accounts: IndexSet<AccountName, FxBuildHasher>,
    pub initial: Option<Vec<i64>>,
    /// The balances that each read returned, one row after another.
    rows: Vec<i64>,
    /// The balances that transfers found in their `from` and `to`, before they moved the money.
    reports: IndexSet<[i64; 2], FxBuildHasher>,
}

/// A transfer may name as `"7"` the account that a read names as `7`.
#[derive(PartialEq, Eq, Hash)]
pub enum AccountName {
    Number(i64),
    Name(String),
}

impl From<Value<'_>> for AccountName {
    #[inline]
    fn from(value: Value) -> Self {
        value.as_i64().map(Self::Number).unwrap_or_else(|| {
            let name = value.to_text();
            name.parse().map_or(Self::Name(name), Self::Number)
        })
    }
}

impl std::fmt::Display for AccountName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// The entries of a map, or the items of a list by their positions. Null has none.
pub fn by_account(value: Value) -> Option<impl Iterator<Item = (AccountName, Value)>> {
    let (map, list) = (value.entries(), value.items());
    let is_table = map.is_some() || list.is_some() || value.is_null();
    let named = map.into_iter().flatten().map(|(account, item)| (account.into(), item));
    is_table.then(|| named.chain((0..).map(AccountName::Number).zip(list.unwrap_or_default())))
}

fn amount(value: Value) -> Option<i64> {
    value.as_i64().filter(|amount| (-MAX_AMOUNT..=MAX_AMOUNT).contains(amount))
}

impl Ledger {
    /// A read that does not have exactly the bank's accounts is a flaw, and is left out of the timeline.
    pub fn read<'h>(part: &Part<'h>) -> Result<(Self, Timeline<BankOp>, ReadFlaws<'h>), Error> {
        let mut ledger = Self::open(part)?;
        let mut flaws = ReadFlaws::default();

        let mut rows = 0;
        let timeline = part.timeline(|op| match op.f() {
            "read" if op.outcome() != Outcome::Ok => Ok(None),
            "read" => {
                if !ledger.add_row(op, part.result(op)?, &mut flaws)? {
                    return Ok(None);
                }
                rows += 1;
                Ok(Some(BankOp::Read(rows - 1)))
            }
            "transfer" => {
                let (from, to, amount) = transfer(part, op)?;
                match ledger.number(&from).zip(ledger.number(&to)) {
                    Some((from, to)) => {
                        let transfer = BankTransfer { from, to, amount };
                        Ok(Some(BankOp::Transfer(transfer, ledger.add_report(op, transfer)?)))
                    }
                    None if op.outcome() == Outcome::Ok => {
                        Err(op.reject("it names an account that the initial balances lack"))
                    }
                    None => Ok(None),
                }
            }
            _ => Err(op.reject("a bank has `read` and `transfer`")),
        })?;
        Ok((ledger, timeline, flaws))
    }

    /// The accounts are those of the initial balances, or else of the first read and the transfers.
    fn open(part: &Part) -> Result<Self, Error> {
        let mut ledger = Self {
            accounts: IndexSet::default(),
            initial: None,
            rows: Vec::new(),
            reports: IndexSet::default(),
        };
        if let Some(json) = &part.settings.initial {
            let mut buffer = Vec::new();
            let balances = by_account(Value::from_json(json, &mut buffer)).and_then(|balances| {
                balances
                    .map(|(account, balance)| amount(balance).filter(|_| ledger.accounts.insert(account)))
                    .collect()
            });
            let expected = || {
                Error::Settings(
                    r#"for a bank, --initial gives the balances, as in {"0":100,"1":0}"#.to_owned(),
                )
            };
            ledger.initial =
                Some(balances.filter(|balances: &Vec<_>| !balances.is_empty()).ok_or_else(expected)?);
            return Ok(ledger);
        }
        for read in part.ops().filter(|op| op.outcome() == Outcome::Ok && op.f() == "read") {
            ledger
                .accounts
                .extend(by_account(part.result(read)?).into_iter().flatten().map(|(account, _)| account));
            if !ledger.accounts.is_empty() {
                break;
            }
        }
        // With no read to go by, an account that only a timed-out transfer names may exist too.
        let has_read = !ledger.accounts.is_empty();
        let counts = |op: &Op| op.outcome() == Outcome::Ok || op.outcome() == Outcome::Info && !has_read;
        for op in part.ops().filter(|op| op.f() == "transfer" && counts(op)) {
            let (from, to, _) = transfer(part, op)?;
            for account in [from, to] {
                if ledger.number(&account).is_none() {
                    ledger.accounts.insert(account);
                }
            }
        }
        Ok(ledger)
    }

    #[inline]
    pub fn number(&self, account: &AccountName) -> Option<u32> {
        match *account {
            AccountName::Number(number) if self.accounts.get_index(number as usize) == Some(account) => {
                Some(number as u32)
            }
            _ => self.accounts.get_index_of(account).map(|number| number as u32),
        }
    }

    #[inline]
    pub fn row(&self, row: u32) -> &[i64] {
        &self.rows[row as usize * self.accounts.len()..][..self.accounts.len()]
    }

    pub fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    /// The two accounts of a transfer with the balances that it found in them, if it says.
    #[inline]
    pub fn report(&self, op: &BankOp) -> Option<[(usize, i64); 2]> {
        let BankOp::Transfer(transfer, report) = *op else { return None };
        let ([from, to], found) = (transfer.accounts(), self.reports.get_index(report as usize)?);
        Some([(from, found[0]), (to, found[1])])
    }

    /// Numbers by account, as JSON. If that is long, it has only the accounts that `matter`.
    pub fn show(
        &self,
        numbers: impl Iterator<Item = (usize, i64)>,
        matter: impl Fn(usize) -> bool,
    ) -> String {
        let entry = |(account, number): (usize, i64)| {
            (account, format!("{}:{number}", serde_json::Value::from(self.accounts[account].to_string())))
        };
        let (accounts, entries): (Vec<_>, Vec<_>) = numbers.map(entry).unzip();
        let whole = format!("{{{}}}", entries.join(","));
        if !is_long(&whole) || accounts.iter().all(|&account| matter(account)) {
            return whole;
        }
        some_entries(entries.iter().zip(accounts).filter(|&(_, account)| matter(account)).map(|(it, _)| it))
    }

    /// A `read` of these `balances`, for a sentence about the accounts that `matter`.
    pub fn name_read<'h>(
        &self,
        read: Op<'h>,
        balances: &[i64],
        matter: impl Fn(usize) -> bool,
    ) -> NamedOp<'h> {
        let named = NamedOp::from(read);
        if !is_long(&named.value) || (0..balances.len()).all(&matter) {
            return named;
        }
        NamedOp { value: self.show(balances.iter().copied().enumerate(), matter), ..named }
    }

    /// "account 0 went up and account 3 went down": what is to `say` of the first few accounts that `matter`.
    pub fn list(&self, matter: impl Fn(usize) -> bool, say: impl Fn(usize) -> String) -> String {
        let mut accounts = (0..self.accounts.len()).filter(|&account| matter(account));
        let clause = |account| format!("account {} {}", self.accounts[account], say(account));
        let mut clauses: Vec<_> = accounts.by_ref().take(MOST_LISTED).map(clause).collect();
        clauses.extend(
            Some(accounts.count()).filter(|&more| more > 0).map(|more| format!("so on for {more} more")),
        );
        let last = clauses.pop().unwrap_or_default();
        if clauses.is_empty() { last } else { format!("{} and {last}", clauses.join(", ")) }
    }

    /// Keeps what a transfer that succeeded says that it found, and returns the number of that report.
    #[inline]
    fn add_report(&mut self, op: Op, transfer: BankTransfer) -> Result<u32, Error> {
        let Some(before) = op.field("before").filter(|_| op.outcome() == Outcome::Ok) else {
            return Ok(NO_REPORT);
        };
        let found = |number: usize| {
            let balance = by_account(before).and_then(|mut all| all.find(|it| it.0 == self.accounts[number]));
            balance.and_then(|(_, balance)| amount(balance)).ok_or_else(|| op.reject(BEFORE))
        };
        let [from, to] = transfer.accounts().map(found);
        Ok(self.reports.insert_full([from?, to?]).0 as u32)
    }

    /// Adds the row of a read, unless its accounts are wrong.
    fn add_row<'h>(&mut self, read: Op<'h>, result: Value, flaws: &mut ReadFlaws<'h>) -> Result<bool, Error> {
        const ABSENT: i64 = i64::MIN;
        let start = self.rows.len();
        self.rows.resize(start + self.accounts.len(), ABSENT);
        let mut extra = None;
        for (account, balance) in by_account(result).ok_or_else(|| read.reject(READ))? {
            match self.number(&account).map(|number| &mut self.rows[start + number as usize]) {
                Some(_) if balance.is_null() => {}
                Some(cell @ &mut ABSENT) => *cell = amount(balance).ok_or_else(|| read.reject(READ))?,
                _ => extra = Some(account),
            }
        }
        if let Some(missing) = self.rows[start..].iter().position(|&balance| balance == ABSENT) {
            flaws.add("missing-account", read, || {
                ReadFlaw::new(read, format!("which has no balance for account {}", self.accounts[missing]))
            });
        } else if let Some(account) = extra {
            flaws.add("unexpected-account", read, || {
                ReadFlaw::new(
                    read,
                    format!("which has an account {account} that the bank lacks, or has it twice"),
                )
            });
        } else if self.accounts.is_empty() {
            flaws.add("missing-account", read, || ReadFlaw::new(read, "which has no accounts".to_owned()));
        } else {
            return Ok(true);
        }
        self.rows.truncate(start);
        Ok(false)
    }
}

impl BankOp {
    /// Panics for a read. Of the operations that time out, only transfers are kept.
    #[inline]
    pub fn transfer(&self) -> BankTransfer {
        let Self::Transfer(transfer, _) = *self else { unreachable!("a read is not a transfer") };
        transfer
    }

    /// The row of a read.
    #[inline]
    pub fn row(&self) -> Option<u32> {
        match *self {
            Self::Read(row) => Some(row),
            Self::Transfer(..) => None,
        }
    }
}

#[inline]
fn transfer<'h>(part: &Part<'h>, op: Op<'h>) -> Result<(AccountName, AccountName, i64), Error> {
    let (mut from, mut to, mut moved) = (None, None, None);
    for (name, value) in part.argument(op).entries().into_iter().flatten() {
        match name.as_bytes() {
            Some(b"from") => from = Some(value.into()),
            Some(b"to") => to = Some(value.into()),
            Some(b"amount") => moved = amount(value),
            _ => {}
        }
    }
    match (from, to, moved) {
        (Some(from), Some(to), Some(amount @ 0..)) => Ok((from, to, amount)),
        _ => Err(op.reject(TRANSFER)),
    }
}
