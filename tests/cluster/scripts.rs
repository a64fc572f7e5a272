//! Steps of a script that strike when a line appears in a log.

use crate::harness::Project;

#[test]
fn a_step_strikes_the_node_that_has_just_become_leader() {
    let project = Project::new(
        "nodes: {lab: 3}
db: etcd
time: 12s
timeout: 500ms
rate: 100
tests:
  - name: election
    workload: register
    script:
      - {at: 1s, for: 7s, nemesis: {pause: {targets: leader}}}
      - {on: {log: became leader at term}, for: 1s, nemesis: kill}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0).says("became leader at term");
    let [pause, kill] = &project.notes("election", "inject")[..] else { panic!("not two faults") };
    let struck = kill["nodes"][0].as_str().unwrap();
    assert_eq!(kill["nodes"].as_array().unwrap().len(), 1);
    assert!(
        kill["detail"].as_str().unwrap().starts_with(&format!("{struck}, as {struck} logged: ")),
        "{kill}"
    );
    assert_eq!(pause["fault"], "pause");
    assert!(
        project.read(&format!("store/latest/election/{struck}/etcd.log")).contains("became leader at term")
    );
}
