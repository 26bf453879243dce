//! Trees, rows of logits, masks and matcher scripts.

use logitmus_oracle::Code;
use logitmus_protocol::limits;
use serde_json::json;

use super::{Table, many, valid};

pub(super) fn add_to(table: &mut Table) {
    bad_trees(table);
    bad_rows(table);
    bad_masks_and_scripts(table);
}

fn bad_trees(table: &mut Table) {
    table.add(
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
    table.add(
        Code::InvalidRequest,
        "draft_tree",
        json!([
            ["vocab_size", {"vocab_size": 0}],
            ["prefix[0]", {"prefix": [4]}],
            ["prefix[1]", {"prefix": [1, 0]}],
            ["then[0]", {"then": [4]}],
            ["then[1]", {"then": [3, 1]}],
        ]),
    );
    let unlinked = many(json!(-1), 511);
    table.add(
        Code::OverLimit,
        "draft_tree",
        json!([
            ["vocab_size", {"vocab_size": limits::VOCAB_SIZE + 1}],
            ["draft_tokens", {"draft_tokens": many(json!(0), limits::NODES + 1)}],
            ["then", {"then": many(json!(1), limits::NODES + 1)}],
            ["draft_tokens × mask words",
                {"vocab_size": limits::VOCAB_SIZE, "next_token": unlinked, "next_sibling": unlinked, "draft_tokens": unlinked}],
        ]),
    );
    table.add(
        Code::InvalidTree,
        "verify",
        json!([
            ["trees[0].next_token[0]", {"trees/0/next_token/0": 3}],
            ["trees[0]", {"trees/0": {"prompt": [0], "next_token": [], "next_sibling": [], "draft_tokens": []}}],
        ]),
    );
    table.add(
        Code::InvalidRequest,
        "verify",
        json!([
            ["trees", {"trees": []}],
            ["trees[0].prompt", {"trees/0/prompt": []}],
            ["trees[0].prompt[0]", {"trees/0/prompt": [4]}],
            ["trees[0].prefix", {"trees/0/prefix": [3]}],
            ["trees[0].prefix[0]", {"trees/0/prefix": [0]}],
            ["trees[0].prefix[0]", {"trees/0/prefix": [4]}],
        ]),
    );
    table.add(
        Code::OverLimit,
        "verify",
        json!([
            ["trees", {"trees": many(valid("verify")["trees"][0].take(), limits::BATCH + 1)}],
            ["trees[0].prompt", {"trees/0/prompt": many(json!(1), limits::CONTEXT + 1)}],
            ["trees[0].prefix", {"trees/0/prefix": many(json!(1), limits::CONTEXT + 1)}],
        ]),
    );
}

fn bad_rows(table: &mut Table) {
    for op in ["process", "sample", "apply_mask"] {
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["logits", {"logits": []}],
                ["logits[0]", {"logits": [[]]}],
                ["logits[1]", {"logits": [[0, 0], [0]]}],
                ["logits[0][1]", {"logits": [[0, "nan"]]}],
            ]),
        );
        table.add(Code::OverLimit, op, json!([["logits", {"logits": many(json!([0]), limits::BATCH + 1)}]]));
    }
    for op in ["process", "sample"] {
        table.add(
            Code::InvalidRequest,
            op,
            json!([
                ["histories", {"histories": [[]]}],
                ["histories[1][0]", {"histories/1": [4]}],
            ]),
        );
        table.add(
            Code::OverLimit,
            op,
            json!([["histories[1]", {"histories/1": many(json!(0), limits::CONTEXT + 1)}]]),
        );
    }
    table.add(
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

fn bad_masks_and_scripts(table: &mut Table) {
    table.add(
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
    table.add(
        Code::InvalidRequest,
        "matcher",
        json!([
            ["script[0].accept[0]", {"script/0/accept": [4]}],
            ["script[1].rollback", {"script/1/rollback": 3}],
        ]),
    );
    table.add(
        Code::OverLimit,
        "matcher",
        json!([["script × mask words", {
        "vocab_size": limits::VOCAB_SIZE, "vocabulary": null, "constraint": {"kind": "trie", "sequences": []},
        "script": many(json!({"rollback": 0}), 513)}], ["vocab_size", {"vocab_size": limits::VOCAB_SIZE + 1}]]),
    );
}
