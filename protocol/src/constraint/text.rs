//! Constraints on the bytes that tokens spell.

use std::collections::HashMap;

use logitmus_text::{Budget, Grammar, Metered, Recogniser, Regex, TextError, Vocabulary};

use super::table::{Builder, Table};
use crate::request::Hex;
use crate::{Code, Refusal, Token, limits};

/// A recogniser of bytes, lifted to tokens.
#[derive(Clone, Debug)]
pub(super) struct Text<R> {
    pub recogniser: R,
    pub vocabulary: Vocabulary,
    /// The field of the request that states the language.
    field: &'static str,
}

impl<R: Recogniser> Text<R> {
    pub(crate) fn new(
        field: &'static str,
        parsed: Result<R, TextError>,
        vocabulary: impl FnOnce() -> Vocabulary,
    ) -> Result<Self, Refusal> {
        let recogniser = parsed.map_err(|error| refusal(field, error))?;
        Ok(Self { recogniser, vocabulary: vocabulary(), field })
    }
}

pub(super) fn vocabulary(spellings: &[Hex], eos: &[Token]) -> Vocabulary {
    let mut bytes: Vec<_> = spellings.iter().map(|spelling| spelling.0.clone()).collect();
    // Without bytes, an EOS id is neither text nor matched by a negated reference.
    eos.iter().for_each(|&token| bytes[token as usize].clear());
    Vocabulary::new(bytes)
}

fn refusal(field: &str, error: TextError) -> Refusal {
    Refusal::at(if error.is_over_limit() { Code::OverLimit } else { Code::InvalidRequest }, field, error)
}

/// The tokens that a state allows, ascending.
pub(super) fn allowed<R: Recogniser>(
    vocabulary: &Vocabulary,
    recogniser: &R,
    state: &R::State,
) -> Vec<Token> {
    let mut tokens = Vec::new();
    vocabulary.for_each_allowed(recogniser, state, |token| tokens.push(token));
    tokens.sort_unstable();
    tokens
}

impl Text<Grammar> {
    pub(crate) fn within<T>(
        &self,
        budget: &Budget,
        read: impl FnOnce(&Vocabulary, &Metered) -> T,
    ) -> Result<T, Refusal> {
        let outcome = budget.spend(&self.recogniser, |grammar| read(&self.vocabulary, grammar));
        outcome.map_err(|error| refusal(self.field, error))
    }
}

impl Text<Regex> {
    /// The states that whole tokens reach, with an edge for every allowed token.
    pub(crate) fn table(&self) -> Result<Table, Refusal> {
        let mut table = Builder::default();
        let Some(start) = self.recogniser.start() else {
            table.push_state(false, []);
            return Ok(table.into_automaton());
        };
        let (mut states, mut numbers) = (vec![start], HashMap::from([(start, 0)]));
        let spelled =
            (0..self.vocabulary.len() as Token).map(|token| self.vocabulary.bytes(token).len()).sum();
        while let Some(&state) = states.get(table.states()) {
            let field = "constraint.pattern: states × the bytes of the vocabulary";
            limits::check(field, &[states.len(), spelled], limits::TABLE_BYTES_READ)?;
            let successors = self.vocabulary.successors(&self.recogniser, &state);
            limits::check(
                "constraint.pattern: edges",
                &[table.tokens.len() + successors.len()],
                limits::EDGES,
            )?;
            let edges = successors.into_iter().map(|(token, next)| {
                let number = numbers.entry(next).or_insert_with(|| {
                    states.push(next);
                    states.len() as u32 - 1
                });
                (token, *number)
            });
            table.push_state(self.recogniser.is_match(&state), edges);
        }
        Ok(table.into_automaton())
    }
}
