//! The result of a search, as a tests file.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use console::style;
use serde::Serialize;
use serde_json::{Map, Value, json};
use serde_saphyr::FlowMap;

use super::case::Case;
use super::descent::{Found, Stop, Tally};
use crate::os::sh;
use crate::plan::Plan;
use crate::report::progress::Brief;
use crate::report::verdict::printable;
use crate::runner::Test;
use crate::store::TestDir;

#[derive(Serialize)]
struct TestsFile<'a> {
    #[serde(flatten)]
    shared: Map<String, Value>,
    tests: [OwnKeys<'a>; 1],
}

#[derive(Serialize)]
struct OwnKeys<'a> {
    name: &'a str,
    time: &'a Value,
    clients: &'a Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    script: Vec<FlowMap<&'a Value>>,
}

/// Says now, and not after the runs, if it cannot be written.
pub fn choose_output(given: Option<PathBuf>, folder: &Path) -> Result<PathBuf> {
    let is_free = |file: &PathBuf| file.symlink_metadata().is_err();
    let here = std::env::current_dir()?;
    let folder = folder.strip_prefix(&here).unwrap_or(folder);
    let names =
        ["shrunk.yaml".to_owned()].into_iter().chain((2..).map(|number| format!("shrunk-{number}.yaml")));
    let file =
        given.or_else(|| names.map(|name| folder.join(name)).find(is_free)).expect("names never run out");
    ensure!(is_free(&file), "{} exists, and is never overwritten; choose another --output", file.display());
    ensure!(
        !file.to_string_lossy().ends_with('/'),
        "--output names a file, such as {}shrunk.yaml",
        file.display()
    );
    let writable = tempfile::tempfile_in(folder_of(&file)?);
    writable.with_context(|| format!("cannot write {}; choose another --output", file.display()))?;
    Ok(file)
}

/// Shows the test before it writes it, so that it is not lost if that fails.
pub fn write(
    case: &Case,
    found: &Found,
    output: &Path,
    shown: Option<&TestDir>,
    display: &Brief,
) -> Result<()> {
    let Found { outline, tally: Tally { hits, runs }, reproduces, stop } = found;
    let caveat = match (stop, reproduces) {
        (Some(Stop::Budget), _) => Some("The search was cut short by its --budget."),
        (Some(Stop::Interrupted), _) => Some("The search was interrupted."),
        (Some(Stop::Broke), _) => Some("The search ended when its runs broke."),
        (None, false) => Some("No test showed it often enough. For a rare anomaly, try --tries 20 --hits 2."),
        (None, true) => None,
    };
    if *hits == 0 {
        let news = format!("No run showed the {}, so nothing was written.", printable(&case.anomaly));
        display.say(&format!("\n{} {}", style(news).yellow(), caveat.unwrap_or_default()));
        return Ok(());
    }
    let (anomaly, name, seed) = (&case.anomaly, &case.stored.name, case.stored.seed);
    let facts = [
        format!("Reproduced {anomaly} in {hits} of {runs} runs: {}.", case.describe(outline)),
        format!(
            "Shrunk from {name}, seed {seed}, on {}: {}.",
            case.stored.database,
            case.describe(&case.start.outline)
        ),
    ];
    let facts = facts.iter().map(String::as_str).chain(caveat);

    let comment: String = facts.map(|fact| format!("# {}\n", printable(fact))).collect();
    let test = case.test_of(outline)?;
    let (keys, public_keys) = (json!(test.plan), test.public_plan());
    let public = text(&test, &public_keys, output)?;
    display.say(&format!("\n{comment}\n{}\n", public.lines().map(printable).collect::<Vec<_>>().join("\n")));

    let whole = format!("{comment}\n{}", text(&test, &keys, output)?);
    let mode = if keys["db"] != public_keys["db"] || keys["script"] != public_keys["script"] {
        0o600
    } else {
        0o666
    };
    let file = File::options().write(true).create_new(true).mode(mode).open(output);
    file.and_then(|mut file| file.write_all(whole.as_bytes()))
        .with_context(|| format!("cannot write {}", output.display()))?;
    display.say(&format!(
        "{} {}",
        style("Run it:").bold(),
        printable(&sh!("chaos", "run", output.display()))
    ));
    if let Some(shown) = shown {
        display.say(&format!("{} {}", style("Report:").bold(), printable(&shown.report().to_string_lossy())));
    }
    Ok(())
}

/// The text of `file` for a test with these `keys`, without those that only repeat a default.
fn text(test: &Test, keys: &Value, file: &Path) -> Result<String> {
    let (mut shared, defaults) = (keys.as_object().cloned().unwrap_or_default(), json!(Plan::default()));
    let own = ["name", "time", "clients", "script"];
    shared.retain(|key, value| !own.contains(&key.as_str()) && defaults[key] != *value);
    if folder_of(file)? != test.folder.canonicalize()? {
        shared.shift_insert(0, "folder".to_owned(), serde_json::to_value(&test.folder)?);
    }
    let script = keys["script"].as_array().into_iter().flatten().map(FlowMap).collect();
    let own = OwnKeys { name: &test.name, time: &keys["time"], clients: &keys["clients"], script };
    Ok(serde_saphyr::to_string(&TestsFile { shared, tests: [own] })?)
}

fn folder_of(file: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(file)?.with_file_name("");
    folder.canonicalize().with_context(|| format!("there is no folder {}", folder.display()))
}
