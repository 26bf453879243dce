//! Where rounding or a tie leaves part of an answer open, the rest is still judged, and fairly.

use logitmus::{Dtype, Profile, Reply, Request};
use logitmus_protocol::wire::parse_answer;
use logitmus_suite::judge::{Judge, Judgement};
use serde_json::{Value, json};

use crate::bench;

/// The broken rules; None if the case is left undecided.
fn broken(judge: &Judge, request: &Value, result: Value) -> Option<Vec<String>> {
    let request: Request = serde_json::from_value(request.clone()).unwrap();
    match judge.judge(&request, false, &Reply::Result(parse_answer(&result, &request).unwrap())) {
        Judgement::Examined(exam) => Some(exam.findings.into_iter().map(|finding| finding.rule).collect()),
        _ => None,
    }
}

#[test]
fn a_cut_in_doubt_excuses_neither_nan_nor_a_banned_token() {
    let mut judge = bench::judge(&Profile::default());
    judge.greeting.dtype.sums = Dtype::Bf16;
    let chain = json!([{"kind": "top_p", "p": 0.665}, {"kind": "forbidden_tokens", "tokens": [2]}]);
    let process = json!({"op": "process", "logits": [[2, 1, 0]], "histories": [[]], "processors": chain});
    assert_eq!(broken(&judge, &process, json!({"logits": [[2, 1, "-inf"]]})), None);
    assert_eq!(
        broken(&judge, &process, json!({"logits": [[2, "nan", "-inf"]]})).unwrap(),
        ["numbers.no-nan"]
    );
    let sample = json!({"op": "sample", "logits": [[2, 1, 0]], "processors": chain, "random": {"seed": 1}});
    assert_eq!(broken(&judge, &sample, json!({"tokens": [[1]]})), None);
    assert!(!broken(&judge, &sample, json!({"tokens": [[2]]})).unwrap().is_empty());
}

#[test]
fn only_a_logit_below_the_declared_range_may_leave_the_support() {
    let is_right = |dtype, logit: f32, support: &[u32]| {
        let mut judge = bench::judge(&Profile::default());
        judge.greeting.dtype.logits = dtype;
        let sample = json!({"op": "sample", "logits": [[2, logit, 0]], "random": {"draws": [[0.5]]}});
        broken(&judge, &sample, json!({"tokens": [[0]], "support": [support]})).unwrap().is_empty()
    };
    assert!(is_right(Dtype::F16, -1e30, &[0, 2]) && is_right(Dtype::F16, -1e30, &[0, 1, 2]));
    assert!(!is_right(Dtype::F16, -1e30, &[0]) && !is_right(Dtype::F16, -65_504.0, &[0, 2]));
    assert!(!is_right(Dtype::Bf16, -1e30, &[0, 2]) && !is_right(Dtype::F32, -1e30, &[0, 2]));
}

#[test]
fn only_a_logit_beyond_the_declared_range_may_come_through_a_mask_as_infinite() {
    let is_right = |dtype, row: Value| {
        let mut judge = bench::judge(&Profile::default());
        judge.greeting.dtype.logits = dtype;
        let mask = json!({"op": "apply_mask", "logits": [[1e9, -1e9, -65_504, 1e9]], "masks": [[0b0111]]});
        broken(&judge, &mask, json!({"logits": [row]})).unwrap().is_empty()
    };
    assert!(is_right(Dtype::F16, json!(["inf", "-inf", -65_504, "-inf"])));
    assert!(!is_right(Dtype::Bf16, json!(["inf", "-inf", -65_504, "-inf"])));
    assert!(!is_right(Dtype::F16, json!(["-inf", "-inf", -65_504, "-inf"])));
    assert!(!is_right(Dtype::F16, json!(["inf", "-inf", "-inf", "-inf"])));
    assert!(!is_right(Dtype::F16, json!(["inf", "-inf", -65_504, "inf"])));
}

#[test]
fn a_result_beyond_the_declared_range_is_undecided_and_excuses_nothing_else() {
    let mut judge = bench::judge(&Profile::default());
    judge.greeting.dtype.logits = Dtype::F16;
    let chain = json!([{"kind": "presence_penalty", "penalty": -1e6}]);
    let process = json!({"op": "process", "logits": [[0, "-inf"]], "histories": [[0]], "processors": chain});
    let is_right = |row: Value| broken(&judge, &process, json!({"logits": [row]})).map(|it| it.is_empty());
    assert_eq!(is_right(json!([1e6, "-inf"])), Some(true));
    assert_eq!((is_right(json!(["inf", "-inf"])), is_right(json!([65_504, "-inf"]))), (None, None));
    for row in [json!(["-inf", "-inf"]), json!([60_000, "-inf"]), json!(["inf", -65_504])] {
        assert_eq!(is_right(row), Some(false));
    }
}

#[test]
fn a_tied_token_that_is_banned_later_may_have_taken_a_place() {
    let judge = bench::judge(&Profile::default());
    let chain = json!([{"kind": "top_p", "p": 0.4}, {"kind": "forbidden_tokens", "tokens": [3]}]);
    let process = json!({"op": "process", "logits": [[0, 0, 0, 0]], "histories": [[]], "processors": chain});
    let is_right = |row: Value| broken(&judge, &process, json!({"logits": [row]})).unwrap().is_empty();
    assert!(is_right(json!(["-inf", "-inf", 0, "-inf"])) && is_right(json!([0, "-inf", 0, "-inf"])));
    assert!(!is_right(json!([0, 0, 0, "-inf"])) && !is_right(json!(["-inf", "-inf", "-inf", "-inf"])));
}

