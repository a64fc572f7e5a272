//! A tests file to validated tests. A mistake gets its line, before any node is touched.

mod matrix;
pub mod schema;
mod validate;
mod yaml;

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::options::{Count, Span};
use crate::registry::{Entries, OptionsError, Registry};
use crate::runner::{Named, Nodes, Settings, Test};
use yaml::{Content, Yaml};

const MAX_BYTES: u64 = 1 << 20;
const MAX_TESTS: usize = 1000;

/// What the command line says over the file.
#[derive(Clone, Copy, Default)]
pub struct Overrides {
    pub lab: bool,
    pub time: Option<Span>,
}

struct Mistake {
    line: u64,
    message: String,
}

impl Mistake {
    fn new(line: u64, message: impl ToString) -> Self {
        Self { line, message: message.to_string() }
    }

    /// A mistake that serde found in `yaml`, which are the options of `owner`.
    fn within(yaml: &Yaml, owner: &str, error: &OptionsError) -> Self {
        let message = error.inner().to_string().replace("unknown field", "unknown key");
        let message =
            message.replace("unknown variant", "unknown value").replace("missing field", "missing key");
        let message = message.replace("there are no fields", "it has no options");
        let place = [owner, &error.path().to_string()].join(".");
        match place.trim_matches('.') {
            "" => Self::new(yaml.line, message),
            place => Self::new(yaml.line_at(error.path()), format!("{place}: {message}")),
        }
    }
}

pub fn load(file: &Path, overrides: Overrides, registry: &Registry) -> Result<Vec<Test>> {
    let mut text = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
    read.with_context(|| format!("cannot read {} (`chaos init` writes a tests file)", file.display()))?;
    ensure!(
        text.len() as u64 <= MAX_BYTES,
        "{} is larger than the limit of 1 MiB for a tests file",
        file.display()
    );
    let folder = std::path::absolute(file)?.parent().unwrap_or(Path::new("/")).to_owned();
    parse(&text, &file.to_string_lossy(), &folder, overrides, registry)
}

/// `origin` is what messages call the text, and its paths are relative to `folder`.
pub fn parse(
    text: &[u8],
    origin: &str,
    folder: &Path,
    overrides: Overrides,
    registry: &Registry,
) -> Result<Vec<Test>> {
    let reader = Reader { folder, overrides, registry };
    Yaml::parse(text)
        .and_then(|file| reader.tests(&file))
        .map_err(|Mistake { line, message }| anyhow!("{origin}:{}: {message}", line.max(1)))
}

