use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Real, Token};

/// A change to a row of logits, given the row's history. To ban a token is to set it to -inf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Processor {
    /// Divides every value.
    Temperature {
        /// The divisor.
        value: f64,
    },
    /// Keeps the best k, and ties with the k-th.
    TopK {
        /// How many to keep, at least 1.
        k: usize,
    },
    /// Keeps the smallest prefix, best first, whose probability reaches p.
    TopP {
        /// The probability to reach, from 0 to 1.
        p: f64,
    },
    /// Keeps probabilities of at least p times the best.
    MinP {
        /// The ratio, from 0 to 1.
        p: f64,
    },
    /// Once for each distinct token of the history: divides a positive value, multiplies a negative one.
    RepetitionPenalty {
        /// The factor. 1 changes nothing.
        penalty: f64,
    },
    /// Subtracts a penalty for each time that a token occurs in the history.
    FrequencyPenalty {
        /// The amount. It may be negative.
        penalty: f64,
    },
    /// Subtracts a penalty once from each distinct token of the history.
    PresencePenalty {
        /// The amount. It may be negative.
        penalty: f64,
    },
    /// Bans a token that would repeat an n-gram of the history.
    NoRepeatNgram {
        /// n, at least 1.
        #[serde(deserialize_with = "super::size::deserialize")]
        size: usize,
    },
    /// Bans a sequence's last token where the history ends with the rest.
    BadWords {
        /// The sequences. None is empty.
        sequences: Vec<Vec<Token>>,
    },
    /// Adds to single tokens.
    LogitBias {
        /// `[token, amount]`, each token once. An amount may be -inf.
        bias: Vec<(Token, Real)>,
    },
    /// Bans every other token.
    AllowedTokens {
        /// The tokens to keep.
        tokens: Vec<Token>,
    },
    /// Bans these tokens.
    ForbiddenTokens {
        /// The tokens to ban.
        tokens: Vec<Token>,
    },
}

impl Processor {
    /// The `kind` on the wire.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Temperature { .. } => "temperature",
            Self::TopK { .. } => "top_k",
            Self::TopP { .. } => "top_p",
            Self::MinP { .. } => "min_p",
            Self::RepetitionPenalty { .. } => "repetition_penalty",
            Self::FrequencyPenalty { .. } => "frequency_penalty",
            Self::PresencePenalty { .. } => "presence_penalty",
            Self::NoRepeatNgram { .. } => "no_repeat_ngram",
            Self::BadWords { .. } => "bad_words",
            Self::LogitBias { .. } => "logit_bias",
            Self::AllowedTokens { .. } => "allowed_tokens",
            Self::ForbiddenTokens { .. } => "forbidden_tokens",
        }
    }

    /// Whether a token's fate depends on the other values in its row.
    pub fn truncates(&self) -> bool {
        matches!(self, Self::TopK { .. } | Self::TopP { .. } | Self::MinP { .. })
    }
}
