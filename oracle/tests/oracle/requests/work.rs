//! Requests whose fields are each within their limits, and which ask for too much as a whole.

use logitmus_oracle::Code;
use logitmus_protocol::limits;
use serde_json::json;

use super::{Table, costly_grammar, many, valid};

pub(super) fn add_to(table: &mut Table) {
    let mut over = |op, rows| table.add(Code::OverLimit, op, rows);
    let (widest, tiny) = (json!({"vocab_size": limits::VOCAB_SIZE}), json!({"vocab_size": 4}));
    let prompts = |count| many(json!([0]), count);
    let sorts = many(json!({"kind": "top_k", "k": 1}), limits::PROCESSORS);
    let long = many(json!(0), 1 << 20);
    let long_token = json!(["61".repeat(1 << 17), "62", "63", ""]);
    let by_rules = |rows: &str| format!("{rows} × what the rules read for a row");

    let rows = "prompts × beam_width × max_new_tokens";
    over(
        "beam_search",
        json!([
            ["prompts × beam_width × vocab_size", {"model": widest, "prompts": prompts(257)}],
            ["prompts × beam_width", {"prompts": prompts(257), "beam_width": 4096}],
            [rows, {"beam_width": 4096, "max_new_tokens": 1025}],
            [format!("{rows} × vocab_size"), {"model": widest, "max_new_tokens": 32769, "stop_strings": [], "vocabulary": null}],
            [format!("{rows} × sequence length"), {"max_new_tokens": limits::NEW_TOKENS}],
            [by_rules(rows), {"model": widest, "max_new_tokens": 256, "eos": many(json!(3), 4096), "stop_strings": [], "vocabulary": null}],
            [by_rules(rows), {"vocabulary": long_token, "max_new_tokens": 128, "stop_strings": ["a".repeat(1 << 16)]}],
        ]),
    );
    let rows = "prompts × count × max_new_tokens";
    let random = json!({"seed": 1});
    over(
        "generate",
        json!([
            ["prompts × vocab_size", {"model": widest, "prompts": prompts(513)}],
            ["prompts × count", {"count": limits::SEQUENCES + 1, "random": random}],
            [format!("{rows} × sequence length"), {"prompts": [long], "count": 1 << 12, "max_new_tokens": 64, "random": random}],
            [format!("{rows} × (1 + draft.length)"), {"count": 1 << 15, "draft": {"model": tiny, "length": 256}, "random": random}],
            [by_rules(rows), {"vocabulary": long_token, "stop_strings": ["a".repeat(1 << 10)], "count": 1 << 18, "random": random}],
        ]),
    );
    let mut tree = valid("verify")["trees"][0].take();
    tree["prompt"] = long.clone();
    over(
        "verify",
        json!([
            ["trees × count", {"count": limits::SEQUENCES + 1}],
            ["count × the tokens of the trees", {"trees/0": tree, "count": 1 << 18}],
            [by_rules("count × levels"), {"model": widest, "count": 2048, "row_processors": [sorts]}],
        ]),
    );
    let ngrams = many(json!({"kind": "no_repeat_ngram", "size": 1 << 16}), 64);
    over("process", json!([[by_rules("the batch"), {"histories/1": long, "processors": ngrams}]]));
    over("sample", json!([[by_rules("the batch"), {"histories/1": long, "row_processors/0": ngrams}]]));
    let (grammar, vocabulary) = (costly_grammar(), json!(["61", "62", "63", ""]));
    over(
        "draft_tree",
        json!([["constraint.gbnf", {"constraint": grammar, "vocabulary": vocabulary, "prefix": [], "then": []}]]),
    );
    over(
        "matcher",
        json!([
            ["constraint.gbnf", {"constraint": grammar}],
            [by_rules("script"), {"vocabulary/0": "61".repeat(1 << 25), "script": many(json!({"rollback": 0}), 1 << 17)}],
        ]),
    );
}
