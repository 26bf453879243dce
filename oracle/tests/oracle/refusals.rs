//! Each kind of bad request is refused with its code, and names the field at fault.

use logitmus_oracle::{Code, Request, limits};
use serde_json::{Value, json};

use crate::{answer, requests};

/// A valid request with each `"pointer": value` of `edits` put in.
fn edited(op: &str, edits: &Value) -> Value {
    let mut request = requests::valid(op);
    for (pointer, value) in edits.as_object().unwrap() {
        match request.pointer_mut(&format!("/{pointer}")) {
            Some(place) => *place = value.clone(),
            None => request[pointer] = value.clone(),
        }
    }
    request
}

/// Each row of `table` is the field that must be blamed, and the edits that put it at fault.
fn refused(code: Code, op: &str, table: Value) {
    for row in table.as_array().unwrap() {
        let field = row[0].as_str().unwrap();
        let request =
            serde_json::from_value(edited(op, &row[1])).unwrap_or_else(|error| panic!("{field}: {error}"));
        let Err(refusal) = answer(request) else { panic!("{op} is answered despite {field}") };
        assert_eq!((refusal.code, refusal.field.as_deref()), (code, Some(field)), "{op}: {refusal}");
        assert!(refusal.message.starts_with(field));
    }
}

fn many(item: Value, count: usize) -> Value {
    Value::Array(vec![item; count])
}

#[test]
fn the_unedited_requests_are_answered() {
    for op in Request::OPS {
        assert_eq!(answer(serde_json::from_value(requests::valid(op)).unwrap()).err(), None, "{op}");
    }
}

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

#[test]
fn bad_trees() {
    refused(
        Code::InvalidTree,
        "draft_tree",
        json!([
            ["next_token", {"next_token": [1, -1]}],
            ["next_sibling", {"next_sibling": []}],
            ["next_sibling[0]", {"next_sibling/0": 3}],
            ["next_token[2]", {"next_token/2": 4}],
            ["next_token[2]", {"next_token/2": -2}],
            ["next_token[3]", {"next_token/3": 0}],
            ["next_token[2]", {"next_token/2": 3}],
            ["next_sibling[2]", {"next_sibling/2": 1}],
            ["next_token", {"next_token": [-1, 3, -1, 1]}],
        ]),
    );
    refused(
        Code::InvalidRequest,
        "draft_tree",
        json!([
            ["vocab_size", {"vocab_size": 0}],
            ["prefix[0]", {"prefix": [4]}],
            ["prefix[1]", {"prefix": [1, 0]}],
            ["then[1]", {"then": [3, 1]}],
        ]),
    );
    let unlinked = many(json!(-1), 4097);
    refused(
        Code::OverLimit,
        "draft_tree",
        json!([
            ["vocab_size", {"vocab_size": limits::VOCAB_SIZE + 1}],
            ["draft_tokens", {"draft_tokens": many(json!(0), limits::NODES + 1)}],
            ["draft_tokens × mask words",
                {"vocab_size": limits::VOCAB_SIZE, "next_token": unlinked, "next_sibling": unlinked, "draft_tokens": unlinked}],
        ]),
    );
    refused(
        Code::InvalidTree,
        "verify",
        json!([
            ["trees[0].next_token[0]", {"trees/0/next_token/0": 3}],
            ["trees[0]", {"trees/0": {"prompt": [0], "next_token": [], "next_sibling": [], "draft_tokens": []}}],
        ]),
    );
    refused(
        Code::InvalidRequest,
        "verify",
        json!([
            ["trees", {"trees": []}],
            ["trees[0].prompt", {"trees/0/prompt": []}],
            ["trees[0].prompt[0]", {"trees/0/prompt": [4]}],
            ["trees[0].prefix", {"trees/0/prefix": [3]}],
            ["trees[0].prefix[0]", {"trees/0/prefix": [0]}],
        ]),
    );
    refused(
        Code::OverLimit,
        "verify",
        json!([
            ["trees", {"trees": many(requests::valid("verify")["trees"][0].take(), limits::BATCH + 1)}],
            ["trees[0].prefix", {"trees/0/prefix": many(json!(1), limits::TOKENS + 1)}],
        ]),
    );
}

