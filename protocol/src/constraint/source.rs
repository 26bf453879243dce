//! What a fast matcher is built from.

use logitmus_text::{Bnf, Vocabulary};

use super::{Constraint, Language};
use crate::Token;

#[doc(hidden)]
impl Constraint {
    /// The tokens of a constraint on text. EOS ids have no bytes.
    pub fn vocabulary(&self) -> Option<&Vocabulary> {
        match &self.language {
            Language::Tokens(_) => None,
            Language::Regex(text) => Some(&text.vocabulary),
            Language::Grammar(text) => Some(&text.vocabulary),
        }
    }

    /// The rules of a constraint on text.
    pub fn bnf(&self) -> Option<Bnf> {
        match &self.language {
            Language::Tokens(_) => None,
            Language::Regex(text) => Some(text.recogniser.bnf()),
            Language::Grammar(text) => Some(text.recogniser.bnf()),
        }
    }

    /// Its markers, outermost first, and whether EOS is allowed before the last.
    pub fn markers(&self) -> (impl Iterator<Item = &[Token]>, bool) {
        (self.markers.each(), self.markers.may_end)
    }
}
