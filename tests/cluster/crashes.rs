//! Servers that crash, and servers that only exit for lack of peers.

use rustix::process::Signal;

use crate::faults::{lab, script, wrap_etcd};
use crate::harness::{Project, Ran};

const WRAPPED: &str = "{etcd: {from: bin}}";

fn crashes(project: &Project) -> Vec<String> {
    project.notes("it", "crash").iter().map(|crash| crash["detail"].as_str().unwrap().to_owned()).collect()
}

fn notes_with(project: &Project, text: &str) -> Vec<String> {
    let notes = project.result("it")["notes"].as_array().unwrap().clone();
    notes.iter().map(|note| note.as_str().unwrap().to_owned()).filter(|note| note.contains(text)).collect()
}

#[test]
fn before_it_listens_each_signal_or_panic_is_one_crash_and_orderly_exits_are_one_line() {
    let project = lab(1, &script(WRAPPED, "2s", [("100ms", "kill")]));
    let lives = r#"echo >>/tmp/lives; ulimit -c 0
        case $(wc -l </tmp/lives) in
          2) kill -s SEGV $$ ;;
          3) echo "db: log.c:31: replay: Assertion \`entry' failed."; sleep 1; kill -s ABRT $$ ;;
          4) echo '[FATAL] [lib.rs:465] ["out of range"] [backtrace="0: main"]'; exit 1 ;;
          5) echo 'ERROR: n2 failed to respond'; kill -s SEGV $$ ;;
          6) echo 'replaying the log'; kill -s ABRT $$ ;;
          7) echo 'ERROR: n2 failed to respond'; echo 'aborting.'; kill -s ILL $$ ;;
          8) echo 'State transfer cannot be completed, need to abort.'; kill -s ABRT $$ ;;
          9) echo 'FATAL: the peers are away'; echo bye; exit 1 ;;
        esac
        exec $etcd "$@""#;
    wrap_etcd(&project, lives);
    let ran = project.chaos(&["run", "tests.yaml"]).exits(1);

    let crashes = crashes(&project);
    let wanted = ["SIGSEGV", "Assertion `entry' failed", "out of range", "SIGSEGV", "SIGABRT"];
    assert_eq!(crashes.len(), wanted.len(), "{crashes:#?}");
    for (crash, wanted) in crashes.iter().zip(wanted) {
        assert!(crash.contains(wanted), "{crashes:#?}");
    }
    let progress = "exited while starting, and is started again";
    assert_eq!(ran.output.matches(progress).count(), 1, "{}", ran.output);
    let note = "etcd on n1 exited while starting 3 times, and was started again: FATAL: the peers are away";
    assert_eq!(notes_with(&project, "while starting"), [note]);
}

#[test]
fn a_server_that_keeps_segfaulting_fails_the_test_unless_that_is_allowed() {
    let tests = "time: 4s\ntests: [{name: it}, {name: allowed, crashes: allow}]";
    let project = lab(3, &format!("db: {WRAPPED}\n{tests}"));
    // From the workload's first write on. It stops after a while, so that a slow machine can finish.
    let segfault = r#"echo >>/opt/chaos/data/lives; lives=$(wc -l </opt/chaos/data/lives)
        [ $HOSTNAME != n2 ] || [ $lives -gt 2 ] || {
          until find /opt/chaos/data -name '*.wal' -exec head -c 99999 {} + | grep -qa 'chaos_[0-9a-f]*/'; do sleep 0.1; done
          [ $lives = 1 ] || sleep 2; kill -s SEGV $$
        } &
        exec $etcd "$@""#;
    wrap_etcd(&project, segfault);
    project.chaos(&["run", "tests.yaml"]).exits(1).says("crash: etcd on n2").says("SIGSEGV");
    project.chaos(&["check", "store/latest/it"]).exits(1).says("SIGSEGV");
    project.chaos(&["check", "store/latest/allowed"]).exits(0).says("SIGSEGV");
    let junit = project.read("store/latest/junit.xml");
    assert_eq!(junit.matches("<failure").count(), 1, "{junit}");
    assert!(junit.contains(r#"type="crash""#), "{junit}");

    let history = project.history("it");
    let first = |f: &str| history.iter().position(|record| record["f"] == f).unwrap();
    assert!(first("crash") < first("final-reads"), "it has the time of the logs' collection");
}

#[test]
fn a_secret_that_a_server_repeats_is_in_no_file_and_no_line() {
    let project =
        lab(1, &script("{etcd: {from: bin, settings: {password: open-sesame}}}", "2s", [("100ms", "kill")]));
    let blab = r#"echo >>/tmp/lives; echo "started with $*"
        case $(wc -l </tmp/lives) in
          2) echo 'FATAL: nobody takes open-sesame'; exit 1 ;;
          3) echo 'panic: open-sesame is wrong'; exit 2 ;;
        esac
        for flag; do shift; [[ $flag == *password* || $flag == open-sesame ]] || set -- "$@" "$flag"; done
        exec $etcd "$@""#;
    wrap_etcd(&project, blab);
    let ran = project.chaos(&["run", "tests.yaml", "-v"]).exits(1);
    let ran = ran.says("nobody takes (hidden)").says("panic: (hidden) is wrong");
    assert!(!ran.output.contains("open-sesame"), "{}", ran.output);
    assert!(project.read("store/latest/it/n1/etcd.log").contains("nobody takes (hidden)"));
    assert_eq!(Ran::of(project.command("grep").args(["-rl", "open-sesame", "store"])).exits(1).output, "");
}

