//! A cell of a table, and the view that says why it is in its state.

use std::collections::BTreeSet;

use logitmus_suite::report::CaseReport;
use logitmus_suite::show::printable;
use maud::{Markup, html};

use super::column::Column;
use super::tally::{State, Tally, is_incidental};
use super::text::prose;
use super::{Topic, address, choices, engine, failure};
use crate::reports::causes::{Cause, counted, grouped};

pub(super) fn badge(column: &Column, topic: Topic, tally: &Tally) -> Markup {
    let state = tally.state();
    // The bar: up to here the cases fail, and up to there they were tested.
    let percent = |count: usize| (100 * count).div_ceil(tally.total().max(1));
    let [failed, tested] = [tally.failures.len(), tally.failures.len() + tally.passes].map(percent);
    let bar = (tested > 0).then(|| format!("--f:{failed}%;--t:{tested}%"));
    html! {
        td {
            a class=(state.class()) href={"#" (address::of_topic(&column.anchor, topic))} style=[bar] {
                span { (column.name()) (engine::marks(column)) " " }
                b { (state.sign()) (state.word()) }
                @if let Some(share) = tally.share() { " " small { (share) } }
            }
        }
    }
}

pub(super) fn view<'a>(column: &Column<'a>, topic: Topic, tally: &Tally<'a>) -> Markup {
    html! {
        section.view id=(address::of_topic(&column.anchor, topic)) tabindex="-1" {
            (engine::trail(column, &address::of_topic("", topic)))
            h2 { (printable(topic.title())) " in " (column.name()) }
            p.note { (topic.description()) }
            @if let Some(hidden) = tally.hidden {
                @let groups = grouped(column.report, tally.untested.iter().copied());
                (hidden.explanation(&tally.untested))
                ul.causes { @for (cause, cases) in groups { (failures(column, cause, &cases)) } }
            } @else { (outcome(column, topic, tally)) }
        }
    }
}

fn outcome<'a>(column: &Column<'a>, topic: Topic, tally: &Tally<'a>) -> Markup {
    let rule = if let Topic::Rule(id) = topic { Some(id) } else { None };
    let groups = grouped(column.report, tally.failures.iter().copied());
    let (incidental, own): (Vec<_>, Vec<_>) =
        groups.iter().partition(|(cause, _)| is_incidental(column, *cause, topic));
    let parts = [("What fails", own), ("Bugs of other features that show here", incidental)];
    html! {
        p {
            @match tally.total() {
                0 => {
                    "Untested: none of its cases was run."
                    @if column.is_a_server() { " A server gets only the cases that HTTP can express." }
                }
                total => {
                    "Of " (counted(total, "case")) ": " (tally.failures.len()) " fail, " (tally.passes)
                    " pass, "
                    (tally.untested.len()) " not tested."
                }
            }
        }
        @for (heading, groups) in parts {
            @if !groups.is_empty() {
                h3 { (heading) }
                ul.causes { @for (cause, cases) in groups { (failures(column, *cause, cases)) } }
            }
        }
        @if let Some(rule) = rule.filter(|_| tally.state() == State::Choice) {
            (by_choice(column, rule, &tally.by_choice))
        }
        (engine::reasons(tally.untested.iter().copied(), rule))
    }
}

fn failures(column: &Column, cause: Cause, cases: &[&CaseReport]) -> Markup {
    let bug = if let Cause::Bug(id) = cause { column.report.bugs.get(id) } else { None };
    let example = engine::plainest(cases, bug.and_then(|bug| bug.example.as_deref()));
    html! {
        li {
            (engine::link_to_cause(column, cause))
            @if let Some(happens) = bug.and_then(|bug| bug.happens.as_ref()) { ". " (prose(happens)) }
            p.note {
                (counted(cases.len(), "case")) (if cases.len() > 1 { ", such as " } else { ": " })
                @if let Some(case) = example { (failure::link(column, case)) }
            }
        }
    }
}

fn by_choice(column: &Column, rule: &str, cases: &[&CaseReport]) -> Markup {
    let relied_on = BTreeSet::from_iter(cases.iter().filter_map(|case| case.by_choice.get(rule)).flatten());
    html! {
        h3 { "Choices" }
        p {
            "In " (counted(cases.len(), "case")) ", the answer is right under the engine's profile, "
            "and would be wrong under the reference. "
            @if relied_on.is_empty() {
                "No single choice accounts for that; " a href={"#" (column.anchor)} { "see them all" } "."
            }
        }
        (choices::list(&column.report.judged_under, |choice| relied_on.contains(choice)))
    }
}
