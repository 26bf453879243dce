//! The matrix as one HTML page. It has no script and loads nothing, and the template escapes every value.

use std::collections::BTreeSet;

use logitmus_protocol::Rule;
use logitmus_suite::report::{CaseReport, PICTURES_PER_RULE, Report, Standing, departures};
use logitmus_suite::show::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Cell, State, caveats, conditions, rules};
use crate::matrix::svg;

/// How many cases a cell names, beyond those that it shows in full.
const MOST_NAMED: usize = 30;

pub(crate) fn html(reports: &[Report]) -> String {
    let rules = rules(reports);
    let area = |rule: &str| rule.split('.').next().unwrap_or_default().to_owned();
    // The rules of every operation come first, and each has an area of its own.
    let general = rules.iter().position(|rule| area(rule) == "beam").unwrap_or(0);
    let group = |index: usize| if index < general { "every operation".into() } else { area(rules[index]) };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "logitmus: conformance matrix" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "logitmus " span { "conformance matrix" } }
                ul.legend {
                    @for state in State::ALL {
                        li { span class={"badge " (state.word())} { (state.word()) } (state.meaning()) }
                    }
                }
                p.note { "A cell counts the cases in its state, of all that bear on the rule. Click one to see why." }
                @for caveat in caveats(reports) { p.caveat { (printable(&caveat)) } }
                table.matrix {
                    thead { tr { th scope="col" { "Rule" } @for report in reports { (heading(report)) } } }
                    tbody {
                        @for (index, rule) in rules.iter().enumerate() {
                            @if index == 0 || group(index) != group(index - 1) {
                                tr.area { th colspan=(reports.len() + 1) { (printable(&group(index))) } }
                            }
                            tr data-rule=(printable(rule)) {
                                th scope="row" { code { (printable(rule)) } small { (statement(rule)) } }
                                @for (column, report) in reports.iter().enumerate() {
                                    (cell(report, rule, &format!("cell-{index}-{column}")))
                                }
                            }
                        }
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn statement(rule: &str) -> &'static str {
    Rule::from_id(rule).map_or("A rule of a newer suite.", Rule::statement)
}

fn heading(report: &Report) -> Markup {
    let (engine, counts) = (&report.greeting.engine, report.summary);
    html! {
        th scope="col" title={"judged by logitmus " (printable(&report.suite.version))} {
            div.engine { b { (printable(&engine.name)) } " " (printable(&engine.version)) }
            small.engine { (printable(&conditions(report))) }
            small.counts {
                span { (counts.pass) " pass," } " " span { (counts.fail + counts.error) " fail," } " "
                span { (counts.unsupported) " unsupported" }
            }
        }
    }
}

fn cell(report: &Report, rule: &str, id: &str) -> Markup {
    let cell = Cell::of(report, rule);
    let state = cell.state();
    html! {
        td {
            button class={"badge " (state.word())} popovertarget=(id) {
                (state.word()) @if let Some(share) = cell.share() { " " small { (share) } }
            }
            section popover id=(id) class=(state.word()) {
                header {
                    h2 { code { (printable(rule)) } " in " (printable(&report.title())) }
                    button.close popovertarget=(id) popovertargetaction="hide" { "Close" }
                }
                p { (statement(rule)) }
                @if state == State::Untested {
                    p.note { "Untested: " (printable(report.why_untested(rule))) "." }
                } @else {
                    p.note {
                        "Cases: " (cell.faults.len()) " fail, " (cell.by_choice.len()) " differ by choice, "
                        (cell.passes) " pass, and " (cell.unsettled) " do not settle this rule."
                    }
                }
                @if state == State::Fail { (faults(report, &cell.faults, rule)) }
                @if state == State::Choice { (choices(report, &cell.by_choice, rule)) }
            }
        }
    }
}

fn faults(report: &Report, cases: &[&CaseReport], rule: &str) -> Markup {
    let mut cases = cases.to_vec();
    // A picture marks a case's first finding, so those that lead with this rule explain it best.
    cases
        .sort_by_key(|case| (case.picture.is_none(), case.findings.first().is_none_or(|it| it.rule != rule)));
    let (shown, rest) = cases.split_at(cases.len().min(PICTURES_PER_RULE));
    let bugs = BTreeSet::from_iter(cases.iter().flat_map(|case| &case.bugs));
    html! {
        @for bug in bugs.into_iter().filter_map(|id| report.bugs.get(id)) {
            dl {
                dt { "known bug" } dd { b { (printable(&bug.heading())) } }
                @for (label, fact) in bug.facts() { dt { (label) } dd { (printable(fact)) } }
            }
        }
        @for (index, case) in shown.iter().enumerate() {
            details open[index == 0] { summary { code { (printable(&case.id)) } } (fault(case)) }
        }
        @if !rest.is_empty() { (named("Also", rest)) }
    }
}

fn fault(case: &CaseReport) -> Markup {
    html! {
        @if let Some(purpose) = &case.purpose { p.note { (printable(purpose)) } }
        @if let Some(picture) = &case.picture { (svg::figure(picture)) }
        @for finding in &case.findings {
            dl {
                dt { "rule" } dd { code { (printable(&finding.rule)) } " at " (printable(&finding.place)) }
                dt { "expected" } dd { code { (printable(&finding.expected)) } }
                dt { "saw" } dd { code.wrong { (printable(&finding.saw)) } }
                @if let Some(cause) = &finding.cause { dt { "likely cause" } dd { (printable(cause)) } }
            }
        }
        @if let Some(message) = &case.message { pre { (printable(message)) } }
        dl {
            @match &case.baseline {
                Some(Standing::Known(reason)) => { dt { "known failure" } dd { (printable(reason)) } }
                Some(Standing::HeldBack(_)) => { dt { "baseline" } dd { "held back, as a newer case" } }
                Some(Standing::Differs(how)) => { dt { "baseline" } dd { (printable(how)) } }
                None => {}
            }
            dt { "repeat" } dd { code { (printable(&case.repeat_hint())) } }
        }
    }
}

fn choices(report: &Report, cases: &[&CaseReport], rule: &str) -> Markup {
    let relied_on: BTreeSet<&String> =
        cases.iter().filter_map(|case| case.by_choice.get(rule)).flatten().collect();
    html! {
        p { "These replies are right under the engine's profile, and would not be under the reference. They rest on:" }
        ul {
            @for (choice, value) in departures(&report.judged_under) {
                @if relied_on.is_empty() || relied_on.contains(&choice) { li { code { (choice) " = " (value) } } }
            }
        }
        (named("Cases", cases))
    }
}

fn named(title: &str, cases: &[&CaseReport]) -> Markup {
    html! {
        p.note.ids {
            (title) ": "
            @for case in cases.iter().take(MOST_NAMED) { code { (printable(&case.id)) } " " }
            @if cases.len() > MOST_NAMED { "and " (cases.len() - MOST_NAMED) " more" }
        }
    }
}
