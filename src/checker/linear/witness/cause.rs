//! Looks for a short reason why the culprit could not have met the state that it needs.
//!
//! The engine has proved that no order works, but its proof is too large to read. Most often a few
//! operations tell the story: the state was right once, and something replaced it before the culprit began.

use super::describe::Describe;
use crate::checker::linear::engine::{Timeline, TimelineStep};

/// The most operations to try in each part of a story.
const MOST_TRIED: usize = 64;
/// The longest series of compare-and-sets to follow back.
const LONGEST_CHAIN: usize = 4;
/// The most operations to show around two writes whose order has no single reason.
const MOST_AROUND: usize = 4;

/// The state that the culprit needs was replaced before it began.
pub struct Replacement<'t, O> {
    /// An operation that left or saw that state. `None` is the start of the history.
    pub sign: Option<&'t TimelineStep<O>>,
    /// An operation that left or saw another state, and returned before the culprit was called.
    pub successor: &'t TimelineStep<O>,
    pub order: Precedence<'t, O>,
}

/// Why the successor of a [`Replacement`] comes after its sign.
pub enum Precedence<'t, O> {
    /// It was called after the sign had returned.
    RealTime,
    /// It needs the state of this write, which was called after the sign had returned.
    LateWrite(&'t TimelineStep<O>),
    /// It needs the very state that the sign left.
    Consumed,
    /// The sign needs the state that the first of `links` left, which needs that of the second, and so
    /// on. The last of those states held at `origin`, which returned before the successor was called.
    Chain { links: Vec<&'t TimelineStep<O>>, origin: Option<&'t TimelineStep<O>> },
    /// It saw all that the culprit saw, and more that was added to it. The story then needs no sign.
    Extended,
    /// The two overlap, and no single reason orders them. These operations around them need certain states.
    Unexplained { around: Vec<&'t TimelineStep<O>> },
}

/// The culprit among the operations around it.
pub struct Scene<'t, R: Describe> {
    pub rules: &'t R,
    pub timeline: &'t Timeline<R::Op>,
    pub culprit: &'t TimelineStep<R::Op>,
}

impl<'t, R: Describe> Scene<'t, R> {
    pub fn writes(&self, step: &TimelineStep<R::Op>) -> bool {
        !self.rules.is_read(&step.op)
    }

    /// Whether `step` tells the state by itself, and that state allows the culprit.
    pub fn suits(&self, step: &TimelineStep<R::Op>) -> bool {
        self.rules.leaves(&step.op).is_some_and(|state| {
            self.rules.dead_state().as_ref() != Some(&state) && self.rules.allows(&state, &self.culprit.op)
        })
    }

    /// The steps that returned before the culprit was called, the last first.
    pub fn earlier(&self) -> impl Iterator<Item = &'t TimelineStep<R::Op>> + Clone + use<'t, R> {
        self.timeline.returned(self.timeline.position(self.culprit.call))
    }

