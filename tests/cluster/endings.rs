//! A run that is cut short near its end keeps its work, and does not pass.

use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{Project, Running, eventually};

/// Starts a run, and returns once node a has answered its final read. Node b never will.
fn stalled_in_final_reads() -> (Project, Running) {
    let project = Project::new(
        "nodes: {ssh: [{name: a, host: 127.0.0.1}, {name: b, host: 127.0.0.1}]}
db: {attach: {client: {exec: /usr/bin/python3 stalling.py}}}
tests: [{workload: set, clients: 1, ops-per-client: 50, timeout: 5m}]",
    );
    project.write("stalling.py", include_str!("endings/stalling.py"));
    let mut run = project.spawn(&["run", "tests.yaml"]);
    run.wait_until_it_says("final reads");
    eventually("the final read on a", || {
        let history = project.read("store/latest/set/history.jsonl");
        history
            .split_once("final-reads")
            .is_some_and(|(_, after)| after.contains("\"ok\"") && after.ends_with('\n'))
    });
    (project, run)
}

#[test]
fn a_run_that_is_killed_during_its_final_reads_is_unknown() {
    let (project, run) = stalled_in_final_reads();
    run.signal(Signal::KILL);
    run.wait();
    project.chaos(&["check", "store/latest"]).exits(2).says("The run did not finish");

    // The history says so by itself, wherever it is taken.
    project.write("alone.jsonl", project.read("store/latest/set/history.jsonl"));
    project.chaos(&["check", "alone.jsonl", "--model", "set"]).exits(2).says("The run did not finish");
}

#[test]
fn a_second_ctrl_c_gives_up_the_clean_up_and_still_leaves_a_result_and_a_report() {
    let (project, mut run) = stalled_in_final_reads();
    run.signal(Signal::INT);
    run.wait_until_it_says("Ctrl-C again");
    // Signals that come closer together count as one.
    std::thread::sleep(Duration::from_secs(2));
    run.signal(Signal::INT);
    let ran = run.wait().exits(130);
    assert!(!ran.output.contains("cannot remove"), "it waited for the tear-down:\n{}", ran.output);
    assert_eq!(project.result("set")["verdict"], "unknown");
    assert!(project.read("store/latest/set/report.html").contains("interrupted"));
    assert!(project.read("store/latest/junit.xml").contains("interrupted"));
}
