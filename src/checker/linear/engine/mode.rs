use super::role::Role;

/// How a sweep departs from the exact search.
///
/// The first group of fields leaves things out: such a sweep may miss an order, but one that it finds
/// is real. The last group relaxes the rules: such a sweep may invent an order, but if it finds none,
/// there is none.
#[derive(Clone)]
pub struct SweepMode {
    /// The most configurations to keep.
    pub width: usize,
    /// The work allowed for one return. With `None`, the caller sets the meter's allowance.
    pub work_per_return: Option<u64>,
    /// How many more timed-out operations a configuration may spend than the one that spent fewest.
    pub slack: usize,
    /// How far the slack is raised at a return that no configuration gets past.
    pub max_slack: usize,
    /// Of two configurations that differ only in what they spent, keep just the one that spent fewer.
    pub keep_cheapest: bool,
    /// Spend only the timed-out operations that the model's guide offers.
    pub guided: bool,

    /// Treat every write as conditional, which turns off the shortcuts that rest on roles.
    pub ignore_roles: bool,
    /// Compare each state with the reads that are soon to come, to find dead ones. It loses nothing,
    /// but pays only when there are many configurations.
    pub look_ahead: bool,

    /// A class of timed-out operations with more members than this can be spent without limit.
    pub unlimited_above: usize,
    /// Ignore the reads that were called before this time.
    pub reads_from: u32,
    /// Ignore every read but the one with this id.
    pub only_read: Option<u32>,
}

impl SweepMode {
    /// Neither misses nor invents an order.
    pub const EXACT: Self = Self {
        width: usize::MAX,
        work_per_return: None,
        // Half, so that a count can be added to it.
        slack: usize::MAX / 2,
        max_slack: usize::MAX / 2,
        keep_cheapest: false,
        guided: false,
        ignore_roles: false,
        look_ahead: false,
        unlimited_above: usize::MAX,
        reads_from: 0,
        only_read: None,
    };

    /// Whether the sweep keeps only some of its configurations.
    #[inline]
    pub fn is_beam(&self) -> bool {
        self.width < usize::MAX
    }

    /// The role that an operation has in this sweep.
    #[inline]
    pub fn role(&self, role: Role) -> Role {
        if self.ignore_roles && role != Role::Read { Role::Conditional } else { role }
    }
}
