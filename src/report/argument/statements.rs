//! The SQL that the operations of a witness sent.

use std::borrow::Cow;

use super::values::is_transaction;
use crate::checker::OpView;

/// These bound what is shown of a long transaction, or of a history from elsewhere.
const MOST_STATEMENTS: usize = 40;
const LONGEST_STATEMENT: usize = 400;

pub struct Transcript<'a> {
    /// The operation, as the argument calls it: `T12` or `#12`.
    pub name: String,
    pub statements: Vec<Cow<'a, str>>,
}

impl<'a> Transcript<'a> {
    /// `None` if the history has no SQL for `op`.
    pub(super) fn of(op: &'a OpView) -> Option<Self> {
        let shown = op.sql.iter().take(MOST_STATEMENTS);
        let mut statements: Vec<_> =
            shown.map(|it| console::truncate_str(it, LONGEST_STATEMENT, "...")).collect();
        if op.sql.len() > MOST_STATEMENTS {
            statements.push(format!("… {} more", op.sql.len() - MOST_STATEMENTS).into());
        }
        let name = format!("{}{}", if is_transaction(op) { 'T' } else { '#' }, op.index);
        (!statements.is_empty()).then_some(Self { name, statements })
    }
}
