//! CUDA equals the oracle bit for bit: outputs, scores, and the histories of every step.

mod common;

use common::strategies::{self, EXTREME_LOGITS, PLAIN_LOGITS, beam_search, draft_tree, dtype, emulation};
use common::{CHECKED, DTYPES, UNCHECKED, assert_agree, assert_same_answer, seeded};
use logitmus_cuda::Dtype;
use logitmus_oracle::{Profile, Request};
use proptest::prelude::*;
use serde_json::json;

const ONE_TILE: &[usize] = &[1, 2, 3, 4, 5, 8, 33, 100];
const SEVERAL_TILES: &[usize] = &[1023, 1024, 1025, 2048, 3001, 5000];
const NARROW: &[usize] = &[1, 2, 3, 4, 9];

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn beams_under_any_profile(
        search in beam_search(ONE_TILE, NARROW, PLAIN_LOGITS),
        (profile, dtype, emulation) in (strategies::profile(), dtype(), emulation(false)),
    ) {
        assert_agree(&Request::BeamSearch(search), &profile, dtype, emulation);
    }

    #[test]
    fn beams_whose_sums_round_and_overflow(
        search in beam_search(&[4, 33, 1025], NARROW, EXTREME_LOGITS),
        (profile, emulation) in (strategies::profile(), emulation(false)),
    ) {
        assert_agree(&Request::BeamSearch(search), &profile, Dtype::F32, emulation);
    }

    #[test]
    fn trees_under_any_profile(
        tree in draft_tree(&[1, 5, 32, 33, 1025, 5000], 40),
        (profile, emulation) in (strategies::profile(), emulation(true)),
    ) {
        assert_agree(&Request::DraftTree(tree), &profile, Dtype::F32, emulation);
    }
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn beams_over_several_tiles(
        search in beam_search(SEVERAL_TILES, NARROW, PLAIN_LOGITS),
        (profile, dtype, emulation) in (strategies::profile(), dtype(), emulation(false)),
    ) {
        assert_agree(&Request::BeamSearch(search), &profile, dtype, emulation);
    }

    #[test]
    fn beams_wider_than_a_warp(
        search in beam_search(&[3, 7, 40], &[31, 32, 33, 65, 129], PLAIN_LOGITS),
        (profile, dtype, emulation) in (prop_oneof![Just(Profile::default()), strategies::profile()], dtype(), emulation(false)),
    ) {
        assert_agree(&Request::BeamSearch(search), &profile, dtype, emulation);
    }

    #[test]
    fn beams_with_every_access_checked(
        search in beam_search(&[4, 8, 33, 2050], &[1, 3, 5, 34], PLAIN_LOGITS)
            .prop_filter("checking is slow", |search| search.beam_width * search.model.vocab_size < 20_000),
        (profile, dtype, emulation) in (strategies::profile(), dtype(), emulation(true)),
    ) {
        assert_agree(&Request::BeamSearch(search), &profile, dtype, emulation);
    }
}

#[test]
fn the_widest_beam() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 50, "default": {"seed": 3}},
        "prompts": [[1], [2, 3]], "eos": [0, 7, 9], "stop_sequences": [[4]], "beam_width": 1024, "max_new_tokens": 4,
        "processors": [{"kind": "repetition_penalty", "penalty": 1.3}]});
    let every_ending = json!({"beam": {"finishing_ranks": "all", "length": "with_prompt_without_eos"}});
    assert_same_answer(search.clone(), json!({}), Dtype::F32, UNCHECKED);
    assert_same_answer(search, every_ending, Dtype::Bf16, CHECKED);
}

#[test]
fn the_largest_vocabulary() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 1 << 20, "default": {"seed": 5}},
        "prompts": [[1_048_575]], "eos": [1_048_575], "beam_width": 3, "max_new_tokens": 3,
        "processors": [{"kind": "logit_bias", "bias": [[1_048_574, 20], [1_048_575, 19], [262_144, 19.5]]}]});
    for (dtype, stage) in DTYPES.into_iter().zip(["after_softmax", "before_softmax", "after_softmax"]) {
        assert_same_answer(search.clone(), json!({"beam": {"mask_stage": stage}}), dtype, UNCHECKED);
    }
}

