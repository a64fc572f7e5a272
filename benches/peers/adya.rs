//! `adya`, a checker of isolation modelled on Elle, with its own reader.

use std::path::Path;

use adya::{History, Opts, Valid, Workload};
use chaos::checker::Verdict;

pub fn check(model: &str, file: &Path) -> Verdict {
    let history = History::from_json(&std::fs::read_to_string(file).unwrap()).unwrap();
    let workload = if model == "list-append" { Workload::ListAppend } else { Workload::RwRegister };
    let options = Opts { models: vec!["strict-serializable".to_owned()], ..Opts::default() };
    match adya::check(&history, workload, &options).valid {
        Valid::True => Verdict::Valid,
        Valid::False => Verdict::Invalid,
        Valid::Unknown => Verdict::Unknown,
    }
}
