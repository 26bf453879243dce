//! What changed between two runs. The older is taken as a baseline for the newer.

use std::collections::BTreeMap;

use anyhow::ensure;
use logitmus_suite::baseline::{Baseline, Difference, conditions};
use logitmus_suite::report::{CaseReport, Report, Verdict, departures};
use logitmus_suite::show;

/// Cases that only one report has are named up to this many, unless they fail.
const MOST_UNPAIRED: usize = 10;

pub(crate) struct Comparison {
    pub text: String,
    pub is_worse: bool,
}

/// What only one report recorded cannot be compared, so it is dropped from both.
fn on_equal_terms(mut reports: [Report; 2]) -> [Report; 2] {
    let any = |is_so: fn(&CaseReport) -> bool| reports.iter().flat_map(|report| &report.cases).any(is_so);
    let lacks_checked = any(|case| case.verdict == Verdict::Pass && case.checked.is_none());
    let lacks_whole = any(|case| case.returned.has_only_format_1());
    for case in reports.iter_mut().flat_map(|report| &mut report.cases) {
        if lacks_checked {
            *case = case.in_first_release_terms();
        }
        case.returned.whole.take_if(|_| lacks_whole);
    }
    reports
}

pub(crate) fn compare(old: Report, new: Report) -> anyhow::Result<Comparison> {
    let [old, new] = &on_equal_terms([old, new]);
    let mut baseline = Baseline::default();
    baseline.update(old, &[]);
    let mut unpaired: BTreeMap<&str, &CaseReport> = old.cases.iter().map(|case| (&*case.id, case)).collect();
    let (mut worse, mut better, mut added, mut same) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut has_judged = false;
    for case in &new.cases {
        let Some(before) = unpaired.remove(&*case.id) else {
            added.push(case);
            continue;
        };
        has_judged |= [before, case].iter().any(|it| it.verdict != Verdict::Unsupported);
        let change = format!("{}   {} -> {}", case.id, state(before), state(case));
        match baseline.compare(case) {
            None => same += 1,
            Some(Difference::UnexpectedPass) => better.push(format!("BETTER {change}\n")),
            Some(Difference::NewFailure) => {
                worse.push(format!("WORSE {change}\n  {}\n", show::line(&headline(case))))
            }
            Some(difference) => {
                worse.push(format!("WORSE {change}\n  {}\n", show::line(&difference.to_string())))
            }
        }
    }
    ensure!(has_judged, "nothing was compared: the reports share no case that either of them judged");

    let removed = Vec::from_iter(unpaired.into_values());
    let mut text = format!("old: {}\nnew: {}\n", describe(old), describe(new));
    if departures(&old.judged_under) != departures(&new.judged_under) {
        text += "The profiles differ, so the right answers may too.\n";
    }
    let [was, now] = [old, new].map(|report| conditions::of(&report.greeting, &report.judged_under));
    text.extend(conditions::changes(&was, &now).iter().map(|change| format!("{change}\n")));
    if old.suite.corpus != new.suite.corpus {
        text += "The suites differ, so a case may have changed.\n";
    }
    let sections = [worse.concat(), better.concat(), only_in("NEW", &added), only_in("OLD", &removed)];
    text.extend(sections.iter().filter(|lines| !lines.is_empty()).map(|lines| format!("\n{lines}")));
    text += &format!(
        "\n{} worse, {} better, {same} the same, {} only in the new, {} only in the old\n",
        worse.len(),
        better.len(),
        added.len(),
        removed.len()
    );
    Ok(Comparison { text, is_worse: !worse.is_empty() })
}

fn describe(report: &Report) -> String {
    let profile = show::line(&report.judged_under.name);
    format!("{} under the profile {profile}, {} cases", report.title(), report.cases.len())
}

fn state(case: &CaseReport) -> String {
    let join = |rules: Vec<&str>| rules.join(", ");
    match case.verdict {
        Verdict::Pass if case.not_tested().is_empty() => "pass".into(),
        Verdict::Pass => {
            format!("pass without {}", join(case.not_tested().into_keys().map(String::as_str).collect()))
        }
        Verdict::Fail => format!("fail ({})", join(case.findings.iter().map(|it| &*it.rule).collect())),
        Verdict::Unsupported => "unsupported".into(),
        Verdict::Error => "error".into(),
    }
}

fn headline(case: &CaseReport) -> String {
    match case.findings.first() {
        Some(finding) => format!("{}: expected {}, saw {}", finding.place, finding.expected, finding.saw),
        None => case.message.iter().flat_map(|message| message.lines().next()).collect(),
    }
}

fn only_in(side: &str, cases: &[&CaseReport]) -> String {
    let (faults, others): (Vec<&CaseReport>, Vec<_>) = cases.iter().partition(|case| case.is_fault());
    let named = faults.iter().chain(others.iter().take(MOST_UNPAIRED));
    let rest = (others.len() > MOST_UNPAIRED)
        .then(|| format!("and {} more that do not fail\n", others.len() - MOST_UNPAIRED));
    named.map(|case| format!("ONLY IN THE {side} {}   {}\n", case.id, state(case))).chain(rest).collect()
}
