//! The mistakes that lie between the keys of a test.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::mistake::{Flaw, Place};
use super::resolve::nemesis_places;
use crate::checker::Verdict;
use crate::nemesis::{Nemesis, Targets};
use crate::options::Span;
use crate::plan::{Nodes, Plan, ScriptStep};
use crate::runner::{Test, fits_nodes};
use crate::workload;

pub fn validate(test: &Test) -> Result<(), Flaw> {
    let Test { plan, db, .. } = test;
    // A plan that was made in Rust has not been through the limits of its keys.
    serde_path_to_error::deserialize::<_, Plan>(&plan.keys())
        .map(drop)
        .map_err(|error| Flaw::of_serde(Place::default(), &error))?;
    name(&test.name)?;
    at("nodes", check_nodes(plan.nodes.as_ref()))?;
    for (key, value, least) in [
        ("time", plan.time, Span::millis(100)),
        ("interval", plan.interval, Span::millis(100)),
        ("timeout", plan.timeout, Span::millis(1)),
        ("ready-timeout", plan.ready_timeout, Span::seconds(1)),
        ("lease", plan.lease, Span::seconds(3)),
    ] {
        at(key, (value >= least).then_some(()).ok_or_else(|| anyhow!("`{key}` must be at least {least}")))?;
    }
    at("interval", check_fault_count(plan))?;
    if plan.tries.0 > 1 && plan.expect != Verdict::Invalid {
        let message =
            "`tries` waits for an anomaly, so it needs `expect: invalid`; to repeat a test, pass --repeat";
        return Err(Flaw::new(Place::of("tries"), message));
    }
    at("db", db.it.package().validate(&test.folder))?;
    let cannot_run = |error: anyhow::Error| error.context(format!("{} cannot run this test", db.name));
    let workload = (test.new_workload)();
    at("db", db.it.supports(&workload.schema()).map_err(cannot_run))?;
    at("workload", workload::require(&*workload, &db.it.profile().capabilities).map_err(cannot_run))?;

    for (nemesis, place) in test.nemeses.iter().zip(nemesis_places(plan)) {
        check_nemesis(&*nemesis.it, test)
            .map_err(|error| Flaw::new(place, format!("{}: {error:#}", nemesis.name)))?;
    }
    for (position, step) in plan.script.iter().enumerate() {
        check_step(step, test)
            .map_err(|error| Flaw::new(Place::of("script").item(position), format!("{error:#}")))?;
    }
    Ok(())
}

pub fn name(name: &str) -> Result<(), Flaw> {
    at("name", check_name(name))
}

fn at(key: &str, checked: Result<()>) -> Result<(), Flaw> {
    checked.map_err(|error| Flaw::new(Place::of(key), format!("{error:#}")))
}

/// It names a folder, beside the run's own files.
fn check_name(name: &str) -> Result<()> {
    ensure!(name.len() <= 200, "the name `{name}` is longer than the limit of 200 bytes");
    let is_path = name.trim().is_empty() || name.starts_with('.') || name.contains(['/', '\\']);
    ensure!(
        !is_path && !name.contains(char::is_control),
        "a test's name is a folder's too, so it cannot be empty, start with a dot, or hold a slash or a control character"
    );
    ensure!(
        !["index.html", "junit.xml"].contains(&name.to_lowercase().as_str()),
        "`{name}` is a file of the run; choose another name"
    );
    Ok(())
}

fn check_nodes(nodes: Option<&Nodes>) -> Result<()> {
    let Some(nodes) = nodes else {
        bail!(
            "the test has no `nodes`; write {{vagrant: FOLDER}}, {{lab: 5}} or {{ssh: [HOST, ...]}}, or pass --lab"
        );
    };
    let Some(names) = nodes.names() else { return Ok(()) };
    ensure!((1..=1000).contains(&names.len()), "`ssh` needs from 1 to 1000 hosts");
    let mut seen = HashSet::new();
    for name in &names {
        // It names a folder, and a member of the database.
        let is_plain = name.starts_with(|char: char| char.is_ascii_alphanumeric())
            && name.chars().all(|char| char.is_ascii_alphanumeric() || "._-".contains(char));
        ensure!(
            is_plain,
            "`{name}` cannot name a node, which takes letters, digits and ._- only; write {{name: ..., host: ..., user: ..., port: ...}}"
        );
        ensure!(seen.insert(name), "two nodes are called `{name}`; give each host its own `name`");
    }
    Ok(())
}

fn check_fault_count(plan: &Plan) -> Result<()> {
    let rounds = plan.time.0.div_duration_f64(plan.interval.0) / 2.0;
    ensure!(
        rounds * plan.nemesis.0.len() as f64 <= 1e6,
        "this is past the limit of a million faults; raise `interval`"
    );
    Ok(())
}

fn check_step(step: &ScriptStep, test: &Test) -> Result<()> {
    let time = test.plan.time;
    ensure!(
        step.at.is_some() != step.on.is_some(),
        "a step needs one of `at: TIME` and `on: {{log: REGEX}}`, and not both"
    );
    ensure!(
        step.at.map(|at| at.0).unwrap_or_default() + step.length.0 <= time.0,
        "this step ends after the test's `time` of {time}; make that longer"
    );
    if let Some(trigger) = &step.on {
        ensure!(
            test.owns_db(),
            "`on` reads the logs of servers that chaos has started, and {} has none",
            test.db.name
        );
        trigger.pattern().context(
            "`log` is not a regular expression; write \\ before each of ([.*+? that stands for itself",
        )?;
    }
    Ok(())
}

fn check_nemesis(nemesis: &dyn Nemesis, test: &Test) -> Result<()> {
    let (needs, db, processes) = (nemesis.needs(), &test.db.name, test.db.it.processes());
    nemesis.package().map_or(Ok(()), |package| package.validate(&test.folder))?;
    if let Some(only) = needs.db {
        ensure!(only == db, "it works on {only} only, not on {db}");
    }
    ensure!(!needs.servers || test.owns_db(), "it strikes servers that chaos has started, and {db} has none");
    ensure!(
        !matches!(nemesis.targets(), Targets::Leader | Targets::Follower) || test.db.it.has_leaders(),
        "{db} names no leader; choose other `targets`, or give a `custom` database a `leader` command"
    );
    let offered = test.db.it.profile().capabilities;
    if let Some(lacking) = nemesis.capabilities().iter().find(|it| !offered.contains(it)) {
        bail!("it needs the capability `{lacking}`, which the client of {db} lacks; choose another fault");
    }
    if let Some(process) = nemesis.process() {
        let is_known = processes.iter().any(|known| known == process);
        ensure!(is_known, "{db} has no process `{process}`; choose one of {}", processes.join(", "));
    }
    test.plan.nodes.as_ref().and_then(Nodes::names).map_or(Ok(()), |names| fits_nodes(nemesis, &names))
}
