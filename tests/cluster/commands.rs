//! The commands and options around a run.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{CHAOS, Project, Ran};

const QUICK: &str = "nodes: {lab: 1}\ndb: etcd\nworkload: set\ntime: 1s\nrate: 100\n";

fn events(ran: &Ran, kind: &str) -> Vec<Value> {
    let events = ran.output.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    events.inspect(|event| assert_eq!(event["format"], 1)).filter(|event| event["event"] == kind).collect()
}

#[test]
fn init_writes_a_file_that_runs_and_overwrites_nothing() {
    let project = Project::new("mine");
    project.chaos(&["init"]).exits(254).says("there already");
    project.chaos(&["init", "tidb", "--vagrant"]).exits(0).says("Left tests.yaml");
    assert_eq!(project.read("tests.yaml"), "mine");
    assert!(project.read("vagrant/Vagrantfile").contains("Vagrant.configure"));
    assert!(project.read("vagrant/build-box").contains("debootstrap"));

    std::fs::remove_file(project.path("tests.yaml")).unwrap();
    project.chaos(&["init", "etcd"]).exits(0);
    let ran = project.chaos(&["run", "tests.yaml", "--lab", "--time", "6s"]).exits(0);
    assert!(!ran.output.contains('\x1b'), "colour, where there is no terminal");
}

#[test]
fn list_schema_and_completions_know_the_same_names() {
    let project = Project::new("");
    project
        .chaos(&["list"])
        .exits(0)
        .says("power-loss")
        .says("isolate | halves | bridge | ring | one-way")
        .says("cas-register");
    let schema: Value = serde_json::from_str(&project.chaos(&["schema"]).exits(0).output).unwrap();
    let options = schema["$defs"]["nemesis"]["anyOf"].as_array().unwrap().last().unwrap();
    assert_eq!(options["properties"]["kill"]["additionalProperties"], false);
    assert!(options["properties"]["kill"]["properties"]["process"]["description"].is_string());
    project.chaos(&["completions", "bash"]).exits(0).says("--fail-fast");
    project.chaos(&["run", "--help"]).exits(0).says("Examples:");
    project.chaos(&["run", "--shard", "3/2"]).exits(254).says("like 2/4");
}

#[test]
fn shards_and_repeats_are_told_as_json() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a}}, {{name: b}}, {{name: c}}]"));
    let ran = project
        .chaos(&["run", "tests.yaml", "--json", "--shard", "2/2", "--repeat", "2", "--seed", "7"])
        .exits(0);
    let started: Vec<_> = events(&ran, "test-started")
        .iter()
        .map(|event| format!("{} {}", event["name"], event["seed"]))
        .collect();
    assert_eq!(started, ["\"b.1\" 7", "\"b.2\" 8"]);
    assert!(events(&ran, "test-finished").iter().all(|event| event["verdict"] == "valid"));
    assert!(project.read("store/latest/b.2/test.json").contains("chaos run tests.yaml --only b --seed 8"));
}

#[test]
fn the_seed_is_the_option_or_the_variable_or_the_files() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a, seed: 1_000}}]"));
    let run = |variable: Option<&str>, options: &[&str]| {
        let mut chaos = project.command(CHAOS);
        chaos.env_remove("CHAOS_SEED").envs(variable.map(|seed| ("CHAOS_SEED", seed)));
        Ran::of(chaos.arg("run").args(options))
    };
    run(Some("8"), &["--seed", "7"]).says("a (seed 7)");
    run(Some("8"), &[]).says("a (seed 8)");
    run(None, &[]).says("a (seed 1000)");
}

#[test]
fn an_unexpected_verdict_fails_the_run_and_can_stop_it() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a, expect: invalid}}, {{name: b}}]"));
    project.chaos(&["run", "tests.yaml", "--fail-fast"]).exits(1).says("expected invalid");
    assert!(!project.path("store/latest/b").exists());
    assert!(project.read("store/latest/junit.xml").contains("failures=\"1\""));
}

#[test]
fn tries_go_on_until_the_anomaly_shows_or_they_are_used_up() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a, expect: invalid, tries: 2}}]"));
    let ran = project.chaos(&["run", "tests.yaml", "--json", "--seed", "7"]).exits(1);
    let seeds: Vec<_> = events(&ran, "test-started").iter().map(|event| event["seed"].clone()).collect();
    assert_eq!(seeds, [7, 8]);
    assert!(project.read("store/latest/a/result.json").contains("This was try 2 of at most 2."));

    let stale = "nodes: {lab: 3}\ndb: {etcd: {reads: serializable}}\ntime: 6s\ntimeout: 300ms\nrate: 200
