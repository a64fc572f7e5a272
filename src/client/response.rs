//! Responses as data, and how a request with its response is written in a history.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Account, Failure, MicroOp, Request};

/// The answer to a request that succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Response {
    /// There is nothing to tell, and the history repeats the call's value. It is no answer to a read.
    Done,
    /// `None` if the register has never been written.
    Number(Option<i64>),
    /// The elements of the set, in any order.
    Numbers(Vec<i64>),
    /// By their numbers.
    Accounts(BTreeMap<i64, Account>),
    /// The two accounts afterwards.
    Transferred(BTreeMap<i64, Account>),
    /// The request's steps, with the reads filled in.
    Txn(Vec<MicroOp>),
    /// Goes into the history as it is.
    Other(Value),
}

impl Response {
    /// What it holds, as a type of yours. If it holds nothing, or has another shape, then `request` has an
    /// unknown outcome, and the error says that it must be answered with `wanted`.
    pub fn value<T: DeserializeOwned>(&self, request: &Request, wanted: &str) -> Result<T, Failure> {
        let value = match self {
            Self::Number(number) => Some(Value::from(*number)),
            Self::Numbers(numbers) => Some(Value::from(&numbers[..])),
            Self::Other(value) => Some(value.clone()),
            _ => None,
        };
        value.as_ref().and_then(|value| T::deserialize(value).ok()).ok_or_else(|| {
            let (f, got) = (request.f(), value.map_or("no `value`".to_owned(), |value| value.to_string()));
            Failure::Unknown(format!("the client must answer `{f}` with {wanted}, but gave {got}"))
        })
    }

    /// Refuses `Done` for a request that reads: the history would repeat the call's null, as if that had been read.
    pub(crate) fn checked_for(self, request: &Request) -> Result<Self, Failure> {
        let reads = || match request {
            Request::Txn(steps) => steps.iter().any(MicroOp::is_read),
            _ => request.is_read() || request.f() == "read",
        };
        if matches!(self, Self::Done) && reads() {
            let f = request.f();
            return Err(Failure::Unknown(format!(
                "the client must answer `{f}` with what it read, but gave nothing"
            )));
        }
        Ok(self)
    }
}

/// The fields of a history's record that tell what was asked or answered: `value`, and any others.
pub struct Payload<'a> {
    pub request: &'a Request,
    /// `None` in a call, and in a failure.
    pub response: Option<&'a Response>,
}

impl Payload<'_> {
    /// The value of an independent register is `[key, value]`.
    fn write_value<M: SerializeMap>(&self, record: &mut M, value: &impl Serialize) -> Result<(), M::Error> {
        match self.request.key() {
            Some(key) => record.serialize_entry("value", &(key, value)),
            None => record.serialize_entry("value", value),
        }
    }
}

impl Serialize for Payload<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut record = to.serialize_map(None)?;
        match self.response {
            None | Some(Response::Done | Response::Transferred(_)) => {
                self.write_value(&mut record, self.request)
            }
            Some(Response::Number(number)) => self.write_value(&mut record, number),
            Some(Response::Numbers(numbers)) => self.write_value(&mut record, numbers),
            Some(Response::Accounts(all)) => self.write_value(&mut record, &Column(all, |it| it.balance)),
            Some(Response::Txn(steps)) => self.write_value(&mut record, steps),
            Some(Response::Other(value)) => self.write_value(&mut record, value),
        }?;
        if let Some(Response::Accounts(accounts) | Response::Transferred(accounts)) = self.response {
            record.serialize_entry("versions", &Column(accounts, |it| it.version))?;
        }
        record.end()
    }
}

/// One field of each account, by the account's number.
struct Column<'a>(&'a BTreeMap<i64, Account>, fn(&Account) -> i64);

impl Serialize for Column<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(id, account)| (id, self.1(account))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_has_the_value_of_the_response_or_else_of_the_request() {
        let account = BTreeMap::from([(3, Account { balance: 7, version: 1 })]);
        for (request, response, fields) in [
            (Request::Cas { key: Some(2), old: 0, new: 1 }, None, json!({ "value": [2, [0, 1]] })),
            (Request::Insert(4), Some(Response::Done), json!({ "value": 4 })),
            (Request::Read { key: Some(2) }, Some(Response::Number(None)), json!({ "value": [2, null] })),
            (
                Request::ReadAccounts,
                Some(Response::Accounts(account)),
                json!({ "value": { "3": 7 }, "versions": { "3": 1 } }),
            ),
        ] {
            assert_eq!(json!(Payload { request: &request, response: response.as_ref() }), fields);
        }
    }

    #[test]
    fn done_answers_only_a_request_that_reads_nothing() {
        let (write, read) = (MicroOp::Write(0, 1), MicroOp::Read(0, None));
        for (request, is_answered) in [
            (Request::Increment(1), true),
            (Request::Txn(vec![write.clone()]), true),
            (Request::Other { f: "take".into(), value: Value::Null }, true),
            (Request::Read { key: None }, false),
            (Request::ReadSet, false),
            (Request::Txn(vec![write, read]), false),
            (Request::Other { f: "read".into(), value: Value::Null }, false),
            (Request::Query { f: "peek".into(), value: Value::Null }, false),
        ] {
            let checked = Response::Done.checked_for(&request);
            assert_eq!(!matches!(checked, Err(Failure::Unknown(_))), is_answered, "{request:?}");
        }
    }
}
