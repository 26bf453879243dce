//! JSON Schema: an example for each keyword, each refusal and each limit.

use logitmus_text::{Grammar, Recogniser, TextError};
use serde_json::{Map, Value, json};

use crate::{Verdict, assert_examples, verdict};

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";

#[track_caller]
fn compile(schema: &Value) -> Grammar {
    Grammar::from_json_schema(schema).unwrap()
}

#[track_caller]
fn refusal(schema: &Value) -> TextError {
    Grammar::from_json_schema(schema).map(drop).expect_err(&schema.to_string())
}

/// Texts are separated by spaces. Those of `rejected` may be valid, and spelled in another way than ours.
#[track_caller]
fn check(schema: Value, accepted: &str, rejected: &str) {
    let (grammar, validator) = (compile(&schema), crate::schema_properties::validator(&schema));
    for text in accepted.split_whitespace() {
        assert_eq!(verdict(&grammar, text), Verdict::Member, "{schema} on {text}");
        assert!(
            validator.is_valid(&serde_json::from_str(text).unwrap()),
            "{text} is not valid under {schema}"
        );
    }
    for text in rejected.split_whitespace() {
        assert_ne!(verdict(&grammar, text), Verdict::Member, "{schema} on {text}");
    }
}

#[test]
fn types_and_constants() {
    check(
        json!(true),
        r#"null true -1.5e-7 "é\n\u001f" [[],{}] {"b":1,"a":[2]}"#,
        r#"01 1. +1 1e999 [1,] "\x" {1:2}"#,
    );
    check(json!({"type": ["boolean", "null"]}), "true false null", r#"0 "" [] {}"#);
    check(json!({"type": "integer"}), "0 -7 2.0 1e+21 18446744073709551616", "1.5 1e-1 -0");
    check(json!({"$schema": DRAFT_4, "type": "integer"}), "2 18446744073709551616", "2.0 1e+18");
    check(
        json!({"enum": ["a\"", 1, null, [1, {"b": 0, "a": 2.5}]]}),
        r#""a\"" 1 1.0 null [1,{"b":0,"a":2.5}]"#,
        r#""a" 2 [1]"#,
    );
    check(json!({"enum": [1, "a", "bb", {}], "type": "string", "minLength": 2}), r#""bb""#, r#"1 "a" {}"#);
    check(json!({"const": false}), "false", "0 true");
    check(json!({"$schema": DRAFT_4, "const": 1, "title": "x", "x-unknown": {"type": "null"}}), "2", "");
    assert!(compile(&json!(false)).start().is_none());
    assert_eq!(verdict(&compile(&json!({})), "[1, "), Verdict::Refused);
}

#[test]
fn bounds_hold_after_rounding() {
    check(
        json!({"type": "integer", "minimum": -12, "exclusiveMaximum": 103}),
        "-12 0 99 102 102.0",
        "-13 103 1000",
    );
    check(json!({"minimum": 0.25, "maximum": 1.5}), r#"0.25 1 1.50 2.5e-1 "x""#, "0.2499 1.5001 2 0 -1 1e1");
    check(json!({"exclusiveMaximum": 1}), "0.9999999999999999 -1e+300", "1 1.0 0.99999999999999999999");
    check(json!({"exclusiveMinimum": 0}), "5e-324 0.001 1", "0 0.0 -0.0 1e-999");
    check(
        json!({"maximum": 9007199254740993_u64}),
        "9007199254740993",
        "9007199254740994 9007199254740993.1",
    );
    check(json!({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": true}), "1.01 2", "1 1.0");
    check(json!({"multipleOf": 1000, "minimum": 1}), "1000 25000.0", "0 100 1001");
    check(json!({"multipleOf": 7}), "0 -14 21.0 18446744073709551614", "1 7.5 15");
    check(json!({"multipleOf": 0.05, "maximum": 2}), "0.35 1 1.1 -0.050", "0.36 0.051 2.05");
}

#[test]
fn strings() {
    check(
        json!({"minLength": 2, "maxLength": 3}),
        r#""é😀" "\n\\\u0000" 5"#,
        r#""é" "\n" "abcd" "\ud83d\ude00""#,
    );
    check(json!({"pattern": "a.c"}), r#""abc" "xa😀cx" "a\"c""#, r#""ac" "a\nc""#);
    check(json!({"pattern": r"^\d+$|^x"}), r#""12" "xé""#, r#""1a" "١" "12\n" "axa""#);
    check(json!({"pattern": "^(ab)+$", "minLength": 3, "maxLength": 5}), r#""abab""#, r#""ab" "ababab""#);
    check(json!({"pattern": "^(?=.*[0-9])(?=.*[a-z]).{3}$"}), r#""a1_""#, r#""abc" "a1""#);
    check(json!({"format": "uri", "maxLength": 2083}), r#""https://example.com/a?b""#, r#""/a" "a://[::1]""#);
    check(json!({"format": "int32"}), r#""x""#, "");
    check(
        json!({"$schema": DRAFT_7, "format": "uuid"}),
        r#""0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d""#,
        r#""x""#,
    );
}

#[test]
fn long_counts_are_exact() {
    let text = |length: usize| format!("\"{}\"", "a".repeat(length));
    for (least, most) in [(0, 511), (0, 512), (257, 1023), (600, 1500)] {
        let grammar = compile(&json!({"minLength": least, "maxLength": most}));
        let mut state = grammar.step(&grammar.start().unwrap(), b'"');
        for length in 0..=most {
            let here = state.unwrap();
            assert_eq!(grammar.step(&here, b'"').is_some(), length >= least, "{length} of {least} to {most}");
            state = grammar.step(&here, b'a');
        }
        assert!(state.is_none());
    }
    check(json!({"maxLength": u64::MAX, "maxItems": i32::MAX}), &format!("{} [1,2]", text(1000)), "");
}

#[test]
fn arrays() {
    check(
        json!({"items": {"type": "null"}, "minItems": 1, "maxItems": 2}),
        "[null] [null,null]",
        "[] [1] [null,null,null]",
    );
    check(
        json!({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"const": 3}}),
        "[] [1] [1,2,3,3]",
        "[2] [1,3] [1,2,2]",
    );
    check(
        json!({"$schema": DRAFT_7, "items": [{"const": 1}], "additionalItems": false}),
        "[] [1]",
        "[2] [1,1]",
    );
    check(json!({"$schema": DRAFT_7, "prefixItems": [false], "additionalItems": false}), "[1,2]", "");
    check(json!({"contains": {"const": 1}, "maxItems": 3}), "[1] [0,0,1] [1,1] 0", "[] [0] [0,0,0,1]");
    check(json!({"prefixItems": [true], "unevaluatedItems": false}), "[1]", "[1,2]");
    check(json!({"uniqueItems": true, "maxItems": 1}), "[] [1]", "[1,1]");
}

#[test]
fn objects() {
    let named = json!({"b": {"type": "null"}, "a": {"type": "integer"}});
    check(
        json!({"properties": named, "required": ["a"]}),
        r#"{"a":1} {"b":null,"a":1} {"a":1,"ab":"x","":0}"#,
        r#"{} {"b":null} {"a":1,"b":null} {"a":1,"a":"x"} {"a":1,"a":1} {"a":1,"\u0061":"x"} {"c":0,"a":1}"#,
    );
    check(
        json!({"properties": named, "additionalProperties": false}),
        r#"{} {"b":null}"#,
        r#"{"c":1} {,"a":1}"#,
    );
    check(
        json!({"properties": named, "unevaluatedProperties": {"const": 0}}),
        r#"{"a":1,"c":0}"#,
        r#"{"c":1}"#,
    );
    check(
        json!({"required": ["a", "b"]}),
        r#"{"a":1,"b":1} {"b":1,"c":1,"a":1}"#,
        r#"{"a":1} {"a":1,"a":1}"#,
    );
    let many = Map::from_iter(('a'..='z').map(|key| (key.into(), json!(0))));
    check(json!({"required": Vec::from_iter(many.keys())}), &Value::from(many).to_string(), r#"{"a":0}"#);
    check(
        json!({
            "properties": {"ab": {"maximum": 5}},
            "patternProperties": {"^a": {"type": "integer"}, "b$": {"minimum": 3}},
            "additionalProperties": {"type": "null"},
        }),
        r#"{"ab":4,"b":"x","c":null,"axb":9,"a":0}"#,
        r#"{"ab":2} {"ab":6} {"axb":2} {"axb":3.5} {"c":1} {"a":null}"#,
    );
    check(
        json!({"propertyNames": {"maxLength": 2, "pattern": "^a"}}),
        r#"{"ab":1,"a":1}"#,
        r#"{"abc":1} {"b":1}"#,
    );
    check(
        json!({"minProperties": 1, "maxProperties": 2}),
        r#"{"a":1} {"a":1,"b":1}"#,
        r#"{} {"a":1,"b":1,"c":1}"#,
    );
    check(
        json!({"dependentRequired": {"a": ["b"]}}),
        r#"{"b":1} {"a":1,"b":1} {"b":1,"a":1} 1"#,
        r#"{"a":1}"#,
    );
    check(
        json!({"dependentSchemas": {"a": {"maxProperties": 1}}}),
        r#"{"a":1} {"b":1,"c":1}"#,
        r#"{"a":1,"b":1}"#,
    );
}

#[test]
fn combinations() {
    check(json!({"anyOf": [{"type": "null"}, {"minimum": 2, "type": "number"}]}), "null 2", "1 true");
    check(json!({"oneOf": [{"type": "integer"}, {"minimum": 2}]}), r#"1 2.5 "x""#, "3 3.0 1.5");
    check(
        json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
        r#"{"c":1,"a":1} {"b":1}"#,
        r#"{} {"a":1,"b":1} 1"#,
    );
    check(
        json!({"not": {"enum": ["a", 1]}}),
        r#""ab" 2 1.5 []"#,
        r#""a" "\u0061" 1 1.0 1.00000000000000000001"#,
    );
    check(json!({"if": {"minimum": 5}, "then": {"multipleOf": 5}, "else": {"const": 1}}), "1 10", "2 6");
    // Keys come as the text of the schema lists them, or with those of the outer schema first.
    check(
        json!({"allOf": [{"properties": {"a": {"minimum": 1}}}], "properties": {"b": {}, "a": {"maximum": 2}}}),
        r#"{"a":1,"b":0} {"b":0,"a":2}"#,
        r#"{"a":0} {"a":3} {"a":1,"b":0,"a":1}"#,
    );
    // What cannot be negated need not be, where a tag tells the branches apart.
    let tagged = |tag| json!({"type": "object", "properties": {"t": {"const": tag}, "at": {"format": "time"}}, "required": ["t"]});
    check(
        json!({"oneOf": Vec::from_iter((0..50).map(tagged))}),
        r#"{"t":49,"at":"10:30:00Z"}"#,
        r#"{"t":50}"#,
    );
}

#[test]
fn references() {
    check(json!({"type": "array", "items": {"$ref": "#"}}), "[] [[],[[]]]", "[1] [[[1]]]");
    let sibling = |draft| json!({"$schema": draft, "definitions": {"a/b%": {"minimum": 1}}, "$ref": "#/definitions/a~1b%25", "maximum": 2});
    check(sibling("https://json-schema.org/draft/2020-12/schema"), "1 2", "0 3");
    check(sibling(DRAFT_7), "1 3", "0");
    check(json!({"$ref": "#one", "$defs": {"a": {"$anchor": "one", "const": 1}}}), "1", "2");
    check(
        json!({"$schema": DRAFT_4, "items": {"$ref": "#one"}, "definitions": {"a": {"id": "#one", "enum": [1]}}}),
        "[1]",
        "[2]",
    );
    let inner = json!({"$id": "b/inner.json", "$ref": "#/$defs/n", "$defs": {"n": {"const": 1}}});
    let outer = json!({"$id": "https://example.com/a/outer.json", "$ref": "../a/b/inner.json", "$defs": {"i": inner, "n": {"const": 2}}});
    check(outer, "1", "2");
    check(json!({"$defs": {"unused": {"pattern": "(?!a)", "uniqueItems": true}}}), "[1,1]", "");
}

#[test]
fn nothing_is_begun_that_cannot_be_finished() {
    assert_examples(
        |schema| compile(&serde_json::from_str(schema).unwrap()),
        &[
            (
                r#"{"type":"integer","minimum":25,"maximum":31}"#,
                &["30"],
                &["2", "30."],
                &["1", "24", "-", "30.1"],
            ),
            (r#"{"pattern":"^(aaa|b)$","maxLength":2}"#, &[r#""b""#], &[r#""b"#], &[r#""a"#]),
            (r#"{"properties":{"a":false},"additionalProperties":false}"#, &["{}"], &["{"], &[r#"{""#]),
            (r##"{"type":"object","properties":{"a":{"$ref":"#"}},"required":["a"]}"##, &[], &[], &[""]),
            (r#"{"format":"date"}"#, &[r#""2024-02-29""#], &[r#""2023-02-2"#], &[r#""2023-02-29"#]),
        ],
    );
}

#[test]
fn what_cannot_be_enforced_is_refused_by_name() {
    for (schema, start) in [
        (
            json!({"properties": {"a/b": {"uniqueItems": true}}}),
            "`uniqueItems` at #/properties/a~1b/uniqueItems",
        ),
        (json!({"anyOf": [{"pattern": "a(?!b)"}]}), "`pattern` at #/anyOf/0/pattern"),
        (json!({"patternProperties": {r"(a)\1": false}}), "`patternProperties` at #/patternProperties"),
        (json!({"pattern": r"\bx"}), "`pattern` at #/pattern"),
        (json!({"format": "regex"}), "`format` at #/format"),
        (json!({"not": {"format": "email"}}), "`not` at #/not"),
        (json!({"propertyNames": {"format": "time"}}), "`propertyNames` at #/propertyNames"),
        (json!({"multipleOf": 1001}), "`multipleOf` at #/multipleOf"),
        (json!({"minProperties": 2}), "`minProperties` at #/minProperties"),
        (json!({"oneOf": [{}, {"additionalProperties": {"type": "null"}}]}), "`oneOf` at #/oneOf"),
        (json!({"contains": {}, "minContains": 2}), "`minContains` at #/minContains"),
        (json!({"contains": {}, "maxContains": 2}), "`maxContains` at #/maxContains"),
        (
            json!({"allOf": [{}], "unevaluatedProperties": false}),
            "`unevaluatedProperties` at #/unevaluatedProperties",
        ),
        (json!({"contains": {}, "unevaluatedItems": false}), "`unevaluatedItems` at #/unevaluatedItems"),
        (json!({"$schema": DRAFT_7, "contentEncoding": "base64"}), "`contentEncoding` at #/contentEncoding"),
        (json!({"$dynamicRef": "#a"}), "`$dynamicRef` at #/$dynamicRef"),
        (json!({"items": {"$ref": "https://example.com/a.json"}}), "`$ref` at #/items/$ref"),
        (json!({"$ref": "#a", "anyOf": [{"$anchor": "a"}, {"$anchor": "a"}]}), "`$ref` at #/$ref"),
        (json!({"$ref": "other.json#/a"}), "`$ref` at #/$ref"),
        (json!({"not": {"$ref": "#"}}), "`$ref` at #/not/$ref"),
        (json!({"$schema": "http://json-schema.org/draft-03/schema#"}), "`$schema` at #/$schema"),
        (json!({"items": {"$schema": DRAFT_4}}), "`$schema` at #/items/$schema"),
    ] {
        let error = refusal(&schema);
        assert!(
            error.is_unsupported() && error.to_string().starts_with(&format!("{start} is not")),
            "{error}"
        );
    }
    check(json!({"type": "string", "uniqueItems": true}), r#""a""#, "[]");
}

#[test]
fn malformed_schemas_are_invalid() {
    for (schema, pointer) in [
        (json!(1), "#"),
        (json!({"type": ["null", "text"]}), "#/type/1"),
        (json!({"type": []}), "#/type"),
        (json!({"enum": 1}), "#/enum"),
        (json!({"anyOf": []}), "#/anyOf"),
        (json!({"items": [{}]}), "#/items"),
        (json!({"properties": {"a": {"required": true}}}), "#/properties/a/required"),
        (json!({"minLength": -1}), "#/minLength"),
        (json!({"maxItems": 1.5}), "#/maxItems"),
        (json!({"multipleOf": 0}), "#/multipleOf"),
        (json!({"exclusiveMinimum": true}), "#/exclusiveMinimum"),
        (json!({"pattern": "a)(b"}), "#/pattern"),
        (json!({"$ref": "#/$defs/absent"}), "#/$ref"),
        (json!({"$defs": {"unused": {"minimum": "1"}}}), "#/$defs/unused/minimum"),
        (json!({"$schema": DRAFT_4, "not": true}), "#/not"),
    ] {
        let error = refusal(&schema);
        assert!(!error.is_unsupported() && !error.is_over_limit(), "{error}");
        assert!(error.to_string().starts_with(&format!("{pointer} must be")), "{error}");
    }
}

#[test]
fn limits() {
    let nested = |depth| (0..depth).fold(json!({}), |inner, _| json!({"items": inner}));
    let linked = |length: usize, link: fn(Value) -> Value| {
        let links =
            (0..length).map(|at| (at.to_string(), link(json!({"$ref": format!("#/$defs/{}", at + 1)}))));
        let last = (length.to_string(), json!({"type": "null"}));
        json!({"$ref": "#/$defs/0", "$defs": Map::from_iter(links.chain([last]))})
    };
    let either = |at| json!({"anyOf": [{"required": [format!("a{at}")]}, {"required": [format!("b{at}")]}]});
    check(nested(128), "[[]]", "");
    check(linked(60, |next| json!({"type": "null", "allOf": [next]})), "null", "1");
    let wrapped = |inner, _| json!({"type": "null", "oneOf": [inner, {"const": 1}]});
    let outermost = (0..30).fold(json!({"$ref": "#/$defs/inner"}), wrapped);
    compile(&json!({"allOf": [outermost], "$defs": {"inner": (0..30).fold(json!({}), wrapped)}}));
    compile(&linked(2000, |next| json!({"type": "array", "items": next})));
    for (schema, what) in [
        (nested(129), "nesting"),
        (json!({"description": "x".repeat(1 << 20)}), "size"),
        (linked(130, |next| next), "chain"),
        (json!({"allOf": Vec::from_iter((0..13).map(either))}), "alternatives"),
        (linked(40, |next| json!({"allOf": [next, next]})), "steps"),
        (json!({"pattern": "^[ab]*$", "maxLength": 1 << 30}), "symbols"),
        (json!({"pattern": "a[ab]{30}$"}), "DFA"),
    ] {
        let error = refusal(&schema);
        assert!(error.is_over_limit() && error.to_string().contains(what), "{what}: {error}");
    }
}
