//! Times `chaos check` on queues, logs, watches and locks.
//!
//! `cargo bench --no-default-features --bench messages [OPERATIONS...]` times the histories of
//! docs/messages-and-locks.md, and leaves them in `target/tmp`.

use std::collections::VecDeque;
use std::fmt::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use fastrand::Rng;

const CLIENTS: usize = 20;

/// A function, its argument and its result, in JSON.
type Played = (&'static str, String, String);
/// Does an operation at once. It is given a number that no other has.
type Object = Box<dyn FnMut(usize, &mut Rng) -> Played>;

fn queue() -> Object {
    let mut messages = VecDeque::new();
    Box::new(move |fresh, rng| {
        if rng.bool() {
            messages.push_back(fresh.to_string());
            return ("enqueue", fresh.to_string(), fresh.to_string());
        }
        ("dequeue", "null".to_owned(), messages.pop_front().unwrap_or("null".to_owned()))
    })
}

/// Five readers follow it, so each message is read five times.
fn log(append: &'static str, poll: &'static str) -> Object {
    let (mut messages, mut cursors) = (Vec::new(), [0; 5]);
    Box::new(move |fresh, rng| {
        if rng.bool() {
            messages.push(format!("[{},{fresh}]", messages.len()));
            return (append, fresh.to_string(), messages[messages.len() - 1].clone());
        }
        let from = std::mem::replace(&mut cursors[rng.usize(..5)], messages.len());
        (poll, from.to_string(), format!("[{}]", messages[from..].join(",")))
    })
}

fn lock() -> Object {
    let (mut token, mut guarded) = (0, "null".to_owned());
    Box::new(move |_, rng| match rng.u8(..3) {
        0 => {
            token += 1;
            ("acquire", "2000".to_owned(), token.to_string())
        }
        1 => {
            guarded = token.to_string();
            ("write", guarded.clone(), guarded.clone())
        }
        _ => ("read", "null".to_owned(), guarded.clone()),
    })
}

/// Each operation takes effect at its call, and ends when its client is next drawn.
fn history(mut object: Object, operations: usize, time_outs: f64) -> String {
    let (mut rng, mut lines) = (Rng::with_seed(1), String::new());
    let mut clients: Vec<(usize, Option<Played>)> = (0..CLIENTS).map(|process| (process, None)).collect();
    let mut record = |process: usize, kind: &str, f: &str, value: &str| {
        writeln!(lines, r#"{{"process":{process},"type":"{kind}","f":"{f}","value":{value}}}"#).unwrap()
    };
    for fresh in 0..operations + CLIENTS {
        let drawn = fresh.checked_sub(operations).unwrap_or_else(|| rng.usize(..CLIENTS));
        let (process, open) = &mut clients[drawn];
        match open.take() {
            Some((f, argument, _)) if rng.f64() < time_outs => {
                record(*process, "info", f, &argument);
                *process += CLIENTS;
            }
            Some((f, _, result)) => record(*process, "ok", f, &result),
            None => {}
        }
        if fresh < operations {
            let (f, argument, _) = open.insert(object(fresh, &mut rng));
            record(*process, "invoke", f, argument);
        }
    }
    lines
}

/// Those of the fastest of five runs.
fn milliseconds(model: &str, file: &str) -> f64 {
    let time = |_| {
        let (mut chaos, start) = (Command::new(env!("CARGO_BIN_EXE_chaos")), Instant::now());
        assert!(
            chaos.args(["check", file, "--model", model]).stdout(Stdio::null()).status().unwrap().success()
        );
        start.elapsed()
    };
    (0..5).map(time).min().unwrap().as_secs_f64() * 1000.0
}

type NewObject = fn() -> Object;

fn main() {
    let sizes: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let models: [(&str, NewObject); 4] = [
        ("queue", queue),
        ("log", || log("append", "poll")),
        ("watch", || log("write", "watch")),
        ("lock", lock),
    ];
    println!("| Model | Operations | No time-outs | 1% time out |\n|---|--:|--:|--:|");
    for (model, object) in models {
        for &operations in if sizes.is_empty() { &[1000, 1_000_000] } else { &sizes[..] } {
            let [sound, troubled] = [0.0, 0.01].map(|time_outs| {
                let file = format!("{}/{model}-{operations}-{time_outs}.jsonl", env!("CARGO_TARGET_TMPDIR"));
                std::fs::write(&file, history(object(), operations, time_outs)).unwrap();
                milliseconds(model, &file)
            });
            println!("| `{model}` | {operations} | {sound:.0} ms | {troubled:.0} ms |");
        }
    }
}
