//! A score passes if rounding explains it, fails if none can, and is untested where the allowance swallows it.

use logitmus::{Answer, Dtype, Profile, Reply, Request, Rule};
use logitmus_suite::judge::{Examination, Judgement};
use serde_json::json;

use crate::bench::{self, CASES};

fn examine(request: &Request, dtype: Dtype, change: impl Fn(f32) -> f32) -> Option<Examination> {
    let profile = Profile::default();
    let Answer::BeamSearch(mut answer) = bench::answer(&profile, request)? else { return None };
    for score in answer.outputs.iter_mut().flatten().flat_map(|output| &mut output.score) {
        score.0 = change(score.0);
    }
    let mut judge = bench::judge(&profile);
    (judge.greeting.dtype.logits, judge.greeting.dtype.sums) = (dtype, dtype);
    match judge.judge(request, false, &Reply::Result(Answer::BeamSearch(answer))) {
        Judgement::Examined(exam) => Some(*exam),
        _ => None,
    }
}

fn search(max_new_tokens: usize, length_penalty: f64) -> Request {
    let request = json!({"op": "beam_search", "model": {"vocab_size": 2, "default": [1, 0]}, "prompts": [[0]],
        "beam_width": 1, "max_new_tokens": max_new_tokens, "length_penalty": length_penalty});
    serde_json::from_value(request).unwrap()
}

#[test]
fn a_positive_score_fails_however_wide_the_allowance() {
    let long =
        CASES.iter().filter(|case| case.id.starts_with("beam/late/") && case.id.ends_with("-after-258"));
    let together = bench::case("beam/together/temperature.repetition.bad-words.zero-penalty.heuristic");
    for case in long.chain([together]) {
        let exam = examine(&case.request(), Dtype::Bf16, |_| 0.5).unwrap();
        assert_eq!(exam.findings.first().map(|it| &*it.rule), Some("beam.score-is-frozen"), "{}", case.id);
    }
}

#[test]
fn a_score_that_the_allowance_swallows_is_untested() {
    let is_tested = |steps, dtype| {
        let exam = examine(&search(steps, 1.0), dtype, |score| score).unwrap();
        assert_eq!(exam.findings, []);
        exam.tested(&[Rule::BeamScoreIsFrozen]).contains(&Rule::BeamScoreIsFrozen)
    };
    assert!(is_tested(258, Dtype::F32) && is_tested(4, Dtype::Bf16));
    assert!(!is_tested(258, Dtype::Bf16));
}

#[test]
fn three_units_in_the_last_place_are_no_fault_at_any_size() {
    for case in CASES
        .iter()
        .filter(|case| case.id.starts_with("beam/numbers/") || case.id.starts_with("beam/length/"))
    {
        for ulps in [-3, 3] {
            let moved = |score: f32| {
                if score == 0.0 { score } else { f32::from_bits(score.to_bits().wrapping_add_signed(ulps)) }
            };
            let findings = examine(&case.request(), Dtype::F32, moved).map(|exam| exam.findings);
            assert_eq!(findings.unwrap_or_default(), [], "{}", case.id);
        }
    }
    let large = bench::case("beam/numbers/ban-is-not-a-large-number").request();
    assert_ne!(examine(&large, Dtype::F32, |score| score * (1.0 + 1e-5)).unwrap().findings, []);
}

#[test]
fn a_real_score_below_the_mark_is_no_filler() {
    for (steps, penalty) in [(6, -10.0), (7, -10.0), (700, -2.0)] {
        assert_eq!(examine(&search(steps, penalty), Dtype::F32, |score| score).unwrap().findings, []);
        let wrong = examine(&search(steps, penalty), Dtype::F32, |score| 2.0 * score).unwrap();
        assert_eq!(wrong.findings[0].rule, "beam.score-is-frozen");
    }
}
