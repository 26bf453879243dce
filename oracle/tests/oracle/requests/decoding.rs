//! Models, parameters, processors, constraints and draws.

use logitmus_oracle::Code;
use logitmus_protocol::limits;
use serde_json::json;

use super::{Table, many};

pub(super) fn add_to(table: &mut Table) {
    bad_models(table);
    bad_test_models(table);
    bad_generations(table);
    bad_processors(table);
    bad_constraints(table);
    bad_rows(table);
    bad_draws(table);
}

fn bad_models(table: &mut Table) {
    for op in ["beam_search", "generate", "verify"] {
        table.add(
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
                ["model.default.set[0]", {"model/default": {"fill": 0, "set": [[4, 0]]}}],
                ["model.default", {"model/default": []}],
                ["eos[1]", {"eos": [3, 4]}],
            ]),
        );
        table.add(
            Code::OverLimit,
            op,
            json!([
                ["model.vocab_size", {"model/vocab_size": limits::VOCAB_SIZE + 1}],
                ["eos", {"eos": many(json!(3), limits::EOS_IDS + 1)}],
            ]),
        );
    }
}

fn bad_test_models(table: &mut Table) {
    let model = json!({"vocab_size": 448, "default": {"prompted": 1}});
    for op in ["beam_search", "generate", "verify"] {
        let prompt = if op == "verify" { "trees[0].prompt" } else { "prompts[0]" };
        let mut short = json!({"model": model});
        short[if op == "verify" { "trees/0/prompt" } else { "prompts/0" }] = many(json!(0), 199);
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["model.default.prompted", {"model": {"vocab_size": 448, "default": {"prompted": 2}}}],
                ["model.default", {"model": {"vocab_size": 447, "default": {"prompted": 1}}}],
                ["model.rows[0].logits", {"model/rows/0/logits": {"prompted": 1}}],
                [prompt, short],
            ]),
        );
    }
    let only_the_draft = json!({"model": {"vocab_size": 448}, "draft": {"model": model, "length": 1}});
    table.add(Code::InvalidRequest, "generate", json!([["prompts[0]", only_the_draft]]));
}

fn bad_generations(table: &mut Table) {
    for op in ["beam_search", "generate"] {
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["prompts", {"prompts": []}],
                ["prompts[0]", {"prompts/0": []}],
                ["prompts[0][1]", {"prompts/0": [0, 4]}],
                ["max_new_tokens", {"max_new_tokens": 0}],
                ["min_new_tokens", {"min_new_tokens": limits::NEW_TOKENS + 1}],
                ["pad", {"pad": 4}],
                ["stop_sequences[0]", {"stop_sequences": [[]]}],
                ["stop_sequences[0][0]", {"stop_sequences": [[4]]}],
                ["stop_strings[0]", {"stop_strings": [""]}],
                ["vocabulary", {"vocabulary": null}],
                ["vocabulary", {"vocabulary": ["61"]}],
            ]),
        );
        let long = many(json!(0), limits::TOKENS + 1);
        table.add(
            Code::OverLimit,
            op,
            json!([
                ["prompts", {"prompts": many(json!([0]), limits::BATCH + 1)}],
                ["prompts[0]", {"prompts/0": many(json!(0), limits::CONTEXT + 1)}],
                ["stop_sequences[0]", {"stop_sequences/0": long}],
                ["stop_strings[0]", {"stop_strings/0": "a".repeat(limits::TOKENS + 1)}],
                ["max_new_tokens", {"max_new_tokens": u64::MAX}],
            ]),
        );
    }
    table.add(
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
    table.add(
        Code::OverLimit,
        "beam_search",
        json!([["beam_width", {"beam_width": limits::BEAM_WIDTH + 1}]]),
    );
    table.add(
        Code::InvalidRequest,
        "generate",
        json!([
            ["draft.length", {"draft/length": 0}],
            ["draft.model.vocab_size", {"draft/model/vocab_size": 5}],
            ["draft.model.rows[0].history[0]", {"draft/model": {"vocab_size": 4, "rows": [{"history": [4], "logits": {"seed": 1}}]}}],
            ["draft.model.default.set[0]", {"draft/model": {"vocab_size": 4, "default": {"fill": 0, "set": [[4, 0]]}}}],
            ["draft.model.default[0]", {"draft/model": {"vocab_size": 4, "default": ["nan", 0, 0, 0]}}],
        ]),
    );
    table.add(
        Code::OverLimit,
        "generate",
        json!([["draft.length", {"draft/length": limits::DRAFT_LENGTH + 1}]]),
    );
}

