use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Parameter;
use crate::{Real, Rule, Token};

listed_enum! {
    /// A change to a row of logits, given the row's history. To ban a token is to set it to -inf.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
    #[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
    pub enum Processor, known as KnownProcessor<'a> {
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
        /// Keeps the smallest prefix, most typical first, whose probability reaches p.
        TypicalP {
            /// The probability to reach, from 0 to 1.
            p: f64,
        },
        /// Applies a truncation, which keeps at least the first tokens of its own order.
        MinKeep {
            /// How many to keep, at least 1.
            #[serde(deserialize_with = "super::size::deserialize")]
            count: usize,
            /// A `top_p`, a `min_p` or a `typical_p`.
            processor: Box<Processor>,
        },
        /// Applies a penalty, which sees only the end of its history.
        PenaltyWindow {
            /// How many tokens it sees, at least 1.
            #[serde(deserialize_with = "super::size::deserialize")]
            size: usize,
            /// A `repetition_penalty`, a `frequency_penalty` or a `presence_penalty`.
            processor: Box<Processor>,
        },
    }
}

/// What a wrapper holds in `of_each_kind`.
#[doc(hidden)]
impl Default for Box<Processor> {
    fn default() -> Self {
        Self::new(Processor::PresencePenalty { penalty: 0.0 })
    }
}

/// What a processor does to a row.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It computes new values, and so rounds them. It may magnify an earlier error by `gain`.
    Computes { gain: f64 },
    /// It bans tokens whatever their values.
    Bans,
    /// It bans tokens by their values beside the others in the row.
    Truncates,
}

impl Processor {
    /// Its name, its rule and its effect.
    fn facts(&self) -> (&'static str, Rule, Effect) {
        use Effect::{Bans, Computes, Truncates};
        let adds = Computes { gain: 1.0 };
        match self {
            Self::Temperature { value } => {
                ("temperature", Rule::ProcessTemperature, Computes { gain: value.recip().max(1.0) })
            }
            Self::TopK { .. } => ("top_k", Rule::ProcessTopK, Truncates),
            Self::TopP { .. } => ("top_p", Rule::ProcessTopP, Truncates),
            Self::MinP { .. } => ("min_p", Rule::ProcessMinP, Truncates),
            Self::RepetitionPenalty { penalty } => {
                let gain = penalty.max(penalty.recip());
                ("repetition_penalty", Rule::ProcessRepetitionPenalty, Computes { gain })
            }
            Self::FrequencyPenalty { .. } => ("frequency_penalty", Rule::ProcessFrequencyPenalty, adds),
            Self::PresencePenalty { .. } => ("presence_penalty", Rule::ProcessPresencePenalty, adds),
            Self::NoRepeatNgram { .. } => ("no_repeat_ngram", Rule::ProcessNoRepeatNgram, Bans),
            Self::BadWords { .. } => ("bad_words", Rule::ProcessBadWords, Bans),
            Self::LogitBias { .. } => ("logit_bias", Rule::ProcessLogitBias, adds),
            Self::AllowedTokens { .. } => ("allowed_tokens", Rule::ProcessAllowedTokens, Bans),
            Self::ForbiddenTokens { .. } => ("forbidden_tokens", Rule::ProcessForbiddenTokens, Bans),
            Self::TypicalP { .. } => ("typical_p", Rule::ProcessTypicalP, Truncates),
            Self::MinKeep { .. } => ("min_keep", Rule::ProcessMinKeep, Truncates),
            Self::PenaltyWindow { processor, .. } => {
                ("penalty_window", Rule::ProcessPenaltyWindow, processor.effect())
            }
        }
    }

    /// The `kind` on the wire.
    pub fn kind(&self) -> &'static str {
        self.facts().0
    }

    /// The rule that specifies it.
    pub fn rule(&self) -> Rule {
        self.facts().1
    }

    #[doc(hidden)]
    pub fn effect(&self) -> Effect {
        self.facts().2
    }

    /// The processor inside a `min_keep` or a `penalty_window`, and otherwise this one.
    #[doc(hidden)]
    pub fn unwrapped(&self) -> &Self {
        match self {
            Self::MinKeep { processor, .. } | Self::PenaltyWindow { processor, .. } => processor,
            _ => self,
        }
    }

    /// This processor, and then the one that it wraps, if any.
    #[doc(hidden)]
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(Some(self.unwrapped()).filter(|inner| !std::ptr::eq(*inner, self)))
    }

    /// Whether a token's fate depends on the other values in its row.
    pub fn truncates(&self) -> bool {
        self.effect() == Effect::Truncates
    }

    /// Whether adding a constant to a row can change which tokens it favours.
    #[doc(hidden)]
    pub fn depends_on_zero(&self) -> bool {
        match self {
            Self::RepetitionPenalty { .. } => true,
            Self::MinKeep { processor, .. } | Self::PenaltyWindow { processor, .. } => {
                processor.depends_on_zero()
            }
            Self::Temperature { .. }
            | Self::TopK { .. }
            | Self::TopP { .. }
            | Self::MinP { .. }
            | Self::TypicalP { .. }
            | Self::FrequencyPenalty { .. }
            | Self::PresencePenalty { .. }
            | Self::NoRepeatNgram { .. }
            | Self::BadWords { .. }
            | Self::LogitBias { .. }
            | Self::AllowedTokens { .. }
            | Self::ForbiddenTokens { .. } => false,
        }
    }

    #[doc(hidden)]
    pub fn parameters_mut(&mut self) -> Vec<Parameter<'_>> {
        match self {
            Self::Temperature { value } => vec![Parameter::Amount(value)],
            Self::TopK { k } => vec![Parameter::Rank(k)],
            Self::TopP { p } | Self::TypicalP { p } => vec![Parameter::Mass(p)],
            Self::MinP { p } => vec![Parameter::Ratio(p)],
            Self::RepetitionPenalty { penalty }
            | Self::FrequencyPenalty { penalty }
            | Self::PresencePenalty { penalty } => vec![Parameter::Amount(penalty)],
            Self::NoRepeatNgram { size } => vec![Parameter::Length(size)],
            Self::BadWords { sequences } => vec![Parameter::Sequences(sequences)],
            Self::LogitBias { bias } => vec![Parameter::TokenValues(bias)],
            Self::AllowedTokens { tokens } | Self::ForbiddenTokens { tokens } => {
                vec![Parameter::Tokens(tokens)]
            }
            Self::MinKeep { count, processor } => {
                [Parameter::Rank(count)].into_iter().chain(processor.parameters_mut()).collect()
            }
            Self::PenaltyWindow { size, processor } => {
                [Parameter::Length(size)].into_iter().chain(processor.parameters_mut()).collect()
            }
        }
    }
}
