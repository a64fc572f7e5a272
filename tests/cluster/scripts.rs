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
      - {at: 1s, for: 1s, nemesis: {kill: {targets: leader}}}
      - {on: {log: became leader at term}, for: 1s, nemesis: pause}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0).says("became leader at term");
    let faults = project.notes("election", "inject");
    let pause = faults.iter().find(|fault| fault["fault"] == "pause").unwrap();
    let [struck] = &pause["nodes"].as_array().unwrap()[..] else { panic!("{pause}") };
    let (struck, detail) = (struck.as_str().unwrap(), pause["detail"].as_str().unwrap());
    let quote = detail.strip_prefix(&format!("{struck}, as {struck} logged: ")).expect(detail);
    assert!(project.read(&format!("store/latest/election/{struck}/etcd.log")).contains(quote));
}
