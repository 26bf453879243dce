use std::fmt;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Parameter;
use crate::{Real, Token, is_default};

/// A table from a whole history, prompt included, to a row of logits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ScriptedModel {
    /// The length of every row.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub vocab_size: usize,
    /// The rows of single histories, each history once.
    #[serde(default)]
    pub rows: Vec<ScriptedRow>,
    /// The row of every other history. All zeros if absent.
    #[serde(default)]
    pub default: Row,
}

impl ScriptedModel {
    /// A model that gives `default` for every history.
    pub fn new(vocab_size: usize, default: Row) -> Self {
        Self { vocab_size, rows: Vec::new(), default }
    }

    /// Adds the row of one history.
    pub fn with_row(mut self, history: Vec<Token>, logits: Row) -> Self {
        self.rows.push(ScriptedRow { history, logits });
        self
    }

    /// Whether this is the test model, but for any `rows`.
    #[doc(hidden)]
    pub fn is_prompted(&self) -> bool {
        matches!(self.default, Row::Prompted { .. })
    }
}

/// The row of one history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ScriptedRow {
    /// The prompt and the tokens generated so far.
    pub history: Vec<Token>,
    /// The logits of the next token.
    pub logits: Row,
}

open_enum! {
    /// A row of logits. -inf is lawful; NaN and +inf are refused.
    #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
    #[serde(untagged)]
    #[schemars(deny_unknown_fields)]
    pub enum Row, known as KnownRow<'a> {
        /// Every value.
        List(Vec<Real>),
        /// One value, with exceptions.
        Sparse {
            /// The value of every token that `set` does not name.
            fill: Real,
            /// `[token, value]`, each token once.
            #[serde(default)]
            set: Vec<(Token, Real)>,
        },
        /// Values drawn from a hash of the history.
        Seeded {
            /// The start of the hash.
            seed: u32,
        },
        /// The test model, whose logits are dictated by the prompt. It can only be a model's `default`.
        Prompted {
            /// The version of the test model: 1.
            prompted: u32,
            /// Which of its two sets of weights. `target` if absent.
            #[serde(default, skip_serializing_if = "is_default")]
            role: Role,
        },
    }
}

/// The test model itself, or its draft model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The model whose output is judged.
    #[default]
    Target,
    /// The model that proposes tokens for it.
    Draft,
}

impl Row {
    /// A row that lists every value.
    pub fn list(values: impl IntoIterator<Item = f32>) -> Self {
        Self::List(values.into_iter().map(Real).collect())
    }

    /// A row of `fill`, but for `set`.
    pub fn sparse(fill: f32, set: impl IntoIterator<Item = (Token, f32)>) -> Self {
        Self::Sparse {
            fill: Real(fill),
            set: set.into_iter().map(|(token, value)| (token, Real(value))).collect(),
        }
    }

    #[doc(hidden)]
    pub fn parameters_mut(&mut self) -> Vec<Parameter<'_>> {
        match self {
            Self::List(values) => vec![Parameter::Logits(values)],
            Self::Sparse { fill, set } => vec![Parameter::Fill(fill), Parameter::TokenValues(set)],
            Self::Seeded { seed } => vec![Parameter::Seed(seed)],
            Self::Prompted { .. } => Vec::new(),
        }
    }
}

impl Default for Row {
    fn default() -> Self {
        Self::sparse(0.0, [])
    }
}

// Written out because a derived untagged enum cannot say which part of a row is wrong.
impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RowVisitor)
    }
}

struct RowVisitor;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RowFields {
    fill: Option<Real>,
    set: Option<Vec<(Token, Real)>>,
    seed: Option<u32>,
    prompted: Option<u32>,
    role: Option<Role>,
}

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .write_str("a list of logits, an object with `fill` and `set`, or one with `seed` or `prompted`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, values: A) -> Result<Row, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(values)).map(Row::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Row, A::Error> {
        match RowFields::deserialize(MapAccessDeserializer::new(fields))? {
            RowFields { fill: Some(fill), set, seed: None, prompted: None, role: None } => {
                Ok(Row::Sparse { fill, set: set.unwrap_or_default() })
            }
            RowFields { fill: None, set: None, seed: Some(seed), prompted: None, role: None } => {
                Ok(Row::Seeded { seed })
            }
            RowFields { fill: None, set: None, seed: None, prompted: Some(prompted), role } => {
                Ok(Row::Prompted { prompted, role: role.unwrap_or_default() })
            }
            _ => Err(de::Error::custom(
                "a row has either `fill`, with or without `set`; `seed` alone; or `prompted`, with or without `role`",
            )),
        }
    }
}
