//! The JSON Schemas of the protocol and of our files, derived from the types that read and write them.

use logitmus_fixtures::CaseFile;
use logitmus_protocol::{Profile, Reply, Request};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::report::Report;
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

/// Each schema, by its file's name in `fixtures/schemas`.
pub fn schemas() -> [(&'static str, Value); 6] {
    [
        ("request", enveloped::<Request>(json!({"type": "string"}))),
        ("reply", enveloped::<Reply>(json!({"type": ["string", "null"]}))),
        ("fixture", schema_for!(CaseFile).to_value()),
        ("profile", schema_for!(Profile).to_value()),
        ("report", schema_for!(Report).to_value()),
        ("baseline", schema_for!(Baseline).to_value()),
    ]
}

/// On the wire each alternative also has an `id`.
fn enveloped<T: JsonSchema>(id: Value) -> Value {
    let mut schema = schema_for!(T).to_value();
    for alternative in schema["oneOf"].as_array_mut().into_iter().flatten() {
        alternative["properties"]["id"] = id.clone();
        alternative["required"].as_array_mut().into_iter().for_each(|required| required.push("id".into()));
    }
    schema
}
