use crate::{Real, Token};

/// A field of a processor, a constraint, a row, a call or a source of draws, by what it holds. Code that
/// renames tokens, shrinks a request or moves a threshold reads these, and so need not know each kind.
#[doc(hidden)]
pub enum Parameter<'a> {
    /// A number that is none of those below.
    Amount(&'a mut f64),
    /// A length in tokens.
    Length(&'a mut usize),
    /// How many of the best tokens are kept.
    Rank(&'a mut usize),
    /// The probability that the best tokens, which are kept, must reach together.
    Mass(&'a mut f64),
    /// The share of the best token's probability that a token needs to be kept.
    Ratio(&'a mut f64),
    /// Tokens of which any may be left out.
    Tokens(&'a mut Vec<Token>),
    Sequences(&'a mut Vec<Vec<Token>>),
    TokenValues(&'a mut Vec<(Token, Real)>),
    /// A logit for each token.
    Logits(&'a mut Vec<Real>),
    /// The logit of all tokens that have none of their own.
    Fill(&'a mut Real),
    Seed(&'a mut u32),
    /// For each batch row, its draws.
    Draws(&'a mut Vec<Vec<f64>>),
    State(&'a mut u32),
    States(&'a mut Vec<u32>),
    Edges(&'a mut Vec<(u32, Token, u32)>),
    /// A regular expression.
    Text(&'a mut String),
    /// A grammar, which may name tokens.
    Gbnf(&'a mut String),
}