#[test]
fn a_constraint_over_the_largest_vocabulary() {
    // The root has a ready mask, in every tile. Its last two children gather from the first tile and the last.
    let ids = (0..40_000)
        .map(|id| [1_048_574 - id * 26, 7])
        .chain([[1_048_574, 1_048_573], [1_048_548, 1_048_000]]);
    let trie = json!({"kind": "trie", "sequences": Vec::from_iter(ids)});
    let search = json!({"op": "beam_search", "model": {"vocab_size": 1 << 20, "default": {"seed": 5}},
        "prompts": [[1]], "eos": [1_048_575], "beam_width": 3, "max_new_tokens": 2, "constraint": trie,
        "processors": [{"kind": "logit_bias", "bias": [[1_048_574, 20], [1_048_548, 19]]}]});
    for stage in ["after_softmax", "before_softmax"] {
        assert_same_answer(search.clone(), json!({"beam": {"mask_stage": stage}}), Dtype::Bf16, UNCHECKED);
    }
    let tree = json!({"op": "draft_tree", "vocab_size": 1 << 20, "eos": [1_048_575], "constraint": trie,
        "next_token": [1, 2, -1, -1], "next_sibling": [-1, 3, -1, -1], "draft_tokens": [0, 1_048_574, 7, 1]});
    assert_same_answer(tree, json!({"tree": {"rejected_row": "ones"}}), Dtype::F32, CHECKED);
}

#[test]
fn flat_rows_make_every_token_of_every_chosen_tile_a_candidate() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 4100},
        "prompts": [[1]], "beam_width": 40, "max_new_tokens": 3});
    assert_same_answer(search, json!({}), Dtype::F16, CHECKED);
}

#[test]
fn an_ending_beyond_the_candidates_considered_does_not_finish() {
    // Three EOS ids let a step look at 4 candidates, and the best of them ranks sixth.
    let search = json!({"op": "beam_search", "model": {"vocab_size": 8, "default": [8, 7, 6, 5, 4, 3, 2, 1]},
        "prompts": [[1]], "eos": [5, 6, 7], "beam_width": 1, "max_new_tokens": 2, "early_stopping": "immediate"});
    let profile = common::profile(json!({"beam": {"candidates": "width_per_eos", "finishing_ranks": "all"}}));
    let reply = assert_agree(&serde_json::from_value(search).unwrap(), &profile, Dtype::F32, CHECKED);
    assert_eq!(json!(reply)["result"]["outputs"][0][0]["tokens"], json!([0, 0]));
}

#[test]
fn long_histories_are_reordered_by_several_blocks_in_several_turns() {
    // Alone, a prompt gets a block for every 8 positions. In a batch of 43 it gets two blocks.
    for (prompts, emulation) in [(1, CHECKED), (43, UNCHECKED)] {
        let search = json!({"op": "beam_search", "model": {"vocab_size": 5, "default": {"seed": 1}},
            "prompts": vec![[1]; prompts], "beam_width": 17, "max_new_tokens": 27});
        assert_same_answer(search, json!({}), Dtype::F32, emulation);
    }
}

#[test]
fn rising_rows_overflow_a_shortlist_again_and_again() {
    let rising = Vec::from_iter((0..9000).map(|token| f64::from(token) / 1024.0));
    let search = json!({"op": "beam_search", "model": {"vocab_size": 9000, "default": rising},
        "prompts": [[1]], "eos": Vec::from_iter(8000..8040), "beam_width": 30, "max_new_tokens": 2});
    assert_same_answer(search.clone(), json!({}), Dtype::F32, CHECKED);
    // 41 × 30 candidates matter, so the list is too long for shared memory.
    let deep = json!({"beam": {"candidates": "width_per_eos", "finishing_ranks": "all"}});
    assert_same_answer(search, deep, Dtype::F32, CHECKED);
}

