//! The value of an operation, less the key that `--independent` pairs it with.

use crate::history::{Error, Op, Value};

pub const PAIRS: &str = "with --independent, every value is a pair of a key and a value";

/// What `op` was called with, less its key. Some clients record that only with the result.
#[inline]
pub fn argument(op: Op, independent: bool) -> Value {
    let value = if op.call_value().is_null() { op.value() } else { op.call_value() };
    if independent { value.tuple().map_or(Value::NULL, |[_, value]| value) } else { value }
}

/// What an `op` that succeeded returned, less its key.
#[inline]
pub fn result(op: Op, independent: bool) -> Result<Value, Error> {
    if !independent {
        return Ok(op.result_value());
    }
    match (op.result_value().tuple(), op.call_value().tuple()) {
        (Some([key, _]), Some([asked, _])) if key != asked => {
            Err(op.reject(format!("its call has the key {asked}")))
        }
        (Some([_, result]), _) => Ok(result),
        _ => Err(op.reject(PAIRS)),
    }
}