    /// The other steps that succeeded and were called before the culprit returned, the last first.
    pub fn succeeded(&self) -> impl Iterator<Item = &'t TimelineStep<R::Op>> {
        self.called_in_time(&self.timeline.steps).filter(|step| step.id != self.culprit.id)
    }

    /// The same for those that timed out.
    pub fn timed_out(&self) -> impl Iterator<Item = &'t TimelineStep<R::Op>> {
        self.called_in_time(&self.timeline.timed_out)
    }

    fn called_in_time(
        &self,
        steps: &'t [TimelineStep<R::Op>],
    ) -> impl Iterator<Item = &'t TimelineStep<R::Op>> {
        steps[..steps.partition_point(|step| step.call < self.culprit.ret)].iter().rev()
    }

    /// The write whose state `step` needs, if only one can be that.
    pub fn source_of(&self, step: &TimelineStep<R::Op>) -> Option<&'t TimelineStep<R::Op>> {
        let state = self.rules.expects(&step.op)?;
        // Whatever returned before the call of an earlier write has been replaced by it.
        let last_write = self.timeline.returned(self.timeline.position(step.call)).find(|it| self.writes(it));
        if last_write.is_none() && self.rules.initial() == state {
            return None;
        }
        let since = last_write.map_or(0, |write| write.call);
        let mut sources = self.may_leave(&state, since).filter(|it| it.call < step.ret && it.id != step.id);
        let source = sources.next().filter(|source| self.rules.leaves(&source.op).is_some())?;
        sources.next().is_none().then_some(source)
    }

    /// The writes that may have left `state` after the time `since`.
    fn may_leave(&self, state: &R::State, since: u32) -> impl Iterator<Item = &'t TimelineStep<R::Op>> {
        self.succeeded().chain(self.timed_out()).filter(move |step| {
            step.ret > since && self.writes(step) && self.rules.leaves(&step.op).is_none_or(|it| it == *state)
        })
    }

    /// The simplest story that the operations tell.
    pub fn replacement(&self) -> Option<Replacement<'t, R::Op>> {
        let at_start = self.rules.allows(&self.rules.initial(), &self.culprit.op);
        let signs = self.signs(|step| self.suits(step), at_start);
        let by_real_time = |by_write: bool| {
            signs.iter().find_map(|&sign| {
                let successor = self
                    .changes_since(sign)
                    .find(|it| it.call >= end(sign) && self.writes(it) == by_write)?;
                Some(Replacement { sign, successor, order: Precedence::RealTime })
            })
        };
        (by_real_time(true).or_else(|| by_real_time(false)))
            .or_else(|| signs.iter().find_map(|&sign| self.by_late_write(sign)))
            .or_else(|| self.by_extension())
            .or_else(|| self.by_consumption())
            .or_else(|| self.by_chain())
            .or_else(|| self.unexplained())
    }

    /// The latest signs of a state: the last write that left it, and whatever left or saw it since that
    /// write was called. If there is no such write and the state held `at_start`, they end with `None`.
    fn signs(
        &self,
        is_sign: impl Fn(&TimelineStep<R::Op>) -> bool,
        at_start: bool,
    ) -> Vec<Option<&'t TimelineStep<R::Op>>> {
        let (mut signs, mut written_at) = (Vec::new(), None);
        for step in self.earlier().filter(|step| is_sign(step)) {
            if Some(step.ret) < written_at {
                break;
            }
            // Of too many, keep the latest and the earliest: only that may precede a write that was slow.
            signs.truncate(MOST_TRIED);
            signs.push(Some(step));
            written_at = written_at.or(self.writes(step).then_some(step.call));
        }
        signs.extend((at_start && written_at.is_none()).then_some(None));
        signs
    }

    /// The steps that left or saw a state that does not suit the culprit, and returned between `sign`
    /// and the culprit's call.
    fn changes_since(
        &self,
        sign: Option<&'t TimelineStep<R::Op>>,
    ) -> impl Iterator<Item = &'t TimelineStep<R::Op>> {
        (self.earlier().take_while(move |step| step.ret > end(sign)))
            .filter(|step| !self.suits(step) && self.rules.bears_on(&step.op, &self.culprit.op))
    }

    fn by_late_write(&self, sign: Option<&'t TimelineStep<R::Op>>) -> Option<Replacement<'t, R::Op>> {
        self.changes_since(sign).take(MOST_TRIED).find_map(|successor| {
            let write = self.source_of(successor).filter(|write| write.call > end(sign))?;
            Some(Replacement { sign, successor, order: Precedence::LateWrite(write) })
        })
    }

    fn by_extension(&self) -> Option<Replacement<'t, R::Op>> {
        let successor =
            self.earlier().take(MOST_TRIED).find(|step| self.rules.extends(&step.op, &self.culprit.op))?;
        Some(Replacement { sign: None, successor, order: Precedence::Extended })
    }

    fn by_consumption(&self) -> Option<Replacement<'t, R::Op>> {
        self.changes_since(None).take(MOST_TRIED).find_map(|successor| {
            let sign = self.source_of(successor).filter(|source| self.suits(source))?;
            Some(Replacement { sign: Some(sign), successor, order: Precedence::Consumed })
        })
    }

    fn by_chain(&self) -> Option<Replacement<'t, R::Op>> {
        let sign = self.succeeded().chain(self.timed_out()).find(|it| self.writes(it) && self.suits(it))?;
        let (mut chain, mut states) = (vec![sign], vec![self.rules.leaves(&sign.op)?]);
        while chain.len() <= LONGEST_CHAIN {
            let last = chain[chain.len() - 1];
            let (needed, source) = (self.rules.expects(&last.op)?, self.source_of(last));
            states.push(needed.clone());
            // The successor cannot come within the chain, nor before it unless another write restores it.
            let follows_chain = |successor: &TimelineStep<R::Op>| {
                let is_in_chain =
                    |step: &TimelineStep<R::Op>| chain.iter().chain(&source).any(|it| it.id == step.id);
                self.rules.leaves(&successor.op).is_some_and(|state| !states.contains(&state))
                    && states.iter().all(|state| self.may_leave(state, successor.call).all(is_in_chain))
            };
            let leaves_needed =
                |step: &TimelineStep<R::Op>| self.rules.leaves(&step.op).as_ref() == Some(&needed);
            for origin in self.signs(leaves_needed, self.rules.initial() == needed) {
                let mut later =
                    self.changes_since(origin).filter(|it| it.call >= end(origin)).take(MOST_TRIED);
                if let Some(successor) = later.find(|it| follows_chain(it)) {
                    let order = Precedence::Chain { links: chain[1..].to_vec(), origin };
                    return Some(Replacement { sign: Some(sign), successor, order });
                }
            }
            chain.push(source?);
        }
        None
    }

    /// For a read, the last sign of its state, and a write of another state that overlaps that sign.
    fn unexplained(&self) -> Option<Replacement<'t, R::Op>> {
        let sign = self.succeeded().chain(self.timed_out()).find(|step| self.suits(step))?;
        let overwrites =
            |step: &&TimelineStep<R::Op>| self.writes(step) && self.rules.leaves(&step.op).is_some();
        let successor = self.changes_since(None).find(overwrites).filter(|it| it.ret > sign.call)?;
        let around = self.succeeded().take(MOST_TRIED).filter(|step| {
            step.ret > sign.call.min(successor.call)
                && ![sign.id, successor.id].contains(&step.id)
                && self.rules.expects(&step.op).is_some()
        });
        let order = Precedence::Unexplained { around: around.take(MOST_AROUND).collect() };
        (!self.writes(self.culprit)).then_some(Replacement { sign: Some(sign), successor, order })
    }
}

/// When a sign returned.
fn end<O>(sign: Option<&TimelineStep<O>>) -> u32 {
    sign.map_or(0, |sign| sign.ret)
}
