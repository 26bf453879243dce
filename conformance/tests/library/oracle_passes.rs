//! The oracle passes its own judge, over the whole range of every parameter and under every profile.

use logitmus::profile::OutputChoices;
use logitmus::reply::{Chunk, Finish, Output};
use logitmus::{Answer, Backend, Oracle, Profile, Reply, Request};
use logitmus_planted::{Engine, Habits, Ties};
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

/// A generation that asks for text, over tokens that overlap, share spellings, split characters or spell nothing.
fn shown_generation() -> impl Strategy<Value = Value> {
    let spellings = ["", "61", "62", "6162", "20", "2061", "c3", "a9", "a961", "e282", "ac", "ff", "efbfbd"];
    let stops = vec(select(vec!["a", "ab", "ba", "aab", "b ", "é", "€a"]), 0..3);
    let text = (tokens(0..3), any::<Option<bool>>(), any::<bool>()).prop_map(
        |(special, keep, stream)| json!({"special": special, "keep_special": keep, "stream": stream}),
    );
    let draft = json!({"model": {"vocab_size": VOCAB, "default": {"seed": 1}}, "length": 2});
    let decoding =
        (random(2), select(vec![Value::Null, draft]), select(vec![1, 1, 2, 18]), 1..8, any::<bool>());
    let shown = (vec(select(spellings.to_vec()), VOCAB as usize), stops, text, proptest::option::of(0..6));
    (generation(true), decoding, shown).prop_map(|(mut it, decoding, (vocabulary, stops, text, logprobs))| {
        let (random, draft, count, steps, has_two_eos_ids) = decoding;
        if has_two_eos_ids && it["constraint"].is_null() {
            it["eos"] = json!([0, VOCAB - 1]);
        }
        let own = json!({
            "op": "generate", "prompts": [[1], [2, 1]], "max_new_tokens": steps, "random": random, "draft": draft,
            "count": count, "vocabulary": vocabulary, "stop_strings": stops, "text": text, "logprobs": logprobs,
        });
        joined(it, own)
    })
}

/// Leaves of a reply what a server gives that names tokens by their text alone.
fn hide_tokens(reply: &mut Reply) {
    let Reply::Result(Answer::Generate(answer)) = reply else { return };
    for outputs in &mut answer.outputs {
        let generated = outputs.iter().map(|output| output.usage.and_then(|it| it.generated)).sum();
        let mut usage = outputs[0].usage;
        usage.iter_mut().for_each(|usage| (usage.generated, usage.outputs) = (generated, outputs.len()));
        for output in outputs {
            let finish = output.finish.map(|it| if it == Finish::Eos { Finish::Stop } else { it });
            let mut entries = output.logprobs.take();
            for logprob in
                entries.iter_mut().flatten().flat_map(|it| it.top.iter_mut().chain([&mut it.chosen]))
            {
                (logprob.token, logprob.bytes, logprob.value.0) = (None, None, logprob.value.0.max(-9999.0));
            }
            let chunks = output.stream.take().map(|chunks| {
                Vec::from_iter(chunks.into_iter().map(|it| Chunk::new(it.text, it.finish.and(finish))))
            });
            *output = chunks.map_or(Output::of_text(output.text.take().unwrap(), finish), Output::of_stream);
            (output.logprobs, output.usage) = (entries, usage.take());
        }
    }
}

#[test]
fn the_oracle_passes_whatever_the_parameters_and_the_profile() {
    assert_passes(6000, request(), |_, _| {});
}

/// A verification of drafts with distributions, some of which are the target's or nearly so.
fn weighed_verification() -> impl Strategy<Value = Value> {
    let q = vec(prop_oneof![3 => Just(1.0), 1 => sizes(1e-12, 1.0)], VOCAB as usize)
        .prop_map(|weights| Vec::from_iter(weights.iter().map(|it| it / weights.iter().sum::<f64>())));
    (world(true), random(1), tokens(4..5), vec(q, 3), any::<bool>()).prop_map(|(mut it, random, drafts, rows, is_flat)| {
        if is_flat {
            it["model"]["default"] = json!({"fill": 0});
        }
        let tree = json!({
            "prompt": [0], "next_token": [1, 3, -1, -1], "next_sibling": [-1, 2, -1, -1], "draft_tokens": drafts,
            "draft_probs": rows,
        });
        joined(it, json!({"op": "verify", "trees": [tree], "random": random, "count": 50}))
    })
}

/// A search with a seed, a diversity rate or groups.
fn varied_search() -> impl Strategy<Value = Value> {
    let sampled = (generation(true), any::<u32>(), 1..4)
        .prop_map(|(it, seed, width)| joined(it, json!({"random": {"seed": seed}, "beam_width": width})));
    let rated = (generation(false), sizes(1e-3, 1e4), 1..5)
        .prop_map(|(it, rate, width)| joined(it, json!({"diversity_rate": rate, "beam_width": width})));
    let grouped =
        (generation(false), sizes(1e-3, 1e4), 2..4, 1..3).prop_map(|(it, penalty, groups, each)| {
            joined(
                it,
                json!({"diversity_penalty": penalty, "beam_groups": groups, "beam_width": groups * each}),
            )
        });
    (prop_oneof![sampled, rated, grouped], -2.0..2.0, select(vec!["immediate", "heuristic", "never"]))
        .prop_map(|(it, penalty, stopping)| {
            joined(it, json!({"op": "beam_search", "length_penalty": penalty, "early_stopping": stopping}))
        })
}

#[test]
fn its_sampled_and_diverse_searches_pass() {
    assert_passes(1000, varied_search(), |_, _| {});
}

#[test]
fn so_do_those_of_an_engine_with_other_ties_and_draws() {
    let habits = Habits { ties: Ties::Scattered, shuffles_slots: true, ..Habits::default() };
    assert_all_pass(1000, varied_search(), |it| Engine::lawful(it, habits), |_, _| {});
}

#[test]
fn its_rejection_sampling_passes() {
    assert_passes(1000, weighed_verification(), |_, _| {});
}

#[test]
fn its_text_and_log_probabilities_pass() {
    assert_passes(1000, shown_generation(), |_, _| {});
}

#[test]
fn they_pass_without_token_ids() {
    assert_passes(1000, shown_generation(), |reply, _| hide_tokens(reply));
}

#[test]
fn they_pass_where_every_choice_of_theirs_is_left_open() {
    assert_passes(400, shown_generation(), |reply, profile| {
        hide_tokens(reply);
        profile.output = OutputChoices::open();
    });
}

/// `change` may alter the reply, and the profile that it is judged under.
fn assert_passes(cases: u32, requests: impl Strategy<Value = Value>, change: fn(&mut Reply, &mut Profile)) {
    assert_all_pass(cases, requests, Oracle::new, change);
}

fn assert_all_pass<B: Backend>(
    cases: u32,
    requests: impl Strategy<Value = Value>,
    engine: impl Fn(Profile) -> B,
    change: fn(&mut Reply, &mut Profile),
) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let judged = std::cell::Cell::new(0);
    let outcome = runner.run(&(requests, profile()), |(text, mut profile)| {
        let request: Request = serde_json::from_value(text.clone()).unwrap();
        request.validate().unwrap();
        let mut reply = engine(profile.clone()).call(&request);
        change(&mut reply, &mut profile);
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
    assert!(judged.get() > cases * 8 / 10, "only {} requests were decided", judged.get());
}
