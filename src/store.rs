//! The folder of a run: `store/<start time>/<test name>/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::checker::{Crashes, Expectation, Judgement, Settings, Verdict};

/// The version of every stored file.
pub const FORMAT: u32 = 1;

/// A JSON object with `"format"` before its own fields.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

impl<T> Versioned<T> {
    pub fn new(body: T) -> Self {
        Self { format: FORMAT, body }
    }
}

/// `test.json`: a test as it was run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StoredTest {
    pub name: String,
    pub seed: u64,
    /// The wall-clock time, in RFC 3339, at which the history's clock read zero.
    pub started: String,
    /// The shell command that repeats the test.
    pub command: String,
    /// Where `command` must be run. Tests stored by 0.1.0 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub working_folder: Option<String>,
    /// Which repeat this is, from 1, if the test was repeated. `name` then ends in `.` and this number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    /// Where it was written, if it came from a tests file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The database and the version that it reported.
    pub database: String,
    pub nodes: Vec<String>,
    pub expect: Verdict,
    /// Tests that were stored without it did not fail on a crash.
    #[serde(default = "allow_crashes")]
    pub crashes: Crashes,
    pub check: Settings,
    /// The folder of the tests file, against which the paths in `settings` resolve.
    pub folder: PathBuf,
    /// The test's keys as in a tests file, with the defaults filled in and secrets left out.
    pub settings: serde_json::Value,
}

/// A test in a tests file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub file: PathBuf,
    pub test: String,
}

fn allow_crashes() -> Crashes {
    Crashes::Allow
}

impl StoredTest {
    /// A test that was stored without its source names that in its command: `chaos run FILE --only NAME`.
    #[cfg(feature = "cluster")]
    pub fn source(&self) -> Option<Source> {
        self.source.clone().or_else(|| match &shlex::split(&self.command)?[..] {
            [_, _, file, only, test, ..] if only == "--only" => {
                Some(Source { file: self.folder.join(Path::new(file).file_name()?), test: test.clone() })
            }
            _ => None,
        })
    }

    /// What it had to show in order to pass.
    pub fn expectation(&self) -> Expectation {
        Expectation { verdict: self.expect, crashes: self.crashes }
    }
}

/// `result.json`: how a test ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    #[serde(flatten)]
    pub judgement: Judgement,
    /// The database and the version that it reported.
    #[serde(default)]
    pub database: String,
    pub ok: u64,
    pub fail: u64,
    pub info: u64,
    /// From the start of set-up to the verdict.
    pub seconds: f64,
    /// Why the run itself broke, if it did.
    pub error: Option<String>,
}

/// The folder of one test.
#[derive(Clone, Debug)]
pub struct TestDir(pub PathBuf);

impl TestDir {
    pub fn history(&self) -> PathBuf {
        self.0.join("history.jsonl")
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.html")
    }

    /// The folder of a node's logs.
    pub fn logs(&self, node: &str) -> PathBuf {
        self.0.join(node)
    }

    pub fn read_test(&self) -> Result<StoredTest> {
        let mut test: StoredTest = read(&self.0.join("test.json"))?;
        // The history of 0.1.0 does not say whether its run finished, but only then was there a result.
        test.check.needs_finish = !self.0.join("result.json").exists();
        Ok(test)
    }

    pub fn write_test(&self, test: &StoredTest) -> Result<()> {
        write(&self.0.join("test.json"), test)
    }

    /// `None` if the run died before its verdict.
    pub fn read_result(&self) -> Result<Option<TestResult>> {
        let path = self.0.join("result.json");
        path.exists().then(|| read(&path)).transpose()
    }

    pub fn write_result(&self, result: &TestResult) -> Result<()> {
        write(&self.0.join("result.json"), result)
    }

    /// The stored tests at `path`, which is the folder of one test or of a run, in the order run.
    pub fn find(path: &Path) -> Result<Vec<Self>> {
        let is_test = |path: &Path| path.join("test.json").is_file();
        if is_test(path) {
            return Ok(vec![Self(path.to_owned())]);
        }
        let mut tests = Vec::new();
        for entry in fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))? {
            let test = Self(entry?.path());
            if is_test(&test.0) {
                tests.push((test.read_test()?.started, test));
            }
        }
        ensure!(
            !tests.is_empty(),
            "{} holds no stored test; name a run, such as store/latest, or one of its tests",
            path.display()
        );
        tests.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(tests.into_iter().map(|(_, test)| test).collect())
    }
}

/// Makes the folder of a run that starts now, and points `latest` at it.
pub fn create_run(store: &Path) -> Result<PathBuf> {
    let create = || -> std::io::Result<PathBuf> {
        fs::create_dir_all(store)?;
        loop {
            let name =
                humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(['-', ':'], "");
            match fs::create_dir(store.join(&name)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => continue,
                created => created?,
            }
            let link = store.join(format!(".{name}"));
            std::os::unix::fs::symlink(&name, &link)?;
            fs::rename(link, store.join("latest"))?;
            return Ok(store.join(name));
        }
    };
    create()
        .with_context(|| format!("cannot write to {}; choose another folder with --store", store.display()))
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || -> Result<T> {
        let text = fs::read(path)?;
        let Versioned { format, body } = serde_json::from_slice::<Versioned<serde_json::Value>>(&text)?;
        ensure!(
            format == FORMAT,
            "it has format {format}, and this chaos reads format {FORMAT}; upgrade chaos"
        );
        Ok(serde_json::from_value(body)?)
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}

/// Whole or not at all, so that a full disk leaves no file that `chaos check` cannot read.
fn write(path: &Path, body: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(&Versioned::new(body))? + "\n";
    let partial = path.with_extension("partial");
    let written = fs::write(&partial, text).and_then(|()| fs::rename(&partial, path));
    if written.is_err() {
        fs::remove_file(partial).ok();
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}
