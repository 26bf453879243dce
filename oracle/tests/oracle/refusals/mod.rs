//! Each kind of bad request is refused with its code, and names the field at fault.

mod decoding;
mod shapes;

use logitmus_oracle::{Code, Request};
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
