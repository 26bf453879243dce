//! A report as JUnit XML. What a baseline excuses is skipped, and what it objects to fails.

use std::collections::BTreeMap;

use logitmus_suite::messages;
use logitmus_suite::report::{CaseReport, Report, Standing, Verdict};
use logitmus_suite::show::printable;
use maud::{Markup, PreEscaped, html};

/// The suite of whatever fails a run and is no case.
const WHOLE_RUN: &str = "run";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Failure,
    Error,
    Skipped,
}

struct Test<'a> {
    name: &'a str,
    /// With its message. None for a pass.
    outcome: Option<(Kind, String)>,
    details: String,
}

fn test(case: &CaseReport) -> Test<'_> {
    let message = case.message.as_deref().unwrap_or_default();
    let fault = if case.verdict == Verdict::Error { Kind::Error } else { Kind::Failure };
    let outcome = match (&case.baseline, case.verdict) {
        (Some(Standing::Differs(how)), _) => Some((fault, how.clone())),
        (_, Verdict::Pass) => None,
        (_, Verdict::Unsupported) => Some((Kind::Skipped, format!("unsupported: {message}"))),
        (Some(Standing::Known(reason)), _) => Some((Kind::Skipped, format!("known failure: {reason}"))),
        (Some(Standing::HeldBack(how)), _) => Some((Kind::Skipped, format!("held back: {how}"))),
        (None, _) => {
            Some((fault, case.findings.first().map_or(message.into(), |it| format!("breaks {}", it.rule))))
        }
    };
    let details = if case.is_fault() {
        messages::failure(case, &case.repeat_hint())
    } else {
        case.untested.iter().map(|(rule, why)| format!("untested {rule}: {why}\n")).collect()
    };
    Test { name: &case.id, outcome, details }
}

fn count(tests: &[Test], kind: Kind) -> usize {
    tests.iter().filter(|test| test.outcome.as_ref().is_some_and(|(its, _)| *its == kind)).count()
}

pub(crate) fn render(report: &Report) -> String {
    let mut suites = BTreeMap::<&str, Vec<Test>>::new();
    for case in &report.cases {
        suites.entry(case.id.split('/').next().unwrap_or_default()).or_default().push(test(case));
    }
    let interruption = report.interrupted.then_some("INTERRUPTED\n  some cases were not run");
    for objection in report.objections.iter().map(String::as_str).chain(interruption) {
        let (name, why) = objection.split_once('\n').unwrap_or((objection, ""));
        let outcome = Some((Kind::Failure, why.trim().to_owned()));
        suites.entry(WHOLE_RUN).or_default().push(Test { name, outcome, details: String::new() });
    }

    let total = |kind| suites.values().map(|tests| count(tests, kind)).sum::<usize>();
    let document = html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#)) "\n"
        testsuites name={"logitmus: " (printable(&report.title()))} tests=(suites.values().flatten().count())
            failures=(total(Kind::Failure)) errors=(total(Kind::Error)) skipped=(total(Kind::Skipped)) {
            @for (area, tests) in &suites {
                // With the engine's name, the results of several engines stay apart in one CI job.
                @let class = printable(&format!("{}.{area}", report.greeting.engine.name));
                "\n"
                testsuite name=(class) tests=(tests.len()) failures=(count(tests, Kind::Failure))
                    errors=(count(tests, Kind::Error)) skipped=(count(tests, Kind::Skipped)) {
                    @for test in tests { "\n" testcase classname=(class) name=(printable(test.name)) { (body(test)) } }
                }
            }
        }
    };
    document.into_string() + "\n"
}

fn body(test: &Test) -> Markup {
    let details = printable(&test.details);
    let headline = |message: &str| printable(message.lines().next().unwrap_or_default());
    match &test.outcome {
        Some((Kind::Failure, message)) => html! { failure message=(headline(message)) { (details) } },
        Some((Kind::Error, message)) => html! { error message=(headline(message)) { (details) } },
        Some((Kind::Skipped, message)) => html! { skipped message=(headline(message)) { (details) } },
        None => html! { @if !details.is_empty() { system-out { (details) } } },
    }
}
