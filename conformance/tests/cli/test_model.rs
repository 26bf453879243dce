//! `export-model --prompted`. The Python tests run its weights in transformers.

use std::collections::HashMap;
use std::fs;

use candle_core::{DType, Device, Tensor};
use logitmus_common::prompted::{self, CONTEXT, ECHO_LAGS, Role, Track, VOCAB_SIZE};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Desk;

crate::tests![
    the_frozen_test_model_is_unchanged,
    the_export_has_the_same_bytes_every_time,
    half_precision_holds_the_weights_exactly,
    each_head_attends_to_one_distance_in_the_whole_context,
    flags_that_do_not_fit_the_test_model_are_refused,
    a_case_on_the_test_model_is_not_exported_as_a_table,
];

fn export(desk: &Desk, folder: &str, flags: &[&str]) {
    let ran = desk.logitmus(&[&["export-model", "--prompted", "--out", folder], flags].concat());
    ran.assert(0, &["version 1 of the test model"]);
}

fn weights(desk: &Desk, folder: &str) -> HashMap<String, Tensor> {
    candle_core::safetensors::load(desk.0.path().join(folder).join("model.safetensors"), &Device::Cpu)
        .unwrap()
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.to_dtype(DType::F32).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

/// Users keep the files that a release wrote, so the oracle must go on agreeing with those.
fn the_frozen_test_model_is_unchanged(desk: &Desk) {
    let frozen: Value = serde_json::from_str(include_str!("../frozen/test-model/1.json")).unwrap();
    assert_eq!(json!(prompted::vocabulary(VOCAB_SIZE)), frozen["vocabulary"]);
    type Vector = (Role, Vec<u32>, Vec<f32>);
    for vector in frozen["vectors"].as_array().unwrap() {
        let fields = json!([vector["role"], vector["history"], vector["logits"]]);
        let (role, history, logits): Vector = serde_json::from_value(fields).unwrap();
        assert_eq!(prompted::logits(role, &history, VOCAB_SIZE), logits);
    }
    export(desk, "m", &[]);
    desk.logitmus(&["vocabulary", "m/tokenizer.json"]).assert(0, &[&frozen["vocabulary"].to_string()]);
}

/// Before accepting a change, run the Python tests and `scripts/real-engines` on the new files.
fn the_export_has_the_same_bytes_every_time(desk: &Desk) {
    export(desk, "m", &["--dtype=f16", "--vocab-size=500"]);
    let mut lines = Vec::new();
    for folder in ["m", "m/draft", "m/gguf"] {
        for entry in fs::read_dir(desk.0.path().join(folder)).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                let digest = hex::encode(&Sha256::digest(fs::read(entry.path()).unwrap())[..8]);
                lines.push(format!("{folder}/{} {digest}", entry.file_name().display()));
            }
        }
    }
    lines.sort();
    insta::assert_snapshot!("digests", lines.join("\n"));
}

fn half_precision_holds_the_weights_exactly(desk: &Desk) {
    export(desk, "f32", &[]);
    for (name, dtype) in [("f16", DType::F16), ("bf16", DType::BF16)] {
        export(desk, name, &["--dtype", name]);
        for below in [".", "draft"] {
            let half = weights(desk, &format!("{name}/{below}"));
            for (tensor, exact) in weights(desk, &format!("f32/{below}")) {
                assert_eq!(half[&tensor].dtype(), dtype);
                assert!(values(&half[&tensor]) == values(&exact), "{tensor} in {name}/{below}");
            }
        }
    }
}

fn each_head_attends_to_one_distance_in_the_whole_context(desk: &Desk) {
    export(desk, "m", &[]);
    let weights = weights(desk, "m");
    let token = weights["model.embed_tokens.weight"].narrow(0, 0, 1).unwrap().t().unwrap();
    let [queries, keys] = ["q", "k"].map(|name| {
        values(&weights[&format!("model.layers.0.self_attn.{name}_proj.weight")].matmul(&token).unwrap())
    });
    let lags = Track::ALL[..4].iter().map(|track| track.lag()).chain(ECHO_LAGS);
    for (lag, (query, key)) in lags.zip(queries.chunks(128).zip(keys.chunks(128))) {
        let score = |distance: usize| {
            let term = |pair: usize| {
                let (sin, cos) = (distance as f32 * 10_000_f32.powf(pair as f32 / -64.0)).sin_cos();
                let (x, y) = (query[pair], query[pair + 64]);
                (x * cos - y * sin) * key[pair] + (x * sin + y * cos) * key[pair + 64]
            };
            (0..64).map(term).sum::<f32>() / 128_f32.sqrt()
        };
        let rival = (0..CONTEXT).filter(|&distance| distance != lag).map(score).fold(f32::MIN, f32::max);
        assert!(score(lag) - rival > 40.0, "at {lag}: {} against {rival}", score(lag));
    }
}

fn flags_that_do_not_fit_the_test_model_are_refused(desk: &Desk) {
    for (flags, cause) in [
        (&["--prompted", "--vocab-size=447"][..], "447 is not in 448..=300000"),
        (&["--prompted", "--vocab-size=300001"], "300001 is not in 448..=300000"),
        (&["--prompted", "--draft"], "cannot be used with"),
        (&["--prompted", crate::SWITCH], "cannot be used with"),
        (&["--dtype=f16", crate::SWITCH], "cannot be used with"),
        (&["--dtype=f16"], "required"),
    ] {
        desk.logitmus(&[&["export-model", "--out", "m"], flags].concat()).assert(2, &[cause]);
        assert!(!desk.0.path().join("m").exists());
    }
    desk.write("config.json", "mine");
    desk.logitmus(&["export-model", "--prompted", "--out", "."]).assert(2, &["is not an empty folder"]);
    assert_eq!(desk.read("config.json"), "mine");
}

fn a_case_on_the_test_model_is_not_exported_as_a_table(desk: &Desk) {
    desk.logitmus(&["export-model", "stop/test-model/first-eos", "--out", "m"]).assert(3, &["--prompted"]);
}
