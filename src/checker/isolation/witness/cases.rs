//! The argument for an anomaly that no single cycle shows: each way to settle what the history leaves
//! open leads to a cycle of its own.

use super::shown;
use crate::checker::isolation::effort::{Effort, Stop};
use crate::checker::isolation::evidence::{Evidence, breaks_if};
use crate::checker::isolation::levels::Rule;
use crate::checker::isolation::transactions::{Datatype, NONE, StepId, Transactions};
use crate::checker::isolation::versions::{Slot, Supposition};
use crate::checker::{Anomaly, Case, Picture};
use crate::history::Value;

/// An argument with more cases than this would convince no one.
const MAX_CASES: usize = 32;
/// Nor would one that settles more questions in a row than this.
const MAX_DEPTH: usize = 400;

/// The cases of one open question, each with the argument that goes on from it. With no cases, what is
/// supposed so far breaks the rule.
struct Argument(Vec<(Supposition, Argument)>);

struct Arguer<'a, 'e> {
    txns: &'a Transactions<'a>,
    rule: Rule,
    effort: &'a mut Effort<'e>,
    supposed: Vec<Supposition>,
}

/// Explains why `txns`, which are few, break `rule`. The anomaly's name is that of its last cycle.
pub(super) fn argue(txns: &Transactions, rule: Rule, effort: &mut Effort) -> Result<Anomaly, Stop> {
    let mut arguer = Arguer { txns, rule, effort, supposed: Vec::new() };
    let argument = arguer.argue(0)?;
    let mut leaves = Vec::new();
    arguer.leaves(&argument, &mut leaves)?;
    Ok(if leaves.len() == 1 { leaves.remove(0).1 } else { arguer.tell(leaves) })
}

/// What is supposed, and the anomaly that follows.
type Leaf = (Vec<Supposition>, Anomaly);

impl Arguer<'_, '_> {
    fn supposing<T>(&mut self, supposition: Supposition, then: impl FnOnce(&mut Self) -> T) -> T {
        self.supposed.push(supposition);
        let result = then(self);
        self.supposed.pop();
        result
    }

    fn is_broken(&mut self) -> Result<bool, Stop> {
        breaks_if(self.txns, &self.supposed, self.rule, self.effort)
    }

    /// Takes up the question that leaves the fewest cases standing, looking from the `first` on.
    fn argue(&mut self, first: usize) -> Result<Argument, Stop> {
        if self.is_broken()? {
            return Ok(Argument(Vec::new()));
        }
        let questions = self.questions()?;
        let mut best: Option<(usize, usize)> = None;
        for at in (0..questions.len()).map(|at| (first + at) % questions.len()) {
            let mut standing = 0;
            for &case in &questions[at] {
                standing += usize::from(!self.supposing(case, Self::is_broken)?);
            }
            best = best.filter(|&(fewest, _)| fewest <= standing).or(Some((standing, at)));
            if standing <= 1 {
                break;
            }
        }
        let (_, at) = best.filter(|_| self.supposed.len() < MAX_DEPTH).ok_or(Stop::Allowance)?;
        let mut cases = Vec::new();
        for &case in &questions[at] {
            let rest = self.supposing(case, |this| this.argue(at))?;
            if !rest.0.is_empty() && self.holds(&rest)? {
                // The question was beside the point.
                return Ok(rest);
            }
            cases.push((case, rest));
        }
        Ok(Argument(cases))
    }

    fn holds(&mut self, argument: &Argument) -> Result<bool, Stop> {
        for (case, rest) in &argument.0 {
            if !self.supposing(*case, |this| this.holds(rest))? {
                return Ok(false);
            }
        }
        Ok(!argument.0.is_empty() || self.is_broken()?)
    }

