//! Witnesses that must point at the cause, and hints for correct systems that follow other conventions.

use chaos::checker::{Anomaly, Judgement, Settings, Verdict};
use chaos::history::History;
use serde_json::json;

use crate::check;

/// Records separated by `|`, each as in a `history.txt` but without the colons.
fn history(script: &str) -> History {
    let line = |record: &str| {
        let [process, kind, f, value] = *record.trim().splitn(4, ' ').collect::<Vec<_>>() else {
            panic!("`{record}` has no value")
        };
        format!("{process}\t:{kind}\t:{f}\t{value}\n")
    };
    History::from_bytes(script.split('|').map(line).collect::<String>().as_bytes()).unwrap()
}

/// The operations of one client, each as a function and a value.
fn in_turn(script: &str) -> History {
    let records: Vec<_> =
        script.split('|').map(str::trim).map(|op| format!("0 invoke {op}|0 ok {op}")).collect();
    history(&records.join("|"))
}

fn anomaly(history: &History, model: &str) -> Anomaly {
    check(history, &Settings::new(model)).anomalies.remove(0)
}

fn shown(anomaly: &Anomaly) -> Vec<u64> {
    anomaly.operations.iter().map(|op| op.index).collect()
}

fn hints(judgement: &Judgement, at: &str) -> bool {
    assert_eq!(judgement.verdict, Verdict::Invalid);
    judgement.anomalies[0].steps.iter().any(|step| step.contains(at))
}

#[test]
fn a_cas_that_ended_last_is_put_first_by_the_value_that_it_needs() {
    let script = "0 invoke write 1|0 ok write 1|1 invoke cas [1 2]|2 invoke write 3|2 ok write 3|1 ok cas [1 2]|\
                  0 invoke read nil|0 ok read 2";
    let anomaly = anomaly(&history(script), "cas-register");
    assert_eq!(shown(&anomaly), [0, 2, 3, 6]);
    assert_eq!(
        anomaly.steps,
        [
            "After `write 1` by process 0 (#0), the register was 1.",
            "`cas [1,2]` by process 1 (#2) could succeed only while the register was 1, and after it the register was 2.",
            "`write 3` by process 2 (#3) began after #0. Had it taken effect first, #2 could not have succeeded.",
            "So #2 took effect before #3, whichever finished first, and #3 replaced it.",
            "#3 finished before #6 began, and by then the register was 3.",
            "No other write ran at the same time as #6.",
            "A correct read could have returned 3.",
        ]
    );
}

#[test]
fn the_operation_that_orders_two_overlapping_writes_is_shown_with_its_reason() {
    let writes = "0 invoke write 1|1 invoke write 2";
    let stale = "3 invoke read nil|3 ok read 1";
    for (between, third, reason) in [
        ("1 ok write 2|0 ok write 1|2 invoke read nil|2 ok read 2", 4, "So that write took effect after #0."),
        (
            "2 invoke read nil|2 ok read 1|2 invoke read nil|2 ok read 2|1 ok write 2|0 ok write 1",
            4,
            "took effect after #2.",
        ),
        ("2 invoke cas [1 5]|2 ok cas [1 5]|1 ok write 2|0 ok write 1", 2, "needs what #0 wrote"),
    ] {
        let anomaly = anomaly(&history(&format!("{writes}|{between}|{stale}")), "cas-register");
        assert!(shown(&anomaly).contains(&0) && shown(&anomaly).contains(&third), "{anomaly:#?}");
        assert!(anomaly.name == "stale-read" && anomaly.steps.concat().contains(reason), "{anomaly:#?}");
    }
}

#[test]
fn a_read_is_stale_however_many_saw_its_value_while_the_next_write_was_waiting() {
    let reads = "2 invoke read nil|2 ok read 1|".repeat(200);
    for first in ["0 ok write 1", "0 info write 1|2 invoke read nil|2 ok read 1"] {
        let script = format!(
            "0 invoke write 1|{first}|1 invoke write 2|{reads}1 ok write 2|2 invoke read nil|2 ok read 1"
        );
        let anomaly = anomaly(&history(&script), "cas-register");
        assert!(anomaly.name == "stale-read" && anomaly.steps[1].contains("began after"), "{anomaly:#?}");
    }
}