tests: [{workload: register, expect: invalid, tries: 9, script: [{at: 1s, for: 5s, nemesis: {partition: {targets: follower}}}]}]";
    project.write("tests.yaml", stale);
    let ran = project.chaos(&["run", "tests.yaml", "--json"]).exits(0);
    let verdicts = events(&ran, "test-finished");
    assert_eq!(verdicts.iter().position(|event| event["verdict"] == "invalid"), Some(verdicts.len() - 1));
}

#[test]
fn a_run_limits_its_check_as_chaos_check_does_and_shows_the_version() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a}}]"));
    project.chaos(&["run", "tests.yaml", "--memory", "1"]).exits(2).says("raise --memory").says("etcd 3.");
    assert!(project.result("a")["database"].as_str().unwrap().starts_with("etcd 3."));
    project.chaos(&["check", "store/latest", "--memory", "1"]).exits(2).says("raise --memory");
    project.chaos(&["check", "store/latest"]).exits(0);
}

#[test]
fn a_weak_pass_is_marked_in_the_table() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a, workload: register, clients: 1}}]"));
    project
        .chaos(&["run", "tests.yaml"])
        .exits(0)
        .says("weak: No two operations overlapped; use more `clients`");
}

#[test]
fn each_vagrant_folder_has_its_own_machines() {
    let project = Project::new(
        "nodes: {vagrant: .}\ndb: {attach: {client: etcd}}\nworkload: set
tests: [{name: a, folder: one}, {name: b, folder: two}]",
    );
    project.write("bin/vagrant", "#!/bin/sh\nprintf 'Host %s\\n  HostName 127.0.0.1\\n' \"${PWD##*/}\"\n");
    let run = "chmod +x bin/vagrant; mkdir one two; PATH=$PWD/bin:$PATH exec \"$0\" lab --nodes 1 \"$0\" run --json 2>errors";
    let ran = Ran::of(project.command("sh").args(["-ec", run, CHAOS]));
    let nodes: Vec<_> = events(&ran, "test-started").iter().map(|event| event["nodes"][0].clone()).collect();
    assert_eq!(nodes, ["one", "two"], "{}", project.read("errors"));
}

#[test]
fn names_and_paths_stay_text() {
    let name = "it's $(touch pwned) <b>`é` \"日本\" ..";
    let project = Project::new("");
    project.write("a $(b)/t;.yaml", format!("{QUICK}tests: [{{name: {}}}]", Value::from(name)));
    project.chaos(&["run", "a $(b)/t;.yaml", "--only", name]).exits(0).says(name);
    assert!(!project.read(&format!("store/latest/{name}/report.html")).contains("<b>`"));

    let test: Value = serde_json::from_str(&project.read(&format!("store/latest/{name}/test.json"))).unwrap();
    let again = format!("chaos() {{ printf '%s\\n' \"$2\" \"$4\"; }}; {}", test["command"].as_str().unwrap());
    assert_eq!(
        Ran::of(project.command("sh").args(["-c", &again])).output,
        format!("a $(b)/t;.yaml\n{name}\n")
    );
}

#[test]
fn keep_leaves_a_lab_up_and_says_how_to_log_in() {
    let project = Project::new(&format!("{QUICK}tests: [{{name: a, expect: invalid}}]"));
    let mut run = project.spawn(&["run", "tests.yaml", "--keep"]);
    run.wait_until_it_says("press Ctrl-C");
    let log_in = run.output().lines().find(|line| line.contains("nsenter")).unwrap().to_owned();
    Ran::of(project.command("sh").args(["-c", &format!("{log_in} 'cat /proc/[0-9]*/cmdline'")]))
        .says("etcd\0--name=n1");
    run.signal(Signal::INT);
    run.wait().exits(1);
}

#[test]
fn doctor_names_each_problem_and_changes_nothing() {
    let project = Project::with_lab(
        2,
        "nodes: {ssh: [n1, n2]}\ndb: etcd\ntests: [{workload: set, nemesis: partition}]",
    );
    project.chaos(&["doctor", "tests.yaml"]).exits(0).says("fault clock would not work");
    project.on("n2", "/usr/sbin/sshd -f /run/lab/sshd_config -p 2379");
    let problem = "n2: something else listens on port 2379";
    project.chaos(&["doctor", "tests.yaml"]).exits(1).says(problem);
    project.chaos(&["run", "tests.yaml"]).exits(255).says(problem);
    project.on("n1", "test ! -e /opt/chaos");
}
