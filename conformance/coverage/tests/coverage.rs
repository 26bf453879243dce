//! The cases meet every goal of the model, and a goal is met only where its points change the answer.

use logitmus_coverage::{Kind, Tally};
use logitmus_fixtures::{Case, embedded};
use serde_json::{Value, json};

#[test]
fn the_cases_meet_every_goal() {
    let tallies = Tally::of(&embedded().unwrap());
    let of_op = |tally: &Tally| {
        let name = |goal| format!("{}: {}", tally.model.op.name(), tally.names(goal).join(" + "));
        Vec::from_iter(tally.missing().into_iter().map(name))
    };
    let missing = Vec::from_iter(tallies.iter().flat_map(of_op));
    assert!(missing.is_empty(), "`logitmus coverage --fill FILE` searches for cases with {missing:#?}");
}

/// How many goals of a kind one case meets.
fn met(kind: Kind, request: Value) -> usize {
    let case = json!({"id": "stop/test", "purpose": "", "rules": ["sample.greedy"], "request": request});
    let case: Case = serde_json::from_value(case).unwrap();
    Tally::of(&[case]).iter().map(|tally| tally.count(kind).0).sum()
}

fn generation(prompts: Value, forbidden: u32) -> Value {
    let processors = json!([{"kind": "forbidden_tokens", "tokens": [forbidden]}, {"kind": "logit_bias", "bias": [[1, 1.5]]}]);
    let model = json!({"vocab_size": 4, "default": [0, 1, 2, 3]});
    json!({"op": "generate", "model": model, "prompts": prompts, "max_new_tokens": 1, "processors": processors})
}

#[test]
fn a_feature_that_changes_nothing_meets_no_other() {
    assert_eq!(met(Kind::Features, generation(json!([[0, 0]]), 3)), 1);
    assert_eq!(met(Kind::Features, generation(json!([[0, 0]]), 0)), 0);
}

#[test]
fn a_special_shape_may_hide_two_features() {
    let request = generation(json!([[0]]), 3);
    assert_eq!(met(Kind::Features, request.clone()), 0);
    assert_eq!(met(Kind::AtEdge, request), 2);
}

#[test]
fn in_a_large_batch_a_feature_counts_only_in_the_last_rows() {
    let with_a_repeat_in = |row: usize| {
        let histories = Vec::from_iter((0..300).map(|index| if index == row { vec![1] } else { vec![] }));
        let processors = json!([{"kind": "repetition_penalty", "penalty": 2}]);
        json!({"op": "process", "logits": vec![[1, 2]; 300], "histories": histories, "processors": processors})
    };
    assert!(met(Kind::AtSize, with_a_repeat_in(299)) > 0);
    assert_eq!(met(Kind::AtSize, with_a_repeat_in(3)), 0);
}

#[test]
fn cases_are_found_for_every_goal_of_a_small_model() {
    let mut tally = Tally::new(logitmus_protocol::request::Op::Process);
    let found =
        logitmus_coverage::fill(&mut tally, 2000, 1).take_while(|(goal, _)| goal.kind <= Kind::Features);
    let cases = Vec::from_iter(found.filter_map(|(_, case)| case));
    let tallies = Tally::of(&cases);
    let again = tallies.iter().find(|it| it.model.op == tally.model.op).unwrap();
    for (met, all) in [Kind::Alone, Kind::Features].map(|kind| again.count(kind)) {
        assert!(all > 0 && met == all, "{met} of {all}");
    }
}
