//! Getting a database's programs onto the nodes. Downloads come from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::harness::{Project, Ran};

/// Stands for a release's etcd, and runs the machine's.
const PROGRAM: &str = "#!/bin/sh\necho I was uploaded; exec /usr/bin/etcd \"$@\"\n";

fn tests(nodes: &str, options: &str) -> String {
    format!("nodes: {nodes}\ndb: {{etcd: {{{options}}}}}\ntests: [{{workload: set, time: 1s, rate: 100}}]")
}

/// Packs the program as releases do, and returns the archive's checksum.
fn pack(project: &Project) -> String {
    project.write("etcd-v0/etcd", PROGRAM);
    let packed =
        Ran::of(project.command("sh").args(["-c", "tar czf etcd.tar.gz etcd-v0 && sha256sum etcd.tar.gz"]));
    packed.exits(0).output[..64].to_owned()
}

/// Answers one request for each of `lengths`, with so much of `body`. Returns its address.
fn serve(body: Vec<u8>, lengths: Vec<usize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for length in lengths {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body[..length]).unwrap();
        }
    });
    address
}

#[test]
fn a_download_is_checked_and_only_a_good_one_is_cached() {
    let project = Project::new("");
    let checksum = pack(&project);
    let archive = std::fs::read(project.path("etcd.tar.gz")).unwrap();
    let address = serve(archive.clone(), vec![archive.len() / 2, archive.len(), archive.len()]);
    let run = |checksum: &str| {
        let options =
            format!("from: 'http://me:hunter2@{address}/etcd.tar.gz?key=hunter2', sha256: '{checksum}'");
        project.write("tests.yaml", tests("{lab: 1}", &options));
        let ran = project.chaos(&["run", "tests.yaml", "-v"]);
        assert!(!ran.output.contains("hunter2"), "{}", ran.output);
        ran
    };
    run(&checksum).exits(255).says("cut off").says(&address);
    run(&"0".repeat(64)).exits(255).says(&format!("checksum {checksum}, not 000"));
    run(&checksum).exits(0).says("downloading");
    assert!(project.read("store/latest/set/n1/etcd.log").contains("I was uploaded"));
    // The server has gone by now.
    run(&checksum).exits(0);
    Ran::of(project.command("grep").args(["-r", "hunter2", "store"])).exits(1);
}

#[test]
fn a_node_gets_only_what_it_lacks() {
    let project = Project::with_lab(1, "");
    pack(&project);
    Ran::of(project.command("tar").args(["cf", "a bundle's.tar", "etcd.tar.gz"])).exits(0);
    let uploads = |options: &str| {
        project.write("tests.yaml", tests("{ssh: [n1]}", options));
        let has_uploaded = project.chaos(&["run", "tests.yaml"]).exits(0).output.contains("uploaded etcd");
        (has_uploaded, project.read("store/latest/set/n1/etcd.log").contains("I was uploaded"))
    };
    assert_eq!(uploads("from: etcd-v0"), (true, true));
    assert_eq!(uploads("from: \"a bundle's.tar\""), (false, true));
    project.write("etcd-v0/etcd", format!("{PROGRAM}# changed\n"));
    assert_eq!(uploads("from: etcd-v0/etcd"), (true, true));
    assert_eq!(uploads(""), (false, false));

    project.write("empty/readme", "");
    project.write("tests.yaml", tests("{ssh: [n1]}", "from: empty"));
    project.chaos(&["run", "tests.yaml"]).exits(255).says("there is no etcd in");
}

#[test]
fn installations_go_whole_and_stay_side_by_side_and_the_other_programs_are_the_nodes_own() {
    let project = Project::with_lab(1, "");
    for version in ["a", "b"] {
        let program = "#!/bin/sh\ncat \"${0%/*}/../share/version\" >&2
            exec \"$(printf '%s\\n' /usr/lib/postgresql/*/bin/postgres | sort -V | tail -n 1)\" \"$@\"\n";
        project.write(&format!("{version}/bin/postgres"), program);
        project.write(&format!("{version}/share/version"), format!("version {version}\n"));
    }
    Ran::of(project.command("tar").args(["czf", "b.tar.gz", "b"])).exits(0);
    for (from, version, is_uploaded) in [("a", "a", true), ("b.tar.gz", "b", true), ("a", "a", false)] {
        let tests = tests("{ssh: [n1]}", &format!("from: {from}"));
        project.write("tests.yaml", tests.replace("etcd", "postgres"));
        let ran = project.chaos(&["run", "tests.yaml"]).exits(0);
        assert_eq!(ran.output.contains("uploaded"), is_uploaded, "{}", ran.output);
        assert!(project.read("store/latest/set/n1/postgres.log").starts_with(&format!("version {version}")));
    }
}

#[test]
fn a_lab_that_this_machine_cannot_hold_is_refused_before_any_download() {
    let project = Project::new(
        "nodes: {lab: 5}
db:
  custom:
    memory: 10000000
    programs: db
    from: http://127.0.0.1:1/db.tar.gz
    processes: [{name: db, command: db}]
    client: etcd
tests: [{workload: set}]",
    );
    let ran = project.chaos(&["run", "tests.yaml"]).exits(255).says("5 nodes of 10000000 MiB");
    assert!(!ran.output.contains("download"), "{}", ran.output);
}
