//! What every page is made of.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::checker::Status;
use crate::report::Standing;

/// The page fetches nothing, whatever it holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Writes one file that needs no other.
pub fn write(path: &Path, title: &str, body: Markup) -> Result<()> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · chaos" }
                style { (PreEscaped(include_str!("assets/style.css"))) }
            }
            body {
                (body)
                footer { "Written by chaos " (env!("CARGO_PKG_VERSION")) }
                script { (PreEscaped(concat!(include_str!("assets/plot.js"), include_str!("assets/page.js")))) }
            }
        }
    };
    fs::write(path, page.into_string()).with_context(|| format!("cannot write {}", path.display()))
}

/// How a reader should take something. Each tone has a colour and a sign.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Doubt,
    Plain,
}

impl Tone {
    pub fn of(standing: Standing) -> Self {
        match standing.status() {
            Status::Passed if standing.is_weak_pass() => Self::Doubt,
            Status::Passed => Self::Good,
            Status::Undecided if standing.judgement.is_none() => Self::Plain,
            Status::Undecided => Self::Doubt,
            Status::Broke | Status::Crashed | Status::Failed => Self::Bad,
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Doubt => "doubt",
            Self::Plain => "plain",
        }
    }

    /// `word`, after this tone's sign.
    pub fn badge(self, word: &str) -> Markup {
        let sign = match self {
            Self::Good => "M4.7 8.3l2.3 2.3 4.3-4.9",
            Self::Bad => "M5.3 5.3l5.4 5.4m0-5.4l-5.4 5.4",
            Self::Doubt => "M8 4.2v4.4m0 3v.1",
            Self::Plain => "M5 8h6",
        };
        html! {
            span.verdict.(self.class()) {
                svg viewBox="0 0 16 16" aria-hidden="true" { circle cx="8" cy="8" r="8" {} path d=(sign) {} }
                (word)
            }
        }
    }
}

/// A titled part of a page, with `controls` at the right of its title.
pub fn section(title: &str, controls: Markup, body: Markup) -> Markup {
    html! {
        section {
            .heading { h2 { (title) } .controls { (controls) } }
            (body)
        }
    }
}

/// Says what a list of `total` things left out, if it stops at `limit`.
pub fn omitted(total: usize, limit: usize, noun: &str) -> Markup {
    html! { @if total > limit { p.caption { "Not shown: " (super::text::counted(total - limit, noun)) "." } } }
}
