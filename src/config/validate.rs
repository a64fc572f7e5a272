//! The mistakes that lie between the keys of a test.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::yaml::Yaml;
use super::{Mistake, nemesis_choices};
use crate::nemesis::{Nemesis, Targets};
use crate::options::Span;
use crate::runner::{Nodes, Test, fits_nodes};

pub fn validate(test: &Test, yaml: &Yaml) -> Result<(), Mistake> {
    let on =
        |line: u64, checked: Result<()>| checked.map_err(|error| Mistake::new(line, format!("{error:#}")));
    let at = |key: &str, checked| on(yaml.get(key).unwrap_or(yaml).line, checked);
    let (settings, db) = (&test.settings, &test.db);

    at("name", check_name(&test.name))?;
    at("nodes", check_nodes(settings.nodes.as_ref()))?;
    for (key, value, least) in [
        ("time", settings.time, Span::millis(100)),
        ("interval", settings.interval, Span::millis(100)),
        ("timeout", settings.timeout, Span::millis(1)),
        ("ready-timeout", settings.ready_timeout, Span::seconds(1)),
        ("lease", settings.lease, Span::seconds(3)),
    ] {
        at(
            key,
            (value >= least).then_some(()).ok_or_else(|| anyhow::anyhow!("`{key}` must be at least {least}")),
        )?;
    }
    at("interval", check_fault_count(test))?;
    at("db", db.it.package().validate(&test.folder))?;
    let cannot_run = |error: anyhow::Error| error.context(format!("{} cannot run this test", db.name));
    at("db", db.it.supports(&(test.new_workload)().schema()).map_err(cannot_run))?;

    for (nemesis, choice) in test.nemeses.iter().zip(nemesis_choices(yaml)) {
        on(
            choice.line,
            check_nemesis(&*nemesis.it, test).map_err(|error| error.context(nemesis.name.clone())),
        )?;
    }
    for (step, place) in settings.script.iter().zip(yaml.get("script").map_or(&[][..], Yaml::items)) {
        if step.at.0 + step.length.0 > settings.time.0 {
            let message =
                format!("this step ends after the test's `time` of {}; make that longer", settings.time);
            return Err(Mistake::new(place.line, message));
        }
    }
    Ok(())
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

fn check_fault_count(test: &Test) -> Result<()> {
    let rounds = test.settings.time.0.div_duration_f64(test.settings.interval.0) / 2.0;
    ensure!(
        rounds * test.settings.nemesis.0.len() as f64 <= 1e6,
        "this is past the limit of a million faults; raise `interval`"
    );
    Ok(())
}

fn check_nemesis(nemesis: &dyn Nemesis, test: &Test) -> Result<()> {
    let (needs, db, processes) = (nemesis.needs(), &test.db.name, test.db.it.processes());
    if let Some(only) = needs.db {
        ensure!(only == db, "it works on {only} only, not on {db}");
    }
    ensure!(!needs.servers || test.owns_db(), "it strikes servers that chaos has started, and {db} has none");
    ensure!(
        nemesis.targets() != Targets::Leader || test.db.it.has_leaders(),
        "{db} names no leader; choose other `targets`, or give a `custom` database a `leader` command"
    );
    if let Some(process) = nemesis.process() {
        let is_known = processes.iter().any(|known| known == process);
        ensure!(is_known, "{db} has no process `{process}`; choose one of {}", processes.join(", "));
    }
    test.settings.nodes.as_ref().and_then(Nodes::names).map_or(Ok(()), |names| fits_nodes(nemesis, &names))
}
