//! Each kind of bad request is refused with its code, and names the field at fault.

use std::collections::BTreeSet;

use logitmus_oracle::request::{Action, ApplyMask, ConstraintSpec, Hex, Logits, Matcher, Process};
use logitmus_oracle::{Code, Constraint, Real, Request};
use logitmus_protocol::limits;
use serde_json::json;

use crate::answer;
use crate::requests::{self, Bad, edited};

#[test]
fn bad_requests() {
    let mut messages = BTreeSet::new();
    for Bad { code, field, request } in requests::bad() {
        let op = request["op"].to_string();
        let request = serde_json::from_value(request).unwrap_or_else(|error| panic!("{field}: {error}"));
        let Err(refusal) = answer(request) else { panic!("{op} is answered despite {field}") };
        assert_eq!((refusal.code, refusal.field.as_ref()), (code, Some(&field)), "{op}: {refusal}");
        messages.insert(refusal.to_string());
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("refusals", Vec::from_iter(messages).join("\n"));
    });
}

/// These would take seconds to write as JSON.
#[test]
fn long_requests() {
    let rows = vec![vec![Real(0.0); 1_000_001]; 10];
    let positions = Process::new(Logits::Positions(vec![rows.clone()]), vec![Vec::new()], Vec::new());
    let nothing = ConstraintSpec::Trie { sequences: Vec::new() };
    let logits = "over_limit: logits: 10000010 is over the limit of 10000000";
    for (request, message) in [
        (Request::Process(positions), logits),
        (Request::ApplyMask(ApplyMask::new(rows, vec![vec![0]])), logits),
        (
            Request::Matcher(Matcher::new(1, nothing, vec![Action::Rollback(0); limits::NODES + 1])),
            "over_limit: script: 1048577 is over the limit of 1048576",
        ),
    ] {
        assert_eq!(answer(request).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_pattern_whose_table_would_take_too_long() {
    let vocabulary = [Hex(b"a".to_vec()), Hex(vec![b'b'; (1 << 24) - 1])];
    let pattern = ConstraintSpec::Regex { pattern: "a{2000}".into() };
    assert_eq!(
        Constraint::compile(&pattern, 2, &[], Some(&vocabulary)).unwrap().table().unwrap_err().to_string(),
        "over_limit: constraint.pattern: states × the bytes of the vocabulary: 17196646400 is over the limit of 17179869184"
    );
}

#[test]
fn a_grammar_that_passes_its_budget_while_decoding() {
    for op in ["beam_search", "generate", "verify"] {
        let mut edits =
            json!({"constraint": requests::costly_grammar(), "vocabulary": ["61", "62", "63", ""]});
        if op == "verify" {
            edits["trees/0/prefix"] = json!([]);
        }
        assert_eq!(
            answer(serde_json::from_value(edited(op, &edits)).unwrap()).unwrap_err().to_string(),
            "over_limit: constraint.gbnf: the number of items that the grammar takes for one byte is over the limit of 8388608"
        );
    }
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
