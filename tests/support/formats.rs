//! One simulated history of each model, written in every format.

use std::io::Write;

use chaos::history::History;
use serde_json::{Value, json};

use crate::simulate::{Simulation, Workload};

pub const FORMATS: [&str; 6] = ["JSON lines", "gzipped", "JSON array", "EDN", "Jepsen log", "Go chaos"];

/// Valid histories. They have no `key` or `versions` fields, which a log cannot hold.
pub fn simulations(ops: usize) -> [Simulation; 8] {
    [
        Workload::Register { values: 0, keys: 0 },
        Workload::Kv { keys: 1 },
        Workload::Mutex,
        Workload::Bank { amounts: 5, versions: false },
        Workload::Set,
        Workload::Counter,
        Workload::Txn { lists: true },
        Workload::Txn { lists: false },
    ]
    .map(|workload| Simulation { seed: 2, ..Simulation::new(workload, ops, 5, 0.001) })
}

/// The JSON `lines` in `format`, if that can hold them.
pub fn write(format: &str, lines: &str) -> Option<Vec<u8>> {
    match format {
        "JSON lines" => Some(lines.into()),
        "gzipped" => Some(gzip(lines)),
        "JSON array" => Some(format!("[{}]", Vec::from_iter(lines.lines()).join(",")).into()),
        "EDN" => Some(edn(&History::from_bytes(lines.as_bytes()).unwrap()).into()),
        "Jepsen log" => each_record(lines, log_line),
        "Go chaos" => each_record(lines, go_chaos_line).filter(|_| lines.contains("transfer")),
        _ => panic!("there is no format {format}"),
    }
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

pub fn edn(history: &History) -> String {
    let mut out = Vec::new();
    history.write_edn(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn each_record(lines: &str, line: fn(&Value) -> Option<String>) -> Option<Vec<u8>> {
    let lines = lines.lines().map(|text| Some(line(&serde_json::from_str(text).unwrap())? + "\n"));
    lines.collect::<Option<String>>().map(Vec::from)
}

fn log_line(record: &Value) -> Option<String> {
    let (process, kind, f) = (&record["process"], record["type"].as_str()?, record["f"].as_str()?);
    // No simulated string holds a colon, a comma or `null`.
    let value = record["value"].to_string().replace([':', ','], " ").replace("null", "nil");
    Some(format!("INFO  jepsen.util - {process}\t:{kind}\t:{f}\t{value}"))
}

fn go_chaos_line(record: &Value) -> Option<String> {
    let (value, kind) = (&record["value"], record["type"].as_str()?);
    let is_read = ["transfer", "read"].iter().position(|f| record["f"] == *f)? == 1;
    let (action, data) = if kind == "invoke" {
        let [from, to, amount] = ["from", "to", "amount"].map(|name| value[name].as_i64().unwrap_or(0));
        ("call", json!({ "Op": u8::from(!is_read), "From": from, "To": to, "Amount": amount }))
    } else {
        let balances = value.as_object().filter(|_| is_read).map(|read| Vec::from_iter(read.values()));
        ("return", json!({ "Balances": balances, "Ok": kind == "ok" && !is_read, "Unknown": kind == "info" }))
    };
    Some(json!({ "action": action, "proc": record["process"], "data": data }).to_string())
}
