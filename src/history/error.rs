/// Why a history cannot be read, or cannot be judged by a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read, or is not text.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A record is malformed, or does not belong to the model. See [`Op::reject`](super::Op::reject).
    #[error("line {line}: {problem}")]
    Record {
        /// The line on which the record starts, from 1.
        line: u64,
        /// What is wrong, and how to mend it.
        problem: String,
    },
    /// The model or its options are wrong.
    #[error("{0}")]
    Settings(String),
    /// The history does not fit in the memory that the reader was allowed.
    #[error("the memory limit was reached while reading line {line}")]
    TooLarge {
        /// The line at which reading stopped.
        line: u64,
    },
}

impl Error {
    pub(super) fn at(line: impl Into<u64>, problem: impl Into<String>) -> Self {
        Self::Record { line: line.into(), problem: problem.into() }
    }
}
