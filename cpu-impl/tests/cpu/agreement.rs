//! Whole searches: outputs, scores and the histories of every step, on every instruction set.

use logitmus_cpu::CpuBackend;
use logitmus_oracle::{Backend, Dtype, Oracle, Reply, Request};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::requests::{EXTREME, TYING, choices, search};
use crate::{INSTRUCTION_SETS, profile};

const DTYPES: &[Dtype] = &[Dtype::F32, Dtype::F16, Dtype::Bf16];
const NARROW: &[usize] = &[1, 2, 3, 5, 9];

/// Every request here is valid, so only a dead end may refuse one.
#[track_caller]
fn assert_agree(search: Value, choices: Value, dtype: Dtype) {
    let (request, profile): (Request, _) = (serde_json::from_value(search).unwrap(), profile(choices));
    // As text, in which -0 differs from 0.
    let text = |reply: Reply| match reply {
        Reply::Rejected(refusal) if refusal.code == logitmus_oracle::Code::NoAllowedToken => {
            "a dead end".into()
        }
        Reply::Result(_) => serde_json::to_string(&reply).unwrap(),
        other => panic!("{other:?}"),
    };
    let expected = text(Oracle::new(profile.clone()).call(&request));
    for &(name, set) in INSTRUCTION_SETS.iter() {
        let seen = text(CpuBackend::new(profile.clone(), dtype).with_instruction_set(set).call(&request));
        assert!(seen == expected, "{name}: {seen:.1500}\noracle: {expected:.1500}");
    }
}

/// The same cases on every run. `PROPTEST_CASES` asks for more.
fn cases(count: u32) -> ProptestConfig {
    let asked = std::env::var_os("PROPTEST_CASES").map(|_| ProptestConfig::default());
    let config = asked.unwrap_or(ProptestConfig::with_cases(count));
    ProptestConfig { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..config }
}

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn small_vocabularies(
        search in search(&[1, 2, 3, 4, 6, 17, 64, 70], NARROW, TYING), choices in choices(), dtype in select(DTYPES),
    ) {
        assert_agree(search, choices, dtype);
    }

    #[test]
    fn sums_that_round_and_overflow(search in search(&[4, 9, 65], NARROW, EXTREME), choices in choices()) {
        assert_agree(search, choices, Dtype::F32);
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn several_tiles(
        search in search(&[1023, 1024, 1025, 2112, 3333], NARROW, TYING), choices in choices(), dtype in select(DTYPES),
    ) {
        assert_agree(search, choices, dtype);
    }

    #[test]
    fn several_tiles_of_extreme_logits(search in search(&[1025, 2049], NARROW, EXTREME), choices in choices()) {
        assert_agree(search, choices, Dtype::F32);
    }

    #[test]
    fn wide_beams(search in search(&[3, 8, 45], &[21, 33, 130], TYING), choices in choices()) {
        assert_agree(search, choices, Dtype::F32);
    }
}

proptest! {
    #![proptest_config(cases(20))]

    #[test]
    fn rows_that_are_read_as_streams(
        search in search(&[4096, 7200, 8193, 13_000], NARROW, TYING), choices in choices(), dtype in select(DTYPES),
    ) {
        assert_agree(search, choices, dtype);
    }
}

#[test]
fn a_batch_that_is_shared_among_threads() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 20_001, "default": {"seed": 4}},
        "prompts": [[1], [20_000, 5]], "eos": [7], "beam_width": 6, "max_new_tokens": 3,
        "processors": [{"kind": "presence_penalty", "penalty": -14}, {"kind": "logit_bias", "bias": [[7, 13]]}]});
    assert_agree(search, json!({}), Dtype::Bf16);
}

#[test]
fn the_last_token_of_the_largest_vocabulary() {
    let last = (1 << 20) - 1;
    let search = json!({"op": "beam_search", "prompts": [[0]], "beam_width": 1, "max_new_tokens": 1,
        "model": {"vocab_size": last + 1, "default": {"fill": 0, "set": [[last, 1]]}}});
    assert_agree(search, json!({}), Dtype::F32);
}

#[test]
fn the_widest_beam() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 20, "default": {"seed": 8}},
        "prompts": [[1]], "eos": [2], "beam_width": 4096, "max_new_tokens": 4});
    assert_agree(search, json!({}), Dtype::F32);
}

#[test]
fn flat_rows_tie_in_every_tile() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 2500},
        "prompts": [[1]], "eos": [2400], "beam_width": 30, "max_new_tokens": 3});
    assert_agree(search.clone(), json!({}), Dtype::F16);
    assert_agree(search, json!({"beam": {"finishing_ranks": "all"}}), Dtype::F32);
}

#[test]
fn a_long_search_whose_history_repeats() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 12, "default": {"seed": 6}},
        "prompts": [[1, 2, 3, 1, 2]], "beam_width": 4, "max_new_tokens": 150,
        "processors": [{"kind": "no_repeat_ngram", "size": 4}, {"kind": "frequency_penalty", "penalty": 0.1}]});
    assert_agree(search, json!({}), Dtype::F32);
}

#[test]
fn a_grammar_is_not_left_to_the_oracle() {
    let search = json!({"op": "beam_search", "model": {"vocab_size": 3, "default": {"seed": 1}}, "prompts": [[0]],
        "eos": [2], "beam_width": 2, "max_new_tokens": 5, "vocabulary": ["28", "29", ""],
        "constraint": {"kind": "grammar", "gbnf": r#"root ::= "(" root? ")""#}});
    let request = serde_json::from_value(search).unwrap();
    let reply = CpuBackend::new(Default::default(), Dtype::F32).own_reply(&request);
    assert_eq!(reply, Some(Oracle::new(Default::default()).call(&request)));
}
