//! A tests file to plans, and a plan to a validated test. A mistake gets its line, before any node is touched.

mod databases;
mod matrix;
mod mistake;
mod resolve;
pub mod schema;
mod validate;
mod yaml;

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

pub use resolve::{offer, resolve};

use crate::options::Span;
use crate::plan::Plan;
use crate::registry::Registry;
use crate::runner::Test;
use crate::store::Source;
use matrix::Combination;
use mistake::{Flaw, Mistake, Place};
use yaml::{Content, Yaml};

const MAX_BYTES: u64 = 1 << 20;
const MAX_TESTS: usize = 1000;

/// What the command line says over the file.
#[derive(Clone, Copy, Default)]
pub struct Overrides {
    pub lab: bool,
    pub time: Option<Span>,
}

/// `remedy` is for a file that is not there.
fn read(file: &Path, remedy: &str) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
    read.with_context(|| format!("cannot read {} ({remedy})", file.display()))?;
    ensure!(
        text.len() as u64 <= MAX_BYTES,
        "{} is larger than the limit of 1 MiB for a tests file or a description",
        file.display()
    );
    Ok(text)
}

pub fn load(file: &Path, overrides: Overrides, registry: &Registry) -> Result<Vec<Test>> {
    let text = read(file, "`chaos init` writes a tests file")?;
    let reader = Reader { file: &std::path::absolute(file)?, overrides, registry };
    Yaml::parse(&text)
        .and_then(|yaml| reader.tests(&yaml))
        .map_err(|Mistake { line, message }| anyhow!("{}:{}: {message}", file.display(), line.max(1)))
}

struct Reader<'a> {
    file: &'a Path,
    overrides: Overrides,
    registry: &'a Registry,
}

impl Reader<'_> {
    fn tests(&self, file: &Yaml) -> Result<Vec<Test>, Mistake> {
        let no_tests = |line| {
            Mistake::new(line, "expected `tests:` with a list of tests; `chaos init` writes an example")
        };
        let Content::Map(mut defaults) = file.content.clone() else { return Err(no_tests(file.line)) };
        let listed = defaults.shift_remove("tests");
        let top = Yaml { line: file.line, content: Content::Map(defaults.clone()) };
        self.check_defaults(&top).map_err(|flaw| top.locate(flaw))?;
        let listed = listed.ok_or_else(|| no_tests(file.line))?;

        let (mut tests, mut names) = (Vec::new(), HashSet::new());
        for own in listed.items() {
            let Content::Map(keys) = own.content.clone() else {
                return Err(Mistake::new(own.line, "a test is a map, such as `- workload: register`"));
            };
            let merged = Content::Map(defaults.clone().into_iter().chain(keys).collect());
            for combination in matrix::expand(Yaml { line: own.line, content: merged })? {
                let test = self.test(&combination).map_err(|flaw| combination.test.locate(flaw))?;
                // Some file systems do not tell case apart.
                if !names.insert(test.name.to_lowercase()) {
                    return Err(Mistake::new(
                        own.line,
                        format!("two tests are called `{}`; give each its own `name`", test.name),
                    ));
                }
                if tests.len() == MAX_TESTS {
                    return Err(Mistake::new(
                        own.line,
                        format!("this is past the limit of {MAX_TESTS} tests; split the file"),
                    ));
                }
                tests.push(test);
            }
        }
        if tests.is_empty() { Err(no_tests(listed.line)) } else { Ok(tests) }
    }

    /// A mistake at the top is one even if every test overrides it.
    fn check_defaults(&self, top: &Yaml) -> Result<(), Flaw> {
        let plan = plan(top).map_err(|Flaw { place, message }| {
            Flaw::new(place, message.replace("expected one of `name`", "expected one of `tests`, `name`"))
        })?;
        let Registry { dbs, workloads, nemeses, .. } =
            &databases::extend(self.registry, &plan, self.file.parent().unwrap_or(Path::new("/")))?;
        // A matrix may have yet to fill in the options, so only the names are checked.
        if plan.db != Value::Null {
            resolve::chosen("db", &plan.db, dbs).map_err(|flaw| flaw.under(&Place::of("db")))?;
        }
        if plan.workload != Value::Null {
            let workload = resolve::chosen("workload", &plan.workload, workloads);
            workload.map_err(|flaw| flaw.under(&Place::of("workload")))?;
        }
        for (choice, place) in plan.nemesis.0.iter().zip(resolve::nemesis_places(&plan)) {
            // Without a database at the top, each test may bring a fault of this name with its own.
            if plan.db != Value::Null || resolve::chosen("nemesis", &choice.0, nemeses).is_ok() {
                resolve::build("nemesis", &choice.0, nemeses).map_err(|flaw| flaw.under(&place))?;
            }
        }
        Ok(())
    }

    fn test(&self, combination: &Combination) -> Result<Test, Flaw> {
        let mut plan = plan(&combination.test)?;
        plan.time = self.overrides.time.unwrap_or(plan.time);
        if self.overrides.lab {
            plan = plan.lab(5);
        }
        let mut test = resolve(&plan, self.file.parent().unwrap_or(Path::new("/")), self.registry)?;
        let suffix = combination.suffix(&test.public_plan());
        if plan.name.is_none() && !suffix.is_empty() {
            test.family.clone_from(&test.db.name);
        }
        test.name = format!("{}{suffix}", test.family);
        test.source = Some(Source { file: self.file.to_owned(), test: test.name.clone() });
        validate::name(&test.name).map(|()| test)
    }
}

fn plan(yaml: &Yaml) -> Result<Plan, Flaw> {
    serde_path_to_error::deserialize(&yaml.to_json()).map_err(|error| {
        let mut flaw = Flaw::of_serde(Place::default(), &error);
        if error.path().to_string() == "nodes" {
            flaw.message += "; write {vagrant: FOLDER}, {lab: 5} or {ssh: [HOST, ...]}";
        }
        flaw
    })
}
