//! The operations that use no beams equal the oracle bit for bit.

mod common;

use logitmus_common::model::seeded_logit;
use logitmus_common::prompted::{self, KEYS, Role, WINDOW};
use logitmus_cuda::{CudaBackend, Dtype, Emulation};
use logitmus_oracle::{Answer, Backend, Oracle, Reply, Request};
use logitmus_protocol::profile::{Conflict, Minimum, OwnScope};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::sample::select;
use serde_json::json;

use common::decoding::{apply_mask, generate, matcher, process, sample, verify};
use common::strategies::{EXTREME_LOGITS, PLAIN_LOGITS, dtype, emulation, profile};
use common::{CHECKED, UNCHECKED, assert_agree, assert_same_answer, device, seeded};

/// Mostly one warp a row, and sometimes several.
const VOCABS: &[usize] = &[1, 2, 3, 4, 5, 8, 33, 100, 1025, 2500];
const SMALL_VOCABS: &[usize] = &[2, 3, 4, 4, 5, 8, 33, 1100];

fn any_emulation() -> impl Strategy<Value = Emulation> {
    any::<bool>().prop_flat_map(emulation)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn processors(
        request in prop_oneof![process(VOCABS, PLAIN_LOGITS), process(VOCABS, EXTREME_LOGITS)],
        (profile, emulation) in (profile(), any_emulation()),
    ) {
        assert_agree(&Request::Process(request), &profile, Dtype::F32, emulation);
    }

    #[test]
    fn half_precision_is_rounded_once(
        request in process(VOCABS, PLAIN_LOGITS),
        (profile, emulation) in (profile(), any_emulation()),
        (dtype, largest) in prop::sample::select(vec![(Dtype::F16, 65_504.0), (Dtype::Bf16, half::bf16::MAX.to_f32())]),
    ) {
        let request = Request::Process(request);
        let values = |reply| {
            let Reply::Result(Answer::Process(answer)) = reply else { panic!("{reply:?}") };
            answer.logits.batch().concat().concat().into_iter().map(|value| value.0)
        };
        let exact = values(Oracle::new(profile.clone()).call(&request)).map(|value| value.min(largest));
        let seen = values(CudaBackend::new(device(emulation), profile, dtype).call(&request));
        let rounded = common::decode(dtype, &common::encode(dtype, &Vec::from_iter(exact)));
        prop_assert!(seen.map(f32::to_bits).eq(rounded.into_iter().map(f32::to_bits)));
    }

    #[test]
    fn sampling(
        (request, dtype) in prop_oneof![(sample(VOCABS, PLAIN_LOGITS), dtype()), (sample(VOCABS, EXTREME_LOGITS), Just(Dtype::F32))],
        (profile, emulation) in (profile(), any_emulation()),
    ) {
        assert_agree(&Request::Sample(request), &profile, dtype, emulation);
    }

    #[test]
    fn generation(request in generate(SMALL_VOCABS), (profile, dtype, emulation) in (profile(), dtype(), any_emulation())) {
        assert_agree(&Request::Generate(request), &profile, dtype, emulation);
    }

    #[test]
    fn generation_under_the_choices_that_only_it_follows(
        request in generate(SMALL_VOCABS),
        (mut profile, emulation) in (profile(), any_emulation()),
        scopes in [select(&[OwnScope::AsHistory, OwnScope::Generated][..]), select(&[OwnScope::AsHistory, OwnScope::Generated][..])],
        minimum in select(&[Minimum::BansEos, Minimum::BansStopTokens, Minimum::HoldsStops][..]),
    ) {
        [profile.process.count_history, profile.process.ban_history] = scopes;
        (profile.stop.minimum, profile.stop.conflict) = (minimum, Conflict::MinimumYields);
        assert_agree(&Request::Generate(request), &profile, Dtype::F32, emulation);
    }

    #[test]
    fn verification(request in verify(SMALL_VOCABS), (profile, dtype, emulation) in (profile(), dtype(), any_emulation())) {
        assert_agree(&Request::Verify(request), &profile, dtype, emulation);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn bitmasks(request in apply_mask(&[1, 5, 32, 33, 64, 100, 8200]), dtype in dtype(), emulation in emulation(true)) {
        assert_agree(&Request::ApplyMask(request), &Default::default(), dtype, emulation);
    }

    #[test]
    fn matcher_scripts(request in matcher(SMALL_VOCABS), emulation in emulation(true)) {
        assert_agree(&Request::Matcher(request), &Default::default(), Dtype::F32, emulation);
    }
}

/// A prompt of any tokens, or of so few that tracks name the same, after some keys.
fn script() -> impl Strategy<Value = Vec<u32>> {
    let few = vec![b'1'.into(), b'a'.into(), prompted::cue(b'1'.into()).unwrap()];
    let tracks = prop_oneof![vec(0..500_u32, WINDOW..WINDOW + 9), vec(select(few), WINDOW)];
    (vec(select(&KEYS[..]), 0..3), tracks).prop_map(|(keys, tracks)| [keys, tracks].concat())
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn the_test_model(prompts in vec(script(), 1..3), dtype in dtype(), emulation in any_emulation()) {
        let [model, draft] = [Role::Target, Role::Draft].map(|role| prompted::model(role, 500));
        let tree = json!({"prompt": prompts[0], "next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [0, 49]});
        for request in [
            json!({"op": "beam_search", "model": model, "prompts": prompts, "beam_width": 3, "max_new_tokens": 7}),
            json!({"op": "beam_search", "model": draft, "prompts": prompts, "beam_width": 2, "max_new_tokens": 2}),
            json!({"op": "generate", "model": model, "prompts": prompts, "max_new_tokens": 7, "random": {"seed": 1},
                "draft": {"model": draft, "length": 3}}),
            json!({"op": "verify", "model": model, "trees": [tree]}),
        ] {
            assert_same_answer(request, json!({}), dtype, emulation);
        }
    }
}

#[test]
fn cuts_through_ties_in_the_largest_vocabulary() {
    let (flat, seeded) =
        (vec![0.5; 1 << 20], Vec::from_iter((0..1 << 20).map(|token| seeded_logit(1, token))));
    let request = json!({"op": "sample", "logits": [flat, seeded], "random": {"seed": 1}, "count": 100,
        "processors": [{"kind": "top_k", "k": 900_001}, {"kind": "top_p", "p": 0.9}]});
    assert_same_answer(request.clone(), json!({}), Dtype::F32, UNCHECKED);
    let other_ties = json!({"process": {"top_k_ties": "cut", "top_p_ties": "kept"}});
    assert_same_answer(request, other_ties, Dtype::Bf16, UNCHECKED);
}

#[test]
fn masks_on_either_side_of_the_size_that_fits_shared_memory() {
    for (vocab, emulation) in [(262_144, UNCHECKED), (262_145, CHECKED), (1 << 20, UNCHECKED)] {
        let (model, last) = (json!({"vocab_size": vocab, "default": {"seed": 2}}), vocab - 1);
        let tree = json!({"prompt": [4], "next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [0, last]});
        for mut request in [
            json!({"op": "generate", "model": model, "prompts": [[4], [5]], "max_new_tokens": 2}),
            json!({"op": "verify", "model": model, "trees": [tree], "random": {"seed": 1}, "count": 20}),
        ] {
            request["constraint"] =
                json!({"kind": "trie", "sequences": [[last, 1], [last, last], [last, 2], [3, 3]]});
            request["processors"] = json!([{"kind": "allowed_tokens", "tokens": [1, 5, last]}]);
            assert_same_answer(request, json!({}), Dtype::F32, emulation);
        }
    }
}

#[test]
fn more_repeats_than_one_batch_holds() {
    let request = json!({"op": "generate", "model": {"vocab_size": 5, "default": {"seed": 1}}, "prompts": [[1], [2, 3]],
        "eos": [4], "max_new_tokens": 3, "random": {"seed": 2}, "count": 2100,
        "draft": {"model": {"vocab_size": 5, "default": {"seed": 3}}, "length": 2}});
    assert_same_answer(request, json!({}), Dtype::F32, UNCHECKED);
}

#[test]
fn a_regular_expression_in_generation_verification_and_a_matcher() {
    let model = json!({"vocab_size": 7, "default": {"seed": 2}});
    let tree = json!({"prompt": [4], "prefix": [0], "next_token": [1, 3, 4, -1, -1],
        "next_sibling": [-1, 2, -1, -1, -1], "draft_tokens": [0, 3, 1, 1, 6]});
    for mut request in [
        json!({"op": "generate", "model": model, "prompts": [[4]], "max_new_tokens": 6, "random": {"seed": 1}, "count": 20}),
        json!({"op": "verify", "model": model, "trees": [tree], "random": {"seed": 1}, "count": 200}),
        json!({"op": "matcher", "vocab_size": 7, "script": [{"accept": [2, 4, 6]}, {"rollback": 2}, {"accept": [0, 4]}]}),
    ] {
        request["eos"] = json!([6]);
        request["vocabulary"] = json!(["61", "62", "6162", "6261", "63", "", ""]);
        request["constraint"] = json!({"kind": "regex", "pattern": "(ab)+c?"});
        assert_same_answer(request, json!({}), Dtype::F32, CHECKED);
    }
}
