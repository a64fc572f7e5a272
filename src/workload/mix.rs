//! The `mix` option: how often each kind of operation is drawn.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use fastrand::Rng;
use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

use super::Seat;
use crate::options::Count;

const MAX_WEIGHT: usize = 1_000_000;

/// A workload whose operations are drawn by weight.
pub trait Weighted {
    /// Each kind of operation, with its default weight. The one that only reads is named `read`.
    const WEIGHTS: &'static [(&'static str, usize)];
}

/// The weights of the operations of `W`, written like `{read: 9, write: 1}`. One that is left out keeps its default.
pub struct Mix<W> {
    /// In the order of [`Weighted::WEIGHTS`].
    weights: Vec<(&'static str, usize)>,
    workload: PhantomData<fn() -> W>,
}

impl<W> Mix<W> {
    /// The kind of the next operation of `client`: always `read` if it [only reads](Self::only_reads).
    pub fn draw(&self, client: Seat, rng: &mut Rng) -> &'static str {
        if self.only_reads(client) {
            return "read";
        }
        let mut ticket = rng.usize(..self.weights.iter().map(|(_, weight)| weight).sum::<usize>());
        for &(kind, weight) in &self.weights {
            if ticket < weight {
                return kind;
            }
            ticket -= weight;
        }
        unreachable!("the ticket is below the sum of the weights")
    }

    /// As [`Seat::only_reads`], except that in a mix without reads every client writes.
    pub fn only_reads(&self, client: Seat) -> bool {
        client.only_reads() && self.weights.iter().any(|&(kind, weight)| kind == "read" && weight > 0)
    }
}

impl<W: Weighted> Default for Mix<W> {
    fn default() -> Self {
        Self { weights: W::WEIGHTS.to_vec(), workload: PhantomData }
    }
}

impl<'de, W: Weighted> Deserialize<'de> for Mix<W> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut mix = Self::default();
        for (name, weight) in BTreeMap::<String, Count<0, MAX_WEIGHT>>::deserialize(deserializer)? {
            let Some(known) = mix.weights.iter_mut().find(|(kind, _)| *kind == name) else {
                let kinds = W::WEIGHTS.iter().map(|(kind, _)| *kind).collect::<Vec<_>>().join(", ");
                return Err(D::Error::custom(format!("there is no operation `{name}`; choose from {kinds}")));
            };
            known.1 = weight.0;
        }
        if mix.weights.iter().all(|&(kind, weight)| kind == "read" || weight == 0) {
            return Err(D::Error::custom("nothing would be written; give a write a weight above 0"));
        }
        Ok(mix)
    }
}

impl<W: Weighted> JsonSchema for Mix<W> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Mix".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        let weight =
            |default| json!({ "type": "integer", "minimum": 0, "maximum": MAX_WEIGHT, "default": default });
        let properties: Value = W::WEIGHTS.iter().map(|(kind, default)| (*kind, weight(default))).collect();
        json_schema!({ "type": "object", "properties": properties, "additionalProperties": false })
    }
}
