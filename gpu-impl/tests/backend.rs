//! What the backend says of itself, and of requests that it does not answer.

mod common;

use common::{UNCHECKED, device, profile, seeded};
use logitmus_cuda::{CudaBackend, Dtype};
use logitmus_oracle::request::{BeamSearch, Row, ScriptedModel};
use logitmus_oracle::{Backend, Oracle, Profile, Request};
use proptest::prelude::*;
use serde_json::{Value, json};

fn reply(request: Value, choices: Value, dtype: Dtype) -> Value {
    let mut backend = CudaBackend::new(device(UNCHECKED), profile(choices), dtype);
    serde_json::to_value(backend.call(&serde_json::from_value(request).unwrap())).unwrap()
}

fn search_with(fields: Value) -> Value {
    let mut search = json!({"op": "beam_search", "model": {"vocab_size": 2}, "prompts": [[1]],
        "beam_width": 2, "max_new_tokens": 2, "vocabulary": ["61", "62"]});
    fields.as_object().unwrap().iter().for_each(|(name, value)| search[name] = value.clone());
    search
}

#[test]
fn the_emulated_greeting_never_claims_a_gpu() {
    let greeting = &reply(json!({"op": "hello", "protocol": 1}), json!({}), Dtype::Bf16)["result"];
    assert_eq!(greeting["engine"]["name"], "cuda-emulator");
    assert!(greeting["engine"]["version"].as_str().unwrap().ends_with("on logitmus CPU emulator"));
    assert_eq!(greeting["dtype"], json!({"logits": "bf16", "sums": "f32"}));
}

#[test]
fn what_the_kernels_lack_is_declined_by_name() {
    let per_beam = json!({"beam": {"candidates": "twice_width_per_beam"}});
    for (fields, choices, field) in [
        (json!({"beam_width": 1025}), json!({}), "beam_width"),
        (json!({"model": {"vocab_size": 2, "default": [0, 70_000]}}), json!({}), "model"),
        (json!({}), per_beam, "profile.beam.candidates"),
        (json!({}), json!({"beam": {"finished_beam": "keeps_slot"}}), "profile.beam.finished_beam"),
    ] {
        assert_eq!(reply(search_with(fields), choices, Dtype::F16)["unsupported"]["field"], field);
    }
}

#[test]
fn a_malformed_request_is_rejected_as_the_oracle_rejects_it() {
    let rejected = &reply(search_with(json!({"eos": [2]})), json!({}), Dtype::F32)["rejected"];
    assert_eq!((&rejected["code"], &rejected["field"]), (&json!("invalid_request"), &json!("eos[0]")));
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_model_rounds_its_logits_to_nearest_even(
        // Twelve significant bits, so that many values lie halfway; the smallest are subnormal in f16.
        row in prop::collection::vec((-4096..4096, -30..-6).prop_map(|(steps, scale)| steps as f32 * 2_f32.powi(scale)), 24),
        dtype in common::strategies::dtype(),
    ) {
        let search = |row: Vec<f32>| Request::BeamSearch(BeamSearch::new(ScriptedModel::new(24, Row::list(row)), vec![vec![0]], 24, 1));
        let expected = Oracle::default().call(&search(common::decode(dtype, &common::encode(dtype, &row))));
        prop_assert_eq!(CudaBackend::new(device(UNCHECKED), Profile::default(), dtype).call(&search(row)), expected);
    }
}
