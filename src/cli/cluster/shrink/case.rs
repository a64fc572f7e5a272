//! The failed test: from its stored form to a plan, and from any plan back to a tests file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};
use serde_saphyr::FlowMap;

use super::plan::{Plan, Strike};
use super::search::{Start, Witness};
use crate::checker::{Anomaly, Verdict};
use crate::config::{self, Overrides};
use crate::history::{History, Note};
use crate::nemesis::{Step, Targets};
use crate::options::Span;
use crate::registry::Registry;
use crate::runner::{Nodes, Settings, Test};
use crate::store::{StoredTest, TestDir};

pub struct Case<'a> {
    pub stored: StoredTest,
    pub test: Test,
    /// The name of the anomaly to keep.
    pub anomaly: String,
    pub start: Start,
    /// What its run took beside the workload.
    pub overhead: Duration,
    /// Whether `test` has secrets that the store leaves out.
    pub has_secrets: bool,
    faults: Vec<Fault>,
    registry: &'a Registry,
}

/// A fault that struck.
struct Fault {
    name: String,
    /// As in the history, such as `n1 n2 | n3 n4 n5`.
    detail: String,
    /// The nemesis of a script step that does it again.
    again: Value,
    on_leader: Option<Value>,
    seed: u64,
}

#[derive(Serialize)]
struct TestsFile {
    #[serde(flatten)]
    shared: Map<String, Value>,
    tests: [OwnKeys; 1],
}

#[derive(Serialize)]
struct OwnKeys {
    name: String,
    time: Span,
    clients: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    script: Vec<FlowMap<Value>>,
}

/// The one invalid test at `path`, the anomalies that it shows, and how long it took.
pub fn find(path: &Path) -> Result<(TestDir, Vec<Anomaly>, Duration)> {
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
    pub fn read(dir: &TestDir, anomaly: &Anomaly, took: Duration, registry: &'a Registry) -> Result<Self> {
        let mut stored = dir.read_test()?;
        // The store may come from another machine.
        if !stored.folder.is_dir() {
            stored.folder = std::env::current_dir()?;
        }
        let settings = with_secrets(&stored, registry)?;
        let text = json!({ "tests": [settings] }).to_string();
        let origin = dir.0.join("test.json").display().to_string();
        let test = config::parse(text.as_bytes(), &origin, &stored.folder, Overrides::default(), registry)?
            .remove(0);

        let history = History::read(&dir.history())?;
        let steps = test.schedule(stored.seed);
        let (mut faults, mut strikes) = (Vec::new(), Vec::new());
        for at in history.notes() {
            let Note::Inject { id, nodes, detail, .. } = &at.note else { continue };
            let step = steps.get((*id as usize).wrapping_sub(1));
            let step =
                step.with_context(|| format!("the history has a fault {id}, and {origin} has none"))?;
            strikes.push(Strike { fault: faults.len(), at: step.at, length: step.length, on_leader: false });
            faults.push(Fault::new(&test, step, nodes, detail, registry));
        }
        let clients = test.settings.clients.map_or(stored.nodes.len(), |clients| clients.0);
        let start = Start {
            plan: Plan { strikes, time: test.settings.time.0, clients },
            witness: witness(anomaly, &history, &steps),
            nodes: stored.nodes.len(),
            can_aim: faults.iter().map(|fault| fault.on_leader.is_some()).collect(),
        };
        let (overhead, has_secrets) = (took.saturating_sub(start.plan.time), settings != stored.settings);
        Ok(Self {
            stored,
            test,
            anomaly: anomaly.name.clone(),
            start,
            overhead,
            has_secrets,
            faults,
            registry,
        })
    }

    /// The test as `plan` has it, read from the very text that would be written to `file`.
    pub fn build(&self, plan: &Plan, file: &Path) -> Result<Test> {
        let (text, folder) = (self.text(plan, file, true)?, folder_of(file)?);
        let origin = file.to_string_lossy();
        Ok(config::parse(text.as_bytes(), &origin, &folder, Overrides::default(), self.registry)?.remove(0))
    }

    /// A tests file for `plan`, with no key that only repeats a default.
    pub fn text(&self, plan: &Plan, file: &Path, with_secrets: bool) -> Result<String> {
        let all = if with_secrets { json!(self.test.settings) } else { self.test.public_settings() };
        let (Value::Object(mut shared), defaults) = (all, json!(Settings::default())) else {
            bail!("the settings are not a map");
        };
        let replaced = ["name", "nemesis", "interval", "overlap", "script", "time", "clients", "seed"];
        shared.retain(|key, value| !replaced.contains(&key.as_str()) && defaults[key] != *value);
        if folder_of(file)? != self.stored.folder.canonicalize()? {
            shared.shift_insert(0, "folder".to_owned(), serde_json::to_value(&self.stored.folder)?);
        }
        let script = plan.strikes.iter().map(|strike| FlowMap(self.step(strike))).collect();
        let test =
            OwnKeys { name: self.anomaly_as_name(), time: Span(plan.time), clients: plan.clients, script };
        Ok(serde_saphyr::to_string(&TestsFile { shared, tests: [test] })?)
    }

    /// A model of the user's may call an anomaly anything, but a test's name is a folder's too.
    fn anomaly_as_name(&self) -> String {
        let words = self.anomaly.split(|char: char| !char.is_ascii_alphanumeric()).take(8);
        words.filter(|word| !word.is_empty()).chain(["shrunk"]).collect::<Vec<_>>().join("-")
    }

    fn step(&self, strike: &Strike) -> Value {
        let Fault { again, on_leader, seed, .. } = &self.faults[strike.fault];
        let nemesis = on_leader.as_ref().filter(|_| strike.on_leader).unwrap_or(again);
        json!({ "at": Span(strike.at), "for": Span(strike.length), "nemesis": nemesis, "seed": seed })
    }

    /// Such as `kill (n1) for 2s; 4s, 5 clients`.
    pub fn describe(&self, plan: &Plan) -> String {
        let faults = match plan.strikes[..] {
            [] => "no fault".to_owned(),
            [strike] => {
                let Fault { name, detail, .. } = &self.faults[strike.fault];
                let detail = if strike.on_leader { "the leader" } else { detail };
                format!("{name} ({detail}) for {}", Span(strike.length))
            }
            ref several => format!("{} faults", several.len()),
        };
        let plural = if plan.clients == 1 { "" } else { "s" };
        format!("{faults}; {}, {} client{plural}", Span(plan.time), plan.clients)
    }
}

