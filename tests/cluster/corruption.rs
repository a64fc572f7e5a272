//! What each mode of `corrupt-file` does to a file, and that it is mended.

use std::fs;

use crate::faults::{lab, proofs, script, wrap_etcd};
use crate::harness::{Project, Ran, repository};

const WRITTEN: usize = 1 << 20;

/// Damages a file that is preallocated to four times what is written. Returns it before and after,
/// once it has checked that the undo brings it back.
fn damage(mode: &str, seed: u32) -> (Vec<u8>, Vec<u8>) {
    let project = Project::new("");
    let mut before: Vec<u8> = (0..WRITTEN).map(|offset| (offset % 251 + 1) as u8).collect();
    before.resize(4 * WRITTEN, 0);
    project.write("data/the log", &before);
    let library = fs::read_to_string(repository("src/os/shell/corrupt.sh")).unwrap();
    let script = format!(
        "ROOT=$PWD; mkdir run; lock() {{ :; }}; on_undo() {{ undo=$2; }}; {library}
         corrupt 1 '*' {seed} {mode}; test -s run/fault-1.proof; cp data/* damaged; $undo; $undo"
    );
    Ran::of(project.command("sh").args(["-ec", &script])).exits(0);
    assert!(fs::read(project.path("data/the log")).unwrap() == before);
    (before, fs::read(project.path("damaged")).unwrap())
}

#[test]
fn damage_lands_anywhere_in_what_is_written() {
    let mut places = Vec::new();
    for seed in (1..=8).map(|seed| seed * 7919) {
        let (before, flipped) = damage("bit-flip", seed);
        let changes: Vec<usize> = (0..before.len()).filter(|at| before[*at] != flipped[*at]).collect();
        assert_eq!((flipped.len(), changes.len()), (before.len(), 1));
        assert_eq!((before[changes[0]] ^ flipped[changes[0]]).count_ones(), 1);
        places.push(changes[0]);
    }
    assert!(places.iter().all(|at| *at < WRITTEN), "{places:?}");
    assert!(
        places.iter().any(|at| *at > WRITTEN / 2) && places.iter().any(|at| *at < WRITTEN / 2),
        "{places:?}"
    );

    let (before, cut) = damage("truncate", 5);
    assert!(cut.len() < WRITTEN && before.starts_with(&cut));
}

#[test]
fn an_old_chunk_is_what_the_server_had_written_before() {
    let fault = "{corrupt-file: {file: counter, mode: old-chunk}}";
    let project = lab(1, &script("{etcd: {from: bin}}", "3s", [("2s", fault)]));
    let count = r#"cd /opt/chaos/data; [ ! -e counter ] || echo "found $(cat counter) after $(cat /tmp/last)"
        for ((i = 1; ; i++)); do echo $i 1<>/tmp/last; printf %016d $i 1<>counter; sleep 0.1; done &
        exec $etcd "$@""#;
    wrap_etcd(&project, count);
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(proofs(&project), ["n1: an older copy of the 16 bytes at 0 of counter"]);
    let log = project.read("store/latest/it/n1/etcd.log");
    let (found, last) =
        log.lines().find_map(|line| line.strip_prefix("found ")?.split_once(" after ")).unwrap();
    assert!((1..last.parse().unwrap()).contains(&found.parse::<u32>().unwrap()), "{found} {last}");
}
