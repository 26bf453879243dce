//! Models, parameters, processors, constraints and draws.

use logitmus_oracle::{Code, limits};
use serde_json::json;

use super::{many, refused};

#[test]
fn bad_models() {
    for op in ["beam_search", "generate", "verify"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["model.vocab_size", {"model/vocab_size": 0}],
                ["model.rows[0].history[0]", {"model/rows/0/history": [4]}],
                ["model.rows[1].history", {"model/rows/1/history": [1]}],
                ["model.rows[0].logits", {"model/rows/0/logits": [0, 0, 0]}],
                ["model.rows[0].logits[2]", {"model/rows/0/logits/2": "nan"}],
                ["model.rows[0].logits[2]", {"model/rows/0/logits/2": 1e39}],
                ["model.rows[1].logits.fill", {"model/rows/1/logits/fill": "inf"}],
                ["model.rows[1].logits.set[1]", {"model/rows/1/logits/set/1": [4, 0]}],
                ["model.rows[1].logits.set[1]", {"model/rows/1/logits/set/1": [1, 0]}],
                ["model.default", {"model/default": []}],
                ["eos[1]", {"eos": [3, 4]}],
            ]),
        );
        refused(
            Code::OverLimit,
            op,
            json!([["model.vocab_size", {"model/vocab_size": limits::VOCAB_SIZE + 1}]]),
        );
    }
}

#[test]
fn bad_generations() {
    for op in ["beam_search", "generate"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["prompts", {"prompts": []}],
                ["prompts[0]", {"prompts/0": []}],
                ["prompts[0][1]", {"prompts/0": [0, 4]}],
                ["max_new_tokens", {"max_new_tokens": 0}],
                ["min_new_tokens", {"min_new_tokens": limits::TOKENS + 1}],
                ["pad", {"pad": 4}],
                ["stop_sequences[0]", {"stop_sequences": [[]]}],
                ["stop_sequences[0][0]", {"stop_sequences": [[4]]}],
                ["stop_strings[0]", {"stop_strings": [""]}],
                ["vocabulary", {"vocabulary": null}],
                ["vocabulary", {"vocabulary": ["61"]}],
            ]),
        );
        let widest = json!({"vocab_size": limits::VOCAB_SIZE});
        let long = many(json!(0), limits::TOKENS + 1);
        refused(
            Code::OverLimit,
            op,
            json!([
                ["prompts", {"prompts": many(json!([0]), limits::BATCH + 1)}],
                ["prompts[0]", {"prompts/0": long}],
                ["stop_sequences[0]", {"stop_sequences/0": long}],
                ["stop_strings[0]", {"stop_strings/0": "a".repeat(limits::TOKENS + 1)}],
                ["max_new_tokens", {"max_new_tokens": u64::MAX}],
                ["prompts × beam_width × vocab_size", {"model": widest, "prompts": many(json!([0]), 513)}],
                ["prompts × beam_width × max_new_tokens × vocab_size", {"model": widest, "max_new_tokens": 8193}],
                ["prompts × beam_width × max_new_tokens × sequence length", {"prompts": [[0], [0]], "max_new_tokens": 65536}],
            ]),
        );
    }
    refused(
        Code::InvalidRequest,
        "beam_search",
        json!([
            ["beam_width", {"beam_width": 0}],
            ["num_return", {"num_return": 0}],
            ["num_return", {"num_return": 3}],
            ["length_penalty", {"length_penalty": -10.5}],
            ["processors[1]", {"processors/1": {"kind": "top_p", "p": 1}}],
        ]),
    );
    refused(Code::OverLimit, "beam_search", json!([["beam_width", {"beam_width": limits::BEAM_WIDTH + 1}]]));
    refused(
        Code::InvalidRequest,
        "generate",
        json!([
            ["draft.length", {"draft/length": 0}],
            ["draft.model.vocab_size", {"draft/model/vocab_size": 5}],
            ["draft.model.default[0]", {"draft/model": {"vocab_size": 4, "default": ["nan", 0, 0, 0]}}],
        ]),
    );
    refused(
        Code::OverLimit,
        "generate",
        json!([["draft.length", {"draft/length": limits::DRAFT_LENGTH + 1}]]),
    );
}

