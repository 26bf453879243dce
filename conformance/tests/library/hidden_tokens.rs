//! An output without token ids is judged as it would be with them.

use std::fmt::Write;

use logitmus::profile::OutputChoices;
use logitmus::reply::{Finish, GenerateAnswer, Logprob, LogprobEntry, Output};
use logitmus::request::{Hex, Text};
use logitmus::{Answer, Profile, Reply, Request};
use logitmus_fixtures::Case;
use logitmus_planted::{Engine, Fault, Habits};
use logitmus_suite::judge::Judgement;
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::Runner;

use crate::bench::{self, CASES};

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
    CASES.iter().filter(|case| case.before.is_empty()).filter_map(with_text).collect()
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

/// For each injected bug, what the first case that fails says, among the written ones that cite its rule.
#[test]
fn each_bug_is_explained() {
    let (cases, mut text) = (cases(), String::new());
    for fault in Fault::all().filter(|fault| fault.ops.contains(&"generate")) {
        let mut citing = cases.clone();
        citing.retain(|case| {
            case.rules.iter().any(|rule| rule.id() == fault.rule) && !case.id.contains("/crossed/")
        });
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

/// The findings for one output of a case's request, each as its rule and its cause.
fn findings(id: &str, output: Output) -> Vec<String> {
    let reply = Reply::Result(Answer::Generate(GenerateAnswer::new(vec![vec![output]])));
    let mut profile = Profile::default();
    profile.output = OutputChoices::open();
    let Judgement::Examined(exam) = bench::judge(&profile).judge(&bench::case(id).request(), false, &reply)
    else {
        panic!("{id} is undecided");
    };
    exam.findings.into_iter().map(|it| format!("{}: {}", it.rule, it.cause.unwrap_or_default())).collect()
}

#[test]
fn a_stop_string_that_is_cut_out_of_a_text_that_goes_on_is_no_wrong_token() {
    assert_eq!(
        findings("output/cut/inside-a-token", Output::of_text("abc__", Some(Finish::Length))),
        [r#"stop.strings: it takes the stop string "END" out of the text, and goes on"#]
    );
}

#[test]
fn a_missing_entry_is_not_taken_for_an_eos_that_has_none() {
    let mut eos = Logprob::new(-0.05349);
    eos.token = Some(3);
    let mut output = Output::of_text("a", Some(Finish::Stop));
    output.logprobs = Some(vec![LogprobEntry::new(eos.clone(), vec![eos])]);
    assert_eq!(findings("output/logprobs/eos", output), ["logprobs.entries: "]);
}

#[test]
fn an_engine_that_knows_no_text_is_not_judged_and_one_that_omits_a_part_fails() {
    let tokens_alone = GenerateAnswer::new(vec![vec![Output::new(vec![2, 3], None, Some(Finish::Eos))]]);
    let (judge, case) = (bench::judge(&Profile::default()), bench::case("output/logprobs/eos"));
    assert!(bench::broken_rules(&judge, case, Answer::Generate(tokens_alone)).is_err());
    let whole = |text| Output::of_text(text, Some(Finish::Stop));
    assert_eq!(findings(&case.id, whole("a")), ["logprobs.entries: it gives no log-probabilities"]);
    assert_eq!(findings("output/stream/only-eos", whole("")), ["protocol.reply-shape: "]);
}
