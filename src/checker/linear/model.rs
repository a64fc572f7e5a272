//! A user's own model.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::engine::{Role, Rules};
use super::part::{KeyVerdict, ObjectKind, Part};
use super::witness::{Describe, decide};
use crate::checker::keys::argument;
use crate::history::{Error, Op, Outcome, Value};

/// An object's behaviour when it serves one request at a time. Register it with
/// [`Models::add_model`](crate::checker::Models::add_model), and histories of it are checked for
/// linearizability by the engine of the built-in models.
///
/// ```
/// use std::collections::VecDeque;
///
/// use chaos::checker::{Budget, Model, Models, Settings, Verdict};
/// use chaos::history::Builder;
///
/// struct Queue;
///
/// #[derive(serde::Deserialize)]
/// #[serde(tag = "f", content = "value", rename_all = "kebab-case")]
/// enum Request {
///     Push(u32),
///     Pop,
/// }
///
/// impl Model for Queue {
///     type State = VecDeque<u32>;
///     type Request = Request;
///     type Response = Option<u32>;
///
///     fn initial(&self) -> Self::State {
///         VecDeque::new()
///     }
///
///     fn step(&self, queue: &Self::State, request: &Request, response: Option<&Option<u32>>) -> Option<Self::State> {
///         let mut queue = queue.clone();
///         match request {
///             Request::Push(item) => queue.push_back(*item),
///             Request::Pop => {
///                 let front = queue.pop_front();
///                 if response.is_some_and(|popped| *popped != front) {
///                     return None;
///                 }
///             }
///         }
///         Some(queue)
///     }
/// }
///
/// let mut models = Models::default();
/// models.add_model("queue", "first in, first out", Queue);
///
/// let mut history = Builder::new();
/// history.call(0, "push", 1).ok(0, 1).call(0, "push", 2).ok(0, 2).call(1, "pop", ()).ok(1, 2);
/// let judgement = models.check(&history.finish()?, &Settings::new("queue"), &Budget::default())?;
/// assert_eq!(judgement.verdict, Verdict::Invalid);
/// # Ok::<(), chaos::history::Error>(())
/// ```
pub trait Model: Send + Sync + 'static {
    /// A witness shows it with `Debug`.
    type State: Clone + Eq + Hash + Debug;
    /// Parsed from a call's `{"f": ..., "value": ...}`.
    type Request: DeserializeOwned;
    /// Parsed from the value of an `ok` result.
    type Response: DeserializeOwned;

    /// The state of each key before its first operation.
    fn initial(&self) -> Self::State;

    /// The state after `request`, or `None` if it cannot give `response` in `state`.
    ///
    /// There is no `response` if the request timed out: say what it does if it takes effect. The engine
    /// allows for its never doing so, and leaves out requests that failed.
    fn step(
        &self,
        state: &Self::State,
        request: &Self::Request,
        response: Option<&Self::Response>,
    ) -> Option<Self::State>;

    /// The state that `--initial` describes, or `None` to refuse it.
    fn initial_from(&self, _initial: &serde_json::Value) -> Option<Self::State> {
        None
    }

    /// Requests with different keys never affect one another, and are checked apart.
    fn key(&self, _request: &Self::Request) -> Option<String> {
        None
    }

    /// True only if `request` never changes the state. It makes the check much faster.
    fn only_reads(&self, _request: &Self::Request) -> bool {
        false
    }

    /// True only if `request` is legal in every state, whatever its response, and leaves the same
    /// state whatever it found. It makes the check much faster when there are many clients.
    fn overwrites(&self, _request: &Self::Request) -> bool {
        false
    }
}

pub struct UserModel<M>(pub M);

impl<M: Model> UserModel<M> {
    fn request(op: Op, independent: bool) -> Result<M::Request, Error> {
        // A read's call has no value, though its result has.
        let value = if op.call_value().is_null() { Value::NULL } else { argument(op, independent) };
        serde_json::from_value(json!({ "f": op.f(), "value": value })).map_err(|error| op.reject(error))
    }
}

impl<M: Model> ObjectKind for UserModel<M> {
    fn key(&self, op: Op, independent: bool) -> Result<Option<String>, Error> {
        Ok(self.0.key(&Self::request(op, independent)?))
    }

    fn check(&self, part: &Part) -> Result<KeyVerdict, Error> {
        let model = &self.0;
        let initial = part
            .settings
            .initial
            .as_ref()
            .map_or_else(|| Some(model.initial()), |json| model.initial_from(json));
        let initial =
            initial.ok_or_else(|| Error::Settings("this model does not take that --initial".to_owned()))?;
        let timeline = part.timeline(|op| {
            let request = Self::request(op, part.settings.independent)?;
            let result = match op.outcome() {
                Outcome::Ok if op.result_value().is_null() => Some(Value::NULL),
                Outcome::Ok => Some(part.result(op)?),
                _ if model.only_reads(&request) => return Ok(None),
                _ => None,
            };
            let response = result.map(Value::parse).transpose().map_err(|error| op.reject(error))?;
            Ok(Some(Exchange { request, response, recorded: (op.f(), op.call_value(), result) }))
        })?;
        Ok(decide(part, &UserRules { model, initial }, &timeline))
    }
}

/// Equal if they were recorded alike, so that a model's types need no `Eq`.
struct Exchange<'h, M: Model> {
    request: M::Request,
    response: Option<M::Response>,
    recorded: (&'h str, Value<'h>, Option<Value<'h>>),
}

impl<M: Model> PartialEq for Exchange<'_, M> {
    fn eq(&self, other: &Self) -> bool {
        self.recorded == other.recorded
    }
}

impl<M: Model> Eq for Exchange<'_, M> {}

impl<M: Model> Hash for Exchange<'_, M> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.recorded.hash(state);
    }
}

struct UserRules<'h, M: Model> {
    model: &'h M,
    initial: M::State,
}

impl<'h, M: Model> Rules for UserRules<'h, M> {
    type State = M::State;
    type Op = Exchange<'h, M>;

    fn initial(&self) -> M::State {
        self.initial.clone()
    }

    fn step(&self, state: &M::State, op: &Self::Op) -> Option<M::State> {
        self.model.step(state, &op.request, op.response.as_ref())
    }

    fn role(&self, op: &Self::Op) -> Role {
        if self.model.only_reads(&op.request) {
            Role::Read
        } else if self.model.overwrites(&op.request) {
            Role::Overwrite
        } else {
            Role::Conditional
        }
    }

    fn leaves(&self, op: &Self::Op) -> Option<M::State> {
        self.model.overwrites(&op.request).then(|| self.step(&self.initial, op))?
    }
}

impl<M: Model> Describe for UserRules<'_, M> {
    fn was(&self) -> &'static str {
        "the state was"
    }

    fn show(&self, state: &M::State, _culprit: &Self::Op) -> Option<String> {
        Some(format!("{state:?}"))
    }
}
