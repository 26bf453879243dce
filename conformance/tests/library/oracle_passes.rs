//! The oracle passes its own judge, over the whole range of every parameter and under every profile.

use logitmus::{Backend, Oracle, Profile, Request};
use logitmus_suite::judge::Judgement;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::bench;

const VOCAB: u32 = 4;

/// Both ends of a range of sizes, 1, and anything between, evenly in the exponent.
fn sizes(least: f64, most: f64) -> impl Strategy<Value = f64> {
    prop_oneof![select(vec![least, 1.0, most]), (least.ln()..most.ln()).prop_map(f64::exp), 0.5..1.0]
}

fn signed(most: f64) -> impl Strategy<Value = f64> {
    (sizes(1e-6, most), select(vec![-1.0, 0.0, 1.0])).prop_map(|(size, sign)| size * sign)
}

fn logit() -> impl Strategy<Value = Value> {
    prop_oneof![
        12 => (-8..8).prop_map(Value::from),
        2 => signed(1e4).prop_map(Value::from),
        1 => signed(f32::MAX.into()).prop_map(Value::from),
        1 => Just(json!("-inf")),
    ]
}

fn tokens(lengths: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u32>> {
    vec(0..VOCAB, lengths)
}

fn chain(may_truncate: bool) -> impl Strategy<Value = Vec<Value>> {
    let share = || prop_oneof![Just(0.0), sizes(1e-12, 1.0)];
    let processor = prop_oneof![
        sizes(1e-6, 1e6).prop_map(|it| json!({"kind": "temperature", "value": it})),
        sizes(1e-6, 1e6).prop_map(|it| json!({"kind": "repetition_penalty", "penalty": it})),
        signed(1e6).prop_map(|it| json!({"kind": "frequency_penalty", "penalty": it})),
        signed(1e6).prop_map(|it| json!({"kind": "presence_penalty", "penalty": it})),
        (0..VOCAB, logit()).prop_map(|it| json!({"kind": "logit_bias", "bias": [it]})),
        (1..4).prop_map(|it| json!({"kind": "no_repeat_ngram", "size": it})),
        tokens(1..3).prop_map(|it| json!({"kind": "bad_words", "sequences": [it]})),
        tokens(0..6).prop_map(|it| json!({"kind": "allowed_tokens", "tokens": it})),
        tokens(0..2).prop_map(|it| json!({"kind": "forbidden_tokens", "tokens": it})),
        select(vec![1, 2, 3, u64::MAX]).prop_map(|it| json!({"kind": "top_k", "k": it})),
        share().prop_map(|it| json!({"kind": "top_p", "p": it})),
        share().prop_map(|it| json!({"kind": "min_p", "p": it})),
    ];
    let is_allowed = move |it: &Value| may_truncate || it.get("k").or(it.get("p")).is_none();
    vec(processor, 0..4).prop_map(move |chain| chain.into_iter().filter(is_allowed).collect())
}

/// What `beam_search`, `generate` and `verify` share.
fn world(may_truncate: bool) -> impl Strategy<Value = Value> {
    let seeded = any::<u32>().prop_map(|seed| json!({"seed": seed}));
    let row = prop_oneof![vec(logit(), VOCAB as usize).prop_map(Value::from), seeded];
    let trie = proptest::option::weighted(0.3, vec(vec(0..VOCAB - 1, 0..4), 1..5));
    (row, select(vec![vec![], vec![VOCAB - 1]]), chain(may_truncate), trie).prop_map(|(row, eos, chain, trie)| {
        let constraint = trie.map(|sequences| json!({"kind": "trie", "sequences": sequences}));
        json!({"model": {"vocab_size": VOCAB, "default": row}, "eos": eos, "processors": chain, "constraint": constraint})
    })
}

fn joined(mut left: Value, right: Value) -> Value {
    left.as_object_mut().unwrap().extend(right.as_object().unwrap().clone());
    left
}

fn generation(may_truncate: bool) -> impl Strategy<Value = Value> {
    let steps = prop_oneof![30 => 1..9_usize, 1 => Just(150)];
    (world(may_truncate), vec(tokens(1..4), 1..3), steps, select(vec![0, 0, 2, 1 << 16]), vec(tokens(1..3), 0..2))
        .prop_map(|(world, prompts, steps, least, stops)| {
            joined(world, json!({"prompts": prompts, "max_new_tokens": steps, "min_new_tokens": least, "stop_sequences": stops}))
        })
}

fn random(rows: usize) -> impl Strategy<Value = Value> {
    let draw = prop_oneof![Just(0.0), Just(1.0_f64.next_down()), 0.0..1.0];
    let draws = vec(draw, 4).prop_map(move |draws| json!({"draws": vec![draws.repeat(75); rows]}));
    prop_oneof![Just(Value::Null), any::<u32>().prop_map(|seed| json!({"seed": seed})), draws]
}

fn request() -> impl Strategy<Value = Value> {
    let penalty = prop_oneof![select(vec![-10.0, -2.0, 0.0, 1.0, 10.0]), -10.0..10.0];
    let stopping = select(vec!["immediate", "heuristic", "never"]);
    let beam = (generation(false), 1..5, 1..5, penalty, stopping).prop_map(
        |(it, width, most, penalty, stopping)| {
            let own = json!({"op": "beam_search", "beam_width": width, "num_return": i32::min(width, most),
            "length_penalty": penalty, "early_stopping": stopping});
            joined(it, own)
        },
    );
    let draft = json!({"model": {"vocab_size": VOCAB, "default": {"seed": 1}}, "length": 2});
    let generate =
        (generation(true), random(1), select(vec![Value::Null, draft])).prop_map(|(it, random, draft)| {
            joined(it, json!({"op": "generate", "prompts": [[1]], "random": random, "draft": draft}))
        });
    let verify = (world(true), random(1), tokens(4..5)).prop_map(|(it, random, drafts)| {
        let tree = json!({"prompt": [0], "next_token": [1, 3, -1, -1], "next_sibling": [-1, 2, -1, -1], "draft_tokens": drafts});
        joined(it, json!({"op": "verify", "trees": [tree], "random": random, "count": 20}))
    });
    let rows = || {
        (vec(logit(), VOCAB as usize), tokens(0..6), chain(true)).prop_map(
            |(row, history, chain)| json!({"logits": [row], "histories": [history], "processors": chain}),
        )
    };
    let sample = (rows(), random(1))
        .prop_map(|(it, random)| joined(it, json!({"op": "sample", "random": random, "count": 200})));
    let process = rows().prop_map(|it| joined(it, json!({"op": "process"})));
    prop_oneof![4 => beam, 1 => generate, 1 => verify, 1 => sample, 1 => process]
}

/// Any value for each choice. They are read from the schema, so that a new choice is drawn too.
fn profile() -> impl Strategy<Value = Profile> {
    let schema = json!(schemars::schema_for!(Profile));
    let definition = |of: &Value| of["$ref"].as_str().map(|path| schema.pointer(&path[1..]).unwrap().clone());
    let mut choices = Vec::new();
    for (group, members) in schema["properties"].as_object().unwrap() {
        let Some(members) = definition(members) else { continue };
        for (name, choice) in members["properties"].as_object().unwrap() {
            let values = definition(choice).unwrap()["oneOf"].as_array().unwrap().clone();
            choices.push((Just((group.clone(), name.clone())), select(values)));
        }
    }
    choices.prop_map(|choices| {
        let mut profile = json!({"name": "drawn"});
        choices.into_iter().for_each(|((group, name), value)| profile[group][name] = value["const"].clone());
        serde_json::from_value(profile).unwrap()
    })
}

#[test]
fn the_oracle_passes_whatever_the_parameters_and_the_profile() {
    const CASES: u32 = 6000;
    let config = Config { cases: CASES, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let judged = std::cell::Cell::new(0);
    let outcome = runner.run(&(request(), profile()), |(text, profile)| {
        let request: Request = serde_json::from_value(text.clone()).unwrap();
        request.validate().unwrap();
        let reply = Oracle::new(profile.clone()).call(&request);
        if let Judgement::Examined(exam) = bench::judge(&profile).judge(&request, false, &reply) {
            prop_assert!(
                exam.findings.is_empty(),
                "{:?}\n{text}\n{}\n{}",
                exam.findings,
                json!(profile),
                json!(reply)
            );
            judged.set(judged.get() + 1);
        }
        Ok(())
    });
    if let Err(
        proptest::test_runner::TestError::Fail(why, _) | proptest::test_runner::TestError::Abort(why),
    ) = outcome
    {
        panic!("{why}");
    }
    assert!(judged.get() > CASES * 8 / 10, "only {} requests were decided", judged.get());
}
