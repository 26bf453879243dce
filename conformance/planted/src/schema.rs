//! A JSON Schema as the engine reads it, before the oracle's compiler makes a grammar of it.

use logitmus_protocol::Constraint;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use serde_json::{Map, Value, json};

use crate::Engine;
use crate::faults::*;

impl Engine {
    /// The constraint that the engine follows in place of `compiled`, which is the right one.
    pub(crate) fn as_compiled(
        &self,
        spec: &ConstraintSpec,
        compiled: Constraint,
        spellings: Option<&[Hex]>,
    ) -> Constraint {
        let Some(schema) = spec.schema() else { return compiled };
        let (mut spec, mut schema) = (spec.clone(), schema.clone());
        self.misread_below(&mut schema);
        *spec.innermost_mut() = match schema["enum"].as_array() {
            Some(values) if self.has(&SCHEMA_ENUM_IS_NOT_ESCAPED) => {
                let text = |it: &Value| it.as_str().map_or(it.to_string(), |text| format!("\"{text}\""));
                let literals = Vec::from_iter(values.iter().map(|it| json!(text(it)).to_string()));
                ConstraintSpec::Grammar { gbnf: format!("root ::= {}", literals.join(" | ")) }
            }
            _ => ConstraintSpec::JsonSchema { schema },
        };
        Constraint::compile(&spec, compiled.vocab_size(), compiled.eos(), spellings).unwrap_or(compiled)
    }

    fn misread_below(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.misread_below(it)),
            Value::Object(schema) => {
                self.misread(schema);
                for (keyword, inner) in schema {
                    match (keyword.as_str(), inner) {
                        ("const" | "enum", _) => {}
                        ("properties" | "$defs", Value::Object(named)) => {
                            named.values_mut().for_each(|it| self.misread_below(it));
                        }
                        (_, inner) => self.misread_below(inner),
                    }
                }
            }
            _ => {}
        }
    }

    fn misread(&self, schema: &mut Map<String, Value>) {
        let length = if schema.contains_key("pattern") { "maxLength" } else { "" };
        let readings = [
            (&SCHEMA_IGNORES_REQUIRED, "required", None),
            (&SCHEMA_IGNORES_MAX_ITEMS, "maxItems", None),
            (&SCHEMA_IGNORES_PATTERN, "pattern", None),
            (&SCHEMA_IGNORES_LENGTH_BESIDE_PATTERN, length, None),
            (&SCHEMA_BOUND_IS_NEVER_EXCLUSIVE, "exclusiveMinimum", Some("minimum")),
            (&SCHEMA_BOUND_IS_ALWAYS_EXCLUSIVE, "maximum", Some("exclusiveMaximum")),
            (&SCHEMA_ONE_OF_IS_ANY_OF, "oneOf", Some("anyOf")),
        ];
        for (_, keyword, taken_for) in readings.into_iter().filter(|(fault, ..)| self.has(fault)) {
            let value = schema.remove(keyword);
            schema.extend(taken_for.map(String::from).zip(value));
        }
        for (fault, keyword) in [(&SCHEMA_TAKES_FIRST_OF_ALL_OF, "allOf"), (&SCHEMA_TAKES_FIRST_TYPE, "type")]
        {
            if let Some(Value::Array(list)) = schema.get_mut(keyword).filter(|_| self.has(fault)) {
                list.truncate(1);
            }
        }
        if let Some(Value::Object(properties)) = schema.get("properties")
            && self.has(&SCHEMA_REQUIRES_EVERY_PROPERTY)
        {
            schema.insert("required".into(), json!(Vec::from_iter(properties.keys())));
        }
    }
}
