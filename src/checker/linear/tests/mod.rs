//! The engine against a brute-force checker. `CHAOS_CASES` sets the number of histories.

mod brute;
mod cases;

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use serde::Deserialize;
use serde_json::json;

use super::engine::SearchPace;
use super::engine::shortcut::{REACHED, Shortcut};
use super::model::UserModel;
use super::{ByKey, Model, add_built_ins};
use crate::checker::{Budget, Models, Picture, Settings, Verdict};
use brute::is_linearizable;
use cases::{Case, Kind};

#[derive(Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "lowercase")]
enum Request {
    Read,
    Write(i64),
    Cas(i64, i64),
    Push(i64),
    Pop,
}

/// A queue, whose front is also a register.
struct Own;

impl Model for Own {
    type State = VecDeque<i64>;
    type Request = Request;
    type Response = Option<i64>;

    fn initial(&self) -> Self::State {
        VecDeque::new()
    }

    fn step(
        &self,
        state: &Self::State,
        request: &Request,
        response: Option<&Option<i64>>,
    ) -> Option<Self::State> {
        let front = state.front().copied();
        let saw_front = response.is_none_or(|&seen| seen == front);
        match *request {
            Request::Read => saw_front.then(|| state.clone()),
            Request::Write(value) => Some([value].into()),
            Request::Cas(old, new) => (front == Some(old)).then(|| [new].into()),
            Request::Push(item) => Some(state.iter().copied().chain([item]).collect()),
            Request::Pop => saw_front.then(|| state.iter().copied().skip(1).collect()),
        }
    }

    fn only_reads(&self, request: &Request) -> bool {
        matches!(request, Request::Read)
    }

    fn overwrites(&self, request: &Request) -> bool {
        matches!(request, Request::Write(_))
    }
}

/// The usual pace decides nearly every small history in its first sweep, so the others cripple the beam.
fn paces() -> [SearchPace; 4] {
    let narrow = SearchPace { width: 1, stride: 1, refute_from: 1, ..SearchPace::default() };
    [
        SearchPace::default(),
        narrow,
        SearchPace { refute_from: 5, ..narrow },
        SearchPace { retry_from: 6, ..narrow },
    ]
}

fn compare(kinds: &[(Kind, &str)], share: u64, shortcuts: &[Shortcut]) {
    let cases = std::env::var("CHAOS_CASES").map_or(12_000, |cases| cases.parse().unwrap()) * share / 100;
    let checkers = paces().map(|pace| {
        let mut models = Models::default();
        add_built_ins(&mut models, pace);
        models.add("own", "", ByKey(UserModel(Own), pace));
        models
    });
    let (mut invalid, mut undecided) = (0, BTreeSet::new());
    for seed in 0..cases {
        let (kind, model) = kinds[seed as usize % kinds.len()];
        let case = Case::new(kind, &mut Rng::with_seed(seed));
        let (history, valid) = (case.history(), is_linearizable(&case.start, &case.calls, u64::MAX));
        invalid += u64::from(!valid);
        let initial = case.start.balances.iter().any(Option::is_some).then(|| json!(case.start.balances));
        let settings = Settings { initial, allow_overdraft: case.start.overdrafts, ..Settings::new(model) };
        for (pace, models) in checkers.iter().enumerate() {
            let budget = Budget::default().with_memory(2 << 30);
            let judgement = models.get(model).unwrap().check(&history, &settings, &budget).unwrap();
            // Every order of a queue's concurrent pushes is a state of its own.
            if kind == Kind::Queue && judgement.verdict == Verdict::Unknown {
                undecided.insert(seed);
                continue;
            }
            let context =
                || format!("{kind:?}, seed {seed}, pace {pace}: {settings:?} {history:#?} {judgement:#?}");
            assert_eq!(
                judgement.verdict,
                if valid { Verdict::Valid } else { Verdict::Invalid },
                "{}",
                context()
            );
            let by_order = |name: &str| {
                case.kind != Kind::VersionedBank && !matches!(name, "negative-balance" | "wrong-total")
            };
            if let Some(anomaly) = judgement.anomalies.first().filter(|anomaly| by_order(&anomaly.name)) {
                let Picture::Timeline { culprit, .. } = anomaly.picture else { panic!("{}", context()) };
                let returned = history.called_at(culprit).unwrap().return_index().unwrap();
                let explained =
                    [returned, returned + 1].map(|until| is_linearizable(&case.start, &case.calls, until));
                assert_eq!(explained, [true, false], "the culprit is not the first: {}", context());
            }
        }
    }
    let reached = REACHED.take();
    println!("{cases} cases, {invalid} invalid, undecided {undecided:?}, {reached:?}");
    assert!(undecided.len() as u64 <= cases / 10_000, "these seeds were not decided: {undecided:?}");
    assert!((cases / 10..cases * 9 / 10).contains(&invalid), "{invalid} of {cases} are invalid");
    for shortcut in shortcuts {
        assert!(reached.contains_key(shortcut), "{shortcut:?} was never reached");
    }
}

const OF_EVERY_MODEL: [Shortcut; 9] = [
    Shortcut::EagerRead,
    Shortcut::EqualOperations,
    Shortcut::Commuting,
    Shortcut::Dominated,
    Shortcut::NarrowedBeam,
    Shortcut::Rewound,
    Shortcut::RefutedByCompleteSweep,
    Shortcut::RefutedByWindow,
    Shortcut::ProvedByExactSearch,
];

#[test]
fn registers_and_mutexes_agree_with_brute_force() {
    let own =
        [Shortcut::HiddenRun, Shortcut::GuidedSpending, Shortcut::ReusedTimeOut, Shortcut::RefutedByFocus];
    let register = (Kind::Register, "cas-register");
    compare(
        &[register, register, register, (Kind::Mutex, "mutex")],
        40,
        &[&OF_EVERY_MODEL[..], &own].concat(),
    );
}

#[test]
fn kv_agrees_with_brute_force() {
    let own = [
        Shortcut::HiddenRun,
        Shortcut::Vanished,
        Shortcut::DeadState,
        Shortcut::ForgottenState,
        Shortcut::BlindSpending,
    ];
    compare(&[(Kind::Kv, "kv")], 15, &[&OF_EVERY_MODEL[..], &own].concat());
}

#[test]
fn banks_agree_with_brute_force() {
    let own = [
        Shortcut::GuidedSpending,
        Shortcut::LeftToGuide,
        Shortcut::Revealed,
        Shortcut::RefutedByFocus,
        Shortcut::RefutedByExactSearch,
    ];
    let bank = (Kind::Bank, "bank");
    compare(&[bank, bank, (Kind::UnknownBank, "bank")], 15, &[&OF_EVERY_MODEL[..], &own].concat());
}

#[test]
fn banks_whose_transfers_report_balances_agree_with_brute_force() {
    let own = [Shortcut::GuidedSpending, Shortcut::RefutedByFocus, Shortcut::RefutedByExactSearch];
    compare(&[(Kind::ReportingBank, "bank")], 15, &[&OF_EVERY_MODEL[..], &own].concat());
}

#[test]
fn banks_with_versions_agree_with_brute_force() {
    compare(
        &[(Kind::VersionedBank, "bank")],
        20,
        &[Shortcut::VersionsReordered, Shortcut::VersionsExactSearch],
    );
}

#[test]
fn own_models_agree_with_brute_force() {
    let own = [Shortcut::HiddenRun, Shortcut::BlindSpending];
    compare(&[(Kind::Queue, "own"), (Kind::OwnRegister, "own")], 10, &[&OF_EVERY_MODEL[..], &own].concat());
}
