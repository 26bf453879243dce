//! The view of a case that fails: what each engine got wrong, how to repeat it, and the input.

use std::collections::BTreeMap;

use logitmus_fixtures::profiles;
use logitmus_suite::judge::Finding;
use logitmus_suite::report::{CaseReport, Standing};
use logitmus_suite::show::printable;
use maud::{Markup, html};

use super::catalogue::{Source, failed_request};
use super::column::Column;
use super::text::{prose, without_folders};
use super::{Matrix, Topic, address, engine, input, svg};
use crate::reports::causes::{Cause, is_a_failure};

pub(super) fn link(column: &Column, case: &CaseReport) -> Markup {
    html! { a.id href={"#" (address::of_case(&column.anchor, &case.id))} { (printable(&case.id)) } }
}

/// The engines that fail one case share its input, which keeps the page small.
pub(super) fn views(matrix: &Matrix) -> Markup {
    let mut by_id = BTreeMap::<&str, Vec<(&Column, &CaseReport)>>::new();
    for column in &matrix.columns {
        for case in column.report.cases.iter().filter(|case| is_a_failure(case)) {
            by_id.entry(&case.id).or_default().push((column, case));
        }
    }
    html! {
        @for failures in by_id.values() {
            @let source = matrix.catalogue.source(failures[0].1);
            div {
                @for (column, case) in failures { (view(column, case, source)) }
                section.input {
                    h3 { "Input" }
                    @match source {
                        Some(source) => (input::table(&source.case, &Vec::from_iter(failures.iter().map(|it| it.1)))),
                        None => p.note {
                            "This case is not one of the suite's own. To see its input, give "
                            code { "logitmus matrix" } " the run's " code { "--fixtures" }
                            " or " code { "--schemas" } "."
                        },
                    }
                    @if failures.len() > 1 {
                        p.links {
                            "It fails in: "
                            @for (column, case) in failures {
                                a href={"#" (address::of_case(&column.anchor, &case.id))} { (column.name()) }
                                " "
                            }
                        }
                    }
                }
            }
        }
    }
}

fn view(column: &Column, case: &CaseReport, source: Option<&Source>) -> Markup {
    let report = column.report;
    let pictured = case.picture.as_ref().and_then(|it| Some((it, svg::finding_of(it, &case.findings)?)));
    html! {
        section.view id=(address::of_case(&column.anchor, &case.id)) tabindex="-1" {
            (engine::trail(column, "/features"))
            h2 { code { (printable(&case.id)) } }
            @if let Some(purpose) = &case.purpose { p.note { (prose(purpose)) } }
            dl {
                @for cause in Cause::of(report, case).into_iter().filter(|cause| cause.is_a_bug()) {
                    dt { "known bug" } dd { (engine::link_to_cause(column, cause)) }
                }
                @match &case.baseline {
                    Some(Standing::Known(reason)) if case.bugs.is_empty() => {
                        dt { "known failure" } dd { (prose(reason)) }
                    }
                    Some(Standing::HeldBack(_)) => { dt { "baseline" } dd { "held back, as a newer case" } }
                    Some(Standing::Differs(how)) => {
                        dt { "baseline" } dd { (printable(&without_folders(how))) }
                    }
                    _ => {}
                }
                @if let Some(retry) = &case.retry { dt { "on a retry" } dd { (printable(&retry.message)) } }
            }
            @if let Some(message) = &case.message { pre.log { (printable(&without_folders(message))) } }
            @for found in &case.findings {
                div.card.finding {
                    (finding(column, found))
                    @if let Some((picture, _)) = pictured.filter(|(_, of)| *of == found) {
                        (svg::figure(picture, found))
                    }
                }
            }
            (commands(column, case, source))
        }
    }
}

fn finding(column: &Column, finding: &Finding) -> Markup {
    let rule = Topic::Rule(&finding.rule);
    html! {
        p {
            a.id href={"#" (address::of_topic(&column.anchor, rule))} { (printable(&finding.rule)) }
            " " (rule.description())
        }
        dl {
            dt { "where" } dd { (printable(&finding.place)) }
            dt { "expected" } dd { code { (printable(&finding.expected)) } }
            dt { "seen" } dd { code.wrong { (printable(&finding.saw)) } }
            @if let Some(cause) = &finding.cause { dt { "likely cause" } dd { (printable(cause)) } }
        }
    }
}

/// Only a command that works as it stands is shown as one.
fn commands(column: &Column, case: &CaseReport, source: Option<&Source>) -> Markup {
    let (report, profile) = (column.report, &column.report.judged_under);
    let is_shipped = profiles::shipped(&profile.name).is_ok_and(|shipped| shipped == *profile);
    let request = source.and_then(|it| failed_request(case, it.case.before.len() + 1));
    let id = request.map_or(case.id.clone(), |number| format!("{}#{number}", case.id));
    let flags = ["--profile", &profile.name].into_iter().filter(|_| is_shipped);
    let explain = shlex::try_join(["logitmus", "explain", &id].into_iter().chain(flags));
    html! {
        h3 { "Repeat it" }
        @match report.repeat_command(case) {
            Some(command) => pre.command { (printable(&command)) },
            None => p {
                "Add " code { (printable(&shlex::try_join(case.selection()).unwrap_or_default())) }
                " to the flags of the run. " "The report does not have its command; "
                code { "--report-command" } " would add it."
            },
        }
        @if column.is_a_server() { p { "The run prints the request as a " code { "curl" } " command." } }
        @if let Some(command) = explain.ok().filter(|_| source.is_some_and(|it| it.is_built_in)) {
            p { "The right answer" @if !is_shipped { " under the reference profile" } ", step by step:" }
            pre.command { (printable(&command)) }
        }
        @if source.is_some_and(|it| it.corpus != report.suite.corpus) {
            p.note {
                "The run had another set of cases than this page. "
                "The input below is that of the case with the same id."
            }
        }
    }
}
