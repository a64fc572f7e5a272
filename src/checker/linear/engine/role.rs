/// What the engine may assume of an operation. The more it knows, the fewer orders it has to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Never changes the state.
    Read,
    /// Is legal in every state, and leaves the same state whatever it found: a write or a put.
    Overwrite,
    /// Is legal in every state, and builds on what it found: an append.
    Unconditional,
    /// May be illegal and may change the state, so nothing is assumed: a compare-and-set.
    Conditional,
}