#[test]
fn an_orderly_exit_is_a_crash_only_if_no_fault_explains_it() {
    let tests = "db: {etcd: {from: bin}}\ntime: 1h\ntests:\n- name: it\n";
    let cut = "  script: [{at: 0s, for: 1h, nemesis: {partition: {targets: [n1]}}}]";
    let exit_of_n2 = |tests: &str, then: &str| {
        let project = lab(2, tests);
        wrap_etcd(
            &project,
            "$etcd \"$@\" & until rm /tmp/quit 2>/dev/null; do sleep 0.2; done; echo FATAL: no quorum; exit 1",
        );
        let mut run = project.spawn(&["run", "tests.yaml", "--json"]);
        run.wait_until_it_says(if tests.contains("script") {
            "links are cut"
        } else {
            r#""phase":"workload""#
        });
        project.on("n2", "touch /tmp/quit");
        run.wait_until_it_says(then);
        run.signal(Signal::INT);
        run.wait().exits(130);
        (crashes(&project).len(), notes_with(&project, "was started again"))
    };
    assert_eq!(exit_of_n2(tests, "exited with status 1"), (1, vec![]));
    let note = "etcd on n2 exited under `partition` once, and was started again: FATAL: no quorum";
    assert_eq!(exit_of_n2(&(tests.to_owned() + cut), "exited under `partition`"), (0, vec![note.to_owned()]));
}

#[test]
fn a_server_that_cannot_start_anywhere_is_reported_once_with_its_error() {
    let project = lab(3, "db: {etcd: {settings: {no-such-flag: 1}}}\nready-timeout: 1h\ntests: [{name: it}]");
    let ran = project.chaos(&["run", "tests.yaml"]).exits(255);
    let output = ran.says("flag provided but not defined: -no-such-flag").output;
    assert!(output.matches("does not start").count() == 1 && !output.contains("final read"), "{output}");
    let result = project.result("it");
    assert_eq!(result["error"].as_str().unwrap().matches("does not start").count(), 1, "{result:#}");
    assert_eq!((crashes(&project), notes_with(&project, "starting")), (vec![], vec![]));
}

#[test]
fn a_server_that_lacks_a_slow_peer_is_waited_for() {
    let project = lab(2, &format!("db: {WRAPPED}\ntests: [{{name: it, time: 1s}}]"));
    // n1 exits more often than one would that cannot start.
    let n1 = "echo >>/tmp/lives; [ $(wc -l </tmp/lives) -gt 8 ] || { echo n2: connection refused; exit 1; }";
    wrap_etcd(&project, &format!("[ $HOSTNAME != n1 ] || {{ {n1}; }}; exec $etcd \"$@\""));
    project.chaos(&["run", "tests.yaml"]).exits(0);
    let note = "etcd on n1 exited while starting 8 times, and was started again: n2: connection refused";
    assert_eq!(notes_with(&project, "while starting"), [note]);
}
