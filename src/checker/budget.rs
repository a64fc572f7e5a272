use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

/// What a check may spend before it settles for `unknown`. Its clock starts when it is made.
///
/// The default is five minutes, and half of the memory that is free on the machine or in the container.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    started: Instant,
    timeout: Duration,
    memory: Option<u64>,
}

/// The part of a [`Budget`] that ran out. It displays as a clause that names the option to raise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Exhausted {
    /// The time limit, which was so long.
    #[error("the time limit of {} ran out (raise --timeout)", humantime::format_duration(*.0))]
    Time(Duration),
    /// The memory limit, which was so many bytes.
    #[error("the memory limit of {} was reached (raise --memory)", ByteSize(*.0))]
    Memory(u64),
}

/// What a user allows each check, where that is not the default.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub timeout: Option<Duration>,
    pub memory: Option<ByteSize>,
}

impl Limits {
    /// A budget whose clock starts now.
    pub fn budget(self) -> Budget {
        let budget = Budget { memory: self.memory.map(|memory| memory.as_u64()), ..Budget::default() };
        self.timeout.map_or(budget, |timeout| budget.with_timeout(timeout))
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self { started: Instant::now(), timeout: Duration::from_secs(300), memory: None }
    }
}

impl Budget {
    /// Limits the time that the check takes.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Limits the bytes that the history and the check take together.
    pub fn with_memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// The limit in bytes.
    pub fn memory(&self) -> u64 {
        static HALF_OF_FREE: OnceLock<u64> = OnceLock::new();
        self.memory.unwrap_or_else(|| *HALF_OF_FREE.get_or_init(|| free_memory().unwrap_or(2 << 30) / 2))
    }

    /// Whether a check that holds `bytes` may go on. It reads the clock, so ask every few thousand steps.
    pub fn allows(&self, bytes: u64) -> Result<(), Exhausted> {
        self.holds(bytes)?;
        if self.started.elapsed() < self.timeout { Ok(()) } else { Err(Exhausted::Time(self.timeout)) }
    }

    /// The same for a check whose work is linear, so that time is no reason to withhold its verdict.
    pub(super) fn holds(&self, bytes: u64) -> Result<(), Exhausted> {
        if bytes <= self.memory() { Ok(()) } else { Err(Exhausted::Memory(self.memory())) }
    }
}

fn free_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    // A container's page cache counts as used, but is given up on demand.
    let container = system.cgroup_limits().map_or(u64::MAX, |it| it.total_memory.saturating_sub(it.rss));
    Some(system.available_memory().min(container)).filter(|&free| free > 0)
}
