//! `report.html`, `index.html`, `junit.xml` and `chaos report`.

mod browser;
mod command;
mod fixture;
mod page;
mod run;
mod witness;
