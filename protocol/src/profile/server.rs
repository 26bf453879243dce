//! What a profile says of a server's HTTP API, beyond OpenAI's own fields. See `docs/servers.md`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::is_default;

/// What an OpenAI-compatible server takes beyond OpenAI's own fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Server {
    /// Its names for the extra settings. One that is not named is not tested.
    pub fields: ServerFields,
    /// Sent with every request, to turn off what is on by default.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub always: Map<String, Value>,
    /// Kinds of processor, in the order in which it applies them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<ServerStage>,
    /// The field of a choice that tells which stop matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_stop: Option<String>,
    /// It takes one prompt a request, so it is sent no list of them.
    #[serde(skip_serializing_if = "is_default")]
    pub one_prompt: bool,
    /// It takes `tools`, and parses calls in the test model's format.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: bool,
    /// The fields, perhaps none, with which it splits off reasoning. If absent, it is asked for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Map<String, Value>>,
}

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// How each extra setting is sent.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct ServerFields {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<ServerField>,)*
        }
    };
}

fields! {
    /// The k of `top_k`.
    top_k,
    /// The p of `min_p`.
    min_p,
    /// The p of `typical_p`.
    typical_p,
    /// The count of `min_keep`, for every truncation that can have one.
    min_keep,
    /// The factor of `repetition_penalty`.
    repetition_penalty,
    /// The size of `penalty_window`, for all three penalties.
    penalty_window,
    /// The minimum length.
    min_new_tokens,
    /// Whether a sequence goes on after EOS.
    ignore_eos,
    /// A list of ids, each of which ends a sequence.
    stop_ids,
    /// Whether special tokens are left out of the text.
    skip_special_tokens,
    /// A list of strings, one of which is generated.
    choice,
    /// A regular expression.
    regex,
    /// A grammar in GBNF.
    grammar,
    /// The width of a beam search.
    beam_width,
    /// The length penalty of a beam search.
    length_penalty,
}

/// Where a value goes in a request's body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"the name of a field, or an object in which "$" stands for the value"#)]
#[non_exhaustive]
pub enum ServerField {
    /// The name of a field.
    Name(String),
    /// Fields in which the string `$` stands for the value.
    Template(Map<String, Value>),
}

impl ServerField {
    /// The fields that send `value`.
    pub fn holding(&self, value: &Value) -> Map<String, Value> {
        fn fill(template: &Map<String, Value>, value: &Value) -> Map<String, Value> {
            let filled = |part: &Value| match part {
                Value::Object(inner) => fill(inner, value).into(),
                _ if part == "$" => value.clone(),
                _ => part.clone(),
            };
            template.iter().map(|(name, part)| (name.clone(), filled(part))).collect()
        }
        match self {
            Self::Name(name) => Map::from_iter([(name.clone(), value.clone())]),
            Self::Template(template) => fill(template, value),
        }
    }
}

/// A kind of processor that a server can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ServerStage {
    LogitBias,
    RepetitionPenalty,
    FrequencyPenalty,
    PresencePenalty,
    Temperature,
    TopK,
    TopP,
    MinP,
    TypicalP,
}
