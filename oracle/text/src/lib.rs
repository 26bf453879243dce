//! Regular expressions and GBNF grammars over the bytes of a model's tokens.
//!
//! A [`Recogniser`] reads text a byte at a time and refuses the first byte after which no member of its
//! language can be reached. A [`Vocabulary`] lifts it from bytes to tokens. `docs/spec/text.md` specifies the
//! dialects, and `docs/limits.md` has their limits.
//!
//! ```
//! use logitmus_text::{Grammar, Recogniser, Vocabulary};
//!
//! let grammar = Grammar::parse(r#"root ::= "(" root ")" root | """#)?;
//! let vocabulary = Vocabulary::new(["((", ")", "))", ")))"].map(Vec::from).to_vec());
//!
//! let start = grammar.start().expect("the language has members");
//! let open = vocabulary.advance(&grammar, &start, 0).expect("`((` begins a member");
//! let next = vocabulary.successors(&grammar, &open);
//! let allowed: Vec<_> = next.iter().map(|(token, state)| (*token, grammar.is_match(state))).collect();
//! assert_eq!(allowed, [(0, false), (1, false), (2, true)]);
//! # Ok::<(), logitmus_text::TextError>(())
//! ```

#![forbid(unsafe_code)]

mod bnf;
mod error;
mod grammar;
mod regex;
mod schema;
#[cfg(feature = "tokenizer")]
mod tokenizer;
mod vocabulary;

// The other logitmus crates need these; they may change in any release.
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub use grammar::{Budget, Metered, TokenReference, TokenSet, is_left_recursive, token_references};
#[doc(hidden)]
pub use logitmus_bnf::Bnf;

pub use error::TextError;
pub use grammar::{Grammar, GrammarState};
pub use regex::Regex;
pub use vocabulary::Vocabulary;

/// A language of byte strings, read a byte at a time. A state exists exactly for the texts that are a
/// prefix of some member, and has a meaning only for the recogniser that made it.
pub trait Recogniser {
    /// What is known of the text so far. Cheap to clone.
    type State: Clone;

    /// The state of the empty text, or `None` if the language has no member.
    fn start(&self) -> Option<Self::State>;

    /// The state after one more byte, or `None` if no member continues with it.
    fn step(&self, state: &Self::State, byte: u8) -> Option<Self::State>;

    /// Whether the text so far is itself a member.
    fn is_match(&self, state: &Self::State) -> bool;

    /// The whole tokens that may come next, whatever they spell.
    #[doc(hidden)]
    fn token_sets(&self, _state: &Self::State) -> Vec<TokenSet> {
        Vec::new()
    }

    /// The state after a token that `is_in` some of those sets, and whose bytes lead to `spelled`.
    #[doc(hidden)]
    fn step_token(
        &self,
        _state: &Self::State,
        _is_in: &dyn Fn(TokenSet) -> bool,
        spelled: Option<Self::State>,
    ) -> Option<Self::State> {
        spelled
    }
}
