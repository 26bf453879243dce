//! The end of a run in a terminal: what failed, what was not tested, and the counts.

use std::collections::BTreeSet;

use logitmus_suite::report::{CaseReport, Report, Standing, Verdict, commonest};
use logitmus_suite::{budget, show};

use super::causes::{Cause, counted, grouped};

pub(crate) fn text(report: &Report, shows_untested: bool, seconds: Option<f64>) -> String {
    let mut lines = failures(report);
    let untested = Untested::of(report);
    lines.extend(if shows_untested { untested.in_full() } else { Vec::from_iter(untested.in_a_line()) });
    if let unasked @ 2.. = report.cases.iter().filter(|case| case.never_reached_the_engine()).count() {
        lines.push(format!(
            "{unasked} of the errors are cases that never reached the engine; the first says why"
        ));
    }
    let counts = report.summary;
    let time = seconds.map(|seconds| format!(", in {seconds:.1} s")).unwrap_or_default();
    lines.push(format!(
        "{} passed, {} failed, {} unsupported, {} errors{time}",
        counts.pass, counts.fail, counts.unsupported, counts.error
    ));
    lines.iter().map(|line| show::line(line) + "\n").collect()
}

fn failures(report: &Report) -> Vec<String> {
    let line = |(cause, cases): (Cause, Vec<&CaseReport>)| {
        let is_known = |case: &CaseReport| matches!(case.baseline, Some(Standing::Known(_)));
        let example = match cases.iter().find(|case| !is_known(case)) {
            Some(case) if cases.len() == 1 => format!("in {}", case.id),
            Some(case) => format!("first in {}", case.id),
            None => "all in the baseline".into(),
        };
        let what = match cause {
            Cause::Bug(id) => format!("known bug: {}", report.bugs[id].heading()),
            Cause::Rule(rule) => format!("{rule}, {example}"),
            Cause::Error => format!("crash, hang or error, {example}"),
        };
        format!("{:6}  {what}", cases.len())
    };
    let lines = Vec::from_iter(grouped(report, &report.cases).into_iter().map(line));
    if lines.is_empty() {
        return lines;
    }
    [vec!["Failing cases, by bug or rule:".into()], lines, vec![String::new()]].concat()
}

struct Untested<'a> {
    report: &'a Report,
    skipped: Vec<&'a CaseReport>,
    /// Those that a case left untested, and that no other tested.
    rules: BTreeSet<&'a String>,
}

impl<'a> Untested<'a> {
    fn of(report: &'a Report) -> Self {
        let skipped = report.cases.iter().filter(|case| case.verdict == Verdict::Unsupported).collect();
        let mut rules =
            BTreeSet::from_iter(report.cases.iter().flat_map(|case| case.not_tested().into_keys()));
        rules.retain(|rule| !report.cases.iter().any(|case| case.tests(rule)));
        Self { report, skipped, rules }
    }

    fn reasons(&self) -> Vec<(&'a str, usize)> {
        commonest(self.skipped.iter().map(|case| case.why_untested(None)))
    }

    fn in_a_line(&self) -> Option<String> {
        let cases = self.reasons().first().map(|&(why, count)| match self.skipped.len() {
            all if all == count => format!("{} ({why})", counted(all, "case")),
            all => format!("{all} cases ({count} of them: {why})"),
        });
        let rules = self.rules.first().map(|first| match self.rules.len() - 1 {
            0 => format!("the rule {first}"),
            others => format!("{first} and {}", counted(others, "more rule")),
        });
        let is_reduced = !budget::shortfalls(self.report).is_empty();
        let power = is_reduced.then(|| "small errors in sampling (reduced power)".into());
        let parts = Vec::from_iter([cases, rules, power].into_iter().flatten());
        (!parts.is_empty())
            .then(|| format!("Not tested: {}. --show-untested has the details.", parts.join("; ")))
    }

    fn in_full(&self) -> Vec<String> {
        let skipped = self.reasons().into_iter().filter_map(|(why, count)| {
            let first = self.skipped.iter().find(|case| case.why_untested(None) == why)?;
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            Some(format!("skipped {}{others}: {why}", first.id))
        });
        // The reasons of skipped cases are listed already.
        let rules = self.rules.iter().filter_map(|rule| {
            let reasons = self.report.cases.iter().filter_map(|case| case.not_tested().remove(rule));
            Some(format!("untested {rule}: {}", commonest(reasons).first()?.0))
        });
        let power = budget::shortfalls(self.report).into_iter().map(|it| format!("reduced power: {it}"));
        skipped.chain(rules).chain(power).collect()
    }
}
