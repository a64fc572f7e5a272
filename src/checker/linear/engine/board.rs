use super::role::Role;
use super::timeline::TimelineStep;

/// An operation that has been called and has not returned.
pub struct Open<'t, O> {
    pub op: &'t O,
    pub call: u32,
    pub ret: u32,
    pub slot: u32,
    pub role: Role,
}

/// The open operations. The first is the next to return, and at its return it is *due*.
pub struct Board<'t, O> {
    /// In the order in which they will return.
    pub open: Vec<Open<'t, O>>,
    /// The role and the call of the operation in each slot.
    pub by_slot: Vec<(Role, u32)>,
}

impl<'t, O> Board<'t, O> {
    pub fn new(slots: usize) -> Self {
        Self { open: Vec::with_capacity(slots), by_slot: vec![(Role::Read, 0); slots] }
    }

    #[inline]
    pub fn add(&mut self, step: &'t TimelineStep<O>, role: Role) {
        let &TimelineStep { ref op, call, ret, slot, .. } = step;
        let place = self.open.iter().rposition(|open| open.ret < ret).map_or(0, |before| before + 1);
        self.open.insert(place, Open { op, call, ret, slot, role });
        self.by_slot[slot as usize] = (role, call);
    }
}