struct Reader<'a> {
    folder: &'a Path,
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
        self.check_defaults(&Yaml { line: file.line, content: Content::Map(defaults.clone()) })?;
        let listed = listed.ok_or_else(|| no_tests(file.line))?;

        let (mut tests, mut names) = (Vec::new(), HashSet::new());
        for own in listed.items() {
            let Content::Map(keys) = own.content.clone() else {
                return Err(Mistake::new(own.line, "a test is a map, such as `- workload: register`"));
            };
            let merged = Content::Map(defaults.clone().into_iter().chain(keys).collect());
            for (yaml, suffix) in matrix::expand(Yaml { line: own.line, content: merged })? {
                let test = self.test(&yaml, &suffix)?;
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
    fn check_defaults(&self, top: &Yaml) -> Result<(), Mistake> {
        settings(top).map_err(|mut mistake| {
            mistake.message =
                mistake.message.replace("expected one of `name`", "expected one of `tests`, `name`");
            mistake
        })?;
        // A matrix may have yet to fill in the options.
        top.get("db").map(|db| chosen("db", db, &self.registry.dbs)).transpose()?;
        top.get("workload")
            .map(|workload| chosen("workload", workload, &self.registry.workloads))
            .transpose()?;
        for nemesis in top.get("nemesis").map_or(&[][..], Yaml::items) {
            build("nemesis", nemesis, &self.registry.nemeses)?;
        }
        Ok(())
    }

    fn test(&self, yaml: &Yaml, suffix: &str) -> Result<Test, Mistake> {
        let mut settings = settings(yaml)?;
        settings.time = self.overrides.time.unwrap_or(settings.time);
        if self.overrides.lab {
            settings.nodes = Some(Nodes::Lab(Count(5)));
        }
        let Registry { dbs, workloads, nemeses, .. } = self.registry;
        let required = |key: &str, choices: String| {
            yaml.get(key).ok_or_else(|| {
                Mistake::new(yaml.line, format!("the test has no `{key}`; choose one of {choices}"))
            })
        };
        let db = build("db", required("db", names(dbs))?, dbs)?;
        let workload = required("workload", names(workloads))?;
        let workload_name = build("workload", workload, workloads)?.name;
        let (make, options) =
            (workloads[&workload_name].build.clone(), chosen("workload", workload, workloads)?.1.to_json());
        let nemeses = nemesis_choices(yaml)
            .map(|choice| build("nemesis", choice, nemeses))
            .collect::<Result<Vec<_>, _>>()?;

        let family = match &settings.name {
            Some(name) => name.0.clone(),
            None if !suffix.is_empty() => db.name.clone(),
            None => {
                let faults: indexmap::IndexSet<&str> =
                    nemeses.iter().map(|nemesis| nemesis.name.as_str()).collect();
                [workload_name.as_str()].into_iter().chain(faults).collect::<Vec<_>>().join("-")
            }
        };
        let test = Test {
            name: format!("{family}{suffix}"),
            family,
            folder: settings.folder.as_ref().map_or(self.folder.to_owned(), |own| self.folder.join(own)),
            settings,
            db: Named { name: db.name, it: db.it.into() },
            new_workload: Box::new(move || {
                make(&options).expect("it has been built from these options before")
            }),
            nemeses,
        };
        validate::validate(&test, yaml).map(|()| test)
    }
}

fn settings(yaml: &Yaml) -> Result<Settings, Mistake> {
    serde_path_to_error::deserialize(&yaml.to_json()).map_err(|error| {
        let mut mistake = Mistake::within(yaml, "", &error);
        if error.path().to_string() == "nodes" {
            mistake.message += "; write {vagrant: FOLDER}, {lab: 5} or {ssh: [HOST, ...]}";
        }
        mistake
    })
}

/// In the order of [`Test::nemeses`].
fn nemesis_choices(test: &Yaml) -> impl Iterator<Item = &Yaml> {
    let items = |key| test.get(key).map_or(&[][..], Yaml::items);
    items("nemesis").iter().chain(items("script").iter().filter_map(|step| step.get("nemesis")))
}

fn names<T: ?Sized>(entries: &Entries<T>) -> String {
    entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
}

/// The name and the options of a choice: a bare name, or a map with one key.
fn chosen<T: ?Sized>(kind: &str, choice: &Yaml, entries: &Entries<T>) -> Result<(String, Yaml), Mistake> {
    let no_options = Yaml { line: choice.line, content: Content::Map(Default::default()) };
    let (name, options) = match &choice.content {
        Content::Scalar(Value::String(name)) => (name, no_options),
        Content::Map(map) if map.len() == 1 => match map.first().expect("there is one") {
            (name, Yaml { content: Content::Scalar(Value::Null), .. }) => (name, no_options),
            (name, options @ Yaml { content: Content::Map(_), .. }) => (name, options.clone()),
            (name, other) => {
                return Err(Mistake::new(
                    other.line,
                    format!("the options of `{name}` must be a map; `chaos list` shows them"),
                ));
            }
        },
        _ => {
            let message = format!(
                "a {kind} is one name, or one name with its options indented below it; choose from {}",
                names(entries)
            );
            return Err(Mistake::new(choice.line, message));
        }
    };
    if !entries.contains_key(name) {
        return Err(Mistake::new(
            options.line,
            format!("unknown {kind} `{name}`; choose one of {}", names(entries)),
        ));
    }
    Ok((name.clone(), options))
}

fn build<T: ?Sized>(kind: &str, choice: &Yaml, entries: &Entries<T>) -> Result<Named<Box<T>>, Mistake> {
    let (name, options) = chosen(kind, choice, entries)?;
    let it = (entries[&name].build)(&options.to_json())
        .map_err(|error| Mistake::within(&options, &name, &error))?;
    Ok(Named { name, it })
}
