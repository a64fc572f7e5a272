//! Small random histories, against a search that tries everything that the definitions allow.

use chaos::checker::{Budget, Consistency, Models, Settings, Verdict};
use chaos::history::{Builder, Outcome};
use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
struct Span {
    call: usize,
    end: usize,
}

#[derive(Debug)]
struct Add {
    span: Span,
    value: i64,
    outcome: Outcome,
}

#[derive(Debug)]
struct Read {
    span: Span,
    value: Value,
    is_final: bool,
}

/// A choice of adds is a mask, with a bit for each.
#[derive(Debug)]
struct Case {
    model: &'static str,
    adds: Vec<Add>,
    reads: Vec<Read>,
}

impl Case {
    /// Each read sees most of the adds that it should, and some of those that it may.
    fn random(model: &'static str, rng: &mut Rng) -> Self {
        let (adds, reads) = (rng.usize(1..=4), rng.usize(1..=4));
        let (length, signed) = (rng.usize(1..30), rng.bool());
        // The low digits keep all positions apart.
        let span = |rng: &mut Rng, id: usize| {
            let call = rng.usize(..20);
            Span { call: call * 100 + id, end: (call + rng.usize(..length)) * 100 + 50 + id }
        };
        let adds = (0..adds).map(|id| Add {
            span: span(rng, id),
            value: if model == "counter" && signed { rng.i64(-3..=3) } else { rng.i64(1..=5) },
            outcome: rng
                .choice([Outcome::Ok, Outcome::Ok, Outcome::Info, Outcome::Info, Outcome::Fail])
                .unwrap(),
        });
        let mut case = Self { model, adds: adds.collect(), reads: Vec::new() };
        let mut spans: Vec<_> = (0..reads).map(|id| span(rng, 10 + id)).collect();
        spans.sort_by_key(|span| span.call);
        let finals = rng.usize(1..=2);
        for (at, span) in spans.into_iter().enumerate() {
            let (must, may) = (case.must(span), case.may(span));
            let slip = if rng.u8(..8) == 0 { 1 << rng.usize(..case.adds.len()) } else { 0 };
            let value = case.state((must | may & rng.u32(..)) ^ slip);
            case.reads.push(Read { span, value, is_final: at + finals >= reads });
        }
        case
    }

    fn mask(&self, chosen: impl Fn(&Add) -> bool) -> u32 {
        self.adds.iter().enumerate().map(|(at, add)| u32::from(chosen(add)) << at).sum()
    }

    fn must(&self, read: Span) -> u32 {
        self.mask(|add| add.outcome == Outcome::Ok && add.span.end < read.call)
    }

    fn may(&self, read: Span) -> u32 {
        self.mask(|add| add.outcome != Outcome::Fail && add.span.call < read.end)
    }

    fn state(&self, mask: u32) -> Value {
        let values = (0..self.adds.len()).filter(|at| mask >> at & 1 == 1).map(|at| self.adds[at].value);
        match self.model {
            "set" => json!(values.collect::<std::collections::BTreeSet<_>>()),
            _ => json!(values.sum::<i64>()),
        }
    }

    /// Whether the operations can go on in some order, after the adds and the reads in these masks.
    fn is_linearizable(&self, added: u32, read: u32) -> bool {
        let waiting = || (0..self.reads.len()).filter(|at| read >> at & 1 == 0);
        let may_go = |span: Span| {
            self.must(span) & !added == 0 && waiting().all(|at| self.reads[at].span.end > span.call)
        };
        let by_read = |at: usize| {
            may_go(self.reads[at].span)
                && self.reads[at].value == self.state(added)
                && self.is_linearizable(added, read | 1 << at)
        };
        let by_add = |(at, add): (usize, &Add)| {
            added >> at & 1 == 0
                && add.outcome != Outcome::Fail
                && may_go(add.span)
                && self.is_linearizable(added | 1 << at, read)
        };
        waiting().count() == 0 || waiting().any(by_read) || self.adds.iter().enumerate().any(by_add)
    }

    /// Whether each further read can have seen some adds, after the earlier ones saw `seen`. A final read sees
    /// all that was acknowledged, or seen by a read that is not final, before it began.
    fn is_eventual(&self, seen: &[u32]) -> bool {
        let Some(read) = self.reads.get(seen.len()) else { return true };
        let earlier =
            self.reads.iter().zip(seen).filter(|(it, _)| !it.is_final && it.span.end < read.span.call);
        let due =
            if read.is_final { earlier.fold(self.must(read.span), |due, (_, saw)| due | saw) } else { 0 };
        (0..1 << self.adds.len()).any(|mask| {
            mask & due == due
                && mask & !self.may(read.span) == 0
                && self.state(mask) == read.value
                && self.is_eventual(&[seen, &[mask]].concat())
        })
    }

    fn is_flagged(&self, level: Consistency) -> bool {
        let mut records = Vec::new();
        let adds = self.adds.iter().map(|add| (add.span, "add", json!(add.value), add.outcome, false));
        let reads = self.reads.iter().map(|it| (it.span, "read", it.value.clone(), Outcome::Ok, it.is_final));
        for (process, (span, f, value, outcome, is_final)) in adds.chain(reads).enumerate() {
            for (position, kind) in [(span.call, json!("invoke")), (span.end, json!(outcome))] {
                let record =
                    json!({ "process": process, "type": kind, "f": f, "value": value, "final?": is_final });
                records.push((position, record));
            }
        }
        records.sort_by_key(|(position, _)| *position);
        let mut history = Builder::new();
        for (_, record) in records {
            history.record(record);
        }
        let settings = Settings { consistency: Some(level), ..Settings::new(self.model) };
        let judgement = Models::default().check(&history.finish().unwrap(), &settings, &Budget::default());
        judgement.unwrap().verdict == Verdict::Invalid
    }
}

/// Asserts that there is no false alarm. Returns how many cases are invalid, and how many of those pass.
/// `CHAOS_CASES` sets the number of cases.
fn compare(model: &'static str, level: Consistency) -> (u64, u64) {
    let cases = std::env::var("CHAOS_CASES").map_or(2000, |cases| cases.parse().unwrap());
    let (mut invalid, mut missed) = (0, 0);
    for seed in 0..cases {
        let case = Case::random(model, &mut Rng::with_seed(seed));
        let is_valid = match level {
            Consistency::Eventual => case.is_eventual(&[]),
            _ => case.is_linearizable(0, 0),
        };
        let is_flagged = case.is_flagged(level);
        assert!(!(is_valid && is_flagged), "a false alarm at {level}, seed {seed}: {case:#?}");
        invalid += u64::from(!is_valid);
        missed += u64::from(!is_valid && !is_flagged);
    }
    println!("{model} at {level}: {invalid} of {cases} are invalid, and {missed} of those pass");
    assert!(cases / 10 < invalid && invalid < cases * 9 / 10, "{invalid} of {cases} are invalid");
    (invalid, missed)
}

#[test]
fn a_set_is_judged_exactly() {
    for level in [Consistency::Eventual, Consistency::Linearizable] {
        assert_eq!(compare("set", level).1, 0, "{level}");
    }
}

#[test]
fn a_small_linearizable_counter_is_judged_exactly() {
    assert_eq!(compare("counter", Consistency::Linearizable).1, 0);
}

#[test]
fn an_eventual_counter_has_no_false_alarm_and_misses_little() {
    let (invalid, missed) = compare("counter", Consistency::Eventual);
    assert!(missed * 10 < invalid, "{missed} of {invalid} pass");
}
