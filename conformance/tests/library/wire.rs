//! What a server makes of each kind of line.

use logitmus::Oracle;
use serde_json::{Value, json};

fn replies(input: &[u8]) -> Vec<Value> {
    let mut output = Vec::new();
    logitmus::serve(&mut Oracle::default(), input, &mut output).unwrap();
    output.split_inclusive(|&byte| byte == b'\n').map(|line| serde_json::from_slice(line).unwrap()).collect()
}

fn search() -> Value {
    json!({"id": "1", "op": "beam_search",
        "model": {"vocab_size": 4, "rows": [{"history": [1], "logits": [0, 0, 2, 1]}], "default": {"fill": 0, "set": [[3, 5]]}},
        "prompts": [[1]], "eos": [3], "beam_width": 2, "max_new_tokens": 3,
        "constraint": {"kind": "trie", "sequences": [[2], [0, 2]]}})
}

fn reply_with(field: &str, value: Value) -> Value {
    let mut request = search();
    request[field] = value;
    replies(request.to_string().as_bytes()).remove(0)
}

#[test]
fn a_search_is_answered() {
    let reply = reply_with("beam_width", json!(2.0));
    let outputs = &reply["result"]["outputs"][0];
    assert_eq!(
        (&reply["id"], &outputs[0]["tokens"], &outputs[1]["tokens"]),
        (&json!("1"), &json!([2, 3]), &json!([0, 2, 3]))
    );
    assert!((outputs[0]["score"].as_f64().unwrap() + 0.2569).abs() < 1e-4);
    assert!((outputs[1]["score"].as_f64().unwrap() + 2.5113).abs() < 1e-4);
}

#[test]
fn a_line_that_is_no_request_is_rejected_and_the_server_goes_on() {
    let deep = "[".repeat(100_000);
    let junk: [&[u8]; 7] =
        [b"hello", b"", b"[1]", b"{\"op\":\"hello\"}", b"\xff\xfe", b"{\"id\":\"1\",", deep.as_bytes()];
    let good = format!("\u{feff}{}\r", search());
    let replies = replies(&[&junk[..], &[good.as_bytes()]].concat().join(&b'\n'));
    let (last, rejected) = replies.split_last().unwrap();
    assert_eq!(rejected.len(), junk.len());
    for reply in rejected {
        assert_eq!(
            (&reply["id"], &reply["rejected"]["code"]),
            (&Value::Null, &json!("invalid_request")),
            "{reply}"
        );
    }
    assert!(last["result"].is_object(), "{last}");
}

#[test]
fn a_malformed_request_is_rejected_with_a_code_and_its_field() {
    let rows = |logits: Value| json!({"vocab_size": 4, "rows": [{"history": [1], "logits": logits}]});
    for (field, value, code, blamed) in [
        ("beam_width", json!(0), "invalid_request", "beam_width"),
        ("beam_width", json!(-1), "invalid_request", "beam_width"),
        ("beam_width", json!(1_u64 << 40), "over_limit", "beam_width"),
        ("early_stopping", json!("sometimes"), "invalid_request", "early_stopping"),
        ("prompts", json!([[1], [0, "x"]]), "invalid_request", "prompts[1][1]"),
        ("prompts", json!([[9]]), "invalid_request", "prompts[0][0]"),
        ("model", json!({}), "invalid_request", "model.vocab_size"),
        ("model", rows(json!([0, "nan", 0, 0])), "invalid_request", "model.rows[0].logits[1]"),
        ("model", rows(json!([0, null, 0, 0])), "invalid_request", "model.rows[0].logits[1]"),
        (
            "constraint",
            json!({"kind": "trie", "sequences": [[-1]]}),
            "invalid_request",
            "constraint.sequences",
        ),
        (
            "constraint",
            json!({"kind": "trie", "sequences": [[3]]}),
            "invalid_request",
            "constraint.sequences[0][0]",
        ),
        ("processors", json!([{"kind": "no_repeat_ngram"}]), "invalid_request", "processors[0].size"),
        ("op", json!(7), "invalid_request", "op"),
    ] {
        let reply = reply_with(field, value);
        assert_eq!(
            (&reply["rejected"]["code"], &reply["rejected"]["field"]),
            (&json!(code), &json!(blamed)),
            "{reply}"
        );
        assert_eq!(reply["id"], "1");
    }
}