fn flat_search(prompts: Value) -> Value {
    json!({"op": "beam_search", "model": {"vocab_size": 64}, "prompts": prompts, "beam_width": 3, "max_new_tokens": 4})
}

#[test]
fn a_search_of_nothing_but_ties_excuses_no_duplicate_and_no_endless_output() {
    let (judge, search) = (bench::judge(&Profile::default()), flat_search(json!([[1]])));
    let outputs = |last: Vec<u32>| json!({"outputs": [[{"tokens": [9, 8, 7, 6]}, {"tokens": [5, 4, 3, 2]}, {"tokens": last}]]});
    assert!(broken(&judge, &search, outputs(vec![60; 4])).unwrap().is_empty());
    assert_eq!(broken(&judge, &search, outputs(vec![9, 8, 7, 6])).unwrap(), ["beam.no-duplicates"]);
    assert_eq!(broken(&judge, &search, outputs(vec![1; 200_000])).unwrap(), ["stop.max-length"]);
}

#[test]
fn a_prompt_that_was_not_watched_beside_one_that_was_is_a_fault() {
    let (profile, search) = (Profile::default(), flat_search(json!([[1], [2]])));
    let mut result = json!(bench::answer(&profile, &serde_json::from_value(search.clone()).unwrap()));
    result["observed"][1] = json!([]);
    assert_eq!(broken(&bench::judge(&profile), &search, result).unwrap(), ["protocol.reply-shape"]);
}

#[test]
fn only_filler_may_hold_an_id_of_minus_one() {
    let judge = bench::judge(&logitmus_fixtures::profiles::shipped("transformers").unwrap());
    let search = json!({"op": "beam_search", "model": {"vocab_size": 2, "default": [0, "-inf"]},
        "prompts": [[1]], "beam_width": 2, "max_new_tokens": 1});
    let outputs =
        |score: f64| json!({"outputs": [[{"tokens": [0], "score": 0}, {"tokens": [-1], "score": score}]]});
    assert!(broken(&judge, &search, outputs(-1e9)).unwrap().is_empty());
    assert_eq!(broken(&judge, &search, outputs(-1.0)).unwrap(), ["protocol.reply-shape"]);
}

#[test]
fn a_token_lost_at_a_cut_is_blamed_on_the_cut() {
    let chain = json!([{"kind": "temperature", "value": 0.5}, {"kind": "top_k", "k": 2}]);
    let process = json!({"op": "process", "logits": [[2, 1, 0]], "histories": [[]], "processors": chain});
    let rules =
        broken(&bench::judge(&Profile::default()), &process, json!({"logits": [[4, "-inf", "-inf"]]}));
    assert_eq!(rules.unwrap(), ["process.top-k"]);
}

#[test]
fn a_worse_candidate_that_was_kept_is_told_from_a_stale_history() {
    let (profile, rows) = (Profile::default(), json!([{"history": [2, 1], "logits": [-1, 0, -0.5]}]));
    let search = json!({"op": "beam_search", "model": {"vocab_size": 3, "rows": rows, "default": [2, 1.5, -9]},
        "prompts": [[2]], "beam_width": 2, "max_new_tokens": 3});
    // Both engines show a hook [1, 1] where [0, 1] is due, and no cache.
    let blame = |searched: &Value| {
        let mut result = json!(bench::answer(&profile, &serde_json::from_value(searched.clone()).unwrap()));
        let shown = [json!([[]]), json!([[0], [1]]), json!([[0, 0], [1, 1]])];
        for (step, hooks) in shown.iter().enumerate() {
            let rows = hooks.as_array().unwrap().iter().map(|hook| json!({"hook": hook}));
            result["observed"][0][step]["rows"] = rows.collect();
        }
        broken(&bench::judge(&profile), &search, result).unwrap()
    };
    assert_eq!(blame(&search), ["beam.hook-sees-ancestry"]);
    let mut without_the_beam = search.clone();
    without_the_beam["processors"] = json!([{"kind": "bad_words", "sequences": [[0, 1]]}]);
    assert_eq!(blame(&without_the_beam), ["beam.best-candidates"]);
}

#[test]
fn a_rollback_is_blamed_only_for_what_it_may_have_done() {
    let judge = bench::judge(&Profile::default());
    // The masks are 2 at the start and 4 after token 1.
    let blame = |script: Value, first: u32, steps: Value| {
        let trie = json!({"kind": "trie", "sequences": [[1, 2]]});
        let matcher = json!({"op": "matcher", "vocab_size": 3, "constraint": trie, "script": script});
        broken(&judge, &matcher, json!({"mask": [first], "steps": steps})).unwrap()
    };
    let nothing_undone = || json!([{"rollback": 0}, {"accept": [1]}]);
    assert_eq!(blame(nothing_undone(), 2, json!([{"mask": [2]}, {"mask": [5]}])), ["mask.allowed-next"]);
    assert_eq!(blame(nothing_undone(), 2, json!([{"mask": [0]}, {"mask": [0]}])), ["mask.rollback"]);
    let there_and_back = || json!([{"accept": [1]}, {"rollback": 1}]);
    assert_eq!(blame(there_and_back(), 3, json!([{"mask": [4]}, {"mask": [3]}])), ["mask.allowed-next"]);
    assert_eq!(blame(there_and_back(), 2, json!([{"mask": [4]}, {"mask": [3]}])), ["mask.rollback"]);
}
