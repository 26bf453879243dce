//! Cases that are a sequence of requests: what they catch, and what they say then.

use logitmus::{Backend, Oracle, Profile, Reply, Request};
use logitmus_fixtures::Case;
use logitmus_fixtures::claims::ANSWERS_DIFFER;
use logitmus_planted::faults::Kind;
use logitmus_planted::{Engine, Fault};
use logitmus_suite::judge::Judgement;
use logitmus_suite::messages;
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::Runner;

use crate::bench::{self, CASES};

const RULE: &str = "request.independent";

/// The oracle, but that it may give another reply.
struct Meddling(fn(&Request) -> Option<Reply>);

impl Backend for Meddling {
    fn call(&mut self, request: &Request) -> Reply {
        self.0(request).unwrap_or_else(|| Oracle::default().call(request))
    }
}

fn sequences() -> impl Iterator<Item = &'static Case> {
    CASES.iter().filter(|case| !case.before.is_empty())
}

fn run(engine: impl Backend + Send + 'static, case: &Case) -> CaseReport {
    Runner::greet(engine, None).unwrap().run(case).report
}

fn failure(fault: &str, id: &str) -> String {
    messages::findings(&run(Engine::with_fault(Fault::named(fault).unwrap()), bench::case(id)))
}

/// Two answers may differ and both be right, as two sets of draws are. Under `again`, draws are compared instead.
#[test]
fn the_answer_to_the_request_before_is_wrong() {
    let judge = bench::judge(&Profile::default());
    let is_claimed = |case: &&Case| case.forces.contains(&ANSWERS_DIFFER.into()) && case.relation.is_none();
    let mut pairs = 0;
    for sequence in sequences().filter(is_claimed).map(Case::sequence) {
        // Text or log-probabilities may be missing from a right reply, or there unasked.
        let is_shown = |field: &String| ["text", "text.stream", "logprobs"].contains(&field.as_str());
        // One sampled search may be right under any seed.
        let is_drawn = |case: &Case| matches!(&*case.request(), logitmus::Request::BeamSearch(it) if it.random.is_some());
        for pair in sequence
            .windows(2)
            .filter(|pair| !is_drawn(&pair[1]) && !pair[0].differences(&pair[1]).iter().all(is_shown))
        {
            let judgement =
                judge.judge(&pair[1].request(), false, &Oracle::default().call(&pair[0].request()));
            assert!(
                matches!(judgement, Judgement::Examined(it) if !it.findings.is_empty()),
                "{}",
                pair[1].id
            );
            pairs += 1;
        }
    }
    assert!(pairs > 400);
}

#[test]
fn one_sequence_catches_each_bug_of_reuse_and_no_request_of_it_does() {
    let faults = Vec::from_iter(Fault::all().filter(|fault| fault.kind == Kind::Reuse));
    assert!(faults.len() >= 12);
    for fault in faults {
        let fresh = |case: &Case| run(Engine::with_fault(fault), case);
        let case = sequences().find(|case| fresh(case).breaks(fault.rule));
        let case = case.unwrap_or_else(|| panic!("no sequence catches {}", fault.name()));
        assert!(case.sequence().iter().all(|turn| !fresh(turn).is_fault()), "{}", fault.name());
    }
}

#[test]
fn a_failure_says_what_came_before() {
    let text = failure("minimum-is-not-cleared", "stop/reuse/minimum");
    let cause = "it was right as request 1; the request before it differs in min_new_tokens";
    assert!([RULE, "request 4 of 4", cause].iter().all(|it| text.contains(it)), "{text}");

    // This request is never answered rightly, so the rule is the one that its reply breaks.
    let text = failure("constraint-key-lacks-the-bytes", "mask/reuse/regex");
    assert!(text.contains("differs in vocabulary, and this answer would be right for that one"), "{text}");
    assert!(!text.contains(RULE), "{text}");
}

#[test]
fn a_bug_that_needs_no_earlier_request_is_not_blamed_on_one() {
    let report = run(
        Engine::with_fault(Fault::named("top-k-keeps-one-more").unwrap()),
        bench::case("process/reuse/order"),
    );
    assert!(report.breaks("process.top-k") || report.breaks("process.in-order"), "{:?}", report.findings);
    assert!(!report.tests(RULE));
}

fn has_a_minimum(request: &Request) -> bool {
    matches!(request, Request::Generate(it) if it.min_new_tokens > 0)
}

#[test]
fn nothing_is_tested_if_an_earlier_request_is_declined() {
    let case = bench::case("stop/reuse/minimum");
    assert!(run(Oracle::default(), case).upholds(RULE));
    let report =
        run(Meddling(|it| has_a_minimum(it).then(|| Reply::unsupported("min_new_tokens", "no"))), case);
    assert_eq!((report.verdict, report.tests(RULE)), (Verdict::Unsupported, false));
}

#[test]
fn an_error_names_its_request() {
    let engine = Meddling(|it| has_a_minimum(it).then(|| Reply::error("boom\nlog")));
    let message = run(engine, bench::case("stop/reuse/minimum")).message.unwrap();
    assert_eq!(message, "boom (request 2 of 4; the request before it differs in min_new_tokens)\nlog");
}
