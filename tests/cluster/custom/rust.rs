//! The examples in Rust, and the tutorial that is made of them.

use std::process::Command;

use serde_json::Value;

use super::{blocks, read, records};
use crate::harness::{Project, Ran, repository};

/// `cargo test --test cluster` builds no example, so this does.
fn example(name: &str) -> String {
    let mut build = Command::new(env!("CARGO"));
    // Cargo has set these for this test. ring's build script watches them, and would have everything built again.
    let is_of_package = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars().map(|(name, _)| name).filter(is_of_package) {
        build.env_remove(name);
    }
    build.current_dir(repository("")).args(["build", "--message-format=json", "--example", name]);
    let built = Ran::of(build.args((!cfg!(debug_assertions)).then_some("--release"))).exits(0).output;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.to_owned());
    built.lines().filter_map(executable).next_back().unwrap()
}

#[test]
fn parts_of_ones_own_get_the_whole_command_line() {
    let (project, program) = (Project::new(&read("examples/tickets/tests.yaml")), example("tickets"));
    let tickets = |arguments: &[&str]| Ran::of(project.command(&program).args(arguments));
    tickets(&["run", "tests.yaml"]).exits(0);
    assert_eq!(project.result("durable")["verdict"], "valid");
    assert!(project.notes("durable", "verify").iter().any(|note| note["detail"] == "a write is refused"));
    assert!(records(&project, "durable", "ok").iter().all(|record| record["f"] == "take"));
    assert_eq!(project.result("etcd")["verdict"], "valid");
    assert_eq!(project.result("unlocked-postgres")["verdict"], "invalid");

    tickets(&["check", "store/latest/in-memory"]).exits(1);
    tickets(&["check", "store/latest/durable/history.jsonl", "--model", "dispenser"]).exits(0);
    tickets(&["list"]).exits(0).says("Whether it logs").says("refuse-writes").says("dispenser").says("etcd");
    tickets(&["schema"]).exits(0).says("durable");
    project.write("typo.yaml", read("examples/tickets/tests.yaml").replace("durable: true", "durble: true"));
    tickets(&["run", "typo.yaml"]).exits(254).says("typo.yaml:12").says("durble");
}

#[test]
fn the_checkers_work_alone() {
    Ran::of(&mut Command::new(example("checker"))).exits(0).says("invalid: stale-read");
}

#[test]
fn the_tutorial_shows_the_examples_as_they_are() {
    let code = |text: &str| -> Vec<String> {
        text.lines().filter(|line| !line.is_empty() && !line.starts_with("//!")).map(str::to_owned).collect()
    };
    let examples = read("examples/tickets/main.rs") + &read("examples/checker.rs");
    assert_eq!(code(&blocks("docs/extending.md", "rust").concat()), code(&examples));
    assert_eq!(blocks("docs/extending.md", "yaml"), [read("examples/tickets/tests.yaml")]);
}
