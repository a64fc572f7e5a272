//! Running plans from a Rust program or a `#[test]`, with no command line.

use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::plan::Plan;
use crate::registry::Registry;
use crate::report::progress::conclusion;
use crate::runner::{Controls, Outcome, Runner};
use crate::suite::{self, Suite};
use crate::{config, lab};

/// Set in the process that [`in_lab`] starts.
const IS_CHILD: &str = "CHAOS_TEST_IN_LAB";
/// What that process says once it has run the test's body.
const DONE: &str = "chaos: the test in the lab has ended";

impl Registry {
    /// Runs `plan`, and keeps its history, logs and report in a new folder of `store`.
    ///
    /// Call it outside any async runtime, and for nodes of the lab, inside [`in_lab`]. An error means that
    /// the plan has a mistake, or its nodes cannot run it. What breaks later is in the outcome.
    ///
    /// ```no_run
    /// use std::time::Duration;
    ///
    /// chaos::in_lab(|| {
    ///     let plan = chaos::Plan::new("etcd", "register").nemesis("partition").time(Duration::from_secs(20));
    ///     let outcome = chaos::Registry::default().run(&plan, "store").unwrap();
    ///     assert!(outcome.passed(), "{outcome}");
    /// });
    /// ```
    pub fn run(&self, plan: &Plan, store: impl AsRef<Path>) -> Result<Outcome> {
        let tests = &[config::resolve(plan, &std::env::current_dir()?, self)?];
        ensure!(
            !tests[0].is_in_lab() || lab::is_entered(),
            "a plan for the lab must be run inside `chaos::in_lab`"
        );
        let command = &|_: &_, seed| format!("# run the same plan with .seed({seed})");
        let (store, repeat) = (store.as_ref(), NonZeroU32::MIN);
        let suite = Suite { tests, store, seed: None, repeat, fail_fast: false, command };
        tokio::runtime::Runtime::new()?.block_on(async {
            let controls = Controls { models: self.models.clone(), ..Controls::default() };
            let mut runner = Runner::new(controls, Arc::new(drop));
            if let Some(refusal) = suite::refusals(tests, &mut runner).await?.into_iter().next() {
                return Err(refusal.error);
            }
            let mut ended = suite.run(&mut runner).await?;
            ended.errors.pop().map_or(Ok(()), Err)?;
            ended.last.map(|(_, outcome)| outcome).context("no test was run")
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\nreport: {}", conclusion(&self.result), self.dir.report().display())
    }
}

/// Runs `body` where plans can have nodes of the lab. Panics if it does, or if this machine cannot have a lab.
///
/// The lab needs namespaces that only a whole process can enter. So a `#[test]` is started again by its name
/// in a process of its own, and a program starts itself again: make this the first thing that either does.
/// The lab has no way to the outside, so the database must be installed here, or come `from` a local path.
pub fn in_lab(body: impl FnOnce()) {
    let test = std::thread::current().name().filter(|name| *name != "main").map(str::to_owned);
    let is_child = std::env::var_os(IS_CHILD).is_some();
    if lab::is_entered() {
        body();
        if is_child {
            println!("{DONE}");
        }
        return;
    }
    let ran = lab::probe().and_then(|()| match test {
        Some(name) if !is_child => run_alone(&name),
        _ => lab::enter().map(drop),
    });
    ran.unwrap_or_else(|error| panic!("{error:#}"));
}

fn run_alone(test: &str) -> Result<()> {
    let mut again = Command::new(std::env::current_exe()?);
    let ran = again.args([test, "--exact", "--include-ignored", "--nocapture"]).env(IS_CHILD, "").output()?;
    let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    ensure!(ran.status.success() && output.contains(DONE), "in the lab:\n{output}");
    print!("{output}");
    Ok(())
}