#[test]
fn bad_rows() {
    for op in ["process", "sample", "apply_mask"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["logits", {"logits": []}],
                ["logits[0]", {"logits": [[]]}],
                ["logits[1]", {"logits": [[0, 0], [0]]}],
                ["logits[0][1]", {"logits": [[0, "nan"]]}],
            ]),
        );
        refused(Code::OverLimit, op, json!([["logits", {"logits": many(json!([0]), limits::BATCH + 1)}]]));
    }
    for op in ["process", "sample"] {
        refused(
            Code::InvalidRequest,
            op,
            json!([
                ["histories", {"histories": [[]]}],
                ["histories[1][0]", {"histories/1": [4]}],
            ]),
        );
        refused(
            Code::OverLimit,
            op,
            json!([["histories[1]", {"histories/1": many(json!(0), limits::TOKENS + 1)}]]),
        );
    }
    refused(
        Code::InvalidRequest,
        "process",
        json!([
            ["logits[0]", {"logits/0": []}],
            ["logits[1]", {"logits/1": []}],
            ["logits[0][0]", {"logits/0/0": []}],
            ["logits[1][0][3]", {"logits/1/0/3": "inf"}],
        ]),
    );
}

#[test]
fn bad_masks_and_scripts() {
    refused(
        Code::InvalidRequest,
        "apply_mask",
        json!([
            ["columns", {"columns": 0}],
            ["columns", {"columns": 4}],
            ["masks", {"masks": []}],
            ["masks", {"masks": [[0], [0], [0], [0]]}],
            ["masks[0]", {"masks/0": []}],
            ["masks[1]", {"masks/1": [0]}],
            ["mask_words", {"mask_words": 3}],
            ["indices[0]", {"indices": [2]}],
            ["indices[1]", {"indices": [1, 1]}],
        ]),
    );
    refused(
        Code::InvalidRequest,
        "matcher",
        json!([
            ["script[0].accept[0]", {"script/0/accept": [4]}],
            ["script[1].rollback", {"script/1/rollback": 3}],
        ]),
    );
    refused(
        Code::OverLimit,
        "matcher",
        json!([["script × mask words", {
        "vocab_size": limits::VOCAB_SIZE, "vocabulary": null, "constraint": {"kind": "trie", "sequences": []},
        "script": many(json!({"rollback": 0}), 4097)}]]),
    );
}

#[test]
fn a_step_with_nothing_allowed() {
    let nothing = json!([{"kind": "allowed_tokens", "tokens": []}]);
    let table = [("sample", "row_processors/1"), ("generate", "processors"), ("verify", "row_processors/0")];
    for (op, chain) in table {
        let request = serde_json::from_value(edited(op, &json!({chain: nothing}))).unwrap();
        assert_eq!(answer(request).unwrap_err().code, Code::NoAllowedToken, "{op}");
    }
}

#[test]
fn what_is_no_request_does_not_parse() {
    let table = [
        ("unknown variant `decode`", json!({"op": "decode"})),
        ("unknown field `width`", json!({"width": 2})),
        ("unknown variant `typical`", json!({"processors/0/kind": "typical"})),
        ("unknown field `state`", json!({"constraint": {"kind": "trie", "sequences": [], "state": 0}})),
        ("missing field `vocab_size`", json!({"model": {}})),
        ("integer `-1`", json!({"eos": [-1]})),
        ("\"-Infinity\"", json!({"model/rows/0/logits/0": "-Infinity"})),
        ("either `fill`", json!({"model/default": {"fill": 0, "seed": 1}})),
        ("Odd number of digits", json!({"vocabulary/0": "6"})),
    ];
    for (cause, edits) in table {
        let error = serde_json::from_value::<Request>(edited("beam_search", &edits)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