impl Fault {
    fn new(test: &Test, step: &Step, nodes: &[String], detail: &str, registry: &Registry) -> Self {
        let choice = test
            .settings
            .nemesis_choices()
            .nth(step.nemesis)
            .expect("a step is of one of the test's nemeses");
        let (name, targets) = (&test.nemeses[step.nemesis].name, test.nemeses[step.nemesis].it.targets());
        // Not every nemesis has the option.
        let aimed_at = |written: Value, meant: Targets| {
            let mut options = choice[name].clone();
            options["targets"] = written;
            let nemesis = (registry.nemeses[name].build)(&options).ok()?;
            (nemesis.targets() == meant).then(|| json!({ name: options }))
        };
        let is_drawn =
            matches!(targets, Targets::One | Targets::Minority | Targets::Majority | Targets::Random);
        let pinned = aimed_at(json!(nodes), Targets::Named(nodes.to_vec())).filter(|_| is_drawn);
        Self {
            name: name.clone(),
            detail: detail.to_owned(),
            again: pinned.unwrap_or_else(|| choice.clone()),
            on_leader: aimed_at(json!("leader"), Targets::Leader).filter(|_| is_drawn),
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
            Some(Duration::from_nanos(at.time?).saturating_sub(steps.get(id as usize - 1)?.at))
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

/// The stored settings, with the passwords of their database if the tests file still has that.
fn with_secrets(stored: &StoredTest, registry: &Registry) -> Result<Value> {
    let mut settings = stored.settings.clone();
    let words = shlex::split(&stored.command).unwrap_or_default();
    let file =
        stored.folder.join(words.get(2).and_then(|file| Path::new(file).file_name()).unwrap_or_default());
    let lab = matches!(serde_json::from_value(settings["nodes"].clone()), Ok(Nodes::Lab(_)));
    let tests = config::load(&file, Overrides { lab, ..Overrides::default() }, registry).unwrap_or_default();
    let same = tests.into_iter().filter(|test| test.public_settings()["db"] == stored.settings["db"]);
    if let Some(test) = same.max_by_key(|test| stored.name.starts_with(&test.name)) {
        settings["db"] = test.settings.db;
    }
    ensure!(
        !settings.to_string().contains("\"(hidden)\""),
        "the store keeps no passwords, and {} no longer has this test's `db`; put that back",
        file.display()
    );
    Ok(settings)
}

pub fn folder_of(file: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(file)?.with_file_name("");
    folder.canonicalize().with_context(|| format!("there is no folder {}", folder.display()))
}
