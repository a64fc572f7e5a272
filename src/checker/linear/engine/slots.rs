/// A set of open operations, each named by its slot. It allocates only beyond the first 64.
#[derive(Clone, Default, Hash)]
pub struct Slots {
    low: u64,
    high: Option<Box<[u64]>>,
}

impl Slots {
    pub fn new(slots: usize) -> Self {
        Self { low: 0, high: (slots > 64).then(|| vec![0; (slots - 1) / 64].into()) }
    }

    #[inline]
    pub fn has(&self, slot: u32) -> bool {
        let word = match &self.high {
            Some(high) if slot >= 64 => high[slot as usize / 64 - 1],
            _ => self.low,
        };
        word >> (slot % 64) & 1 == 1
    }

    #[inline]
    pub fn set(&mut self, slot: u32, present: bool) {
        let word = match &mut self.high {
            Some(high) if slot >= 64 => &mut high[slot as usize / 64 - 1],
            _ => &mut self.low,
        };
        *word = *word & !(1 << (slot % 64)) | u64::from(present) << (slot % 64);
    }

    /// Whether `test` holds for each slot that only one of the sets has. It is told if that is `self`.
    #[inline]
    pub fn all_differences(&self, other: &Self, test: impl Fn(usize, bool) -> bool) -> bool {
        let word = |base: usize, ours: u64, theirs: u64| {
            let mut differences = ours ^ theirs;
            while differences != 0 {
                let bit = differences.trailing_zeros();
                if !test(base + bit as usize, ours >> bit & 1 == 1) {
                    return false;
                }
                differences &= differences - 1;
            }
            true
        };
        word(0, self.low, other.low)
            && self.high.as_ref().zip(other.high.as_ref()).is_none_or(|(ours, theirs)| {
                ours.iter()
                    .zip(theirs)
                    .enumerate()
                    .all(|(at, (&ours, &theirs))| word(64 * (at + 1), ours, theirs))
            })
    }
}
