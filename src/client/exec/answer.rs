//! A line from the user's program, as the response to a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::client::{Account, Failure, MicroOp, Request, Response};

#[derive(Deserialize)]
#[serde(expecting = "an object with `id` and `type`")]
pub struct Answer {
    pub id: u64,
    r#type: Type,
    /// To take a missing value for `null` would invent a read of nothing.
    #[serde(default, deserialize_with = "present")]
    value: Option<Value>,
    versions: Option<Value>,
    error: Option<Value>,
    /// What the program sent to the database, for witnesses to show.
    #[serde(default)]
    pub sql: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Ok,
    Fail,
    Info,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Answer {
    pub fn outcome(&self) -> Result<(), Failure> {
        let reason = || match &self.error {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => "the client gave no reason".to_owned(),
        };
        match self.r#type {
            Type::Ok => Ok(()),
            Type::Fail => Err(Failure::Rejected(reason())),
            Type::Info => Err(Failure::Unknown(reason())),
        }
    }

    /// An answer of the wrong shape tells nothing of the database, so no checker gets to see it.
    pub fn response(self, request: &Request) -> Result<Response, Failure> {
        self.outcome()?;
        let (value, versions) = (self.value.as_ref(), self.versions.as_ref());
        let (response, wanted) = match request {
            Request::Write { .. } | Request::Cas { .. } | Request::Insert(_) | Request::Increment(_) => {
                return Ok(Response::Done);
            }
            Request::Other { .. } => return Ok(self.value.map_or(Response::Done, Response::Other)),
            Request::Query { .. } => (value.cloned().map(Response::Other), "what it read"),
            Request::Read { .. } => (value.and_then(parse).map(Response::Number), "an integer or null"),
            Request::ReadCounter => (value.and_then(parse).map(Some).map(Response::Number), "an integer"),
            Request::ReadSet => (value.and_then(parse).map(Response::Numbers), "a list of integers"),
            Request::ReadAccounts => (
                value.and_then(|balances| accounts(balances, versions)),
                "the balances by account, and any `versions` likewise",
            ),
            Request::Transfer(transfer) => {
                let Some(versions) = versions else { return Ok(Response::Done) };
                // The history keeps only the versions of a transfer.
                let account =
                    |id| Some((id, Account { balance: 0, version: *by_account(versions)?.get(&id)? }));
                let both = [transfer.from, transfer.to].into_iter().map(account).collect::<Option<_>>();
                (both.map(Response::Transferred), "`versions` of both its accounts, or none")
            }
            Request::Txn(steps) => (
                value.and_then(|answered| fill_in(steps, answered.as_array()?)).map(Response::Txn),
                "the request's steps, with the reads filled in",
            ),
        };
        response.ok_or_else(|| {
            let got = json!({ "value": value, "versions": versions });
            let got = match (value, versions) {
                (None, None) => "no `value`".to_owned(),
                (_, None) => got["value"].to_string(),
                (_, Some(_)) => got.to_string(),
            };
            Failure::Unknown(format!(
                "the client must answer `{}` with {wanted}, but gave {got}",
                request.f()
            ))
        })
    }
}

