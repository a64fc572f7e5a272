//! No secret of a tests file reaches the store or the terminal.

use crate::harness::{CHAOS, Project, Ran};

/// Every secret starts with `s3cret`. The server prints those that chaos can know, as real ones do.
const TESTS: &str = r#"nodes: {lab: 1}
db:
  custom:
    programs: [redis-server, redis-cli]
    settings:
      requirepass: s3cret-required
      api-key: s3cret-api
      url: redis://:s3cret-url@localhost
      dsn: user:s3cret-dsn@tcp(localhost)/db
      sesame: none
    files:
      redis.conf: |
        requirepass {{ settings.requirepass }}
        masterauth s3cret-master
        # s3cret-file
    processes:
      - name: redis
        command: |
          : s3cret-command {{ settings.sesame }}
          echo told {{ settings.requirepass }} {{ settings["api-key"] }} {{ settings.url }} {{ settings.dsn }}
          echo told {{ env("TOKEN") }}; grep masterauth {{ conf }}/redis.conf
          redis-server {{ conf }}/redis.conf --protected-mode no --dir {{ data }}
        port: 6379
    ready: ": s3cret-ready; REDISCLI_AUTH={{ settings.requirepass }} redis-cli ping | grep PONG"
    version: echo 7 with {{ env("TOKEN") }}
    client:
      exec: /usr/bin/python3 client.py {{ settings.requirepass }} s3cret-exec
workload: counter
clients: 2
rate: 50
time: 1s
timeout: 30s
script:
  - at: 200ms
    for: 200ms
    nemesis:
      shell: {inject: ": s3cret-inject", verify: 'echo {{ env("TOKEN") }}', undo: ": s3cret-undo"}
tests:
  - name: swept
    matrix: {db.custom.settings.sesame: [s3cret-first, s3cret-second]}
"#;

/// It counts only with the right password, and quotes that in its log and in some errors.
const CLIENT: &str = r#"import json, socket, sys
print("logging in with", sys.argv[1], file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    answer = {"id": request["id"], "type": "ok"}
    if request["f"] == "open":
        redis = socket.create_connection((request["value"]["node"]["address"], 6379)).makefile("rw")
        print("AUTH", sys.argv[1], file=redis, flush=True)
        redis.readline()
    elif request["f"] == "add" and request["id"] % 3 == 0:
        answer |= {"type": "fail", "error": "refused " + sys.argv[1]}
    elif request["f"] in ("add", "read"):
        print("INCRBY counter", request["value"] or 0, file=redis, flush=True)
        answer["value"] = int(redis.readline()[1:])
    print(json.dumps(answer), flush=True)
"#;

#[test]
fn nothing_that_is_stored_or_shown_holds_a_secret() {
    let project = Project::new(TESTS);
    project.write("client.py", CLIENT);
    let chaos = |arguments: &[&str]| {
        let ran = Ran::of(project.command(CHAOS).args(arguments).env("TOKEN", "s3cret-environment"));
        assert!(!ran.output.contains("s3cret"), "{}", ran.output);
        ran
    };
    chaos(&["run", "tests.yaml", "-v"]).exits(0);
    let log = project.read("store/latest/swept-2/n1/redis.log");
    assert!(log.contains("told (hidden) (hidden) redis://:(hidden)@localhost user:(hidden)@tcp"), "{log}");
    assert!(project.read("store/latest/junit.xml").contains("swept-1"));
    chaos(&["run", "tests.yaml", "-v", "--json", "--only", "swept-1"]).exits(0);

    // A server that will not start is quoted in the error.
    project.write("tests.yaml", TESTS.replace("redis-server {{ conf }}", "exit 1 #"));
    chaos(&["run", "tests.yaml", "-v", "--only", "swept-1"]).exits(255).says("masterauth (hidden)");

    let search =
        Ran::of(project.command("sh").args(["-c", "grep -r s3cret store; find store | grep s3cret"]));
    assert_eq!(search.output, "");
    project.chaos(&["run", "tests.yaml"]).exits(254).says("the variable that `env` names is not set");
}
