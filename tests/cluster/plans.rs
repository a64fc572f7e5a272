//! Plans that are built and run in Rust, with no command line.

use std::time::Duration;

use chaos::checker::{Status, Verdict};
use chaos::{Plan, Registry};
use serde_json::json;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_test_runs_a_plan_and_then_a_changed_copy_of_it() {
    chaos::in_lab(|| {
        let (registry, store) = (Registry::default(), tempfile::tempdir().unwrap());
        let plan = Plan::new("etcd", "set").lab(3).rate(100).timeout(SECOND).time(3 * SECOND).seed(1);
        let plan = plan.step(2 * SECOND, SECOND, json!({ "partition": { "targets": ["n3"] } }));
        let outcome = registry.run(&plan, &store).unwrap();
        assert!(outcome.passed(), "{outcome}");
        assert_eq!(outcome.history().faults()[0].nodes, ["n3"]);
        assert!(outcome.folder().join("report.html").is_file());

        let stored: Plan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
        let outcome = registry.run(&stored.expect(Verdict::Invalid), &store).unwrap();
        assert_eq!((outcome.status(), outcome.judgement().verdict), (Status::Failed, Verdict::Valid));
    });
}

#[test]
#[should_panic(expected = "this is from the lab")]
fn a_failure_in_the_lab_fails_the_test() {
    chaos::in_lab(|| panic!("this is from the lab"));
}

#[test]
fn a_mistake_in_a_plan_is_an_error() {
    let error = |plan: Plan| Registry::default().run(&plan, "/dev/null").err().unwrap().to_string();
    let plan = Plan::new("etcd", "set");
    assert!(error(plan.clone().nemesis("kil")).starts_with("unknown nemesis `kil`; choose one of"));
    assert_eq!(error(plan.clone().clients(0)), "clients: `0` is not a whole number from 1 to 10000");
    assert_eq!(error(plan), "a plan for the lab must be run inside `chaos::in_lab`");
}
