//! Puts a refutation into words.

mod cause;
mod describe;
pub(super) mod excerpt;
pub(super) mod phrases;

use super::engine::{Conclusion, Timeline, TimelineStep};
use super::part::{KeyVerdict, Part};
use crate::checker::{Anomaly, Picture};
use crate::history::{Op, Outcome};
use cause::{Precedence, Replacement, Scene};
pub use describe::Describe;
use excerpt::{excerpt, is_long};
use phrases::{NamedOp, at, count};

/// The most writes to show of those that finished shortly before the culprit, and of those beside it.
const MOST_WRITES: usize = 4;

/// Whether `timeline` is linearizable, with a witness if it is not.
pub fn decide<R: Describe>(part: &Part, rules: &R, timeline: &Timeline<R::Op>) -> KeyVerdict {
    match part.search(rules, timeline) {
        Conclusion::Linearizable => KeyVerdict::Valid,
        Conclusion::Refuted { step, legal } => {
            let scene = Scene { rules, timeline, culprit: &timeline.steps[step] };
            KeyVerdict::Invalid(vec![tell(part, &scene, &legal)])
        }
        Conclusion::Undecided { position, why } => {
            let endpoint = timeline.endpoints[position.min(timeline.endpoints.len() - 1)];
            KeyVerdict::Undecided { at: timeline.steps[endpoint.step()].id, why }
        }
    }
}

/// The anomaly at the culprit of `scene`, which could have met the `legal` states.
fn tell<R: Describe>(part: &Part, scene: &Scene<R>, legal: &[R::State]) -> Anomaly {
    let &Scene { rules, culprit, .. } = scene;
    let replacement = scene.replacement();
    let last_known = scene.earlier().find(|step| rules.leaves(&step.op).is_some());
    let other = replacement.as_ref().map(|it| it.successor).into_iter().chain(last_known);
    let show = |state: &R::State| rules.show(state, &culprit.op);
    let actual = (legal.iter().find_map(show))
        .or_else(|| other.filter_map(|step| rules.leaves(&step.op)).find_map(|state| show(&state)));
    let needed = rules.expects(&culprit.op).and_then(|state| show(&state));
    let (needed, actual) = (needed.unwrap_or_default(), actual.unwrap_or_default());
    let mut story = Narrative { part, scene, needed, actual, steps: Vec::new(), shown: Vec::new() };

    let deed = story.name(culprit).deed();
    story.say_condition();
    let summary = match &replacement {
        Some(replacement) => {
            story.say_replacement(replacement);
            format!("{deed}, but {}.", story.name(replacement.successor).already_finished())
        }
        None => {
            story.say_last_known(last_known);
            format!("{deed}, which no order of the operations up to then explains.")
        }
    };
    story.say_failed_source();
    story.say_concurrent();
    let texts: Vec<_> = legal.iter().filter_map(|state| story.state(state)).collect();
    story.say_legal(&texts);
    story.steps.extend(rules.contrast(&culprit.op, legal));

    let name = match replacement {
        _ if scene.writes(culprit) => "illegal-operation",
        Some(_) => "stale-read",
        None => "unexplained-read",
    };
    let picture = Picture::Timeline { culprit: part.op(culprit.id).index(), legal: texts };
    Anomaly { steps: story.steps, ..Anomaly::new(part.history, name, summary, story.shown, picture) }
}

/// A witness as it is written.
struct Narrative<'s, 'h, R: Describe> {
    part: &'s Part<'h>,
    scene: &'s Scene<'s, R>,
    /// The state that the culprit needs and one that it could have met, as text. A long value is cut down
    /// to where it differs from these.
    needed: String,
    actual: String,
    steps: Vec<String>,
    /// Every operation that has been named, and a few beside them.
    shown: Vec<Op<'h>>,
}

