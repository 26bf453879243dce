use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Parameter;
use crate::Token;

listed_enum! {
    /// A set of token sequences without EOS. EOS is allowed exactly where the sequence so far is a member.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
    pub enum ConstraintSpec, known as KnownConstraintSpec<'a> {
        /// A finite set.
        Trie {
            /// The members, in any order. Repeats are ignored.
            sequences: Vec<Vec<Token>>,
        },
        /// A deterministic automaton over tokens. A state may be a dead end.
        Automaton {
            /// The state before any token.
            start: u32,
            /// The states in which the sequence is a member.
            accepting: Vec<u32>,
            /// `[from, token, to]`, at most one for each state and token.
            edges: Vec<(u32, Token, u32)>,
        },
        /// The sequences whose bytes match a regular expression as a whole.
        Regex {
            /// The expression.
            pattern: String,
        },
        /// The sequences whose bytes a context-free grammar derives.
        Grammar {
            /// The grammar in GBNF. It starts at the rule `root`.
            gbnf: String,
        },
        /// The sequences whose bytes are a JSON text that is valid under a schema.
        JsonSchema {
            /// The schema. It refers to no other document.
            schema: Value,
        },
        /// Any tokens up to the first occurrence of a marker, and then a member of another constraint.
        After {
            /// The tokens that end the free part, such as the end of reasoning.
            marker: Vec<Token>,
            /// What follows them.
            constraint: Box<ConstraintSpec>,
            /// Set by [`Request::under`](super::Request::under), where the profile allows EOS before the marker.
            #[doc(hidden)]
            #[serde(skip)]
            may_end: bool,
        },
    }
}

/// `listed_enum!` needs a value of every field.
#[doc(hidden)]
impl Default for ConstraintSpec {
    fn default() -> Self {
        Self::Trie { sequences: Vec::new() }
    }
}

impl ConstraintSpec {
    /// `constraint`, from the first occurrence of `marker` on.
    pub fn after(marker: Vec<Token>, constraint: Self) -> Self {
        Self::After { marker, constraint: constraint.into(), may_end: false }
    }
}

#[doc(hidden)]
impl ConstraintSpec {
    /// The `kind` on the wire.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Trie { .. } => "trie",
            Self::Automaton { .. } => "automaton",
            Self::Regex { .. } => "regex",
            Self::Grammar { .. } => "grammar",
            Self::JsonSchema { .. } => "json_schema",
            Self::After { .. } => "after",
        }
    }

    /// This constraint, and then each that it holds.
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |it| match it {
            Self::After { constraint, .. } => Some(&**constraint),
            _ => None,
        })
    }

    /// The constraint that follows all markers.
    pub fn innermost(&self) -> &Self {
        self.layers().last().unwrap_or(self)
    }

    pub fn innermost_mut(&mut self) -> &mut Self {
        match self {
            Self::After { constraint, .. } => constraint.innermost_mut(),
            other => other,
        }
    }

    /// In the order in which they must come.
    pub fn markers(&self) -> impl Iterator<Item = &[Token]> {
        self.layers()
            .filter_map(|it| if let Self::After { marker, .. } = it { Some(&**marker) } else { None })
    }

    pub fn starts_late(&self) -> bool {
        matches!(self, Self::After { .. })
    }

    /// How many of the generated `tokens` precede the innermost constraint. None while a marker is awaited.
    pub fn start_in(&self, tokens: &[Token]) -> Option<usize> {
        self.markers().try_fold(0, |from, marker| {
            (from + marker.len()..=tokens.len()).find(|&end| tokens[..end].ends_with(marker))
        })
    }

    pub fn schema(&self) -> Option<&Value> {
        if let Self::JsonSchema { schema } = self.innermost() { Some(schema) } else { None }
    }

    /// Whether it is followed with a stack, and so has no table.
    pub fn is_context_free(&self) -> bool {
        matches!(self.innermost(), Self::Grammar { .. } | Self::JsonSchema { .. })
    }

    /// Whether it is, or ends in, a grammar that names a token.
    pub fn names_tokens(&self) -> bool {
        matches!(self.innermost(), Self::Grammar { gbnf } if !logitmus_text::token_references(gbnf).is_empty())
    }

    pub fn needs_vocabulary(&self) -> bool {
        match self {
            Self::Trie { .. } | Self::Automaton { .. } => false,
            Self::Regex { .. } | Self::Grammar { .. } | Self::JsonSchema { .. } => true,
            Self::After { constraint, .. } => constraint.needs_vocabulary(),
        }
    }

    pub fn parameters_mut(&mut self) -> Vec<Parameter<'_>> {
        match self {
            Self::Trie { sequences } => vec![Parameter::Sequences(sequences)],
            Self::Automaton { start, accepting, edges } => {
                vec![Parameter::State(start), Parameter::States(accepting), Parameter::Edges(edges)]
            }
            Self::Regex { pattern } => vec![Parameter::Text(pattern)],
            Self::Grammar { gbnf } => vec![Parameter::Gbnf(gbnf)],
            Self::JsonSchema { .. } => Vec::new(),
            Self::After { marker, constraint, .. } => {
                [Parameter::Tokens(marker)].into_iter().chain(constraint.parameters_mut()).collect()
            }
        }
    }
}

/// A token's bytes, in hexadecimal on the wire.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hex(
    #[serde(with = "hex")]
    #[schemars(with = "String", regex(pattern = "^([0-9a-fA-F]{2})*$"))]
    pub Vec<u8>,
);