#[test]
fn a_string_that_shrank_is_shown_with_the_longer_read_and_not_with_an_append_that_it_has() {
    let script = r#"0 invoke append "b"|1 invoke append "a"|1 ok append "a"|2 invoke get nil|3 invoke get nil|
                    3 ok get "ab"|2 ok get "a"|2 invoke get nil|2 ok get "a"|0 ok append "b""#;
    assert_eq!(
        anomaly(&history(script), "kv").summary,
        r#"Process 2 read "a" (#7), but `get "ab"` by process 3 (#4) had already finished."#
    );
}

#[test]
fn a_register_with_other_conventions_gets_a_hint() {
    let judge = |script| check(&in_turn(script), &Settings::new("cas-register"));
    assert!(hints(&judge("write 1|read nil"), "Knossos"));
    assert!(!hints(&judge("write 1|read 2"), "Knossos"));
    assert!(hints(&judge("read 0|write 1"), "If the register starts as 0, say so with --initial."));
    assert!(!hints(&judge("write 1|read 0"), "--initial"));
}

#[test]
fn after_a_lasting_loss_the_first_read_without_the_money_is_blamed() {
    for (right, wrong) in [(1, 3), (2, 9), (7, 30)] {
        let script = "read [10 10]|".repeat(right)
            + "transfer {:from 0 :to 1 :amount 3}"
            + &"|read [7 10]".repeat(wrong);
        let anomaly = anomaly(&in_turn(&script), "bank-total");
        assert_eq!(anomaly.first_shown_by().unwrap().index, 2 * right as u64 + 2);
        assert!(anomaly.count == wrong as u64 && anomaly.summary.ends_with("17, not 20."), "{anomaly:#?}");
    }
}

#[test]
fn a_first_read_that_saw_half_a_transfer_is_blamed_itself() {
    let transfer = "transfer {:from 0 :to 1 :amount 3}";
    let script = format!(
        "0 invoke {transfer}|1 invoke read nil|1 ok read [7 10]|0 ok {transfer}|1 invoke read nil|1 ok read [7 13]"
    );
    assert_eq!(anomaly(&history(&script), "bank-total").first_shown_by().unwrap().index, 1);
}

#[test]
fn an_overdraft_is_an_anomaly_with_a_hint_unless_it_is_allowed() {
    let (overdraw, repay) = ("transfer {:from 0 :to 1 :amount 8}", "transfer {:from 1 :to 0 :amount 8}");
    let allowed = |model| Settings { allow_overdraft: true, ..Settings::new(model) };
    for (model, script) in [
        ("bank-total", format!("read [5 5]|{overdraw}|read [-3 13]")),
        ("bank", format!("read [5 5]|{overdraw}|read [-3 13]")),
        ("bank", format!("read [5 5]|{overdraw}|{repay}|read [5 5]")),
    ] {
        assert!(hints(&check(&in_turn(&script), &Settings::new(model)), "--allow-overdraft"), "{script}");
        assert_eq!(check(&in_turn(&script), &allowed(model)).verdict, Verdict::Valid, "{script}");
    }
    let lossy = in_turn(&format!("read [5 5]|{overdraw}|read [-3 5]"));
    assert!(!hints(&check(&lossy, &Settings::new("bank")), "--allow-overdraft"));
    assert_eq!(check(&lossy, &allowed("bank")).anomalies[0].name, "wrong-total");
}

#[test]
fn a_transfer_of_the_go_chaos_must_have_found_the_balances_that_it_reports() {
    let judge = |second_found: i64| {
        let transfer = |to: u32, found: i64| {
            let call = json!({ "Op": 1, "From": 3, "To": to, "Amount": 7 });
            let result = json!({ "Balances": null, "Ok": true, "FromBalance": found, "ToBalance": 1000, "Unknown": false });
            [("call", call), ("return", result)]
                .map(|(action, data)| format!("{}\n", json!({ "action": action, "proc": 1, "data": data })))
                .concat()
        };
        let text = transfer(0, 1000) + &transfer(1, second_found);
        check(&History::from_bytes(text.as_bytes()).unwrap(), &Settings::new("bank"))
    };
    assert_eq!(judge(993).verdict, Verdict::Valid);
    assert!(hints(&judge(1000), "account 3 has 993 instead of 1000"));
}
