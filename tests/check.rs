//! `chaos check` and `chaos export`, as a user runs them.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A write of 1, then a read of `seen`.
fn history(seen: &str) -> String {
    format!(
        "{{:process 0 :type :invoke :f :write :value 1}}\n{{:process 0 :type :ok :f :write :value 1}}\n\
         {{:process 0 :type :invoke :f :read}}\n{{:process 0 :type :ok :f :read :value {seen} :node \"n\\u001b[2J\"}}\n"
    )
}

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let files = [
        ("valid", history("1")),
        ("invalid", history("nil")),
        ("empty", String::new()),
        ("junk", history("1") + "?\n"),
    ];
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn command(folder: &TempDir, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
    command
        .args(args.split(' '))
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The exit code, standard output and standard error.
fn chaos(folder: &TempDir, args: &str, input: &str) -> (i32, String, String) {
    let mut child = command(folder, args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn the_gravest_outcome_is_the_exit_code() {
    let folder = folder();
    for (paths, code) in [
        ("valid", 0),
        ("invalid", 1),
        ("valid empty", 2),
        ("junk empty", 254),
        ("missing", 254),
        ("junk invalid", 1),
    ] {
        assert_eq!(chaos(&folder, &format!("check {paths} --model cas-register"), "").0, code, "{paths}");
    }
}

#[test]
fn errors_name_the_place_and_the_remedy() {
    let folder = folder();
    for (args, expected) in [
        ("junk --model cas-register", "junk: line 5: "),
        ("valid --model mutex", "valid: line 2: `write 1` does not belong"),
        ("valid", "--model: cas-register, kv"),
        ("valid --model regster", "no model `regster`"),
        ("valid --model bank --initial 5", "--initial gives the balances"),
        (".", "holds no stored test"),
    ] {
        let (code, out, error) = chaos(&folder, &format!("check {args}"), "");
        assert!(code == 254 && out.is_empty() && error.contains(expected), "{args}: {code} {error}");
    }
}

#[test]
fn json_has_a_line_for_each_history_with_its_witness() {
    let (_, out, _) = chaos(&folder(), "check valid - --model cas-register --json", &history("nil"));
    let lines: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let heads: Vec<_> =
        lines.iter().map(|line| json!([line["format"], line["path"], line["verdict"], line["ok"]])).collect();
    assert_eq!(heads, [json!([1, "valid", "valid", 2]), json!([1, "-", "invalid", 2])]);
    assert_eq!(lines[1]["anomalies"][0]["name"], "stale-read");
    assert_eq!(
        lines[1]["anomalies"][0]["picture"],
        json!({ "kind": "timeline", "culprit": 2, "legal": ["1"] })
    );
}

#[test]
fn a_history_cannot_command_the_terminal() {
    let (_, out, _) = chaos(&folder(), "check invalid --model cas-register", "");
    assert!(out.starts_with("invalid: n\\u{1b}[2J read null") && !out.contains('\x1b'), "{out}");
}

#[test]
fn a_spent_budget_is_unknown() {
    for (option, expected) in [("--memory 1", "raise --memory"), ("--timeout 0s", "raise --timeout")] {
        let (code, out, _) = chaos(&folder(), &format!("check valid --model cas-register {option}"), "");
        assert!(code == 2 && out.contains(expected), "{out}");
    }
}

#[test]
fn a_stored_test_is_checked_with_its_own_settings() {
    let folder = folder();
    for (name, seen) in [("one", "1"), ("two", "nil")] {
        let test = folder.path().join("run").join(name);
        fs::create_dir_all(&test).unwrap();
        fs::write(test.join("history.jsonl"), history(seen)).unwrap();
        let stored = json!({
            "format": 1, "name": name, "seed": 1, "started": name, "command": "", "database": "", "nodes": [],
            "expect": "valid", "check": { "model": "cas-register" }, "folder": ".", "settings": {},
        });
        fs::write(test.join("test.json"), stored.to_string()).unwrap();
        // A test with no result was cut off, and cannot pass.
        fs::write(test.join("result.json"), "{}").unwrap();
    }
    for (args, code) in
        [("run/one", 0), ("run/two/history.jsonl", 1), ("run", 1), ("run/one --model mutex", 254)]
    {
        assert_eq!(chaos(&folder, &format!("check {args}"), "").0, code, "{args}");
    }
    let (_, exported, _) = chaos(&folder, "export run/two", "");
    assert_eq!(chaos(&folder, "check - --model cas-register", &exported).0, 1);
    assert!(chaos(&folder, "export run", "").2.contains("holds 2 tests"));
}

#[test]
fn a_closed_standard_output_keeps_the_exit_code() {
    let folder = folder();
    for (args, code) in [("check invalid --model cas-register", 1), ("export valid", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&folder, args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(code), Vec::new()));
    }
}

#[test]
fn the_folder_of_a_jepsen_test_stands_for_its_history() {
    let folder = folder();
    let test = folder.path().join("jepsen");
    fs::create_dir(&test).unwrap();
    fs::write(test.join("results.edn"), "{:stats {:count 2},\n :valid? true}\n").unwrap();
    fs::write(test.join("test.jepsen"), b"JEPSEN\0\0\0\x01\r\xFF").unwrap();
    let log = "INFO\t[w] jepsen.util: 0\t:invoke\t:read\tnil\nINFO\t[w] jepsen.util: 0\t:ok\t:read\t7\n";
    for (file, text, code) in [("jepsen.log", log.to_owned(), 1), ("history.edn", history("1"), 0)] {
        fs::write(test.join(file), text).unwrap();
        let (exit, out, _) = chaos(&folder, "check jepsen --model cas-register", "");
        assert!(exit == code && out.starts_with(&format!("jepsen/{file}: ")), "{out}");
    }
    assert_eq!(chaos(&folder, "export jepsen", ""), chaos(&folder, "export valid", ""));
    for file in ["results.edn", "test.jepsen"] {
        let (code, _, error) = chaos(&folder, &format!("check jepsen/{file} --model cas-register"), "");
        assert!(code == 254 && error.contains("use the history.edn"), "{error}");
    }
}

/// Register operations, each a process, a function, a value, and the times of its call and its result.
fn timed(ops: &[(u32, &str, u32, u64, u64)]) -> String {
    let records = ops.iter().flat_map(|&(process, f, value, call, result)| {
        [("invoke", call), ("ok", result)].map(|(kind, time)| {
            format!("{}\n", json!({ "process": process, "type": kind, "f": f, "value": value, "time": time }))
        })
    });
    records.collect()
}

#[test]
fn records_out_of_the_order_of_their_times_need_an_order() {
    const S: u64 = 1_000_000_000;
    let folder = folder();
    let late_fault = r#"{"process":"nemesis","type":"info","f":"start","time":900}"#;
    let untimed_fault = r#"{"process":"nemesis","type":"info","f":"start"}"#;
    // The exit codes with no order, with that of the file, and with that of time.
    for (history, codes) in [
        (timed(&[(0, "write", 1, 1, 2), (1, "read", 1, 5, 6), (0, "write", 2, 3, 4)]), [254, 0, 1]),
        (timed(&[(0, "read", 1, 10, 40), (1, "write", 1, 20, 50)]), [254, 1, 0]),
        (timed(&[(0, "write", 1, 10, 20), (1, "read", 1, 30, 40), (2, "write", 2, 21, 30)]), [254, 0, 0]),
        (timed(&[(0, "write", 1, 0, S), (1, "read", 1, S - 900, S - 100)]), [0, 0, 0]),
        // As in Jepsen, where a call has its time before its client reconnects.
        (
            timed(&[(0, "write", 1, S, 5 * S), (1, "read", 1, 0, 6 * S), (0, "read", 1, 7 * S, 8 * S)]),
            [0, 0, 0],
        ),
        (
            late_fault.to_owned() + untimed_fault + &timed(&[(0, "write", 1, 1, 2), (1, "read", 1, 3, 4)]),
            [0, 0, 0],
        ),
        (timed(&[(0, "write", 1, 1, 8), (0, "read", 1, 2, 3)]), [254, 0, 254]),
        (history("1"), [0, 0, 254]),
    ] {
        for (order, code) in ["", " --order file", " --order time"].into_iter().zip(codes) {
            let (exit, out, error) =
                chaos(&folder, &format!("check - --model cas-register{order}"), &history);
            assert_eq!(exit, code, "{order}\n{history}{out}{error}");
            assert!(code != 254 || error.contains("line ") && error.contains("order"), "{error}");
        }
    }
    let joined = timed(&[(0, "read", 1, 30, 40), (1, "write", 1, 10, 20)]);
    assert!(chaos(&folder, "export - --order time", &joined).1.starts_with("{:index 0, :time 10,"));
}

#[test]
fn a_history_with_its_values_under_another_name_is_refused() {
    let folder = folder();
    let misnamed = history("2").replace(":value", ":val");
    for text in [chaos(&folder, "export -", &misnamed).1, misnamed] {
        let (code, _, error) = chaos(&folder, "check - --model cas-register", &text);
        assert!(code == 254 && error.contains("no record has a `value`; if it is called `val`"), "{error}");
    }
    let lock = "{:process 0 :type :invoke :f :acquire :tag 1} {:process 0 :type :ok :f :acquire}";
    assert_eq!(chaos(&folder, "check - --model mutex", lock).0, 0);
}
