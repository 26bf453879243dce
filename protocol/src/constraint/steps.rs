//! Following a constraint. Only a grammar spends the budget, and so only a grammar is ever refused for it.

use logitmus_text::Budget;

use super::{Constraint, Language, Place, State, text};
use crate::reply::Mask;
use crate::{Refusal, Token, bitmask};

#[doc(hidden)]
impl Constraint {
    /// The state after `token`, if it is allowed.
    #[inline]
    pub fn advance_within(
        &self,
        budget: &Budget,
        state: &State,
        token: Token,
    ) -> Result<Option<State>, Refusal> {
        if self.eos.contains(&token) {
            return Ok(self.is_member(state).then_some(State(Place::Ended)));
        }
        let place = match (&self.language, &state.0) {
            (_, &Place::Before(matched)) => ((token as usize) < self.vocab_size)
                .then(|| self.having_matched(self.markers.follow(matched, token))),
            (Language::Tokens(table), Place::Node(node)) => table.follow(*node, token).map(Place::Node),
            (Language::Regex(text), Place::Node(node)) => {
                text.vocabulary.advance(&text.recogniser, node, token).map(Place::Node)
            }
            (Language::Grammar(text), Place::Parse(parse)) => text
                .within(budget, |tokens, grammar| tokens.advance(grammar, parse, token))?
                .map(Place::Parse),
            _ => None,
        };
        Ok(place.map(State))
    }

    /// The state after `tokens`, which a request gives in `field` and which must all be allowed.
    pub fn accept_within(
        &self,
        budget: &Budget,
        state: State,
        field: &str,
        tokens: &[Token],
    ) -> Result<State, Refusal> {
        tokens.iter().enumerate().try_fold(state, |state, (index, &token)| {
            self.advance_within(budget, &state, token)?.ok_or_else(|| {
                Refusal::invalid(
                    format_args!("{field}[{index}]"),
                    format_args!("the constraint forbids token {token} here"),
                )
            })
        })
    }

    /// The tokens that may come next, EOS ids last.
    pub fn allowed_within(&self, budget: &Budget, state: &State) -> Result<Vec<Token>, Refusal> {
        let mut tokens = match (&self.language, &state.0) {
            (_, Place::Before(_)) => self.ordinary().collect(),
            (Language::Tokens(table), Place::Node(node)) => table.tokens[table.edges(*node)].to_vec(),
            (Language::Regex(text), Place::Node(node)) => {
                text::allowed(&text.vocabulary, &text.recogniser, node)
            }
            (Language::Grammar(text), Place::Parse(parse)) => {
                text.within(budget, |tokens, grammar| text::allowed(tokens, grammar, parse))?
            }
            _ => Vec::new(),
        };
        if self.is_member(state) {
            tokens.extend(&self.eos);
        }
        Ok(tokens)
    }

    /// The allowed tokens as a bitmask. There is none after EOS.
    pub fn mask_within(&self, budget: &Budget, state: &State) -> Result<Option<Mask>, Refusal> {
        let allowed = self.allowed_within(budget, state)?;
        Ok((!state.has_ended()).then(|| bitmask::from_tokens(self.vocab_size, allowed)))
    }
}
