//! An output without token ids is judged as it would be with them.

use std::fmt::Write;

use logitmus::request::{Hex, Text};
use logitmus::{Profile, Request};
use logitmus_fixtures::Case;
use logitmus_planted::{Engine, Fault, Habits};
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::Runner;

use crate::bench::CASES;

/// The small cases of `generate`, each asking for text. A token that has no spelling is spelled by its id.
fn cases() -> Vec<Case> {
    let with_text = |case: &Case| {
        let Some(Request::Generate(mut request)) = case.request.clone() else { return None };
        let size = request.model.vocab_size;
        let is_small = size * request.prompts.len() * request.count * request.max_new_tokens <= 1 << 13;
        request
            .vocabulary
            .get_or_insert_with(|| (0..size.min(1 << 13)).map(|id| Hex(format!("{id};").into())).collect());
        request.text.get_or_insert_with(Text::default);
        is_small.then(|| Case { request: Some(Request::Generate(request)), ..case.clone() })
    };
    CASES.iter().filter_map(with_text).collect()
}

fn reports(engine: Engine, cases: &[Case]) -> impl Iterator<Item = CaseReport> {
    let mut runner = Runner::greet(engine.behind_a_server(), None).unwrap();
    cases.iter().map(move |case| runner.run(case).report)
}

#[test]
fn a_correct_engine_passes() {
    let cases = cases();
    let reports = Vec::from_iter(reports(Engine::lawful(Profile::default(), Habits::default()), &cases));
    let failed = Vec::from_iter(reports.iter().filter(|it| it.is_fault()).map(|it| (&it.id, &it.findings)));
    assert!(failed.is_empty(), "{failed:#?}");
    let passed = reports.iter().filter(|it| it.verdict == Verdict::Pass).count();
    assert!(passed > 200 && passed * 10 > cases.len() * 9, "{passed} of {}", cases.len());
}

/// For each injected bug, what the first case that fails says, among those that cite its rule.
#[test]
fn each_bug_is_explained() {
    let (cases, mut text) = (cases(), String::new());
    for fault in Fault::all().filter(|fault| fault.ops.contains(&"generate")) {
        let mut citing = cases.clone();
        citing.retain(|case| case.rules.iter().any(|rule| rule.id() == fault.rule));
        let Some(report) = reports(Engine::with_fault(fault), &citing).find(|it| !it.findings.is_empty())
        else {
            continue;
        };
        let (name, first) = (fault.name(), &report.findings[0]);
        let instead = if first.rule == fault.rule { String::new() } else { format!(", NOT {}", fault.rule) };
        let _ = writeln!(text, "{name} in {}: {}{instead}, at {}", report.id, first.rule, first.place);
        let _ = writeln!(text, "  expected {}\n  saw      {}", first.expected, first.saw);
        first.cause.iter().for_each(|cause| _ = writeln!(text, "  cause    {cause}"));
    }
    insta::assert_snapshot!("explanations", text);
}
