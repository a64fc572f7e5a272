//! The readers: one history in every format, files as people save them, and bad input.

#[path = "support/formats.rs"]
mod formats;
#[path = "support/simulate.rs"]
mod simulate;

use chaos::checker::{Budget, Models, Settings, Verdict};
use chaos::history::{History, Outcome};
use fastrand::Rng;
use formats::{FORMATS, edn, gzip};
use serde_json::{Value, json};

const JSON_LINES: &str = r#"{"process":0,"type":"invoke","f":"write","value":1}
{"process":1,"type":"invoke","f":"cas","value":[1,-2]}
{"process":"nemesis","type":"info","f":"start","value":null}
{"process":0,"type":"ok","f":"write","value":1}
{"process":1,"type":"info","f":"cas","value":"timed-out"}
{"process":0,"type":"invoke","f":"read","value":null}
{"process":0,"type":"ok","f":"read","value":null}
"#;

const EDN: &str = r#"; A comment, with a { in it.
[{:process 0, :type :invoke, :f :write, :value 1}
 #jepsen.history.Op{:process 1 :type :invoke :f :cas :value (1N -2)}
 {:process :nemesis,
  :type :info, ; another
  :f :start}
 #_{:process 9, :type :ok}
 {:value 1, :f :write, :type :ok, :process 0}
 {:process 1, :type :info, :f :cas, :value :timed-out}
 {:process 0, :type :invoke, :f :read}
 {:process 0, :type :ok, :f :read, :value nil}]
"#;

const LOG: &str = "INFO  jepsen.core - Worker 0 starting
INFO  jepsen.util - 0\t:invoke\t:write\t1
INFO  jepsen.util - 1   :invoke :cas    [1 -2]
INFO  jepsen.util - :nemesis\t:info\t:start\tnil
INFO [2024-01-01 10:00:00,000] jepsen worker 0 - jepsen.util 0\t:ok\t:write\t1
1\t:info\t:cas\t:timed-out
INFO  jepsen.util - 0\t:invoke\t:read\tnil
INFO  jepsen.util - 0\t:ok\t:read\tnil
";

const WHOLE_LOG: &str = "2026-01-05 09:00:00,001{GMT}\tINFO\t[jepsen test runner] jepsen.core: Running test:
{:concurrency 2
 :nemesis
 #object[jepsen.util$reify 0x1 \"jepsen.util$reify@1\"]
 :gen {:f :read,
       :type :invoke
       3 :n3}}

2026-01-05 09:00:00,002{GMT}\tINFO\t[jepsen node n1] jepsen.util: Waiting for port 2379 ...
2026-01-05 09:00:00,003{GMT}\tINFO\t[jepsen node n1] toy.db: fetched 10%\r55%\r100%
2026-01-05 09:00:01,000{GMT}\tINFO\t[jepsen worker 0] jepsen.util: 0\t:invoke\t:write\t1
INFO\t[jepsen worker 1] jepsen.print: 1\t:invoke\t:cas\t[1 -2]
INFO\t[jepsen worker nemesis] jepsen.print: :nemesis\t:info\t:start\tnil
2026-01-05 09:00:01,001{GMT}\tWARN\t[jepsen worker 1] jepsen.generator.interpreter: Process 1 crashed
java.net.SocketTimeoutException: Read timed out
\tat jepsen.util$timeout.invoke(util.clj:3)
\t... 12 common frames omitted
INFO 09:00:01 jepsen.util - 0\t:ok\t:write\t1
2026-01-05 09:00:01,002{GMT}\tINFO\t[jepsen worker 1] jepsen.util: [ 1002 ] 1\t:info\t:cas\t:timed-out
2026-01-05 09:00:01,003{GMT}\tINFO\t[jepsen worker 0] jepsen.util: 0\t:invoke\t:read\tnil
2026-01-05 09:00:01,004{GMT}\tINFO\t[jepsen worker 0] jepsen.util: 0\t:ok\t:read\tnil
2026-01-05 09:00:02,000{GMT}\tINFO\t[jepsen test runner] jepsen.core: {:valid? false}

Analysis invalid!
";

