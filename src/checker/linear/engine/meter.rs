use std::cell::Cell;
use std::hash::{Hash, Hasher};

use crate::checker::{Budget, Exhausted};

/// Steps of work between two looks at the clock.
const WORK_BETWEEN_LOOKS: u64 = 1 << 13;

/// Counts the work and the memory of one search.
///
/// The user's budget ends the search for good. An allowance of work only ends one attempt, so that
/// another kind gets its turn. Work is counted in steps and not in time, so a search is repeatable.
#[derive(Clone)]
pub struct Meter<'b> {
    budget: &'b Budget,
    /// The bytes that are taken outside this search, and how many searches run at once.
    outside: u64,
    searches: u64,
    held: Cell<u64>,
    work: Cell<u64>,
    allowed_until: Cell<u64>,
    next_look: Cell<u64>,
    exhausted: Cell<Option<Exhausted>>,
}

impl<'b> Meter<'b> {
    pub fn new(budget: &'b Budget, outside: u64, searches: usize) -> Self {
        Self {
            budget,
            outside,
            searches: searches as u64,
            held: Cell::new(0),
            work: Cell::new(0),
            allowed_until: Cell::new(u64::MAX),
            next_look: Cell::new(0),
            exhausted: Cell::new(None),
        }
    }

    /// From now on, [`Meter::work`] allows this much work.
    #[inline]
    pub fn allow_work(&self, work: u64) {
        self.allowed_until.set(self.work.get().saturating_add(work));
    }

    /// Counts `work`, and says whether to go on.
    #[inline]
    pub fn work(&self, work: u64) -> bool {
        self.work.set(self.work.get() + work);
        if self.work.get() >= self.next_look.get() && !self.look() {
            return false;
        }
        self.work.get() <= self.allowed_until.get()
    }

    /// Sets the bytes that the search holds now.
    pub fn set_memory(&self, bytes: usize) {
        self.held.set(bytes as u64);
        self.look();
    }

    #[inline]
    pub fn within_budget(&self) -> Result<(), Exhausted> {
        self.exhausted.get().map_or(Ok(()), Err)
    }

    /// Asks the budget, and says whether to go on.
    #[cold]
    fn look(&self) -> bool {
        let allowed = self
            .within_budget()
            .and_then(|()| self.budget.allows(self.outside + self.held.get() * self.searches));
        self.exhausted.set(allowed.err());
        self.next_look.set(if allowed.is_ok() { self.work.get() + WORK_BETWEEN_LOOKS } else { 0 });
        allowed.is_ok()
    }
}

/// Roughly the bytes that `value` owns. A state may be of any type, but what it hashes is what it holds.
pub fn weight(value: &impl Hash) -> usize {
    struct Scale(usize);
    impl Hasher for Scale {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len() + size_of::<usize>();
        }
        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }
    let mut scale = Scale(0);
    value.hash(&mut scale);
    2 * scale.0
}