    /// What is still open: the source of a repeated value, or the order of two writes. Each with its cases.
    fn questions(&mut self) -> Result<Vec<Vec<Supposition>>, Stop> {
        let txns = self.txns;
        let evidence = Evidence::new(txns, &self.supposed, self.rule.class);
        let versions = &evidence.versions;
        let sources = |&slot: &Slot| {
            evidence.candidates(slot).into_iter().map(|it| Supposition::Source(slot, it)).collect()
        };
        let mut questions: Vec<Vec<Supposition>> = versions.open.iter().map(sources).collect();
        let is_unplaced = |&write: &StepId| {
            let step = txns.step(write);
            let is_unread = versions.lists.places.get(write as usize).is_none_or(|&place| place == NONE);
            step.is_final_write() && versions.committed[step.txn as usize] && is_unread
        };
        for key in (0..txns.keys.len() as u32).filter(|_| self.rule.is_strong()) {
            let mut writes: Vec<StepId> = txns.writes_to(key).filter(is_unplaced).collect();
            writes.sort_unstable();
            self.effort.spend(writes.len().pow(2) * 100)?;
            for (at, &a) in writes.iter().enumerate() {
                let pairs = writes[at + 1..]
                    .iter()
                    .map(|&b| vec![Supposition::Order(a, b), Supposition::Order(b, a)]);
                questions
                    .extend(pairs.filter(|cases| !cases.iter().any(|case| self.supposed.contains(case))));
            }
        }
        Ok(questions)
    }

    fn leaves(&mut self, argument: &Argument, leaves: &mut Vec<Leaf>) -> Result<(), Stop> {
        for (case, rest) in &argument.0 {
            self.supposing(*case, |this| this.leaves(rest, leaves))?;
        }
        if argument.0.is_empty() {
            let evidence = Evidence::new(self.txns, &self.supposed, self.rule.class);
            let anomalies = shown(&evidence, self.rule, self.effort).into_iter();
            let clearest = anomalies.min_by_key(|it| (it.picture.edges().next().is_none(), it.steps.len()));
            leaves.push((
                self.supposed.clone(),
                clearest.filter(|_| leaves.len() < MAX_CASES).ok_or(Stop::Allowance)?,
            ));
        }
        Ok(())
    }

    fn tell(&self, mut leaves: Vec<Leaf>) -> Anomaly {
        let history = self.txns.history;
        let operations = leaves.iter().flat_map(|(_, anomaly)| &anomaly.operations);
        let mut ops: Vec<_> = operations.filter_map(|op| history.called_at(op.index)).collect();
        ops.extend(
            leaves
                .iter()
                .flat_map(|leaf| &leaf.0)
                .flat_map(|&case| steps_of(case))
                .map(|step| self.txns.op(step)),
        );
        let misses = |anomaly: &Anomaly| anomaly.picture.edges().filter(|edge| edge.kind == "rw").count();

        // If each question has one answer that fails at once, the other answers are facts and end in one cycle.
        let mut chain: Vec<&Leaf> = leaves.iter().collect();
        chain.sort_by_key(|(supposed, anomaly)| (supposed.len(), misses(anomaly)));
        if let [lemmas @ .., (supposed, last)] = &chain[..]
            && lemmas.len() == supposed.len()
            && supposed.iter().all(|case| matches!(case, Supposition::Order(..)))
            && misses(&lemmas[lemmas.len() - 1].1) < misses(last)
        {
            let facts = lemmas.iter().zip(supposed).flat_map(|(lemma, &fact)| self.lemma(lemma, fact));
            let steps = facts.chain(last.steps.iter().cloned()).collect();
            return Anomaly {
                steps,
                ..Anomaly::new(history, &last.name, &last.summary, ops, last.picture.clone())
            };
        }

        let mut steps = Vec::new();
        let mut cases = Vec::new();
        for (supposed, anomaly) in &leaves {
            let assumption = Vec::from_iter(supposed.iter().map(|&case| self.clause(case))).join(", and ");
            steps.push(format!("If {assumption}:"));
            let edges: Vec<_> = anomaly.picture.edges().cloned().collect();
            let told =
                if edges.is_empty() { std::slice::from_ref(&anomaly.summary) } else { reasons(anomaly) };
            steps.extend(told.iter().map(|step| format!("  {step}")));
            cases.push(Case::new(assumption, edges));
        }
        steps.push("One of these cases must hold, and each is impossible.".to_owned());
        let picture = match cases.iter().all(|case| !case.edges.is_empty()) {
            true => Picture::Cases { cases },
            false => Picture::Timeline {
                culprit: ops.iter().map(|op| op.index()).max().unwrap_or(0),
                legal: Vec::new(),
            },
        };
        let questions = self.open_questions(&leaves);
        leaves.sort_by_key(|(_, anomaly)| misses(anomaly));
        let (_, worst) = &leaves[leaves.len() - 1];
        let summary = format!(
            "The history does not show {questions}, but every answer is impossible. In one case, {}",
            lowered(&worst.summary)
        );
        Anomaly { steps, ..Anomaly::new(history, &worst.name, summary, ops, picture) }
    }

