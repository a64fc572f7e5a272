//! Descriptions in files of their own, and what the built-in databases have in common with them.

use crate::harness::{Project, repository};

/// etcd on three nodes of four, and a helper on the last that leads itself.
const DESCRIPTION: &str = r#"about: etcd with a helper.
options:
  reads: {values: [linearizable, serializable], default: linearizable}
  members: {default: 3}
settings: {greeting: hello}
programs: etcd
roles:
  member: node.index < options.members
  helper: node.index >= options.members
processes:
  - name: etcd
    role: member
    command: >-
      etcd --name {{ node.name }} --data-dir {{ data }}/etcd
      --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{{ node.address }}:2380
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{{ node.address }}:2379
      --initial-cluster {% for it in roles.member %}{{ it }}=http://{{ it.address }}:2380{{ "," if not loop.last }}{% endfor %}
    port: 2379
    ready: http POST 127.0.0.1:2379/v3/kv/range '{"key":"AA=="}'
    leader: http GET 127.0.0.1:2379/metrics | grep -x 'etcd_server_is_leader 1'
  - name: helper
    role: helper
    command: echo {{ settings.greeting }} to {{ roles.member | join(" ") }}; sleep 600
    leader: "true"
recover: echo recovered >>{{ log }}/operator.log
faults:
  mark:
    about: Leaves a mark.
    targets: [n2]
    inject: touch {{ conf }}/mark
    verify: ls {{ conf }}/mark
    undo: rm -f {{ conf }}/mark; echo unmarked >>{{ log }}/operator.log
client:
  etcd: {reads: "{{ options.reads }}"}
consistency: "{{ 'snapshot-isolation' if options.reads == 'serializable' }}"
"#;

fn project(description: &str, tests: &str) -> Project {
    let project = Project::new(&format!("nodes: {{lab: 4}}\ndatabases: {{mine: dbs/mine.yaml}}\n{tests}"));
    project.write("dbs/mine.yaml", description);
    project
}

