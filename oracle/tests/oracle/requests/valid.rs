//! One valid request of each operation, with nearly every field given.

use serde_json::{Value, json};

pub(crate) fn valid(op: &str) -> Value {
    let model = json!({"vocab_size": 4, "default": {"seed": 1}, "rows": [
        {"history": [1], "logits": [0, 1, 2, "-inf"]},
        {"history": [1, 2], "logits": {"fill": 0, "set": [[1, 2], [3, 1]]}}]});
    let vocabulary = json!(["61", "62", "6162", ""]);
    let automaton =
        json!({"kind": "automaton", "start": 0, "accepting": [0], "edges": [[0, 1, 0], [0, 2, 0]]});
    let chain = json!([
        {"kind": "temperature", "value": 2}, {"kind": "repetition_penalty", "penalty": 2},
        {"kind": "frequency_penalty", "penalty": 1}, {"kind": "presence_penalty", "penalty": 1},
        {"kind": "no_repeat_ngram", "size": 3}, {"kind": "bad_words", "sequences": [[0, 0]]},
        {"kind": "logit_bias", "bias": [[0, 1], [1, -1]]}, {"kind": "allowed_tokens", "tokens": [0, 1, 2, 3]},
        {"kind": "forbidden_tokens", "tokens": [0]}]);
    let truncations =
        json!([{"kind": "top_k", "k": 3}, {"kind": "top_p", "p": 0.9}, {"kind": "min_p", "p": 0.1}]);
    match op {
        "beam_search" => json!({
            "op": op, "model": model, "prompts": [[1], [0, 2]], "eos": [3], "pad": 0, "beam_width": 2,
            "num_return": 1, "max_new_tokens": 3, "min_new_tokens": 1, "length_penalty": 0.5,
            "early_stopping": "never", "processors": chain, "stop_sequences": [[1, 1]], "stop_strings": ["bab"],
            "constraint": {"kind": "trie", "sequences": [[2], [1, 2], [2, 1, 1]]}, "vocabulary": vocabulary}),
        "generate" => json!({
            "op": op, "model": model, "prompts": [[1]], "eos": [3], "pad": 3, "max_new_tokens": 2,
            "min_new_tokens": 1, "processors": truncations, "stop_sequences": [[0, 1]], "stop_strings": ["bb"],
            "constraint": {"kind": "regex", "pattern": "[ab]*"}, "vocabulary": vocabulary, "count": 1,
            "random": {"draws": [[0, 0.5, 0.25, 0.75]]}, "draft": {"model": {"vocab_size": 4}, "length": 2}}),
        "draft_tree" => json!({
            "op": op, "vocab_size": 4, "eos": [3], "constraint": automaton, "prefix": [1], "then": [2, 3],
            "next_token": [1, 3, -1, -1], "next_sibling": [-1, 2, -1, -1], "draft_tokens": [1, 2, 0, 3]}),
        "verify" => json!({
            "op": op, "model": model, "eos": [3], "row_processors": [truncations], "constraint": automaton,
            "random": {"seed": 5}, "count": 2, "trees": [{"prompt": [1], "prefix": [2],
            "next_token": [1, -1, -1], "next_sibling": [-1, 2, -1], "draft_tokens": [2, 1, 3]}]}),
        "process" => json!({
            "op": op, "logits": [[[0, 1, 2, 3], [3, 2, 1, 0]], [[0, 0, 0, 0], [1, "-inf", 1, 1]]],
            "histories": [[0, 1], []], "processors": chain}),
        "sample" => json!({
            "op": op, "logits": [[0, 1, 2, 3], [1, "-inf", 1, 1]], "histories": [[0, 1], []],
            "row_processors": [truncations, chain], "random": {"draws": [[0, 0.5], [0.25, 0.75]]}, "count": 2}),
        "apply_mask" => json!({
            "op": op, "logits": [[0, 1, 2], [3, 4, 5], [6, 7, 8]], "columns": 2, "masks": [[1, 0], [2, 0]],
            "mask_words": 1, "indices": [1, 0]}),
        "matcher" => json!({
            "op": op, "vocab_size": 4, "eos": [3], "vocabulary": vocabulary,
            "constraint": {"kind": "grammar", "gbnf": "root ::= \"a\" root \"b\" | \"\""},
            "script": [{"accept": [0, 1, 1]}, {"rollback": 1}, {"accept": [1, 3]}]}),
        _ => panic!("no request for {op}"),
    }
}
