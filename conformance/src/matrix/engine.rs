//! The view of one engine: its bugs, its other failures, its choices, and what was not tested.

use logitmus_suite::report::{Bug, CaseReport, commonest, departures};
use logitmus_suite::show::printable;
use maud::{Markup, html};

use super::column::Column;
use super::features::FEATURES;
use super::text::{prose, shortened, without_folders};
use super::{Topic, address, choices, failure};
use crate::reports::causes::{Cause, counted, is_a_failure};

const MOST_REASONS: usize = 8;

/// The way back from a view, to this anchor of the tables or to the engine.
pub(super) fn trail(column: &Column, back: &str) -> Markup {
    html! {
        nav {
            a href={"#" (back)} { "← All engines" } a href={"#" (column.anchor)} { (column.name()) }
            (marks(column))
        }
    }
}

pub(super) fn marks(column: &Column) -> Markup {
    html! { @for (mark, _) in column.gaps() { " " mark { (mark) } } }
}

fn title(column: &Column, cause: Cause) -> Markup {
    match cause {
        Cause::Bug(id) => {
            let bug = column.report.bugs.get(id).or(column.report.other_bugs.get(id));
            prose(&bug.map(Bug::heading).unwrap_or_default())
        }
        Cause::Rule(rule) => html! { "Breaks " code { (printable(rule)) } },
        Cause::Error => html! { "Crashes, hangs and errors" },
    }
}

pub(super) fn link_to_cause(column: &Column, cause: Cause) -> Markup {
    html! { a href={"#" (address::of_cause(&column.anchor, cause))} { (title(column, cause)) } }
}

pub(super) fn view(column: &Column) -> Markup {
    let (report, bugs) = (column.report, column.bugs());
    let counts = report.summary;
    let skipped = report.cases.iter().filter(|case| case.message.is_some() && !is_a_failure(case));
    html! {
        section.view.engine id=(column.anchor) tabindex="-1" {
            (trail(column, "/bugs"))
            h2 { (printable(&column.title())) }
            p.note {
                "Setup: " (printable(&without_folders(&column.conditions()))) ". Judged by logitmus "
                (printable(&report.suite.version))
                @if let Some(file) = &column.file { ", in the report " (printable(file)) } "."
            }
            p {
                "Cases: " (counts.pass) " passed, " (counts.fail) " failed, " (counted(counts.error, "error"))
                ", " (counts.unsupported) " unsupported."
            }
            @for caveat in column.caveats() { p.caveat { (printable(&caveat)) } }
            @if column.unexplained().next().is_some() { h3 { "Failures that no known bug explains" } }
            @for (cause, cases) in column.unexplained() {
                article.card id=(address::of_cause(&column.anchor, *cause)) tabindex="-1" {
                    (owner(column))
                    h4 { (link_to_cause(column, *cause)) }
                    @if let Cause::Rule(rule) = cause { p { (Topic::Rule(rule).description()) } }
                    (examples(column, cases, None))
                }
            }
            @if !bugs.is_empty() { h3 { (counted(bugs.len(), "known bug")) } }
            @for (id, bug, cases) in &bugs { (known_bug(column, id, bug, cases)) }
            @if !departures(&report.judged_under).is_empty() {
                h3 { "Choices" }
                p.note { "Conforming engines differ in these. None is a bug." }
                (choices::list(&report.judged_under, |_| true))
            }
            (reasons(skipped, None))
        }
    }
}

/// A link to a card opens far below the engine's heading, so that card names the engine.
fn owner(column: &Column) -> Markup {
    html! { p.owner { a href={"#" (column.anchor)} { (printable(&column.title())) } } }
}

/// The features that a cause belongs to.
pub(super) fn features<'a>(column: &Column<'a>, cause: Cause<'a>) -> Vec<Topic<'static>> {
    let is_used = |id| column.features_of.get(&cause).is_some_and(|ids| ids.contains(id));
    FEATURES.iter().filter(|feature| is_used(feature.id)).map(Topic::Feature).collect()
}

fn known_bug<'a>(column: &Column<'a>, id: &'a str, bug: &Bug, cases: &[&CaseReport]) -> Markup {
    let features = features(column, Cause::Bug(id));
    html! {
        article.card.bug id=(address::of_cause(&column.anchor, Cause::Bug(id))) tabindex="-1" {
            (owner(column))
            h4 { (link_to_cause(column, Cause::Bug(id))) }
            dl {
                @for (label, fact) in bug.facts() {
                    dt { (label) }
                    dd {
                        @if label == "upstream" && fact.starts_with("https://") {
                            a href=(printable(fact)) rel="noreferrer" { (printable(fact)) }
                        } @else { (prose(fact)) }
                    }
                }
                @if !features.is_empty() {
                    dt { "shows with" }
                    dd.links {
                        @for &feature in &features {
                            a href={"#" (address::of_topic(&column.anchor, feature))} { (feature.title()) }
                            " "
                        }
                    }
                }
            }
            @if cases.is_empty() {
                p.note {
                    "No case of this run shows it. " (prose(bug.not_shown.as_deref().unwrap_or_default()))
                }
            }
            (examples(column, cases, bug.example.as_deref()))
        }
    }
}

/// The case that the baseline names, or else one with a picture.
pub(super) fn plainest<'a>(cases: &[&'a CaseReport], example: Option<&str>) -> Option<&'a CaseReport> {
    cases.iter().copied().min_by_key(|case| (Some(&*case.id) != example, case.picture.is_none()))
}

fn examples(column: &Column, cases: &[&CaseReport], example: Option<&str>) -> Markup {
    html! {
        @if let Some(case) = plainest(cases, example) { p { "See it fail: " (failure::link(column, case)) } }
        @if cases.len() > 1 {
            details {
                summary { "All " (cases.len()) " cases" }
                ul { @for case in cases { li { (failure::link(column, case)) } } }
            }
        }
    }
}

/// Why these cases tested nothing, or not this `rule`; the commonest reason first.
pub(super) fn reasons<'a>(cases: impl Iterator<Item = &'a CaseReport>, rule: Option<&str>) -> Markup {
    let reasons = commonest(cases.map(|case| case.why_untested(rule)));
    let (shown, rest) = reasons.split_at(reasons.len().min(MOST_REASONS));
    let others: usize = rest.iter().map(|(_, count)| count).sum();
    html! {
        @if !shown.is_empty() {
            h3 { "Not tested" }
            dl.reasons {
                @for (why, count) in shown {
                    dt { (counted(*count, "case")) } dd { (shortened(&without_folders(why), 300)) }
                }
                @if others > 0 {
                    dt { (counted(others, "case")) } dd { (counted(rest.len(), "other reason")) }
                }
            }
        }
    }
}
