use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
        }
    }

    /// Whether it is a grammar that names a token.
    pub fn names_tokens(&self) -> bool {
        matches!(self, Self::Grammar { gbnf } if !logitmus_text::token_references(gbnf).is_empty())
    }

    pub fn needs_vocabulary(&self) -> bool {
        match self {
            Self::Trie { .. } | Self::Automaton { .. } => false,
            Self::Regex { .. } | Self::Grammar { .. } => true,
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
