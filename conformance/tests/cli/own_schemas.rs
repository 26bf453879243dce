//! `run --schemas`.

use crate::Desk;

crate::tests![a_failure_names_the_schema_and_shows_the_instance, a_file_that_is_no_schema_is_named];

const ORDER: &str = r#"{"type": "array", "items": {"type": "boolean"}, "maxItems": 1}"#;

fn a_failure_names_the_schema_and_shows_the_instance(desk: &Desk) {
    std::fs::create_dir(desk.0.path().join("mine")).unwrap();
    desk.write("mine/an order.json", &format!("\u{feff}{ORDER}\r\n"));
    desk.write("mine/name.json", r#"{"type": "string", "maxLength": 2}"#);
    desk.logitmus(&["run", "--schemas", "mine", "--backend", "oracle"]).assert(0, &["0 failed"]);

    let ran = desk.logitmus(&["run", "--schemas", "mine", "--planted", "schema-ignores-max-items"]);
    let repeat = "logitmus run --filter schema/an_order/breaks-maxItems-1 --schemas mine --planted";
    ran.assert(1, &["rule schema.finished-is-valid", "saw `[", "it breaks `maxItems`", repeat]);
    assert!(!ran.text.contains("FAIL schema/name/"), "{}", ran.text);
}

fn a_file_that_is_no_schema_is_named(desk: &Desk) {
    let refused = |text: &str, phrase: &str| {
        desk.write("bad.json", text);
        desk.logitmus(&["run", "--schemas", "bad.json", "--backend", "oracle"])
            .assert(2, &["bad.json", phrase]);
    };
    refused("{\n\"type\": }", "line 2");
    refused(r#"{"type": "text"}"#, "text");
    refused(r#"{"name": "f", "parameters": {"type": "null"}}"#, "give that alone");
    refused(r#"{"$ref": "other.json"}"#, "other.json");
    desk.logitmus(&["run", "--schemas", "none.json", "--backend", "oracle"]).assert(2, &["none.json"]);
}
