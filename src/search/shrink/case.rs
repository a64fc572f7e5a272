//! The failed test: from its stored form to a plan and its outline, and from any outline back to a test.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::descent::{Start, Witness};
use super::outline::{Outline, Strike};
use crate::checker::{Anomaly, Verdict};
use crate::config::{self, Overrides};
use crate::history::{History, Note};
use crate::nemesis::Targets;
use crate::options::{Count, Span};
use crate::plan::{NemesisChoice, Nodes, Plan, ScriptStep, Step, Trigger};
use crate::registry::Registry;
use crate::runner::Test;
use crate::secrets::MASK;
use crate::store::{Source, StoredTest, TestDir};

pub struct Case<'a> {
    pub dir: TestDir,
    pub stored: StoredTest,
    pub test: Test,
    /// The name of the anomaly to keep.
    pub anomaly: String,
    pub start: Start,
    /// What its run took beside the workload.
    pub overhead: Duration,
    suspects: Vec<Suspect>,
    registry: &'a Registry,
}

/// A fault that struck.
struct Suspect {
    name: String,
    /// As in the history, such as `n1 n2 | n3 n4 n5`.
    detail: String,
    /// The nemesis of a script step that does it again.
    again: Value,
    on_leader: Option<Value>,
    /// The log line that it waited for, as it does in every smaller test.
    trigger: Option<Trigger>,
    seed: u64,
}

/// The one invalid test at `path`, the anomalies that it shows, and how long it took.
fn find(path: &Path) -> Result<(TestDir, Vec<Anomaly>, Duration)> {
    let is_file = path.is_file() && path.with_file_name("test.json").is_file();
    let path = if is_file { &path.with_file_name(".") } else { path };
    ensure!(!path.is_file(), "{} is not a stored test; name one, such as store/latest/NAME", path.display());
    let mut failed = Vec::new();
    for dir in TestDir::find(path)? {
        let result = dir.read_result()?.filter(|result| result.judgement.verdict == Verdict::Invalid);
        if let Some(result) = result {
            let took = Duration::try_from_secs_f64(result.seconds).unwrap_or_default();
            failed.push((dir, result.judgement.anomalies, took));
        }
    }
    let names = failed.iter().map(|(dir, ..)| format!("\n  {}", dir.0.display())).collect::<String>();
    ensure!(failed.len() < 2, "several tests are invalid; name one of them:{names}");
    failed
        .pop()
        .with_context(|| format!("no test at {} is invalid, so there is nothing to shrink", path.display()))
}

impl<'a> Case<'a> {
    /// The invalid test at `path`, for the anomaly with this name or else its first.
    pub fn read(path: &Path, anomaly: Option<&str>, registry: &'a Registry) -> Result<Self> {
        let (dir, anomalies, took) = find(path)?;
        let anomaly = anomalies.iter().find(|it| anomaly.is_none_or(|name| name == it.name));
        let anomaly = anomaly.with_context(|| {
            let names: Vec<&str> = anomalies.iter().map(|it| it.name.as_str()).collect();
            format!("the test shows no such anomaly; choose one of {}", names.join(", "))
        })?;
        let mut stored = dir.read_test()?;
        // The store may come from another machine.
        if !stored.folder.is_dir() {
            stored.folder = std::env::current_dir()?;
        }
        let origin = dir.0.join("test.json").display().to_string();
        let plan = stored_plan(&stored, registry).context(origin.clone())?;
        let test = config::resolve(&plan, &stored.folder, registry).context(origin.clone())?;

        let (history, steps) = (History::read(&dir.history())?, plan.schedule(stored.seed));
        let (mut suspects, mut strikes) = (Vec::new(), Vec::new());
        for at in history.notes() {
            let Note::Inject { id, nodes, detail, .. } = &at.note else { continue };
            let step = steps.get((*id as usize).wrapping_sub(1));
            let step =
                step.with_context(|| format!("the history has a fault {id}, and {origin} has none"))?;
            strikes.push(Strike {
                fault: suspects.len(),
                at: step.at.unwrap_or(Duration::from_nanos(at.time.unwrap_or_default())),
                length: step.length,
                on_leader: false,
            });
            suspects.push(Suspect::new(&test, step, nodes, detail, registry));
        }
        strikes.sort_by_key(|strike| strike.at);
        let start = Start {
            outline: Outline { strikes, time: plan.time.0, clients: test.clients(stored.nodes.len()) },
            witness: witness(anomaly, &history, &steps),
            nodes: stored.nodes.len(),
            can_aim: suspects.iter().map(|suspect| suspect.on_leader.is_some()).collect(),
        };
        let (anomaly, overhead) = (anomaly.name.clone(), took.saturating_sub(plan.time.0));
        Ok(Self { dir, stored, test, anomaly, start, overhead, suspects, registry })
    }