#[test]
fn bad_processors() {
    for op in ["beam_search", "process"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["processors[0].value", {"processors/0/value": 0}],
                ["processors[1].penalty", {"processors/1/penalty": -1}],
                ["processors[2].penalty", {"processors/2/penalty": 2e6}],
                ["processors[3].penalty", {"processors/3/penalty": -2e6}],
                ["processors[4].size", {"processors/4/size": 0}],
                ["processors[5].sequences[0]", {"processors/5/sequences": [[]]}],
                ["processors[5].sequences[0][0]", {"processors/5/sequences": [[4]]}],
                ["processors[6].bias[0]", {"processors/6/bias/0": [0, "inf"]}],
                ["processors[6].bias[1]", {"processors/6/bias/1": [0, 1]}],
                ["processors[7].tokens[0]", {"processors/7/tokens": [4]}],
                ["processors[8].tokens[0]", {"processors/8/tokens": [4]}],
            ]),
        );
        refused(
            Code::OverLimit,
            op,
            json!([
                ["processors", {"processors": many(json!({"kind": "temperature", "value": 1}), limits::PROCESSORS + 1)}],
                ["processors[4].size", {"processors/4/size": limits::TOKENS + 1}],
            ]),
        );
    }
    for op in ["sample", "verify"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["row_processors[0][0].k", {"row_processors/0/0/k": 0}],
                ["row_processors[0][1].p", {"row_processors/0/1/p": 1.1}],
                ["row_processors[0][2].p", {"row_processors/0/2/p": -0.1}],
                ["row_processors", {"row_processors": [[], [], []]}],
                ["row_processors", {"processors": [{"kind": "top_k", "k": 1}]}],
            ]),
        );
    }
}

#[test]
fn bad_constraints() {
    let vocabulary = json!(["61", "62", "63", ""]);
    let automaton = |edges| json!({"kind": "automaton", "start": 0, "accepting": [], "edges": edges});
    let (regex, grammar) = (
        |text: &str| json!({"kind": "regex", "pattern": text}),
        |text: &str| json!({"kind": "grammar", "gbnf": text}),
    );
    for op in ["beam_search", "generate", "verify", "draft_tree", "matcher"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["constraint.sequences[0][1]", {"constraint": {"kind": "trie", "sequences": [[0, 3]]}}],
                ["constraint.sequences[0][0]", {"constraint": {"kind": "trie", "sequences": [[4]]}}],
                ["constraint.edges[0]", {"constraint": automaton(json!([[0, 3, 0]]))}],
                ["constraint.edges[0]", {"constraint": automaton(json!([[0, 4, 0]]))}],
                ["constraint.edges[1]", {"constraint": automaton(json!([[0, 1, 0], [0, 1, 2]]))}],
                ["constraint.pattern", {"constraint": regex("("), "vocabulary": vocabulary}],
                ["constraint.gbnf", {"constraint": grammar("root ::= missing"), "vocabulary": vocabulary}],
                ["vocabulary", {"constraint": regex("a"), "vocabulary": null}],
            ]),
        );
        refused(
            Code::OverLimit,
            op,
            json!([
                ["constraint.pattern", {"constraint": regex(&"a".repeat(70_000)), "vocabulary": vocabulary}],
                ["constraint.gbnf", {"constraint": grammar("root ::= \"a\"{100001}"), "vocabulary": vocabulary}],
            ]),
        );
    }
}

#[test]
fn bad_draws() {
    for op in ["sample", "generate", "verify"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["count", {"count": 0}],
                ["random.draws", {"random": {"draws": []}}],
            ]),
        );
        refused(
            Code::OverLimit,
            op,
            json!([
                ["count", {"count": u64::MAX}],
                ["count × draws", {"count": limits::DRAWS}],
            ]),
        );
    }
    refused(
        Code::InvalidRequest,
        "generate",
        json!([
            ["random.draws[0]", {"random/draws/0": [0, 0, 0]}],
            ["random.draws[0][1]", {"random/draws/0/1": 1}],
            ["random.draws[0][1]", {"random/draws/0/1": -0.1}],
        ]),
    );
    refused(
        Code::OverLimit,
        "verify",
        json!([
            ["count × draws × vocab_size", {"model": {"vocab_size": limits::VOCAB_SIZE}, "count": 4096}],
        ]),
    );
}