fn parse<'a, T: Deserialize<'a>>(value: &'a Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// From `[7, 9]` or `{"0": 7, "1": 9}`.
fn by_account(numbers: &Value) -> Option<BTreeMap<i64, i64>> {
    parse(numbers).or_else(|| Some((0..).zip(parse::<Vec<i64>>(numbers)?).collect()))
}

fn accounts(balances: &Value, versions: Option<&Value>) -> Option<Response> {
    let balances = by_account(balances)?;
    let Some(versions) = versions else { return Some(Response::Other(json!(balances))) };
    let versions = by_account(versions)?;
    let account = |(id, balance)| Some((id, Account { balance, version: *versions.get(&id)? }));
    balances.into_iter().map(account).collect::<Option<_>>().map(Response::Accounts)
}

fn fill_in(steps: &[MicroOp], answered: &[Value]) -> Option<Vec<MicroOp>> {
    let fill = |(step, answer): (&MicroOp, &Value)| {
        let (f, key, value): (&str, i64, Value) = parse(answer)?;
        match step {
            MicroOp::Read(..) | MicroOp::ReadList(..) if (f, key) != ("r", step.key()) => None,
            MicroOp::Read(..) => Some(MicroOp::Read(key, parse(&value)?)),
            MicroOp::ReadList(..) => {
                Some(MicroOp::ReadList(key, Some(parse::<Option<_>>(&value)?.unwrap_or_default())))
            }
            write => (json!(write) == *answer).then(|| write.clone()),
        }
    };
    (steps.len() == answered.len()).then(|| steps.iter().zip(answered).map(fill).collect())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Transfer;

    const READ: Request = Request::Read { key: None };
    const TRANSFER: Request = Request::Transfer(Transfer { from: 1, to: 0, amount: 5 });

    fn ok(request: &Request, fields: &str) -> Result<Response, Failure> {
        let line = format!(r#"{{"id": 1, "type": "ok", {fields}}}"#);
        serde_json::from_str::<Answer>(&line).unwrap().response(request)
    }

    fn txn() -> Request {
        Request::Txn(vec![MicroOp::Append(3, 1), MicroOp::ReadList(4, None)])
    }

    #[test]
    fn answers_become_what_workloads_can_observe() {
        let accounts = |all: [(i64, i64); 2]| {
            (0..).zip(all.map(|(balance, version)| Account { balance, version })).collect::<BTreeMap<_, _>>()
        };
        let read = |list| Response::Txn(vec![MicroOp::Append(3, 1), MicroOp::ReadList(4, Some(list))]);
        for (request, fields, wanted) in [
            (READ, r#""value": 3"#, Response::Number(Some(3))),
            (READ, r#""value": null"#, Response::Number(None)),
            (Request::Insert(1), r#""value": "OK""#, Response::Done),
            (Request::ReadSet, r#""value": [2, 1]"#, Response::Numbers(vec![2, 1])),
            (Request::ReadAccounts, r#""value": [7, 9]"#, Response::Other(json!({ "0": 7, "1": 9 }))),
            (
                Request::ReadAccounts,
                r#""value": {"1": 9, "0": 7}, "versions": [1, 2]"#,
                Response::Accounts(accounts([(7, 1), (9, 2)])),
            ),
            (TRANSFER, r#""versions": null"#, Response::Done),
            (TRANSFER, r#""versions": {"0": 1, "1": 2}"#, Response::Transferred(accounts([(0, 1), (0, 2)]))),
            (txn(), r#""value": [["append", 3, 1], ["r", 4, [5]]]"#, read(vec![5])),
            (txn(), r#""value": [["append", 3, 1], ["r", 4, null]]"#, read(vec![])),
        ] {
            assert_eq!(ok(&request, fields), Ok(wanted), "{fields}");
        }
    }

    #[test]
    fn an_answer_of_the_wrong_shape_is_info() {
        for (request, fields) in [
            (READ, r#""result": 3"#),
            (READ, r#""value": "3""#),
            (READ, r#""value": 1.5"#),
            (Request::ReadCounter, r#""value": null"#),
            (Request::ReadSet, r#""value": ["1"]"#),
            (Request::ReadAccounts, r#""value": {"a": 1}"#),
            (Request::ReadAccounts, r#""value": [7, 9], "versions": [1]"#),
            (TRANSFER, r#""versions": {"0": 1}"#),
            (txn(), r#""value": [["append", 3, 1]]"#),
            (txn(), r#""value": [["append", 3, 2], ["r", 4, []]]"#),
            (txn(), r#""value": [["append", 3, 1], ["r", 5, []]]"#),
            (txn(), r#""value": [["append", 3, 1], ["r", 4, 5]]"#),
        ] {
            assert!(matches!(ok(&request, fields), Err(Failure::Unknown(_))), "{fields}");
        }
    }
}