#[test]
fn many_tests_name_one_description_with_options_of_their_own() {
    let project = project(
        DESCRIPTION,
        "workload: list-append
rate: 200
timeout: 30s
time: 2s
tests:
  - name: plain
    db: mine
    script:
      - {at: 200ms, for: 200ms, nemesis: mark}
      - {at: 600ms, for: 200ms, nemesis: {kill: {targets: leader, process: helper}}}
      - {at: 1s, for: 200ms, nemesis: {pause: {targets: leader, process: etcd}}}
  - name: small
    time: 1s
    db: {mine: {reads: serializable, members: 1, settings: {greeting: good day}}}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);

    let struck: Vec<_> = project.notes("plain", "inject").iter().map(|it| it["nodes"][0].clone()).collect();
    assert!(struck[..2] == ["n2", "n4"] && struck[2] != "n4", "{struck:?}");
    assert!(project.read("store/latest/plain/n2/operator.log").starts_with("unmarked\nrecovered\n"));
    assert!(project.read("store/latest/plain/n4/helper.log").starts_with("hello to n1 n2 n3\n"));
    assert!(project.history("plain").iter().all(|record| record["node"] != "n4" || record["f"] != "txn"));
    assert!(project.read("store/latest/small/n2/helper.log").starts_with("good day to n1\n"));
    for (test, level) in [("plain", "strict-serializable"), ("small", "snapshot-isolation")] {
        let stored = project.read(&format!("store/latest/{test}/test.json"));
        assert!(stored.contains(&format!(r#""consistency": "{level}""#)), "{stored}");
        assert!(project.result(test)["database"].as_str().unwrap().starts_with("mine 3."));
    }
}

#[test]
fn a_mistake_is_placed_in_the_file_that_has_it() {
    let refused = |description: &str, test: &str| {
        let project = project(description, &format!("workload: set\ntests:\n  - {test}"));
        project.chaos(&["run", "tests.yaml"]).exits(254)
    };
    for (test, problem) in [
        ("db: {mine: {reads: stale}}", "expected `linearizable` or `serializable`"),
        ("db: {mine: {members: three}}", "expected a number"),
        ("db: {mine: {member: 3}}", "unknown key `member`"),
        ("db: {mine: {version: v1}}", "unknown key `version`"),
        ("db: {mine: {settings: {greting: a}}}", "`greeting`"),
        ("{db: mine, nemesis: compact}", "mine has no such fault"),
        ("{db: mine, nemesis: member}", "mine cannot remove and add a node"),
        ("{db: mine, nemesis: {upgrade: {to: v2.0}}}", "mine has no releases"),
        ("{db: etcd, nodes: {lab: 1}, nemesis: step-down}", "at least 2 nodes"),
        ("{db: etcd, nemesis: mark}", "etcd has no such fault"),
        ("{db: postgres, nemesis: member}", "postgres cannot remove and add a node"),
        ("{db: etcd, nemesis: {member: {targets: majority}}}", "one node at a time"),
        ("{db: etcd, nemesis: {upgrade: {to: nowhere}}}", "takes a URL, an archive or a folder"),
        ("{db: etcd, nemesis: {shell: {inject: a}}}", "`verify`"),
        ("{db: etcd, nemesis: {shell: {inject: '{{ node.ip }}', verify: a}}}", "a node has no `ip`"),
        ("{db: {tidb: {replicas: 4}}, nemesis: member}", "at least 5 nodes"),
        ("{db: {tidb: {replicas: 2}}, nemesis: member}", "tidb cannot remove and add a node"),
        ("db: {tidb: {isolation: strict}}", "tidb.isolation"),
        ("db: {galera: {isolaton: serializable}}", "`isolation`"),
    ] {
        refused(DESCRIPTION, test).says("tests.yaml:5:").says(problem);
    }
    for (right, wrong, problem) in [
        ("programs:", "program:", "dbs/mine.yaml:6: "),
        ("{{ conf }}/mark\n", "{{ cnof }}/mark\n", "dbs/mine.yaml:30: "),
        ("role: helper", "role: aide", "add that to `roles`"),
        ("default: linearizable", "default: fresh", "its default is none of its `values`"),
        ("options.reads }}", "options.read }}", "`options` has no `read`"),
    ] {
        refused(&DESCRIPTION.replace(right, wrong), "db: mine").says(problem);
    }
}

#[test]
fn etcds_peers_talk_tls_if_its_settings_say_so() {
    let project = Project::new(
        "nodes: {lab: 2}
workload: register
timeout: 30s
time: 2s
rate: 100
script:
  - at: 0s
    for: 100ms
    nemesis:
      shell:
        inject: ':'
        verify: if http GET 127.0.0.1:2380/version >/dev/null; then echo plain; else echo not plain; fi
tests:
  - {name: plain, db: etcd}
  - {name: tls, db: {etcd: {settings: {peer-auto-tls: true}}}}",
    );
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(project.notes("plain", "verify")[0]["detail"], "plain");
    assert_eq!(project.notes("tls", "verify")[0]["detail"], "not plain");
}

#[test]
fn a_built_in_database_takes_another_client() {
    let project = Project::new(
        "nodes: {lab: 1}
workload: list-append
clients: 2
ops-per-client: 30
timeout: 1m
time: 5m
tests:
  - {name: options, db: {postgres: {client: {postgres: {isolation: read-committed}}}}}
  - {name: program, db: {etcd: {client: {exec: /usr/bin/python3 sqlite.py}}}}",
    );
    project.write("sqlite.py", std::fs::read(repository("tests/cluster/custom/sqlite.py")).unwrap());
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert!(project.read("store/latest/options/test.json").contains(r#""consistency": "read-committed""#));
    assert!(project.read("store/latest/program/n1/client.log").starts_with("opened"));
}