#[test]
fn nodes_on_either_side_of_the_size_that_gets_a_ready_mask() {
    // A mask has 3,136 words here, and a block gathers 2,048 edges at a time.
    let children = |first: u32, count: u32| (0..count).map(move |child| [first, 10 + child * 31]);
    let ids = Vec::from_iter(children(1, 3136).chain(children(2, 3137)).chain(children(3, 1)));
    let search = json!({"op": "beam_search", "model": {"vocab_size": 100_000, "default": {"seed": 6}},
        "prompts": [[41]], "eos": [0], "beam_width": 3, "max_new_tokens": 3, "constraint": {"kind": "trie", "sequences": ids},
        "processors": [{"kind": "logit_bias", "bias": [[41, 9], [42, 30]]}, {"kind": "temperature", "value": 0.7}]});
    for stage in ["after_softmax", "before_softmax"] {
        assert_same_answer(search.clone(), json!({"beam": {"mask_stage": stage}}), Dtype::F16, CHECKED);
    }
}

#[test]
fn a_wide_beam_over_a_trie_of_fixed_length_ids() {
    let ids: Vec<_> = (0..3000_u32).map(|id| [id * 7 % 61, 100 + id * 13 % 1999, 2100 + id % 17]).collect();
    let search = json!({"op": "beam_search", "model": {"vocab_size": 2200, "default": {"seed": 9}},
        "prompts": [[1]], "beam_width": 128, "max_new_tokens": 3, "constraint": {"kind": "trie", "sequences": ids}});
    for stage in ["after_softmax", "before_softmax"] {
        assert_same_answer(search.clone(), json!({"beam": {"mask_stage": stage}}), Dtype::Bf16, UNCHECKED);
    }
}

#[test]
fn a_regular_expression_in_beams_and_trees() {
    let (vocabulary, regex) =
        (json!(["61", "62", "6162", "6261", "63", "", ""]), json!({"kind": "regex", "pattern": "(ab)+c?"}));
    let search = json!({"op": "beam_search", "model": {"vocab_size": 7, "default": {"seed": 2}}, "prompts": [[4]],
        "eos": [6], "beam_width": 5, "max_new_tokens": 6, "constraint": regex, "vocabulary": vocabulary});
    assert_same_answer(search, json!({}), Dtype::F32, CHECKED);
    let tree = json!({"op": "draft_tree", "vocab_size": 7, "eos": [6], "constraint": regex, "vocabulary": vocabulary,
        "prefix": [0], "next_token": [1, 3, 4, -1, -1], "next_sibling": [-1, 2, -1, -1, -1],
        "draft_tokens": [0, 3, 1, 4, 6], "then": [1, 4, 6]});
    assert_same_answer(tree, json!({}), Dtype::F32, CHECKED);
}

#[test]
fn a_deep_chain_and_a_wide_fan() {
    const NODES: i64 = 20_000;
    let (onwards, none): (Vec<i64>, _) = ((1..NODES).chain([-1]).collect(), vec![-1; NODES as usize]);
    let fan = ([&[1], &none[1..]].concat(), [&[-1], &onwards[1..]].concat());
    for (next_token, next_sibling) in [(onwards, none), fan] {
        let tokens: Vec<i64> = (0..NODES).map(|node| if node == NODES - 9 { 2 } else { 1 }).collect();
        let tree = json!({"op": "draft_tree", "vocab_size": 4, "eos": [3],
            "constraint": {"kind": "automaton", "start": 0, "accepting": [1], "edges": [[0, 1, 1], [1, 1, 0]]},
            "next_token": next_token, "next_sibling": next_sibling, "draft_tokens": tokens});
        assert_same_answer(tree, json!({}), Dtype::F32, UNCHECKED);
    }
}