impl<'h, R: Describe> Narrative<'_, 'h, R> {
    fn state(&self, state: &R::State) -> Option<String> {
        let text = self.scene.rules.show(state, &self.scene.culprit.op)?;
        Some(excerpt(&text, if text == self.needed { &self.actual } else { &self.needed }))
    }

    /// `the register was 2`.
    fn was(&self, state: Option<R::State>) -> Option<String> {
        Some(format!("{} {}", self.scene.rules.was(), self.state(&state?)?))
    }

    fn name(&mut self, step: &TimelineStep<R::Op>) -> NamedOp<'h> {
        let (rules, mut named) = (self.scene.rules, NamedOp::from(self.part.op(step.id)));
        self.shown.push(named.op);
        if is_long(&named.value) {
            let text = |state: Option<R::State>| self.state(&state?);
            match (text(rules.expects(&step.op)), text(rules.leaves(&step.op))) {
                (Some(old), Some(new)) if self.scene.writes(step) => named.value = format!("[{old},{new}]"),
                (_, Some(value)) => named.value = value,
                _ => {}
            }
        }
        named
    }

    /// `#12`.
    fn number(&self, step: &TimelineStep<R::Op>) -> String {
        format!("#{}", self.part.op(step.id).index())
    }

    fn number_or_start(&self, step: Option<&TimelineStep<R::Op>>) -> String {
        step.map_or_else(|| "the start".to_owned(), |step| self.number(step))
    }

    /// What a culprit that writes needs in order to succeed.
    fn say_condition(&mut self) {
        let &Scene { rules, culprit, .. } = self.scene;
        let by_state = || Some(format!("could succeed only if {}", self.was(rules.expects(&culprit.op))?));
        if self.scene.writes(culprit)
            && let Some(condition) = rules.condition(&culprit.op).or_else(by_state)
        {
            self.steps.push(format!("{} {condition}.", self.number(culprit)));
        }
    }

    /// What the state was at `sign`, or at the start.
    fn say_sign(&mut self, sign: Option<&TimelineStep<R::Op>>) {
        let rules = self.scene.rules;
        let Some(sign) = sign else {
            let sentence = self.was(Some(rules.initial())).map(|was| format!("At the start, {was}."));
            return self.steps.extend(sentence);
        };
        let named = self.name(sign);
        let (mention, time) = (named.mention(), at(named.op.return_time()));
        let sentence = match (self.was(rules.leaves(&sign.op)), self.scene.writes(sign)) {
            (None, _) => format!("{mention} finished{time}."),
            (Some(was), true) if named.op.outcome() != Outcome::Ok => {
                format!("{mention} timed out. If it took effect, {was} after it.")
            }
            (Some(was), true) if time.is_empty() => format!("After {mention}, {was}."),
            (Some(was), true) => format!("After {mention}, which finished{time}, {was}."),
            (Some(was), false) => match self.scene.source_of(sign) {
                Some(source) => {
                    format!(
                        "{mention} saw{time} that {was}, so {} had taken effect by then.",
                        self.name(source).mention()
                    )
                }
                None => format!("{mention} saw{time} that {was}."),
            },
        };
        self.steps.push(sentence);
    }

    /// How the state that the culprit needs came about, and why it was gone before the culprit began.
    fn say_replacement(&mut self, replacement: &Replacement<R::Op>) {
        let &Replacement { sign, successor, ref order } = replacement;
        if !matches!(order, Precedence::Chain { .. } | Precedence::Extended) {
            self.say_sign(sign);
        }
        let (mention, number) = (self.name(successor).mention(), self.number(successor));
        let culprit = self.number(self.scene.culprit);
        let first = self.number_or_start(sign);
        let began =
            if sign.is_some() { format!("began after {first} had finished, and ") } else { String::new() };
        let sentence = match *order {
            Precedence::RealTime if self.scene.writes(successor) => format!("{mention} {began}changed that."),
            Precedence::RealTime => match self.scene.source_of(successor) {
                Some(write) => {
                    let write = self.name(write).mention();
                    format!(
                        "{mention} {began}saw what {write} wrote. So that write took effect after {first}."
                    )
                }
                None => format!("{mention} {began}saw that this had changed."),
            },
            Precedence::LateWrite(write) => {
                let write = self.name(write).mention();
                format!("{write} {began}changed that: {mention} found what it wrote.")
            }
            Precedence::Extended => format!("{mention} saw all that {culprit} saw, and more after it."),
            Precedence::Consumed => {
                format!(
                    "{mention} needs what {first} wrote, so it took effect after {first}, and changed that."
                )
            }
            Precedence::Chain { ref links, origin } => {
                self.say_sign(origin);
                links.iter().rev().copied().chain(sign).for_each(|link| self.say_link(link));
                let origin = self.number_or_start(origin);
                self.steps.push(format!(
                    "{mention} began after {origin}. Had it taken effect first, {first} could not have succeeded."
                ));
                format!(
                    "So {first} took effect before {number}, whichever finished first, and {number} replaced it."
                )
            }
            Precedence::Unexplained { ref around } => {
                self.shown.extend(around.iter().map(|step| self.part.op(step.id)));
                format!(
                    "{mention} overlaps {first}, so their times allow either order. Given what the operations \
                     around them found, neither order leaves what {culprit} read."
                )
            }
        };
        self.steps.push(sentence);
        let time = at(self.part.op(successor.id).return_time());
        let comma = if time.is_empty() { "" } else { "," };
        let finished = format!("{number} finished{time}{comma} before {culprit} began");
        let state = self.scene.rules.leaves(&successor.op);
        // A write that overlaps the sign may not have been the last of the two.
        let is_last = !matches!(order, Precedence::Unexplained { .. });
        self.steps.push(match self.was(state.filter(|_| is_last)) {
            Some(was) => format!("{finished}, and by then {was}."),
            None => format!("{finished}."),
        });
    }

    /// What a compare-and-set of a chain needs and leaves.
    fn say_link(&mut self, link: &TimelineStep<R::Op>) {
        let (rules, mention) = (self.scene.rules, self.name(link).mention());
        let states = self.was(rules.expects(&link.op)).zip(self.was(rules.leaves(&link.op)));
        self.steps.extend(
            states.map(|(old, new)| format!("{mention} could succeed only while {old}, and after it {new}.")),
        );
    }

    /// With no better story: the last operation that tells the state, and the writes since.
    fn say_last_known(&mut self, known: Option<&TimelineStep<R::Op>>) {
        let scene = self.scene;
        self.say_sign(known);
        let since = scene.earlier().take_while(|step| known.is_none_or(|known| step.ret > known.call));
        let matters = |step: &&TimelineStep<R::Op>| {
            scene.writes(step)
                && known.is_none_or(|known| known.id != step.id)
                && scene.rules.bears_on(&step.op, &scene.culprit.op)
        };
        let writes: Vec<_> = since.filter(matters).collect();
        self.shown.extend(writes.iter().take(MOST_WRITES).map(|step| self.part.op(step.id)));
        if let Some(last) = writes.first() {
            let (last, culprit) = (self.name(last).mention(), self.number(scene.culprit));
            self.steps.push(match writes.len() {
                1 => format!("{last} also finished before {culprit} began."),
                many => format!("{many} more writes finished before {culprit} began. The last was {last}."),
            });
        }
    }

    /// If all the operations that wrote what the culprit read are said to have failed, the last of them.
    fn say_failed_source(&mut self) {
        let (part, read) = (self.part, self.part.op(self.scene.culprit.id));
        let is_initial = self.scene.rules.allows(&self.scene.rules.initial(), &self.scene.culprit.op);
        let Some(seen) = part.result(read).ok().filter(|seen| !seen.is_null()) else { return };
        let wrote_it = |&op: &Op<'h>| {
            let argument = part.argument(op);
            argument == seen || op.f() == "cas" && argument.tuple().is_some_and(|[_, new]| new == seen)
        };
        let in_time = |op: &Op| op.f() != read.f() && Some(op.index()) < read.return_index();
        let mut sources = part.ops().rev().filter(in_time).filter(wrote_it);
        if !self.scene.writes(self.scene.culprit)
            && !is_initial
            && let Some(failed) = sources.clone().next()
            && sources.all(|op| op.outcome() == Outcome::Fail)
        {
            self.shown.push(failed);
            let failed = NamedOp::from(failed).mention();
            self.steps
                .push(format!("The value that it read comes from {failed}, which was reported as failed."));
        }
    }

    /// The writes that could have taken effect while the culprit ran.
    fn say_concurrent(&mut self) {
        let scene = self.scene;
        let mut running: Vec<_> =
            scene.succeeded().filter(|step| step.ret > scene.culprit.call && scene.writes(step)).collect();
        running.sort_by_key(|step| !scene.suits(step));
        let suspects = running.iter().copied().take(MOST_WRITES);
        let suspects = suspects.chain(scene.timed_out().find(|step| scene.suits(step)));
        self.shown.extend(suspects.map(|step| self.part.op(step.id)));

        let culprit = self.number(scene.culprit);
        let overlapped = format!("{} ran at the same time as {culprit}", count(running.len(), "other write"));
        let late = "timed out and could have taken effect at any time";
        let others = match (running.len(), scene.timed_out().count()) {
            (0, 0) => return self.steps.push(format!("No other write ran at the same time as {culprit}.")),
            (_, 0) => overlapped,
            (0, timed_out) => format!("{} {late}", count(timed_out, "write")),
            (_, timed_out) => format!("{overlapped}, and {timed_out} {late}"),
        };
        self.steps.push(format!("{others}, but no order of the writes makes {culprit} possible."));
    }

    fn say_legal(&mut self, legal: &[String]) {
        let (culprit, states) = (self.number(self.scene.culprit), legal.join(" or "));
        let for_example = if legal.len() > 1 { ", for example," } else { "" };
        self.steps.extend((!legal.is_empty()).then(|| match self.scene.writes(self.scene.culprit) {
            true => format!("When {culprit} ran, {}{for_example} {states}.", self.scene.rules.was()),
            false => format!("A correct read could have returned{for_example} {states}."),
        }));
    }
}