    /// The failed test with the faults, the time and the clients of `outline`.
    pub fn test_of(&self, outline: &Outline) -> Result<Test> {
        let script = outline.strikes.iter().map(|strike| self.step(strike)).collect();
        let Plan { seed, tries, .. } = Plan::default();
        let plan = Plan { script, seed, tries, ..self.test.plan.spelled_out(self.stored.seed) };
        let plan = plan.name(&self.anomaly_as_name()).time(outline.time).clients(outline.clients);
        Ok(config::resolve(&plan, &self.test.folder, self.registry)?)
    }

    /// A model of the user's may call an anomaly anything, but a test's name is a folder's too.
    fn anomaly_as_name(&self) -> String {
        let words = self.anomaly.split(|char: char| !char.is_ascii_alphanumeric()).take(8);
        words.filter(|word| !word.is_empty()).chain(["shrunk"]).collect::<Vec<_>>().join("-")
    }

    fn step(&self, strike: &Strike) -> ScriptStep {
        let Suspect { again, on_leader, trigger, seed, .. } = &self.suspects[strike.fault];
        let nemesis = NemesisChoice(on_leader.as_ref().filter(|_| strike.on_leader).unwrap_or(again).clone());
        ScriptStep {
            at: trigger.is_none().then_some(Span(strike.at)),
            on: trigger.clone(),
            length: Span(strike.length),
            nemesis,
            seed: Some(Count(*seed as usize)),
        }
    }

    /// Such as `kill (n1) for 2s; 4s, 5 clients`.
    pub fn describe(&self, outline: &Outline) -> String {
        let faults = match outline.strikes[..] {
            [] => "no fault".to_owned(),
            [strike] => {
                let Suspect { name, detail, .. } = &self.suspects[strike.fault];
                let detail = if strike.on_leader { "the leader" } else { detail };
                format!("{name} ({detail}) for {}", Span(strike.length))
            }
            ref several => format!("{} faults", several.len()),
        };
        let plural = if outline.clients == 1 { "" } else { "s" };
        format!("{faults}; {}, {} client{plural}", Span(outline.time), outline.clients)
    }
}

impl Suspect {
    fn new(test: &Test, step: &Step, nodes: &[String], detail: &str, registry: &Registry) -> Self {
        let choice =
            test.plan.nemesis_choices().nth(step.nemesis).expect("a step is of one of the test's nemeses");
        let (name, targets) = (&test.nemeses[step.nemesis].name, test.nemeses[step.nemesis].it.targets());
        // Not every nemesis has the option.
        let aimed_at = |written: Value, meant: Targets| {
            let mut options = choice[name].clone();
            options["targets"] = written;
            let nemesis = (registry.nemeses[name].build)(&options).ok()?;
            (nemesis.targets() == meant).then(|| json!({ name: options }))
        };
        let trigger = test.plan.trigger(*step).cloned();
        let is_drawn = trigger.is_none()
            && matches!(targets, Targets::One | Targets::Minority | Targets::Majority | Targets::Random);
        let pinned = aimed_at(json!(nodes), Targets::Named(nodes.to_vec())).filter(|_| is_drawn);
        Self {
            name: name.clone(),
            detail: detail.to_owned(),
            again: pinned.unwrap_or_else(|| choice.clone()),
            on_leader: aimed_at(json!("leader"), Targets::Leader).filter(|_| is_drawn),
            trigger,
            seed: step.seed,
        }
    }
}

