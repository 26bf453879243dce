//! The constraint that a body asks for.

use logitmus_common::prompted;
use logitmus_oracle::output::message::THINK;
use logitmus_protocol::request::ConstraintSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::{Body, Failure, require};
use crate::tools;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ResponseFormat {
    Text,
    JsonObject,
    JsonSchema { json_schema: NamedSchema },
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NamedSchema {
    pub schema: Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StructuredOutputs {
    Choice(Vec<String>),
    Regex(String),
    Grammar(String),
}

/// It begins where the reasoning ends.
pub(crate) fn constraint(body: &Body) -> Result<Option<ConstraintSpec>, Failure> {
    let format = body.response_format.as_ref().and_then(ResponseFormat::constraint);
    let extra = body.structured_outputs.as_ref().map(StructuredOutputs::constraint);
    require(format.is_none() || extra.is_none(), "structured_outputs", "it excludes `response_format`")?;
    let (of_content, of_calls) = (format.or(extra), tools::constraint(body)?);
    require(of_content.is_none() || body.functions().is_empty(), "tools", "they exclude a format")?;
    let after_reasoning = |constraint: ConstraintSpec| {
        let may_end = matches!(constraint, ConstraintSpec::After { may_end: true, .. });
        ConstraintSpec::After { marker: prompted::encode(THINK[1]), constraint: constraint.into(), may_end }
    };
    Ok(of_content.or(of_calls).map(|it| if body.reasons() { after_reasoning(it) } else { it }))
}

impl ResponseFormat {
    fn constraint(&self) -> Option<ConstraintSpec> {
        let schema = match self {
            Self::Text => return None,
            Self::JsonObject => json!({"type": "object"}),
            Self::JsonSchema { json_schema } => json_schema.schema.clone(),
        };
        Some(ConstraintSpec::JsonSchema { schema })
    }
}

impl StructuredOutputs {
    fn constraint(&self) -> ConstraintSpec {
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
