//! Every shortcut is a chance of a wrong verdict, so the tests count how often they reach each.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortcut {
    /// An open read was taken as soon as the state allowed it.
    EagerRead,
    /// Of two equal open operations, only the first to return was tried.
    EqualOperations,
    /// An operation that commutes with the due one was left for later.
    Commuting,
    /// A configuration was dropped because another covers it.
    Dominated,
    /// The due operation was put in a run before the last overwrite.
    HiddenRun,
    /// The due operation was taken to have left no trace.
    Vanished,
    /// An operation was not tried, because no read could see its outcome.
    DeadState,
    /// A state that no coming read can see was replaced by the dead one.
    ForgottenState,
    /// A read made an unknown state known.
    Revealed,
    /// A chain from the model's guide was spent.
    GuidedSpending,
    /// Every class of timed-out operations was tried in turn.
    BlindSpending,
    /// An open operation was left for the guide to try.
    LeftToGuide,
    /// A relaxed sweep spent a timed-out operation without counting it.
    ReusedTimeOut,
    /// The beam dropped its least promising configurations.
    NarrowedBeam,
    /// The beam went back to try again.
    Rewound,
    /// The beam ran dry without having lost any configuration.
    RefutedByCompleteSweep,
    /// A relaxed sweep ran dry.
    RefutedByWindow,
    /// A relaxed sweep that heeds only one read ran dry.
    RefutedByFocus,
    /// The exact search ran dry.
    RefutedByExactSearch,
    /// The exact search got past a return at which the beam had run dry.
    ProvedByExactSearch,
    /// The segments of a bank with versions chose their timed-out transfers in a new order.
    VersionsReordered,
    /// All those segments were searched as one.
    VersionsExactSearch,
}

#[cfg(test)]
thread_local! {
    pub static REACHED: std::cell::RefCell<std::collections::BTreeMap<Shortcut, u64>> = Default::default();
}

impl Shortcut {
    #[inline(always)]
    pub fn reached(self) {
        #[cfg(test)]
        REACHED.with_borrow_mut(|reached| *reached.entry(self).or_default() += 1);
    }

    /// Counts the shortcut if it `applies`, and returns that.
    #[inline(always)]
    pub fn reached_if(self, applies: bool) -> bool {
        if applies {
            self.reached();
        }
        applies
    }
}