    /// The steps that prove `fact`, from the anomaly that its opposite leads to.
    fn lemma(&self, (supposed, anomaly): &Leaf, fact: Supposition) -> Vec<String> {
        let [first, second] = steps_of(fact).map(|step| self.txns.op(step).index());
        let key = self.txns.keys[self.txns.step(steps_of(fact)[0]).key as usize].to_text();
        let conclusion = format!("{}.", self.clause(fact));
        let is_opposite = |edge: &&crate::checker::Dependency| {
            (edge.from, edge.to, edge.kind.as_str(), edge.key.as_ref()) == (second, first, "ww", Some(&key))
        };
        let edges: Vec<_> = anomaly.picture.edges().collect();
        if let Some(at) = edges.iter().position(is_opposite) {
            let path = edges[at + 1..].iter().chain(&edges[..at]).map(|edge| edge.why.clone());
            return path.chain([format!("So {conclusion}")]).collect();
        }
        let opposite = format!("Suppose that {}:", self.clause(supposed[supposed.len() - 1]));
        let cycle = reasons(anomaly).iter().map(|step| format!("  {step}"));
        [opposite].into_iter().chain(cycle).chain([format!("That is a cycle, so {conclusion}")]).collect()
    }

    fn clause(&self, case: Supposition) -> String {
        let txns = self.txns;
        let wrote = if txns.datatype == Datatype::List { "appended" } else { "wrote" };
        match case {
            Supposition::Order(a, b) => {
                format!("{} before {} {wrote} {}", txns.clause(a), txns.name(b), txns.value(b))
            }
            Supposition::Source(Slot { read, at }, write) => {
                let (value, key, writer) = (txns.value(write), txns.key(read), txns.name(write));
                let same = |element: &Value| *element == txns.step(write).value;
                match (txns.datatype, txns.elements(read).take(at as usize).filter(same).count()) {
                    (Datatype::List, earlier @ 1..) => {
                        format!("copy {} of {value} in {key} is {writer}'s", earlier + 1)
                    }
                    _ => format!("the {value} that {} read in {key} is {writer}'s", txns.name(read)),
                }
            }
        }
    }

    /// What the cases are about, as the object of "does not show".
    fn open_questions(&self, leaves: &[Leaf]) -> String {
        let mut questions = Vec::new();
        for (is_order, question) in [(true, "who wrote first to"), (false, "whose write was read in")] {
            let cases = leaves
                .iter()
                .flat_map(|leaf| &leaf.0)
                .filter(|case| matches!(case, Supposition::Order(..)) == is_order);
            let keys: indexmap::IndexSet<String> =
                cases.map(|&case| self.txns.key(steps_of(case)[0])).collect();
            questions.extend(
                (!keys.is_empty()).then(|| format!("{question} {}", Vec::from_iter(keys).join(" and "))),
            );
        }
        questions.join(", nor ")
    }
}

fn steps_of(case: Supposition) -> [StepId; 2] {
    match case {
        Supposition::Order(first, second) => [first, second],
        Supposition::Source(slot, write) => [slot.read, write],
    }
}

/// The steps of a cycle, without its conclusion.
fn reasons(anomaly: &Anomaly) -> &[String] {
    &anomaly.steps[..anomaly.steps.len() - 1]
}

/// A sentence that goes on after a comma. One that starts with a transaction's name stays as it is.
fn lowered(sentence: &str) -> String {
    match sentence.split_once(' ') {
        Some((word @ ("The" | "No"), rest)) => format!("{} {rest}", word.to_lowercase()),
        _ => sentence.to_owned(),
    }
}
