//! A rule is tested only where the judge held some part of a reply to it.

use logitmus::reply::BeamAnswer;
use logitmus::{Answer, Backend, Oracle, Reply, Request, Rule};
use logitmus_fixtures::Case;
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::Runner;

use crate::bench::{self, CASES};

/// The oracle, with its beam answers changed.
struct Altered(fn(&mut BeamAnswer));

impl Backend for Altered {
    fn call(&mut self, request: &Request) -> Reply {
        let mut reply = Oracle::default().call(request);
        if let Reply::Result(Answer::BeamSearch(answer)) = &mut reply {
            self.0(answer);
        }
        reply
    }
}

fn run(engine: Altered, case: &Case) -> CaseReport {
    Runner::greet(engine, None).unwrap().run(case).report
}

#[test]
fn the_rules_that_a_case_cites_and_a_right_answer_cannot_test_are_listed() {
    let mut runner = Runner::greet(Oracle::default(), None).unwrap();
    let reports = CASES.iter().map(|case| runner.run(case).report);
    let idle = Vec::from_iter(
        reports
            .filter(|it| !it.unchecked.is_empty())
            .map(|it| format!("{} {:?}", it.id, it.unchecked.keys())),
    );
    insta::assert_snapshot!("cited_in_vain", idle.join("\n"));
}

#[test]
fn an_engine_that_reports_no_number_does_not_pass_the_rule_about_nan() {
    let without_scores =
        |answer: &mut BeamAnswer| answer.outputs.iter_mut().flatten().for_each(|it| it.score = None);
    let citing =
        CASES.iter().filter(|case| case.id.starts_with("beam/") && case.rules.contains(&Rule::NumbersNoNan));
    let tests = |engine: fn(&mut BeamAnswer)| {
        citing.clone().filter(|case| run(Altered(engine), case).tests("numbers.no-nan")).count()
    };
    assert!(tests(|_| {}) > 0);
    assert_eq!(tests(without_scores), 0);
}

#[test]
fn the_shape_of_a_reply_is_tested_though_no_case_cites_it() {
    let report = run(Altered(|_| {}), bench::case("beam/parent-switch/both-from-first"));
    assert!(!report.cites("protocol.reply-shape") && report.upholds("protocol.reply-shape"));
}

#[test]
fn citing_a_rule_that_the_request_gives_no_subject_passes_nothing() {
    let mut case = bench::case("beam/parent-switch/both-from-first").clone();
    for rule in [
        Rule::StopStrings,
        Rule::ProcessTopK,
        Rule::TreeLiveRow,
        Rule::BeamDiesAlone,
        Rule::RequestInvalidIsRefused,
    ] {
        case.rules = vec![rule];
        let report = run(Altered(|_| {}), &case);
        assert_eq!(report.verdict, Verdict::Unsupported, "{rule}");
        assert_eq!(report.in_first_release_terms().verdict, Verdict::Pass, "{rule}");
    }
}
