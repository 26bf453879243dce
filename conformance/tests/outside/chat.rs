//! Reasoning, formats and tool calls through `run --url`, against replies that are written out here.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::{Mock, STREAM, response};
use crate::{assert_says, logitmus};

const PROFILE: &str =
    r#"{"format": 1, "name": "mine", "server": {"tools": true, "reasoning": {"thinks": true}}}"#;

/// Runs one case against a server that gives `whole`, or streams `deltas`, and gives what is printed.
#[track_caller]
fn run(case: &str, (whole, finish): (Value, &'static str), deltas: Vec<Value>, status: i32) -> String {
    let mock = Mock::start(move |asked, _| {
        ["tools", "thinks", "response_format"].iter().find_map(|field| asked.body.get(field))?;
        let event = |choice: Value| format!("data: {}\n\n", json!({"choices": [choice]}));
        let events = String::from_iter(deltas.iter().map(|delta| event(json!({"delta": delta}))));
        Some(match asked.body["stream"] == true {
            true => format!("{STREAM}{events}{}data: [DONE]\n\n", event(json!({"finish_reason": finish}))),
            false => response(
                200,
                &json!({"choices": [{"index": 0, "message": whole, "finish_reason": finish}]}).to_string(),
            ),
        })
    });
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("p.json"), PROFILE).unwrap();
    logitmus(&folder, &format!("run --url {} --profile p.json --filter server/{case}", mock.url), status)
}

fn calling(name: &str, arguments: &str) -> Value {
    json!({"content": null, "tool_calls": [{"id": "1", "function": {"name": name, "arguments": arguments}}]})
}

#[test]
fn a_server_is_asked_for_neither_unless_its_profile_says_so() {
    let mock = Mock::start(|_, _| None);
    let filters = "--filter server/tools/* --filter server/reasoning/* --filter server/format/text/*";
    let text = logitmus(&TempDir::new().unwrap(), &format!("run --url {} {filters}", mock.url), 0);
    assert_says(&text, &["1 passed"]);
    let asked = mock.asked.lock().unwrap();
    assert!(asked.iter().all(|it| it.body.get("tools").is_none() && !it.prompt().contains("think")));
}

#[test]
fn reasoning_has_either_name_or_both_and_its_ends_may_be_stripped() {
    let whole = json!({"reasoning": "A\n\nB", "content": "\n\nC\nD"});
    let deltas = vec![
        json!({"reasoning": "\nA\n", "reasoning_content": "\nA\n"}),
        json!({"reasoning_content": "\nB", "content": "C"}),
        json!({"content": "\nD"}),
    ];
    assert_says(&run("reasoning/lines/*", (whole, "stop"), deltas, 0), &["2 passed"]);
}

#[test]
fn a_marker_that_leaks_is_blamed_on_the_stream_only_if_the_whole_message_is_right() {
    let (right, leaky) =
        (json!({"reasoning": "AB", "content": "CD"}), json!({"reasoning": "AB", "content": "</think>CD"}));
    for (whole, rule) in [(right, "rule chat.stream-joins"), (leaky.clone(), "rule chat.parts")] {
        let text = run("reasoning/then-content/chat-stream", (whole, "stop"), vec![leaky.clone()], 1);
        assert_says(&text, &[rule, "\"</think>CD\"", "curl "]);
    }
}

#[test]
fn a_parser_that_is_wrong_without_the_format_too_is_not_taken_for_a_wrong_mask() {
    let whole = json!({"reasoning": "A", "content": r#""k":7}"#});
    assert_says(&run("draft/marker-at-2/chat", (whole, "stop"), Vec::new(), 1), &["rule chat.parts"]);
}

#[test]
fn a_forced_call_is_judged_by_its_schema_and_a_chosen_one_by_the_script() {
    let other = calling("g", r#"{ "k": "P" }"#);
    assert_says(&run("tools/named/enum/chat", (other.clone(), "stop"), Vec::new(), 0), &["1 passed"]);
    assert_says(&run("tools/auto/call/chat", (other, "tool_calls"), Vec::new(), 1), &["rule chat.parts"]);
    run("tools/auto/call/chat", (calling("g", r#"{ "k": "\u0051" }"#), "tool_calls"), Vec::new(), 0);

    let text = run("tools/named/enum/chat", (calling("g", r#"{"k":"G"}"#), "stop"), Vec::new(), 1);
    assert_says(&text, &["rule chat.arguments", "it breaks `enum`"]);
}

#[test]
fn a_forced_call_that_does_not_end_is_not_passed() {
    let text = run("tools/required/eos/chat", (calling("g", "{  "), "length"), Vec::new(), 2);
    assert_says(&text, &["unsupported"]);
}

#[test]
fn a_whole_call_before_the_cap_is_judged_alone() {
    let mut two = calling("g", r#"{"k":"Q"}"#);
    run("tools/required/eos/chat", (two.clone(), "length"), Vec::new(), 0);
    let piece = |index: usize, arguments| json!({"tool_calls": [{"index": index, "id": format!("{index}"), "function": {"name": "g", "arguments": arguments}}]});
    let with_a_cut_one = vec![piece(0, r#"{"k":"Q"}"#), piece(1, "")];
    run("tools/required/eos/chat-stream", (two.clone(), "length"), with_a_cut_one, 0);
    let invalid = calling("g", r#"{"k":7}"#)["tool_calls"][0].take();
    two["tool_calls"].as_array_mut().unwrap().insert(0, invalid);
    assert_says(&run("tools/required/eos/chat", (two, "length"), Vec::new(), 1), &["rule chat.arguments"]);
}

#[test]
fn a_streamed_call_needs_an_index_and_an_id() {
    let whole = calling("g", r#"{"k":"Q"}"#);
    let piece = |mut call: Value| {
        call["function"] = whole["tool_calls"][0]["function"].clone();
        vec![json!({"tool_calls": [call]})]
    };
    let run =
        |call, status| run("tools/auto/call/chat-stream", (whole.clone(), "tool_calls"), piece(call), status);
    run(json!({"index": 0, "id": "1"}), 0);
    for (call, phrase) in [
        (json!({"id": "1"}), "its `index`"),
        (json!({"index": 1, "id": "1"}), "indices from 0"),
        (json!({"index": 0}), "an `id` of its own"),
    ] {
        assert_says(&run(call, 1), &["rule protocol.reply-shape", phrase]);
    }
}

#[test]
fn an_ignored_keyword_is_named() {
    let text = run("schema/maximum/chat", (json!({"content": r#"{"k":26}"#}), "stop"), Vec::new(), 1);
    assert_says(&text, &["rule schema.finished-is-valid", "it breaks `maximum`"]);
}

#[test]
fn a_server_that_puts_a_space_after_a_colon_is_failed_only_for_an_invalid_text() {
    let run = |text: &str, status| {
        run("schema/maximum/chat", (json!({"content": text}), "stop"), Vec::new(), status)
    };
    assert_says(&run(r#"{"k": 5}"#, 2), &["unsupported"]);
    assert_says(&run(r#"{"k": 26}"#, 1), &["rule schema.finished-is-valid"]);
}

#[test]
fn a_case_of_a_format_does_not_fail_that_server_either() {
    let run = |text: &str, status| {
        run("format/schema-enum/chat", (json!({"content": text}), "stop"), Vec::new(), status)
    };
    assert_says(&run(r#"{"k": "Q"}"#, 2), &["seems to require white space"]);
    assert_says(&run(r#"{"k":"G"}"#, 1), &["rule constraint.output-obeys"]);
}
