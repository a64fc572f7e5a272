//! Stored tests, made up.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use chaos::checker::{Anomaly, Dependency, Judgement, Picture};
use chaos::history::History;

use serde_json::{Value, json};

/// Text that would run or reshape the page if any part of it were taken for markup.
pub const HOSTILE: &str = "</script><img src=x onerror=\"window.owned=1\">'&amp;<!--";

/// Records, each with its time in milliseconds. They are written in the order of their times.
#[derive(Default)]
pub struct Records(Vec<(u64, Value)>);

impl Records {
    /// An operation, as a call and a result. The process of node `n2` is 2.
    pub fn op(&mut self, node: u64, span: (u64, u64), outcome: &str, f: &str, value: Value) -> &mut Value {
        for (time, kind) in [(span.0, "invoke"), (span.1, outcome)] {
            let record =
                json!({"process": node, "type": kind, "f": f, "value": value, "node": format!("n{node}")});
            self.0.push((time, record));
        }
        &mut self.0.last_mut().unwrap().1
    }

    pub fn note(&mut self, time: u64, f: &str, value: Value) {
        self.0.push((time, json!({"process": "nemesis", "type": "info", "f": f, "value": value})));
    }

    pub fn fault(&mut self, span: (u64, u64), name: &str, nodes: &[&str]) {
        let id = self.0.len();
        self.note(
            span.0,
            "inject",
            json!({"id": id, "fault": name, "nodes": nodes, "detail": nodes.join(" ")}),
        );
        self.note(span.1, "heal", json!({"id": id}));
    }

    pub fn text(&self) -> String {
        let mut records = self.0.clone();
        records.sort_by_key(|record| record.0);
        let line = |(time, mut record): (u64, Value)| {
            record["time"] = json!(time * 1_000_000);
            format!("{record}\n")
        };
        records.into_iter().map(line).collect()
    }
}

/// Ten seconds of a counter on two nodes, each called every 100 ms and answering in 10 ms. n2 is cut off
/// from 2 s to 4 s, and fails until 5.5 s.
pub fn counter() -> Records {
    let mut records = Records::default();
    for time in (0..10_000).step_by(100) {
        records.op(1, (time, time + 10), "ok", "add", json!(0));
        if (2000..5500).contains(&time) {
            records.op(2, (time, time + 10), "fail", "read", json!(null))["error"] =
                json!(format!("no leader after {time} ms at 10.0.0.2:2379"));
        } else {
            records.op(2, (time, time + 10), "ok", "read", json!(0));
        }
    }
    records.fault((2000, 4000), "partition", &["n2"]);
    records
}

/// The folder of a stored test.
pub struct TestDir(pub PathBuf);

impl TestDir {
    pub fn history(&self) -> PathBuf {
        self.0.join("history.jsonl")
    }

    pub fn report(&self) -> PathBuf {
        self.0.join("report.html")
    }
}

/// Stores a test of a counter in `run`, in a folder of its name. `changes` override keys of `test.json`.
pub fn store(run: &Path, name: &str, records: &Records, changes: Value) -> TestDir {
    let dir = TestDir(run.join(name));
    fs::create_dir_all(&dir.0).unwrap();
    let test = json!({
        "format": 1,
        "name": name,
        "seed": 7,
        "started": "2027-01-02T07:30:00Z",
        "command": "chaos run tests.yaml --seed 7",
        "database": "etcd 3.5.1",
        "nodes": ["n1", "n2"],
        "expect": "valid",
        "check": {"model": "counter"},
        "folder": "/home/someone",
        "settings": {"workload": "counter", "nemesis": ["partition", {"kill": {"targets": "one"}}]},
    });
    write_merged(&dir.0.join("test.json"), test, changes);
    fs::write(dir.history(), records.text()).unwrap();
    dir
}

pub fn finish(dir: &TestDir, judgement: Judgement, error: Option<&str>) {
    let result = json!({"format": 1, "ok": 165, "fail": 35, "info": 0, "seconds": 12.5, "error": error});
    write_merged(&dir.0.join("result.json"), result, json!(judgement));
}

fn write_merged(path: &Path, mut object: Value, more: Value) {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fs::write(path, object.to_string()).unwrap();
}

pub fn write_log(dir: &TestDir, node: &str, file: &str, text: impl AsRef<[u8]>) {
    fs::create_dir_all(dir.0.join(node)).unwrap();
    fs::write(dir.0.join(node).join(file), text).unwrap();
}

pub fn chaos_report(folder: &Path, args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_chaos")).current_dir(folder).arg("report").args(args).output().unwrap()
}

/// Draws a stored test or run, and returns the [`words`] of its page.
#[track_caller]
pub fn draw(folder: &Path) -> String {
    let output = chaos_report(folder, &["."]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    words(&folder.join(String::from_utf8(output.stdout).unwrap().trim_end()))
}

/// An anomaly that blames the two operations called at 7 s, with `text` wherever one holds text.
pub fn anomaly(history: &History, text: &str, cycle: bool) -> Anomaly {
    let ops = history.ops().filter(|op| op.call_time() == Some(7_000_000_000));
    let ops: Vec<_> = ops.collect();
    let (first, second) = (ops[0].index(), ops[1].index());
    let edge = |from, to| Dependency::new(from, to, "rw", Some(text.into()), format!("why {text}"));
    let picture = match cycle {
        true => Picture::Cycle { edges: vec![edge(first, second), edge(second, first)] },
        false => Picture::Timeline { culprit: second, legal: vec![text.into()] },
    };
    let mut anomaly = Anomaly::new(history, text, text, ops, picture);
    (anomaly.count, anomaly.steps) = (2, vec![text.into()]);
    anomaly
}

/// What a reader sees of a page: no tags, styles or scripts, and one space between any two pieces.
pub fn words(page: &Path) -> String {
    let page = fs::read_to_string(page).unwrap();
    let pieces = page.split_once("<body>").unwrap().1.split("<script").enumerate();
    let markup: String = pieces
        .map(|(place, piece)| if place == 0 { piece } else { piece.split_once("</script>").unwrap().1 })
        .collect();
    let texts = markup
        .split('<')
        .flat_map(|piece| piece.split_once('>').map_or("", |(_, text)| text).split_whitespace());
    texts.collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "`{part}` is in:\n{text}");
    }
}
