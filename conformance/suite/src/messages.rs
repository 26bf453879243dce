//! A run's results, as a terminal shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::baseline::Difference;
use crate::report::{CaseReport, Report, Verdict};
use crate::{budget, show};

/// How many reasons for skipping are listed.
const MOST_REASONS: usize = 12;

/// A case that failed: the rule, the first place that differs, the likely cause, and how to repeat it.
pub fn failure(case: &CaseReport, repeat: &str) -> String {
    findings(case) + &show::inert(&format!("  repeat: {repeat}\n"))
}

pub fn findings(case: &CaseReport) -> String {
    let mut text = String::new();
    if case.verdict == Verdict::Error {
        let _ = writeln!(text, "ERROR {}", case.id);
        for line in case.message.iter().flat_map(|message| message.lines()) {
            let _ = writeln!(text, "  {line}");
        }
    }
    for (index, finding) in case.findings.iter().enumerate() {
        let heading = if index == 0 { format!("FAIL {}   rule", case.id) } else { "  and rule".into() };
        let [rule, place, expected, saw] =
            [&finding.rule, &finding.place, &finding.expected, &finding.saw].map(|part| show::line(part));
        let indent = " ".repeat(place.chars().count());
        let cause = finding
            .cause
            .as_ref()
            .map(|cause| format!("   {}", cause.replace('\n', " ")))
            .unwrap_or_default();
        let _ = writeln!(text, "{heading} {rule}");
        let _ = writeln!(text, "  {place}   expected {expected}");
        let _ = writeln!(text, "  {indent}        saw {saw}{cause}");
    }
    if let Some(retry) = &case.retry {
        let _ = writeln!(text, "  {}", show::line(&retry.message));
    }
    show::inert(&text)
}

pub fn difference(case: &CaseReport, difference: &Difference, repeat: &str) -> String {
    let id = &case.id;
    show::inert(&match difference {
        Difference::NewFailure => format!("NEW FAILURE, not in the baseline\n{}", failure(case, repeat)),
        Difference::ChangedFailure { was, now } => {
            let (was, now) = (show::line(was), show::line(now));
            format!("CHANGED FAILURE\n  was: {was}\n  now: {now}\n{}", failure(case, repeat))
        }
        Difference::UnexpectedPass => {
            format!("UNEXPECTED PASS {id}\n  it passes more than the baseline says\n")
        }
        Difference::LostCapability(why) => format!("LOST CAPABILITY {id}\n  {}\n", show::line(why)),
    })
}

/// What was skipped, which rules were left untested, and the counts.
pub fn summary(report: &Report, seconds: Option<f64>) -> String {
    let mut text = String::new();
    let mut skipped: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for case in report.cases.iter().filter(|case| case.verdict == Verdict::Unsupported) {
        skipped.entry(case.message.as_deref().unwrap_or_default()).or_default().push(&case.id);
    }
    let mut reasons = Vec::from_iter(skipped);
    reasons.sort_by_key(|(_, ids)| std::cmp::Reverse(ids.len()));
    for (why, ids) in reasons.iter().take(MOST_REASONS) {
        let others = if ids.len() > 1 { format!(" and {} more", ids.len() - 1) } else { String::new() };
        let _ = writeln!(text, "skipped {}{others}: {}", ids[0], why.lines().next().unwrap_or_default());
    }
    if let Some(hidden @ 1..) = reasons.len().checked_sub(MOST_REASONS) {
        let _ = writeln!(text, "skipped for {hidden} other reasons, which --report lists");
    }

    let untested = report.cases.iter().flat_map(CaseReport::not_tested);
    let mut named = BTreeSet::new();
    for (rule, why) in
        untested.filter(|(rule, _)| named.insert(*rule) && !report.cases.iter().any(|case| case.tests(rule)))
    {
        let _ = writeln!(text, "untested {rule}: {}", show::line(why));
    }
    for shortfall in budget::shortfalls(report) {
        let _ = writeln!(text, "reduced power: {shortfall}");
    }
    if let unasked @ 2.. = report.cases.iter().filter(|case| case.never_reached_the_engine()).count() {
        let _ = writeln!(
            text,
            "{unasked} of the errors are cases that never reached the engine; the first says why"
        );
    }
    let counts = report.summary;
    let time = seconds.map(|seconds| format!(", in {seconds:.1} s")).unwrap_or_default();
    let _ = writeln!(
        text,
        "{} passed, {} failed, {} unsupported, {} errors{time}",
        counts.pass, counts.fail, counts.unsupported, counts.error
    );
    show::inert(&text)
}
