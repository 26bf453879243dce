//! The constraint that a body asks for. JSON is written without white space, and keys in the schema's order.

use logitmus_protocol::request::ConstraintSpec;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::body::{Failure, require};

const FIELD: &str = "response_format";
const JSON: &str = r#"
value ::= object | array | string | number | boolean | null
object ::= "{" (string ":" value ("," string ":" value)*)? "}"
array ::= "[" (value ("," value)*)? "]"
string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "-"? ("0" | [1-9] [0-9]*)
number ::= integer ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
boolean ::= "true" | "false"
null ::= "null"
"#;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ResponseFormat {
    Text,
    JsonObject,
    JsonSchema { json_schema: NamedSchema },
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NamedSchema {
    schema: Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StructuredOutputs {
    Choice(Vec<String>),
    Regex(String),
    Grammar(String),
}

impl ResponseFormat {
    pub(crate) fn constraint(&self) -> Result<Option<ConstraintSpec>, Failure> {
        let root = match self {
            Self::Text => return Ok(None),
            Self::JsonObject => "object".into(),
            Self::JsonSchema { json_schema } => instances(&json_schema.schema)?,
        };
        Ok(Some(ConstraintSpec::Grammar { gbnf: format!("root ::= {root}{JSON}") }))
    }
}

impl StructuredOutputs {
    pub(crate) fn constraint(&self) -> ConstraintSpec {
        match self.clone() {
            Self::Choice(texts) => ConstraintSpec::Grammar { gbnf: format!("root ::= {}", one_of(texts)) },
            Self::Regex(pattern) => ConstraintSpec::Regex { pattern },
            Self::Grammar(gbnf) => ConstraintSpec::Grammar { gbnf },
        }
    }
}

fn literal(text: &str) -> String {
    format!("\"{}\"", String::from_iter(text.chars().map(|it| format!("\\U{:08X}", u32::from(it)))))
}

fn one_of(texts: impl IntoIterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(texts.into_iter().map(|text| literal(&text))).join(" | "))
}

/// The GBNF for instances of a schema. A keyword that this would not enforce is refused.
fn instances(schema: &Value) -> Result<String, Failure> {
    let schema = schema.as_object().ok_or(Failure::of_field(FIELD, "a schema must be an object"))?;
    let only = |known: &[&str]| {
        let is_known = |key: &str| known.contains(&key) || ["title", "description"].contains(&key);
        schema
            .keys()
            .try_for_each(|key| require(is_known(key), FIELD, format!("`{key}` is not supported here")))
    };
    match (schema.get("type").and_then(Value::as_str), schema.get("enum").and_then(Value::as_array)) {
        (Some("string"), Some(values)) if !values.is_empty() && values.iter().all(Value::is_string) => {
            only(&["type", "enum"]).map(|()| one_of(values.iter().map(Value::to_string)))
        }
        (Some(rule @ ("string" | "integer" | "number" | "boolean" | "null")), _) => {
            only(&["type"]).map(|()| rule.into())
        }
        (Some("array"), _) => {
            only(&["type", "items"])?;
            // The item is named twice, which doubles the grammar at each level.
            let item = schema.get("items").map_or(Ok("value".into()), instances)?;
            require(item.len() < 4096, FIELD, "the schema of `items` is too large")?;
            Ok(format!(r#""[" ({item} ("," {item})*)? "]""#))
        }
        (Some("object"), _) => {
            only(&["type", "properties", "required", "additionalProperties"]).and_then(|()| objects(schema))
        }
        _ => Err(Failure::of_field(FIELD, "each schema needs one `type`")),
    }
}

/// Every property is written, and no other, which is valid whichever are required or allowed.
fn objects(schema: &Map<String, Value>) -> Result<String, Failure> {
    let properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let are_listed = required.all(|key| key.as_str().is_some_and(|key| properties.contains_key(key)));
    require(are_listed, FIELD, "each key of `required` must be in `properties`")?;
    let member = |(key, schema): (&String, &Value)| {
        Ok(format!("{} {}", literal(&format!("{}:", Value::from(&**key))), instances(schema)?))
    };
    let members: Vec<String> = properties.iter().map(member).collect::<Result<_, Failure>>()?;
    Ok(format!(r#""{{" {} "}}""#, members.join(r#" "," "#)))
}
