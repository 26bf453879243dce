//! Bad and large requests, as `logitmus serve` gets them with its memory capped.

#[path = "../../../oracle/tests/oracle/requests/mod.rs"]
mod table;

use std::process::Command;

use logitmus_oracle::Oracle;
use logitmus_protocol::limits;
use serde_json::{Value, json};

use crate::Desk;
use table::edited;

crate::tests![
    every_backend_refuses_bad_requests_in_the_oracles_words,
    sizes_far_beyond_their_limits_are_refused_by_name,
    tied_candidates_are_not_all_held,
    the_beginnings_of_a_stop_string_are_not_all_held,
    a_long_bad_line_is_not_copied,
    an_ambiguous_grammar_runs_out_of_budget,
    a_backend_declines_what_it_has_no_room_for,
];

const BACKENDS: [&str; 3] = ["oracle", "cpu", "cuda-emulator"];
const FOUR_GIB: usize = 4 << 20;

/// The replies of a server that may use so many KiB. It must go on to answer one more request, and exit with 0.
fn serve(desk: &Desk, backend: &str, kib: usize, requests: &[Value]) -> Vec<Value> {
    let hello = json!({"op": "hello", "protocol": 1});
    let line = |request: &Value| request.to_string().replacen('{', r#"{"id":"1","#, 1) + "\n";
    desk.write("requests", &requests.iter().chain([&hello]).map(line).collect::<String>());
    let script = format!(r#"ulimit -v {kib} && exec "$0" serve --backend {backend} <requests"#);
    let output = Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_logitmus")])
        .current_dir(&desk.0)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(0), "{backend}: {}", String::from_utf8_lossy(&output.stderr));
    let replies = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut replies = Vec::from_iter(replies.map(Result::unwrap));
    assert_eq!(replies.pop().unwrap()["result"]["engine"]["name"], backend);
    assert_eq!(replies.len(), requests.len());
    replies
}

/// The oracle's tests keep those words as a snapshot.
fn every_backend_refuses_bad_requests_in_the_oracles_words(desk: &Desk) {
    let (mut requests, mut refusals) = (Vec::new(), Vec::new());
    for bad in table::bad() {
        let refusal =
            Oracle::default().answer(&serde_json::from_value(bad.request.clone()).unwrap()).unwrap_err();
        refusals.push(json!({"code": bad.code, "field": bad.field, "message": refusal.message}));
        requests.push(bad.request);
    }
    for backend in BACKENDS {
        for (reply, refusal) in serve(desk, backend, FOUR_GIB, &requests).iter().zip(&refusals) {
            assert_eq!(&reply["rejected"], refusal, "{backend}: {reply}");
        }
    }
}

fn sizes_far_beyond_their_limits_are_refused_by_name(desk: &Desk) {
    let fields = [
        (&["beam_search", "generate", "verify"][..], "model.vocab_size", limits::VOCAB_SIZE),
        (&["draft_tree", "matcher"], "vocab_size", limits::VOCAB_SIZE),
        (&["beam_search"], "beam_width", limits::BEAM_WIDTH),
        (&["beam_search", "generate"], "max_new_tokens", limits::NEW_TOKENS),
        (&["sample", "generate", "verify"], "count", limits::DRAWS),
        (&["generate"], "draft.model.vocab_size", limits::VOCAB_SIZE),
        (&["generate"], "draft.length", limits::DRAFT_LENGTH),
        (&["beam_search", "process"], "processors[4].size", limits::TOKENS),
    ];
    let sizes = [
        (json!(1_u64 << 31), "2147483648"),
        (json!(1_u64 << 32), "4294967296"),
        (json!(1_u64 << 63), "9223372036854775808"),
        (json!(1e30), "18446744073709551615 or more"),
    ];
    let (mut requests, mut refusals) = (Vec::new(), Vec::new());
    for (ops, field, limit) in fields {
        for (op, (size, shown)) in ops.iter().flat_map(|op| sizes.iter().map(move |size| (op, size))) {
            requests.push(edited(op, &json!({field.replace(['.', '['], "/").replace(']', ""): size})));
            let message = format!("{field}: {shown} is over the limit of {limit}");
            refusals.push(
                json!({"id": "1", "rejected": {"code": "over_limit", "field": field, "message": message}}),
            );
        }
    }
    for backend in BACKENDS {
        assert_eq!(serve(desk, backend, FOUR_GIB, &requests), refusals, "{backend}");
    }
}

/// Its second step has 2^23 candidates of one score, which would not fit.
fn tied_candidates_are_not_all_held(desk: &Desk) {
    let request = json!({
        "op": "beam_search", "model": {"vocab_size": 1 << 15}, "prompts": [[0]], "beam_width": 256, "max_new_tokens": 2});
    let reply = serve(desk, "oracle", 192 << 10, &[request]).remove(0);
    assert_eq!(reply["result"]["outputs"][0][255]["tokens"], json!([0, 255]));
}

/// They would take 2 GiB.
fn the_beginnings_of_a_stop_string_are_not_all_held(desk: &Desk) {
    let request = json!({
        "op": "beam_search", "model": {"vocab_size": 2}, "prompts": [[0]], "beam_width": 1, "max_new_tokens": 2,
        "vocabulary": ["61".repeat(limits::TOKENS - 1), ""], "stop_strings": ["a".repeat(limits::TOKENS)]});
    let reply = serve(desk, "cpu", 1 << 20, &[request]).remove(0);
    assert_eq!(reply["result"]["outputs"][0][0]["finish"], "stop", "{reply}");
}

/// The cap leaves room to read it, but not for a copy.
fn a_long_bad_line_is_not_copied(desk: &Desk) {
    let request = json!({"op": "matcher", "constraint": {"kind": "trie", "sequences": vec![-1; 2_000_000]}});
    let reply = serve(desk, "oracle", 340 << 10, &[request]).remove(0);
    assert_eq!(reply["rejected"]["message"], "constraint: expected a list, not -1");
}

fn an_ambiguous_grammar_runs_out_of_budget(desk: &Desk) {
    let request = json!({
        "op": "matcher", "vocab_size": 1, "vocabulary": ["61"], "script": [{"accept": vec![0; 10_000]}],
        "constraint": {"kind": "grammar", "gbnf": "root ::= root root | [a]"}});
    assert_eq!(
        serve(desk, "oracle", FOUR_GIB, &[request])[0]["rejected"]["message"],
        "constraint.gbnf: the number of items that the grammar takes for this request is over the limit of 134217728"
    );
}

fn a_backend_declines_what_it_has_no_room_for(desk: &Desk) {
    let prompt = Vec::from_iter(0..limits::TOKENS);
    let search = json!({
        "op": "beam_search", "model": {"vocab_size": limits::TOKENS}, "prompts": [prompt], "beam_width": 4096,
        "max_new_tokens": 2, "processors": [{"kind": "no_repeat_ngram", "size": 1}]});
    assert_eq!(
        serve(desk, "cpu", FOUR_GIB, &[search])[0]["rejected"]["message"],
        "prompts × beam_width × the tokens that a beam's history can penalise, ban or stop at: \
         335544320 is over the limit of 67108864"
    );
    let (prompt, unlinked) = (vec![0; limits::TOKENS], vec![-1; 8000]);
    let tree =
        json!({"prompt": prompt, "next_token": unlinked, "next_sibling": unlinked, "draft_tokens": unlinked});
    let verify = json!({"op": "verify", "model": {"vocab_size": 4}, "trees": [tree]});
    assert_eq!(serve(desk, "cuda-emulator", FOUR_GIB, &[verify])[0]["unsupported"]["field"], "trees");
}
