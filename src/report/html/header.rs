//! The top of a report: the verdict, why, and how to get it again.

use maud::{Markup, html};

use super::activity::Axis;
use super::page::Tone;
use super::{Report, text};
use crate::checker::{Consistency, Settings, Status};
use crate::history::History;
use crate::report::Standing;
use crate::store::StoredTest;

const MOST_REMARKS: usize = 20;

pub fn draw(report: &Report, axis: Axis) -> Markup {
    let test = report.stored.map(|(_, test)| test);
    let (operations, faults) = (report.history.len(), report.history.faults().len());
    let span = if axis.timed { format!(" in {}", axis.length(axis.end - axis.start)) } else { String::new() };
    let facts = [
        ("Database", test.map(|test| test.database.clone())),
        ("Checked as", report.settings.map(|settings| model(settings, report.standing))),
        ("Operations", Some(text::count(operations) + &span)),
        ("Faults", (faults > 0 || test.is_some()).then(|| text::count(faults))),
        ("Nodes", test.map(|test| test.nodes.join(" "))),
        ("Seed", test.map(|test| test.seed.to_string())),
    ];
    html! {
        header {
            nav {
                "chaos / "
                @if report.has_index { a href="../index.html" { "all tests" } " / " }
                b { (text::clip(report.name, 200)) }
                @if let Some(test) = test { time { (text::date(&test.started)) } }
            }
            (verdict(report.standing, report.history))
            dl.facts {
                @for (name, fact) in facts {
                    @if let Some(fact) = fact.filter(|fact| !fact.is_empty()) {
                        div { dt { (name) } dd { (text::clip(&fact, 200)) } }
                    }
                }
            }
            @if let Some(test) = test { (repeat(test)) }
        }
    }
}

/// The verdict, with all that a reader must not miss: a break, crashes, and the checker's notes.
fn verdict(standing: Standing, history: &History) -> Markup {
    let crashes = standing.crashes();
    let notes = standing.judgement.map_or(history.notices(), |judgement| &judgement.notes);
    let satisfies = standing
        .judgement
        .filter(|judgement| !judgement.anomalies.is_empty())
        .map(|judgement| &judgement.satisfies);
    html! {
        h1 {
            (Tone::of(standing).badge(standing.word()))
            @if let Some(qualifier) = standing.qualifier() { small { (qualifier) } }
        }
        p.why { (text::sentence(standing.why())) }
        ul.notes {
            @if let Some(judgement) = standing.judgement.filter(|_| !history.is_empty() && !standing.is_about_verdict()) {
                li { "The verdict on what was recorded: " (judgement.verdict) ". " (text::sentence(&judgement.summary)) }
            }
            @if let Some(evidence) = standing.evidence() { li { (text::sentence(evidence)) } }
            @if let Some(levels) = satisfies.filter(|levels| !levels.is_empty()) {
                li { "Still satisfies " (levels.iter().map(level).collect::<Vec<_>>().join(", ")) "." }
            }
            @for note in notes.iter().take(MOST_REMARKS) { li { (text::sentence(note)) } }
        }
        @if let Some(error) = standing.error.filter(|error| standing.status() != Status::Broke || *error != text::clip(standing.why(), text::LONGEST_SENTENCE)) {
            (alert("The run broke", &[text::clip(error, 20_000)]))
        }
        @if !standing.weaknesses().is_empty() {
            .alert.(Tone::Doubt.class()) {
                b { "A weak pass" }
                @for weakness in standing.weaknesses().iter().take(MOST_REMARKS) { p { (text::sentence(weakness)) } }
            }
        }
        @if !crashes.is_empty() { (alert(&format!("{} that no fault asked for", crashes_of(crashes.len())), crashes)) }
    }
}

fn crashes_of(number: usize) -> String {
    if number == 1 { "A crash".into() } else { format!("{} crashes", text::count(number)) }
}

fn alert(title: &str, texts: &[String]) -> Markup {
    html! {
        .alert.(Tone::Bad.class()) role="alert" {
            b { (title) }
            @for text in texts.iter().take(MOST_REMARKS) { pre { (text::clip(text, 20_000 / texts.len().min(MOST_REMARKS))) } }
        }
    }
}

fn level(level: &Consistency) -> String {
    text::setting(&serde_json::json!(level))
}

/// `list-append, serializable`.
fn model(settings: &Settings, standing: Standing) -> String {
    let has_levels = standing.judgement.is_some_and(|judgement| !judgement.satisfies.is_empty());
    let mut parts = vec![settings.model.clone()];
    parts.extend(settings.consistency.or(has_levels.then(Consistency::default)).as_ref().map(level));
    parts.extend(settings.independent.then(|| "each key apart".to_owned()));
    parts.join(", ")
}

/// The command that repeats a test, above the settings that it had.
fn repeat(test: &StoredTest) -> Markup {
    let settings = test.settings.as_object().into_iter().flatten();
    html! {
        .repeat {
            .command { code { (text::clip(&test.command, 20_000)) } button #copy { "Copy" } }
            p.where {
                @if let Some(folder) = &test.working_folder {
                    "Run it in " code { (text::clip(folder, text::LONGEST_SENTENCE)) }
                } @else {
                    "Run it in the folder from which this run was started."
                }
            }
            dl.settings {
                @for (key, value) in settings.filter(|(key, value)| *key != "name" && !value.is_null() && !value.as_array().is_some_and(Vec::is_empty)) {
                    div { dt { (text::name(key)) } dd { (text::clip(&text::setting(value), text::LONGEST_SENTENCE)) } }
                }
            }
        }
    }
}