/// Slow recoveries put off the faults after them, so a run's clock is ahead of its schedule's.
pub fn witness(anomaly: &Anomaly, history: &History, steps: &[Step]) -> Witness {
    let on_schedule = |time: u64| {
        let earlier = history.notes().iter().rev().filter(|at| at.time <= Some(time));
        let mut lags = earlier.filter_map(|at| {
            let Note::Inject { id, .. } = at.note else { return None };
            Some(Duration::from_nanos(at.time?).saturating_sub(steps.get(id as usize - 1)?.at?))
        });
        Duration::from_nanos(time).saturating_sub(lags.next().unwrap_or_default())
    };
    // A request that timed out may have been open for long after it mattered.
    let times = anomaly
        .operations
        .iter()
        .flat_map(|op| [op.call_time, op.return_time.filter(|_| op.outcome != "info")]);
    let times: Vec<Duration> = times.flatten().map(on_schedule).collect();
    // With no operations to go by, it may have come at any time.
    let from = times.iter().min().copied().unwrap_or_default();
    Witness { from, to: times.into_iter().max().unwrap_or(Span::seconds(u32::MAX.into()).0) }
}

/// The plan of a stored test. What the store leaves out is taken from the tests file, if that still has it.
fn stored_plan(stored: &StoredTest, registry: &Registry) -> Result<Plan> {
    let (mut keys, original) = (stored.settings.clone(), original_test(stored, registry));
    for key in ["db", "workload", "nemesis", "script"] {
        let whole = original.as_ref().ok().and_then(|test| {
            let whole = json!(test.plan)[key].take();
            (fits(&keys[key], &whole) || keys[key] == test.public_plan()[key]).then_some(whole)
        });
        if let Some(whole) = whole {
            keys[key] = whole;
        } else if keys[key].to_string().contains(MASK) {
            let cause =
                original.err().unwrap_or_else(|| anyhow!("its `{key}` has changed there; put that back"));
            return Err(
                cause.context("the store keeps no passwords or free text, so the tests file is needed")
            );
        }
    }
    Ok(serde_json::from_value(keys)?)
}

/// The test as its file has it now.
fn original_test(stored: &StoredTest, registry: &Registry) -> Result<Test> {
    let Source { mut file, test: name } = stored.source().context("the test came from no file")?;
    if !file.is_file() {
        file = stored.folder.join(file.file_name().unwrap_or_default());
    }
    let lab = matches!(Nodes::deserialize(&stored.settings["nodes"]), Ok(Nodes::Lab(_)));
    let time = Span::deserialize(&stored.settings["time"]).ok();
    let tests = config::load(&file, Overrides { lab, time }, registry)?;
    let found = tests.into_iter().find(|test| test.name == name);
    found.with_context(|| format!("{} no longer has the test `{name}`; put that back", file.display()))
}

/// Whether `stored` is what may remain of `whole` when its secrets are hidden.
fn fits(stored: &Value, whole: &Value) -> bool {
    match (stored, whole) {
        (Value::String(text), _) if text.contains(MASK) => true,
        (Value::Array(stored), Value::Array(whole)) => {
            stored.len() == whole.len() && stored.iter().zip(whole).all(|(stored, whole)| fits(stored, whole))
        }
        (Value::Object(stored), Value::Object(whole)) => {
            stored.len() == whole.len()
                && stored.iter().all(|(key, it)| whole.get(key).is_some_and(|whole| fits(it, whole)))
        }
        _ => stored == whole,
    }
}
