use crate::checker::Status;

/// How a command ends. Over several tests or files, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(feature = "cluster"), expect(dead_code, reason = "only a run can be interrupted"))]
pub enum Exit {
    Valid,
    Unknown,
    BadInput,
    Broke,
    Invalid,
    Interrupted,
}

impl Exit {
    /// The codes are Jepsen's.
    pub fn code(self) -> u8 {
        match self {
            Self::Valid => 0,
            Self::Invalid => 1,
            Self::Unknown => 2,
            Self::Interrupted => 130,
            Self::BadInput => 254,
            Self::Broke => 255,
        }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Passed => Self::Valid,
            Status::Undecided => Self::Unknown,
            Status::Broke => Self::Broke,
            Status::Crashed | Status::Failed => Self::Invalid,
        }
    }
}
