//! A report as JUnit XML. What a baseline excuses is skipped, and what it objects to fails.

use std::collections::BTreeMap;

use logitmus_suite::messages;
use logitmus_suite::report::{CaseReport, Report, Standing, Verdict};
use logitmus_suite::show::printable;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

/// The suite of whatever fails a run and is no case.
const WHOLE_RUN: &str = "run";

fn status(case: &CaseReport) -> (TestCaseStatus, String) {
    let message = case.message.as_deref().unwrap_or_default();
    let kind = if case.verdict == Verdict::Error { NonSuccessKind::Error } else { NonSuccessKind::Failure };
    let (failed, skipped) = (TestCaseStatus::non_success(kind), TestCaseStatus::skipped());
    match (&case.baseline, case.verdict) {
        (Some(Standing::Differs(how)), _) => (failed, how.clone()),
        (_, Verdict::Pass) => (TestCaseStatus::success(), String::new()),
        (_, Verdict::Unsupported) => (skipped, format!("unsupported: {message}")),
        (Some(Standing::Known(reason)), _) => (skipped, format!("known failure: {reason}")),
        (Some(Standing::HeldBack(how)), _) => (skipped, format!("held back: {how}")),
        (None, _) => {
            (failed, case.findings.first().map_or(message.into(), |it| format!("breaks {}", it.rule)))
        }
    }
}

fn details(report: &Report, case: &CaseReport) -> String {
    if case.is_fault() {
        let mut text =
            messages::failure(case, &report.repeat_command(case).unwrap_or_else(|| case.repeat_hint()));
        for bug in report.bugs_of(case) {
            text += &format!("known bug: {}\n", bug.heading());
            text.extend(bug.facts().map(|(label, fact)| format!("  {label}: {fact}\n")));
        }
        text
    } else {
        case.not_tested().iter().map(|(rule, why)| format!("untested {rule}: {why}\n")).collect()
    }
}

fn test(name: &str, status: TestCaseStatus, message: &str, details: &str) -> TestCase {
    let mut test = TestCase::new(printable(name), status);
    test.status.set_message(printable(message.lines().next().unwrap_or_default()));
    match test.status {
        _ if details.is_empty() => {}
        TestCaseStatus::Success { .. } => test.system_out = Some(printable(details).into()),
        _ => _ = test.status.set_description(printable(details)),
    }
    test
}

pub(crate) fn render(report: &Report) -> anyhow::Result<String> {
    let mut areas = BTreeMap::<&str, Vec<TestCase>>::new();
    for case in &report.cases {
        let (area, (status, message)) = (case.id.split('/').next().unwrap_or_default(), status(case));
        areas.entry(area).or_default().push(test(&case.id, status, &message, &details(report, case)));
    }
    let interruption = report.interrupted.then_some("INTERRUPTED\n  some cases were not run");
    for objection in report.objections.iter().map(String::as_str).chain(interruption) {
        let (name, why) = objection.split_once('\n').unwrap_or((objection, ""));
        let failed = TestCaseStatus::non_success(NonSuccessKind::Failure);
        areas.entry(WHOLE_RUN).or_default().push(test(name, failed, why.trim(), ""));
    }

    let mut document = quick_junit::Report::new(format!("logitmus: {}", printable(&report.title())));
    for (area, tests) in areas {
        // With the engine's name, the results of several engines stay apart in one CI job.
        let class = printable(&format!("{}.{area}", report.greeting.engine.name));
        let mut suite = TestSuite::new(&class);
        for mut test in tests {
            test.set_classname(&class);
            suite.add_test_case(test);
        }
        document.add_test_suite(suite);
    }
    Ok(document.to_string()?)
}
