//! The results as one HTML page. It loads nothing, and the template escapes every value.
//!
//! The address selects what is shown: the tables, or one view in their place. So each view has a link
//! and needs no script, and nothing lies behind it for the focus to stray to.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use logitmus_suite::show::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::column::Column;
use super::tally::State;
use super::text::shortened;
use super::{Matrix, Row, Topic, address, cell, engine, failure};
use crate::reports::causes::{Cause, counted, is_a_failure};

const SCRIPT: &str = include_str!("page.js");
/// In pixels, the least that a table needs for its headings, and for each engine.
const HEADINGS: usize = 250;
const COLUMN: usize = 60;

impl Matrix<'_> {
    pub(crate) fn html(&self) -> String {
        let hash = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
        let policy = format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'");
        let too_narrow = format!("(width < {}px)", HEADINGS + COLUMN * self.columns.len());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "logitmus results" }
                    style { (PreEscaped(include_str!("page.css"))) }
                    style media=(too_narrow) { (PreEscaped(include_str!("narrow.css"))) }
                }
                body {
                    (self.overview())
                    @for column in &self.columns { (engine::view(column)) }
                    @for row in self.features.iter().chain(&self.rules) {
                        div {
                            @for (column, tally) in self.columns.iter().zip(&row.tallies) {
                                (cell::view(column, row.topic, tally))
                            }
                        }
                    }
                    (failure::views(self))
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn overview(&self) -> Markup {
        html! {
            main style={"--engines:" (self.columns.len())} {
                header {
                    h1 { "logitmus " span { "results" } }
                    nav {
                        a href="#/features" { "Features" } a href="#/bugs" { "Bugs" }
                        a href="#/rules" { "Rules" }
                    }
                    input type="search" hidden aria-label="Search"
                    placeholder="Search: trie, top_p, a bug, a rule";
                }
                ul.legend {
                    @for state in State::ALL {
                        li { b class=(state.class()) { (state.sign()) (state.word()) } (state.meaning()) }
                    }
                }
                p.note {
                    "A bar shows the cases that fail, pass, and were not tested. "
                    "Open a cell or an engine for more. "
                    (self.caveat().unwrap_or_default())
                }
                p id="/nothing" hidden role="status" { "Nothing matches." }
                section id="/features" {
                    h2 { "Which engine can I trust with this feature?" }
                    (self.table("Feature", &self.features))
                }
                section id="/bugs" {
                    h2 { "What is wrong with each engine?" }
                    div.engines { @for column in &self.columns { (bugs(column)) } }
                }
                section id="/rules" {
                    h2 { "Each rule of the specification" }
                    (self.table("Rule", &self.rules))
                }
            }
        }
    }

    fn table(&self, noun: &str, rows: &[Row]) -> Markup {
        html! {
            table {
                thead { tr { th scope="col" { (noun) } @for column in &self.columns { (heading(column)) } } }
                @for group in rows.chunk_by(|left, right| left.topic.group() == right.topic.group()) {
                    tbody {
                        tr.group {
                            th scope="rowgroup" colspan=(self.columns.len() + 1) {
                                (printable(group[0].topic.group()))
                            }
                        }
                        @for Row { topic, tallies } in group {
                            tr id=(address::of_topic("", *topic)) data-words=(printable(topic.group())) {
                                th scope="row" {
                                    b { (printable(topic.title())) } " " small { (topic.description()) }
                                }
                                @for (column, tally) in self.columns.iter().zip(tallies) {
                                    (cell::badge(column, *topic, tally))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn heading(column: &Column) -> Markup {
    html! {
        th scope="col" {
            a href={"#" (column.anchor)} title=(printable(&column.title())) { (column.name()) }
            small { (shortened(&column.report.greeting.engine.version, 24)) }
            (engine::marks(column))
        }
    }
}

/// An index of the engine's view.
fn bugs<'a>(column: &Column<'a>) -> Markup {
    let (counts, bugs) = (column.report.summary, column.bugs());
    let failures = column.report.cases.iter().filter(|case| is_a_failure(case)).count();
    let item = |cause: Cause<'a>, cases: usize, happens: &str| {
        let features = engine::features(column, cause).into_iter().map(Topic::title);
        let words = Vec::from_iter(features.chain([happens])).join(" ");
        html! {
            li data-words=(printable(&words)) {
                (engine::link_to_cause(column, cause)) " "
                small { @if cases > 0 { (counted(cases, "case")) } @else { "not in this run" } }
            }
        }
    };
    html! {
        article {
            h3 { a href={"#" (column.anchor)} { (column.name()) } (engine::marks(column)) }
            p.note {
                (counts.pass) " pass, " (failures) " fail, " (counts.unsupported)
                " unsupported"
            }
            @if column.unexplained().next().is_some() {
                ul.unexplained aria-label="Failures that no known bug explains" {
                    @for (cause, cases) in column.unexplained() { (item(*cause, cases.len(), "unexplained")) }
                }
            }
            ul {
                @for (id, bug, cases) in &bugs {
                    (item(Cause::Bug(id), cases.len(), bug.happens.as_deref().unwrap_or_default()))
                }
            }
        }
    }
}