const GO_CHAOS: &str = r#"{"action":"call","proc":1,"data":{"Op":1,"From":0,"To":3,"Amount":5}}
{"action":"return","proc":1,"data":{"Balances":null,"Ok":true,"FromBalance":1000,"ToBalance":1000,"Unknown":false}}
{"action":"call","proc":2,"data":{"Op":1,"From":1,"To":2,"Amount":5}}
{"action":"return","proc":2,"data":{"Tso":0,"Balances":null,"Ok":false,"Unknown":true}}
{"action":"call","proc":3,"data":{"Op":1,"From":4,"To":2,"Amount":5}}
{"action":"return","proc":3,"data":{"Balances":null,"Ok":false,"Unknown":false}}
{"action":"call","proc":4,"data":{"Op":0,"From":0,"To":0,"Amount":0}}
{"action":"return","proc":4,"data":{"Balances":[995,995,1005,1005,1000],"Ok":false,"Unknown":false}}
"#;

fn read(text: impl AsRef<[u8]>) -> History {
    History::from_bytes(text.as_ref()).unwrap()
}

fn error(text: impl AsRef<[u8]>) -> String {
    History::from_bytes(text.as_ref()).unwrap_err().to_string()
}

fn as_array(lines: &str) -> Value {
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[test]
fn every_format_gives_the_same_history_however_it_was_saved() {
    let expected = "\
{:index 0, :type :invoke, :process 0, :f :write, :value 1}
{:index 1, :type :invoke, :process 1, :f :cas, :value [1 -2]}
{:index 2, :type :info, :process :nemesis, :f :start, :value nil}
{:index 3, :type :ok, :process 0, :f :write, :value 1}
{:index 4, :type :info, :process 1, :f :cas, :value \"timed-out\"}
{:index 5, :type :invoke, :process 0, :f :read, :value nil}
{:index 6, :type :ok, :process 0, :f :read, :value nil}
";
    let array = as_array(JSON_LINES);
    for text in [JSON_LINES, EDN, LOG, WHOLE_LOG, &array.to_string(), &format!("{array:#}"), expected] {
        let (head, tail) = text.split_at(text.len() / 2);
        for saved in [
            text.as_bytes().to_vec(),
            format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into(),
            format!("\n \n{}\n\n", text.replace('\n', " \n\n")).into(),
            text.trim_end().into(),
            gzip(text),
            [gzip(head), gzip(tail)].concat(),
        ] {
            let history = read(&saved);
            assert_eq!((edn(&history).as_str(), history.notices()), (expected, &[][..]), "{text}");
        }
    }
}

#[test]
fn every_model_passes_a_valid_history_in_every_format() {
    let mut checked = 0;
    for simulation in formats::simulations(3000) {
        let lines = simulation.run();
        for (format, bytes) in
            FORMATS.iter().filter_map(|format| Some((format, formats::write(format, &lines)?)))
        {
            let history = read(bytes);
            assert_eq!(history.counts(), read(&lines).counts());
            let judgement =
                Models::default().check(&history, &simulation.settings(), &Budget::default()).unwrap();
            assert_eq!(judgement.verdict, Verdict::Valid, "{format}, {simulation:?}: {judgement:#?}");
            checked += 1;
        }
    }
    assert_eq!(checked, 8 * 5 + 1, "only a bank fits the Go chaos's format");
}

#[test]
fn a_long_history_keeps_its_order_and_its_lines_across_chunks() {
    let record = |at: usize| json!({ "process": 0, "type": (["invoke", "ok"][at % 2]), "f": "w", "value": [{ "a": at / 2 }, { "b": "},{" }] });
    let records: Vec<_> = (0..30_000).map(record).collect();
    let lines = records.iter().map(|record| format!("{record}\n")).collect::<String>();
    let spread = edn(&read(&lines)).replace(":value [", ":value [\n");
    for (text, lines_per_record) in [(lines, 1), (spread, 2), (json!(records).to_string(), 0)] {
        let history = read(text);
        assert_eq!(history.len(), 15_000);
        for op in history.ops() {
            assert_eq!(op.value().to_json(), records[2 * op.id()]["value"]);
            assert_eq!(op.line(), 1 + lines_per_record * op.return_index().unwrap());
        }
    }
}

#[test]
fn a_last_line_cut_anywhere_is_dropped_with_a_notice() {
    for text in [JSON_LINES, &edn(&read(JSON_LINES)), LOG].map(str::trim_end) {
        for end in text.rfind('\n').unwrap() + 2..text.len() {
            for padding in ["", "\0\0\0"] {
                let history = read(text[..end].to_owned() + padding);
                assert_eq!(history.op(2).outcome(), Outcome::Info, "{}", &text[..end]);
                assert!(history.notices()[0].contains("cut short"));
            }
        }
    }
    let gzipped = gzip(JSON_LINES);
    assert!(read(&gzipped[..gzipped.len() - 4]).notices().concat().contains("gzip"));
}

#[test]
fn a_process_is_the_same_however_its_number_is_written() {
    for (call, result) in [("4", r#""4""#), (r#""04""#, "4.0"), ("-1", r#""-1""#)] {
        let text = format!(r#"{{"process":{call},"type":"invoke"}} {{"process":{result},"type":"ok"}}"#);
        assert_eq!(read(text).counts().ok, 1);
    }
}

#[test]
fn junk_is_refused_with_its_line() {
    let call = r#"{"process":0,"type":"invoke","f":"read"}"#;
    for (line, expected) in [
        ("junk", "expected a JSON object"),
        (r#"{"process":1,"type":"inv"#, "closing quote"),
        (r#"{"process":1,"type":"done"}"#, "invoke, ok, fail or info"),
        (r#"{"process":1}"#, "no `type`"),
        (r#"{"type":"ok"}"#, "no `process`"),
        (r#"{"process":1,"type":"ok"}"#, "no open call"),
        (call, "its call on line 1 is open"),
        (r#"{"process":0,"type":"ok","f":"write"}"#, "called `read`"),
        (r#"{"process":0,"type":"ok","value":1,"value":2}"#, "twice"),
        (r#"{"process":0,"type":"ok","value":1x}"#, "a number"),
        (r#"{"process":"nemesis","type":"info","f":"doubt"}"#, "malformed"),
    ] {
        let error = error(format!("{call}\n\n{line}\n{}\n", call.replace('0', "5")));
        assert!(error.starts_with("line 3: ") && error.contains(expected), "{error}");
    }
    assert!(error(EDN.replace(":f :start}", ":f [:start")).starts_with("line 4: "));
    assert!(error(format!("{LOG}junk\n")).starts_with("line 9: "));
    assert!(error(LOG.replace('\n', "\r")).contains("CR alone"));
    assert!(error("name,value").starts_with("line 1: "));
    assert!(error(b"\xFF\xFE{\0").contains("UTF-16"));
    assert!(error(b"{\"f\":\"\xE9\"}").contains("UTF-8"));
}

#[test]
fn a_malformed_operation_is_an_error_even_where_free_text_may_stand() {
    let prefix = "2026-01-05 09:00:01,000{GMT}\tINFO\t[jepsen worker 0] jepsen.util: ";
    let call = "0\t:invoke\t:read\tnil\n";
    for context in ["INFO\t[main] jepsen.core: hello\n", ":nemesis\t:info\t:start\tcut off\n"] {
        for operation in [
            "0\t:okay\t:read\t1",
            "0\tok\t:read\t1",
            "0 ok read 1",
            "0\t:ok\t:read",
            "0\t:ok",
            "0\t:ok\t:read\t[1",
            "x0\t:ok\t:read\t1",
            ":ok\t:read\t1",
        ] {
            for prefix in ["", prefix] {
                let error = error(format!("{call}{context}{prefix}{operation}\n{}", call.replace('0', "1")));
                assert!(error.starts_with("line 3: "), "{prefix}{operation}: {error}");
            }
        }
    }
    assert!(error(format!("{call}{prefix}\t\tnil\tnil\n")).starts_with("line 2: expected an operation"));
    assert!(error(WHOLE_LOG.repeat(2)).starts_with("line 25: a second test"));
    assert!(error("INFO\t[main] jepsen.core: hello\n").contains("none is an operation"));
}

#[test]
fn an_operation_is_not_lost_in_the_text_of_an_error_or_a_message() {
    let call = "INFO  [jepsen worker 0] jepsen.util: 0\t:invoke\t:write\t1\n";
    for damaged in [
        "1\t:invoke\t:write\t2\t0\t:ok\t:write\t1",
        ":nemesis\t:info\t:stop\tnil0\t:ok\t:write\t1",
        "0\t:info\t:write\t1\ttimed out1\t:invoke\t:read\tnil",
        "INFO  [jepsen worker 0] jepsen.uil: 0\t:ok\t:write\t1",
        "2026-01-05 09:00:01,000{GMT}\tINFO\t[jepsen worker 0] jepsen.core: done0\t:ok\t:write\t1",
    ] {
        let error = History::from_bytes(format!("{call}{damaged}\n").as_bytes()).unwrap_err();
        assert!(error.to_string().starts_with("line 2: "), "{damaged}: {error}");
    }
}

#[test]
fn an_error_may_go_on_for_many_lines_even_across_chunks() {
    let start = "0\t:invoke\t:read\tnil\n0\t:fail\t:read\tnil";
    let (trace, end) = ("\tat a.b(c.clj:1)\n".repeat(40_000), "0\t:invoke\t:read\tnil\n0\t:ok\t:read\t3\n");
    let history = read(format!("{start}\tbad query\n{trace}{end}"));
    assert_eq!(history.op(0).error().as_deref(), Some("bad query"));
    assert_eq!((history.op(1).value().as_i64(), history.op(1).line()), (Some(3), 40_004));
    let exception = start.strip_suffix("nil").unwrap().to_owned() + "#error {\n :cause \"down\"}\n" + end;
    assert_eq!(read(exception).counts().fail, 1);
    let blanks = "\n".repeat(600_000);
    assert!(error(format!("{start}\n{blanks}{trace}")).starts_with("line 600003: "));
}

#[test]
fn a_history_may_lack_its_processes_or_its_calls_throughout() {
    let (call, result) = ("{:type :invoke :value 1}\n", "{:type :ok :value 2}\n");
    let by = |process: &str, record: &str| record.replace('{', &format!("{{:process {process} "));
    let (no_process, no_calls) = (Some("its records have no `process`"), Some("it has results but no calls"));
    for (text, process_order, real_time) in [
        ([call, result, call, result].concat(), no_process, no_process),
        (by("0", result) + &by("1", result), None, no_calls),
        (by(":a", "{:type :info :value 3}") + &by(":b", result), None, no_calls),
        (result.repeat(2), no_process, no_calls),
    ] {
        for history in [read(&text), read(edn(&read(&text)))] {
            assert_eq!(
                (history.lacks_process_order(), history.lacks_real_time()),
                (process_order, real_time)
            );
            assert_eq!((history.len(), history.op(1).value().as_i64()), (2, Some(2)));
            for model in ["cas-register", "kv", "mutex", "bank", "set", "counter"] {
                let error = Models::default().check(&history, &Settings::new(model), &Budget::default());
                assert!(error.unwrap_err().to_string().contains(real_time.unwrap()), "{model}");
            }
        }
    }
    assert!(error(call.repeat(2)).starts_with("line 2: the call on line 1 is still open"));
    assert!(error(call.to_owned() + &by("0", result)).starts_with("line 1: the record has no `process`"));
    assert!(error(by("0", result) + &by("0", call)).starts_with("line 1: process 0 has a result but no"));
}

#[test]
fn input_past_a_limit_is_refused() {
    for (start, open) in [
        (r#"{"value":"#, "["),
        (r#"{"value":"#, r#"{"a":"#),
        ("{:value ", "#{"),
        ("{:value ", "#a "),
        ("{:value ", "#_"),
    ] {
        assert!(error(start.to_owned() + &open.repeat(100_000)).contains("100 levels"));
    }
    let endless = History::from_reader(std::io::repeat(b'x')).unwrap_err();
    assert_eq!(endless.to_string(), "line 1: the record is past the limit of 64 MiB");
}

#[test]
fn the_go_chaos_format_is_a_bank_with_a_start() {
    let text = GO_CHAOS;
    let outcomes: Vec<_> = read(text).ops().map(|op| op.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Ok, Outcome::Info, Outcome::Fail, Outcome::Ok]);
    let history = read(text.replace("ToBalance\":1000", "ToBalance\":990"));
    assert_eq!(history.op(0).value().to_json(), json!({ "from": 0, "to": 3, "amount": 5 }));
    assert_eq!(history.op(0).field("before").unwrap().to_json(), json!({ "0": 1000, "3": 990 }));
    let other_start = format!("{}\n{text}", r#"{"action":"dump","proc":0,"data":[1001,999,1000,1000,1000]}"#);
    for (text, verdict) in [(text, Verdict::Valid), (&other_start, Verdict::Invalid)] {
        for history in [read(text), read(edn(&read(text)))] {
            let judgement = Models::default().check(&history, &Settings::new("bank"), &Budget::default());
            assert_eq!(judgement.unwrap().verdict, verdict);
        }
    }
}

#[test]
fn export_keeps_other_fields_and_gives_jepsen_its_keywords() {
    let line = r#"{"time":5,"process":0,"type":"invoke","f":"txn","value":[["append","x",1]],"versions":{"0":7},"node":"n\u001b"}"#;
    let expected = r#"{:index 0, :time 5, :type :invoke, :process 0, :f :txn, :value [[:append "x" 1]], :versions {0 7}, :node "n\u001b"}"#;
    assert_eq!(edn(&read(line)).trim_end(), expected);
}

#[test]
fn jepsens_nemesis_records_become_spans() {
    let actions = [
        ":start-partition nil",
        r#":start-partition [:isolated {"n1" #{"n2"}}]"#,
        ":kill :all",
        r#":kill {"n3" ""}"#,
    ];
    let undoing = [":stop-partition nil", ":stop-partition :healed", ":start :all", ":start nil"];
    let record = |action: &str| {
        format!("{{:process :nemesis :type :info :f {}}}", action.replacen(' ', " :value ", 1))
    };
    let history = read(actions.into_iter().chain(undoing).map(record).collect::<String>());
    let spans: Vec<_> = history
        .faults()
        .iter()
        .map(|it| (it.name.as_str(), it.nodes.concat(), it.start_index, it.end_index))
        .collect();
    assert_eq!(spans, [("partition", "n1".to_owned(), 0, Some(5)), ("kill", "n3".to_owned(), 2, Some(7))]);
}

fn any_value(rng: &mut Rng, depth: u32) -> Value {
    let text = |rng: &mut Rng| {
        (0..rng.usize(..6))
            .map(|_| rng.choice("a7-\"\\\n\u{1}é😀 ;".chars().collect::<Vec<_>>()).unwrap())
            .collect::<String>()
    };
    match rng.u8(..if depth == 0 { 6 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u32(..64)).into(),
        3 => rng.u64(..).into(),
        4 => (f64::from(rng.i16(..)) + 0.25).into(),
        5 => text(rng).repeat(rng.usize(..80)).into(),
        6 => (0..rng.usize(..4)).map(|_| any_value(rng, depth - 1)).collect(),
        _ => Value::Object((0..rng.usize(..4)).map(|_| (text(rng), any_value(rng, depth - 1))).collect()),
    }
}

#[test]
fn any_json_value_survives_reading_and_export() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..1000 {
        let value = any_value(rng, 3);
        let text = json!({ "process": 0, "type": "invoke", "value": value }).to_string();
        let history = read(text.replace('😀', r"\ud83d\ude00"));
        assert_eq!(history.op(0).value().to_json(), value);
        assert_eq!(read(edn(&history)).op(0).value(), history.op(0).value());
    }
}

/// `CHAOS_CASES` sets the number of inputs.
#[test]
fn damaged_input_is_refused_or_read_and_then_exports_alike() {
    let bank = r#"{"process":0,"type":"invoke","f":"transfer","value":{"from":0,"to":1,"amount":5}}
{"process":0,"type":"ok","versions":{"0":1,"1":2}}
{"process":0,"type":"invoke","f":"read"} {"process":0,"type":"ok","value":[5,5],"versions":[2,2]}"#;
    let pieces: Vec<_> =
        r##"{ } [ ] ( ) #{ #_ # " \ \u \ud83d : , ; - . 0 9 1e999 9223372036854775807 nil null é ##NaN"##
            .split(' ')
            .chain(["\n", " ", "\t", "\r", ":ok", ":invoke", "jepsen.util", "\"time\":7,"])
            .collect();
    let (models, mut accepted) = (Models::default(), 0);
    let cases = std::env::var("CHAOS_CASES").map_or(10_000, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let mut text =
            rng.choice([JSON_LINES, EDN, LOG, WHOLE_LOG, GO_CHAOS, bank]).unwrap().as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let (start, from) = (rng.usize(..text.len()), rng.usize(..text.len()));
            let end = text.len().min(start + rng.usize(..3));
            let piece = match rng.u8(..4) {
                0 => vec![rng.u8(..)],
                1 => text[from..text.len().min(from + rng.usize(..40))].to_vec(),
                _ => pieces[rng.usize(..pieces.len())].into(),
            };
            text.splice(start..end, piece);
        }
        let Ok(history) = History::from_bytes(&text) else { continue };
        accepted += 1;
        let again = read(edn(&history));
        assert_eq!(again.counts(), history.counts(), "seed {seed}");
        for (model, _) in models.list() {
            if let Ok(judgement) = models.check(&history, &Settings::new(model), &Budget::default()) {
                assert_eq!(
                    judgement.verdict == Verdict::Invalid,
                    !judgement.anomalies.is_empty(),
                    "seed {seed}"
                );
            }
        }
    }
    assert!(accepted > cases / 50, "only {accepted} inputs reached the models");
}
