//! Launches every kernel, on inputs that span several warps and tiles but are few enough for the slowest tool of
//! compute-sanitizer. `scripts/gpu-check` runs this module under each tool.

use logitmus_cuda::timing::Floor;
use logitmus_cuda::{DeviceConstraint, Dtype, LiveStates, Logits, Stream, TreeMasker};
use logitmus_oracle::Constraint;
use logitmus_oracle::request::{ConstraintSpec, Hex};
use serde_json::{Value, json};

use crate::common::{CHECKED, DTYPES, assert_same_answer, decode, device, encode};
use crate::{Chain, trie};

/// Two tiles and part of a third. It is odd, so that only some rows are aligned.
const VOCAB: usize = 2101;

fn model(seed: u32) -> Value {
    json!({"vocab_size": VOCAB, "default": {"seed": seed}})
}

/// The root has enough children for a ready mask, and each child has two.
fn constraint() -> Value {
    let ids = (1..100).flat_map(|id| [[id * 21, 5, 7], [id * 21, 2100, 9]]);
    json!({"kind": "trie", "sequences": Vec::from_iter(ids)})
}

fn chain() -> Value {
    json!([{"kind": "repetition_penalty", "penalty": 1.3}, {"kind": "temperature", "value": 0.7},
        {"kind": "top_k", "k": 900}, {"kind": "top_p", "p": 0.9}, {"kind": "min_p", "p": 0.01}])
}

fn rows() -> Vec<Vec<f32>> {
    Vec::from_iter([7, 11].map(|step| (0..VOCAB).map(|token| (token * step % 101) as f32 / 8.0).collect()))
}

#[test]
fn beams() {
    for (dtype, stage) in
        DTYPES.into_iter().flat_map(|dtype| [(dtype, "after_softmax"), (dtype, "before_softmax")])
    {
        for constraint in [Value::Null, constraint()] {
            let search = json!({"op": "beam_search", "model": model(1), "prompts": [[1], [2, 3]], "eos": [0],
                "beam_width": 3, "max_new_tokens": 4, "constraint": constraint,
                "processors": [{"kind": "repetition_penalty", "penalty": 1.3}]});
            assert_same_answer(search, json!({"beam": {"mask_stage": stage}}), dtype, CHECKED);
        }
    }
}

#[test]
fn rows_and_sequences() {
    let (histories, random) = (json!([[1, 1], [2100]]), json!({"seed": 1}));
    let tree = json!({"prompt": [4], "next_token": [1, -1, -1], "next_sibling": [-1, 2, -1], "draft_tokens": [0, 21, 42]});
    for mut request in [
        json!({"op": "process", "logits": rows(), "histories": histories}),
        json!({"op": "sample", "logits": rows(), "histories": histories, "random": random, "count": 40}),
        json!({"op": "generate", "model": model(1), "prompts": [[4], [5]], "max_new_tokens": 4, "random": random,
            "draft": {"model": model(2), "length": 2}}),
        json!({"op": "verify", "model": model(1), "trees": [tree], "constraint": constraint(), "random": random}),
    ] {
        request["processors"] = chain();
        assert_same_answer(request, json!({}), Dtype::F32, CHECKED);
    }
}