#[test]
fn ways_to_vary_beams_are_refused_together_and_out_of_range() {
    let seed = json!({"seed": 1});
    for (fields, blamed) in [
        (json!({"random": seed, "diversity_rate": 1}), "diversity_rate"),
        (json!({"random": seed, "beam_groups": 2}), "beam_groups"),
        (json!({"diversity_rate": 1, "beam_groups": 2}), "beam_groups"),
        (json!({"random": {"draws": [[0.5]]}}), "random"),
        (json!({"random": seed, "processors": [{"kind": "top_k", "k": 0}]}), "processors[0].k"),
        (json!({"diversity_rate": 1, "processors": [{"kind": "top_k", "k": 2}]}), "processors[0]"),
        (json!({"diversity_rate": -0.5}), "diversity_rate"),
        (json!({"diversity_penalty": 10_001}), "diversity_penalty"),
        (json!({"beam_groups": 0}), "beam_groups"),
        (json!({"beam_groups": 3}), "beam_groups"),
    ] {
        let mut request = json!({
            "op": "beam_search", "model": {"vocab_size": 4}, "prompts": [[1]], "beam_width": 4, "max_new_tokens": 2,
        });
        request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let refusal = serde_json::from_value::<logitmus::Request>(request).unwrap().validate().unwrap_err();
        assert_eq!(refusal.field.as_deref(), Some(blamed), "{fields}");
    }
}

#[test]
fn an_unknown_op_kind_or_field_is_unsupported() {
    for (field, value, blamed) in [
        ("op", json!("dream"), "op"),
        ("diversity", json!(0.5), "diversity"),
        ("constraint", json!({"kind": "schema"}), "constraint.kind"),
        ("processors", json!([{"kind": "typical", "p": 0.9}]), "processors[0].kind"),
        ("processors", json!([{"kind": "no_repeat_ngram", "size": 2, "window": 4}]), "processors[0].window"),
    ] {
        let reply = reply_with(field, value);
        assert_eq!(reply["unsupported"]["field"], blamed, "{reply}");
    }
}

#[test]
fn pythons_bare_infinity_is_told_our_spelling() {
    for bare in ["-Infinity", "NaN"] {
        let reply =
            replies(format!(r#"{{"id":"1","op":"sample","logits":[[0,{bare}]]}}"#).as_bytes()).remove(0);
        assert!(reply["rejected"]["message"].as_str().unwrap().contains(r#""-inf""#), "{reply}");
    }
}

#[test]
fn every_case_survives_the_wire() {
    for case in crate::bench::CASES.iter() {
        let mut line = json!(case.request());
        line["id"] = json!("1");
        let read = logitmus_protocol::wire::parse_request(line.to_string().as_bytes()).1;
        assert!(read.as_ref().ok() == Some(&case.request()), "{}", case.id);
    }
}

#[test]
fn a_line_beyond_a_limit_is_refused_by_name_and_the_server_goes_on() {
    let with = |logits: String| format!(r#"{{"op":"sample","logits":{logits},"id":"1"}}"#);
    for (line, id, message) in [
        (
            with("[".repeat(1000) + &"]".repeat(1000)),
            json!("1"),
            "logits: the nesting is over the limit of 64",
        ),
        (
            with(format!("{:?}", ",".repeat(24_000_000))),
            json!("1"),
            "values and keys is over the limit of 24000000",
        ),
        (" ".repeat(257 << 20), Value::Null, "the length of the line is over the limit of 268435456 bytes"),
    ] {
        let replies = replies(format!("{line}\n{}", search()).as_bytes());
        assert_eq!((&replies[0]["id"], &replies[0]["rejected"]["code"]), (&id, &json!("over_limit")));
        assert!(replies[0]["rejected"]["message"].as_str().unwrap().contains(message), "{}", replies[0]);
        assert!(replies[1]["result"].is_object());
    }
}

#[test]
fn a_field_that_is_given_twice_is_refused() {
    let reply = replies(br#"{"id":"1","op":"sample","logits":[[0,1]],"logits":[[1,0]]}"#).remove(0);
    assert_eq!(reply["id"], "1");
    assert!(
        reply["rejected"]["message"].as_str().unwrap().starts_with("logits: it is given twice"),
        "{reply}"
    );
}
