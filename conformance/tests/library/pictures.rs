//! A picture marks the node, the step and the number that its finding names.

use std::collections::BTreeSet;

use logitmus::profile::Score;
use logitmus::{Answer, Backend, Oracle, Profile, Reply, Request};
use logitmus_fixtures::Case;
use logitmus_planted::{Engine, Fault};
use logitmus_suite::judge::Finding;
use logitmus_suite::picture::{Column, Mark, Node};
use logitmus_suite::report::CaseReport;
use logitmus_suite::runner::Runner;
use serde_json::json;

use crate::bench::CASES;

const OPS: [&str; 2] = ["beam_search", "draft_tree"];

fn small_cases() -> Vec<&'static Case> {
    let is_small = |case: &&Case| match &case.request {
        Some(Request::BeamSearch(it)) => {
            it.model.vocab_size * it.beam_width * it.prompts.len() * it.max_new_tokens <= 2000
        }
        Some(Request::DraftTree(it)) => it.vocab_size * it.draft_tokens.len() <= 2000,
        _ => false,
    };
    CASES.iter().filter(is_small).collect()
}

fn failures<'a>(
    mut runner: Runner,
    cases: impl Iterator<Item = &'a Case>,
) -> impl Iterator<Item = CaseReport> {
    let reports = cases.map(move |case| runner.run(case).in_full(case, &runner.judge));
    reports.filter(|report| !report.findings.is_empty())
}

fn marked(side: &[Column]) -> Option<(&str, &Node)> {
    let mut nodes = side.iter().flat_map(|column| column.nodes.iter().map(|node| (&*column.title, node)));
    let found = nodes.find(|(_, node)| node.mark == Mark::First);
    assert!(nodes.all(|(_, node)| node.mark != Mark::First), "two nodes are marked");
    found
}

/// Whether a node's list, which may be an excerpt, is the list at the start of a text.
fn spells(shown: &str, text: &str) -> bool {
    let list = text.split_inclusive([']', '}']).next().unwrap().replace(',', "");
    let is_cut = shown.contains('…') || list.contains("more");
    list == shown
        || (is_cut
            && (list.contains("more") || list.contains(shown.trim_matches(|it| "[]{}… ".contains(it)))))
}

fn check_tree(Finding { place, expected, saw, .. }: &Finding, sides: [&[Column]; 2]) {
    for (side, text) in sides.into_iter().zip([expected, saw]) {
        let (column, node) = marked(side).expect("a node is marked");
        match place.split(", ").find_map(|part| part.strip_prefix("node ")) {
            Some(number) => assert!(node.label.starts_with(&format!("#{number} "))),
            None => {
                assert!(column == "the matcher" && place.contains(" and ") == node.label.starts_with("then"))
            }
        }
        assert!(!text.starts_with('{') || spells(&node.detail, text));
    }
}

fn check_beams(Finding { rule, place, expected, saw, .. }: &Finding, sides: [&[Column]; 2]) {
    let part = |noun| place.split(", ").find(|part| part.starts_with(noun));
    let is_reordering = rule == "beam.best-first";
    for (side, text) in sides.into_iter().zip([expected, if is_reordering { expected } else { saw }]) {
        assert!(part("step ").is_none_or(|step| side.iter().any(|it| it.title == step)), "the step is drawn");
        let Some((column, node)) = marked(side) else {
            assert!(!text.starts_with('['), "the sequence is marked");
            continue;
        };
        assert!(column == "result" || Some(column) == part("step "));
        assert!(!text.starts_with('[') || spells(&node.label, text));
        if let Some((_, score)) = text.split_once("] at ") {
            assert!(node.detail.split(' ').any(|word| word == score), "the score is shown");
        }
    }
    let seen = marked(sides[1]);
    assert!(part("slot ").is_none_or(|slot| seen.is_some_and(|(_, node)| node.detail == slot)));
    assert!(part("output ").is_none() || seen.is_some_and(|(column, _)| column == "result"));
}

/// Gives the rules that were pictured.
fn check(reports: &[CaseReport]) -> BTreeSet<&str> {
    let pictured =
        Vec::from_iter(reports.iter().filter_map(|report| Some((report, report.picture.as_ref()?))));
    assert!(10 * pictured.len() >= 8 * reports.len(), "{} pictures of {}", pictured.len(), reports.len());
    let (mut rules, mut wrong) = (BTreeSet::new(), Vec::new());
    for (report, picture) in pictured {
        let finding = report.findings.iter().find(|it| Some(&it.rule) == picture.rule.as_ref()).unwrap();
        let check = if report.op == "draft_tree" { check_tree } else { check_beams };
        let agrees = std::panic::catch_unwind(|| check(finding, [&picture.expected, &picture.seen]));
        let marks = || json!([marked(&picture.expected), marked(&picture.seen)]);
        wrong.extend(agrees.is_err().then(|| format!("{}: {finding:?} {}", report.id, marks())));
        rules.insert(&*finding.rule);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    rules
}

#[test]
fn the_pictures_of_injected_bugs_agree_with_their_findings() {
    let (cases, mut reports) = (small_cases(), Vec::new());
    for bug in Fault::all().filter(|bug| OPS.iter().any(|op| bug.ops.contains(op))) {
        let is_for_it = |case: &&Case| {
            bug.ops.contains(&case.request().op()) && case.rules.iter().any(|rule| rule.id() == bug.rule)
        };
        let runner = Runner::greet(Engine::with_fault(bug), None).unwrap();
        reports.extend(failures(runner, cases.iter().copied().filter(is_for_it).take(30)).take(4));
    }
    let rules = check(&reports);
    assert!(reports.len() > 400 && rules.len() > 20, "{} failures of {rules:?}", reports.len());
}

/// As some real engines do, it returns sums, drops EOS and shows no steps. It also ignores the length penalty.
struct Terse(Profile);

impl Backend for Terse {
    fn call(&mut self, request: &Request) -> Reply {
        let mut request = request.clone();
        let Request::BeamSearch(search) = &mut request else { return Oracle::default().call(&request) };
        search.length_penalty = 0.0;
        let eos = search.eos.clone();
        let mut reply = Oracle::new(self.0.clone()).call(&request);
        if let Reply::Result(Answer::BeamSearch(answer)) = &mut reply {
            answer.observed = None;
            for output in answer.outputs.iter_mut().flatten() {
                output.tokens.pop_if(|last| eos.contains(last));
                output.padding = None;
            }
        }
        reply
    }
}

#[test]
fn so_do_those_of_an_engine_that_returns_sums_and_drops_eos() {
    let mut profile = Profile::default();
    profile.beam.score = Score::Sum;
    profile.stop.eos_in_output = logitmus::profile::EosInOutput::Dropped;
    let runner = Runner::greet(Terse(profile.clone()), Some(profile)).unwrap();
    let searches = small_cases().into_iter().filter(|case| case.request().op() == OPS[0]);
    let reports = Vec::from_iter(failures(runner, searches.step_by(2)));
    let rules = check(&reports);
    assert!(reports.len() > 40 && rules.len() > 2, "{} failures of {rules:?}", reports.len());
}