/// The second row's nucleus is too wide for a shortlist.
#[test]
fn shortlists() {
    let rows =
        [4.0, 0.0].map(|scale| Vec::from_iter((0..9001).map(|token| (token * 7 % 997) as f32 * scale)));
    let request = json!({"op": "sample", "logits": rows, "histories": [[1, 1], [9000]], "random": {"seed": 1}, "count": 40,
        "processors": [{"kind": "repetition_penalty", "penalty": 1.3}, {"kind": "top_p", "p": 0.9}, {"kind": "top_k", "k": 5}]});
    assert_same_answer(request, json!({}), Dtype::F32, CHECKED);

    let model = json!({"vocab_size": 9001, "default": {"seed": 1}});
    let tree =
        json!({"prompt": [4], "next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [0, 21]});
    for mut request in [
        json!({"op": "generate", "prompts": [[4]], "max_new_tokens": 2, "draft": {"model": model, "length": 1}}),
        json!({"op": "verify", "trees": [tree]}),
    ] {
        (request["model"], request["random"]) = (model.clone(), json!({"seed": 1}));
        request["processors"] = json!([{"kind": "temperature", "value": 0.7}, {"kind": "top_k", "k": 5}]);
        assert_same_answer(request, json!({}), Dtype::F32, CHECKED);
    }
}

#[test]
fn masks() {
    for request in [
        json!({"op": "draft_tree", "vocab_size": VOCAB, "eos": [0], "constraint": constraint(), "prefix": [21],
            "next_token": [1, 3, -1, -1], "next_sibling": [-1, 2, -1, -1], "draft_tokens": [0, 5, 6, 7]}),
        json!({"op": "matcher", "vocab_size": VOCAB, "eos": [0], "constraint": constraint(),
            "script": [{"accept": [21, 5]}, {"rollback": 2}]}),
        json!({"op": "apply_mask", "logits": rows(), "masks": vec![vec![0x00ff_f0a5; VOCAB.div_ceil(32)]; 2]}),
    ] {
        assert_same_answer(request, json!({}), Dtype::F32, CHECKED);
    }
}

/// Some tokens close a bracket that is not their own, and so depend on the stack.
#[test]
fn grammars_and_stop_strings() {
    let vocabulary = Vec::from_iter(["", "28", "29", "61", "612929", "2828"].iter().cycle().take(VOCAB));
    let tree = json!({"prompt": [4], "next_token": [1, -1, -1], "next_sibling": [-1, 2, -1], "draft_tokens": [0, 5, 1]});
    for mut request in [
        json!({"op": "beam_search", "model": model(1), "prompts": [[1]], "beam_width": 3, "max_new_tokens": 4,
            "stop_strings": ["(a"]}),
        json!({"op": "generate", "model": model(1), "prompts": [[4], [5]], "max_new_tokens": 4,
            "draft": {"model": model(1), "length": 2}, "stop_strings": ["(a"]}),
        json!({"op": "verify", "model": model(1), "trees": [tree]}),
        json!({"op": "matcher", "vocab_size": VOCAB, "script": [{"accept": [5, 3]}, {"rollback": 1}]}),
    ] {
        request["constraint"] = json!({"kind": "grammar", "gbnf": r#"root ::= "(" root ")" | "a""#});
        (request["vocabulary"], request["eos"]) = (json!(vocabulary), json!([0]));
        assert_same_answer(request, json!({}), Dtype::F32, CHECKED);
    }
}

/// No request reaches this kernel.
#[test]
fn logits_masked_by_a_tree() {
    let device = device(CHECKED);
    let constraint = trie(&device, vec![vec![5, 2100], vec![1030]], VOCAB, &[]);
    let mut masker = TreeMasker::new(&constraint, 1, 2, Default::default()).unwrap();
    let chain = Chain::new(&device, &[0, 5]);
    for dtype in DTYPES {
        let buffer = device.upload(&encode(dtype, &[1.0; 2 * VOCAB])).unwrap();
        let logits = Logits::new(buffer.ptr().address(), dtype, 2, VOCAB, VOCAB).unwrap();
        unsafe { masker.mask_logits(&chain.batch(), &logits, Stream::DEFAULT) }.unwrap();
        let after = decode(dtype, &buffer.read(Stream::DEFAULT).unwrap());
        assert_eq!(Vec::from_iter((0..2 * VOCAB).filter(|&at| after[at] == 1.0)), [5, 1030, VOCAB + 2100]);
    }
}

/// No request reaches these kernels.
#[test]
fn collection() {
    let (device, stream) = (device(CHECKED), Stream::DEFAULT);
    let spec = ConstraintSpec::Grammar { gbnf: r#"root ::= "(" root? ")""#.into() };
    let source = Constraint::compile(&spec, 2, &[], Some(&["(", ")"].map(|it| Hex(it.into())))).unwrap();
    let constraint = DeviceConstraint::with_room(&device, &source, 300).unwrap();
    let (states, tokens) = (device.upload(&[0; 40]).unwrap(), device.upload(&[0; 40 * 100]).unwrap());
    unsafe { constraint.accept(states.ptr(), tokens.ptr(), 40, 100, stream) }.unwrap();
    let kept = [40, 0].map(|count| {
        unsafe { constraint.collect_states(&[LiveStates::new(states.ptr(), count)], stream) }.unwrap();
        constraint.read_room_used(stream).unwrap()
    });
    assert_eq!(kept, [99, 0]);
}

#[test]
fn floors() {
    let device = device(CHECKED);
    let (floor, mut quads) = (Floor::new(&device).unwrap(), device.upload(&[[0_u32; 4]; 2500]).unwrap());
    floor.write(&mut quads, Stream::DEFAULT).unwrap();
    floor.read(&quads, Stream::DEFAULT).unwrap();
    assert!(!quads.read(Stream::DEFAULT).unwrap().contains(&[0; 4]));
}