fn bad_processors(table: &mut Table) {
    let faults = [
        ("value", json!({"kind": "temperature", "value": 0})),
        ("k", json!({"kind": "top_k", "k": 0})),
        ("p", json!({"kind": "top_p", "p": 1.1})),
        ("p", json!({"kind": "min_p", "p": -0.1})),
        ("penalty", json!({"kind": "repetition_penalty", "penalty": -1})),
        ("penalty", json!({"kind": "frequency_penalty", "penalty": 2e6})),
        ("penalty", json!({"kind": "presence_penalty", "penalty": -2e6})),
        ("size", json!({"kind": "no_repeat_ngram", "size": 0})),
        ("sequences[0]", json!({"kind": "bad_words", "sequences": [[]]})),
        ("sequences[0][0]", json!({"kind": "bad_words", "sequences": [[4]]})),
        ("bias[0]", json!({"kind": "logit_bias", "bias": [[4, 1]]})),
        ("bias[0]", json!({"kind": "logit_bias", "bias": [[0, "inf"]]})),
        ("bias[1]", json!({"kind": "logit_bias", "bias": [[0, 1], [0, 1]]})),
        ("tokens[0]", json!({"kind": "allowed_tokens", "tokens": [4]})),
        ("tokens[0]", json!({"kind": "forbidden_tokens", "tokens": [4]})),
    ];
    let (shared, own) = (("processors", "processors"), ("row_processors/0", "row_processors[0]"));
    let chains = [
        ("beam_search", shared),
        ("generate", shared),
        ("process", shared),
        ("sample", own),
        ("verify", own),
    ];
    for (op, (chain, path)) in chains {
        for (field, processor) in &faults {
            table.add(
                Code::InvalidRequest,
                op,
                json!([[format!("{path}[0].{field}"), {chain: [processor]}]]),
            );
        }
        table.add(
            Code::OverLimit,
            op,
            json!([
                [path, {chain: many(json!({"kind": "temperature", "value": 1}), limits::PROCESSORS + 1)}],
                [format!("{path}[0].size"), {chain: [{"kind": "no_repeat_ngram", "size": limits::TOKENS + 1}]}],
            ]),
        );
    }
    for op in ["sample", "verify"] {
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["row_processors", {"row_processors": [[], [], []]}],
                ["row_processors", {"processors": [{"kind": "top_k", "k": 1}]}],
            ]),
        );
    }
}

fn bad_constraints(table: &mut Table) {
    let vocabulary = json!(["61", "62", "63", ""]);
    let automaton = |edges| json!({"kind": "automaton", "start": 0, "accepting": [], "edges": edges});
    let (regex, grammar) = (
        |text: &str| json!({"kind": "regex", "pattern": text}),
        |text: &str| json!({"kind": "grammar", "gbnf": text}),
    );
    for op in ["beam_search", "generate", "verify", "draft_tree", "matcher"] {
        table.add(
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
                ["constraint.gbnf", {"constraint": grammar("root ::= <[4]>"), "vocabulary": vocabulary}],
                ["constraint.gbnf", {"constraint": grammar("root ::= <[3]>"), "vocabulary": vocabulary}],
                ["constraint.gbnf", {"constraint": grammar("root ::= <a>"), "vocabulary": vocabulary}],
                ["constraint.gbnf", {"constraint": grammar("root ::= <>"), "vocabulary": ["3c3e", "3c3e", "", ""]}],
                ["vocabulary", {"constraint": regex("a"), "vocabulary": null}],
                ["eos[0]", {"eos": [4]}],
            ]),
        );
        table.add(
            Code::OverLimit,
            op,
            json!([
                ["constraint.pattern", {"constraint": regex(&"a".repeat(70_000)), "vocabulary": vocabulary}],
                ["constraint.gbnf", {"constraint": grammar("root ::= \"a\"{100001}"), "vocabulary": vocabulary}],
            ]),
        );
    }
}

fn bad_rows(table: &mut Table) {
    for op in ["generate", "verify"] {
        let beyond = json!([{"kind": "trie", "sequences": [[4]]}]);
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["row_constraints", {"row_constraints": [null]}],
                ["row_constraints", {"constraint": null, "row_constraints": [null, null]}],
                ["row_constraints[0].sequences[0][0]", {"constraint": null, "row_constraints": beyond}],
            ]),
        );
    }
    let rows = limits::TEXT_CONSTRAINTS + 1;
    let patterns = Vec::from_iter((0..rows).map(|row| json!({"kind": "regex", "pattern": row.to_string()})));
    let edits = json!({"prompts": many(json!([1]), rows), "random": null, "constraint": null, "row_constraints": patterns});
    table.add(
        Code::OverLimit,
        "generate",
        json!([["row_constraints: different constraints on text", edits]]),
    );

    let with = |rows: serde_json::Value| {
        let tree = json!({"prompt": [1], "next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [1, 2], "draft_probs": rows});
        json!({"trees/0": tree})
    };
    table.add(
        Code::InvalidRequest,
        "verify",
        json!([
            ["trees[0].draft_probs", with(json!([[0, 0, 1, 0], [0, 0, 1, 0]]))],
            ["trees[0].draft_probs[0]", with(json!([[0, 0, 1]]))],
            ["trees[0].draft_probs[0][0]", with(json!([[-0.5, 0.5, 1, 0]]))],
            ["trees[0].draft_probs[0]", with(json!([[0, 0, 0.5, 0]]))],
            ["trees[0].draft_probs[0]", with(json!([[1, 0, 0, 0]]))],
        ]),
    );
}

fn bad_draws(table: &mut Table) {
    for op in ["sample", "generate", "verify"] {
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["count", {"count": 0}],
                ["random.draws", {"random": {"draws": []}}],
            ]),
        );
        table.add(
            Code::OverLimit,
            op,
            json!([
                ["count", {"count": u64::MAX}],
                ["count × draws", {"count": limits::DRAWS}],
            ]),
        );
    }
    table.add(
        Code::InvalidRequest,
        "generate",
        json!([
            ["random.draws[0]", {"random/draws/0": [0, 0, 0]}],
            ["random.draws[0][1]", {"random/draws/0/1": 1}],
            ["random.draws[0][1]", {"random/draws/0/1": -0.1}],
        ]),
    );
    table.add(
        Code::OverLimit,
        "verify",
        json!([
            ["count × draws × vocab_size", {"model": {"vocab_size": limits::VOCAB_SIZE}, "count": 1 << 16}],
        ]),
    );
}
