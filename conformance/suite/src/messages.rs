//! A run's results, as a terminal shows them.

use std::fmt::Write;

use crate::baseline::Difference;
use crate::report::{CaseReport, Verdict};
use crate::show;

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
