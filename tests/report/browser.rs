//! A report in headless Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use chaos::checker::{Anomaly, Judgement, Picture};
use chaos::history::History;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::fixture::{HOSTILE, Records, anomaly, assert_has, counter, draw, finish, store, write_log};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --dump-dom";

const TELL: &str = include_str!("tell.js");

/// What `script` saw on the page, in a window of this `width`.
fn probe(page: &Path, script: &str, width: u32) -> Value {
    let folder = tempdir().unwrap();
    let probed = folder.path().join("probed.html");
    let script = format!("<script>{TELL}{script}</script></body>");
    fs::write(&probed, fs::read_to_string(page).unwrap().replace("</body>", &script)).unwrap();
    let is_root = fs::metadata(&probed).unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args(FLAGS.split_whitespace())
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(format!("--window-size={width},900"))
        .arg(&probed)
        .output()
        .expect("this test needs `chromium` on PATH; on Debian, `apt-get install chromium`");
    let dom = String::from_utf8_lossy(&output.stdout);
    let seen = dom.split_once("<body>SEEN").and_then(|(_, rest)| rest.rsplit_once("SEEN"));
    let (seen, _) = seen
        .unwrap_or_else(|| panic!("the probe did not finish: {}", String::from_utf8_lossy(&output.stderr)));
    serde_json::from_str(seen).unwrap()
}

#[test]
fn the_chart_draws_and_answers_and_hostile_text_stays_text() {
    let mut records = counter();
    let result = records.op(3, (1000, 6000), "info", HOSTILE, json!(HOSTILE));
    (result["error"], result["node"]) = (json!(HOSTILE), json!(HOSTILE));
    records.fault((8000, 9000), HOSTILE, &[HOSTILE]);
    records.note(8500, "crash", json!({"node": HOSTILE, "process": HOSTILE, "detail": HOSTILE}));
    let run = tempdir().unwrap();
    let dir = store(
        run.path(),
        "hostile",
        &records,
        json!({"name": HOSTILE, "database": HOSTILE, "command": HOSTILE, "settings": {HOSTILE: HOSTILE}}),
    );
    let history = History::read(&dir.history()).unwrap();
    let mut judgement =
        Judgement::invalid(vec![anomaly(&history, HOSTILE, false), anomaly(&history, HOSTILE, true)]);
    (judgement.notes, judgement.crashes) = (vec![HOSTILE.into()], vec![HOSTILE.into()]);
    finish(&dir, judgement, Some(HOSTILE));
    write_log(&dir, "n1", "<img src=x>.log", format!("2027-01-02 07:30:07 logged {HOSTILE}"));
    draw(&dir.0);

    let seen = probe(&dir.report(), include_str!("probe.js"), 1100);
    let number = |name: &str| seen[name].as_u64().unwrap();
    let lines = |name: &str| {
        seen[name].as_array().unwrap().iter().map(|tip| tip.as_str().unwrap()).collect::<Vec<_>>().join("\n")
    };
    assert!(number("painted") > 10_000, "{} blue pixels", number("painted"));
    assert_eq!(number("repainted"), number("painted"));
    assert!(number("filtered") < number("painted") / 4);
    assert_eq!(number("hiddenLines"), 1);
    assert_has(
        &lines("tips"),
        &[
            "2.000 s to 2.500 sadd: 5 ok, 0 fail, 0 info",
            "partition n2, for 2 s",
            "process 2 on n2no leader after",
            "clients of n2: 0 ok",
            &format!("{HOSTILE}info after 5 s, called at 1.000 s"),
        ],
    );
    let zoomed = lines("zoomed");
    assert!(zoomed.contains("called at 5.000 s") && !zoomed.contains("called at 3."), "{zoomed}");

    assert_eq!((number("intruders"), &seen["overflows"]), (0, &json!(false)));
    assert_eq!(seen["title"], format!("Invalid: {HOSTILE} · chaos"));
    let places = ["chaos / ", "Database", "Legal here:", "why ", "logged ", "The run broke", "asked for"];
    for place in places {
        assert_has(seen["text"].as_str().unwrap(), &[&format!("{place}{HOSTILE}")]);
    }
}

#[test]
fn a_narrow_window_keeps_names_in_view_and_its_controls_answer() {
    let mut records = Records::default();
    for step in 0..150 {
        records.op(1 + step % 2, (100 * step, 100 * step + 10), "ok", "write", json!(1_000_000 + step));
    }
    records.fault((1000, 14_000), "partition", &["n2"]);
    let run = tempdir().unwrap();
    let dir = store(run.path(), "wide", &records, json!({"nodes": ["192.168.100.101", "192.168.100.102"]}));
    fs::write(
        dir.history(),
        records.text().replace("\"n1", "\"192.168.100.101").replace("\"n2", "\"192.168.100.102"),
    )
    .unwrap();
    let history = History::read(&dir.history()).unwrap();
    let picture = Picture::Timeline { culprit: history.op(9).index(), legal: vec![] };
    finish(
        &dir,
        Judgement::invalid(vec![Anomaly::new(&history, "odd", "Odd.", history.ops().take(10), picture)]),
        None,
    );
    draw(&dir.0);

    let seen = probe(&dir.report(), include_str!("narrow.js"), 800);
    assert_eq!(
        seen,
        json!({
            "scrolled": true,
            "outOfView": [],
            "lanes": ["192.168.100.101", "192.168.100.102"],
            "shortened": ["…3…", "…12…"],
            "faultZooms": true,
            "tipFollowsZoom": true,
            // A script's click may not copy, which is what a refusal looks like.
            "copy": ["Selected: press Ctrl-C", "chaos run tests.yaml --seed 7"],
        })
    );
}
