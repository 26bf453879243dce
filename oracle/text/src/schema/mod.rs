//! JSON Schema, compiled to a grammar of compact JSON.

use serde_json::Value;

use crate::{Grammar, TextError};

const VALUES: &str = r#"
value ::= object | array | string | number | boolean | null
object ::= "{" (string ":" value ("," string ":" value)*)? "}"
array ::= "[" (value ("," value)*)? "]"
string ::= "\"" ([^"\\\x00-\x1F] | "\\" ["\\/bfnrt] | "\\u00" [0-9a-fA-F]{2})* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,18})
number ::= integer ("." [0-9]+)?
boolean ::= "true" | "false"
null ::= "null"
"#;

impl Grammar {
    /// The compact JSON texts that are valid under a schema.
    pub fn from_json_schema(schema: &Value) -> Result<Self, TextError> {
        let keywords = schema.as_object().ok_or_else(|| TextError::invalid("# is not an object"))?;
        if let Some(name) = keywords.keys().find(|name| *name != "type") {
            return Err(TextError::unsupported(format!("`{name}` at #/{name} is not supported")));
        }
        let root = keywords.get("type").map_or(Some("value"), Value::as_str);
        let root = root.ok_or_else(|| TextError::unsupported("`type` at #/type is not supported"))?;
        Self::parse(&format!("root ::= {root}{VALUES}"))
    }
}
