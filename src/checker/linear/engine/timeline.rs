use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::history::{Op, Outcome};

/// An operation as a model parsed it. Its times are the indexes of its call and its return in the history.
pub struct TimelineStep<O> {
    pub op: O,
    /// Its [`Op::id`].
    pub id: u32,
    pub call: u32,
    /// `u32::MAX` if it timed out.
    pub ret: u32,
    /// A small number that no other operation has while this one is open.
    pub slot: u32,
}

/// The call or the return of one of [`Timeline::steps`].
#[derive(Clone, Copy)]
pub struct OpEndpoint(u32);

impl OpEndpoint {
    #[inline]
    fn call(step: u32) -> Self {
        Self(step << 1)
    }

    #[inline]
    fn ret(step: u32) -> Self {
        Self(step << 1 | 1)
    }

    /// The index of its step.
    #[inline]
    pub fn step(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline]
    pub fn is_return(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The operations on one object that did or may have happened.
pub struct Timeline<O> {
    /// Those that succeeded, in the order of their calls.
    pub steps: Vec<TimelineStep<O>>,
    /// Those that may or may not have happened, in the same order.
    pub timed_out: Vec<TimelineStep<O>>,
    /// The calls and returns of `steps`, in order.
    pub endpoints: Vec<OpEndpoint>,
    /// The most steps that are open at once.
    pub slots: usize,
}

impl<O> Timeline<O> {
    /// `parse` gives `None` for an operation that says nothing, such as a read that timed out.
    pub fn new<'h, E>(
        ops: impl ExactSizeIterator<Item = Op<'h>>,
        mut parse: impl FnMut(Op<'h>) -> Result<Option<O>, E>,
    ) -> Result<Self, E> {
        let (mut steps, mut endpoints) = (Vec::with_capacity(ops.len()), Vec::with_capacity(2 * ops.len()));
        let (mut timed_out, mut free_slots) = (Vec::new(), Vec::new());
        // For each open step, the time of its return in the high half and its index in the low half. One
        // number is quicker to compare than a pair.
        let mut open = BinaryHeap::<Reverse<u64>>::new();
        let mut slots = 0;
        for recorded in ops {
            let Some(op) = parse(recorded)? else { continue };
            let (id, call) = (recorded.id() as u32, recorded.index() as u32);
            match (recorded.outcome(), recorded.return_index()) {
                (Outcome::Ok, Some(ret)) => {
                    while let Some(&Reverse(first)) =
                        open.peek().filter(|first| first.0 >> u32::BITS < call.into())
                    {
                        open.pop();
                        let returned: &TimelineStep<O> = &steps[first as u32 as usize];
                        free_slots.push(returned.slot);
                        endpoints.push(OpEndpoint::ret(first as u32));
                    }
                    let slot = free_slots.pop().unwrap_or(slots);
                    slots = slots.max(slot + 1);
                    open.push(Reverse(ret << u32::BITS | steps.len() as u64));
                    endpoints.push(OpEndpoint::call(steps.len() as u32));
                    steps.push(TimelineStep { op, id, call, ret: ret as u32, slot });
                }
                (Outcome::Fail, _) => {}
                _ => timed_out.push(TimelineStep { op, id, call, ret: u32::MAX, slot: 0 }),
            }
        }
        endpoints.extend(std::iter::from_fn(|| open.pop()).map(|first| OpEndpoint::ret(first.0 as u32)));
        Ok(Self { steps, timed_out, endpoints, slots: slots as usize })
    }

    /// The bytes that a timeline takes for each operation.
    pub const BYTES_PER_OP: usize = size_of::<TimelineStep<O>>() + 2 * size_of::<OpEndpoint>();

    /// The number of endpoints before `time`.
    pub fn position(&self, time: u32) -> usize {
        self.endpoints.partition_point(|endpoint| {
            let step = &self.steps[endpoint.step()];
            (if endpoint.is_return() { step.ret } else { step.call }) < time
        })
    }

    /// The steps that are open after the first `position` endpoints.
    pub fn open_at(&self, position: usize) -> impl Iterator<Item = &TimelineStep<O>> {
        let ahead = self.endpoints[position..].iter();
        let called = ahead
            .clone()
            .find(|endpoint| !endpoint.is_return())
            .map_or(self.steps.len(), |endpoint| endpoint.step());
        let returns = ahead.filter(move |endpoint| endpoint.is_return() && endpoint.step() < called);
        let returned = position - called;
        returns.take(called - returned).map(|endpoint| &self.steps[endpoint.step()])
    }

    /// The steps that returned among the first `position` endpoints, the last first.
    pub fn returned(&self, position: usize) -> impl Iterator<Item = &TimelineStep<O>> + Clone {
        self.endpoints[..position]
            .iter()
            .rev()
            .filter(|endpoint| endpoint.is_return())
            .map(|endpoint| &self.steps[endpoint.step()])
    }
}
